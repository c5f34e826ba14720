"""Measures whether time and memory grow in step with the job, by doing each at two sizes.

python3 bench/scaling.py build/ptxstep [CASE...] [--scale 0.1]

The larger job is ten times the smaller, so each ratio should be near 10 or below it. The script
fails if one is above 20. It needs GNU time, 3 GiB of memory and 1 GiB in TMPDIR.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MAX_RATIO = 20
# Below this, a time is mostly the clock's noise.
MIN_SECONDS = 0.05
HEADER = '.version 8.0\n.target sm_80\n.address_size 64\n.file 1 "generated.cu"\n'
Launches = list[dict[str, Any]]


def stage(number: int) -> str:
    """A guarded update of the thread's element, with fresh registers as a compiler gives them."""
    p, f, label = f"%p{number}", [f"%f{3 * number + i}" for i in range(3)], f"$L__BB0_{number}"
    return f"""\t.loc\t1 {number + 1} 5
\tld.global.f32 \t{f[0]}, [%rd3];
\tsetp.gt.f32 \t{p}, {f[0]}, 0f7E000000;
\t@{p} bra \t{label};
\tmul.f32 \t{f[1]}, {f[0]}, 0f3F800000;
\tadd.f32 \t{f[2]}, {f[1]}, %step;
\tst.global.f32 \t[%rd3], {f[2]};
{label}:
"""


def kernel(name: str, stages: int) -> Iterator[str]:
    yield f""".visible .entry _Z{len(name)}{name}Pff(.param .u64 x, .param .f32 step)
{{
\t.reg .pred %p<{stages}>; .reg .f32 %f<{3 * stages}>, %step; .reg .b32 %r; .reg .b64 %rd<4>;
\tld.param.u64 \t%rd1, [x];
\tld.param.f32 \t%step, [step];
\tmov.u32 \t%r, %tid.x;
\tmul.wide.u32 \t%rd2, %r, 4;
\tadd.s64 \t%rd3, %rd1, %rd2;
"""
    yield from map(stage, range(stages))
    yield "\tret;\n}\n"


def launch(name: str, buffer: str = "x") -> dict[str, Any]:
    return {"kernel": name, "grid": 1, "block": 32, "args": [{"buffer": buffer}, {"f32": 1}]}


def many_launches(count: int) -> tuple[Iterable[str], Launches]:
    code = itertools.chain(*(kernel(f"k{i}", 1) for i in range(7)))
    return code, [launch(f"k{i % 7}") for i in range(count)]


def many_buffers(count: int) -> tuple[Iterable[str], Launches]:
    return kernel("k", 1), [launch("k", f"x{i}") for i in range(count)]


def many_variables(count: int) -> tuple[Iterable[str], Launches]:
    variables = (f".global .f32 coefficient{i} = 1.0;\n" for i in range(count))
    return itertools.chain(variables, kernel("k", 1)), [launch("k")] * count


def many_kernels(size: int) -> tuple[Iterable[str], Launches]:
    count = size // len("".join(kernel("k10000", 10)))
    code = itertools.chain.from_iterable(kernel(f"k{i}", 10) for i in range(count))
    return code, [launch(f"k{i}") for i in range(0, count, 10)]


def one_kernel(size: int) -> tuple[Iterable[str], Launches]:
    return kernel("k", size // len(stage(size // 500))), [launch("k")]


@dataclass
class Case:
    make: Callable[[int], tuple[Iterable[str], Launches]]
    size: int  # Of the smaller job: launches, or bytes of PTX.


CASES = {
    "launches": Case(many_launches, 10_000),
    "buffers": Case(many_buffers, 10_000),
    "variables": Case(many_variables, 2_000),
    "kernels": Case(many_kernels, 10_000_000),
    "one-kernel": Case(one_kernel, 10_000_000),
}
# Each with the exit status that it must give. Every launch of b.snap differs from that of a.snap.
COMMANDS = {
    "run": ("run a.json --device cpu -o a.snap", 0),
    "show": ("show a.snap --all", 0),
    "replay": ("replay a.snap --device cpu", 0),
    "diff": ("diff a.snap b.snap", 1),
}


def write_job(folder: Path, case: Case, size: int) -> None:
    code, launches = case.make(size)
    with (folder / "k.ptx").open("w") as file:
        file.writelines(itertools.chain([HEADER], code))
    for side, fill in (("a", 0), ("b", 0.5)):
        contents = {"type": "f32", "count": 32, "fill": fill}
        buffers = {each["args"][0]["buffer"]: contents for each in launches}
        spec = {"source": "k.ptx", "buffers": buffers, "launches": launches}
        (folder / f"{side}.json").write_text(json.dumps(spec))


def measure(ptxstep: Path, folder: Path, words: str, status: int) -> tuple[float, float]:
    """CPU seconds and peak MiB. GNU time reads them, as a child's peak starts at its parent's."""
    command = ["/usr/bin/time", "-qo", "usage", "-f", "%U %S %M", str(ptxstep), *words.split()]
    done = subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=False)
    if done.returncode != status:
        sys.exit(f"`ptxstep {words}` exited {done.returncode}, not {status}")
    user, system, kib = map(float, (folder / "usage").read_text().split())
    return user + system, kib / 1024


def measure_job(ptxstep: Path, case: Case, size: int) -> list[tuple[float, float]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_job(folder, case, size)
        measure(ptxstep, folder, "run b.json --device cpu -o b.snap", 0)
        return [measure(ptxstep, folder, *command) for command in COMMANDS.values()]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ptxstep", type=lambda path: Path(os.path.abspath(path)))
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    options = parser.parse_args()
    worst = 0.0
    print("| job | command | CPU time | ratio | peak memory | ratio |\n" + "|---" * 6 + "|")
    for name in options.cases or CASES:
        case = CASES[name]
        size = int(case.size * options.scale)
        small, large = (measure_job(options.ptxstep, case, each) for each in (size, 10 * size))
        for command, (time, memory), (time_10, memory_10) in zip(
            COMMANDS, small, large, strict=True
        ):
            ratios = time_10 / max(time, MIN_SECONDS), memory_10 / memory
            worst = max(worst, *ratios)
            print(
                f"| {name} | `{command}` | {time:.2f} s, {time_10:.2f} s | {ratios[0]:.1f} "
                f"| {memory:,.0f} MiB, {memory_10:,.0f} MiB | {ratios[1]:.1f} |",
                flush=True,
            )
    return int(worst > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
