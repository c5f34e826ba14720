"""`--check` finds the same on any number of cores."""

import pytest
from support.product import buffers

BLOCKS = 512
BLOCK = 32

# Each body has `i`, the thread's number, and `last`, the last thread's.
BODIES = {
    "clean": ("y[i] = x[i] + 1;", []),
    "in place": ("y[i] = y[i] + x[i];", []),
    "neighbouring bytes": ("if (threadIdx.x == 0) ((char*)y)[blockIdx.x] = 1;", []),
    "one value from every block": ("if (threadIdx.x == 0) y[0] = 1;", []),
    "first and last store": ("if (i == 0 || i == last) y[0] = i;", ["race"]),
    "read before the store": ("if (i == 0) z[0] = y[0]; if (i == last) y[0] = 1;", ["race"]),
    "store before the read": ("if (i == 0) y[0] = 1; if (i == last) z[0] = y[0];", ["race"]),
    "a byte of a word": ("if (i == 0) y[0] = 1; if (i == last) ((char*)y)[3] = 7;", ["race"]),
    "overrun": ("y[i + 40] = 1;", ["out-of-bounds"]),
    "unwritten": ("y[i] = i % 1000 == 999 ? z[i] : 0;", ["uninitialized"]),
    "nan": ("y[i] = i % 5000 == 4999 ? sqrtf(-x[i]) : 0;", ["nan"]),
}


def spec_of(ptxstep, *bodies):
    kernels = [
        f"""__global__ void k{number}(float* y, const float* x, float* z) {{
          const int i = blockIdx.x * blockDim.x + threadIdx.x, last = gridDim.x * blockDim.x - 1;
          {body}
        }}"""
        for number, body in enumerate(bodies)
    ]
    array = {"type": "f32", "count": BLOCKS * BLOCK}
    shape = {"grid": BLOCKS, "block": BLOCK, "args": buffers("y", "x", "z")}
    return ptxstep.spec(
        "\n".join(kernels),
        buffers={"y": array | {"fill": 0}, "x": array | {"fill": 2}, "z": array},
        launches=[{"kernel": f"k{number}"} | shape for number in range(len(bodies))],
    )


def findings_on_any_cores(ptxstep, spec):
    found = [
        ptxstep.json("run", spec, "--check", "--threads", threads, status=(0, 1))["findings"]
        for threads in (1, 2, 7)
    ]
    assert found[1:] == [found[0]] * 2
    return found[0]


@pytest.mark.parametrize(("body", "kinds"), BODIES.values(), ids=BODIES)
def test_findings_do_not_depend_on_the_cores(ptxstep, body, kinds):
    found = findings_on_any_cores(ptxstep, spec_of(ptxstep, body))
    assert [finding["kind"] for finding in found] == kinds


@pytest.mark.parametrize(("skipped", "indices"), [(-1, []), (9000, [9000])])
def test_what_any_core_wrote_is_written_to_the_next_launch(ptxstep, skipped, indices):
    spec = spec_of(ptxstep, f"if (i != {skipped}) z[i] = 1;", "y[i] = z[i];")
    assert [finding["index"] for finding in findings_on_any_cores(ptxstep, spec)] == indices
