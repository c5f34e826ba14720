"""A short run of each fuzz target, which tries the same inputs every time."""

import random
import re
import subprocess
from pathlib import Path

import pytest
from fuzz.seeds import SEEDS, write_seeds
from support.product import BUILD

FUZZ = BUILD / "fuzz"
FOUND = Path(__file__).with_name("found")
# How many seeds are taken, and how many changed inputs are made of them.
EFFORT = {
    "ptx": (20, 120),
    "executor": (12, 60),
    "snapshot": (4, 40),
    "trace": (2, 10),
    "debugger": (4, 10),
}
USUAL_EFFORT = (100, 300)

pytestmark = pytest.mark.skipif(not FUZZ.exists(), reason="it needs Clang and PTXSTEP_SANITIZE")


def fuzz(folder, target, *words):
    """Returns how many inputs were tried, how many were not refused, and a digest of them all."""
    ran = subprocess.run(
        [FUZZ, f"--target={target}", "-timeout=100", "-malloc_limit_mb=512", *words],
        cwd=folder,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    assert ran.returncode == 0, ran.stderr[-8000:]
    tried, accepted, digest = re.search(
        r"tried (\d+), accepted (\d+), digest (\w+)", ran.stderr
    ).groups()
    return int(tried), int(accepted), digest


def short_run(folder, target):
    max_seeds, changed = EFFORT.get(target, USUAL_EFFORT)
    seeds = SEEDS[target]()
    seeds = random.Random(0).sample(seeds, min(max_seeds, len(seeds)))
    write_seeds(seeds, folder / "seeds")
    names = ",".join(str(path) for path in sorted((folder / "seeds").iterdir()))
    # With no coverage to go by, libFuzzer would drop the seeds. What it learns from comparisons
    # includes addresses, and a suspected leak makes it try an input twice.
    flags = ["-seed=1", "-keep_seed=1", "-use_cmp=0", "-use_memmem=0", "-detect_leaks=0"]
    flags += ["-mutate_depth=2", f"-runs={len(seeds) + changed}", f"-seed_inputs={names}"]
    return fuzz(folder, target, *flags)


@pytest.mark.parametrize("target", SEEDS)
def test_changed_seeds_are_read_or_refused(tmp_path, target):
    tried, accepted, _ = short_run(tmp_path, target)
    assert accepted > tried // 50, "hardly any input gets past the first check"


def test_a_run_repeats_itself(tmp_path):
    assert short_run(tmp_path, "flags") == short_run(tmp_path, "flags")


def test_every_target_has_seeds():
    assert set(subprocess.run([FUZZ], capture_output=True, text=True).stdout.split()) == set(SEEDS)


@pytest.mark.parametrize("target", sorted(path.name for path in FOUND.iterdir()))
def test_inputs_that_once_failed(tmp_path, target):
    inputs = sorted((FOUND / target).iterdir())
    assert fuzz(tmp_path, target, *inputs)[0] >= len(inputs)
