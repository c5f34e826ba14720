"""Data-parallel jobs under torchrun. NCCL needs a GPU for each rank, so several ranks use Gloo."""

import pytest
from support.capture import launches
from support.python_programs import capture_python
from support.pytorch import line_of
from support.voting import standings

pytestmark = pytest.mark.gpu

START = """import ctypes, os
from torch import distributed, nn
from torch.distributed import _functional_collectives as functional
distributed.init_process_group(os.environ["BACKEND"])
rank, ranks = distributed.get_rank(), distributed.get_world_size()
torch.manual_seed(rank)

def flip_a_bit(tensor):
    driver, address = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64(tensor.data_ptr())
    word = ctypes.c_uint32()
    torch.cuda.synchronize()
    driver.cuMemcpyDtoH_v2(ctypes.byref(word), address, ctypes.c_size_t(4))
    driver.cuMemsetD32_v2(address, word.value ^ 4096, ctypes.c_size_t(1))
"""
TRAINING = """
net = nn.Sequential(nn.Linear(64, 64), nn.GELU(), nn.Linear(64, 8)).cuda()
parallel = nn.parallel.DistributedDataParallel(net)
optimizer = torch.optim.AdamW(net.parameters())
for step in range(6):
    optimizer.zero_grad()
    loss = parallel(torch.randn(32, 64).cuda()).square().mean()
    loss.backward()
    if step == 4 and os.environ.get("ODD") == str(rank):
        # PyTorch does not see this write, as it would not see a bit that a card flipped.
        flip_a_bit(net[2].bias)
    optimizer.step()
if os.environ.get("NAN"):
    parallel(torch.randn(32, 64).cuda()).log()
"""
COLLECTIVES = """
for step in range(4):
    x = torch.randn(1000).cuda()
    if step == 2 and os.environ.get("NAN") == str(rank):
        x = x.log()
    distributed.all_reduce(x, async_op=True).wait()  # REDUCES
    if step == 2 and os.environ.get("ODD") == str(rank):
        flip_a_bit(x)
    x /= ranks
    parts = [torch.empty(10).cuda() for _ in range(ranks)]
    distributed.all_gather(parts, torch.randn(10).cuda())
    torch.stack(parts).sum().item()
    loss = torch.randn(()).cuda()
    distributed.all_reduce(loss)
    if rank == 0 or step % 2 == 1:
        loss.item()
    torch.relu(functional.all_reduce(torch.randn(9).cuda(), "sum", distributed.group.WORLD))
"""


def run_job(ptxstep, text, ranks, *options, **settings):
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    launcher.append(f"--nproc-per-node={ranks}")
    settings["BACKEND"] = "nccl" if ranks == 1 else "gloo"
    text = f"{START}{text}distributed.destroy_process_group()"
    return capture_python(ptxstep, "torch", text, *options, launcher=launcher, env=settings)


def vote(ptxstep, status):
    return ptxstep.json("vote", *(f"s.rank{rank}" for rank in range(3)), status=status)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_nan_is_traced_to_its_operator_and_nothing_else_is(ptxstep, ranks):
    said = run_job(ptxstep, TRAINING, ranks, "--on", "nan", NAN="1")
    assert "ptxstep: warning" not in said
    snapshots = [each for each in ptxstep.folder.glob("s*") if each.is_dir()]
    assert len(snapshots) == ranks
    for snapshot in snapshots:
        assert [each["operator"] for each in launches(ptxstep, snapshot)] == ["aten::log"]


def test_another_ranks_nan_is_said_to_come_from_the_collective(ptxstep):
    said = run_job(ptxstep, COLLECTIVES, 2, "--on", "nan", NAN="1")
    [warning] = [line for line in said.splitlines() if "ptxstep: warning" in line]
    assert (
        f"c10d::allreduce_ at {ptxstep.folder}/program.py:{line_of(ptxstep, 'REDUCES')}" in warning
    )
    assert [each["operator"] for each in launches(ptxstep, "s.rank1")] == ["aten::log"]


def test_sound_ranks_agree(ptxstep):
    assert "ptxstep: warning" not in run_job(ptxstep, TRAINING + COLLECTIVES, 3, "--fingerprint")
    assert standings(vote(ptxstep, 0)) == ["agrees"] * 3


@pytest.mark.parametrize(
    ("text", "operator"),
    [(TRAINING, "aten::_foreach_mul_"), (COLLECTIVES, "c10d::allreduce_")],
    ids=["parameter", "collective"],
)
def test_the_rank_with_a_flipped_bit_is_outvoted(ptxstep, text, operator):
    run_job(ptxstep, text, 3, "--fingerprint", ODD="1")
    report = vote(ptxstep, 1)
    assert standings(report) == ["agrees", "outvoted", "agrees"]
    assert report["findings"][0]["operator"] == operator
