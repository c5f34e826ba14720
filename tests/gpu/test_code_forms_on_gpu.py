"""Captures of code that is linked, has vtables or names its clusters."""

import subprocess

import pytest
from support.capture import capture, launches
from support.product import ROOT, verdicts

pytestmark = pytest.mark.gpu


def assert_replays_on_both_devices(ptxstep, count):
    for device in ("gpu", "cpu"):
        assert verdicts(ptxstep.json("replay", "s", "--device", device)) == ["same"] * count


@pytest.mark.parametrize("options", [[], ["-G"], ["-rdc=true"]])
def test_objects_replay_and_a_stored_function_pointer_is_a_gap(ptxstep, program, options):
    path = program("objects", *options)
    capture(ptxstep, path, output="all")
    assert [len(launch.get("gaps", [])) for launch in launches(ptxstep, "all")] == [0, 0, 0, 1]
    capture(ptxstep, path, options=["--kernel", "build|measure"])
    assert_replays_on_both_devices(ptxstep, 2)


def test_clusters_that_the_code_sizes_replay(ptxstep, program):
    capture(ptxstep, program("cluster_sizes"))
    assert_replays_on_both_devices(ptxstep, len(launches(ptxstep)))
    ptxstep("export", "s", "--cuda", "r")
    subprocess.run(["make", "-s"], cwd=ptxstep.folder / "r", check=True)
    assert subprocess.run(["./reproduce"], cwd=ptxstep.folder / "r", check=False).returncode == 0


def test_a_kernel_that_needs_another_unit_replays(ptxstep, program):
    other = ROOT / "tests/gpu/programs/other_unit.cu"
    capture(ptxstep, program("two_units", str(other), "-rdc=true"))
    assert_replays_on_both_devices(ptxstep, 1)
