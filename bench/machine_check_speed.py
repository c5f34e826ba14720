"""Times `--check` on machine code beside compute-sanitizer, on a GPU with the CUDA toolkit.

python3 bench/machine_check_speed.py build/ptxstep
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SOURCE = Path(__file__).resolve().parent / "workloads" / "checked.cu"
PTXSTEP = Path(sys.argv[1]).resolve()


def run(*command: str | Path) -> str:
    start = time.perf_counter()
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    print(f"{time.perf_counter() - start:.1f} s in all:", *command, flush=True)
    return output


def milliseconds_under(*tool: str) -> dict[str, float]:
    lines = [line.split() for line in run(*tool, "./program").splitlines()]
    return {words[1]: float(words[2]) for words in lines if words[0] == "time"}


def main() -> None:
    run("nvcc", "-O2", "-arch=native", SOURCE, "-o", "program")
    plain = milliseconds_under()
    run(PTXSTEP, "capture", "-o", "snapshot", "--", "./program")
    report = json.loads(run(PTXSTEP, "replay", "snapshot", "--check", "--device", "gpu", "--json"))
    # Each kernel's second launch is the large one.
    ours = {launch["kernel"]: launch["checks"] for launch in report["launches"]}
    for tool, key in (
        ("memcheck", "bounds_milliseconds"),
        ("racecheck", "shared_races_milliseconds"),
    ):
        for name, theirs in milliseconds_under("compute-sanitizer", "--tool", tool).items():
            print(
                f"{name}: plain {plain[name]:.2f} ms, {tool} {theirs:.1f} ms, "
                f"ptxstep {ours[name][key]:.1f} ms, {theirs / ours[name][key]:.2f}x as fast",
                flush=True,
            )


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    main()
