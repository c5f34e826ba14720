"""The commands that return a report, as functions."""

from __future__ import annotations

import os
import shlex
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ptxstep import _core
from ptxstep._memory import as_numpy
from ptxstep._options import (
    DiffOptions,
    PathLike,
    ReplayOptions,
    StepOptions,
    SweepOptions,
    as_path,
    as_words,
    check_names,
    naming_keywords,
)
from ptxstep._report import Report

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _as_files(references: Mapping[str, Any], folder: str) -> dict[str, PathLike]:
    """Saves those of the references that are arrays, since the core reads files."""
    files: dict[str, PathLike] = {}
    for number, (name, reference) in enumerate(references.items()):
        if isinstance(reference, str | os.PathLike):
            files[name] = reference
            continue
        array = as_numpy(f"the reference for {name}", reference)
        # A .npy file cannot name ml_dtypes' types, and f32 holds all their values.
        is_numpys = array.dtype.isbuiltin != 2
        files[name] = Path(folder, f"reference{number}.npy")
        np.save(files[name], array if is_numpys else array.astype(np.float32))
    return files


def run_command(name: str, operands: list[str], given: Mapping[str, Any], known: Any) -> Report:
    check_names(given, known)
    with tempfile.TemporaryDirectory(prefix="ptxstep-") as folder, naming_keywords(known):
        if isinstance(given.get("expect"), Mapping):
            given = {**given, "expect": _as_files(given["expect"], folder)}
        words = as_words(given)
        core = _core.report_of_command(name, [*words, "--", *operands])
    return Report(core, shlex.join(["ptxstep", name, *operands, *words]))


def replay(snapshot: PathLike, **options: Unpack[ReplayOptions]) -> Report:
    """Runs a snapshot again and compares with what it recorded, as `ptxstep replay` does."""
    return run_command("replay", [as_path("snapshot", snapshot)], options, ReplayOptions)


def diff(a: PathLike, b: PathLike | Mapping[str, Any], **options: Unpack[DiffOptions]) -> Report:
    """Compares two snapshots, or one with reference arrays by name, as `ptxstep diff` does."""
    if not isinstance(b, Mapping):
        return run_command("diff", [as_path("a", a), as_path("b", b)], options, DiffOptions)
    if not b:
        raise ValueError("b: it has no reference arrays")
    with tempfile.TemporaryDirectory(prefix="ptxstep-") as folder:
        references = [f"{name}={file}" for name, file in _as_files(b, folder).items()]
        return run_command("diff", [as_path("a", a), *references], options, DiffOptions)


def step(a: PathLike, b: PathLike | None = None, **options: Unpack[StepOptions]) -> Report:
    """Finds the first instruction at which two runs part ways, as `ptxstep step` does."""
    operands = [as_path("a", a)] + ([] if b is None else [as_path("b", b)])
    return run_command("step", operands, options, StepOptions)


def sweep(snapshot: PathLike, **options: Unpack[SweepOptions]) -> Report:
    """Replays a launch under many compiler settings, as `ptxstep sweep` does."""
    return run_command("sweep", [as_path("snapshot", snapshot)], options, SweepOptions)
