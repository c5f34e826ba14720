"""Real floating-point kernels, captured on the GPU, replay on the CPU with no differing bit.

With PTXSTEP_KEEP_RECORDINGS=FOLDER, each snapshot is copied there.
"""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

import pytest
from support.product import FIXTURES, verdicts

pytestmark = pytest.mark.gpu

PROGRAMS = Path(__file__).parent / "programs"
LAUNCHES_BY_GROUP = {
    "softmax-f32": 4,
    "softmax-f16": 4,
    "layer-norm-f32": 4,
    "layer-norm-f16": 4,
    "layer-norm-bf16": 4,
    "other-norms": 4,
    "activations": 4,
    "updates": 4,
    "matmul": 4,
    "attention": 2,
    "flash-attention": 2,
}


def assert_replays_exactly(ptxstep, name, launches, *command):
    ptxstep("capture", "--exact-bounds", "--no-sources", "-o", name, "--", *command)
    if kept := os.environ.get("PTXSTEP_KEEP_RECORDINGS"):
        shutil.copytree(ptxstep.folder / name, Path(kept) / name, dirs_exist_ok=True)
    replay = ["replay", name, "--device", "cpu"]
    found = verdicts(ptxstep.json(*replay, status=(0, 1)))
    assert found == ["same"] * launches, ptxstep(*replay, status=(0, 1)).stdout


@pytest.mark.parametrize(("group", "launches"), LAUNCHES_BY_GROUP.items())
def test_triton_kernels(ptxstep, group, launches):
    if not importlib.util.find_spec("triton"):
        pytest.skip("there is no triton")
    for source in (FIXTURES / "triton/kernels.py", *PROGRAMS.glob("model_*.py")):
        shutil.copy(source, ptxstep.folder)
    assert_replays_exactly(ptxstep, group, launches, sys.executable, "model_launches.py", group)


@pytest.mark.parametrize(("name", "options"), [("math", []), ("fast-math", ["--use_fast_math"])])
def test_the_math_library(ptxstep, program, name, options):
    assert_replays_exactly(ptxstep, name, 4, program("math_calls", *options))
