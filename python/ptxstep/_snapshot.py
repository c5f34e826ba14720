"""Snapshots, whose launches and arrays are read when they are asked for."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from ptxstep import _commands, _core
from ptxstep._array import DTYPES, Array
from ptxstep._options import DiffOptions, PathLike, ReplayOptions, as_path
from ptxstep._report import Finding, Report, as_dim3

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Arrays(Mapping[str, Array]):
    """A launch's tensors and buffers by name. Each look-up returns a new copy."""

    def __init__(self, launch: _core.RecordedLaunch, names: list[str], before: bool) -> None:
        self._launch = launch
        self._names = names
        self._before = before

    def __getitem__(self, name: str) -> Array:
        found = self._launch.read(name, self._before) if isinstance(name, str) else None
        if found is None:
            raise KeyError(f"the launch has no array {name!r}; it has {', '.join(self._names)}")
        memory, layout = found[0], json.loads(found[1])
        dtype = DTYPES[layout["type"]]
        strides = [stride * dtype.itemsize for stride in layout.get("strides", [])]
        offset = layout.get("offset", 0) * dtype.itemsize
        return Array(layout["shape"], dtype, memory, offset, strides or None)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"Arrays({', '.join(self._names)})"


class Launch:
    """One recorded launch of a kernel."""

    def __init__(self, core: _core.RecordedLaunch) -> None:
        described = json.loads(core.describe())
        self.kernel: str = described["kernel"]
        self.grid = as_dim3(described["shape"]["grid"])
        self.block = as_dim3(described["shape"]["block"])
        self.shared_bytes: int = described["shape"]["shared_bytes"]
        self.operator: str | None = described.get("operator")
        self.module: str | None = described.get("module")
        self.host: dict[str, Any] | None = described.get("host")
        self.findings = [Finding(each) for each in described["findings"]]
        """What was found when it was recorded."""
        self.before = Arrays(core, described["arrays"], before=True)
        self.after = Arrays(core, described["arrays"], before=False)

    def __repr__(self) -> str:
        return f"Launch({self.kernel}, grid={self.grid}, block={self.block}, {self.before})"


class _Launches(Sequence[Launch]):
    def __init__(self, core: _core.Snapshot) -> None:
        self._core = core

    @overload
    def __getitem__(self, index: int) -> Launch: ...
    @overload
    def __getitem__(self, index: slice) -> list[Launch]: ...
    def __getitem__(self, index: int | slice) -> Launch | list[Launch]:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no launch {index}: the snapshot has {len(self)}")
        return Launch(self._core.at(index % len(self)))

    def __len__(self) -> int:
        return self._core.size()

    def __repr__(self) -> str:
        return f"<{len(self)} launches>"


class Snapshot:
    """An open snapshot. Every function that takes a snapshot's path takes this too."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(as_path("path", path))
        core = _core.Snapshot(str(self.path))
        self._absolute_path = self.path.absolute()
        self.launches: Sequence[Launch] = _Launches(core)
        self.device = core.device()
        """The device that recorded it."""
        self.notes = core.notes()
        """What the snapshot lacks."""

    def replay(self, **options: Unpack[ReplayOptions]) -> Report:
        return _commands.replay(self, **options)

    def diff(self, other: PathLike | Mapping[str, Any], **options: Unpack[DiffOptions]) -> Report:
        return _commands.diff(self, other, **options)

    def __fspath__(self) -> str:
        # Reports name it as the user did, unless the working folder has changed since.
        return str(
            self.path if self.path.absolute() == self._absolute_path else self._absolute_path
        )

    def __repr__(self) -> str:
        return f"Snapshot({str(self.path)!r}, {self.launches}, recorded on {self.device})"


def open(path: PathLike) -> Snapshot:
    """Opens a snapshot's folder, or the file that `ptxstep pack` makes of it."""
    return Snapshot(path)
