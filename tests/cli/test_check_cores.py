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


@pytest.mark.sampled
@pytest.mark.parametrize(("body", "kinds"), BODIES.values(), ids=BODIES)
def test_findings_do_not_depend_on_the_cores(ptxstep, body, kinds):
    found = findings_on_any_cores(ptxstep, spec_of(ptxstep, body))
    assert [finding["kind"] for finding in found] == kinds


@pytest.mark.sampled
@pytest.mark.parametrize(("skipped", "indices"), [(-1, []), (9000, [9000])])
def test_what_any_core_wrote_is_written_to_the_next_launch(ptxstep, skipped, indices):
    spec = spec_of(ptxstep, f"if (i != {skipped}) z[i] = 1;", "y[i] = z[i];")
    assert [finding["index"] for finding in findings_on_any_cores(ptxstep, spec)] == indices


def two_launches(ptxstep, source, memory, blocks):
    """`init` writes a part of the first buffer, and `k` takes them all."""
    first, *_ = memory
    launches = [
        {"kernel": "init", "grid": 1, "block": BLOCK, "args": buffers(first)},
        {"kernel": "k", "grid": blocks, "block": BLOCK, "args": buffers(*memory)},
    ]
    return ptxstep.spec(source, buffers=memory, launches=launches)


@pytest.mark.heavy
def test_what_one_block_computes_with_is_no_padding_to_another(ptxstep):
    source = """__global__ void init(float2* z) { z[threadIdx.x].x = 1; }
    __global__ void k(const float2* z, float2* y, float* w) {
      float sum = 0;
      for (int j = 0; j < 20000; ++j) sum += w[j & 31];
      const float2 v = z[threadIdx.x];
      if (blockIdx.x == 0) w[32 + threadIdx.x] = sum < 0 ? v.y * sum : v.x;
      else y[threadIdx.x] = v;
      w[64 + blockIdx.x * 32 + threadIdx.x] = sum;
    }"""
    array = {"type": "f32", "count": 128}
    memory = {"z": array, "y": array | {"fill": 0}, "w": array | {"fill": 1}}
    found = findings_on_any_cores(ptxstep, two_launches(ptxstep, source, memory, 2))
    assert [finding["kind"] for finding in found] == ["uninitialized"]


@pytest.mark.heavy
def test_a_partly_unwritten_tile_that_every_block_loads_stays_as_it_is(ptxstep):
    source = """#include <mma.h>
    using namespace nvcuda::wmma;
    __global__ void init(half* a) { for (int i = threadIdx.x; i < 128; i += 32) a[i] = 1.f; }
    __global__ void k(half* a, float* y) {
      fragment<matrix_a, 16, 16, 16, half, row_major> tile;
      load_matrix_sync(tile, a, 16);
      y[blockIdx.x * 32 + threadIdx.x] = tile.x[0];
      if (blockIdx.x == 0) a[256 + threadIdx.x] = 2.f;
    }"""
    memory = {"a": {"type": "f16", "count": 288}, "y": {"type": "f32", "count": BLOCKS * BLOCK}}
    ptxstep("run", two_launches(ptxstep, source, memory, BLOCKS), "-o", "s")
    for _ in range(3):
        assert ptxstep.json("replay", "s", "--check", "--threads", 4)["findings"] == []
