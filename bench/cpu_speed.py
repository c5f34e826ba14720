"""Measures the CPU device beside plain loops, PoCL and Oclgrind.

build/venv/bin/python bench/cpu_speed.py build/ptxstep [MEASURE...]

The measures are kernels, cores, atomics, memory, pocl and oclgrind. The last two need Debian's
pocl-opencl-icd and oclgrind. A shared host's speed jumps from second to second, so a time is the
best of many short turns, and a ratio is the median over the turns.
"""

import ctypes
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
WORKLOADS = ROOT / "bench/workloads/cpu"
PTXSTEP = Path(sys.argv[1]).resolve()
ROUNDS = 2
TURNS = 11


@dataclass
class Workload:
    kernel: str
    loop: str
    size: int
    inputs: int
    outputs: int
    grid: list[int]
    block: list[int]
    output_type: str = "f32"


NAIVE = Workload("naive", "product", 256, 256**2, 256**2, [16, 16], [16, 16])
KERNELS = [
    NAIVE,
    Workload("tiled", "product", 256, 256**2, 256**2, [16, 16], [16, 16]),
    Workload("reduction", "reduction", 2**20, 2**20, 4096, [4096], [256]),
    Workload("divergent", "divergent", 2**18, 2**18, 2**18, [1024], [256]),
    Workload("softmax", "softmax", 781, 4096 * 781, 4096 * 781, [4096], [128]),
]


def output_of(*command: str | Path, **environment: str) -> str:
    return subprocess.check_output(command, text=True, env=os.environ | environment)


def write_spec(workload: Workload) -> None:
    values = np.random.default_rng(0).random((2, workload.inputs), np.float32) * 2 - 1
    np.save("a.npy", values[0])
    np.save("b.npy", values[1])
    spec: dict[str, Any] = {
        "source": str(WORKLOADS / "kernels.cu"),
        "kernel": workload.kernel,
        "grid": workload.grid,
        "block": workload.block,
        "buffers": {
            "out": {"type": workload.output_type, "count": workload.outputs},
            "a": {"file": "a.npy"},
            "b": {"file": "b.npy"},
        },
        "args": [{"buffer": "out"}, {"buffer": "a"}, {"buffer": "b"}, {"i32": workload.size}],
    }
    if workload.kernel == "softmax":
        recorded = ROOT / "tests/fixtures/triton/softmax"
        Path("softmax.ptx").write_text(output_of(PTXSTEP, "show", recorded, "--code", "ptx"))
        args = [*spec["args"][:2], spec["args"][3], {"u64": 0}, {"u64": 0}]
        spec |= {"source": "softmax.ptx", "shared_bytes": 16, "args": args}
    Path("spec.json").write_text(json.dumps(spec))


def time_device(*options: str) -> tuple[float, int]:
    """Seconds, and thread-instructions."""
    words = ["run", "spec.json", "--device", "cpu", "--json", "--repeat", str(ROUNDS), *options]
    launch = json.loads(output_of(PTXSTEP, *words))["launches"][0]
    return min(launch["milliseconds"]) / 1000, launch["thread_instructions"]


def time_loop(workload: Workload) -> float:
    """It also holds the device's saved result against the loop's."""
    if not Path("loops.so").exists():
        output_of("g++", "-O2", "-shared", "-fPIC", WORKLOADS / "plain_loops.cpp", "-o", "loops.so")
    loop = getattr(ctypes.CDLL("./loops.so"), workload.loop)
    arrays = [np.zeros(workload.outputs, np.float32), np.load("a.npy"), np.load("b.npy")]
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in arrays]
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        loop(*pointers, ctypes.c_size_t(workload.size))
        times.append(time.perf_counter() - start)
    # Fused arithmetic sends a few of the divergent kernel's points another way.
    if np.isclose(np.load("saved/out.npy"), arrays[0], rtol=1e-3, atol=1e-5).mean() < 0.999:
        sys.exit(f"{workload.kernel} is wrong")
    return min(times)


def time_side_by_side() -> float:
    """Two separate runs on one thread each: what the host's two cores can give at best."""
    with ThreadPoolExecutor() as pool:
        return max(seconds for seconds, _ in pool.map(time_device, ["--threads=1"] * 2))


def measure_kernels() -> None:
    print(
        "| kernel | million a second | plain loop | ratio | two cores | at best "
        "| `--check` | the same on two cores |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for workload in KERNELS:
        write_spec(workload)
        instructions = time_device("--threads", "1", "--save", "saved", "--force")[1]
        turns = [
            (
                time_side_by_side(),
                time_device("--threads", "2")[0],
                time_loop(workload),
                time_device("--threads", "1")[0],
                time_device("--check", "--threads", "1")[0],
                time_device("--check", "--threads", "2")[0],
            )
            for _ in range(TURNS)
        ]
        side_by_side, two, loop, one, checked, checked_on_two = np.transpose(turns)
        print(
            f"| {workload.kernel} | {instructions / min(one) / 1e6:,.0f} "
            f"| {1000 * min(loop):.1f} ms | {np.median(one / loop):.1f}× "
            f"| {np.median(one / two):.2f}× | {np.median(2 * one / side_by_side):.2f}× "
            f"| {np.median(checked / one):.1f}× | {np.median(checked / checked_on_two):.2f}× |",
            flush=True,
        )


def measure_cores() -> None:
    """The launches are larger, so that each of many cores has blocks enough."""
    cores = len(os.sched_getaffinity(0))
    for workload in (
        Workload("naive", "", 512, 512**2, 512**2, [32, 32], [16, 16]),
        Workload("tiled", "", 512, 512**2, 512**2, [32, 32], [16, 16]),
        Workload("reduction", "", 2**22, 2**22, 2**14, [2**14], [256]),
        Workload("divergent", "", 2**20, 2**20, 2**20, [4096], [256]),
        Workload("softmax", "", 781, 2**14 * 781, 2**14 * 781, [2**14], [128]),
    ):
        write_spec(workload)
        one, many = (time_device("--check", f"--threads={n}")[0] for n in (1, cores))
        print(f"{workload.kernel}, checked: {one / many:.1f}× on {cores} cores", flush=True)


def measure_atomics() -> None:
    write_spec(Workload("histogram", "", 2**20, 2**20, 65, [4096], [256], "i32"))
    turns = [
        (time_device("--threads", "1")[0], time_device("--threads", "2")[0], time_side_by_side())
        for _ in range(TURNS)
    ]
    one, two, side_by_side = np.transpose(turns)
    speed, at_best = np.median(one / two), np.median(2 * one / side_by_side)
    print(f"histogram: {speed:.2f}× on two cores, of at best {at_best:.2f}×")


def measure_memory() -> None:
    for name, count, blocks in (("16 million threads", 2**24, 2**16), ("59 GiB", 59 * 2**28, 4)):
        buffers = {"out": {"type": "f32", "count": count, "fill": 0}}
        spec = {
            "source": str(WORKLOADS / "kernels.cu"),
            "kernel": "one_each",
            "buffers": buffers,
            "grid": [blocks],
            "block": [256],
            "args": [{"buffer": "out"}],
        }
        Path("spec.json").write_text(json.dumps(spec))
        for options in (["--device", "cpu"], ["--check"]):
            start = time.perf_counter()
            process = subprocess.Popen(
                [PTXSTEP, "run", "spec.json", *options], stdout=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(process.pid, 0)
            if status != 0:
                sys.exit(f"{name} failed")
            seconds = time.perf_counter() - start
            print(f"{name}, {' '.join(options)}: {usage.ru_maxrss / 1024:.0f} MiB, {seconds:.1f} s")


def measure_pocl() -> None:
    write_spec(NAIVE)
    script = WORKLOADS / "opencl_product.py"
    turns = [
        (
            float(output_of(sys.executable, script, str(ROUNDS), POCL_MAX_PTHREAD_COUNT="1")),
            time_device("--threads", "1")[0],
        )
        for _ in range(TURNS)
    ]
    pocl, ours = np.transpose(turns)
    print(
        f"naive: PoCL {1000 * min(pocl):.1f} ms, ptxstep {1000 * min(ours):.1f} ms, "
        f"{np.median(ours / pocl):.2f}×"
    )


def measure_oclgrind() -> None:
    write_spec(NAIVE)
    checks = ["--data-races", "--uninitialized", "--num-threads", "1"]
    theirs = float(
        output_of("oclgrind", *checks, sys.executable, WORKLOADS / "opencl_product.py", "1")
    )
    ours = time_device("--check", "--threads", "1")[0]
    print(f"naive, checked: Oclgrind {theirs:.0f} s, ptxstep {ours:.2f} s, {theirs / ours:.0f}×")


def main() -> None:
    measures = {
        # First, since a child's peak memory is never less than this process's was.
        "memory": measure_memory,
        "kernels": measure_kernels,
        "cores": measure_cores,
        "atomics": measure_atomics,
        "pocl": measure_pocl,
        "oclgrind": measure_oclgrind,
    }
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in sys.argv[2:] or measures:
            measures[name]()


main()
