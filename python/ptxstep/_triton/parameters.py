"""Lays out a launch of a compiled Triton kernel as Triton's own launcher does."""

import math
import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .tensor_map import encode_tensor_map


@dataclass
class Parameter:
    """With `tensor`, the first eight bytes are to hold that tensor's address."""

    name: str
    bytes: bytes
    type: str | None = None
    tensor: Any = None


def _float_bytes(code: str, value: float) -> bytes:
    try:
        return struct.pack(code, value)
    except OverflowError:
        return struct.pack(code, math.copysign(math.inf, value))


def _scalar(name: str, kind: str, value: Any) -> Parameter:
    if kind[0] in "iu":
        size = max(int(kind[1:]) // 8, 1)
        return Parameter(name, (int(value) % 256**size).to_bytes(size, "little"), f"u{8 * size}")
    if kind == "bf16":
        return Parameter(name, _float_bytes("<f", value)[2:], "bf16")
    bits = kind.lstrip("fp")
    return Parameter(
        name, _float_bytes({"16": "<e", "32": "<f", "64": "<d"}[bits], value), f"f{bits}"
    )


def _descriptor(name: str, value: Any, layout: dict[str, Any] | None) -> Iterator[Parameter]:
    shape, strides = list(value.shape), list(value.strides)
    if layout:
        yield Parameter(name, encode_tensor_map(layout, shape, strides, value), tensor=value.base)
    else:
        # Where a GPU has no tensor maps, the compiler takes the descriptor apart.
        yield Parameter(name, bytes(8), tensor=value.base)
        yield from (_scalar("", "i64", number) for number in shape + strides)
        if hasattr(value, "padding"):
            yield _scalar("", "i1", value.padding == "nan")
        if hasattr(value, "round_f32_to_tf32"):
            yield _scalar("", "i1", value.round_f32_to_tf32)
    yield from (_scalar("", "i32", length) for length in shape)
    yield from (_scalar("", "i64", stride) for stride in strides)


def parameters_of(source: Any, metadata: Any, values: Sequence[Any]) -> Iterator[Parameter]:
    """`values` has one item for each of the function's arguments, constants included."""
    layouts = iter(getattr(metadata, "tensordesc_meta", None) or [])

    def flatten(name: str, kind: Any, value: Any) -> Iterator[Parameter]:
        if isinstance(kind, tuple):
            for i, (inner, item) in enumerate(zip(kind, value, strict=True)):
                yield from flatten(f"{name}[{i}]", inner, item)
        elif kind.startswith("tensordesc"):
            yield from _descriptor(name, value, next(layouts, None))
        elif kind.startswith("*"):
            is_address = value is None or isinstance(value, int)
            yield (
                _scalar(name, "u64", value or 0)
                if is_address
                else Parameter(name, bytes(8), tensor=value)
            )
        elif kind != "constexpr":
            yield _scalar(name, kind, value)

    if len(values) != len(source.signature):
        raise TypeError(
            f"{metadata.name} takes {len(source.signature)} arguments, not {len(values)}"
        )
    for (name, kind), value in zip(source.signature.items(), values, strict=True):
        yield from flatten(str(name), kind, value)


def launch_shape(metadata: Any, grid: Sequence[int]) -> dict[str, Any]:
    """Triton's grid counts programs, each of which is a cluster of `num_ctas` blocks."""
    cluster = list(getattr(metadata, "cluster_dims", None) or (metadata.num_ctas, 1, 1))
    shape = {
        "grid": [programs * blocks for programs, blocks in zip(grid, cluster, strict=True)],
        "block": [32 * metadata.num_warps, 1, 1],
        "shared_bytes": metadata.shared,
        "cooperative": bool(metadata.launch_cooperative_grid),
    }
    return shape if metadata.num_ctas == 1 else shape | {"cluster": cluster}


def with_current_paths(ptx: str, file: str) -> str:
    """Triton's cache goes by a kernel's text, so its PTX may name another copy of the file."""
    own = re.search(r'^\s*\.file\s+1\s+"(.*)"', ptx, re.MULTILINE)
    if not own or not file or own[1] == file:
        return ptx

    def moved(found: re.Match[str]) -> str:
        path, folder = Path(found[2]), Path(own[1]).parent
        beside = Path(file).parent / path.relative_to(folder) if folder in path.parents else path
        return f'{found[1]}"{file if found[2] == own[1] else beside if beside.exists() else path}"'

    return re.sub(r'^(\s*\.file\s+\d+\s+)"(.*)"', moved, ptx, flags=re.MULTILINE)


def listings_of(ptx: str) -> dict[str, str]:
    """Returns the text of each Python file that the line information names, but for Triton's."""
    names = re.findall(r'^\s*\.file\s+\d+\s+"(.*\.py)"', ptx, re.MULTILINE)
    return {
        name: Path(name).read_text(errors="replace")
        for name in names
        if Path(name).is_file() and "/triton/language/" not in name
    }
