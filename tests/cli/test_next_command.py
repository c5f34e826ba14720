"""Each suggested command is pasted into a shell, and must lead somewhere."""

import os
import shutil
import subprocess

import pytest
from support.product import BUILD, EXAMPLES, FIXTURES, buffers

WILD = """
__global__ void k(int* x) {
  x[threadIdx.x == 3 ? FAR : 0] = 1;
}"""


def follow(ptxstep, *words):
    """The suggestion after a command that finds something, and what it prints."""
    command = ptxstep.json(*words, status=1)["next"]
    search_path = {"PATH": f"{BUILD}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(
        ["sh", "-c", command],
        cwd=ptxstep.folder,
        env=os.environ | ptxstep.environment | search_path,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode in (0, 1), result.stderr
    return command, result.stdout


def wild_spec(ptxstep):
    x = {"type": "i32", "count": 4, "fill": 0}
    return ptxstep.spec(WILD, kernel="k", block=[8], buffers={"x": x}, args=buffers("x"))


def test_a_difference_leads_to_its_first_step(ptxstep):
    shutil.copytree(FIXTURES / "v1/pipeline", ptxstep.folder / "it's old")
    command, printed = follow(ptxstep, "diff", "it's old", FIXTURES / "v1/pipeline-mended")
    assert command.startswith("ptxstep step ")
    assert "launch 1 (smooth) diverges" in printed


def test_a_recorded_fault_leads_to_its_thread(ptxstep):
    faulty = FIXTURES / "v1/out-of-bounds"
    assert "thread (5,0,0)" in follow(ptxstep, "diff", faulty, faulty)[1]
    assert "Fault, out-of-bounds" in follow(ptxstep, "replay", faulty)[1]
    assert f"next: ptxstep replay {faulty} --launch 1 --check\n" in ptxstep("show", faulty).stdout


def test_a_run_that_kept_nothing_leads_to_the_debugger(ptxstep):
    taken = ptxstep.write("failing.snap", "precious")
    _, printed = follow(ptxstep, "run", wild_spec(ptxstep), "-D", "FAR=(1 << 30)")
    assert "Fault, out-of-bounds" in printed
    assert (ptxstep.folder / taken).read_text() == "precious"


@pytest.mark.parametrize("is_recorded", [False, True])
def test_a_checkers_finding_leads_to_a_breakpoint_in_its_thread(ptxstep, is_recorded):
    source = "__global__ void k(int* x) { x[threadIdx.x / 40] = threadIdx.x; }"
    x = {"type": "i32", "count": 2, "fill": 0}
    spec = ptxstep.spec(source, kernel="k", block=[64], buffers={"x": x}, args=buffers("x"))
    ptxstep("run", spec, "-o", "s", *["--check"] * is_recorded, status=int(is_recorded))
    thread = ptxstep.finding("replay", "s", "--check")["thread"][0]
    _, printed = follow(ptxstep, "replay", "s", *["--check"] * (not is_recorded))
    assert f"thread ({thread},0,0)" in printed.partition("Breakpoint 1,")[2]


def test_a_fault_that_needs_a_seed_keeps_it(ptxstep):
    source = "__global__ void k(int* x) { x[(atomicAdd(x, 1) - (int)blockIdx.x) * 999 + 1] = 1; }"
    x = {"type": "i32", "count": 2, "fill": 0}
    spec = ptxstep.spec(source, kernel="k", grid=[8], buffers={"x": x}, args=buffers("x"))
    ptxstep("run", spec, "-o", "s", "--threads", 1)
    for words in (("run", spec), ("replay", "s")):
        assert "out-of-bounds" in follow(ptxstep, *words, "--seed", 1)[1]
        # The debugger has no seeds, and would run to the end.
        assert "next" not in ptxstep.json(*words, "--seed", 1, "--check", status=1)


@pytest.mark.sampled
@pytest.mark.parametrize("keep", [[], ["-o", "kept"]])
def test_changed_code_leads_to_the_step_that_changed(ptxstep, keep):
    ptxstep("run", EXAMPLES / "pipeline/pipeline.json", "-o", "s")
    assert "launch 1 (smooth" in follow(ptxstep, "replay", "s", "-D", "FAULT=0", *keep)[1]


def test_a_clean_result_suggests_nothing(ptxstep):
    assert "next" not in ptxstep.json("replay", FIXTURES / "v1/stpmv")
