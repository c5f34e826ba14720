"""What capture knows of an unmodified CuPy program."""

import pytest
from support.journal import recorded_launches, sizes_of, tensors_of
from support.product import assert_has, verdicts
from support.python_programs import capture_python
from support.pytorch import line_of

pytestmark = pytest.mark.gpu

OVERRUN = '''
twice = cupy.RawKernel("""extern "C" __global__ void twice(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = i < n ? 2 * x[i] : 7;  // STORE
}""", "twice")
cupy.empty(1 << 20, "f4")
x = cupy.ones((10, 100), "f4")
y = cupy.zeros_like(x)
secret = cupy.full(50_000, 0x5EC2E7, "i4")
twice((8,), (128,), (x, y, cupy.int32(1000)))  # LAUNCH
cupy.cuda.runtime.deviceSynchronize()
'''


def launches_in(ptxstep):
    return recorded_launches(ptxstep.folder / "s")


def test_an_overrun_inside_the_pool_is_found_on_its_line(ptxstep):
    capture_python(ptxstep, "cupy", OVERRUN, "--kernel", "twice", status=(0, 1))
    [launch] = launches_in(ptxstep)
    assert (sizes_of(launch, "block"), sizes_of(launch, None)) == ([4000, 4000], [])
    assert_has(tensors_of(launch)["x"], role="input", shape=[10, 100])
    finding = ptxstep.finding("replay", "s", "--check", "--device", "cpu")
    assert (finding["kind"], finding["index"]) == ("out-of-bounds", 1000)
    assert_has(finding["tensor"], name="y", type="f32", shape=[10, 100])
    assert finding["source"].endswith("// STORE")
    assert finding["host"]["line"] == line_of(ptxstep, "# LAUNCH")


def test_cupys_own_kernels_and_its_libraries_have_the_users_arrays(ptxstep):
    text = """
a = cupy.arange(24, dtype="f2").reshape(2, 3, 4)
b = a[:, ::-1] + cupy.ones(4, "f2")  # ADD
c = cupy.ones((64, 32)) @ cupy.ones((32, 48))  # PRODUCT
assert cupy.sort(c.ravel()).sum() == 64 * 48 * 32
"""
    capture_python(ptxstep, "cupy", text)

    def shapes_at(marker):
        line = line_of(ptxstep, marker)
        launch = [e for e in launches_in(ptxstep) if e["operator"]["host"]["line"] == line][-1]
        return {name: each["shape"] for name, each in tensors_of(launch).items()}

    assert shapes_at("# ADD") == {"in0": [2, 3, 4], "in1": [4], "out0": [2, 3, 4]}
    assert {(64, 32), (32, 48), (64, 48)} == set(map(tuple, shapes_at("# PRODUCT").values()))
    assert set(verdicts(ptxstep.json("replay", "s"))) == {"same"}


def test_a_nan_is_placed_in_its_array(ptxstep):
    text = """
import numpy
cupy.full(5, cupy.nan)
cupy.asarray(numpy.append(numpy.ones(100_000), numpy.nan)).sum()
x = cupy.ones((300, 7), "f4")
x[200, 3] = -1
y = cupy.sqrt(x)  # ROOT
float((y + 1).sum())
"""
    capture_python(ptxstep, "cupy", text, "--on", "nan")
    finding = ptxstep.finding("replay", "s")
    assert (finding["kind"], finding["index"]) == ("nan", 200 * 7 + 3)
    assert_has(finding["tensor"], type="f32", shape=[300, 7])
    assert finding["host"]["line"] == line_of(ptxstep, "# ROOT")


def test_a_fault_has_its_arrays(ptxstep):
    text = """
store = cupy.ElementwiseKernel("int64 slot", "raw float32 out", "out[slot] = 1", "store")
store(cupy.full((5, 6), 1 << 40), cupy.zeros(9, "f4"))  # STORE
cupy.cuda.runtime.deviceSynchronize()
"""
    capture_python(ptxstep, "cupy", text, "--on", "fault", status=1)
    shapes = {name: each["shape"] for name, each in tensors_of(launches_in(ptxstep)[0]).items()}
    assert shapes == {"slot": [5, 6], "out": [9]}
    assert ptxstep.finding("replay", "s")["host"]["line"] == line_of(ptxstep, "# STORE")


def test_fingerprints_name_the_first_kernel_to_differ(ptxstep):
    text = """import os
x = cupy.ones((100, 30), "f4")
for step in range(8):
    x = cupy.tanh(x)
    x = x * (1.5 if step < int(os.environ["FROM"]) else 1.25)  # SCALE
x.get()
"""
    for name, start in [("a", "9"), ("again", "9"), ("b", "5")]:
        capture_python(ptxstep, "cupy", text, "--fingerprint", env={"FROM": start}, snapshot=name)
    assert ptxstep.json("diff", "a", "again")["status"] == "ok"
    finding = ptxstep.finding("diff", "a", "b")
    assert (finding["launch"], finding["host"]["line"]) == (12, line_of(ptxstep, "# SCALE"))


def test_a_captured_graph_keeps_its_arrays(ptxstep):
    text = """
x, y = cupy.ones((4, 5), "f4"), cupy.zeros((4, 5), "f4")
cupy.exp(x, out=y)
with cupy.cuda.Stream(non_blocking=True) as stream:
    stream.begin_capture()
    cupy.exp(x, out=y)  # NODE
    stream.end_capture().launch()
    stream.synchronize()
"""
    capture_python(ptxstep, "cupy", text)
    node = launches_in(ptxstep)[-1]
    assert node["operator"]["host"]["line"] == line_of(ptxstep, "# NODE")
    assert tensors_of(node)["out0"]["shape"] == [4, 5]


def test_integers_in_a_librarys_workspace_are_no_nans(ptxstep):
    text = """import numpy
matrix = cupy.asarray(numpy.random.default_rng(0).standard_normal((40, 40), "float32"))
cupy.linalg.solve(matrix, matrix)"""
    assert "recorded 1 launch" not in capture_python(ptxstep, "cupy", text, "--on", "nan")
    capture_python(ptxstep, "cupy", text, "--kernel", "pivot", snapshot="all")
    for device in ("gpu", "cpu"):
        assert ptxstep.json("replay", "all", "--check", "--device", device)["findings"] == []
