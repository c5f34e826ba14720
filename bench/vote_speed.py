"""Measures `vote`: the size of a ballot, the cost of a tally, and the cost of a repeat on a GPU.

build/venv/bin/python bench/vote_speed.py build/ptxstep [tally] [repeat]

`tally` needs 300 MiB in TMPDIR. `repeat` needs a GPU, PyTorch and CuPy.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

LAUNCHES = 1000
GPUS_OF_A_NODE = 8
FAULTY_EVERY = 200
KERNELS = """
__global__ void count(unsigned* x) { x[threadIdx.x] += 1; }

__global__ void churn(unsigned* x, int rounds) {
  size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  unsigned value = x[i] + i;
  for (int round = 0; round < rounds; ++round) value = value * value + 12345 + (value >> 7);
  x[i] = value;
}
"""


def run_json(ptxstep: Path, *words: str) -> Any:
    return json.loads(subprocess.check_output([ptxstep, *words, "--json"]))


def record(ptxstep: Path, device: str, words: int, launches: list[dict[str, Any]]) -> None:
    Path("k.cu").write_text(KERNELS)
    buffers = {"x": {"type": "u32", "count": words, "fill": 1}}
    spec = {"source": "k.cu", "buffers": buffers, "launches": launches}
    Path("k.json").write_text(json.dumps(spec))
    run_json(ptxstep, "run", "k.json", "--device", device, "-o", "s", "--force")


def cast_ballot(ptxstep: Path, device: str, repeat: int) -> Path:
    shutil.rmtree("cast", ignore_errors=True)
    run_json(ptxstep, "vote", "s", "--device", device, "--repeat", str(repeat), "-o", "cast")
    (ballot,) = Path("cast").glob("*.ballot")
    return ballot


def forge_fleet(real: Path, folder: Path, voters: int) -> None:
    """Copies a ballot under other names. Each faulty voter is wrong once, in its own launch."""
    import xxhash

    folder.mkdir()
    shutil.copy(real.with_name("election.json"), folder)
    model = json.loads(real.read_text())
    del model["check"]
    for voter in range(voters):
        host = f"node{voter // GPUS_OF_A_NODE}"
        ballot = model | {"name": f"{host}:{voter % GPUS_OF_A_NODE}", "host": host}
        if voter % FAULTY_EVERY == 0:
            results = ballot["results"] = list(model["results"])
            launch = voter // FAULTY_EVERY
            results[launch] = {results[launch]: model["repeat"] - 1, f"{voter:016x}": 1}
        body = json.dumps(ballot, separators=(",", ":"))[:-1]
        check = xxhash.xxh3_128_hexdigest(body.encode())
        (folder / f"{voter}.ballot").write_text(f'{body},"check":"{check}"}}\n')


def time_tally(ptxstep: Path, folder: Path, voters: int) -> tuple[float, float, float]:
    """Returns its seconds, its CPU seconds, and its peak memory in MiB."""
    start = time.perf_counter()
    with subprocess.Popen([ptxstep, "vote", folder, "--json"], stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
        seconds = time.perf_counter() - start
    verdicts = [voter["verdict"] for voter in json.loads(output)["voters"]]
    if verdicts != ["agrees" if voter % FAULTY_EVERY else "transient" for voter in range(voters)]:
        sys.exit(f"the tally of {voters} ballots has wrong verdicts")
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**10


def measure_tally(ptxstep: Path) -> None:
    launch = {"kernel": "count", "grid": 1, "block": 32, "args": [{"buffer": "x"}]}
    record(ptxstep, "cpu", 32, [launch] * LAUNCHES)
    ballot = cast_ballot(ptxstep, "cpu", 5)
    print(f"A ballot that agrees on {LAUNCHES:,} launches: {ballot.stat().st_size / 2**10:.1f} KiB")
    print("| ballots | time | CPU time | peak memory |\n|---|---|---|---|")
    times = []
    for voters in (1000, 10_000):
        folder = Path(f"fleet{voters}")
        forge_fleet(ballot, folder, voters)
        seconds, cpu_seconds, mib = min(time_tally(ptxstep, folder, voters) for _ in range(3))
        times.append(seconds)
        print(f"| {voters:,} | {seconds:.2f} s | {cpu_seconds:.2f} s | {mib:.0f} MiB |", flush=True)
    print(f"Ten times the ballots take {times[1] / times[0]:.1f} times as long.")


def milliseconds_to_copy_and_hash(size: int) -> float:
    """A sum stands for the hash, since no hash can read the memory more quickly."""
    import torch

    source = torch.ones(size // 8, dtype=torch.int64, device="cuda")
    target = torch.empty_like(source)
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    rounds = 100
    for _ in range(2):
        start.record()
        for _ in range(rounds):
            target.sum()
            target.copy_(source)
        stop.record()
        stop.synchronize()
    return float(start.elapsed_time(stop)) / rounds


def milliseconds_of_launch(size: int, rounds: int) -> float:
    """Back to back with others, as a repeat's launch is."""
    import cupy

    churn = cupy.RawKernel(KERNELS.replace("__global__", 'extern "C" __global__'), "churn")
    arguments = (cupy.ones(size // 4, cupy.uint32), cupy.int32(rounds))
    start, stop = cupy.cuda.Event(), cupy.cuda.Event()
    launches = 500
    for _ in range(2):
        start.record()
        for _ in range(launches):
            churn((size // 1024,), (256,), arguments)
        stop.record()
        stop.synchronize()
    return float(cupy.cuda.get_elapsed_time(start, stop)) / launches


def milliseconds_of_repeat(ptxstep: Path) -> float:
    """The difference of two votes leaves out what is done only once."""
    few, many = 100, 3100
    shorter, longer = (
        min(json.loads(cast_ballot(ptxstep, "gpu", runs).read_text())["seconds"] for _ in range(2))
        for runs in (few, many)
    )
    return 1000 * float(longer - shorter) / (many - few)


def measure_repeat(ptxstep: Path) -> None:
    print("| written | launch | repeat | a copy and a hash | extra, in those |")
    print("|---|---|---|---|---|")
    for mib in (16, 64, 256):
        size, rounds = mib * 2**20, 64_000 // mib
        arguments = [{"buffer": "x"}, {"i32": rounds}]
        launch = {"kernel": "churn", "grid": size // 1024, "block": 256, "args": arguments}
        record(ptxstep, "gpu", size // 4, [launch])
        repeat = milliseconds_of_repeat(ptxstep)
        alone = milliseconds_of_launch(size, rounds)
        least = milliseconds_to_copy_and_hash(size)
        print(
            f"| {mib} MiB | {alone:.3f} ms | {repeat:.3f} ms | {least:.3f} ms "
            f"| {(repeat - alone) / least:.2f}× |",
            flush=True,
        )


def main() -> None:
    parts: dict[str, Callable[[Path], None]] = {"tally": measure_tally, "repeat": measure_repeat}
    parser = argparse.ArgumentParser(description="Measures vote.")
    parser.add_argument("ptxstep", type=Path)
    parser.add_argument("parts", nargs="*", help="tally (the default), repeat")
    arguments = parser.parse_args()
    ptxstep = arguments.ptxstep.resolve()
    for name in arguments.parts or ["tally"]:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            parts[name](ptxstep)


if __name__ == "__main__":
    main()
