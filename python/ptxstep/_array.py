"""NumPy arrays of a GPU's element types."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

from ptxstep import _core

DTYPES: dict[str, np.dtype[Any]] = {
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"c{bits}": np.dtype(f"complex{bits}") for bits in (64, 128)},
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "e4m3": np.dtype(ml_dtypes.float8_e4m3fn),
    "e5m2": np.dtype(ml_dtypes.float8_e5m2),
}
_TYPES_BY_DTYPE_NAME = {dtype.name: name for name, dtype in DTYPES.items()}
_DLPACK_CODES = {"bfloat16": 4, "float8_e4m3fn": 10, "float8_e5m2": 12}

# It is a NaN in f16, bf16, f32 and f64, and unlike 0xFF bytes it is no integer that programs use.
_UNWRITTEN_WORD = np.array([0xFFF5FFF3], np.uint32)


def element_type(dtype_name: str, size: int) -> str:
    """Returns ptxstep's name for a type of NumPy's or PyTorch's, or else for its bits."""
    return _TYPES_BY_DTYPE_NAME.get(dtype_name, f"u{8 * size}")


class Array(np.ndarray[Any, np.dtype[Any]]):
    """A NumPy array that DLPack can export even as bf16 or fp8, and that Triton accepts."""

    def __dlpack__(self, /, **options: Any) -> Any:
        code = _DLPACK_CODES.get(self.dtype.name)
        if code is None:
            return super().__dlpack__(**options)
        owner = self.copy() if options.pop("copy", None) else self
        bits = np.asarray(owner).view(f"u{self.itemsize}")
        return _core.with_dlpack_type(bits, owner, code).__dlpack__(**options)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        # NumPy would give a subclass's sum as an array of no dimensions.
        return array[()] if array.ndim == 0 else array.view(Array)

    # Triton, its autotuner and its descriptors call these methods of PyTorch's tensors.

    def data_ptr(self) -> int:
        return self.ctypes.data

    def element_size(self) -> int:
        return self.itemsize

    def numel(self) -> int:
        return self.size

    def stride(self, dimension: int | None = None) -> Any:
        strides = tuple(stride // self.itemsize for stride in self.strides)
        return strides if dimension is None else strides[dimension]

    def zero_(self) -> None:
        self.fill(0)

    def clone(self) -> "Array":
        return self.copy()

    def copy_(self, other: "Array") -> None:
        self[...] = other


def empty(shape: int | tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
    """Returns an array that the checkers know to be unwritten. Its floats are NaNs."""
    array = np.empty(shape, dtype)
    if array.dtype.hasobject:
        raise TypeError(f"dtype: a kernel cannot use elements of {array.dtype}")
    mark_unwritten(array.reshape(-1).view(np.uint8))
    return array.view(Array)


def _words_and_rest(memory: NDArray[np.uint8]) -> tuple[NDArray[np.uint32], NDArray[np.uint8]]:
    whole = memory.size - memory.size % 4
    return memory[:whole].view(np.uint32), memory[whole:]


def mark_unwritten(memory: NDArray[np.uint8]) -> None:
    words, rest = _words_and_rest(memory)
    words[:] = _UNWRITTEN_WORD
    rest[:] = _UNWRITTEN_WORD.view(np.uint8)[: rest.size]


def is_unwritten(memory: NDArray[np.uint8]) -> bool:
    """Whether all of the memory is still as `mark_unwritten` left it."""
    words, rest = _words_and_rest(memory)
    return bool(
        words.size != 0
        and words[0] == _UNWRITTEN_WORD[0]
        and np.all(words == _UNWRITTEN_WORD)
        and np.all(rest == _UNWRITTEN_WORD.view(np.uint8)[: rest.size])
    )
