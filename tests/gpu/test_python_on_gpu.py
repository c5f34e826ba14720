"""The Python module and the fix loop, on launches and tensors of a real GPU."""

import subprocess
import sys

import pytest
from support.capture import launches
from support.product import BUILD, EXAMPLES, verdicts
from support.pytorch import capture_torch

pytestmark = pytest.mark.gpu

WITH_MODULE = {"PYTHONPATH": str(BUILD / "python")}
WITH_TRITON = {"PTXSTEP_PYTHON": sys.executable}


def edit(ptxstep, old, new):
    text = (ptxstep.folder / "program.py").read_text()
    assert old in text
    return ptxstep.write("edited.py", text.replace(old, new))


@pytest.mark.parametrize("device", ["cpu", "gpu"])
@pytest.mark.parametrize(
    ("example", "trigger", "status", "old", "new"),
    [
        ("crash.py", "fault", 1, "WIDTH + columns)\n", "WIDTH + columns, token < 50, 0.0)\n"),
        ("diverge.py", "nan", 0, "tl.exp(row)", "tl.exp(row - tl.max(row, axis=0))"),
    ],
)
def test_a_captured_failure_is_mended(ptxstep, device, example, trigger, status, old, new):
    text = (EXAMPLES / "pytorch" / example).read_text()
    assert "unless" not in capture_torch(ptxstep, text, "--on", trigger, status=status)
    replay = ["replay", "s", "--check", "--device", device, "--with"]
    ptxstep(*replay, "program.py", status=1, env=WITH_TRITON)
    ptxstep(*replay, edit(ptxstep, old, new), env=WITH_TRITON)


TUNED = """
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

@triton.jit
def negate(x):
    return -x

@triton.autotune([triton.Config({"BLOCK": 64}, num_warps=2)], key=[])
@triton.jit
def apply(out, rows, sizes, bias, scale, F: tl.constexpr, G: tl.constexpr, T: tl.constexpr,
          BLOCK: tl.constexpr):
    places = tl.arange(0, BLOCK)
    row = F(G(rows.load([tl.program_id(0), 0]).reshape(BLOCK))).to(T) * scale
    if bias is not None:
        row += 1
    tl.store(out + tl.program_id(0) * sizes[1] + places, row, places < sizes[0])

x, out = torch.randn(3, 64).cuda(), torch.zeros(3, 64).cuda()
rows = TensorDescriptor.from_tensor(x, [1, 64])
apply[(3,)](out, rows, (50, 64), None, 0.5, negate, tl.abs, tl.float16)
"""


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_each_kind_of_argument_is_recompiled_as_it_was_passed(ptxstep, device):
    capture_torch(ptxstep, TUNED, "--kernel", "^apply")
    replay = ["replay", "s", "--device", device, "--with"]
    wider = edit(ptxstep, "num_warps=2", "num_warps=1")
    assert verdicts(ptxstep.json(*replay, wider, env=WITH_TRITON)) == ["same"]
    wrong = edit(ptxstep, "return -x", "return x")
    assert verdicts(ptxstep.json(*replay, wrong, status=1, env=WITH_TRITON)) == ["differs"]


@pytest.mark.parametrize("before", ["", "torch.ones(3, device='cuda').sin()"])
def test_only_a_region_is_recorded(ptxstep, before):
    text = f"""import ptxstep
{before}
with ptxstep.region():
    x = torch.ones(3).cuda().exp()
x.cos()"""
    capture_torch(ptxstep, text, "--profiler-range", env=WITH_MODULE)
    assert [each["operator"] for each in launches(ptxstep)] == ["aten::exp"]


def run_examples(ptxstep, kernels, *words):
    pytest.importorskip("torch")
    ptxstep.write("kernels.py", kernels)
    ptxstep.write("test_kernels.py", (EXAMPLES / "triton/test_kernels.py").read_text())
    suite = [sys.executable, "-m", "pytest", "-q", "-p", "pytest_ptxstep", "--ptxstep", *words]
    command = ["env", f"PYTHONPATH={BUILD / 'python'}", *suite]
    return subprocess.run(command, cwd=ptxstep.folder, capture_output=True, text=True, check=False)


def test_a_suite_is_checked_on_a_machine_that_has_a_gpu(ptxstep):
    kernels = (EXAMPLES / "triton/kernels.py").read_text()
    assert "10 passed" in run_examples(ptxstep, kernels).stdout
    unmasked = kernels.replace("value, mask=inside)", "value)")
    assert "out-of-bounds" in run_examples(ptxstep, unmasked, "-k", "swiglu").stdout


ON_BOTH = """
import ptxstep, triton
import triton.language as tl

@triton.jit
def product(out, left, right, stride, SIDE: tl.constexpr):
    rows, columns = tl.arange(0, SIDE)[:, None], tl.arange(0, SIDE)
    a, b = tl.load(left + stride * rows + columns), tl.load(right + stride * rows + columns)
    tl.store(out + stride * rows + columns, tl.exp(tl.dot(a, b) / 8))

def run(side):
    whole = torch.zeros(64, 128, device="cuda")
    product[(1,)](whole[:, 64:], left[:, 64:], right[:, 64:], 128, SIDE=side)
    return whole

left, right = torch.randn(2, 64, 128, device="cuda", dtype=torch.bfloat16)
real = run(64)
with ptxstep.cpu(check=True) as cpu:
    imitated = run(64)
assert cpu.report.ok and imitated.is_cuda and torch.equal(real, imitated)
try:
    with ptxstep.cpu(check=True):
        run(128)
except ptxstep.Finding as finding:
    print(finding)
assert torch.equal(real, run(64))
"""


def test_tensors_on_the_gpu_get_its_own_bits_from_the_cpu(ptxstep):
    pytest.importorskip("torch")
    script = ptxstep.folder / ptxstep.write("program.py", f"import torch\n{ON_BOTH}")
    command = ["env", f"PYTHONPATH={BUILD / 'python'}", sys.executable, script]
    assert "out-of-bounds" in subprocess.check_output(command, text=True)
