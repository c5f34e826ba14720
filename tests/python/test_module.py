"""`import ptxstep`: snapshots as arrays, and the commands as functions."""

import json
import pickle
import subprocess
import sys

import ml_dtypes
import numpy as np
import ptxstep
import pytest
from support.product import BUILD, FIXTURES

SCALE = """
#include <cuda_bf16.h>
#include <cuda_fp8.h>
extern "C" __global__ void scale(float* y, const float* x, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 2 * x[i];
}
extern "C" __global__ void narrow(__nv_bfloat16* y, __nv_fp8_e4m3* z, const float* x) {
  y[threadIdx.x] = x[threadIdx.x];
  z[threadIdx.x] = __nv_fp8_e4m3(x[threadIdx.x]);
}
"""
X = np.linspace(-3, 3, 500, dtype=np.float32).reshape(20, 25)


@pytest.fixture
def scale(command):
    command.write("scale.cu", SCALE)

    def run(*args, **options):
        shape = {"grid": 4, "block": 128, "device": "cpu"}
        return ptxstep.run("scale.cu", "scale", args=args, **shape | options)

    return run


def test_a_run_changes_its_arrays_in_place(scale):
    y = np.zeros_like(X)
    report = scale(y, X, np.int32(500), check=True)
    assert report.ok
    assert report.findings == []
    np.testing.assert_array_equal(y, 2 * X)


def test_a_finding_names_its_line_and_its_tensor(scale):
    report = scale(np.zeros(499, np.float32), X, 500, check=True)
    assert not report
    (finding,) = report.findings
    assert (finding.kind, finding.line, finding.index) == ("out-of-bounds", 6, 499)
    assert pickle.loads(pickle.dumps(finding)).data == finding.data


def test_an_empty_array_is_known_to_be_unwritten(scale):
    report = scale(np.zeros_like(X), ptxstep.empty(500), 500, check=True)
    assert report.findings[0].kind == "uninitialized"


def test_a_report_is_the_commands_own(scale, command):
    scale(np.zeros_like(X), X, 500, output="a.snap")
    scale(np.zeros_like(X), X, 500, output="b.snap", defines={"n_unused": 1}, grid=3)
    report = ptxstep.diff("a.snap", ptxstep.open("b.snap"))
    printed = command("diff", "a.snap", "b.snap", status=1).stdout
    assert report.text == printed
    assert json.loads(report.json) == command.json("diff", "a.snap", "b.snap", status=1)
    assert ptxstep.replay("a.snap", device="cpu", check=True).ok


def test_a_reference_may_be_an_array(scale):
    scale(np.zeros_like(X), X, 500, output="a.snap")
    name = list(ptxstep.open("a.snap").launches[0].after)[0]
    assert ptxstep.diff("a.snap", {name: 2 * X}).ok
    assert ptxstep.replay("a.snap", device="cpu", expect={name: 3 * X}).status == "differs"


def test_a_notebook_shows_the_users_text_as_text(scale, command):
    command.write("<b>.cu", SCALE)
    arguments = [np.zeros(1, np.float32), X, 2]
    report = ptxstep.run("<b>.cu", "scale", grid=1, block=2, args=arguments, check=True)
    shown = report._repr_html_()
    assert "&lt;b&gt;.cu:6" in shown
    assert "<b>" not in shown


def test_a_recorded_tensor_has_its_name_and_shape():
    launch = ptxstep.open(FIXTURES / "pytorch/overrun").launches[0]
    assert (launch.kernel, launch.grid, launch.host["line"]) == ("double", (8, 1, 1), 16)
    np.testing.assert_array_equal(launch.before["x_ptr"], np.ones((10, 100), "f4"), strict=False)
    assert launch.after["y_ptr"].shape == (10, 100)
    assert (launch.before["y_ptr"].max(), launch.after["y_ptr"].min()) == (0, 2)
    with pytest.raises(KeyError, match="it has x_ptr, y_ptr"):
        launch.before["z"]


@pytest.mark.parametrize("name", sorted(path.name for path in (FIXTURES / "v1").iterdir()))
def test_every_released_snapshot_opens(name):
    snapshot = ptxstep.open(FIXTURES / "v1" / name)
    arrays = [array for launch in snapshot.launches for array in launch.before.values()]
    assert sum(array.nbytes for array in arrays) > 0


@pytest.fixture
def narrowed(scale):
    x = X.ravel()[:32].copy()
    outputs = [np.zeros(32, ml_dtypes.bfloat16), np.zeros(32, ml_dtypes.float8_e4m3fn)]
    ptxstep.run("scale.cu", "narrow", grid=1, block=32, args=[*outputs, x], output="n.snap")
    return x, list(ptxstep.open("n.snap").launches[0].after.values())[:2]


def test_bf16_and_fp8_keep_their_types(narrowed):
    x, arrays = narrowed
    for array, dtype in zip(arrays, (ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn), strict=True):
        assert array.dtype == dtype
        assert array.tobytes() == x.astype(dtype).tobytes()


def test_they_pass_to_pytorch_through_dlpack(narrowed):
    torch = pytest.importorskip("torch")
    x, arrays = narrowed
    for array, dtype in zip(arrays, (torch.bfloat16, torch.float8_e4m3fn), strict=True):
        tensor = torch.from_dlpack(array)
        assert tensor.dtype == dtype
        assert tensor.float().equal(torch.from_numpy(x).to(dtype).float())


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("args", "options", "error", "words"),
    [
        ([X, X], {}, TypeError, "takes 3 arguments"),
        ([X, X, "3"], {}, TypeError, r"args\[2\]"),
        ([X, X, 1.5], {}, TypeError, r"args\[2\].*integer"),
        ([X, X, 2**40], {}, ValueError, r"args\[2\].*does not fit"),
        ([X, X, np.int64(1)], {}, ValueError, r"args\[2\]"),
        ([X, X.astype(float), 1], {}, ValueError, r"args\[1\].*f64"),
        ([X, X.T, 1], {}, ValueError, r"args\[1\].*not contiguous"),
        ([read_only(X + 1), X, 9], {}, ValueError, "read-only"),
        ([X, X, 0], {"grid": 0}, ValueError, "grid"),
        ([X, X, 0], {"block": 2048}, ValueError, "block"),
        ([X, X, 0], {"model": "sm_1"}, ValueError, "model"),
        ([X, X, 0], {"chekc": True}, TypeError, "chekc"),
    ],
)
def test_a_bad_argument_is_named(scale, args, options, error, words):
    with pytest.raises(error, match=words):
        scale(*args, **options)


def test_a_missing_snapshot_is_named(command):
    # A process of its own, in which nothing else has set up C++'s exceptions.
    script = "import ptxstep; ptxstep.open('nowhere.snap')"
    result = subprocess.run(
        [sys.executable, "-B", "-c", script],
        env={"PYTHONPATH": BUILD / "python"},
        capture_output=True,
        text=True,
    )
    assert "ptxstep.InputError: nowhere.snap" in result.stderr
