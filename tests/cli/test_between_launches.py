"""What one launch can do to another: overlap it, or leave it memory from malloc."""

import pytest
from support.checking import assert_clean, the_finding, zeros
from support.product import ROOT, buffers, verdicts

SOURCE = """
#define KERNEL(name) extern "C" __global__ void name(int* to, int* from)
KERNEL(copy) { to[threadIdx.x] = from[threadIdx.x] + 1; }
KERNEL(read_and_drop) {
  int value;
  asm volatile("ld.global.b32 %0, [%1];" : "=r"(value) : "l"(from + threadIdx.x));
  to[threadIdx.x] = 1;
}
KERNEL(count) { atomicAdd(to, from[threadIdx.x]); }
KERNEL(trigger_then_copy) {
  cudaTriggerProgrammaticLaunchCompletion();
  to[threadIdx.x] = from[threadIdx.x] + 1;
}
KERNEL(wait_then_copy) {
  if (threadIdx.x == 0) cudaGridDependencySynchronize();
  __syncthreads();
  to[threadIdx.x] = from[threadIdx.x] + 1;
}
KERNEL(wait_then_copy_cached) {
  cudaGridDependencySynchronize();
  to[threadIdx.x] = __ldg(from + threadIdx.x);
}
KERNEL(trigger_then_wait) {
  cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
}
"""

HEAP_SOURCE = """
extern "C" __global__ void make(int** row, int bytes) {
  *row = static_cast<int*>(malloc(bytes));
  **row = 42;
}
extern "C" __global__ void take(int** row, int* out) {
  *out = **row;
  free(*row);
}
"""


@pytest.fixture(scope="module")
def compile_cache():
    return ROOT / "build" / "check-cache"


def launch(kernel, names, **order):
    return {"kernel": kernel, "grid": 1, "block": 64, "args": buffers(*names), **order}


def early(kernel, names):
    return launch(kernel, names, programmatic=True)


def run_of(ptxstep, launches):
    declared = {name: zeros("i32", 64) for name in "abc"}
    return ["run", ptxstep.spec(SOURCE, buffers=declared, launches=launches)]


RACES = {
    "streams": (
        [launch("copy", "ba", stream=1), launch("copy", "cb", stream=2)],
        "different streams",
    ),
    "write after read": (
        [launch("copy", "ba", stream=1), launch("copy", "ac", stream=2)],
        "this write of a[0] races with the read by launch 0 (copy)",
    ),
    "no wait": ([launch("copy", "ba"), early("copy", "cb")], "has not yet run griddepcontrol.wait"),
    "early write": ([launch("trigger_then_copy", "ba"), early("copy", "ac")], "this write of a[0]"),
    "cached": ([launch("copy", "ba"), early("wait_then_copy_cached", "cb")], "non-coherent"),
    "two back": (
        [launch("copy", "ba"), early("trigger_then_wait", "cc"), early("copy", "cb")],
        "by launch 0",
    ),
}
CONTROLS = {
    "one stream": [launch("copy", "ba", stream=1), launch("copy", "cb", stream=1)],
    "event": [launch("copy", "ba", stream=1), launch("copy", "cb", stream=2, after=0)],
    "default stream": [
        launch("copy", "ba", stream=1),
        launch("copy", "cc"),
        launch("copy", "cb", stream=2),
    ],
    "shared input": [launch("copy", "ba", stream=1), launch("copy", "ca", stream=2)],
    "atomics": [launch("count", "ba", stream=1), launch("count", "ba", stream=2)],
    "one waits for its block": [launch("trigger_then_copy", "ba"), early("wait_then_copy", "cb")],
    "unused later": [launch("copy", "ba", stream=1), launch("read_and_drop", "cb", stream=2)],
    "unused earlier": [launch("read_and_drop", "cb", stream=1), launch("copy", "ba", stream=2)],
    "reads have ended": [launch("copy", "ba"), early("copy", "ac")],
}


@pytest.mark.parametrize("name", RACES)
def test_launches_that_race(ptxstep, name):
    launches, words = RACES[name]
    finding = the_finding(ptxstep, *run_of(ptxstep, launches))
    assert (finding["kind"], finding["launch"]) == ("race", len(launches) - 1)
    assert words in finding["message"]


@pytest.mark.parametrize("name", CONTROLS)
def test_launches_that_do_not_race(ptxstep, name):
    assert_clean(ptxstep, *run_of(ptxstep, CONTROLS[name]), "--repeat", 2)


@pytest.mark.parametrize("name", ["streams", "no wait"])
def test_a_snapshot_keeps_the_order_of_its_launches(ptxstep, name):
    launches, words = RACES[name]
    ptxstep(*run_of(ptxstep, launches), "-o", "s")
    assert words in the_finding(ptxstep, "replay", "s")["message"]


def test_a_launch_cannot_wait_for_a_later_one(ptxstep):
    message = ptxstep.error(*run_of(ptxstep, [launch("copy", "ba", after=[0])]))
    assert "after" in message
    assert "only for earlier launches" in message


def heap_spec(ptxstep, size, takes=1, **fields):
    make = {"kernel": "make", "args": [{"buffer": "row"}, {"i32": size}]}
    take = {"kernel": "take", "args": buffers("row", "out")}
    launches = [each | {"grid": 1, "block": 1} for each in [make] + [take] * takes]
    declared = {"row": zeros("u64", 1), "out": zeros("i32", 1)}
    return ptxstep.spec(HEAP_SOURCE, buffers=declared, launches=launches, **fields)


def test_memory_from_malloc_lasts_until_it_is_freed(ptxstep):
    assert ptxstep.outputs("run", heap_spec(ptxstep, 64), "--check", "-o", "s")["out"] == [42]
    assert verdicts(ptxstep.json("replay", "s", "--launch", 1)) == ["same"]
    fault = ptxstep.finding("run", heap_spec(ptxstep, 64, takes=2))
    assert (fault["kind"], fault["launch"]) == ("out-of-bounds", 2)


def test_what_malloc_left_unwritten_stays_so_for_later_launches(ptxstep):
    spec = heap_spec(ptxstep, 64)
    ptxstep.write("k.cu", HEAP_SOURCE.replace("*out = **row", "*out = (*row)[1]"))
    ptxstep("run", spec, "-o", "s")
    finding = the_finding(ptxstep, "run", spec)
    assert (finding["kind"], finding["launch"]) == ("uninitialized", 1)
    assert the_finding(ptxstep, "replay", "s")["kind"] == "uninitialized"
    assert "unwritten cannot be found" in ptxstep("replay", "s", "--check", "--launch", 1).stdout


def test_the_heap_has_a_gpus_size_unless_the_spec_raises_it(ptxstep):
    assert ptxstep.finding("run", heap_spec(ptxstep, 9 << 20))["line"] == 4
    assert ptxstep.outputs("run", heap_spec(ptxstep, 9 << 20, heap_bytes=16 << 20))["out"] == [42]


def test_the_debugger_runs_backwards_in_a_launch_that_inherits_a_heap(ptxstep):
    commands = ["-ex", "break take", "-ex", "run", "-ex", "stepi 3", "-ex", "reverse-stepi 2"]
    words = ["debug", heap_spec(ptxstep, 64), "--launch", 1, "--batch", *commands]
    assert "42" in ptxstep(*words, "-ex", "continue", "-ex", "print out[0]").stdout
