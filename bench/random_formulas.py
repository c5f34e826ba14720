"""Writes kernels of random formulas, as a corpus for contraction_rate.py.

    bench/random_formulas.py triton|cuda SEED COUNT FOLDER

The Triton kernels are shaped like Inductor's, and are compiled to PTX, which needs Triton but no
GPU. The CUDA kernels are left as one source file, for any compiler.
"""

import argparse
import importlib
import random
import sys
from pathlib import Path

SHAPES = ["{} + {}", "{} - {}", "{} * {}"] * 4 + ["{} / {}", "{} / {}", "-{} * {}", "{} / 3.0 + {}"]
SHAPES += ["{} * 0.7 - {}", "{} * scale + {}", "1.0 / {} + {}", "(1.0 - {}) * {}"]
TRITON_SHAPES = ["tl.exp({} - {})", "tl.where({0} > 0, {0}, {1})", "tl.sigmoid({}) * {}"]
TRITON_SHAPES += ["tl.sqrt({}) + {}", "tl.log({}) - {}", "libdevice.tanh({}) * {}"]
TRITON_SHAPES += ["{} - tl.sum({}, 0) / count", "{} * tl.rsqrt(tl.sum({}, 0) / 768 + 1e-5)"]
TRITON_SHAPES += ["libdevice.exp({}) + {}", "tl.div_rn({}, {})"]
CUDA_SHAPES = ["expf({} - {})", "({0} > 0 ? {0} : {1})", "sqrtf({}) + {}", "logf({}) - {}"]
CUDA_SHAPES += ["tanhf({}) * {}", "fmaxf({}, {})"]


def triton_kernel(name: str, draw: random.Random) -> str:
    values = ["a", "b", "c"]
    mask = draw.choice(["at < count", "at < count", "at < 700", "None"])
    lines = [
        f"{v} = tl.load(data + at + {i} * count, {mask}).to(tl.float32)"
        for i, v in enumerate(values)
    ]
    for i in range(draw.randint(4, 12)):
        formula = draw.choice(SHAPES + TRITON_SHAPES).format(values[-1], draw.choice(values))
        values.append(f"v{i}")
        lines.append(f"v{i} = {formula}")
        if draw.random() < 0.15:
            lines.append(f"tl.store(out + at + {i + 1} * count, v{i}, {mask})")
    lines.append(f"tl.store(out + at, {values[-1]}, {mask})")
    block = draw.choice([128, 256, 512])
    if draw.random() < 0.3:
        inner = [f"    {line}" for line in [f"at = start + tl.arange(0, {block})", *lines]]
        lines = [f"for start in range(0, count, {block}):", *inner]
    else:
        lines.insert(0, f"at = tl.program_id(0) * {block} + tl.arange(0, {block})")
    return "\n    ".join([f"@triton.jit\ndef {name}(out, data, count, scale):", *lines]) + "\n"


def cuda_kernel(name: str, draw: random.Random) -> str:
    values = ["a", "b", "c"]
    lines = ["float a = data[at], b = data[at + count], c = data[at + 2 * count];"]
    for i in range(draw.randint(4, 12)):
        formula = draw.choice(SHAPES + CUDA_SHAPES).format(values[-1], draw.choice(values))
        lines.append(f"float v{i} = {formula.replace('.0', '.0f').replace('0.7', '0.7f')};")
        if draw.random() < 0.2:
            effect = draw.choice([f"out[at + {i + 1} * count] = v{i}", f"v{i} += {values[-1]}"])
            lines.append(f"if ({draw.choice(values)} > scale) {effect};")
        values.append(f"v{i}")
    start = draw.choice(
        ["int at = threadIdx.x;", "for (int at = threadIdx.x; at < count; at += 64)"]
    )
    return f"""__global__ void {name}(float* out, const float* data, int count, float scale) {{
      {start} {{ {" ".join(lines)} out[at] = {values[-1]}; }} }}\n"""


def write_triton(folder: Path, names: list[str], draw: random.Random) -> None:
    header = "import triton\nimport triton.language as tl\n"
    header += "from triton.language.extra import libdevice\n"
    (folder / "formulas.py").write_text(header + "".join(triton_kernel(n, draw) for n in names))
    sys.path.insert(0, str(folder))
    kernels = importlib.import_module("formulas")
    compiler = importlib.import_module("triton.compiler")
    target = importlib.import_module("triton.backends.compiler").GPUTarget("cuda", 90, 32)
    for name in names:
        pointer = draw.choice(["*fp32", "*fp16", "*bf16"])
        types = {"out": pointer, "data": pointer, "count": "i32", "scale": "fp32"}
        aligned = {(i,): [["tt.divisibility", 16]] for i in range(draw.choice([2, 3]))}
        source = compiler.ASTSource(getattr(kernels, name), types, {}, aligned)
        (folder / f"{name}.ptx").write_text(compiler.compile(source, target=target).asm["ptx"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("language", choices=["triton", "cuda"])
    parser.add_argument("seed", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    draw = random.Random(options.seed)
    names = [f"formula{i}" for i in range(options.count)]
    if options.language == "triton":
        write_triton(options.folder, names, draw)
    else:
        (options.folder / "formulas.cu").write_text("".join(cuda_kernel(n, draw) for n in names))


if __name__ == "__main__":
    main()
