"""Times `step` on one wrong value among 16 million threads, and its hashing pass. Needs a GPU.

python3 bench/step_speed.py build/ptxstep
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).resolve().parent / "workloads/planted.cu"
PTXSTEP = Path(sys.argv[1]).resolve()
THREADS = 2**24
PLANTED = 12_345_678


def ptxstep(*words: str) -> tuple[Any, float, float]:
    """Its report, its seconds, and the MiB that it and its GPU worker took at their peaks."""
    start = time.perf_counter()
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen([PTXSTEP, *words, "--json"], stdout=output)
        peaks: dict[str, int] = {}
        while process.poll() is None:
            note_peaks(process.pid, peaks)
            time.sleep(0.02)
        output.seek(0)
        return json.load(output), time.perf_counter() - start, sum(peaks.values()) / 1024


def note_peaks(pid: int, peaks: dict[str, int]) -> None:
    for status in Path("/proc").glob("[0-9]*/status"):
        try:
            fields = dict(line.partition(":")[::2] for line in status.read_text().splitlines())
        except OSError:
            continue
        if pid in (int(fields["Pid"]), int(fields["PPid"])):
            resident = int(fields.get("VmHWM", fields.get("VmRSS", "0")).split()[0])
            peaks[fields["Pid"]] = max(peaks.get(fields["Pid"], 0), resident)


def record(name: str, kernel: str, grid: list[int], block: list[int], *options: str) -> None:
    spec = {
        "source": str(SOURCE),
        "kernel": kernel,
        "grid": grid,
        "block": block,
        "buffers": {
            "out": {"type": "f32", "count": THREADS},
            "in": {"type": "f32", "count": THREADS, "random": {"seed": 1}},
        },
        "args": [{"buffer": "out"}, {"buffer": "in"}, {"i32": PLANTED}],
    }
    Path("spec.json").write_text(json.dumps(spec))
    ptxstep("run", "spec.json", "--device", "gpu", "-o", name, *options)


def measure_step(what: str, baseline: list[str], words: list[str]) -> None:
    plain = ptxstep(*baseline)[1]
    report, seconds, peak = ptxstep("step", *words)
    finding = report["findings"][0]
    if finding["block"][0] * 256 + finding["thread"][0] != PLANTED:
        sys.exit(f"{what}: step blames another thread: {finding}")
    print(f"| {what} | {seconds:.1f} s | {seconds / plain:.1f}× | {peak:.0f} MiB |", flush=True)


def measure_hashing(name: str) -> None:
    words = ["replay", name, "--device", "gpu", "--trace", "--repeat", "9", "-o", "t", "--force"]
    launch = ptxstep(*words)[0]["launches"][0]
    # This is unkind to hashing, which is timed on its first run and the kernel on its best.
    plain, hashing = min(launch["milliseconds"]), launch["hashing_milliseconds"]
    print(f"| {name} | {plain:.3f} ms | {hashing:.3f} ms | {hashing / plain:.1f}× |", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        record("scale", "scale", [THREADS // 256], [256])
        record("wrong", "scale", [THREADS // 256], [256], "-DWRONG=1")
        record("timed", "timed", [THREADS // 256], [256])
        record("fill", "fill", [THREADS // 256 // 64], [256])
        record("product", "product", [64, 64], [16, 16])
        print("| the sides | `step` | against one replay | host memory |\n|---|---|---|---|")
        replay = ["replay", "scale", "--device", "gpu"]
        measure_step("two builds on the GPU", replay, ["scale", "wrong", "--device", "gpu"])
        measure_step("the GPU and the CPU", replay, ["timed", "--device", "gpu"])
        print("\n| kernel | plain | hashing | ratio |\n|---|---|---|---|")
        for name in ("scale", "fill", "product"):
            measure_hashing(name)


main()
