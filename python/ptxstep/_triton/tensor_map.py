"""Encodes a tiled tensor map as the driver does. ptx/exec/async/tensor_map.cpp has the layout."""

from collections.abc import Sequence
from typing import Any

_F32 = 7


def encode_tensor_map(
    layout: dict[str, Any], shape: Sequence[int], strides: Sequence[int], descriptor: Any
) -> bytes:
    """`layout` is what Triton's compiler chose. The address, in the first eight bytes, is 0."""
    if layout.get("is_im2col") or layout["fp4_padded"]:
        raise NotImplementedError("ptxstep cannot make an im2col or a padded fp4 descriptor")
    bits = 0

    def put(word: int, shift: int, value: int) -> None:
        nonlocal bits
        bits |= value << (32 * word + shift)

    rounds_to_tf32 = getattr(descriptor, "round_f32_to_tf32", False)
    put(2, 4, len(shape) - 1)
    put(2, 7, _F32 if rounds_to_tf32 else layout["elem_type"])
    put(2, 13, layout["swizzle"])
    put(2, 15, getattr(descriptor, "padding", "zero") == "nan")
    put(2, 16, rounds_to_tf32)
    innermost_first = zip(shape[::-1], strides[::-1], layout["block_size"][::-1], strict=True)
    for i, (length, stride, box) in enumerate(innermost_first):
        put(8 + i, 0, length - 1)
        put(13, 8 * (i + 3), box - 1)
        if i != 0:
            high, low = divmod(stride * layout["elem_size"] // 16, 2**32)
            put(2 + i, 0, low)
            put(7, 4 * (i - 1), high)
    return bits.to_bytes(128, "little")
