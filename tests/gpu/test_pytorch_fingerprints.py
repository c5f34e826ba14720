"""`capture --fingerprint` on unmodified PyTorch programs, and the diff of two."""

import shlex

import pytest
from support.journal import recorded_launches
from support.pytorch import capture_torch, line_of

pytestmark = pytest.mark.gpu

TRAINING = """
import os
torch.manual_seed(0)
net = nn.Sequential(nn.Linear(512, 512), nn.GELU(), nn.Linear(512, 8)).cuda()
optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
x = torch.randn(256, 512).cuda()
for step in range(12):
    torch.backends.cuda.matmul.allow_tf32 = step >= int(os.environ["FROM"])
    optimizer.zero_grad()
    loss = net(x).square().mean()  # FORWARD
    loss.backward()
    optimizer.step()
"""


def test_the_first_operator_to_differ_is_named_and_can_be_captured(ptxstep):
    for name, start in [("a", 99), ("again", 99), ("b", 7)]:
        capture_torch(ptxstep, TRAINING, "--fingerprint", env={"FROM": str(start)}, snapshot=name)
    assert ptxstep.json("diff", "a", "again")["status"] == "ok"
    assert sum(each.stat().st_size for each in (ptxstep.folder / "a").iterdir()) < 100_000

    report = ptxstep.json("diff", "a", "b", status=1)
    [finding] = report["findings"]
    assert (finding["operator"], finding["module"]) == ("aten::linear", "0")
    assert finding["host"]["line"] == line_of(ptxstep, "# FORWARD")
    assert "different kernels" in ptxstep("diff", "a", "b", status=1).stdout
    assert ptxstep.json("diff", "a", "b", "--rtol", "0.5")["status"] == "ok"

    ptxstep(*shlex.split(report["next"])[1:], env={"FROM": "99"})
    launches = recorded_launches(ptxstep.folder / "operator-a.snap")
    assert {each["operator"]["module"] for each in launches} == {"0"}
    assert launches[0]["sequence"] == finding["launch"] > 7 * 10


def test_each_launch_of_a_graph_is_fingerprinted(ptxstep):
    text = """
import os
torch.manual_seed(0)
x = torch.ones(300, device="cuda")
(x.exp() + 1).sum()
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    y = (x.exp() + 1).sum()  # CAPTURED
for step in range(9):
    if step == int(os.environ["AT"]):
        # No operator sees this write.
        x.untyped_storage().copy_(torch.zeros(300).untyped_storage())
    graph.replay()
"""
    for name, step in [("a", "6"), ("again", "6"), ("b", "4")]:
        capture_torch(ptxstep, text, "--fingerprint", env={"AT": step}, snapshot=name)
    assert ptxstep.json("diff", "a", "again")["status"] == "ok"
    report = ptxstep.json("diff", "a", "b", status=1)
    assert report["findings"][0]["operator"] == "aten::exp"
    ptxstep(*shlex.split(report["next"])[1:], env={"AT": "6"})
    [launch] = recorded_launches(ptxstep.folder / "operator-a.snap")
    assert launch["operator"]["operator"] == "aten::exp"
    assert launch["operator"]["host"]["line"] == line_of(ptxstep, "# CAPTURED")
