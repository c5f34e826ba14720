"""Textures and surfaces against the Programming Guide's formulas, worked in NumPy.

Each test runs on a GPU too, where there is one.
"""

import numpy as np
import pytest
from support.checking import assert_clean, the_finding, zeros
from support.product import assert_has, verdicts

SOURCE = """
#define READ(name, value) \\
  extern "C" __global__ void name(cudaTextureObject_t t, const float4* at, float* out) { \\
    const float4 p = at[threadIdx.x]; \\
    out[threadIdx.x] = value; \\
  }
READ(fetch, tex1Dfetch<float>(t, int(p.x)))
READ(line, tex1D<float>(t, p.x))
READ(plane, tex2D<float>(t, p.x, p.y))
READ(volume, tex3D<float>(t, p.x, p.y, p.z))
READ(layer, tex2DLayered<float>(t, p.x, p.y, int(p.z)))
READ(cube, texCubemap<float>(t, p.x, p.y, p.z))
READ(level, tex2DLod<float>(t, p.x, p.y, p.z))
READ(gradient, tex2DGrad<float>(t, p.x, p.y, {p.z, 0}, {0, p.z}))
READ(third_channel, tex1D<float4>(t, p.x).z)
READ(integer, tex1D<short>(t, p.x))
READ(gather, (&static_cast<const float4&>(tex2Dgather<float4>(t, p.x, p.y, 0)).x)[int(p.z)])

#define CHANGE(name, mode) \\
  extern "C" __global__ void name(cudaSurfaceObject_t s, int* out, int shift, int step) { \\
    const int x = 4 * threadIdx.x * step, y = threadIdx.y; \\
    out[4 * y + threadIdx.x] = surf2Dread<int>(s, x + shift, y, mode); \\
    __syncthreads(); \\
    surf2Dwrite(-int(threadIdx.x), s, x + shift, y, mode); \\
  }
CHANGE(trap, cudaBoundaryModeTrap)
CHANGE(zero, cudaBoundaryModeZero)
extern "C" __global__ void clamp(cudaSurfaceObject_t s, int* out) {
  out[threadIdx.x] = surf2Dread<int>(s, 8 * (int(threadIdx.x) - 1), 5, cudaBoundaryModeClamp);
}
extern "C" __global__ void count(cudaSurfaceObject_t s) {
  asm volatile("sured.b.add.2d.u32.trap [%0, {4, 1}], 2;" ::"l"(s));
}
extern "C" __global__ void write_then_sample(cudaSurfaceObject_t s, cudaTextureObject_t t, int* o) {
  surf2Dwrite(1, s, 0, 0);
  *o = tex2D<int>(t, 0, 0);
}
"""

RANDOM = np.random.default_rng(7)
IMAGE = RANDOM.uniform(1, 2, (5, 8)).astype(np.float32)
GRID = np.arange(8, dtype=np.int32).reshape(2, 4) + 10


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def anywhere(request, ptxstep):
    return ptxstep


def reading(ptxstep, kernel, texels, points, **settings):
    at = np.zeros((len(points), 4), np.float32)
    at[:, : np.shape(points)[1]] = points
    texture = {"buffer": {"file": ptxstep.write("texels.npy", texels)}} | settings
    arguments = [
        {"name": "texels", "texture": texture},
        {"buffer": {"file": ptxstep.write("at.npy", at)}},
        {"name": "out", "buffer": zeros("f32", len(points))},
    ]
    return "run", ptxstep.spec(SOURCE, kernel=kernel, block=len(points), args=arguments)


def read(*arguments, **settings):
    return list(arguments[0].outputs(*reading(*arguments, **settings))["out"])


def padded(mode):
    """IMAGE with two images' worth of what lies around it."""
    modes = {"clamp": "edge", "wrap": "wrap", "mirror": "symmetric", "border": "constant"}
    return np.pad(IMAGE, [(10, 10), (16, 16)], modes[mode])


def test_a_fetch_outside_linear_memory_gives_zero(anywhere):
    values = read(anywhere, "fetch", IMAGE, [[0], [39], [40], [-1]])
    assert values == [IMAGE[0, 0], IMAGE[4, 7], 0, 0]


@pytest.mark.parametrize("mode", ["clamp", "wrap", "mirror", "border"])
def test_point_sampling(anywhere, mode):
    texels = RANDOM.integers([-16, -10], [24, 15], (64, 2))
    points = (texels + RANDOM.uniform(0.1, 0.9, (64, 2))) / [8, 5]
    settings = {"size": [8, 5], "address": mode, "normalized_coordinates": True}
    expected = padded(mode)[texels[:, 1] + 10, texels[:, 0] + 16]
    assert read(anywhere, "plane", IMAGE, points, **settings) == list(expected)


@pytest.mark.parametrize("mode", ["clamp", "border"])
def test_linear_filtering(anywhere, mode):
    # Weights in sixteenths leave no room for rounding, even in their products.
    points = RANDOM.integers(-32, 160, (64, 2)) / 16
    (x, y), (a, b) = np.floor(points.T - 0.5).astype(int), (points.T - 0.5) % 1
    around = padded(mode).astype(float)
    rows = [(1 - a) * around[row + 10, x + 16] + a * around[row + 10, x + 17] for row in (y, y + 1)]
    values = read(anywhere, "plane", IMAGE, points, size=[8, 5], filter="linear", address=mode)
    np.testing.assert_allclose(values, (1 - b) * rows[0] + b * rows[1], rtol=3e-7)


def test_weights_have_eight_bits(anywhere):
    points = [[0.5 + 0.3], [0.5 + 1 / 1024]]
    assert read(anywhere, "line", np.float32([0, 256]), points, size=2, filter="linear") == [77, 0]


def test_only_filtering_on_another_model_is_said_to_be_inexact(ptxstep):
    for name, model, said in (("point", 80, False), ("linear", 80, True), ("linear", 90, False)):
        words = reading(ptxstep, "line", IMAGE[0], [[1]], size=8, filter=name)
        report = ptxstep.json(*words, "--model", f"sm_{model}")
        assert ("linear filtering as an H100 does" in str(report)) == said


def test_slices(anywhere):
    texels = np.arange(24, dtype=np.float32)
    assert read(anywhere, "volume", texels, [[3.5, 1.5, 2.5], [0, 0, 1]], size=[4, 2, 3]) == [23, 8]
    assert read(anywhere, "layer", texels, [[1, 1, 2], [0, 0, 9]], size=[4, 2], layers=3) == [
        21,
        16,
    ]


def test_the_faces_of_a_cubemap(anywhere):
    # Each direction leads to the second texel of its face's first row.
    directions = [[2, 1, -1], [-2, 1, 1], [1, 2, -1], [1, -2, 1], [1, 1, 2], [-1, 1, -2]]
    settings = {"size": [2, 2], "cubemap": True, "normalized_coordinates": True}
    values = read(anywhere, "cube", np.arange(24, dtype=np.float32), directions, **settings)
    assert values == [1, 5, 9, 13, 17, 21]


def test_mipmaps(anywhere):
    texels = np.float32([1] * 16 + [3] * 4 + [11])
    settings = {"size": [4, 4], "levels": 3, "normalized_coordinates": True}
    points = [[0.5, 0.5, level] for level in (-1, 0.25, 1.75, 9)]
    assert read(anywhere, "level", texels, points, **settings) == [1, 1, 11, 11]
    blended = read(anywhere, "level", texels, points, level_filter="linear", **settings)
    assert blended == [1, 1.5, 9, 11]
    steps = [[0.5, 0.5, step] for step in (0.25, 0.5, 1)]
    assert read(anywhere, "gradient", texels, steps, **settings) == [1, 3, 11]


def test_formats(anywhere):
    fractions = {"size": 2, "channels": 4, "normalized_integers": True}
    points = [[0], [1]]
    unsigned = np.uint8([0, 0, 51, 0, 0, 0, 255, 0])
    assert read(anywhere, "third_channel", unsigned, points, **fractions) == [np.float32(0.2), 1]
    signed = np.int8([0, 0, -128, 0, 0, 0, 127, 0])
    assert read(anywhere, "third_channel", signed, points, **fractions) == [-1, 1]
    assert read(anywhere, "integer", np.int16([-300, 7]), points, size=2) == [-300, 7]
    assert read(anywhere, "line", np.float16([0.1, -2]), points, size=2) == [np.float16(0.1), -2]


def test_gathering(ptxstep):
    values = read(ptxstep, "gather", IMAGE, [[3, 2, part] for part in range(4)], size=[8, 5])
    assert values == [IMAGE[2, 2], IMAGE[2, 3], IMAGE[1, 3], IMAGE[1, 2]]


def changing(ptxstep, kernel, *more, block=(4, 2)):
    surface = {"surface": {"buffer": "grid", "size": [4, 2]}}
    declared = {"grid": {"file": ptxstep.write("grid.npy", GRID)}, "out": zeros("i32", 8)}
    arguments = [surface, *({"i32": each} if isinstance(each, int) else each for each in more)]
    return "run", ptxstep.spec(SOURCE, kernel=kernel, block=block, buffers=declared, args=arguments)


OUT = {"buffer": "out"}


def test_the_edges_of_a_surface(anywhere):
    results = anywhere.outputs(*changing(anywhere, "zero", OUT, 8, 1))
    assert list(results["out"]) == [12, 13, 0, 0, 16, 17, 0, 0]
    assert list(results["grid"]) == [10, 11, 0, -1, 14, 15, 0, -1]
    clamped = anywhere.outputs(*changing(anywhere, "clamp", OUT, block=4))
    assert list(clamped["out"][:4]) == [14, 14, 16, 17]
    assert anywhere.json(*changing(anywhere, "trap", OUT, 4, 1), status=1)["status"] == "fault"


def test_a_surface_is_reduced_into(anywhere):
    assert anywhere.outputs(*changing(anywhere, "count"))["grid"][5] == 15 + 2 * 8


def test_a_surfaces_faults_are_located(ptxstep):
    finding = ptxstep.finding(*changing(ptxstep, "trap", OUT, 4, 1))
    assert_has(finding, kind="out-of-bounds", thread=[3, 0, 0])
    assert "byte 16 of row 0" in finding["message"]
    assert ptxstep.finding(*changing(ptxstep, "zero", OUT, 2, 1))["kind"] == "misaligned"


def test_surfaces_are_checked_for_races(ptxstep):
    assert_clean(ptxstep, *changing(ptxstep, "trap", OUT, 0, 1))
    assert_clean(ptxstep, *changing(ptxstep, "count"))
    assert_has(
        the_finding(ptxstep, *changing(ptxstep, "trap", OUT, 0, 0)), kind="race", buffer="grid"
    )
    texture = {"texture": {"buffer": "grid", "size": [4, 2]}}
    stale = the_finding(ptxstep, *changing(ptxstep, "write_then_sample", texture, OUT, block=1))
    assert "non-coherent" in stale["message"]


def test_a_snapshot_keeps_its_textures(anywhere):
    settings = {"size": [8, 5], "address": ["border", "clamp"], "border": 4, "filter": "linear"}
    anywhere(*reading(anywhere, "plane", IMAGE, [[-0.25, 9]], **settings), "-o", "s")
    assert verdicts(anywhere.json("replay", "s")) == ["same"]
    assert "8 x 5 of 1 f32 in texels, linear filter" in anywhere("show", "s", "--launch", 0).stdout


def test_a_handle_that_is_no_textures_faults(ptxstep):
    arguments = [{"u64": 9}, {"buffer": zeros("f32", 4)}, {"buffer": zeros("f32", 1)}]
    finding = ptxstep.finding("run", ptxstep.spec(SOURCE, kernel="line", args=arguments))
    assert "0x9 is not the handle of any texture" in finding["message"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"size": [8, 4]}, "its texels take 128 bytes, but texels has 160"),
        ({"size": [8, 5], "channels": 3}, "1, 2 or 4 channels"),
        ({"size": [8, 5], "filter": "cubic"}, "one of point, linear"),
        ({"size": [8, 5], "normalized_integers": True}, "only integers"),
        ({"levels": 2}, "only an array"),
    ],
)
def test_a_wrong_texture_is_refused(ptxstep, settings, words):
    message = ptxstep.error(*reading(ptxstep, "plane", IMAGE, [[0, 0]], **settings))
    assert "k.json:1:" in message
    assert words in message


def test_unwritten_texels_are_found(ptxstep):
    texture = {"texture": {"buffer": {"type": "f32", "count": 16}, "size": [4, 4]}}
    arguments = [texture, {"buffer": zeros("f32", 4)}, {"buffer": zeros("f32", 1)}]
    spec = ptxstep.spec(SOURCE, kernel="plane", block=1, args=arguments)
    assert the_finding(ptxstep, "run", spec)["kind"] == "uninitialized"
