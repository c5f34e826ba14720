"""Launches the kernels that Triton has compiled, and raises what the checkers find."""

import ast
import functools
import json
import linecache
import math
import operator
import sys
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import triton
from triton.runtime.cache import get_cache_manager

from ptxstep import _core
from ptxstep._entered import innermost
from ptxstep._launch import Argument, ArrayLaunch
from ptxstep._memory import HostArray, host_array, is_tensor
from ptxstep._pointer_tables import follow_addresses
from ptxstep._report import Finding, Report
from ptxstep._triton.literals import jit_arguments_of
from ptxstep._triton.parameters import launch_shape, listings_of, parameters_of, with_current_paths

__tracebackhide__ = True

_MAIN_OPTIONS = ("num_warps", "num_stages", "num_ctas")

call_keywords: ContextVar[dict[str, Any]] = ContextVar("call_keywords")
"""The keyword arguments of the `kernel[grid](…)` that is running."""


@dataclass
class _LoadedKernel:
    core: _core.Kernel
    parameter_count: int
    makes_pointers_of_integers: bool


@functools.lru_cache(maxsize=256)
def _load(
    digest: str, function: str, file: str, symbol: str, device: tuple[str, ...]
) -> _LoadedKernel:
    """Triton gives a launcher no code, but has just put each stage of it in its cache."""
    group = get_cache_manager(digest).get_group(f"{function[:150]}.json") or {}
    stages = {Path(name).suffix: Path(path) for name, path in group.items()}
    if ".ptx" not in stages:
        raise _core.UnsupportedError(
            f"Triton's cache has no PTX for {symbol}; leave TRITON_STORE_BINARY_ONLY unset"
        )
    ptx = with_current_paths(stages[".ptx"].read_text(), file)
    request = {
        "name": symbol,
        "ptx": ptx,
        "compiler": f"Triton {triton.__version__}",
        "listings": listings_of(ptx),
    }
    core = _core.Kernel.from_triton(json.dumps(request), stages[".cubin"].read_bytes(), [*device])
    casts = ".ttgir" in stages and "tt.int_to_ptr" in stages[".ttgir"].read_text()
    return _LoadedKernel(core, len(json.loads(core.parameters())), casts)


def _file_of(source: Any) -> str:
    """Empty for a kernel that was compiled from Triton's IR."""
    return str(source.fn.fn.__code__.co_filename) if hasattr(source, "fn") else ""


class _HostCopies(ExitStack):
    """Copies of the tensors that lie on a real GPU. They are copied back on leaving."""

    def __init__(self) -> None:
        super().__init__()
        self._storages: dict[int, Any] = {}

    def of(self, value: Any) -> Any:
        if not is_tensor(value) or value.untyped_storage().device.type != "cuda":
            return value
        storage = value.untyped_storage()
        if storage.data_ptr() not in self._storages:
            self._storages[storage.data_ptr()] = storage.cpu()
            self.callback(storage.copy_, self._storages[storage.data_ptr()])
        return value.new_empty(0, device="cpu").set_(
            self._storages[storage.data_ptr()], value.storage_offset(), value.shape, value.stride()
        )


def _array_for(name: str, value: Any, copies: _HostCopies) -> HostArray:
    is_reinterpreted = type(value).__name__ == "TensorWrapper"
    array = host_array(name, copies.of(value.base if is_reinterpreted else value))
    # Triton has compiled for the alignment that the array has here, so the device must keep it.
    start = array.storage.start
    return replace(array, storage=range(start - start % 16, array.storage.stop))


def _raise_on_its_line(finding: Finding) -> NoReturn:
    """Ends the traceback with the kernel's line, as if Python had been running that."""
    text = linecache.getline(finding.file or "", finding.line or 0).rstrip()
    if not (text and finding.file and finding.line):
        raise finding
    tree = ast.parse("raise finding")
    tree.body[0].col_offset = len(text) - len(text.lstrip())
    tree.body[0].end_col_offset = len(text)
    code = compile(tree, finding.file, "exec")
    exec(
        code.replace(co_firstlineno=finding.line, co_name=finding.kernel or ""),
        {"finding": finding},
    )
    raise AssertionError("unreachable")


class Launcher:
    """What Triton calls to launch one compiled kernel."""

    def __init__(self, source: Any, metadata: Any) -> None:
        self._source = source
        self._metadata = metadata

    def __call__(self, x: int, y: int, z: int, *rest: Any) -> None:
        _stream, _function, _packed, described, enter_hook, exit_hook, *values = rest
        if enter_hook is not None:
            enter_hook(described)
        grid = [operator.index(length) for length in (x, y, z)]
        if math.prod(grid) > 0:
            with _HostCopies() as copies:
                self._launch(grid, values, copies)
        if exit_hook is not None:
            exit_hook(described)

    def _launch(self, grid: list[int], values: list[Any], copies: _HostCopies) -> None:
        settings = innermost()
        metadata = self._metadata
        # A trial of the only configuration to run need show no more than that it compiles and fits.
        if settings._trial is not None and settings._configs != "all":
            return
        device = tuple(settings._device_words)
        kernel = _load(
            metadata.hash, self._source.name, _file_of(self._source), metadata.name, device
        )
        shape = launch_shape(metadata, grid)
        arguments = [
            Argument(
                each.name,
                each.bytes,
                each.type,
                None if each.tensor is None else _array_for(each.name, each.tensor, copies),
            )
            for each in parameters_of(self._source, metadata, values)
        ]
        # Triton appends pointers of its own: to scratch memory, and to a profiler's.
        if size := metadata.global_scratch_size * math.prod(shape["grid"]):
            scratch = np.zeros(size, np.uint8)
            arguments.append(Argument("scratch", bytes(8), array=host_array("", scratch)))
        arguments += [Argument("", bytes(8), "u64")] * (kernel.parameter_count - len(arguments))
        # Warp specialisation changes the metadata's count of warps, so the call's own is better.
        compiled_with = {name: getattr(metadata, name) for name in _MAIN_OPTIONS}
        recorded = jit_arguments_of(self._source, values, call_keywords.get(compiled_with))
        launch = ArrayLaunch(metadata.name, shape, arguments, recorded)
        if kernel.makes_pointers_of_integers:
            follow_addresses(launch)
        finished = launch.run(kernel.core, copies_back=settings._trial is None)
        _conclude(finished, self._source)
        if settings._trial is None and settings._is_tuned_unguarded and settings._is_checking:
            _note_if_tuning_spoils(launch, kernel.core)


def _note_if_tuning_spoils(launch: ArrayLaunch, kernel: _core.Kernel) -> None:
    """On a GPU, the autotuner runs the kernel many times on the caller's own tensors."""
    changed = launch.run(kernel, copies_back=False).changed_buffers()
    if names := [each.name for each in launch.arguments if each.array and each.name in changed]:
        _add_notes(
            f"each run of {launch.name} changes {', '.join(names)} again, so autotuning on a GPU "
            "would spoil the first call's result; give the autotuner reset_to_zero or restore_value"
        )


def _add_notes(*notes: str) -> None:
    known = innermost().notes
    known += [note for note in notes if note not in known]


def _fix_loop_words(source: Any) -> list[str]:
    """The options with which `replay` tries the kernel's file again, as it was tried here."""
    words = [
        word
        for word in innermost()._device_words
        if word.startswith(("--check", "--strict", "--seed", "--timeout")) and word != "--seed=0"
    ]
    if not _file_of(source):
        return words
    file = Path(_file_of(source))
    nearby = file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file
    return [*words, "--with", str(nearby)]


def _conclude(finished: _core.FinishedLaunch, source: Any) -> None:
    settings = innermost()
    report = Report(finished.report())
    settings.launches += 1
    settings.report = report
    settings._latest = finished
    _add_notes(*report.notes)
    if settings._trial is None:
        sys.stdout.write(report.data["launches"][0].get("printed", ""))
    raised = [each for each in report.findings if each.kind not in settings._ignore]
    # A fault leaves no outputs, so the program cannot go on.
    if not raised and not finished.has_faulted():
        return
    finding = (raised or report.findings)[0]
    finding.report = report
    finding._launch = finished
    finding._fix_loop_words = _fix_loop_words(source)
    if settings._trial is not None:
        finding._remarks.append(f"the autotuner's configuration was {settings._trial}")
    if settings._snapshot is not None:
        try:
            finding.save(settings._snapshot, force=True)
        except _core.Error as error:
            finding._remarks.append(f"it could not be saved: {error}")
    settings._first_raised = settings._first_raised or finding
    _raise_on_its_line(finding)
