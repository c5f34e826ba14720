"""Finds the arrays that a kernel reaches through integers, as a grouped matrix product does."""

import gc
import sys
from contextlib import suppress
from dataclasses import replace
from types import FrameType

import numpy as np

from ptxstep._launch import ArrayLaunch
from ptxstep._memory import HostArray, bytes_at, host_array


def _live_arrays() -> list[HostArray]:
    # The collector knows NumPy's arrays only through what holds them, and no running frame.
    objects = gc.get_objects()
    objects += gc.get_referents(*objects)
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        objects += frame.f_locals.values()
        frame = frame.f_back
    kinds = (np.ndarray, getattr(sys.modules.get("torch"), "Tensor", np.ndarray))
    arrays = []
    for each in {id(each): each for each in objects if issubclass(type(each), kinds)}.values():
        # Some have no memory that a kernel could use.
        with suppress(TypeError, ValueError, RuntimeError):
            arrays.append(host_array("", each))
    # A view of raw bytes may have outlived its memory, so an owner of memory is preferred.
    return sorted(arrays, key=lambda array: getattr(array.owner, "base", None) is not None)


def follow_addresses(launch: ArrayLaunch) -> None:
    """Any 64-bit value that lies in a live array is taken to be its address."""
    arrays = _live_arrays()

    lowest = min((array.storage.start for array in arrays if array.storage), default=0)

    def holders_of(values: set[int]) -> dict[int, HostArray]:
        holders = {}
        for address in (value for value in values if value >= lowest):
            if holder := next((array for array in arrays if address in array.storage), None):
                holders[address] = holder
        return holders

    for argument in launch.arguments:
        if argument.array and argument.array.type in ("i64", "u64"):
            values = bytes_at(argument.array.extent).view(np.uint64).tolist()
            if holders := holders_of(set(values)):
                launch.tables.append(argument.array)
                launch.reached += {each.storage: each for each in holders.values()}.values()
        elif argument.type in ("i64", "u64"):
            for address, holder in holders_of({int.from_bytes(argument.bytes, "little")}).items():
                argument.array = replace(holder, address=address)
                argument.type = None
