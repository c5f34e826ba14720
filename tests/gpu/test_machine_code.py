"""`--check`, faults and `step` on kernels that have no PTX."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest
from support.capture import capture
from support.checking import FAULTS, zeros
from support.nvcc import nvcc
from support.product import FIXTURES, assert_has, buffers
from support.pytorch import capture_torch, line_of

pytestmark = pytest.mark.gpu

KERNELS = FIXTURES / "machine/kernels.cu"
PROGRAMS = Path(__file__).parent / "programs"
BARE = ["-gencode", "arch=compute_90,code=sm_90"]
PLANTED = {
    ("races.cu", 64): [
        *["lost_update", "within_warp", "unset_counter", "neighbouring_bytes", "same_value"],
        *["in_place", "copy_not_awaited"],
    ],
    ("volatile.cu", 64): ["across_warps", "within_warp", "unrolled"],
    ("ordering.cu", 128): [
        *["read_beside_equal_stores", "each_warp_stores_the_same", "one_reader_of_many"],
        *["store_after_arrival", "uneven_loop", "one_barrier_too_many"],
        "early_exit_with_a_store",
    ],
    ("hopper.cu", 128): ["relaxed_after_reads", "product_wait_is_no_barrier"],
    (KERNELS, 128): [
        *["overrun", "shared_race", "global_race", "skipped_barrier", "unwritten_shared"],
        *["copy_not_awaited", "handover", "mbarrier"],
    ],
}
# Machine code does not show what is wrong with these, but their controls must be clean.
BEYOND_MACHINE_CODE = {
    ("races.cu", 64): ["last_block", "narrow_scope"],
    ("volatile.cu", 64): [
        *["no_fence_before_flag", "no_fence_before_count", "stops_once_found", "one_looks_for_all"],
        *["flag_and_value_in_one_word", "flag_read_once_seen", "all_store_the_same"],
    ],
    ("ordering.cu", 128): ["no_fence_before_unlock", "skipped_before_a_reload"],
    ("hopper.cu", 128): [
        *["relaxed_mbarrier", "relaxed_cluster_barrier", "only_reads_awaited", "no_proxy_fence"],
    ],
}


def cubin_of(ptxstep, source):
    nvcc(FAULTS / source, "-cubin", "-arch=sm_90a", "-o", ptxstep.folder / "k.cubin")
    return "k.cubin"


def spec_of(ptxstep, source, launches, block=128, count=256):
    """Each launch, a kernel and the value of its last parameter, gets buffers of its own."""
    spec = {"source": str(source), "buffers": {}, "launches": []}
    for number, (kernel, right) in enumerate(launches):
        names = (f"out{number}", f"scratch{number}")
        spec["buffers"] |= dict(zip(names, (zeros("i32", count), zeros("i32", 2)), strict=True))
        args = [*buffers(*names), {"i32": right}]
        shape = {"grid": max(2, count // 128), "block": block}
        spec["launches"].append({"kernel": kernel, "args": args} | shape)
    return ptxstep.write("spec.json", spec)


def first_kinds(report, launches):
    kinds = dict.fromkeys(launches)
    for finding in reversed(report["findings"]):
        kinds[launches[finding["launch"]]] = finding["kind"]
    return kinds


@pytest.mark.parametrize(("source", "block"), PLANTED, ids=lambda each: str(each).split("/")[-1])
def test_a_bare_cubin_has_the_findings_of_the_cpu(ptxstep, source, block):
    launches = [(kernel, right) for kernel in PLANTED[source, block] for right in (1, 0)]
    launches += [(kernel, 1) for kernel in BEYOND_MACHINE_CODE.get((source, block), [])]
    spec = spec_of(ptxstep, cubin_of(ptxstep, source), launches, block)
    on_gpu = ptxstep.json("run", spec, "--check", "--device", "auto", status=1)
    assert not on_gpu.get("problems")
    assert all(each["pc"] and each["disassembly"] for each in on_gpu["findings"])
    on_cpu = {}
    for launch in launches:
        spec = spec_of(ptxstep, FAULTS / source, [launch], block)
        words = [spec, "--check", "--device", "cpu", "--option=-arch=sm_90a"]
        on_cpu |= first_kinds(ptxstep.json("run", *words, status=(0, 1)), [launch])
    assert first_kinds(on_gpu, launches) == on_cpu


@pytest.mark.parametrize(
    ("source", "kernel", "value", "kind"),
    [
        ("barriers.cu", "other_counts", 0, "barrier"),
        ("overruns.cu", "in_variable", 4, "out-of-bounds"),
        ("overruns.cu", "misaligned", 4, "misaligned"),
    ],
)
def test_other_planted_faults(ptxstep, source, kernel, value, kind):
    words = [cubin_of(ptxstep, source), "--kernel", kernel, "--grid", 1, "--block", 64]
    words += ["--arg", "out=i32[64]", "--arg", f"i32:{value}", "--check"]
    finding = ptxstep.finding("run", *words)
    assert (finding["kind"], "pc" in finding) == (kind, True)


SHARED_EDGE = """
template <typename T>
__device__ void touch(T* out, char* start, int at, int how) {
  T* place = reinterpret_cast<T*>(start + at);
  T* volatile generic = place;
  if (how == 0) *out = *place;
  if (how == 1) *place = *out;
  if (how == 2) *generic = *out;
  if (how == 3) atomicAdd(reinterpret_cast<int*>(place), 1);
}
extern __shared__ char dynamic[];
extern "C" __global__ void bytes(char* out, int at, int how) { touch(out, dynamic, at, how); }
extern "C" __global__ void words(int* out, int at, int how) { touch(out, dynamic, at, how); }
"""


def test_shared_memorys_bounds_hold_whether_the_gpu_or_a_patch_checks_them(ptxstep):
    cubin = cubin_of(ptxstep, ptxstep.folder / ptxstep.write("k.cu", SHARED_EDGE))
    cases = {("bytes", size, size, 1): "out-of-bounds" for size in (100, 128, 384, 65536 + 128)}
    cases |= {("bytes", size, size - 1, 1): None for size in (100, 384)}
    cases |= {("words", 384, 384, how): "out-of-bounds" for how in (0, 2, 3)}
    cases |= {("words", 384, 2, 0): "misaligned", ("words", 384, -4, 1): "out-of-bounds"}
    cases |= {("words", 100, -512, 0): "out-of-bounds", ("words", 384, -2048, 0): "out-of-bounds"}
    found = {}
    for case in cases:
        kernel, size, at, how = case
        args = [{"buffer": zeros("i32", 1)}, {"i32": at}, {"i32": how}]
        spec = {"source": cubin, "kernel": kernel, "grid": 1, "block": 1, "shared_bytes": size}
        words = ["run", ptxstep.write("spec.json", spec | {"args": args}), "--check"]
        found |= first_kinds(ptxstep.json(*words, status=(0, 1)), [case])
    assert found == cases


def test_a_kernel_that_fails_only_under_patches_is_neither_blamed_nor_passed(ptxstep):
    declared = {"out": zeros("i32", 256), "count": zeros("i32", 1)}
    spec = {"source": cubin_of(ptxstep, "subtle.cu"), "kernel": "many_allocations", "grid": 4}
    spec |= {"block": 64, "buffers": declared, "args": [*buffers(*declared), {"i32": 0}]}
    report = ptxstep.json("run", ptxstep.write("spec.json", spec), "--check", status=2)
    assert (report["findings"], report["launches"][0]["verdict"]) == ([], "not-checked")


def test_a_kernel_that_prints_does_so_once(ptxstep):
    text = '__global__ void k(float* x) { printf("%f\\n", *x = sinf(*x + 1e30F)); }'
    cubin = cubin_of(ptxstep, ptxstep.folder / ptxstep.write("k.cu", "#include <cstdio>\n" + text))
    said = ptxstep("run", cubin, "--grid", 1, "--block", 1, "--arg", "x=f32[1]:0", "--check")
    assert said.stdout.splitlines().count("-0.791163") == 1


def test_the_verdict_names_the_checks(ptxstep):
    spec = spec_of(ptxstep, cubin_of(ptxstep, KERNELS), [("fenced_flag", 1)])
    ran, impossible = ptxstep("run", spec, "--check").stdout.split("it does not allow")
    assert "shared-races" in ran
    assert "global-races" in impossible


@pytest.mark.parametrize(
    ("kernel", "kind"), [("wild", "out-of-bounds"), ("misaligned", "misaligned"), ("trap", "trap")]
)
def test_a_fault_has_its_instruction_and_thread(ptxstep, kernel, kind):
    finding = ptxstep.finding("run", spec_of(ptxstep, cubin_of(ptxstep, KERNELS), [(kernel, 0)]))
    assert_has(finding, kind=kind, block=[1, 0, 0], thread=[22, 0, 0])
    (instruction,) = [line for line in finding["disassembly"] if line.startswith(">")]
    assert ("BPT.TRAP" if kind == "trap" else "STG") in instruction


def test_so_has_the_verdict_of_a_capture(ptxstep):
    nvcc(PROGRAMS / "blamed_later.cu", *BARE, "-o", ptxstep.folder / "program")
    said = capture(ptxstep, "./program", "bad", options=["--on", "fault"], status=3)
    assert all(part in said for part in ("offset 0x", "thread (", "store to 0x")), said


@pytest.mark.parametrize("count", [256, 2**23])
def test_step_names_the_first_store_that_differs(ptxstep, count):
    spec = spec_of(ptxstep, cubin_of(ptxstep, KERNELS), [("timed", 1)], count=count)
    ptxstep("run", spec, "-o", "s")
    ptxstep("replay", "s", "--trace", "-o", "traced", status=1)
    live = ptxstep.finding("step", "s", "--device", "gpu", "--against", "gpu")
    stored = ptxstep.finding("step", "s", "traced", "--device", "cpu")
    for finding in (live, stored):
        assert_has(finding, kind="divergence", block=[1, 0, 0], thread=[22, 0, 0], index=150)
    assert live["pc"] == stored["pc"]


CUSTOM_OPERATOR = """
torch.ops.load_library("./operator.so")
for count in (256, 257):
    out = torch.zeros(count, dtype=torch.int32, device="cuda")
    scratch = torch.zeros(128, dtype=torch.int32, device="cuda")
    torch.ops.mine.fill(out, scratch)  # CALL
torch.cuda.synchronize()
"""


def test_an_overrun_inside_pytorchs_pool(ptxstep):
    torch = importlib.util.find_spec("torch") or pytest.skip("there is no torch")
    root = Path(torch.origin).parent
    words = [KERNELS, PROGRAMS / "custom_operator.cc", *BARE, "-shared", "-Xcompiler=-fPIC"]
    words += [f"-I{root}/include", f"-L{root}/lib", "-ltorch_cpu", "-lc10"]
    nvcc(*words, "-o", ptxstep.folder / "operator.so")
    capture_torch(ptxstep, CUSTOM_OPERATOR, "--kernel", "overrun", status=(0, 1))
    findings = ptxstep.json("replay", "s", "--check", "--device", "auto", status=1)["findings"]
    for count, finding in zip((256, 257), findings, strict=True):
        assert_has(finding, kind="out-of-bounds", operator="mine::fill", index=count)
        assert_has(finding["tensor"], name="out", shape=[count])
        assert finding["host"]["line"] == line_of(ptxstep, "# CALL")
    assert "landing in scratch" in findings[0]["message"]
    words = ["compute-sanitizer", "--report-api-errors=no", sys.executable, "program.py"]
    theirs = subprocess.run(words, cwd=ptxstep.folder, capture_output=True, text=True, check=False)
    assert "ERROR SUMMARY: 0 errors" in theirs.stdout
