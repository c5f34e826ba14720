"""Runs every instruction form on a GPU and writes the recording. Needs ptxas, NumPy and CuPy."""

import argparse
import re
import string
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from forms import Form, candidates
from numpy.typing import NDArray
from operands import BLOCK, Tables

Words = NDArray[np.uint64]

HERE = Path(__file__).parent
HEADER = ".version 8.8\n.target sm_90a\n.address_size 64\n"
TEMPLATE = [line.partition("// ") for line in (HERE / "kernel.ptx").read_text().splitlines()]
DIGITS = string.digits + string.ascii_letters + "+-"
PARTS = 32
KERNELS_IN_MODULE = 64


def module_of(forms: list[Form]) -> str:
    """One kernel a line, so that ptxas's line numbers name forms."""
    kernels = (
        "".join(code for code, _, needed in TEMPLATE if needed in text)
        .replace("NAME", f"k{number}")
        .replace("FORM", text)
        for number, (_, text) in enumerate(forms)
    )
    return HEADER + "\n".join(kernels)


def fails_alone(form: Form, batch: list[Form]) -> bool:
    return len(batch) == 1 or not assemble([form])[0]


def assemble(forms: list[Form]) -> tuple[list[Form], bytes]:
    """The forms that ptxas accepts, and their cubin."""
    with tempfile.TemporaryDirectory() as folder:
        source, cubin = Path(folder, "forms.ptx"), Path(folder, "forms.cubin")
        while forms:
            source.write_text(module_of(forms))
            command = ["ptxas", "-arch=sm_90a", str(source), "-o", str(cubin)]
            run = subprocess.run(command, capture_output=True, text=True, check=False)
            if run.returncode == 0:
                return forms, cubin.read_bytes()
            bad = {int(line) for line in re.findall(r"line (\d+); (?:error|fatal)", run.stderr)}
            if not bad:  # Some errors have no line.
                bad = {line for line, form in enumerate(forms, 4) if fails_alone(form, forms)}
            if not bad:
                raise RuntimeError(run.stderr)
            forms = [form for line, form in enumerate(forms, 4) if line not in bad]
    return [], b""


def digest(results: Words) -> str:
    """A character for each of 32 runs of rows, and six for the whole. recorded_test.cpp agrees."""
    words = results.ravel()
    factor, half = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
    mixed = words + np.arange(words.size, dtype=np.uint64) * factor
    for _ in range(2):
        mixed = (mixed ^ mixed >> half) * factor
    sums = [int(part) for part in mixed.reshape(PARTS, -1).sum(axis=1)]
    digits = [part >> 58 for part in sums] + [sum(sums) >> 28 + 6 * i & 63 for i in range(6)]
    return "".join(DIGITS[digit] for digit in digits)


def summary(text: str, results: Words) -> str:
    if ".approx" in text or ".full" in text:
        return ",".join(f"{value:x}" for value in results[:, 0])
    return digest(results)


def main() -> None:
    import cupy  # The rest of this file is of use without a GPU.

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--scale", type=int, default=1, help="multiplies the rows of operands")
    parser.add_argument("--full", action="store_true", help="also keep every result, in full.bin")
    options = parser.parse_args()

    (options.folder / "operands").mkdir(parents=True, exist_ok=True)
    tables = {}
    for name, rows in Tables(options.seed, options.scale).all().items():
        lines = (" ".join(f"{value:x}" for value in row) + "\n" for row in rows)
        (options.folder / "operands" / f"{name}.txt").write_text("".join(lines))
        padded = [(*row, 0, 0, 0)[:4] for row in rows]
        tables[name] = cupy.asarray(np.array(padded, dtype=np.uint64))

    everything = candidates(options.seed)
    starts = range(0, len(everything), KERNELS_IN_MODULE)
    batches = [everything[start : start + KERNELS_IN_MODULE] for start in starts]
    with (
        ThreadPoolExecutor() as pool,
        (options.folder / "forms.txt").open("w") as recording,
        (options.folder / "full.bin").open("wb")
        if options.full
        else tempfile.TemporaryFile() as full,
    ):
        for forms, cubin in pool.map(assemble, batches):
            module = cupy.cuda.Module()
            if forms:
                module.load(cubin)
            for number, (table, text) in enumerate(forms):
                operands = tables[table]
                output = cupy.zeros_like(operands)
                kernel = module.get_function(f"k{number}")
                kernel((len(operands) // BLOCK,), (BLOCK,), (operands, output))
                results = output.get()
                recording.write(f"{text}\t{table}\t{summary(text, results)}\n")
                if options.full:
                    full.write(results.tobytes())


if __name__ == "__main__":
    main()
