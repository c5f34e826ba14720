"""Triton's kernels, captured on an H100 by tests/fixtures/triton/record.sh and replayed here."""

import pytest
from support.product import FIXTURES, verdicts

TRITON = FIXTURES / "triton"


@pytest.mark.parametrize("kind", ["mma", "wgmma", "tf32", "fp8", "tma", "tma-device"])
def test_a_matmul_gives_the_gpus_bits(ptxstep, kind):
    assert verdicts(ptxstep.json("replay", TRITON / f"matmul-{kind}")) == ["same"]


# These hold approximate instructions. The first has f32 results and the others f16.
@pytest.mark.parametrize(
    ("name", "tolerance"),
    [("softmax", ["--ulp", 8]), ("layer-norm", ["--ulp", 1]), ("attention", ["--atol", 2**-11])],
)
def test_a_kernel_with_approximate_instructions_comes_close(ptxstep, name, tolerance):
    report = ptxstep.json("replay", TRITON / name, *tolerance)
    assert verdicts(report) in (["same"], ["within-tolerance"])
