"""Captures real frameworks, replays every launch on the GPU, and prints a table of the results.
It also counts the launches with PTX, and those in which `--check` finds something, in their machine
code or in their PTX.

python3 bench/replay_frameworks.py build/ptxstep [WORD...]

A word chooses the programs that have it in their names.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

WORKLOADS = Path(__file__).resolve().parent / "workloads"
PTXSTEP = Path(sys.argv[1]).resolve()

PROGRAMS = {
    "PyTorch training step": ["encoder.py", "1"],
    "Triton softmax": ["frameworks.py", "triton_softmax"],
    "CuPy": ["frameworks.py", "cupy_arrays"],
    "cuBLAS": ["frameworks.py", "cublas_products"],
    "cuBLAS, other routines": ["libraries.py", "cublas"],
    "cuSOLVER": ["libraries.py", "cusolver"],
    "cuSPARSE": ["libraries.py", "cusparse"],
    "CUDA graph": ["frameworks.py", "cuda_graph"],
    "A small Llama's training step": ["frameworks.py", "llama_step"],
    "One layer of the large Llama": ["frameworks.py", "large_llama_step"],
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


def count_findings(name: str, snapshot: Path, device: str) -> int:
    report = read_json("replay", snapshot, "--check", "--device", device)
    findings = [each for each in report["findings"] if each["kind"] != "difference"]
    problems = report.get("problems", [])
    for each in [*findings, *problems]:
        print(f"{name}, on the {device}: {each}", file=sys.stderr)
    # The CPU has nothing to say of a launch that has no PTX, or only that of another build.
    return len({each["launch"] for each in findings}) + sum("PTX" not in each for each in problems)


def count_checked(name: str, snapshot: Path) -> Counter[str]:
    launches = read_json("show", snapshot)["launches"]
    return Counter(
        ptx=sum("PTX" in launch["code"]["forms"] for launch in launches),
        gpu=count_findings(name, snapshot, "gpu"),
        cpu=count_findings(name, snapshot, "cpu"),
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
    names = [name for name in PROGRAMS if any(word in name for word in sys.argv[2:] or [""])]
    print("| program | bit-exact | nondeterministic | failed | with PTX | found on GPU | on CPU |")
    print("|---|---|---|---|---|---|---|")
    failures = 0
    with ThreadPoolExecutor() as pool:
        counting = {pool.submit(count_verdicts, name): name for name in names}
        for done in as_completed(counting):
            count = done.result()
            same, varying, ptx, gpu, cpu = (
                count.pop(key, 0) for key in ("same", "nondeterministic", "ptx", "gpu", "cpu")
            )
            failures += count.total() + gpu + cpu
            cells = [counting[done], same, varying, count.total(), ptx, gpu, cpu]
            print("|", " | ".join(map(str, cells)), "|", flush=True)
    return 1 if failures else 0


sys.exit(main())
