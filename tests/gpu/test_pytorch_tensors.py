"""What capture knows of an unmodified PyTorch program."""

import numpy as np
import pytest
from support.journal import recorded_launches, sizes_of, tensors_of
from support.product import assert_has, verdicts
from support.pytorch import capture_torch, line_of
from support.snapshot_format import Reader

pytestmark = pytest.mark.gpu

TRAINING = """
torch.manual_seed(0)
net = nn.Sequential(nn.Embedding(50, 64), nn.Linear(64, 96), nn.GELU(), nn.Linear(96, 50)).cuda()
optimizer = torch.optim.AdamW(net.parameters())
tokens = torch.randint(50, (4, 9)).cuda()
for step in range(2):
    optimizer.zero_grad()
    scores = net(tokens)  # FORWARD
    loss = F.cross_entropy(scores.flatten(0, 1), tokens.flatten())
    loss.backward()  # BACKWARD
    if step == 0:
        optimizer.step()
"""

TRITON = """
import triton
import triton.language as tl

@triton.jit
def double(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y_ptr + i, 2 * tl.load(x_ptr + i, mask=i < n, other=1))  # STORE

x = torch.ones(10, 100, device="cuda")
y = torch.zeros_like(x)
secret = torch.full((50_000,), 0x5EC2E7, device="cuda", dtype=torch.int32)
double[(8,)](x, y, 1000, BLOCK=128)  # LAUNCH
torch.cuda.synchronize()
"""


def launches_in(ptxstep, operator=None):
    launches = recorded_launches(ptxstep.folder / "s")
    return [each for each in launches if operator in (None, each["operator"]["operator"])]


@pytest.mark.parametrize("allocator", ["", "expandable_segments:True"])
def test_a_training_step_is_told_in_the_users_terms(ptxstep, allocator):
    capture_torch(ptxstep, TRAINING, env={"PYTORCH_ALLOC_CONF": allocator})
    buffers = [each for launch in launches_in(ptxstep) for each in launch["buffers"]]
    in_pool = [int(each["address"], 16) for each in buffers if "bounds" in each]
    for launch in launches_in(ptxstep):
        assert launch["operator"]["host"]["file"].endswith("program.py")
        for each in launch["buffers"]:
            if each["kind"] == "device" and "bounds" not in each:
                # The unused slots of its arguments hold whatever was on the host's stack, which
                # can look like a pointer into a library's own memory.
                assert "multi_tensor_apply" in launch["kernel"]
                start = int(each["address"], 16)
                assert not any(0 <= at - start < each["contents"]["size"] for at in in_pool)
    linear = launches_in(ptxstep, "aten::linear")[0]
    assert linear["operator"]["module"] == "1"
    assert linear["operator"]["host"]["text"].endswith("# FORWARD")
    assert tensors_of(linear)["1.weight"]["shape"] == [96, 64]
    assert tensors_of(linear)["out"]["shape"] == [4, 9, 96]
    # A library may split the operator into several launches.
    blocks = [set(sizes_of(each, "block")) for each in launches_in(ptxstep, "aten::linear")]
    assert any({96 * 64 * 4, 4 * 9 * 96 * 4} <= each for each in blocks)

    backward = launches_in(ptxstep, "aten::gelu_backward")[0]["operator"]
    assert backward["module"] == "2"
    assert backward["host"]["line"] == line_of(ptxstep, "# BACKWARD")
    assert backward["forward"]["line"] == line_of(ptxstep, "# FORWARD")
    # No operator follows the last backward pass.
    assert "0.weight.grad" in tensors_of(launches_in(ptxstep)[-1])
    assert set(verdicts(ptxstep.json("replay", "s", status=(0, 1)))) <= {"same", "nondeterministic"}


def test_a_triton_launch_holds_its_tensors_and_little_else(ptxstep):
    capture_torch(ptxstep, TRITON, "--kernel", "double")
    [launch] = launches_in(ptxstep, "double")
    assert launch["operator"]["host"]["line"] == line_of(ptxstep, "# LAUNCH")
    assert {name: each["shape"] for name, each in tensors_of(launch).items()} == {
        "x_ptr": [10, 100],
        "y_ptr": [10, 100],
    }
    assert sizes_of(launch, "block") == [4000, 4000]
    assert 0 < sum(sizes_of(launch, "margin")) <= 3 * 4096
    assert sizes_of(launch, None) == []


def test_a_triton_overrun_is_found_on_its_python_line(ptxstep):
    capture_torch(ptxstep, TRITON, "--kernel", "double", status=(0, 1))
    finding = ptxstep.finding("replay", "s", "--check", "--device", "cpu")
    assert (finding["kind"], finding["index"]) == ("out-of-bounds", 1000)
    assert_has(finding["tensor"], name="y_ptr", type="f32", shape=[10, 100])
    assert finding["line"] == line_of(ptxstep, "# STORE")
    assert finding["host"]["line"] == line_of(ptxstep, "# LAUNCH")
    assert ptxstep.finding("replay", "s")["kind"] == "out-of-bounds"


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_inductors_kernels_have_named_tensors(ptxstep, mode):
    text = f"""
net = torch.compile(nn.Sequential(nn.Linear(32, 48), nn.Tanh()).cuda(), mode={mode!r})
for _ in range(4):
    net.zero_grad()
    net(torch.ones(7, 32, device="cuda")).sum().backward()
"""
    capture_torch(ptxstep, text)
    fused = [each for each in launches_in(ptxstep) if "tanh" in each["kernel"]]
    assert len(fused) >= 8
    for launch in fused:
        assert [7, 48] in [each["shape"] for each in tensors_of(launch).values()]
        assert all("_ptr" in each["argument"] for each in tensors_of(launch).values())
    assert set(verdicts(ptxstep.json("replay", "s"))) == {"same"}


def test_a_graphs_nodes_keep_the_operators_and_blocks_of_their_capture(ptxstep):
    text = """
x = torch.ones(300, device="cuda")
(x + 1).exp().sum()
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    y = (x + 1).exp().clone()[:100].neg()  # CAPTURED
torch.cuda.profiler.start()
graph.replay()
graph.replay()
"""
    capture_torch(ptxstep, text, "--profiler-range")
    launches = launches_in(ptxstep)
    names = ["aten::add", "aten::exp", "aten::clone", "aten::neg"]
    assert [each["operator"]["operator"] for each in launches] == 2 * names
    assert len({each["operator"]["id"] for each in launches}) == 8
    assert {each["operator"]["host"]["line"] for each in launches} == {line_of(ptxstep, "CAPTURED")}
    assert [sorted(sizes_of(each, "block")) for each in launches[1:4]] == [
        [1200, 1200],
        [1200, 1200],
        [400, 1200],
    ]
    assert set(verdicts(ptxstep.json("replay", "s"))) == {"same"}


@pytest.mark.parametrize("allocator", ["", "expandable_segments:True"])
def test_a_failed_index_assert_names_the_value(ptxstep, allocator):
    text = """
table = nn.Embedding(30_000, 300).cuda()
tokens = torch.zeros(4, 64, dtype=torch.long)
tokens[2, 5] = 31_337
result = table(tokens.cuda())  # LOOKS UP
for _ in range(50):
    result = result + 1
print(result.sum().item())
"""
    env = {"PYTORCH_ALLOC_CONF": allocator}
    said = capture_torch(ptxstep, text, "--on", "fault", status=1, env=env)
    [launch] = launches_in(ptxstep, "aten::embedding")
    assert sorted(sizes_of(launch, "block"))[-1] == 30_000 * 300 * 4
    assert tensors_of(launch)["out"]["shape"] == [4, 64, 300]
    assert launch["operator"]["host"]["line"] == line_of(ptxstep, "# LOOKS UP")
    assert ptxstep.finding("replay", "s")["kind"] == "assert"
    assert all(each in said for each in ["31337", "[2, 5]", "30000", "# LOOKS UP"]), said


def test_a_block_across_two_mappings_is_read_whole_after_a_fault(ptxstep):
    text = """
first = torch.empty(3_000_001, dtype=torch.uint8, device="cuda")
values = torch.arange(11_000_000, dtype=torch.int32, device="cuda")
values[torch.tensor([11_000_000], device="cuda")].item()
"""
    env = {"PYTORCH_ALLOC_CONF": "expandable_segments:True"}
    capture_torch(ptxstep, text, "--on", "fault", status=1, env=env)
    [launch] = launches_in(ptxstep)
    [contents] = [b["contents"] for b in launch["buffers"] if b["contents"]["size"] == 44_000_000]
    saved = Reader(ptxstep.folder / "s").blob(contents)
    assert np.array_equal(np.frombuffer(saved, np.int32), np.arange(11_000_000))
