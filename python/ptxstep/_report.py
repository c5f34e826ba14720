"""Reports and findings, with the keys of the commands' JSON as attributes."""

import html
import json
import shlex
from functools import cached_property
from typing import Any

from ptxstep import _core
from ptxstep._options import PathLike, as_path


def as_dim3(listed: list[int]) -> tuple[int, int, int]:
    x, y, z = listed
    return x, y, z


class Finding(Exception):
    """One thing wrong with a launch. Inside `ptxstep.cpu()`, the first one is raised."""

    def __init__(self, data: dict[str, Any]) -> None:
        super().__init__(data)
        self.data = data
        """Every key that `--json` gives a finding."""
        self.kind: str = data["kind"]
        self.message: str = data["message"]
        self.launch: int | None = data.get("launch")
        self.kernel: str | None = data.get("kernel")
        self.file: str | None = data.get("file")
        self.line: int | None = data.get("line")
        self.source: str | None = data.get("source")
        self.ptx_line: int | None = data.get("ptx_line")
        self.block = as_dim3(data["block"]) if "block" in data else None
        self.thread = as_dim3(data["thread"]) if "thread" in data else None
        self.buffer: str | None = data.get("buffer")
        self.tensor: dict[str, Any] | None = data.get("tensor")
        self.index: int | None = data.get("index")
        self.count: int | None = data.get("count")
        self.report: Report | None = None
        """Set if the finding was raised."""
        self._launch: _core.FinishedLaunch | None = None
        self._remarks: list[str] = []
        self._fix_loop_words: list[str] = []

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Writes the launch that this was raised for as a snapshot."""
        if self._launch is None:
            raise _core.Error("only a finding that ptxstep.cpu() has raised holds its launch")
        folder = as_path("path", path)
        self._launch.save(folder, force)
        report = self._launch.report()
        report.next_command = shlex.join(["ptxstep", "replay", folder, *self._fix_loop_words])
        self.report = Report(report)

    def __str__(self) -> str:
        place = f" ({self.file}:{self.line})" if self.line else ""
        details = [*self._remarks, repr(self.report)] if self.report is not None else []
        return "\n".join([f"{self.kind}: {self.message}{place}", *details])

    def __repr__(self) -> str:
        return f"Finding(kind={self.kind!r}, line={self.line}, message={self.message!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        # The report lives in the core, and cannot go to another process.
        return Finding, (self.data,)


class Report:
    """What a run, a replay or a comparison found. `str` gives the text that the command prints."""

    def __init__(self, core: _core.Report, command: str = "") -> None:
        self._core = core
        self._command = command

    @cached_property
    def data(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        parsed: dict[str, Any] = json.loads(self.json)
        return parsed

    @property
    def json(self) -> str:
        return self._core.json()

    @property
    def status(self) -> str:
        """One of "ok", "differs" and "fault", or "error" if something could not be checked."""
        return str(self.data["status"])

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @cached_property
    def findings(self) -> list[Finding]:
        """The first cause comes first."""
        return [Finding(each) for each in self.data["findings"]]

    @property
    def problems(self) -> list[str]:
        """What could not be checked, and why."""
        return list(self.data.get("problems", []))

    @property
    def notes(self) -> list[str]:
        holders = [self.data, *self.data.get("launches", [])]
        return list(dict.fromkeys(note for each in holders for note in each.get("notes", [])))

    @property
    def text(self) -> str:
        unchecked = "".join(f"not checked: {problem}\n" for problem in self.problems)
        return self._core.text(False) + unchecked

    def html(self) -> str:
        """Returns the self-contained page that `--html` writes."""
        return self._core.html(self._command)

    def __bool__(self) -> bool:
        # `assert ptxstep.replay(…)` must not pass on a fault.
        return self.ok

    def __repr__(self) -> str:
        return self.text.rstrip("\n")

    def _repr_html_(self) -> str:
        # A notebook that is not trusted drops the frame, and still shows the text.
        text = f"<pre>{html.escape(self.text)}</pre>"
        if "launches" not in self.data:
            return text
        return (
            f"{text}<details><summary>The whole report</summary>"
            '<iframe sandbox="allow-scripts" style="width: 100%; height: 40em; border: 0" '
            f'srcdoc="{html.escape(self.html())}"></iframe></details>'
        )
