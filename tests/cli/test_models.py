"""`--model` decides the CPU's sizes and limits, and source compiles as users have it."""

import shutil

import pytest
from support.checking import zeros
from support.product import ROOT, buffers, verdicts

SOURCE = """
extern "C" __global__ void describe(int* out) {
  asm("mov.u32 %0, %%nsmid;" : "=r"(out[0]));
  out[1] = __CUDA_ARCH__;
}
"""

PROGRAM = """
#include <iostream>
#include <vector>
#include "scale.h"
template <typename T> __global__ void scale(T* x) { x[threadIdx.x] *= FACTOR * base; }
int main() {
  std::vector<float> x(4);
  scale<<<1, 4>>>(x.data());
  std::cout << x[0];
}
"""


@pytest.fixture(scope="module")
def compile_cache():
    return ROOT / "build" / "check-cache"


def run_of(ptxstep, **fields):
    spec = ptxstep.spec(SOURCE, buffers={"out": zeros("i32", 2)}, args=buffers("out"), **fields)
    return ["run", spec]


@pytest.mark.parametrize(
    ("model", "wanted"), [("sm_70", [80, 750]), ("A100", [108, 800]), ("sm_120a", [170, 1200])]
)
def test_a_model_has_its_gpus_multiprocessors_and_its_snapshot_keeps_it(ptxstep, model, wanted):
    assert list(ptxstep.outputs(*run_of(ptxstep), "--model", model, "-o", "s")["out"]) == wanted
    assert verdicts(ptxstep.json("replay", "s", "-o", "again")) == ["same"]
    assert verdicts(ptxstep.json("replay", "again")) == ["same"]


@pytest.mark.parametrize(
    ("model", "kib"), [("sm_75", 64), ("sm_80", 163), ("sm_89", 99), ("sm_90", 227)]
)
def test_a_block_has_no_more_shared_memory_than_on_its_gpu(ptxstep, model, kib):
    ptxstep(*run_of(ptxstep, shared_bytes=kib * 1024), "--model", model)
    message = ptxstep.error(*run_of(ptxstep, shared_bytes=kib * 1024 + 16), "--model", model)
    assert f"shared memory exceed a block's {kib}" in message


def test_what_a_model_could_not_launch_is_refused(ptxstep):
    assert "no clusters" in ptxstep.error(*run_of(ptxstep, grid=2, cluster=2), "--model", "sm_80")
    for target, model in (("sm_90", "sm_80"), ("sm_90a", "sm_100"), ("sm_100f", "sm_120")):
        message = ptxstep.error(*run_of(ptxstep, options=[f"-arch={target}"]), "--model", model)
        assert f"is for {target}, which {model} cannot run" in message
    assert "expected one of sm_70," in ptxstep.error(*run_of(ptxstep), "--model", "sm_85")
    assert "for the CPU" in ptxstep.error(*run_of(ptxstep), "--model", "sm_80", "--device", "gpu")


@pytest.mark.skipif(shutil.which("nvcc") is None, reason="there is no nvcc")
def test_a_whole_program_compiles(ptxstep):
    ptxstep.write("scale.h", "constexpr int base = 2;")
    x = {"x": {"type": "i32", "values": [1, 2]}}
    spec = ptxstep.spec(PROGRAM, kernel="scale<int>", block=2, buffers=x, args=buffers("x"))
    assert list(ptxstep.outputs("run", spec, "-DFACTOR=3")["x"]) == [6, 12]


@pytest.mark.parametrize(("given_up", "status"), [(40, 0), (48, 1)])
def test_setmaxnreg_waits_for_registers_that_the_block_has(ptxstep, given_up, status):
    """384 threads start with 168 registers each, so two warpgroups can have 232 if one has 40."""
    ptx = f"""
        .version 8.0
        .target sm_90a
        .address_size 64
        .entry roles() .maxntid 384 .minnctapersm 1 {{
          .reg .b32 %t; .reg .pred %gives;
          mov.u32 %t, %tid.x; setp.ge.u32 %gives, %t, 256;
          @%gives setmaxnreg.dec.sync.aligned.u32 {given_up};
          @!%gives setmaxnreg.inc.sync.aligned.u32 232;
          bar.sync 0;
        }}"""
    words = ["run", ptxstep.write("roles.ptx", ptx), "--grid", 1, "--block", 384]
    found = ptxstep.json(*words, status=status)["findings"]
    assert [(each["kind"], each["ptx_line"]) for each in found] == [("barrier", 9)] * status


@pytest.mark.parametrize(
    ("guard", "request_", "words"),
    [
        ("128", "dec.sync.aligned.u32 40", None),
        ("128", "inc.sync.aligned.u32 40", "would lower the warp's registers from 128 to 40"),
        ("128", "dec.sync.aligned.u32 200", "would raise"),
        ("64", "dec.sync.aligned.u32 40", "only 2 of 4 asked for 40"),
    ],
)
def test_setmaxnreg_goes_its_own_way_in_a_whole_warpgroup(ptxstep, guard, request_, words):
    ptx = f"""
        .version 8.0
        .target sm_90a
        .address_size 64
        .entry roles() .maxnreg 128 {{
          .reg .b32 %t; .reg .pred %asks;
          mov.u32 %t, %tid.x; setp.lt.u32 %asks, %t, {guard};
          @%asks setmaxnreg.{request_};
        }}"""
    command = ["run", ptxstep.write("roles.ptx", ptx), "--grid", 2, "--block", 256, "--check"]
    found = ptxstep.json(*command, status=1 if words else 0)["findings"]
    assert [words in each["message"] for each in found] == ([True] if words else [])


HUNGRY = """extern "C" __global__ void BOUNDS hungry(volatile float* x) {
  float held[100];
  _Pragma("unroll") for (int i = 0; i < 100; ++i) held[i] = x[i];
  _Pragma("unroll") for (int i = 0; i < 100; ++i) x[i] = held[99 - i];
}"""


def test_a_block_that_needs_more_registers_than_a_gpu_has_is_refused(ptxstep):
    def run(block):
        fields = {"block": block, "buffers": {"x": zeros("f32", 100)}, "args": buffers("x")}
        return ["run", ptxstep.spec(HUNGRY, **fields)]

    assert "1024 threads can have at most 64" in ptxstep.error(*run(1024), "-DBOUNDS=")
    ptxstep(*run(512), "-DBOUNDS=")
    ptxstep(*run(1024), "-DBOUNDS=__launch_bounds__(1024)")
