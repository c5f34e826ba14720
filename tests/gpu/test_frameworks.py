import signal

import pytest
from support.capture import launches
from support.product import verdicts
from support.python_programs import capture_python

pytestmark = pytest.mark.gpu


def test_cupys_source_is_kept_and_rebuilds_on_the_cpu(ptxstep):
    text = """twice = cupy.ElementwiseKernel("float32 x", "float32 y", '''
#ifndef FACTOR
#define FACTOR 2
#endif
y = FACTOR * x''', "twice")
twice(cupy.asarray([1, 2, 3], dtype="float32"))"""
    capture_python(ptxstep, "cupy", text, "--kernel", "twice")
    assert launches(ptxstep)[0]["code"]["forms"] == ["source", "PTX", "binary"]
    assert verdicts(ptxstep.json("replay", "s", "--device", "cpu")) == ["same"]
    report = ptxstep.json("replay", "s", "--device", "cpu", "-DFACTOR=5", status=1)
    assert report["launches"][0]["buffers"][0]["first"]["values"] == ["2", "5"]


def test_exact_bounds_makes_each_tensor_a_buffer(ptxstep):
    text = "torch.ones(1000, device='cuda') + torch.ones(1000, device='cuda')"
    capture_python(ptxstep, "torch", text, "--exact-bounds")
    assert [buffer["bytes"] for buffer in launches(ptxstep)[-1]["buffers"]] == [4000] * 3


@pytest.mark.parametrize(
    ("package", "text"),
    [
        ("cupy", "x = cupy.ones(1000, 'f4'); y = x + x"),
        ("jax", "(jax.numpy.arange(1000.0) * 2).block_until_ready()"),
    ],
)
def test_exact_bounds_turns_other_pools_off_too(ptxstep, package, text):
    capture_python(ptxstep, package, text, "--exact-bounds")
    assert max(buffer["bytes"] for buffer in launches(ptxstep)[-1]["buffers"]) == 4000


def test_a_tensor_across_expandable_segments_replays(ptxstep):
    setting = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
    capture_python(ptxstep, "torch", "torch.ones(30_000_000, device='cuda').sum()", env=setting)
    assert set(verdicts(ptxstep.json("replay", "s"))) == {"same"}


TORCHRUN = [
    *["-m", "torch.distributed.run"],
    *["--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"],
]


def test_torchrun_names_the_rank_that_failed(ptxstep):
    text = """import os
index = torch.tensor([99 * int(os.environ["RANK"])], device="cuda")
torch.ones(4, device="cuda")[index].item()"""
    said = capture_python(ptxstep, "torch", text, "--on", "fault", launcher=TORCHRUN, status=1)
    assert "recorded 1 launch in s.rank1" in said
    assert ptxstep.finding("replay", "s.rank1")["kind"] == "assert"


def test_a_ranks_snapshot_survives_torchrun_ending_that_rank(ptxstep):
    """Rank 0 fails as soon as rank 1's snapshot is begun, so torchrun ends rank 1 in mid-save."""
    text = """import os, time
if os.environ["RANK"] == "0":
    torch.ones(4, device="cuda").sum().item()
    for _ in range(6000):
        if os.path.exists("s.rank1"):
            break
        time.sleep(0.01)
    os._exit(7)
table = torch.rand(1 << 28, device="cuda")
table[torch.tensor([1 << 29], device="cuda")].item()"""
    said = capture_python(ptxstep, "torch", text, "--on", "fault", launcher=TORCHRUN, status=1)
    assert "closing signal SIGTERM" in said
    assert "gaps" not in launches(ptxstep, "s.rank1")[0]
    assert ptxstep.finding("replay", "s.rank1")["kind"] == "assert"


@pytest.mark.parametrize("setting", ["expandable_segments:True", "backend:cudaMallocAsync"])
def test_a_fault_is_saved_from_each_of_pytorchs_allocators(ptxstep, setting):
    text = """index = torch.zeros(30_000_000, dtype=torch.int64, device="cuda")
index[-1] = 99
torch.ones(4, device="cuda")[index].sum().item()"""
    environment = {"PYTORCH_CUDA_ALLOC_CONF": setting}
    # That allocator throws from a destructor once the GPU has faulted.
    status = -signal.SIGABRT if "Async" in setting else 1
    said = capture_python(ptxstep, "torch", text, "--on", "fault", status=status, env=environment)
    assert "ptxstep: warning" not in said
    assert ptxstep.finding("replay", "s")["kind"] == "assert"


@pytest.mark.parametrize("allocator", ["default", "cuda_async"])
def test_a_fault_is_saved_from_each_of_jaxs_allocators(ptxstep, allocator):
    text = """import os
from jax.experimental import pallas
from jax.experimental.pallas import triton

def scatter(slots, out):
    out[slots[0]] = 1.0

slots = jax.numpy.zeros(1 << 24, "int32").at[0].set(2**31 - 1)
result = jax.ShapeDtypeStruct((4,), "float32")
call = pallas.pallas_call(scatter, result, compiler_params=triton.CompilerParams())
try:
    call(slots).block_until_ready()
finally:
    os._exit(1)"""
    environment = {"XLA_PYTHON_CLIENT_ALLOCATOR": allocator, "XLA_CLIENT_MEM_FRACTION": "0.05"}
    said = capture_python(ptxstep, "jax", text, "--on", "fault", status=1, env=environment)
    assert "ptxstep: warning" not in said
    finding = ptxstep.finding("replay", "s")
    assert (finding["kernel"], finding["kind"]) == ("scatter", "out-of-bounds")


def test_a_fault_in_a_large_block_is_saved_without_its_zeros(ptxstep):
    text = """free = torch.cuda.mem_get_info()[0]
block = torch.zeros(int(0.2 * free) // 4, dtype=torch.int32, device="cuda")
block[100_000] = 7
block[:200_000][torch.tensor([300_000], device="cuda")].item()"""
    capture_python(ptxstep, "torch", text, "--on", "fault", status=1)
    assert "gaps" not in launches(ptxstep)[0]
    largest = max(launches(ptxstep)[0]["buffers"], key=lambda buffer: buffer["bytes"])
    view = ["--before", "--as", "i32[2,offset=99999]"]
    assert ptxstep.values("s", largest["name"], *view) == [0, 7]
