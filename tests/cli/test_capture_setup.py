"""What `capture` does around a program, which needs no GPU."""

import sys


def test_exact_bounds_turns_cupys_pool_off_and_keeps_the_users_sitecustomize(ptxstep):
    ptxstep.write("site/sitecustomize.py", "print('customized')")
    ptxstep.write("site/cupy.py", "class cuda: set_allocator = print")
    said = ptxstep(
        *["capture", "--exact-bounds", "--", sys.executable, "-c", "import cupy"],
        env={"PYTHONPATH": "site"},
    )
    assert said.stdout.split() == ["customized", "None"]


def test_a_ranks_snapshot_from_an_earlier_job_is_refused_before_the_program_starts(ptxstep):
    ptxstep("run", ptxstep.spec("__global__ void k() {}"), "-o", "s.rank1")
    assert "s.rank1" in ptxstep.error("capture", "-o", "s", "--", "touch", "ran")
    assert not (ptxstep.folder / "ran").exists()
