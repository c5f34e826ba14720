"""Measures the pages that --html writes for the largest jobs, and fails if one reaches 10 MB.

build/venv/bin/python bench/page_size.py build/ptxstep [CASE...] [--mib 4096] [--launches 10000]

It needs three times the size in TMPDIR.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from diff_speed import COLUMNS, children_cpu_seconds

LIMIT = 10_000_000
# Each thread adds to one element.
KERNEL = """.version 8.0
.target sm_80
.address_size 64
.entry add(.param .u64 p, .param .f32 amount) {
  .reg .b64 %a; .reg .b32 %t; .reg .f32 %v, %w;
  ld.param.u64 %a, [p]; ld.param.f32 %w, [amount];
  mov.u32 %t, %tid.x; mad.wide.u32 %a, %t, 4, %a;
  ld.f32 %v, [%a]; add.f32 %v, %v, %w; st.f32 [%a], %v;
}
"""


def record(ptxstep: Path, name: str, buffer: dict[str, Any], launches: list[Any]) -> None:
    Path("add.ptx").write_text(KERNEL)
    spec = {"source": "add.ptx", "buffers": {"x": {"type": "f32"} | buffer}, "launches": launches}
    Path("spec.json").write_text(json.dumps(spec))
    command = [str(ptxstep), "run", "spec.json", "--device", "cpu", "-o", name, "--force"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def adding(amount: float, threads: int = 1, offset: int = 0) -> dict[str, Any]:
    arguments = [{"buffer": "x", "offset": offset}, {"f32": amount}]
    return {"grid": 1, "block": threads, "args": arguments}


def cpu_seconds(command: list[str]) -> float:
    start = children_cpu_seconds()
    if subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode not in (0, 1):
        sys.exit(f"{command} failed")
    return children_cpu_seconds() - start


def measure(ptxstep: Path, case: str, *words: str) -> None:
    command = [str(ptxstep), *words]
    plain = cpu_seconds(command)
    with_page = cpu_seconds([*command, "--html", "page.html", "--force"])
    size = Path("page.html").stat().st_size
    print(
        f"| {case} | `{words[0]}` | {size / 1e6:.2f} MB | {plain:.2f} s | {with_page:.2f} s |",
        flush=True,
    )
    if size >= LIMIT:
        sys.exit(f"the page has {size} bytes")


def large_buffer(ptxstep: Path, arguments: argparse.Namespace) -> None:
    count = arguments.mib * 2**18
    matrix = ("--as", f"x=f32[{count // COLUMNS}x{COLUMNS}]")
    case = f"{arguments.mib} MiB of random f32"
    first = {"count": count, "random": {"seed": 1}}
    record(ptxstep, "a", first, [adding(0, offset=count // 3)])
    measure(ptxstep, case, "show", "a")
    record(ptxstep, "b", first, [adding(1, offset=count // 3)])
    measure(ptxstep, f"{case}, one element differs", "diff", "a", "b", *matrix)
    record(ptxstep, "b", {"count": count, "random": {"seed": 2}}, [adding(1)])
    measure(ptxstep, f"{case}, all differ", "diff", "a", "b", *matrix)


def many_launches(ptxstep: Path, arguments: argparse.Namespace) -> None:
    case = f"{arguments.launches:,} launches on 256 elements"
    buffer = {"count": 256, "random": {"seed": 1}}
    for name, amount in ("a", 0.001), ("b", 0.00101):
        record(ptxstep, name, buffer, [adding(amount, 256)] * arguments.launches)
    measure(ptxstep, case, "show", "a")
    measure(ptxstep, f"{case}, none differs", "replay", "a", "--device", "cpu")
    measure(ptxstep, f"{case}, all differ", "diff", "a", "b")


CASES = {"buffer": large_buffer, "launches": many_launches}


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures the size and the cost of pages.")
    parser.add_argument("ptxstep", type=Path)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--mib", type=int, default=4096)
    parser.add_argument("--launches", type=int, default=10_000)
    arguments = parser.parse_args()
    ptxstep = arguments.ptxstep.resolve()
    print("| snapshot | command | page | CPU time | with `--html` |")
    print("|---|---|---|---|---|")
    for name in arguments.cases or CASES:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            CASES[name](ptxstep, arguments)


if __name__ == "__main__":
    main()
