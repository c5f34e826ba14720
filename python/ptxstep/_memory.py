"""Where the elements of NumPy's arrays and PyTorch's tensors lie."""

import sys
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptxstep._array import DTYPES, element_type


@dataclass
class HostArray:
    """An argument's layout. It is valid while `owner` is held."""

    name: str
    owner: Any
    address: int
    type: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements."""
    storage: range
    """The addresses of the allocation that it is a view of."""
    is_writable: bool = True

    @property
    def extent(self) -> range:
        size = DTYPES[self.type].itemsize
        return _extent(self.address, self.shape, tuple(size * each for each in self.strides), size)


def _extent(address: int, shape: tuple[int, ...], strides: tuple[int, ...], size: int) -> range:
    if 0 in shape:
        return range(address, address)
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    below = sum(reach for reach in reaches if reach < 0)
    return range(address + below, address + sum(reaches) - below + size)


def bytes_at(addresses: range) -> NDArray[np.uint8]:
    if not addresses:
        return np.empty(0, np.uint8)
    interface = {"data": (addresses.start, False), "shape": (len(addresses),), "typestr": "|u1"}
    return np.asarray(SimpleNamespace(__array_interface__=interface | {"version": 3}))


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and issubclass(type(value), torch.Tensor)


def _numpy_storage(array: NDArray[Any]) -> range:
    outermost = array
    base: Any = array.base
    while base is not None:
        outermost = base if isinstance(base, np.ndarray) else outermost
        base = getattr(base, "base", None)
    return _extent(outermost.ctypes.data, outermost.shape, outermost.strides, outermost.itemsize)


def _of_numpy(name: str, array: NDArray[Any]) -> HostArray:
    if array.dtype.names and not array.dtype.hasobject and array.flags.c_contiguous:
        return _of_numpy(name, array.reshape(-1).view(np.uint8))
    kind = element_type(array.dtype.name, array.itemsize)
    if array.dtype.kind not in "biufcV" or kind not in DTYPES or not array.dtype.isnative:
        raise TypeError(f"{name}: a kernel cannot use elements of {array.dtype}")
    if not array.flags.aligned or any(stride % array.itemsize for stride in array.strides):
        raise ValueError(f"{name}: its elements are not aligned; pass a copy")
    strides = tuple(stride // array.itemsize for stride in array.strides)
    storage = _numpy_storage(array)
    return HostArray(
        name, array, array.ctypes.data, kind, array.shape, strides, storage, array.flags.writeable
    )


def _of_tensor(name: str, tensor: Any) -> HostArray:
    torch = sys.modules["torch"]
    with torch._C.DisableTorchFunction():
        if tensor.layout != torch.strided or not tensor.is_cpu:
            raise TypeError(f"{name}: expected a dense tensor on the CPU, not {tensor.type()}")
        kind = element_type(str(tensor.dtype).removeprefix("torch."), tensor.element_size())
        start = tensor.untyped_storage().data_ptr()
        storage = range(start, start + tensor.untyped_storage().nbytes())
        address = start + tensor.storage_offset() * tensor.element_size()
        return HostArray(name, tensor, address, kind, tuple(tensor.shape), tensor.stride(), storage)


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or is_tensor(value) or hasattr(value, "__dlpack__")


def host_array(name: str, value: Any) -> HostArray:
    if is_tensor(value):
        return _of_tensor(name, value)
    if not is_array(value):
        raise TypeError(f"{name}: expected an array or a tensor, not {type(value).__name__}")
    return _of_numpy(name, value if isinstance(value, np.ndarray) else np.from_dlpack(value))


def as_numpy(name: str, value: Any) -> NDArray[Any]:
    """Returns the values of an array, a list, or a tensor on any device."""
    if not is_tensor(value):
        array = np.asarray(value)
        if array.dtype.kind not in "biufcV":
            raise TypeError(f"{name}: expected an array of numbers, not {type(value).__name__}")
        return array
    host = _of_tensor(name, value.detach().cpu().contiguous())
    return bytes_at(host.extent).view(DTYPES[host.type]).reshape(host.shape).copy()
