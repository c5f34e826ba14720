"""Runs, replays, checks and compares CUDA kernel launches, with or without a GPU."""

from ptxstep import _core
from ptxstep._array import Array, empty
from ptxstep._commands import diff, replay, step, sweep
from ptxstep._core import Error, InputError, UnsupportedError
from ptxstep._cpu import Cpu, cpu
from ptxstep._region import region
from ptxstep._report import Finding, Report
from ptxstep._run import run
from ptxstep._snapshot import Arrays, Launch, Snapshot, open

__version__: str = _core.version
__all__ = [
    "Array",
    "Arrays",
    "Cpu",
    "Error",
    "Finding",
    "InputError",
    "Launch",
    "Report",
    "Snapshot",
    "UnsupportedError",
    "cpu",
    "diff",
    "empty",
    "open",
    "region",
    "replay",
    "run",
    "step",
    "sweep",
]

# Tracebacks then give the public names.
for _class in (Error, InputError, UnsupportedError, Finding):
    _class.__module__ = __name__
