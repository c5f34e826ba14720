"""A launch to vote on, and environments in which some hardware is faulty."""

import json
import os
import signal
import subprocess
import time

import pytest
from support.product import BINARY, BUILD

BAD_HARDWARE = BUILD / "bad-hardware"
ADD = """__global__ void add(float* out, const float* a, const float* b) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = __fadd_rn(a[i], b[i]);
}"""
# With this, bad_node.cpp can count a worker's runs.
ON_ONE_CORE = ("--device", "cpu", "--threads", "1")


def record_add(ptxstep, name="s", *words, seed=1, env=None):
    """Its input `a` is too large for a GPU to watch whole between repeats."""
    arguments = {
        "out": {"count": 2048},
        "a": {"count": 70_000, "random": {"seed": seed}},
        "b": {"count": 2048, "random": {"min": -1, "max": 9}},
    }
    args = [{"name": key, "buffer": {"type": "f32"} | each} for key, each in arguments.items()]
    ptxstep("run", ptxstep.spec(ADD, grid=[8], block=[256], args=args), "-o", name, *words, env=env)
    return name


def planter(name):
    if not (BAD_HARDWARE / name).exists():
        pytest.skip(f"{name} was not built")
    return BAD_HARDWARE / name


def bad_gpus(kinds):
    """See tests/vote/bad_gpus.cpp."""
    return {"LD_LIBRARY_PATH": str(planter("libcuda.so.1").parent), "GPUS": kinds}


def bad_nodes(faults):
    """See tests/vote/bad_node.cpp."""
    return {"LD_PRELOAD": str(planter("libbad_node.so")), "BAD_NODES": faults}


def standings(report):
    return [voter["verdict"] for voter in report["voters"]]


def cast(ptxstep, host, *words, folder="ballots", env=None):
    """Has one worker vote on the snapshot `s`, and returns what it printed."""
    command = ["vote", "s", "--worker", "-o", folder, f"--host={host}", *ON_ONE_CORE, *words]
    return ptxstep(*command, env=env).stdout


def start_vote(ptxstep, *words, env=None):
    return subprocess.Popen(
        [BINARY, "vote", "--json", *words],
        cwd=ptxstep.folder,
        env=os.environ | ptxstep.environment | (env or {}),
        stdout=subprocess.PIPE,
        text=True,
        # A suite that runs in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def report_of(process):
    return json.loads(process.communicate(timeout=60)[0])


def finished_ballots(folder):
    return sum(json.loads(path.read_text())["repeat"] != 0 for path in folder.glob("*.ballot"))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result
