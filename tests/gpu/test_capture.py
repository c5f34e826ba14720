import os
import signal
import subprocess
import time

import pytest
from support.capture import capture, launches
from support.product import BINARY, assert_has, verdicts

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    ("source", "options", "count", "devices"),
    [
        ("examples/stpmv/program.cu", [], 1, ["gpu", "cpu"]),
        ("examples/stpmv/program.cu", ["-arch=compute_75"], 1, ["gpu", "cpu"]),
        ("examples/stpmv/program.cu", ["-cudart=shared", "-G"], 1, ["gpu", "cpu"]),
        ("examples/cublas/tpmv.cu", ["-lcublas"], None, ["gpu"]),
        ("pointers", [], 2, ["gpu", "cpu"]),
        ("variables", [], 3, ["gpu", "cpu"]),
        ("variables", ["-rdc=true"], 3, ["gpu", "cpu"]),
        ("driver_api", ["-lcuda"], 5, ["gpu"]),
        ("memory_kinds", ["-lcuda"], 8, ["gpu", "cpu"]),
        ("launch_kinds", [], 23, ["gpu"]),
        ("launch_kinds", ["-default-stream=per-thread"], 23, ["gpu"]),
    ],
)
def test_a_program_replays_bit_for_bit(ptxstep, program, source, options, count, devices):
    assert "warning" not in capture(ptxstep, program(source, *options))
    recorded = launches(ptxstep)
    assert len(recorded) == (count or len(recorded))
    assert all("binary" in launch["code"]["forms"] for launch in recorded)
    assert all("PTX" in launch["code"]["forms"] for launch in recorded)
    assert all(any(buffer["changed"] for buffer in launch["buffers"]) for launch in recorded)
    for device in devices:
        assert verdicts(ptxstep.json("replay", "s", "--device", device)) == ["same"] * len(recorded)


def test_only_what_a_kernel_can_reach_is_saved(ptxstep, program):
    capture(ptxstep, program("pointers"))
    sizes = sorted(buffer["bytes"] for buffer in launches(ptxstep)[0]["buffers"])
    assert sizes == [4, 4, 4, 4, 16, 16, 16]


def test_two_captures_match_despite_addresses_and_an_extra_launch(ptxstep, program):
    path = program("pointers")
    for output, arguments in (("a", []), ("b", []), ("c", ["shifted"])):
        capture(ptxstep, path, *arguments, output=output)
    assert verdicts(ptxstep.json("diff", "a", "b")) == ["same", "same"]
    report = ptxstep.json("diff", "a", "c", status=1)
    assert verdicts(report) == ["same", "same"]
    assert [finding["kernel"] for finding in report["findings"]] == ["warm_up"]


def test_the_planted_fault_is_found_between_two_builds(ptxstep, program):
    source = "examples/pipeline/pipeline.cu"
    capture(ptxstep, program(source, "-DFAULT=0", name="good"), output="a")
    capture(ptxstep, program(source, name="bad"), output="b")
    report = ptxstep.json("diff", "a", "b", status=1)
    assert_has(report["findings"][0], launch=1, kernel="smooth", index=127, count=7, cause="code")
    assert [finding["cause"] for finding in report["findings"]] == ["code", "inputs", "inputs"]


@pytest.mark.parametrize(
    ("options", "kernels"),
    [
        (["--kernel", "^s(mooth|um)$"], ["smooth", "sum"]),
        (["--launch", "1-2"], ["smooth", "square"]),
        (["--kernel", "m", "--launch", "1"], ["sum"]),
    ],
)
def test_launches_are_selected(ptxstep, program, options, kernels):
    capture(ptxstep, program("examples/pipeline/pipeline.cu"), options=options)
    assert [launch["kernel"] for launch in launches(ptxstep)] == kernels
    ptxstep("replay", "s")


def test_a_filter_that_matches_nothing_lists_the_kernels(ptxstep, program):
    said = capture(ptxstep, program("pointers"), options=["--kernel", "gemm"])
    assert "nothing was recorded" in said
    assert "point_at_last, sum_list" in said


@pytest.mark.parametrize("kind", ["out-of-bounds", "misaligned", "assert", "trap"])
def test_a_fault_replays_as_that_fault(ptxstep, program, kind):
    assert "faulted" in capture(ptxstep, program("faults"), kind, status=3)
    assert [launch["outcome"] for launch in launches(ptxstep)] == ["ok", kind]
    for device in ("gpu", "cpu"):
        assert_has(ptxstep.finding("replay", "s", "--device", device), kind=kind, launch=1)


def test_a_fault_in_a_launch_that_was_not_selected_is_not_pinned_on_another(ptxstep, program):
    said = capture(
        ptxstep, program("faults"), "out-of-bounds", options=["--kernel", "fill"], status=3
    )
    assert [launch["outcome"] for launch in launches(ptxstep)] == ["ok"]
    assert "work that was not recorded faulted" in said


def test_a_launch_that_the_driver_refuses_is_left_out(ptxstep, program):
    capture(ptxstep, program("faults"), "refused")
    assert verdicts(ptxstep.json("replay", "s")) == ["same", "same"]


def test_a_graph_being_captured_is_not_disturbed(ptxstep, program):
    assert "warning" not in capture(ptxstep, program("graph"))
    assert verdicts(ptxstep.json("replay", "s")) == ["same", "same"]


def test_each_process_gets_a_snapshot(ptxstep, program):
    path = program("pointers")
    made = ptxstep.json("capture", "-o", "s", "--", "sh", "-c", f"{path} && {path}")["snapshots"]
    assert len(made) == 2
    assert verdicts(ptxstep.json("diff", *made)) == ["same", "same"]


def test_a_kill_during_a_kernel_leaves_its_inputs(ptxstep, program):
    command = [BINARY, "capture", "-o", "s", "--", program("slow")]
    journal = ptxstep.folder / "s/journal.jsonl"
    with subprocess.Popen(command, cwd=ptxstep.folder, start_new_session=True) as process:
        while not journal.exists() or journal.read_text().count('"type":"launch"') < 2:
            assert process.poll() is None
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGKILL)
    assert [launch["outcome"] for launch in launches(ptxstep)] == ["ok", "no outcome"]
    assert ptxstep.values("s", "arg1", "--launch", 1, "--before") == [1]
    ptxstep("replay", "s", "--launch", 0)
    assert_has(ptxstep.finding("replay", "s", "--timeout", 0.5), kind="hang", launch=1)
