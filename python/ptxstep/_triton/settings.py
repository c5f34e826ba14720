"""Chooses a recompiled kernel's constants: the recorded ones, unless an edit changed them."""

import ast
from collections.abc import Iterator
from typing import Any

from .edits import Computed, tile_lengths, written_arguments
from .literals import functions_in, plain
from .recorded import Refusal


def wrappers_of(kernel: Any) -> Iterator[Any]:
    """Yields the autotuner and heuristics, the outermost first, and last the JITFunction."""
    while hasattr(kernel, "run"):
        yield kernel
        kernel = kernel.fn


def apply_edits(
    values: dict[str, Any], function: Any, old: ast.Module | None, new: ast.Module, given: set[str]
) -> list[str]:
    """Takes over what the file's launches now pass in place of a recorded value. Returns notes."""
    kernel = function.__name__
    before = written_arguments(old, kernel) if old else {}
    after = written_arguments(new, kernel)
    variables = {each.name for each in function.params if not each.is_constexpr}
    notes = []
    for name in sorted((before.keys() | after.keys()) - given):
        was, now = before.get(name, []), after.get(name, [])
        is_recorded = name in values
        if is_recorded and _is_object(values[name]):
            if was and (others := [each for each in now if each not in was]):
                kind = "function" if functions_in(values[name]) else "tensor"
                notes.append(f"{name} is the recorded {kind}, though the file passes {others[0]!r}")
            continue
        if is_recorded and values[name] in now:
            continue
        # Then the recorded launch was not one of this file's.
        if (
            is_recorded
            and was
            and not any(each == values[name] or isinstance(each, Computed) for each in was)
        ):
            continue
        fresh = [each for each in now if each not in was]
        if not fresh and not is_recorded and name in function.arg_names:
            fresh = now
        if len(fresh) == 1 and not isinstance(fresh[0], Computed):
            values[name] = fresh[0]
        elif not now and name not in function.arg_names:
            values.pop(name, None)
        elif fresh and is_recorded and (name in variables or not was):
            notes.append(f"{name} keeps its recorded value, though the file passes {fresh[0]!r}")
        elif fresh:
            raise Refusal(
                f"it passes {' or '.join(map(repr, fresh))} for {name} of {kernel}, and only the "
                f"running program knows what that comes to; give it as -D {name}=VALUE"
            )
    return notes


def _is_object(value: Any) -> bool:
    """Whether the literal stands for a tensor or a function, or holds one."""
    if isinstance(value, tuple):
        return any(map(_is_object, value))
    return isinstance(value, dict) and "dtype" not in value


def apply_autotuner(values: dict[str, Any], tuner: Any, given: set[str]) -> None:
    """Takes the configuration nearest to the recorded one, keeping the block sizes if it can."""

    def distance(config: Any) -> tuple[int, int]:
        changed = {
            name
            for name, value in config.all_kwargs().items()
            if name in values and values[name] != plain(value)
        }
        return len(changed & config.kwargs.keys()), len(changed)

    nearest = min(tuner.configs, key=distance)
    rivals = [each for each in tuner.configs if distance(each) == distance(nearest)]
    for name, value in nearest.all_kwargs().items():
        is_open = any(each.kwargs.get(name) != nearest.kwargs.get(name) for each in rivals)
        if name not in values and is_open:
            raise Refusal(f"the snapshot does not say which {name} ran; give it as -D {name}=VALUE")
        if name not in given:
            values[name] = plain(value)


def find_changed_block_size(
    function: Any,
    recorded: dict[str, Any],
    values: dict[str, Any],
    old: ast.Module | None,
    new: ast.Module,
) -> str | None:
    """Says what has changed that the host may have worked out its grid from."""
    for name in [each.name for each in function.params if each.is_constexpr]:
        if type(recorded.get(name)) is int and recorded[name] != values[name]:
            return f"{name} was {recorded[name]}, and is now {values[name]}"
    before = tile_lengths(old, function.__name__, recorded) if old else set()
    after = tile_lengths(new, function.__name__, values)
    if before - after and after - before:
        return f"a tl.arange of {max(before - after)} elements now has {max(after - before)}"
    return None
