"""Describes one launch over host arrays to the core, and runs it."""

import json
import linecache
import sys
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from ptxstep import _core
from ptxstep._array import DTYPES, is_unwritten
from ptxstep._memory import HostArray, bytes_at

__tracebackhide__ = True


@dataclass
class Argument:
    """One parameter's bytes. With `array`, the first eight will hold that array's address."""

    name: str
    bytes: bytes
    type: str | None = None
    array: HostArray | None = None


@dataclass
class _Memory:
    addresses: range
    arrays: list[HostArray]

    def describe(self, tables: list[HostArray]) -> dict[str, Any]:
        kind = self.arrays[0].type
        is_of_one_type = all(array.type == kind for array in self.arrays)
        is_whole = len(self.addresses) % DTYPES[kind].itemsize == 0
        return {
            "name": self.arrays[0].name if self.arrays[0].name.isidentifier() else "",
            "host_address": self.addresses.start,
            "type": kind if is_of_one_type and is_whole else "u8",
            "is_writable": any(array.is_writable for array in self.arrays),
            "is_unwritten": is_unwritten(bytes_at(self.addresses)),
            "holds_pointers": any(array is table for array in self.arrays for table in tables),
        }


def _group_by_storage(arrays: list[HostArray]) -> list[_Memory]:
    """Arrays that overlap on the host must do so on the device. The order is the arguments'."""
    memories: list[_Memory] = []
    for array in sorted(arrays, key=lambda each: each.storage.start):
        if memories and array.storage.start < memories[-1].addresses.stop:
            last = memories[-1]
            last.addresses = range(
                last.addresses.start, max(last.addresses.stop, array.storage.stop)
            )
            last.arrays.append(array)
        else:
            memories.append(_Memory(array.storage, [array]))
    order = {id(array): number for number, array in enumerate(arrays)}
    return sorted(memories, key=lambda memory: min(order[id(each)] for each in memory.arrays))


def _users_line() -> dict[str, Any] | None:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in ("ptxstep", "triton", "torch"):
            file, line = frame.f_code.co_filename, frame.f_lineno
            text = linecache.getline(file, line).strip()
            return {"file": file, "line": line, "function": frame.f_code.co_name, "text": text}
        frame = frame.f_back
    return None


@dataclass
class ArrayLaunch:
    name: str
    shape: dict[str, Any]
    arguments: list[Argument]
    jit_arguments: list[dict[str, str]] = field(default_factory=list)
    tables: list[HostArray] = field(default_factory=list)
    """The arguments whose elements are addresses."""
    reached: list[HostArray] = field(default_factory=list)
    """The arrays that those addresses lie in."""

    def run(self, kernel: _core.Kernel, copies_back: bool = True) -> _core.FinishedLaunch:
        arrays = [each.array for each in self.arguments if each.array] + self.reached
        memories = _group_by_storage(arrays)
        numbers = {id(array): i for i, memory in enumerate(memories) for array in memory.arrays}

        def describe(position: int, argument: Argument) -> dict[str, Any]:
            described: dict[str, Any] = {
                "name": argument.name,
                "place": f"args[{position}]",
                "bytes": list(argument.bytes),
            }
            if argument.type:
                described["type"] = argument.type
            if array := argument.array:
                described["memory"] = numbers[id(array)]
                described["offset"] = array.address - memories[numbers[id(array)]].addresses.start
            return described

        tensors = [array for array in arrays if array.name]
        request = {
            "shape": self.shape,
            "arguments": [describe(*each) for each in enumerate(self.arguments)],
            "memories": [memory.describe(self.tables) for memory in memories],
            "operator": self._describe_operator(tensors),
            "memories_of_tensors": [numbers[id(array)] for array in tensors],
            "copies_back": copies_back,
        }
        return kernel.launch(json.dumps(request), [bytes_at(each.addresses) for each in memories])

    def _describe_operator(self, tensors: list[HostArray]) -> dict[str, Any]:
        operator: dict[str, Any] = {
            "id": 0,
            "operator": self.name,
            "jit_arguments": self.jit_arguments,
            "tensors": [
                {
                    "name": array.name,
                    "argument": array.name,
                    "role": "unstated",
                    "address": hex(array.address),
                    "type": array.type,
                    "shape": array.shape,
                    "strides": array.strides,
                }
                for array in tensors
            ],
        }
        if host := _users_line():
            operator["host"] = host
        return operator
