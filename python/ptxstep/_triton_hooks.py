"""Has Triton use the CPU as its device, and take NumPy's arrays."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from ptxstep import _core
from ptxstep._array import Array
from ptxstep._patching import patched

try:
    import triton
except ModuleNotFoundError as error:
    if error.name != "triton":
        raise
    raise ModuleNotFoundError("ptxstep.cpu() needs Triton: run `pip install triton`") from None

from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.interpreter import InterpretedFunction

from ptxstep._autotuning import tuning_on_cpu
from ptxstep._entered import entered
from ptxstep._triton.driver import Driver, active_driver
from ptxstep._triton_launcher import Launcher, call_keywords

if TYPE_CHECKING:
    from ptxstep._cpu import Cpu

__tracebackhide__ = True

_OLDEST_TRITON = (3, 3)


def _for_triton(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.view(Array)
    if isinstance(value, np.generic):
        return value.item()
    if type(value) is tuple:
        return tuple(map(_for_triton, value))
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(_for_triton, value))
    return value


def _taking_numpy(run: Callable[..., Any]) -> Callable[..., Any]:
    def converting(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        named = {name: _for_triton(value) for name, value in kwargs.items()}
        token = call_keywords.set(
            {name: named[name] for name in named if name not in ("grid", "warmup")}
        )
        try:
            return run(kernel, *map(_for_triton, args), **named)
        finally:
            call_keywords.reset(token)

    return converting


def _refuse_to_interpret(kernel: Any, /, *args: Any, **kwargs: Any) -> None:
    raise _core.UnsupportedError(
        f"{kernel.fn.__name__} was defined under TRITON_INTERPRET=1, so Triton would not compile "
        "it, and nothing would be checked; leave that variable unset"
    )


@contextmanager
def triton_on_cpu(settings: Cpu) -> Iterator[None]:
    if tuple(map(int, re.findall(r"\d+", triton.__version__)[:2])) < _OLDEST_TRITON:
        raise _core.UnsupportedError(f"ptxstep needs Triton 3.3 or later, not {triton.__version__}")
    with ExitStack() as exits:
        if not entered:
            exits.enter_context(tuning_on_cpu())
            exits.enter_context(patched(InterpretedFunction, "run", _refuse_to_interpret))
            for kind in (triton.JITFunction, Autotuner, Heuristics):
                exits.enter_context(patched(kind, "run", _taking_numpy(kind.run)))
        exits.enter_context(active_driver(Driver(settings._model, Launcher)))
        entered.append(settings)
        exits.callback(entered.pop)
        yield
