"""`--on nan` and `--on inf` on unmodified PyTorch programs."""

import json
import shlex

import pytest
from support.journal import recorded_launches
from support.product import verdicts
from support.pytorch import capture_torch, line_of, run_capture

pytestmark = pytest.mark.gpu


def watch(ptxstep, text, *options, triggers="nan"):
    result = run_capture(ptxstep, text, "--json", "--on", triggers, *options)
    return json.loads(result.stdout)


def places(report):
    return [(each["operator"], each["host"]["text"].split("# ")[-1]) for each in report["findings"]]


OVERFLOW = """
x = torch.ones(64, 512, device="cuda")
scale = torch.ones(64, 1)
scale[5] = 3e38
scale = scale.cuda()
for _ in range(3):
    large = (x + 2) * scale  # overflow
    moved = large.t().contiguous().t()
    centred = moved - moved  # birth
    out = F.layer_norm(centred + x, (512,)).relu_()
"""


def test_the_maker_is_blamed_once_and_replays(ptxstep):
    report = watch(ptxstep, OVERFLOW)
    assert places(report) == [("aten::sub", "birth")]
    [finding] = report["findings"]
    assert (report["status"], finding["count"]) == ("fault", 3)
    assert finding["tensor"]["position"] == [5, 0]
    assert (
        f"aten::mul at {finding['host']['file']}:{line_of(ptxstep, '# overflow')}"
        in finding["message"]
    )
    replayed = ptxstep.json("replay", "s", status=1)
    assert replayed["findings"][0]["kind"] == "nan"
    assert "differs" not in verdicts(replayed)


def test_infinities_have_a_trigger_of_their_own(ptxstep):
    report = watch(ptxstep, OVERFLOW, triggers="inf")
    assert places(report) == [("aten::mul", "overflow")]
    assert ptxstep.finding("replay", "s")["cause"] == "infinity"


def test_ignore_passes_over_a_line(ptxstep):
    text = OVERFLOW + "(x - 3).sqrt()  # root\n"
    assert places(watch(ptxstep, text, "--ignore", "aten::sub$")) == [("aten::sqrt", "root")]


def test_deliberate_values_and_unwritten_memory_are_no_finding(ptxstep):
    text = """
filled = torch.full((300, 8), float("nan"), device="cuda")
(filled + 1).nansum()
del filled
fresh = torch.empty(300, 8, device="cuda")
fresh[:, :4] = 1
fresh[:, :4].exp()
scores = torch.randn(8, 8, device="cuda")
mask = torch.ones(8, 8, dtype=torch.bool, device="cuda").triu(1)
scores.masked_fill(mask, float("-inf")).softmax(-1)
(scores + torch.where(mask, -torch.inf, 0.0)).softmax(-1)
(scores + torch.full((8, 8), -torch.inf).triu(1).cuda()).softmax(-1)
torch.tensor(float("nan"), device="cuda") * 2
torch.full((9,), -1, device="cuda") + 0
"""
    report = watch(ptxstep, text, triggers="nan,inf")
    assert report.get("problems") is None
    assert (report["status"], report["findings"]) == ("ok", [])


def test_masked_rows_do_not_end_the_search(ptxstep):
    text = """
scores = torch.randn(8, 8, device="cuda")
mask = torch.ones(8, 8, dtype=torch.bool, device="cuda").triu()
for step in range(5):
    weights = scores.masked_fill(mask, float("-inf")).softmax(-1)  # masked row
    result = weights.nan_to_num() - float(step == 4)
    result.log1p().add(1).nan_to_num().sub(1e9 * (step == 4)).rsqrt()  # late
"""
    report = watch(ptxstep, text)
    assert places(report) == [("aten::softmax", "masked row"), ("aten::rsqrt", "late")]
    assert [each["count"] for each in report["findings"]] == [5, 1]
    assert "aten::masked_fill" in report["findings"][0]["message"]


def test_nans_from_the_host_are_told_of_and_no_reader_is_blamed(ptxstep):
    text = """
data = torch.ones(100, 10)
data[7, 2] = float("nan")
F.layer_norm(data.cuda(), (10,))
"""
    report = watch(ptxstep, text)
    assert report["findings"] == []
    assert report["status"] != "ok"
    assert "out[7, 2]" in report["problems"][0]


def test_a_nan_in_a_gradient_is_named_as_the_user_knows_it(ptxstep):
    text = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Parameter(torch.ones(256, 16))

    def forward(self):
        return self.table.sqrt()  # root

net = Net().cuda()
weights = torch.ones(256, 16, device="cuda")
with torch.no_grad():
    net.table[200, 3] = weights[200, 3] = 0
(net() * weights).sum().backward()  # backward
"""
    [finding] = watch(ptxstep, text)["findings"]
    assert finding["tensor"]["name"] == "table.grad"
    assert finding["tensor"]["position"] == [200, 3]
    assert finding["host"]["line"] == line_of(ptxstep, "# backward")
    assert finding["forward"]["line"] == line_of(ptxstep, "# root")


def test_a_nan_born_in_step_50_under_grad_scaler(ptxstep):
    text = """
torch.manual_seed(0)
net = nn.Sequential(nn.Linear(64, 256), nn.GELU(), nn.Linear(256, 64)).cuda()
optimizer = torch.optim.AdamW(net.parameters())
scaler = torch.amp.GradScaler(init_scale=2.0**30)
x = torch.randn(32, 64, device="cuda")
for step in range(60):
    optimizer.zero_grad()
    with torch.autocast("cuda", torch.float16):
        y = net(x)
        loss = (y.square() + (1 if step != 50 else -1)).sqrt().mean()  # step 50
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
"""
    findings = watch(ptxstep, text)["findings"]
    *overflows, real = [each for each in findings if each["count"] > 1 or "forward" not in each]
    assert overflows
    assert [each for each in overflows if "GradScaler" not in each["message"]] == []
    assert (real["operator"], real["count"]) == ("aten::sqrt", 1)
    assert real["host"]["line"] == line_of(ptxstep, "# step 50")
    assert ptxstep.finding("replay", "s", "--launch", real["launch"])["kind"] == "nan"


def test_inputs_that_are_gone_give_a_second_run(ptxstep):
    report = watch(ptxstep, 'x = torch.ones(9, device="cuda")\nx[4] = -1\nx.log_()  # in place\n')
    assert places(report) == [("aten::log_", "in place")]
    ptxstep(*shlex.split(report["rerun"])[1:])
    [launch] = recorded_launches(ptxstep.folder / "exact.snap")
    assert launch["operator"]["operator"] == "aten::log_"


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_under_torch_compile(ptxstep, mode):
    text = f"""
@torch.compile(mode={mode!r})
def step(x, w):
    return ((x @ w).log() + 1).softmax(-1) @ w

w = torch.ones(32, 32, device="cuda")
for i in range(8):
    x = torch.ones(16, 32, device="cuda")
    x[3] = -1 if i == 6 else 1
    print(step(x, w).sum().item())
"""
    [finding] = watch(ptxstep, text)["findings"]
    assert "log" in finding["operator"]
    assert (finding["count"], finding["tensor"]["position"]) == (1, [3, 0])


def test_in_a_graph(ptxstep):
    text = """
x = torch.ones(300, device="cuda")
(x.log() + 1).sum()
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    y = ((x + 0).log() + 1).sum()  # captured
for step in range(9):
    x[17] = -1 if step > 6 else 1
    graph.replay()
"""
    report = watch(ptxstep, text)
    assert places(report) == [("aten::log", "captured")]
    assert (report["findings"][0]["count"], report["findings"][0]["index"]) == (2, 17)
    assert ptxstep.finding("replay", "s")["kind"] == "nan"


def test_a_graph_may_fork_to_a_new_stream_and_launch_new_kernels(ptxstep):
    text = """
x = -torch.ones(64, 64, device="cuda")
graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
with torch.cuda.graph(graph):
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        y = x.clone().rsqrt()  # forked
    torch.cuda.current_stream().wait_stream(side)
graph.replay()
torch.cuda.synchronize()
"""
    assert places(watch(ptxstep, text)) == [("aten::rsqrt", "forked")]


def test_two_births_in_one_graph_keep_their_own_tensors(ptxstep):
    text = """
x, y = torch.ones(300, device="cuda"), torch.ones(5, 7, device="cuda")
x.log(), y.sqrt()
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    a = x.log()  # first
    b = y.sqrt()  # second
x[17] = y[2, 3] = -1
graph.replay()
"""
    report = watch(ptxstep, text)
    assert places(report) == [("aten::log", "first"), ("aten::sqrt", "second")]
    assert [each["tensor"]["position"] for each in report["findings"]] == [[17], [2, 3]]


def test_operators_under_vmap_and_batch_norms_are_blamed_like_others(ptxstep):
    text = """
def root(row):
    return row.sqrt()  # mapped

x = torch.ones(8, 4, device="cuda")
torch.vmap(root)(-x)
torch.vmap(root)(-x)
norm = nn.BatchNorm1d(4).cuda()
norm(x)
norm(x * 3e38 * 2)  # normed
"""
    report = watch(ptxstep, text)
    assert places(report) == [("aten::sqrt", "mapped"), ("aten::batch_norm", "normed")]
    assert report["findings"][0]["count"] == 2


def test_a_triton_kernel_is_found_on_its_line(ptxstep):
    text = """
import triton
import triton.language as tl

@triton.jit
def ratio(x_ptr, y_ptr, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + i)
    y = x / x  # divides
    tl.store(y_ptr + i, y)

x = torch.arange(-5.0, 123, device="cuda")
ratio[(1,)](x, torch.empty_like(x), BLOCK=128)  # launch
"""
    report = watch(ptxstep, text)
    assert places(report) == [("ratio", "launch")]
    assert (report["findings"][0]["tensor"]["name"], report["findings"][0]["index"]) == ("y_ptr", 5)
    finding = ptxstep.finding("replay", "s", "--check", "--device", "cpu")
    assert finding["line"] == line_of(ptxstep, "# divides")


def test_a_nan_before_a_fault_is_reported_with_it(ptxstep):
    text = """
x = (torch.zeros(4, device="cuda") / 0).nan_to_num(1e6).long()  # birth
torch.ones(4, device="cuda")[x].sum().item()
"""
    said = capture_torch(ptxstep, text, "--on", "nan", status=1)
    assert "aten::index" in said
    assert "aten::div" in said


def test_a_nan_is_found_under_data_parallel_training_and_in_a_dtensor(ptxstep):
    text = """
import torch.distributed as dist
from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh
dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
net = nn.parallel.DistributedDataParallel(nn.Linear(64, 64).cuda())
optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
for step in range(4):
    optimizer.zero_grad()
    y = net(torch.ones(8, 64, device="cuda")).square()
    (y - 1e9 * (step == 3)).sqrt().sum().backward()  # ROOT
    optimizer.step()
spread = distribute_tensor(-torch.ones(4, 4).cuda(), init_device_mesh("cuda", (1,)), [Shard(0)])
spread.log()  # LOG
torch.cuda.synchronize()
dist.destroy_process_group()
"""
    findings = json.loads(run_capture(ptxstep, text, "--on", "nan", "--json").stdout)["findings"]
    assert [(each["operator"], each["host"]["line"]) for each in findings] == [
        ("aten::sqrt", line_of(ptxstep, "# ROOT")),
        ("aten::log", line_of(ptxstep, "# LOG")),
    ]


def test_a_write_from_outside_any_operator_voids_the_bounds(ptxstep):
    text = """
import ctypes
x = torch.zeros(1 << 20, device="cuda")
large = 0x7149F2CA
ctypes.CDLL("libcuda.so.1").cuMemsetD32_v2(ctypes.c_uint64(x.data_ptr()), large, ctypes.c_size_t(9))
(x * x).cpu()
"""
    [finding] = json.loads(run_capture(ptxstep, text, "--on", "inf", "--json").stdout)["findings"]
    assert finding["operator"] == "aten::mul"


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_a_slow_overflow_in_a_large_tensor_is_found_where_it_happens(ptxstep, dtype):
    """Most of these outputs are proved finite, and not read."""
    text = f"""
x = torch.ones(1 << 20, device="cuda", dtype=torch.{dtype})
x[777] = 2
for _ in range(130):
    x = -(x + 0)
    x = x * 2  # DOUBLE
torch.cuda.synchronize()
"""
    findings = json.loads(run_capture(ptxstep, text, "--on", "inf", "--json").stdout)["findings"]
    assert [(each["index"], each["host"]["line"]) for each in findings] == [
        (777, line_of(ptxstep, "# DOUBLE"))
    ]
