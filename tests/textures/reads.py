"""Seeded reads of textures of every kind. On an H100 or H200, this records their results:

cd tests && PTXSTEP_BUILD=../build python3 -m textures.reads textures/sm_90.npz
"""

import itertools
import sys
import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from support.product import Product

RECORDED_COUNT = 64
MODES = ("wrap", "clamp", "mirror", "border")
TYPES = ("float32", "float16", "uint8", "int8", "uint16", "int16")
ODD_NUMBERS = [-0.0, 1, -1, np.nan, np.inf, -np.inf, -1e-40, -1e-7, 3e9, -65536.3]

READS = {
    "read1": "tex1D<float4>(t, p.x)",
    "read2": "tex2D<float4>(t, p.x, p.y)",
    "read3": "tex3D<float4>(t, p.x, p.y, p.z)",
    "level1": "tex1DLod<float4>(t, p.x, p.w)",
    "level2": "tex2DLod<float4>(t, p.x, p.y, p.w)",
    "level3": "tex3DLod<float4>(t, p.x, p.y, p.z, p.w)",
    "gradient1": "tex1DGrad<float4>(t, p.x, a.x, b.x)",
    "gradient2": "tex2DGrad<float4>(t, p.x, p.y, {a.x, a.y}, {b.x, b.y})",
    "gradient3": "tex3DGrad<float4>(t, p.x, p.y, p.z, a, b)",
    "layer1": "tex1DLayered<float4>(t, p.x, int(p.w))",
    "layer2": "tex2DLayered<float4>(t, p.x, p.y, int(p.w))",
    "cube": "texCubemapLod<float4>(t, p.x, p.y, p.z, p.w)",
    "gather": "tex2Dgather<float4>(t, p.x, p.y, 1)",
}
SOURCE = "".join(
    f"""extern "C" __global__ void {name}(cudaTextureObject_t t, const float4* at, float4* out) {{
  const float4 p = at[3 * blockIdx.x], a = at[3 * blockIdx.x + 1], b = at[3 * blockIdx.x + 2];
  out[blockIdx.x] = {value};
}}
"""
    for name, value in READS.items()
)


@dataclass
class Reads:
    kernel: str
    texels: np.ndarray
    points: np.ndarray
    """Each row has three coordinates, a level or a layer, and two gradients of four numbers."""
    settings: dict


def generator_for(name):
    # NumPy promises that this generator's numbers never change.
    return np.random.RandomState(zlib.crc32(name.encode()))


def random_texels(random, kind, count, spread):
    kind = np.dtype(kind)
    if kind.kind != "f":
        limits = np.iinfo(kind)
        return random.randint(limits.min - 9, limits.max + 9, count).clip(limits.min, limits.max)
    limits = np.finfo(kind)
    exponents = {"wide": (-13, 13), "tiny": (limits.minexp - 9, limits.minexp + 5)}
    values = np.ldexp(
        random.uniform(-2, 2, count), random.randint(*exponents.get(spread, (-3, 3)), count)
    )
    odd = {"odd": [0, -0.0, np.inf, -np.inf, np.nan] + [None] * 45, "zeros": [0] + [-0.0] * 9}
    chosen = random.choice(odd.get(spread, [None]), count)
    return np.where(chosen == None, values, chosen)  # noqa: E711  It compares each element.


def random_coordinates(random, extent, scale, count):
    """Many lie within a few bits of a place where a weight or a texel changes."""
    steps = random.choice([1, 512, 2**20], count)
    places = np.float32(np.round(random.uniform(-0.3, 1.3, count) * extent * steps) / steps / scale)
    places += np.spacing(places) * random.randint(-3, 4, count)
    return np.where(random.rand(count) < 0.03, random.choice(ODD_NUMBERS, count), places)


def make_reads(name, count, kernel, size, kind="float32", spread="near", **given):
    random = generator_for(name)
    settings = {"size": size, "channels": 4, "filter": "linear", "normalized_coordinates": True}
    settings |= {"normalized_integers": "int" in kind, "border": list(random.uniform(-1.2, 1.2, 4))}
    settings |= given
    levels = range(settings.get("levels", 1))
    total = sum(np.prod([max(extent >> level, 1) for extent in size]) for level in levels)
    total *= settings["channels"] * settings.get("layers", 1) * (6 if kernel == "cube" else 1)
    texels = random_texels(random, kind, total, spread).astype(kind)

    points = np.zeros((count, 12), np.float32)
    for axis, extent in enumerate(size):
        scale = extent if settings["normalized_coordinates"] else 1
        points[:, axis] = random_coordinates(random, extent, scale, count)
    if kernel == "cube":
        points[:, :3] = np.round(
            random.uniform(-1, 1, (count, 3)) * random.choice([2, 1e6], (count, 1))
        )
    points[:, 3] = random.uniform(-0.5, settings.get("layers", len(levels)), count)
    if kernel.startswith("gradient"):
        points[:, 4:] = np.ldexp(
            random.uniform(-1, 1, (count, 8)), random.randint(-6, 0, (count, 1))
        )
        texels = np.concatenate(
            [np.full(np.prod([max(each >> level, 1) for each in size]), level) for level in levels]
        ).astype(kind)
    return Reads(kernel, texels, points, settings)


def descriptions():
    """Yields the arguments of `make_reads`."""
    sizes = {1: [37], 2: [13, 9], 3: [7, 5, 6]}
    blended = {"levels": 3, "level_filter": "linear"}
    floats = itertools.product(TYPES[:2], ("wide", "tiny", "odd", "zeros"))
    formats = [*floats, *((kind, "near") for kind in TYPES[2:])]
    for (kind, spread), (rank, size) in itertools.product(formats, sizes.items()):
        yield [f"read{rank}", size, kind, spread], {"address": "border" if rank == 2 else "clamp"}
        yield [f"level{rank}", size, kind, spread], blended
    for kind, channels in zip(TYPES, itertools.cycle([1, 2]), strict=False):
        nearest = {"filter": "point", "channels": channels, "address": "border"}
        yield ["read2", sizes[2], kind, "odd"], nearest
        yield ["level2", sizes[2], kind, "tiny"], nearest | blended
    for mode, (rank, size) in itertools.product(MODES, sizes.items()):
        yield [f"level{rank}", size], {"address": mode, "levels": 3}
        yield [f"read{rank}", size], {"address": mode, "normalized_coordinates": False}
    for mode, chosen in itertools.product(MODES, ("point", "linear")):
        settings = {"address": mode, "filter": chosen}
        yield ["layer1", sizes[1]], settings | {"layers": 3}
        yield ["layer2", sizes[2]], settings | {"layers": 3}
        yield ["cube", [25, 25]], settings | blended | {"cubemap": True}
        yield ["gather", sizes[2]], settings
    for width in (8191, 8193, 65535, 65537):
        yield ["read1", [width]], {"address": "wrap", "channels": 1}
    yield ["read3", [9001, 3, 5]], {"address": "wrap", "channels": 1}
    for chosen in ("point", "linear"):
        limited = {
            "level_filter": chosen,
            "level_bias": -0.277,
            "min_level": 0.3,
            "max_level": 1.77,
        }
        yield ["level2", sizes[2]], blended | limited
        yield ["read2", sizes[2]], blended | limited | {"level_bias": 1.3}
    for rank, size in {1: [200], 2: [200, 77], 3: [50, 33, 16]}.items():
        yield [f"gradient{rank}", size], blended | {"levels": 6, "channels": 1}


def all_reads(count):
    named = {f"{words} {settings}": (words, settings) for words, settings in descriptions()}
    return {
        name: make_reads(name, count, *words, **given) for name, (words, given) in named.items()
    }


def run_reads(ptxstep, reads, device):
    """Returns each one's results."""
    launches = []
    for number, each in enumerate(reads):
        texels = {"file": ptxstep.write(f"texels{number}.npy", each.texels)}
        out = {"type": "f32", "count": 4 * len(each.points), "fill": 0}
        arguments = [
            {"name": f"texels{number}", "texture": {"buffer": texels} | each.settings},
            {
                "name": f"at{number}",
                "buffer": {"file": ptxstep.write(f"at{number}.npy", each.points)},
            },
            {"name": f"out{number}", "buffer": out},
        ]
        launches.append(
            {"kernel": each.kernel, "grid": len(each.points), "block": 1, "args": arguments}
        )
    outputs = ptxstep.outputs("run", ptxstep.spec(SOURCE, launches=launches), "--device", device)
    return [outputs[f"out{number}"].reshape(-1, 4) for number in range(len(launches))]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        gpu = Product(Path(folder), "gpu", {})
        results = run_reads(gpu, all_reads(RECORDED_COUNT).values(), "gpu")
    np.savez_compressed(sys.argv[1], results=np.stack(results))
