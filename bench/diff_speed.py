"""Measures `diff` beside NumPy computing the same figures, and holds the two against each other.

build/venv/bin/python bench/diff_speed.py build/ptxstep [CASE...] [--mib 4096]

It needs four times the size in TMPDIR, and memory enough to keep that in the page cache.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
COLUMNS = 8192
# NumPy is quickest on blocks that stay in the cache, and whole arrays would take it tens of GiB.
BLOCK = 4 * COLUMNS
PIECE = 2**22
STORED = {"f32": "f4", "f64": "f8", "f16": "f2", "bf16": "u2", "i32": "i4", "u8": "u1"}
# It works in place, so the buffer differs both before and after the launch.
KERNEL = """.version 8.0
.target sm_80
.address_size 64
.entry touch(.param .u64 p) {
  .reg .b64 %a; .reg .b32 %v;
  ld.param.u64 %a, [p]; ld.u32 %v, [%a]; xor.b32 %v, %v, 1; st.u32 [%a], %v;
}
"""


@dataclass
class Case:
    type: str
    values: str = "normal"  # Or "whole": small whole numbers, which compress well.
    order: str = ""  # Of a matrix: "row-major" or "column-major".
    sparse: bool = False  # One element in every 16 MiB differs, instead of nearly all.


CASES = {
    "f32": Case("f32"),
    "f32-compressible": Case("f32", "whole"),
    "f32-rows": Case("f32", order="row-major"),
    "f32-columns": Case("f32", order="column-major"),
    "f32-sparse": Case("f32", sparse=True),
    "f64": Case("f64"),
    "f16": Case("f16"),
    "bf16": Case("bf16"),
    "i32": Case("i32"),
    "u8": Case("u8"),
}


def make_piece(case: Case, side: int, number: int) -> Array:
    random = np.random.default_rng([0 if case.sparse else side, number])
    stored = np.dtype(STORED[case.type])
    values: Array
    if case.type in ("i32", "u8"):
        return random.integers(0, 2**64, PIECE * stored.itemsize // 8, np.uint64).view(stored)
    if case.values == "whole":
        values = random.integers(1, 100, PIECE, np.uint8).astype(stored)
    elif case.type == "f64":
        values = random.standard_normal(PIECE)
    else:
        values = random.standard_normal(PIECE, np.float32)
    if case.sparse:
        values[PIECE // 2] += side
    return (values.view("u4") >> 16 if case.type == "bf16" else values).astype(stored, copy=False)


def record(ptxstep: Path, case: Case, size: int, side: int) -> None:
    """Makes the snapshot SIDE.snap, and SIDE.bin with the buffer as the launch left it."""
    raw = Path(f"{side}.bin")
    count = size // np.dtype(STORED[case.type]).itemsize
    with raw.open("wb") as file, ThreadPoolExecutor(8) as pool:

        def write(number: int) -> None:
            piece = make_piece(case, side, number)
            os.pwrite(file.fileno(), piece.data, number * piece.nbytes)

        list(pool.map(write, range(count // PIECE)))
    buffer = {"type": case.type, "file": raw.name}
    if case.order == "row-major":
        buffer["view"] = f"{case.type}[{count // COLUMNS}x{COLUMNS}]"
    elif case.order:
        buffer["view"] = f"{case.type}[{COLUMNS}x{count // COLUMNS},column-major]"
    spec = {"source": "touch.ptx", "grid": 1, "block": 1, "args": [{"name": "x", "buffer": buffer}]}
    Path(f"{side}.json").write_text(json.dumps(spec))
    command = [str(ptxstep), "run", f"{side}.json", "--device", "cpu", "-o", f"{side}.snap"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    np.memmap(raw, "u1", "r+")[0] ^= 1


def doubles(case: Case, block: Array) -> Array:
    if case.type == "bf16":
        block = (block.astype("u4") << 16).view("f4")
    return np.asarray(block, np.float64)


def ulps(a: Array, b: Array) -> int:
    """The greatest distance in steps of a floating-point format, from the signed bits."""

    def ordinals(bits: Array) -> Array:
        return np.asarray(np.sign(bits) * (bits & np.iinfo(bits.dtype).max))

    x, y = ordinals(a), ordinals(b)
    return int((np.maximum(x, y) - np.minimum(x, y)).view(f"u{a.itemsize}").max())


def numpy_figures(case: Case) -> dict[str, Any]:
    """The figures that `diff` gives. They are spared the rules for NaNs, which this data lacks."""
    all_a, all_b = (np.asarray(np.memmap(f"{side}.bin", STORED[case.type], "r")) for side in (0, 1))
    is_float = case.type not in ("i32", "u8")
    count, first, absolute, relative, steps = 0, None, 0.0, 0.0, 0
    nans, infinities = [0, 0], [0, 0]
    norms = np.zeros(3)
    row_sums = np.zeros((3, COLUMNS))
    for start in range(0, all_a.size, BLOCK):
        a, b = all_a[start : start + BLOCK], all_b[start : start + BLOCK]
        bits_a, bits_b = a.view(f"i{a.itemsize}"), b.view(f"i{a.itemsize}")
        differs = bits_a != bits_b
        count += int(np.count_nonzero(differs))
        if first is None and count:
            first = start + int(differs.argmax())
        x, y = doubles(case, a), doubles(case, b)
        magnitudes = np.abs(x), np.abs(y), np.abs(x - y)
        greatest = magnitudes[2].max()
        absolute = max(absolute, greatest)
        with np.errstate(divide="ignore", invalid="ignore"):
            relative = np.fmax(relative, np.fmax.reduce(magnitudes[2] / magnitudes[0]))
        steps = max(steps, ulps(bits_a, bits_b) if is_float else int(greatest))
        for side, values in enumerate((x, y) if is_float else ()):
            nans[side] += int(np.count_nonzero(np.isnan(values)))
            infinities[side] += int(np.count_nonzero(np.isinf(values)))
        if case.order == "column-major":
            row_sums += [each.reshape(-1, COLUMNS).sum(0) for each in magnitudes]
        elif case.order:
            norms = np.maximum(norms, [m.reshape(-1, COLUMNS).sum(1).max() for m in magnitudes])
        else:
            norms = np.maximum(norms, [magnitudes[0].max(), magnitudes[1].max(), greatest])
    norms = np.maximum(norms, row_sums.max(1))
    return {
        "count": count,
        "first": first,
        "max_absolute": absolute,
        "max_relative": relative,
        "max_ulp": steps,
        "norms": norms[:2],
        "norm_of_difference": norms[2],
        "nans": nans,
        "infinities": infinities,
    }


def check_figures(case: Case, ours: dict[str, Any], expected: dict[str, Any]) -> None:
    ours = ours | {"first": ours["first"]["index"]}
    for key in expected.keys() - ours.get("of_differing_pages_only", []):
        # A row's terms are added in another order.
        slack = 1e-12 if case.order and "norm" in key else 0
        agrees = (
            ours[key] == expected[key]
            if isinstance(expected[key], int)
            else np.allclose(np.array(ours[key], float), expected[key], rtol=slack, atol=0)
        )
        if not agrees:
            sys.exit(f"{key} is {ours[key]}, but NumPy has {expected[key]}")


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    peak_mib: float
    read_mib: float
    figures: dict[str, Any]


def run_diff(ptxstep: Path, cores: list[int]) -> Run:
    command = ["taskset", "-c", ",".join(map(str, cores)), str(ptxstep), "diff", "--json"]
    start, cpu_start = time.perf_counter(), children_cpu_seconds()
    with subprocess.Popen([*command, "0.snap", "1.snap"], stdout=subprocess.PIPE) as process:
        assert process.stdout
        # A child inherits this process's peak in its rusage, so its own is read while it runs.
        peak = 0
        while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG):
            peak = max(peak, process_counter(process.pid, "status", "VmHWM"))
            time.sleep(0.002)
        seconds = time.perf_counter() - start
        read = process_counter(process.pid, "io", "rchar")
        report = json.load(process.stdout)
    cpu = children_cpu_seconds() - cpu_start
    return Run(seconds, cpu, peak / 2**10, read / 2**20, report["launches"][0]["buffers"][0])


def children_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def process_counter(pid: int, file: str, name: str) -> int:
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next((int(line.split()[1]) for line in lines if line.startswith(name)), 0)


def measure(ptxstep: Path, name: str, size: int) -> None:
    case = CASES[name]
    Path("touch.ptx").write_text(KERNEL)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda side: record(ptxstep, case, size, side), (0, 1)))
    # NumPy uses one core, and its CPU time is not lengthened by whatever else the machine runs.
    start = time.thread_time()
    expected = numpy_figures(case)
    theirs = time.thread_time() - start
    cores = sorted(os.sched_getaffinity(0))
    on_all, on_two = (
        min((run_diff(ptxstep, some) for _ in range(2)), key=lambda run: run.seconds)
        for some in (cores, cores[:2])
    )
    check_figures(case, on_all.figures, expected)
    check_figures(case, on_two.figures, expected)
    stored = Path("0.snap/chunks.pack").stat().st_size / size
    print(
        f"| {name} | {stored:.0%} | {theirs:.2f} s "
        f"| {on_all.seconds:.2f} s, {theirs / on_all.seconds:.1f}× "
        f"| {on_two.seconds:.2f} s, {theirs / on_two.seconds:.1f}× "
        f"| {on_two.cpu_seconds:.2f} s "
        f"| {math.ceil(on_all.peak_mib)} MiB | {on_all.read_mib:,.0f} MiB |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures diff beside NumPy.")
    parser.add_argument("ptxstep", type=Path)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--mib", type=int, default=4096, help="of each buffer, a multiple of 32")
    arguments = parser.parse_args()
    ptxstep = arguments.ptxstep.resolve()
    print("| case | stored | NumPy | all cores | two cores | CPU time | peak memory | read |")
    print("|---|---|---|---|---|---|---|---|")
    for name in arguments.cases or CASES:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            measure(ptxstep, name, arguments.mib * 2**20)


if __name__ == "__main__":
    main()
