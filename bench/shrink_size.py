"""Shrinks out-of-bounds faults in 1 GiB of random data. Exits 1 if one stays above 1 MiB.

python3 bench/shrink_size.py build/ptxstep [--gpu]

--gpu records a bare cubin on the GPU instead, which needs nvcc.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).resolve().parent / "workloads/overruns.cu"
PTXSTEP = Path(sys.argv[1]).resolve()
ON_GPU = "--gpu" in sys.argv
COUNT = 2**27
TARGET = 2**20
GRIDS = {"gather": COUNT // 256, "gather_strided": 132}


def ptxstep(*words: str) -> tuple[Any, float]:
    """Its report, and the processor's seconds."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    device = ["--device", "gpu" if ON_GPU else "cpu", "--json"]
    done = subprocess.run([PTXSTEP, *words, *device], stdout=subprocess.PIPE, check=False)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    report = json.loads(done.stdout)
    if report["status"] == "error":
        sys.exit(report["message"])
    return report, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def write_spec(kernel: str, source: str) -> None:
    """Two buffers of 512 MiB. The first launch spoils one index, late in the grid."""
    buffers = {
        "x": {"type": "f32", "count": COUNT, "random": {"seed": 1}},
        "idx": {"type": "i32", "count": COUNT, "random": {"seed": 2, "min": 0, "max": COUNT - 1}},
        "out": {"type": "f32", "count": COUNT, "fill": 0},
    }
    spoil = [{"buffer": "idx"}, {"i32": COUNT - 123_456}]
    gather = [{"buffer": "out"}, {"buffer": "x"}, {"buffer": "idx"}, {"i32": COUNT}]
    launches = [
        {"kernel": "spoil", "grid": 1, "block": 1, "args": spoil},
        {"kernel": kernel, "grid": GRIDS[kernel], "block": 256, "args": gather},
    ]
    spec = {"source": source, "buffers": buffers, "launches": launches}
    Path("spec.json").write_text(json.dumps(spec))


def place(report: Any) -> list[Any]:
    return [report["findings"][0].get(key) for key in ("kind", "block", "thread", "address")]


def measure(kernel: str, source: str) -> bool:
    write_spec(kernel, source)
    ptxstep("run", "spec.json", "-o", "whole", "--force")
    whole, replay_seconds = ptxstep("replay", "whole")
    is_met = True
    for options in ([], ["--redact"]):
        report, seconds = ptxstep("shrink", "whole", "-o", "small", "--force", *options)
        if place(ptxstep("replay", "small")[0]) != place(whole):
            sys.exit(f"{kernel}: the shrunk snapshot fails in another way")
        data = sum(buffer["kept_bytes"] for buffer in report["launches"][0]["buffers"])
        print(
            f"| `{' '.join([kernel, *options])}` | {report['original_bytes'] / 2**20:.0f} MiB",
            f"| {report['bytes'] / 1024:.1f} KiB | {data} B | {report['runs']}",
            f"| {seconds:.1f} s | {seconds / replay_seconds:.2f}× |",
            flush=True,
        )
        is_met &= report["bytes"] < TARGET
    return is_met


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        source = "overruns.cubin" if ON_GPU else str(SOURCE)
        if ON_GPU:
            subprocess.run(["nvcc", "-cubin", "-arch=native", SOURCE, "-o", source], check=True)
        print("| kernel | before | after | data left | runs | `shrink` | against one replay |")
        print("|---|---|---|---|---|---|---|")
        met = [measure(kernel, source) for kernel in GRIDS]
    sys.exit(0 if all(met) else 1)


main()
