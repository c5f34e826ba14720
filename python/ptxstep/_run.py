"""Runs a CUDA kernel on arrays."""

from __future__ import annotations

import ctypes
import json
import math
import operator
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ptxstep import _core
from ptxstep._array import DTYPES, element_type
from ptxstep._commands import run_command
from ptxstep._launch import Argument, ArrayLaunch
from ptxstep._memory import host_array, is_array
from ptxstep._options import (
    CheckOptions,
    PathLike,
    RunOptions,
    Size,
    as_path,
    as_words,
    check_names,
    naming_keywords,
)
from ptxstep._report import Report

if TYPE_CHECKING:
    from typing_extensions import Unpack


class _ArrayOptions(CheckOptions, total=False):
    defines: Mapping[str, object]
    options: Sequence[str]
    output: PathLike
    force: bool


def _read_count(name: str, value: Any, least: int) -> int:
    try:
        count = operator.index(value)
    except TypeError:
        raise TypeError(f"{name}: expected a whole number, not {value!r}") from None
    if not least <= count < 2**31:
        raise ValueError(f"{name}: {count} is not from {least} to {2**31 - 1}")
    return count


def _read_size(name: str, size: object) -> list[int]:
    lengths = list(size) if isinstance(size, list | tuple) else [size]
    if size is None or not 1 <= len(lengths) <= 3:
        raise TypeError(f"{name}: expected one to three whole numbers, not {size!r}")
    return [_read_count(name, length, 1) for length in lengths] + [1] * (3 - len(lengths))


def _array_argument(place: str, name: str, value: object) -> Argument:
    array = host_array(place, value)
    # The kernel gets only a pointer, and would read other elements than the array has.
    if any(
        length > 1 and array.strides[axis] != math.prod(array.shape[axis + 1 :])
        for axis, length in enumerate(array.shape)
        if 0 not in array.shape
    ):
        raise ValueError(f"{place}: it is not contiguous; pass a contiguous copy, or its base")
    return Argument(name, bytes(8), array=replace(array, name=name, storage=array.extent))


def _number_argument(place: str, name: str, value: float, parameter: dict[str, Any]) -> Argument:
    """A Python number has no width, so it takes the parameter's type."""
    if parameter["is_pointer"]:
        raise TypeError(f"{place}: the kernel takes a pointer, so pass an array or None")
    kind = parameter["type"] or ("u8" if parameter["size"] == 1 else "")
    if not kind:
        raise TypeError(f"{place}: its type is not known, so pass one such as numpy.int32({value})")
    if kind[0] not in "iu":
        return Argument(name, np.array(value, DTYPES[kind]).tobytes(), kind)
    if isinstance(value, float):
        raise TypeError(f"{place}: the kernel takes an integer, not {value}")
    # PTX calls a signed parameter unsigned.
    is_signed = kind[0] == "i" or (value < 0 and not parameter["is_declared"])
    try:
        return Argument(
            name, int(value).to_bytes(parameter["size"], "little", signed=is_signed), kind
        )
    except OverflowError:
        raise ValueError(f"{place}: {value} does not fit in {kind}") from None


def _argument(position: int, value: object, parameter: dict[str, Any]) -> Argument:
    name = parameter["name"] or f"arg{position}"
    place = f"args[{position}] ({name})" if parameter["name"] else f"args[{position}]"
    if value is None:
        return Argument(name, bytes(8), "u64")
    if isinstance(value, bytes | ctypes.Structure):
        return Argument(name, bytes(value))
    if isinstance(value, np.generic):
        kind = element_type(value.dtype.name, value.itemsize)
        is_number = not value.dtype.names and kind in DTYPES
        return Argument(name, value.tobytes(), kind if is_number else None)
    if isinstance(value, int | float):
        return _number_argument(place, name, value, parameter)
    if is_array(value):
        return _array_argument(place, name, value)
    raise TypeError(f"{place}: expected an array, a number or a struct, not {type(value).__name__}")


def _load_kernel(source: str, kernel: str, given: Mapping[str, Any]) -> _core.Kernel:
    defines, options = given.get("defines") or {}, given.get("options") or []
    if not isinstance(defines, Mapping):
        raise TypeError(f"defines: expected a dictionary, not {defines!r}")
    if isinstance(options, str) or not all(isinstance(option, str) for option in options):
        raise TypeError(f"options: expected a list of strings, not {options!r}")
    request = {
        "source": source,
        "kernel": kernel,
        "defines": {name: str(value) for name, value in defines.items()},
        "options": list(options),
    }
    device = {name: given[name] for name in given.keys() & CheckOptions.__optional_keys__}
    with naming_keywords(CheckOptions):
        return _core.Kernel.from_file(json.dumps(request), as_words(device))


def run(
    source: PathLike,
    kernel: str = "",
    *,
    grid: Size | None = None,
    block: Size | None = None,
    args: Sequence[object] = (),
    shared_bytes: int = 0,
    cluster: Size | None = None,
    cooperative: bool = False,
    **options: Unpack[RunOptions],
) -> Report:
    """Compiles a kernel and launches it. The arrays among `args` are changed in place.

    `source` is a .cu, .ptx, .cubin or .fatbin file. It may instead be a launch spec, which says
    itself what to launch. A kernel's fault is a finding in the report, and changes no array.
    """
    path = as_path("source", source)
    if Path(path).suffix.lower().startswith(".json"):
        if kernel or grid or block or args or shared_bytes or cluster or cooperative:
            raise TypeError(f"source: {path} is a spec, so set its kernel, shape and args there")
        return run_command("run", [path], options, RunOptions)
    check_names(options, _ArrayOptions)
    if not isinstance(kernel, str):
        raise TypeError(f"kernel: expected a name, not {kernel!r}")
    if not isinstance(args, list | tuple):
        raise TypeError(f"args: expected a list, not {type(args).__name__}")
    shape = {
        "grid": _read_size("grid", grid),
        "block": _read_size("block", block),
        "shared_bytes": _read_count("shared_bytes", shared_bytes, 0),
        "cooperative": bool(cooperative),
    }
    if cluster is not None:
        shape["cluster"] = _read_size("cluster", cluster)
    output = as_path("output", options["output"]) if options.get("output") else None
    if output and os.path.lexists(output) and not options.get("force"):
        raise _core.InputError(f"output: {output} already exists; force=True replaces it")

    loaded = _load_kernel(path, kernel, options)
    parameters = json.loads(loaded.parameters())
    name = re.sub(r".*::", "", re.split(r"[<(]", kernel)[0]) or Path(path).stem
    if len(args) != len(parameters):
        names = ", ".join(each["name"] for each in parameters if each["name"])
        listed = f" ({names})" if names else ""
        raise TypeError(f"args: {name} takes {len(parameters)} arguments{listed}, not {len(args)}")
    arguments = [_argument(i, args[i], parameter) for i, parameter in enumerate(parameters)]
    finished = ArrayLaunch(name, shape, arguments).run(loaded)
    if output:
        finished.save(output, options.get("force", False))
    return Report(finished.report())
