"""Triton's kernels, captured on an H100 by tests/fixtures/triton/record.sh and replayed here."""

import shutil

import pytest
from support.product import FIXTURES, verdicts
from support.snapshot_format import Reader

TRITON = FIXTURES / "triton"


@pytest.mark.sampled
@pytest.mark.parametrize("kind", ["mma", "wgmma", "tf32", "fp8", "tma", "tma-device"])
def test_a_matmul_gives_the_gpus_bits(ptxstep, kind):
    assert verdicts(ptxstep.json("replay", TRITON / f"matmul-{kind}")) == ["same"]


@pytest.mark.parametrize("name", ["softmax", "layer-norm", "attention"])
def test_a_kernel_with_approximate_instructions_gives_the_gpus_bits(ptxstep, name):
    report = ptxstep.json("replay", TRITON / name)
    assert verdicts(report) == ["same"]
    assert "bounds" not in str(report)


def as_if_recorded_on_an_a100(ptxstep, name):
    shutil.copytree(TRITON / name, ptxstep.folder / "s")
    snapshot = Reader(ptxstep.folder / "s")
    snapshot.of_type("origin")[0]["device"]["architecture"] = 80
    snapshot.rewrite()
    return "s"


def test_the_report_says_when_the_recordings_gpu_was_not_measured(ptxstep):
    report = ptxstep.json("replay", as_if_recorded_on_an_a100(ptxstep, "softmax"))
    (note,) = report["launches"][0]["notes"]
    assert note.startswith("sm_80 was not measured")
    assert "ex2.approx.f32" in note
    assert note.endswith("only within the ISA's bounds")


def test_the_recordings_gpu_decides_how_tensor_cores_round(ptxstep):
    snapshot = as_if_recorded_on_an_a100(ptxstep, "matmul-mma")
    assert verdicts(ptxstep.json("replay", snapshot, status=1)) == ["differs"]
    assert verdicts(ptxstep.json("replay", snapshot, "--model", "sm_90")) == ["same"]
