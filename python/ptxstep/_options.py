"""Turns keyword arguments into the options of the command line, which the core checks."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypedDict

import numpy as np

from ptxstep import _core

PathLike = str | os.PathLike[str]
Size = int | Sequence[int]


class DeviceOptions(TypedDict, total=False):
    device: str
    threads: int
    timeout: float


class CheckOptions(DeviceOptions, total=False):
    check: bool
    strict: bool
    model: str
    seed: int


class ComparisonOptions(TypedDict, total=False):
    launch: int | str
    ulp: int
    rtol: float
    atol: float
    views: Mapping[str, str]


class CodeOptions(TypedDict, total=False):
    source: PathLike
    grid: Size
    defines: Mapping[str, object]
    options: Sequence[str]


class OutputOptions(TypedDict, total=False):
    output: PathLike
    force: bool
    save: PathLike
    repeat: int
    only_block: Size | str
    expect: Mapping[str, Any] | PathLike


class RunOptions(CheckOptions, ComparisonOptions, OutputOptions, total=False):
    defines: Mapping[str, object]
    options: Sequence[str]


class ReplayOptions(CheckOptions, ComparisonOptions, CodeOptions, OutputOptions, total=False):
    chain: bool
    trace: bool


class DiffOptions(ComparisonOptions, total=False):
    by: str


class StepOptions(DeviceOptions, ComparisonOptions, CodeOptions, total=False):
    against: str
    unexplained: bool


class SweepOptions(DeviceOptions, ComparisonOptions, CodeOptions, total=False):
    repeat: int
    ptxas: Sequence[PathLike]
    nvrtc: Sequence[PathLike]


# `with` and `as` are Python's keywords.
_RENAMED = {"source": "with", "views": "as", "defines": "define", "options": "option"}
_FLAGS = {"check", "strict", "force", "chain", "trace", "unexplained"}
_REPEATED = {"options", "ptxas", "nvrtc"}
_MAPPINGS = {"defines", "views", "expect"}


def _option_for(name: str) -> str:
    return "--" + _RENAMED.get(name, name).replace("_", "-")


def _text_of(name: str, value: object) -> str:
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if isinstance(value, int | float | np.number) and not isinstance(value, bool):
        return str(value)
    if isinstance(value, Sequence) and name in ("grid", "only_block"):
        return ",".join(_text_of(name, each) for each in value)
    raise TypeError(f"{name}: it cannot be {value!r}")


def _words_for(name: str, value: object) -> list[str]:
    option = _option_for(name)
    if name in _FLAGS:
        if not isinstance(value, bool | np.bool_):
            raise TypeError(f"{name}: expected True or False, not {value!r}")
        return [option] if value else []
    if name in _MAPPINGS and isinstance(value, Mapping):
        show = os.fspath if name == "expect" else str
        return [f"{option}={key}={show(each)}" for key, each in value.items()]
    if name in _REPEATED and isinstance(value, list | tuple):
        return [f"{option}={_text_of(name, each)}" for each in value]
    return [f"{option}={_text_of(name, value)}"]


def check_names(given: Mapping[str, object], known: Any) -> None:
    """`known` is one of the TypedDicts above."""
    for name in given.keys() - known.__optional_keys__:
        choices = ", ".join(sorted(known.__optional_keys__))
        raise TypeError(f"there is no keyword argument '{name}'; there are {choices}")


def as_words(given: Mapping[str, object]) -> list[str]:
    chosen = {name: value for name, value in given.items() if value is not None}
    return [word for name, value in chosen.items() for word in _words_for(name, value)]


@contextmanager
def naming_keywords(known: Any) -> Iterator[None]:
    """Has the core's refusals name a keyword argument in place of its option."""
    keywords = {_option_for(name): name for name in known.__optional_keys__}
    try:
        yield
    except _core.InputError as error:
        message = re.sub(r"--[\w-]+", lambda word: keywords.get(word[0], word[0]), str(error))
        raise _core.InputError(message) from None


def as_path(name: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{name}: expected a path, not {value!r}")
    return str(os.fspath(value))
