"""`diff` on two captures of one PyTorch model that launch different kernels."""

import pytest
from support.pytorch import capture_torch

pytestmark = pytest.mark.gpu

MODEL = """
import os
torch.manual_seed(0)
net = nn.Sequential(nn.Linear(1024, 2048), nn.GELU(), nn.LayerNorm(2048), nn.Linear(2048, 64))
net = net.cuda().requires_grad_(False)
x = torch.randn(8, 1024)[: int(os.environ.get("ROWS", "8"))].cuda()
if "COMPILE" in os.environ:
    net = torch.compile(net)
net(x)
with torch.cuda.nvtx.range("step"):
    net(x)
torch.cuda.synchronize()
"""


def first_difference(ptxstep, environment):
    capture_torch(ptxstep, MODEL, "--nvtx", "step", snapshot="a")
    capture_torch(ptxstep, MODEL, "--nvtx", "step", snapshot="b", env=environment)
    print(ptxstep("diff", "a", "b", status=1).stdout)
    return ptxstep.json("diff", "a", "b", status=1)["findings"][0]


def test_two_batch_sizes_part_at_the_first_product(ptxstep):
    finding = first_difference(ptxstep, {"ROWS": "1"})
    assert (finding["operator"], finding["module"]) == ("aten::linear", "0")
    assert finding["cause"] in ("algorithm", "reduction-order")


def test_a_compiled_run_parts_from_an_eager_one_before_the_last_product(ptxstep):
    finding = first_difference(ptxstep, {"COMPILE": "1"})
    assert finding["cause"] in ("algorithm", "reduction-order", "fusion")
    assert finding.get("module") != "3"
