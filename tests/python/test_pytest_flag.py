"""`pytest --ptxstep`, with the real Triton, on the ten kernels of examples/triton."""

import pytest
from support.product import EXAMPLES

KERNELS = (EXAMPLES / "triton/kernels.py").read_text()

# The test that it fails, the right text, the wrong text, and the kind of finding.
BUGS = [
    ("swiglu", "value, mask=inside)", "value)", "out-of-bounds"),
    ("softmax", "tl.exp(row - tl.max(row, axis=0))", "tl.exp(row)", "nan"),
    ("scatter_add", "tl.atomic_add(target, row,", "tl.store(target, row,", "race"),
    (
        "cumsum",
        "tl.load(values + places, mask=columns < width, other=0.0)",
        "tl.load(out + places, mask=columns < width, other=0.0)",
        "uninitialized",
    ),
    (
        "matmul",
        "mask=(down < k) & (columns < n)",
        "mask=(down <= k) & (columns < n)",
        "out-of-bounds",
    ),
]


@pytest.fixture
def suite(command):
    command.write("kernels.py", KERNELS)
    command.write("test_kernels.py", (EXAMPLES / "triton/test_kernels.py").read_text())


def test_the_ten_kernels_pass_in_every_configuration(suite, run_suite):
    printed = run_suite()
    assert "10 passed" in printed
    # Each of the product's two configurations is tried before the chosen one runs.
    assert "ptxstep: 12 launches checked" in printed


def test_each_planted_bug_fails_on_its_line_and_leaves_a_snapshot(suite, run_suite, command):
    text = KERNELS
    for _, right, wrong, _ in BUGS:
        assert text.count(right) == 1
        text = text.replace(right, wrong)
    command.write("kernels.py", text)
    printed = run_suite("-k", " or ".join(bug[0] for bug in BUGS), status=1)
    assert "5 failed" in printed
    for name, right, _, kind in BUGS:
        line = KERNELS[: KERNELS.index(right)].count("\n") + 1
        assert f"kernels.py:{line}: Finding" in printed
        snapshot = f"ptxstep-snapshots/test_kernels-test_{name}.snap"
        finding = command.finding("replay", snapshot, "--check")
        assert (finding["kind"], finding["line"]) == (kind, line)


def test_a_suite_with_no_kernel_is_not_called_checked(run_suite, command):
    command.write("test_nothing.py", "def test_sum():\n    assert 1 + 1 == 2\n")
    assert "nothing was checked" in run_suite()
    assert "sm_1" in run_suite("--ptxstep-model=sm_1", status=pytest.ExitCode.USAGE_ERROR)


WRITTEN_FOR_A_GPU = """
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import triton

import kernels

DEVICE = triton.runtime.driver.active.get_active_torch_device()
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a GPU")


class Softmax(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        assert x.is_cuda
        y = torch.empty_like(x)
        kernels.softmax(y, x)
        context.save_for_backward(y)
        return y

    @staticmethod
    def backward(context, gradient):
        (y,) = context.saved_tensors
        return y * (gradient - (gradient * y).sum(1, keepdim=True))


@pytest.mark.parametrize("device", ["cuda", "cuda:0", DEVICE])
def test_softmax(device):
    x = torch.randn(4, 100, device=device, requires_grad=True)
    y = Softmax.apply(x)
    torch.cuda.synchronize()
    torch.testing.assert_close(y, x.softmax(1))
    wanted = torch.autograd.grad(x.softmax(1)[0, 0], x)
    torch.testing.assert_close(torch.autograd.grad(y[0, 0], x), wanted)


def test_bf16():
    x = torch.randn(45, 70).cuda().bfloat16()
    y = x.new_empty(70, 45)
    kernels.transpose(y, x)
    assert y.cpu().equal(x.T.cpu())


def test_the_accelerator():
    assert torch.accelerator.is_available()
    assert torch.ones(1, device=torch.accelerator.current_accelerator()).is_cuda
    torch.accelerator.synchronize()


def test_files_keep_devices(tmp_path):
    path = tmp_path / "saved.pt"
    torch.save([torch.ones(2), torch.ones(2, device="cuda")], path)
    assert [each.is_cuda for each in torch.load(path)] == [False, True]
    for device in ("cpu", "cuda"):
        assert {each.device.type for each in torch.load(path, map_location=device)} == {device}


def test_what_only_cuda_has():
    x = torch.full((1, 1, 4, 4), 300.0, device="cuda").half()
    x.record_stream(torch.cuda.Stream())
    product = torch.mm(x[0, 0], x[0, 0], out_dtype=torch.float32)
    assert product.is_cuda and product[0, 0] == 360000
    attention = torch.nn.attention
    with attention.sdpa_kernel(attention.SDPBackend.EFFICIENT_ATTENTION):
        assert torch.nn.functional.scaled_dot_product_attention(x, x, x).equal(x)


def test_another_thread():
    with ThreadPoolExecutor() as pool:
        assert pool.submit(lambda: torch.ones(2, device="cuda")).result().is_cuda
"""


def test_a_suite_that_says_cuda_needs_no_edit(suite, run_suite, command):
    pytest.importorskip("torch")
    printed = run_suite(command.write("test_for_gpu.py", WRITTEN_FOR_A_GPU))
    assert "8 passed" in printed
    assert "4 launches checked" in printed
