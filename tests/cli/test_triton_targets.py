"""Triton's kernels for each current GPU agree with NumPy, and come out clean under `--check`."""

import json
import zipfile

import numpy as np
import pytest
from support.product import FIXTURES

pytestmark = pytest.mark.heavy

ARCHIVE = zipfile.ZipFile(FIXTURES / "targets/kernels.zip")
BUILDS = [name.removesuffix(".ptx") for name in ARCHIVE.namelist() if name.endswith(".ptx")]
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def softmax_of(values):
    powers = np.exp(values - values.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


# Each of these gives the grid, the arguments after the output, the output, and a tolerance.


def softmax(random):
    values = random.standard_normal((3, 208), np.float32)
    return 3, [values, 208], softmax_of(values), 1e-6


def layer_norm(random):
    inputs = [random.standard_normal(shape).astype(np.float16) for shape in ((3, 208), 208, 208)]
    values, gains, biases = (each.astype(np.float64) for each in inputs)
    centred = values - values.mean(axis=1, keepdims=True)
    wanted = centred / np.sqrt(values.var(axis=1, keepdims=True) + 1e-5) * gains + biases
    return 3, [*inputs, 208], wanted.astype(np.float16), 1e-2


def matmul(random, grid=(2, 1), dtype=np.float16):
    """Small whole numbers have exact sums, however a GPU rounds."""
    left, right = (random.integers(-4, 5, shape).astype(dtype) for shape in ((80, 144), (144, 48)))
    return grid, [left, right, 80, 48, 144], left.astype(np.float32) @ right, 0


def attention(random):
    inputs = [random.standard_normal((80, 32)).astype(np.float16) for _ in range(3)]
    queries, keys, values = (each.astype(np.float64) for each in inputs)
    scores = np.where(np.tri(80), queries @ keys.T * 0.25, -np.inf)
    return 2, [*inputs, 80, 0.25], (softmax_of(scores) @ values).astype(np.float16), 1e-2


def scaled(random, is_fp4):
    if is_fp4:
        codes = random.integers(0, 16, (2, 128, 256), np.uint8)
        stored, values = codes[..., ::2] | codes[..., 1::2] << 4, E2M1[codes]
    else:
        stored = random.integers(0x38, 0x48, (2, 128, 256), np.uint8)
        values = (1 + stored % 8 / 8) * 2.0 ** (stored // 8 - 7.0)
    scales = random.integers(126, 129, (2, 128, 8), np.uint8)
    left, right = values * np.repeat(2.0 ** (scales - 127.0), 32, axis=2)
    return 1, [*stored, *scales], (left @ right.T).astype(np.float32), 0


CASES = {
    "softmax": softmax,
    "layer-norm": layer_norm,
    "matmul": matmul,
    "matmul-tf32": lambda random: matmul(random, dtype=np.float32),
    "matmul-specialised": lambda random: matmul(random, grid=(1, 1)),
    "attention": attention,
    "scaled-e4m3": lambda random: scaled(random, is_fp4=False),
    "scaled-e2m1": lambda random: scaled(random, is_fp4=True),
}


@pytest.mark.parametrize("build", BUILDS)
def test_a_kernel_agrees_with_numpy_and_is_clean(ptxstep, build):
    name, architecture = build.rsplit("-", 1)
    grid, inputs, wanted, tolerance = CASES[name](np.random.default_rng(7))
    launch = json.loads(ARCHIVE.read(f"{build}.json"))
    buffers = {
        "out": {"type": f"f{8 * wanted.itemsize}", "count": wanted.size},
        "scratch": {"type": "u8", "count": max(launch.pop("scratch_bytes"), 1)},
    }
    args = [{"buffer": "out"}]
    for i, value in enumerate(inputs):
        if isinstance(value, np.ndarray):
            buffers[f"in{i}"] = {"file": ptxstep.write(f"in{i}.npy", value.ravel())}
            args.append({"buffer": f"in{i}"})
        else:
            args.append({"i32" if isinstance(value, int) else "f32": value})
    args += [{"buffer": "scratch"}, {"u64": 0}]
    source = ptxstep.write("kernel.ptx", ARCHIVE.read(f"{build}.ptx").decode())
    spec = {"source": source, "buffers": buffers, "args": args, "grid": grid, **launch}
    out = ptxstep.outputs("run", ptxstep.write("k.json", spec), "--check", "--model", architecture)
    np.testing.assert_allclose(out["out"].reshape(wanted.shape), wanted, rtol=0, atol=tolerance)
