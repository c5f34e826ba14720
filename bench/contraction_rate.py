"""Measures how often the CPU fuses a sum as ptxas does, for docs/contraction.md.

    cmake --build build --target list_contractions
    bench/contraction_rate.py --model build/bench/list_contractions FOLDER...

Each folder of .ptx files is one corpus. Give --model again to compare another build.
"""

import argparse
import bisect
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from machine_code import (
    MIXED,
    UNCLEAR,
    UNFUSED,
    Sum,
    assemble,
    code_in,
    disassemble,
    read_sums,
    with_own_lines,
)


def predictions(model: str, path: Path) -> dict[int, int]:
    pairs = subprocess.check_output([model, path], text=True).splitlines()
    return {int(line): int(source) for line, source in map(str.split, pairs)}


def score(
    sums: dict[int, Sum], predicted: list[dict[int, int]], text: str
) -> tuple[Counter[str], list[int]]:
    """The counts for one file, and the lines at which the first model is wrong."""
    starts = [n for n, line in enumerate(text.split("\n")) if re.search(r"\.(entry|func)\b", line)]
    candidates = {
        line: each.choice
        for line, each in sums.items()
        if each.follows_product or each.choice != UNFUSED or any(line in p for p in predicted)
    }
    kernels = {bisect.bisect(starts, line) for line in candidates}
    counts = Counter({"sums": len(candidates), "kernels": len(kernels)})
    counts.update(choice if isinstance(choice, str) else "fused" for choice in candidates.values())
    wrong = [
        [n for n, choice in candidates.items() if p.get(n, UNFUSED) != choice] for p in predicted
    ]
    for model, lines in enumerate(wrong):
        counts[f"wrong sums {model}"] = len(lines)
        counts[f"wrong kernels {model}"] = len({bisect.bisect(starts, line) for line in lines})
    return counts, wrong[0]


def measure(source: Path, work: Path, options: argparse.Namespace) -> Counter[str]:
    path = work / source.name
    text = with_own_lines(re.sub(r"\.target sm_\w+", ".target sm_90a", source.read_text()))
    path.write_text(text)
    try:
        plain = code_in(assemble(options.ptxas, path))
    except subprocess.CalledProcessError:
        return Counter(refused=1)
    cubin = assemble(options.ptxas, path, "-lineinfo")
    sums = read_sums(text, disassemble(options.nvdisasm, cubin))
    counts, wrong = score(sums, [predictions(model, path) for model in options.model], text)
    counts["changed"] = sum(code != plain[name] for name, code in code_in(cubin).items())
    for line in wrong if options.verbose else []:
        print(
            f"{source}: {text.splitlines()[line - 1]} ptxas: {sums[line].choice}", file=sys.stderr
        )
    return counts


def report(corpus: Path, counts: Counter[str], models: list[str]) -> None:
    print(
        f"{corpus}: {counts['sums']} sums in {counts['kernels']} kernels; {counts['fused']} fused,"
        f" {counts[MIXED]} in some copies only, {counts[UNCLEAR]} with an unknown product;"
        f" {counts['refused']} files refused, {counts['changed']} kernels changed by -lineinfo"
    )
    for number, model in enumerate(models):
        rates = []
        for unit in ("sums", "kernels"):
            right = counts[unit] - counts[f"wrong {unit} {number}"]
            rates.append(f"{right} {unit} ({right / max(counts[unit], 1):.2%})")
        print(f"  {model} is right for {' and '.join(rates)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--model", action="append", required=True, help="a list_contractions")
    parser.add_argument("--ptxas", default="ptxas")
    parser.add_argument("--nvdisasm", default="nvdisasm")
    parser.add_argument("--verbose", action="store_true", help="list the sums that are wrong")
    options = parser.parse_args()
    for tool in (options.ptxas, options.nvdisasm, *options.model):
        if not shutil.which(tool):
            parser.error(f"cannot find {tool}")
    for corpus in options.corpora:
        if not (sources := sorted(corpus.glob("*.ptx"))):
            parser.error(f"{corpus} holds no .ptx file")
        with tempfile.TemporaryDirectory() as work:
            counts = sum((measure(each, Path(work), options) for each in sources), Counter[str]())
        report(corpus, counts, options.model)


if __name__ == "__main__":
    main()
