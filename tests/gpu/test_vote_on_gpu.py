"""`vote` on the GPUs of this machine, which must be sound."""

import importlib.util
import sys

import pytest
from support.product import FIXTURES, ROOT
from support.voting import record_add, standings

pytestmark = pytest.mark.gpu


def test_a_launch_agrees_over_many_repeats(ptxstep):
    report = ptxstep.json("vote", record_add(ptxstep), "--device", "all", "--repeat", 1000)
    assert set(standings(report)) == {"agrees"}
    assert all(voter["uuid"].startswith("GPU-") for voter in report["voters"])


def test_a_recording_from_another_card_is_voted_on(ptxstep):
    report = ptxstep.json("vote", FIXTURES / "v1" / "pipeline-mended", "--device", "all")
    assert set(standings(report)) == {"agrees"}
    assert "recording" not in report


def test_the_deterministic_launches_of_a_llama_step_agree_over_100_repeats(ptxstep):
    if not importlib.util.find_spec("transformers"):
        pytest.skip("there is no transformers")
    program = [sys.executable, ROOT / "bench/workloads/frameworks.py", "llama_step"]
    ptxstep("capture", "-o", "s", "--", *program)
    report = ptxstep.json("vote", "s", "--device", "all", "--repeat", 100)
    assert set(standings(report)) == {"agrees"}
    assert len(report.get("left_out", [])) <= report["launch_count"] // 10
    assert report["launch_count"] > 100
