"""`vote --slurm` against a real Slurm, which scripts/local-slurm.sh starts with four nodes."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from support.product import ROOT
from support.voting import (
    ON_ONE_CORE,
    bad_nodes,
    finished_ballots,
    record_add,
    report_of,
    standings,
    start_vote,
    wait_until,
)

pytestmark = pytest.mark.heavy

NEEDED = ["slurmctld", "slurmd", "srun", "munged", "ip", "unshare", "nsenter"]
ON_ALL_NODES = ["s", "--slurm", "-N 4", "-o", "ballots", *ON_ONE_CORE]


class Cluster:
    def __init__(self, folder, process):
        self.folder = folder
        self.process = process

    def environment(self, faults=""):
        return bad_nodes(faults) | {"PATH": f"{self.folder}/bin:{os.environ['PATH']}"}

    def output(self, command, *words):
        return subprocess.check_output([self.folder / "bin" / command, *words], text=True)

    def processes_of(self, node):
        """Once the node's task has stopped: that task, its parent, and the node's daemon."""
        found, waiting = [], [self.process.pid]
        while waiting:
            parent = waiting.pop()
            for child in map(int, process_file(parent, f"task/{parent}/children").split()):
                waiting.append(child)
                if f"-N\0{node}\0" in process_file(child, "cmdline"):
                    found.append(child)
                elif "T (stopped)" in process_file(child, "status"):
                    found += [parent, child]
        return found if len(found) == 3 else None


def process_file(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


@pytest.fixture
def cluster(ptxstep):
    if missing := [name for name in NEEDED if not shutil.which(name)]:
        pytest.skip(f"there is no {missing[0]}")
    namespaces = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--fork", "true"]
    if os.geteuid() != 0 or subprocess.run(namespaces, check=False).returncode != 0:
        pytest.skip("a local Slurm needs root, and namespaces")
    record_add(ptxstep)
    # The path of a socket must be short.
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            [ROOT / "scripts/local-slurm.sh", folder], stdout=subprocess.PIPE
        ) as slurm,
    ):
        try:
            assert slurm.stdout.readline() == b"ready\n"
            yield Cluster(Path(folder), slurm)
        finally:
            slurm.kill()
            slurm.stdout.read()


def test_each_planted_fault_gets_its_verdict_and_a_second_job_does_the_rest(ptxstep, cluster):
    env = cluster.environment("node2=always,node3=once,node4=dies")
    report = ptxstep.json("vote", *ON_ALL_NODES, status=1, env=env)
    assert standings(report) == ["agrees", "persistent", "transient", "not-tested"]
    assert report["voters"][1]["instruction"]["line"] == 3
    assert cluster.output("scontrol", "show", "hostnames", report["drain"]) == "node2\nnode3\n"
    report = ptxstep.json("vote", *ON_ALL_NODES, status=1, env=cluster.environment("node1=always"))
    assert standings(report) == ["agrees", "persistent", "transient", "agrees"]


def test_there_is_one_task_for_each_gpu(ptxstep, cluster):
    words = ["s", "--slurm", "--gres=gpu:2 -w node[2-4]", *ON_ONE_CORE]
    report = ptxstep.json("vote", *words, env=cluster.environment())
    assert [voter["host"] for voter in report["voters"]] == sorted(["node2", "node3", "node4"] * 2)
    assert report["ballots"] == "s.ballots"


def test_a_killed_node_is_not_tested_and_holds_nobody_up(ptxstep, cluster):
    env = cluster.environment("node3=hangs")
    with start_vote(ptxstep, *ON_ALL_NODES, "--patience", "4", env=env) as process:
        for pid in wait_until(lambda: cluster.processes_of("node3")):
            # A task may end with its parent.
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        assert standings(report_of(process)) == ["agrees", "agrees", "not-tested", "agrees"]
    assert process.returncode == 2


def test_ctrl_c_cancels_the_job_and_tallies(ptxstep, cluster):
    with start_vote(ptxstep, *ON_ALL_NODES, env=cluster.environment("node1=hangs")) as process:
        wait_until(lambda: finished_ballots(ptxstep.folder / "ballots") == 3)
        wait_until(lambda: cluster.processes_of("node1"))
        assert "ptxstep-vote" in cluster.output("squeue", "--format=%j")
        process.send_signal(signal.SIGINT)
        assert standings(report_of(process)) == ["not-tested", "agrees", "agrees", "agrees"]
    assert process.returncode == -signal.SIGINT
    wait_until(lambda: cluster.output("squeue", "--noheader") == "")


def test_ctrl_c_cancels_a_job_that_is_still_queued(ptxstep, cluster):
    words = ["s", "--slurm", "-N 4 --hold", *ON_ONE_CORE]
    with start_vote(ptxstep, *words, env=cluster.environment()) as process:
        wait_until(lambda: "PENDING" in cluster.output("squeue", "--format=%T"))
        process.send_signal(signal.SIGINT)
        assert report_of(process)["voters"] == []
    wait_until(lambda: cluster.output("squeue", "--noheader") == "")
