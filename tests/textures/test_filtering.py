"""The CPU reads textures with an H100's bits."""

from pathlib import Path

import numpy as np
import pytest
from textures.reads import RECORDED_COUNT, all_reads, run_reads


def assert_cpu_gives(ptxstep, reads, expected):
    wrong = {}
    found = run_reads(ptxstep, reads.values(), "cpu")
    for (name, each), ours, theirs in zip(reads.items(), found, expected, strict=True):
        differs = (ours.view("u4") != theirs.view("u4")).any(axis=1)
        if each.kernel == "gradient3":
            # The GPU adds these gradients to the coordinates, where huge ones swallow them.
            differs &= (abs(each.points[:, :3]) < 2).all(axis=1)
        if each.kernel in ("gradient2", "gradient3") and differs.mean() < 0.05:
            # Each texel holds its level, which is estimated a little differently.
            differs &= (abs(ours - theirs) > 2 / 256).any(axis=1)
        if differs.any():
            wrong[name] = np.flatnonzero(differs)[:5]
    assert wrong == {}


def test_against_a_recording(ptxstep):
    recorded = np.load(Path(__file__).with_name("sm_90.npz"))["results"]
    assert_cpu_gives(ptxstep, all_reads(RECORDED_COUNT), recorded)


@pytest.mark.gpu
def test_against_this_gpu(ptxstep):
    reads = all_reads(4000)
    assert_cpu_gives(ptxstep, reads, run_reads(ptxstep, reads.values(), "gpu"))
