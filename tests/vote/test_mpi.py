"""Workers under a real Open MPI."""

import os
import shutil
import subprocess

import pytest
from support.product import BINARY
from support.voting import ON_ONE_CORE, bad_nodes, record_add, standings

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.skipif(not shutil.which("mpirun.openmpi"), reason="there is no Open MPI"),
]


def run_job(ptxstep, faults, ranks):
    planted = [f"{name}={value}" for name, value in bad_nodes(faults).items()]
    worker = ["env", *planted, BINARY, "vote", "s", "--worker", "-o", "ballots", *ON_ONE_CORE]
    options = ["--allow-run-as-root", "--oversubscribe", "--enable-recovery", "-n", str(ranks)]
    options += ["--mca", "oob_tcp_if_include", "lo"]
    subprocess.run(
        ["mpirun.openmpi", *options, *worker],
        cwd=ptxstep.folder,
        env=os.environ | ptxstep.environment,
        timeout=60,
        check=False,
    )


def test_each_planted_fault_gets_its_verdict_and_a_second_job_does_the_rest(ptxstep):
    record_add(ptxstep)
    run_job(ptxstep, "rank1=always,rank2=once,rank3=dies", 5)
    expected = ["agrees", "persistent", "transient", "not-tested", "agrees"]
    assert standings(ptxstep.json("vote", "ballots", status=1)) == expected
    run_job(ptxstep, "rank0=always", 5)
    expected[3] = "agrees"
    assert standings(ptxstep.json("vote", "ballots", status=1)) == expected
