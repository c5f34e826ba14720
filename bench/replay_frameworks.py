"""Captures real frameworks, replays every launch on the GPU, and prints a table of the results.

python3 bench/replay_frameworks.py build/ptxstep
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

WORKLOADS = Path(__file__).resolve().parent / "workloads"
PTXSTEP = Path(sys.argv[1]).resolve()

PROGRAMS = {
    "PyTorch training step": ["encoder.py", "1"],
    "Triton softmax": ["frameworks.py", "triton_softmax"],
    "CuPy": ["frameworks.py", "cupy_arrays"],
    "cuBLAS": ["frameworks.py", "cublas_products"],
    "CUDA graph": ["frameworks.py", "cuda_graph"],
    "JAX": ["frameworks.py", "jax_layer"],
}


def replay(snapshot: Path, *options: str) -> tuple[list[str], list[str]]:
    """Each launch's verdict, and all that could not be checked."""
    result = subprocess.run(
        [PTXSTEP, "replay", snapshot, "--json", *options], capture_output=True, check=False
    )
    report = json.loads(result.stdout)
    return [launch["verdict"] for launch in report.get("launches", [])], report.get("problems", [])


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
    for problem in problems:
        print(f"{name}: {problem}", file=sys.stderr)
    return Counter(verdicts if verdicts and not problems else [*verdicts, "incomplete"])


def main() -> int:
    # JAX takes most of the GPU's memory, so it runs alone.
    with ThreadPoolExecutor() as pool:
        others = [name for name in PROGRAMS if name != "JAX"]
        counts = dict(zip(others, pool.map(count_verdicts, others), strict=True))
    counts["JAX"] = count_verdicts("JAX")

    print("| program | bit-exact | nondeterministic | failed |\n|---|---|---|---|")
    failures = 0
    for name, count in counts.items():
        failed = count.total() - count["same"] - count["nondeterministic"]
        failures += failed
        print(f"| {name} | {count['same']} | {count['nondeterministic']} | {failed} |")
    return 1 if failures else 0


sys.exit(main())
