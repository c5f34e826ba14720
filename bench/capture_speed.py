"""Measures capture beside its baselines, on a GPU with PyTorch, JAX, CuPy and nvcc.

python3 bench/capture_speed.py build/ptxstep [MEASURE...]

The measures are llama, decode, graph, encoder, waiting, save and jax. `decode` needs over 100 GiB
of GPU memory.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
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


def capture(*options: str, snapshot: str = "snapshot") -> list[Word]:
    return [PTXSTEP, "capture", "-o", snapshot, "--force", *options, "--"]


def gpu_memory_in_use() -> int:
    """In MiB."""
    query = ["--query-gpu=memory.used", "--format=csv,noheader,nounits", "--id=0"]
    return int(run("nvidia-smi", *query)[0])


class Stepper:
    """A process that takes as many steps of a workload as it is asked to."""

    def __init__(self, prefix: list[Word], workload: list[str]) -> None:
        self.process = subprocess.Popen(
            [*prefix, sys.executable, WORKLOADS / workload[0], *workload[1:]],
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

    def end(self) -> int:
        """The GPU memory that it held, in MiB."""
        before = gpu_memory_in_use()
        self.process.communicate()
        return before - gpu_memory_in_use()


def take_turns(
    workload: list[str], ways: dict[str, list[Word]], turns: int, steps: int
) -> tuple[dict[str, list[float]], dict[str, int]]:
    """Starts a process for each way, and gives their times in each turn and their GPU memory."""
    steppers = {name: Stepper(way, workload) for name, way in ways.items()}
    for stepper in steppers.values():
        stepper.ask(steps)
    for stepper in steppers.values():
        stepper.answer()
    times: dict[str, list[float]] = {name: [] for name in ways}
    for name, stepper in list(steppers.items()) * turns:
        stepper.ask(steps)
        times[name].append(stepper.answer()[0])
    return times, {name: stepper.end() for name, stepper in steppers.items()}


def compare_steps(
    workload: list[str], ways: dict[str, list[Word]], turns: int, steps: int, rounds: int = 1
) -> None:
    """Processes take short turns, and each turn is set against the plain one beside it, so that
    both meet the same noise. Where the host bounds a step, two plain processes differ by some 3%,
    so each round has new ones."""
    ways = {"plain": [], **ways}
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(rounds):
        taken, memory = take_turns(workload, ways, turns, steps)
        for name in ways:
            times[name] += taken[name]
    for name in list(ways)[1:]:
        ratios = [step / plain for step, plain in zip(times[name], times["plain"], strict=True)]
        low, ratio, high = statistics.quantiles(ratios)
        print(
            f"{' '.join(workload)}, {name}: {statistics.median(times[name]):.2f} ms against "
            f"{statistics.median(times['plain']):.2f}, {ratio:.3f}x (quartiles {low:.3f} and "
            f"{high:.3f}), {memory[name] - memory['plain']} MiB more of the GPU",
            flush=True,
        )


WATCHED = {"--on fault,hang": capture("--on", "fault,hang")}
BOTH = {**WATCHED, "attached": capture("--kernel", "^$")}
WAITING = {
    "--on fault --history 4": capture("--on", "fault", "--history", "4"),
}
SCANNED = {
    "--on nan": capture("--on", "nan"),
    "--fingerprint": capture("--fingerprint", snapshot="fingerprints"),
}


def measure_llama() -> None:
    turns, steps = 12, 2
    # Four of these processes need over 80 GB, so they run two at a time beside a plain one.
    compare_steps(["llama.py"], WATCHED, turns, steps)
    compare_steps(["llama.py"], SCANNED, turns, steps)
    size = sum(path.stat().st_size for path in Path("fingerprints").iterdir())
    print(f"fingerprints: {size / ((turns + 1) * steps) / 2**10:.0f} KiB a step")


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
    measures: dict[str, Callable[[], None]] = {
        "llama": measure_llama,
        "decode": lambda: compare_steps(["decode.py", "eager"], BOTH, turns=80, steps=3, rounds=4),
        "graph": lambda: compare_steps(["decode.py", "graph"], WATCHED, turns=50, steps=10),
        "encoder": lambda: compare_steps(
            ["encoder.py"], WATCHED | SCANNED, turns=40, steps=3, rounds=3
        ),
        "waiting": lambda: compare_steps(["encoder.py"], WAITING, turns=2, steps=1),
        "save": measure_save,
        "jax": measure_jax,
    }
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in sys.argv[2:] or measures:
            measures[name]()


main()
