"""Records what an H100 gives for every form that ptxas accepts. From tests/:

PTXSTEP_BUILD=../build python3 -m tensor_cores.record > tensor_cores/h100.txt

With `--rounds N` it runs N times as many trials instead, on both the GPU and the CPU, and lists the
cases that differ.
"""

import argparse
import bisect
import itertools
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from support.product import Product
from tensor_cores import kernels, warp_cases, warpgroup_cases


def accepted_by_ptxas(cases):
    """ptxas reports every bad line before it compiles anything, so each pass drops many."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "cases.ptx")
        while cases:
            text = kernels.module(cases)
            source.write_text(text)
            command = ["ptxas", "-arch=sm_90a", "-O0", source, "-o", Path(folder, "cases.cubin")]
            result = subprocess.run(command, capture_output=True, text=True, check=False)
            if result.returncode == 0:
                break
            starts = [n for n, line in enumerate(text.split("\n"), 1) if line.startswith(".entry")]
            lines = re.findall(r"line (\d+); (?:error|fatal)", result.stderr)
            refused = {bisect.bisect(starts, int(line)) - 1 for line in lines}
            assert refused, result.stderr
            cases = [case for number, case in enumerate(cases) if number not in refused]
    return cases


def digests_on(device, cases):
    with tempfile.TemporaryDirectory() as folder:
        outputs = kernels.run(Product(Path(folder), device, {}), cases)
    return {name: kernels.digest(output) for name, output in outputs.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int)
    rounds = parser.parse_args().rounds
    with ProcessPoolExecutor() as workers:
        candidates = warp_cases.candidates() + warpgroup_cases.candidates()
        cases = list(itertools.chain(*workers.map(accepted_by_ptxas, kernels.batches(candidates))))
        cases = [replace(case, trials=case.trials * (rounds or 1)) for case in cases]

        def digests(device):
            parts = workers.map(digests_on, itertools.repeat(device), kernels.batches(cases))
            return {name: digest for part in parts for name, digest in part.items()}

        recorded = digests("gpu")
        if rounds is None:
            print("\n".join(f"{digest} {name}" for name, digest in recorded.items()))
            return 0
        differing = [name for name, digest in digests("cpu").items() if digest != recorded[name]]
    print("\n".join([*differing, f"{len(differing)} of {len(cases)} cases differ"]))
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
