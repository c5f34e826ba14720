"""Measures capture beside its baselines, on a GPU with PyTorch, JAX, CuPy and nvcc.

python3 bench/capture_speed.py build/ptxstep [step] [waiting] [save] [jax]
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


class Trainer:
    """A process that trains for as many steps as it is asked to."""

    def __init__(self, *prefix: Word) -> None:
        self.process = subprocess.Popen(
            [*prefix, sys.executable, WORKLOADS / "training_step.py"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, steps: int) -> None:
        print(steps, file=self.process.stdin, flush=True)

    def answer(self) -> list[float]:
        """The median step, and the part of it that the host took to issue, in milliseconds."""
        assert self.process.stdout is not None
        return [1000 * float(word) for word in self.process.stdout.readline().split()]


def compare_steps(ways: dict[str, list[Word]], copies: int, turns: int, steps: int) -> None:
    """Processes take short turns, so that all of them meet the same noise."""
    trainers = [(name, Trainer(*way)) for _ in range(copies) for name, way in ways.items()]
    for _, trainer in trainers:
        trainer.ask(steps)
    for _, trainer in trainers:
        trainer.answer()
    times: dict[str, list[list[float]]] = {name: [] for name in ways}
    for name, trainer in trainers * turns:
        trainer.ask(steps)
        times[name].append(trainer.answer())
    for _, trainer in trainers:
        trainer.process.communicate()
    plain = statistics.median(step for step, _ in times["plain"])
    for name, each in times.items():
        low, step, high = statistics.quantiles([step for step, _ in each])
        host = statistics.median(host for _, host in each)
        print(
            f"step, {name}: {step:.2f} ms (quartiles {low:.2f} and {high:.2f}; "
            f"the host {host:.2f}), {step / plain:.2f}x"
        )


def measure_step() -> None:
    ways = {
        "plain": [],
        "attached": capture("--kernel", "^$"),
        "attached, --no-sources": capture("--kernel", "^$", "--no-sources"),
        "--on fault": capture("--on", "fault"),
    }
    compare_steps(ways, copies=3, turns=8, steps=15)


def measure_waiting() -> None:
    ways = {
        "plain": [],
        "--on fault --history 4": capture("--on", "fault", "--history", "4"),
        "--on nan": capture("--on", "nan"),
    }
    compare_steps(ways, copies=1, turns=2, steps=1)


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
    measures = {
        "step": measure_step,
        "waiting": measure_waiting,
        "save": measure_save,
        "jax": measure_jax,
    }
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in sys.argv[2:] or measures:
            measures[name]()


main()
