"""Captures real frameworks, replays every launch on the GPU, and prints a table of the results.
It also counts the launches with PTX, and those in whose machine code `--check` finds something.

python3 bench/replay_frameworks.py build/ptxstep
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

WORKLOADS = Path(__file__).resolve().parent / "workloads"
PTXSTEP = Path(sys.argv[1]).resolve()

PROGRAMS = {
    "PyTorch training step": ["encoder.py", "1"],
    "Triton softmax": ["frameworks.py", "triton_softmax"],
    "CuPy": ["frameworks.py", "cupy_arrays"],
    "cuBLAS": ["frameworks.py", "cublas_products"],
    "CUDA graph": ["frameworks.py", "cuda_graph"],
    "A small Llama's training step": ["frameworks.py", "llama_step"],
    "A convolutional network's step": ["frameworks.py", "convolution_step"],
    "JAX": ["frameworks.py", "jax_layer"],
}


def replay(snapshot: Path, *options: str) -> tuple[list[str], list[str]]:
    """Each launch's verdict, and all that could not be checked."""
    report = read_json("replay", snapshot, *options)
    return [launch["verdict"] for launch in report.get("launches", [])], report.get("problems", [])


def read_json(*words: str | Path) -> Any:
    result = subprocess.run([PTXSTEP, *words, "--json"], capture_output=True, check=False)
    return json.loads(result.stdout)


def count_checked(name: str, snapshot: Path) -> Counter[str]:
    launches = read_json("show", snapshot)["launches"]
    report = read_json("replay", snapshot, "--check", "--device", "gpu")
    findings = [each for each in report["findings"] if each["kind"] != "difference"]
    for each in [*findings, *report.get("problems", [])]:
        print(f"{name}: {each}", file=sys.stderr)
    return Counter(
        ptx=sum("PTX" in launch["code"]["forms"] for launch in launches),
        found=len({each["launch"] for each in findings}) + len(report.get("problems", [])),
    )


def count_verdicts(name: str) -> Counter[str]:
    script, argument = PROGRAMS[name]
    with tempfile.TemporaryDirectory() as folder:
        snapshot = Path(folder) / "snapshot"
        subprocess.run(
            [
                PTXSTEP,
                "capture",
                "-o",
                snapshot,
                "--",
                sys.executable,
                WORKLOADS / script,
                argument,
            ],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        verdicts, problems = replay(snapshot)
        for number, verdict in enumerate(verdicts):
            if verdict == "differs":
                (again,), _ = replay(snapshot, "--launch", str(number), "--repeat", "20")
                verdicts[number] = again if again == "nondeterministic" else verdict
        checked = count_checked(name, snapshot)
    for problem in problems:
        print(f"{name}: {problem}", file=sys.stderr)
    return Counter(verdicts if verdicts and not problems else [*verdicts, "incomplete"]) + checked


def main() -> int:
    # JAX would take most of the GPU's memory.
    os.environ["XLA_CLIENT_MEM_FRACTION"] = "0.05"
    with ThreadPoolExecutor() as pool:
        counts = dict(zip(PROGRAMS, pool.map(count_verdicts, PROGRAMS), strict=True))

    print("| program | bit-exact | nondeterministic | failed | with PTX | with a finding |")
    print("|---|---|---|---|---|---|")
    failures = 0
    for name, count in counts.items():
        same, varying, ptx, found = (
            count[key] for key in ("same", "nondeterministic", "ptx", "found")
        )
        failed = count.total() - same - varying - ptx - found
        failures += failed + found
        print(f"| {name} | {same} | {varying} | {failed} | {ptx} | {found} |")
    return 1 if failures else 0


sys.exit(main())
