"""Measures capture beside its baselines, on a GPU with PyTorch, JAX, CuPy and nvcc.

python3 bench/capture_speed.py build/ptxstep [step] [save] [jax]
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

WORKLOADS = Path(__file__).resolve().parent / "workloads"
PTXSTEP = Path(sys.argv[1]).resolve()
ROUNDS = 3

Word = str | Path


def run(*command: Word) -> tuple[str, float]:
    """What the command printed, and the most memory that any of its processes held, in MiB."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"failed: {command}")
    return printed, usage.ru_maxrss / 1024


def seconds(*command: Word) -> float:
    return float(run(*command)[0].split()[-1])


def capture(*options: str) -> list[Word]:
    return [PTXSTEP, "capture", "-o", "snapshot", "--force", *options, "--"]


def measure_step() -> None:
    step: list[Word] = [sys.executable, WORKLOADS / "training_step.py", "200"]
    ways = {
        "plain": [],
        "attached": capture("--kernel", "^$"),
        "--on fault": capture("--on", "fault"),
    }
    rounds = [{name: seconds(*way, *step) for name, way in ways.items()} for _ in range(ROUNDS)]
    plain = statistics.median(times["plain"] for times in rounds)
    for name in ways:
        each = [1000 * times[name] for times in rounds]
        median = statistics.median(each)
        spread = f"{min(each):.2f} to {max(each):.2f}"
        print(f"step, {name}: {median:.2f} ms ({spread}), {median / plain / 1000:.2f}x")


def measure_save() -> None:
    run(
        "nvcc",
        "-O2",
        "-arch=native",
        WORKLOADS / "incompressible.cu",
        "-lcheckpoint",
        "-lcupti",
        "-lcuda",
        "-o",
        "fill",
    )
    writes, saves, peak = [], [], 0.0
    for _ in range(ROUNDS):
        shutil.rmtree("snapshot", ignore_errors=True)
        writes.append(seconds("./fill", "write"))
        os.remove("plain.bin")
        printed, memory = run(*capture("--kernel", "touch"), "./fill", "launch")
        saves.append(float(printed))
        peak = max(peak, memory)
    write, save = statistics.median(writes), statistics.median(saves)
    print(
        f"8 GiB: plain write {write:.2f} s; capture {save:.2f} s, {write / save:.0%} of its speed"
    )
    restoring = run(PTXSTEP, "replay", "snapshot")[1]
    print(f"host memory: {peak:.0f} MiB saving, {restoring:.0f} MiB restoring")
    print(f"8 GiB: CUPTI's checkpoint {seconds('./fill', 'checkpoint'):.2f} s")


def measure_jax() -> None:
    program: list[Word] = [sys.executable, WORKLOADS / "frameworks.py", "jax_one_launch"]
    taken = seconds(*capture("--nvtx", "one"), *program)
    size = sum(path.stat().st_size for path in Path("snapshot").iterdir()) / 2**20
    print(f"JAX, one launch over two 16 MiB arrays: {taken:.2f} s, a snapshot of {size:.0f} MiB")
    print(run(PTXSTEP, "show", "snapshot")[0].splitlines()[-1])


def main() -> None:
    measures = {"step": measure_step, "save": measure_save, "jax": measure_jax}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in sys.argv[2:] or measures:
            measures[name]()


main()
