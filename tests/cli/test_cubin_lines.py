"""A cubin's embedded PTX has no `.loc` directives, and gets them back from the line tables."""

import re
import shutil
import subprocess

import pytest
from support.product import buffers

SOURCE = """extern "C" __global__ void other(float* y) { y[1] = 4; }
extern "C" __global__ void k(float* y, const float* x) {
  float sum = 0;
  for (int i = 0; i < x[0]; ++i) {
    sum += x[i] * x[i + 1];
  }
  y[threadIdx.x] = sum;
  __syncthreads();
  y[threadIdx.x + 8] = __expf(y[0]);
}
"""


def lines_of_accesses(ptx):
    """The source line of each global load and store, by its line in the PTX."""
    found, line = {}, None
    for number, text in enumerate(ptx.splitlines()):
        if location := re.match(r"\s*\.loc\s+\d+\s+(\d+)", text):
            line = int(location[1])
        elif re.match(r"\s*(ld|st)\.global", text):
            found[number] = line
    return found


@pytest.fixture
def compiled(ptxstep):
    if not shutil.which("nvcc"):
        pytest.skip("there is no nvcc")
    ptxstep.write("k.cu", SOURCE)
    for command in (
        ["nvcc", "-ptx", "-lineinfo", "-arch=sm_90", "k.cu"],
        ["ptxas", "-lineinfo", "-arch=sm_90", "k.ptx", "-o", "k.cubin"],
    ):
        subprocess.run(command, cwd=ptxstep.folder, check=True)
    memory = {name: {"type": "f32", "count": 8, "fill": 1} for name in "xy"}
    spec = {"source": "k.cubin", "kernel": "k", "grid": [1], "block": [1], "buffers": memory}
    return ptxstep.write("k.json", spec | {"args": buffers("y", "x")})


def test_each_access_has_the_line_that_the_compiler_gave_it(ptxstep, compiled):
    finding = ptxstep.finding("run", compiled, "--check", "--device", "cpu", "-o", "s")
    assert (finding["kind"], finding["line"]) == ("out-of-bounds", 9)
    assert finding["file"].endswith("k.cu")
    restored = lines_of_accesses(ptxstep("show", "s", "--code", "ptx").stdout)
    assert restored == lines_of_accesses((ptxstep.folder / "k.ptx").read_text())
