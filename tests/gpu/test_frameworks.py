import importlib.util
import sys

import pytest
from support.capture import launches
from support.product import verdicts

pytestmark = pytest.mark.gpu


def capture_python(ptxstep, package, text, *options, launcher=(), status=0, env=None):
    if not importlib.util.find_spec(package):
        pytest.skip(f"there is no {package}")
    command = [sys.executable, *launcher, ptxstep.write("program.py", f"import {package}\n{text}")]
    return ptxstep("capture", "-o", "s", *options, "--", *command, status=status, env=env).stderr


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


def test_torchrun_names_the_rank_that_failed(ptxstep):
    text = """import os
index = torch.tensor([99 * int(os.environ["RANK"])], device="cuda")
torch.ones(4, device="cuda")[index].item()"""
    launcher = [
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    said = capture_python(ptxstep, "torch", text, "--on", "fault", launcher=launcher, status=1)
    assert "recorded 1 launch in s.rank1" in said
    assert ptxstep.finding("replay", "s.rank1")["kind"] == "assert"


def test_a_fault_in_a_block_larger_than_the_mirror_is_saved_without_its_zeros(ptxstep):
    text = """free = torch.cuda.mem_get_info()[0]
block = torch.zeros(int(0.4 * free) // 4, dtype=torch.int32, device="cuda")
block[100_000] = 7
block[:200_000][torch.tensor([300_000], device="cuda")].item()"""
    capture_python(ptxstep, "torch", text, "--on", "fault", status=1)
    assert "gaps" not in launches(ptxstep)[0]
    largest = max(launches(ptxstep)[0]["buffers"], key=lambda buffer: buffer["bytes"])
    view = ["--before", "--as", "i32[2,offset=99999]"]
    assert ptxstep.values("s", largest["name"], *view) == [0, 7]
