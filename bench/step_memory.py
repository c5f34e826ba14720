"""Measures the memory that `step` takes on two builds, as their threads take more steps.

python3 bench/step_memory.py build/ptxstep
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

PTXSTEP = Path(sys.argv[1]).resolve()
SOURCE = """__global__ void k(float* y, const float* x, int rounds) {
  float sum = 0;
  for (int j = 0; j < rounds; ++j) sum += x[(threadIdx.x + j) & 1023] * x[j & 1023];
  y[threadIdx.x] = sum * FACTOR;
}
"""


def measure(threads: int, rounds: int) -> None:
    for name, factor in (("a", 5), ("b", 3)):
        launch = f"--grid 1 --block {threads} --arg y=f32[1024]:0 --arg x=f32[1024]:random"
        words = f"run k.cu -D FACTOR={factor} {launch} --arg i32:{rounds} -o {name} --force"
        subprocess.run(
            [PTXSTEP, *words.split(), "--device", "cpu"], check=True, capture_output=True
        )
    with tempfile.TemporaryFile() as output:
        command = [str(PTXSTEP), "step", "a", "b", "--device", "cpu", "--json"]
        usage = os.wait4(subprocess.Popen(command, stdout=output).pid, 0)[2]
        output.seek(0)
        finding = json.load(output)["findings"][0]
    if finding.get("line") != 4:
        sys.exit(f"step blames another line: {finding}")
    print(f"| {threads:,} | {rounds:,} | {usage.ru_maxrss // 1024} MiB |", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("k.cu").write_text(SOURCE)
        print("| threads | rounds of the loop | peak memory |\n|---|---|---|")
        for threads, rounds in ((100, 500), (1000, 500), (1000, 5000), (1, 300_000)):
            measure(threads, rounds)


main()
