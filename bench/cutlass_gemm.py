"""Runs CUTLASS's GEMMs for sm_90a and sm_100a on the CPU, against NumPy and under `--check`.

PYTHONPATH=build/python build/venv/bin/python bench/cutlass_gemm.py build/ptxstep CUTLASS/include

It needs nvcc and no GPU. The wheel nvidia-cutlass has the headers.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from ptxstep._triton.tensor_map import encode_tensor_map

SOURCE = Path(__file__).resolve().parent / "workloads" / "cutlass_gemm.cu"
PTXSTEP, HEADERS = (Path(word).resolve() for word in sys.argv[1:])
SIZES = [(512, 384, 320), (1000, 520, 200)]
BUFFER_AT = {number << 56 | 0xB0F000: name for number, name in enumerate("abd", 1)}


def build(architecture: int) -> None:
    words = ["nvcc", "-std=c++17", "--expt-relaxed-constexpr", "-DNDEBUG", f"-I{HEADERS}"]
    words += [
        f"-DARCH={architecture}",
        f"-gencode=arch=compute_{architecture}a,code=compute_{architecture}a",
    ]
    subprocess.run([*words, "--keep", SOURCE, "-o", "describe"], check=True)


def field_for(word: int) -> dict[str, Any]:
    """A spec's fields must suit the kernel's use of them. Bytes suit all but pointers."""
    if word in BUFFER_AT:
        return {"buffer": BUFFER_AT[word]}
    return {"u8": list(word.to_bytes(8, "little"))} if word else {"buffer": None}


def launch_for(size: tuple[int, int, int]) -> Any:
    printed = subprocess.run(["./describe", *map(str, size)], capture_output=True, check=True)
    *maps, launch = map(json.loads, printed.stdout.splitlines())
    parameters = bytearray.fromhex(launch.pop("parameters"))
    for each in maps:
        layout = {"elem_type": each["type"], "elem_size": 1, "block_size": each["box"]}
        layout |= {"swizzle": each["swizzle"], "fp4_padded": False}
        encoded = encode_tensor_map(layout, each["shape"], [*each["pitches"], 0], None)
        address = each["address"].to_bytes(8, "little")
        # The copies of a map that the kernel uses as a fallback are the same.
        parameters = parameters.replace(address + bytes(120), address + encoded[8:])
    fields = [field_for(word) for word in np.frombuffer(parameters, "u8").tolist()]
    return launch | {"cluster": 2, "args": [{"struct": fields, "align": 128}]}


def run(*options: str) -> tuple[Any, float]:
    words = ["run", "spec.json", "--device", "cpu", "--json", "--force", *options]
    report = json.loads(subprocess.run([PTXSTEP, *words], capture_output=True, check=False).stdout)
    if report["status"] != "ok":
        sys.exit(json.dumps(report, indent=1))
    return report, report["launches"][0]["milliseconds"][0] / 1000


def measure(architecture: int, size: tuple[int, int, int]) -> None:
    m, n, k = size
    random = np.random.default_rng(0)
    a, b = (random.standard_normal((rows, k)).astype(np.float16) for rows in (m, n))
    np.save("a.npy", a)
    np.save("b.npy", b)
    buffers = {"a": {"file": "a.npy"}, "b": {"file": "b.npy"}, "d": {"type": "f32", "count": m * n}}
    spec = {"source": "cutlass_gemm.ptx", "buffers": buffers} | launch_for(size)
    Path("spec.json").write_text(json.dumps(spec))
    _, plain = run("--save", "saved")
    np.testing.assert_allclose(
        np.load("saved/d.npy").reshape(m, n), a.astype(float) @ b.astype(float).T, atol=1e-3
    )
    _, checked = run("--check")
    cells = [f"sm_{architecture}a", "×".join(map(str, size)), f"{plain:.2f} s", f"{checked:.2f} s"]
    print("|", " | ".join(cells), f"| {checked / plain:.0f}× |", flush=True)


def main() -> None:
    print("| target | size | unchecked | with `--check` | ratio |\n|---|---|---|---|---|")
    for architecture in (90, 100):
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            build(architecture)
            for size in SIZES:
                measure(architecture, size)


if __name__ == "__main__":
    main()
