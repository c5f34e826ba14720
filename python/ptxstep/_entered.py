"""The `ptxstep.cpu()` blocks that are open. Like Triton's driver, they hold for every thread."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ptxstep import _core

if TYPE_CHECKING:
    from ptxstep._cpu import Cpu

entered: list[Cpu] = []


def innermost() -> Cpu:
    if not entered:
        raise _core.Error("this was made inside ptxstep.cpu(), and can be used only there")
    return entered[-1]
