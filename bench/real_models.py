"""Tries `capture --on` on real models, on a GPU with PyTorch, Triton and JAX.

python3 bench/real_models.py build/ptxstep [same] [scanned] [fingerprinted] [token] [eager] [graph]

`same` runs five correct programs plainly, and five times each under `--on fault,hang`. `scanned`
and `fingerprinted` run each once under `--on nan` and `--fingerprint`.
The others each plant a fault, time the verdict, and replay the snapshot.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

WORKLOADS = Path(__file__).resolve().parent / "workloads"
PTXSTEP = Path(sys.argv[1]).resolve()
WAYS_TO_WATCH = {
    "same": ("--on=fault,hang", 5),
    "scanned": ("--on=nan", 1),
    "fingerprinted": ("--fingerprint", 1),
}

# With how many runs of each fit on a GPU of 80 GB beside those of the others.
CORRECT_PROGRAMS = {
    "llama_training": 2,
    "llama_generating": 3,
    "compiled_with_graphs": 3,
    "convolutions": 3,
    "jax_training": 3,
}
GUILTY_KERNELS = {"token": "gather|index", "eager": "store_in_cache", "graph": "store_in_cache"}


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, check=False)


def watch(
    snapshot: str, *program: str | Path, option: str = "--on=fault,hang"
) -> subprocess.CompletedProcess[str]:
    options = ["--json", "-o", snapshot, option]
    return run(PTXSTEP, "capture", *options, "--", sys.executable, *program)


def gives_the_same(name: str, option: str, runs: int) -> bool:
    program: list[str | Path] = [WORKLOADS / "models.py", name]
    plain = run(sys.executable, *program)
    if plain.returncode != 0:
        print(f"{name} fails by itself:\n{plain.stderr[-2000:]}")
        return False
    with ThreadPoolExecutor(CORRECT_PROGRAMS[name]) as pool:
        watched = list(
            pool.map(lambda number: watch(f"{name}{number}", *program, option=option), range(runs))
        )
    wrong = [
        each
        for each in watched
        if each.returncode != 0
        or plain.stdout.split()[-1] not in each.stderr
        or json.loads(each.stdout)["findings"]
    ]
    print(f"{name}: {runs - len(wrong)} of {runs} runs give the plain result", flush=True)
    for problem in json.loads(watched[0].stdout).get("problems", []):
        print(f"{name}: {problem}")
    if wrong:
        print(wrong[0].stderr[-2000:])
    return not wrong


def all_give_the_same(option: str, runs: int) -> bool:
    with ThreadPoolExecutor(len(CORRECT_PROGRAMS)) as pool:
        return all(
            list(pool.map(lambda name: gives_the_same(name, option, runs), CORRECT_PROGRAMS))
        )


def catches(fault: str) -> bool:
    watched = watch(fault, WORKLOADS / "failures.py", fault)
    ended = time.time()
    print(*(line for line in watched.stderr.splitlines() if line.startswith("ptxstep")), sep="\n")
    began = re.search(r"bad step at (\S+)", watched.stderr)
    findings = json.loads(watched.stdout)["findings"]
    if not began or not findings:
        print(f"{fault}: no launch was blamed\n{watched.stderr[-2000:]}")
        return False
    again = json.loads(run(PTXSTEP, "replay", fault, "--device", "gpu", "--json").stdout)
    replayed = [finding["kind"] for finding in again.get("findings", [])]
    size = sum(path.stat().st_size for path in Path(fault).iterdir()) / 2**20
    print(
        f"{fault}: {findings[0]['kind']} in {findings[0]['kernel'][:60]}, "
        f"{ended - float(began[1]):.1f} s from the bad step to the verdict, a snapshot of "
        f"{size:.0f} MiB that replays as {replayed}",
        flush=True,
    )
    is_guilty = re.search(GUILTY_KERNELS[fault], findings[0]["kernel"], re.IGNORECASE)
    return is_guilty is not None and replayed == [findings[0]["kind"]]


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        names = sys.argv[2:] or [*WAYS_TO_WATCH, *GUILTY_KERNELS]
        held = [
            all_give_the_same(*WAYS_TO_WATCH[name]) if name in WAYS_TO_WATCH else catches(name)
            for name in names
        ]
    return 0 if all(held) else 1


sys.exit(main())
