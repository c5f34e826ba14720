"""Turns a recorded launch back into the arguments that Triton was given."""

import math
import struct
import sys
from dataclasses import dataclass
from functools import reduce
from typing import Any

import triton.language as tl

from .literals import EDITED_MODULE, functions_in, is_device_function, parse

_TRITON_TYPES = {"f16": "fp16", "f32": "fp32", "f64": "fp64", "e4m3": "fp8e4nv", "e5m2": "fp8e5"}


class Refusal(Exception):
    """The launch cannot be compiled as asked. The message says what to do."""


class _ElementType(str):
    itemsize: int


@dataclass
class RecordedTensor:
    """It answers what Triton, and a kernel's heuristics, ask of a tensor."""

    address: int
    dtype: _ElementType
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def data_ptr(self) -> int:
        return self.address

    def element_size(self) -> int:
        return self.dtype.itemsize

    def numel(self) -> int:
        return math.prod(self.shape)

    def size(self, dimension: int | None = None) -> Any:
        return self.shape if dimension is None else self.shape[dimension]

    def stride(self, dimension: int | None = None) -> Any:
        return self.strides if dimension is None else self.strides[dimension]


class RecordedLaunch:
    """`values` holds literals, in which a tensor is {}."""

    def __init__(self, described: dict[str, Any]) -> None:
        self.kernel: str = described["kernel"]
        self._described = described
        operator = described["operator"]
        self._tensors = {each["argument"]: each for each in operator.get("tensors", [])}
        arguments = operator.get("jit_arguments", [])
        self._types = {each["name"]: parse(each["type"]) for each in arguments if "type" in each}
        self.values = {each["name"]: parse(each.get("value", "{}")) for each in arguments}
        self.names = list(self._types)
        """The kernel's parameters in order, if they were recorded."""

    def infer_values(self, parameters: list[tuple[str, bool]], written: dict[str, Any]) -> None:
        """Capture sees no constants of a kernel that Inductor or `compiled[grid]` launches.

        `parameters` has each name, and whether it is a constant. `written` has what the recorded
        file's text gives them. The other numbers are in the launch's parameter bytes.
        """
        self.names = [name for name, _ in parameters]
        self.values = {"num_warps": self._described["threads"] // 32} | written
        passed = [name for name, is_constant in parameters if not is_constant]
        self.values |= {name: {} for name in passed if name in self._tensors}
        # Triton makes a constant of 1 and of None, and passes neither.
        passed = [name for name in passed if self.values.get(name, 0) not in (1, None)]
        recorded = self._described["parameters"]
        if not _lines_up(passed, recorded, self._tensors):
            return
        for name, parameter in zip(passed, recorded, strict=False):
            data = bytes(parameter["bytes"])
            if parameter["is_float"]:
                self.values[name] = struct.unpack({2: "<e", 4: "<f", 8: "<d"}[len(data)], data)[0]
            elif name not in self._tensors and (len(data) < 8 or self._tensors):
                self.values[name] = int.from_bytes(data, "little", signed=True)

    def rename(self, old: str, new: str) -> None:
        self.values[new] = self.values.pop(old)
        self._types[new] = self._types.get(old)
        for name in [each for each in self._tensors if each.partition("[")[0] == old]:
            self._tensors[new + name.removeprefix(old)] = self._tensors.pop(name)

    def argument(self, name: str, value: Any, names: dict[str, Any]) -> Any:
        """Returns the object that a literal stands for. `names` are the edited file's globals."""
        return self._argument(name, self._types.get(name), value, names)

    def _argument(self, name: str, kind: Any, value: Any, names: dict[str, Any]) -> Any:
        if isinstance(value, tuple):
            kinds = kind if isinstance(kind, tuple) else [None] * len(value)
            pairs = enumerate(zip(kinds, value, strict=False))
            return tuple(self._argument(f"{name}[{i}]", *pair, names) for i, pair in pairs)
        if not isinstance(value, dict):
            return value
        if "dtype" in value:
            return tl.dtype(value["dtype"])
        for module, path in functions_in(value):
            first, *rest = path.split(".")
            scope = names if module == EDITED_MODULE else vars(sys.modules.get(module, object))
            function = reduce(
                lambda owner, part: getattr(owner, part, None), rest, scope.get(first)
            )
            # A snapshot may come from anyone, and Triton would call any other function on the host.
            if not is_device_function(function):
                whole = path if module == EDITED_MODULE else f"{module}.{path}"
                raise Refusal(
                    f"{self.kernel} takes the jitted function {whole} for {name}, which the file "
                    f"neither defines nor imports; import it, or name another as -D {name}=NAME"
                )
            return function
        if name not in self._tensors:
            raise Refusal(
                f"the snapshot does not say what {self.kernel} was given for {name}; "
                f"if that is a constant, give it as -D {name}=VALUE"
            )
        tensor = self._tensor(name, kind)
        return _descriptor(tensor, value) if "block_shape" in value else tensor

    def _tensor(self, name: str, kind: Any) -> RecordedTensor:
        tensor = self._tensors[name]
        # Triton's own type tells a bool from a byte, and knows of `triton.reinterpret`.
        is_pointer = isinstance(kind, str) and kind.startswith("*")
        dtype = _ElementType(
            kind.lstrip("*k") if is_pointer else _TRITON_TYPES.get(tensor["type"], tensor["type"])
        )
        dtype.itemsize = 1 if tensor["type"][0] == "e" else int(tensor["type"].lstrip("biufc")) // 8
        address = int(tensor["address"], 16)
        return RecordedTensor(address, dtype, tuple(tensor["shape"]), tuple(tensor["strides"]))


def _lines_up(names: list[str], parameters: list[dict[str, Any]], tensors: dict[str, Any]) -> bool:
    """Whether the parameters are those names', followed only by Triton's own two pointers."""
    added = parameters[len(names) :]
    return (
        len(added) == 2
        and all(len(each["bytes"]) == 8 for each in added)
        and all(
            int.from_bytes(parameter["bytes"], "little") == int(tensors[name]["address"], 16)
            for name, parameter in zip(names, parameters, strict=False)
            if name in tensors
        )
    )


def _descriptor(base: RecordedTensor, fields: dict[str, Any]) -> Any:
    from triton.tools.tensor_descriptor import TensorDescriptor

    lists = [list(fields[name]) for name in ("shape", "strides", "block_shape")]
    return TensorDescriptor(base, *lists, *(["nan"] if fields["padding"] == "nan" else []))
