"""`step` between a GPU and the CPU."""

import os
import shutil

import pytest
from support.checking import line_of
from support.library import mathematics
from support.library.specs import LIBRARY_SPECS, run_library_spec
from support.nvcc import nvcc
from support.product import FIXTURES, assert_has, buffers
from support.stepping import DEVICES, assert_blames, divergence, miscompiled, notes, record, step

pytestmark = pytest.mark.gpu


def keep_as_fixture(ptxstep, snapshot, name):
    """With PTXSTEP_RECORD_TRACES naming a folder, these tests record tests/fixtures/traces."""
    if folder := os.environ.get("PTXSTEP_RECORD_TRACES"):
        shutil.copytree(ptxstep.folder / snapshot, f"{folder}/{name}")


def keep_trace(ptxstep, name):
    ptxstep("replay", "a", "--trace", "-o", "traced", status=(0, 1))
    keep_as_fixture(ptxstep, "traced", name)


@pytest.mark.parametrize("kernel", ["exact", "approximate"])
def test_code_that_the_cpu_models_does_not_diverge(ptxstep, kernel):
    record(ptxstep, DEVICES, kernel, 4, 64)
    keep_trace(ptxstep, kernel)
    assert step(ptxstep, "a", "--device", "gpu", "--against", "cpu", status=0)["findings"] == []


@pytest.mark.parametrize(
    ("kernel", "grid", "cause"),
    [
        ("twice_inverted", 4, "approximate"),
        ("atomics", 16, "atomics"),
        ("tickets", 16, "atomics"),
        ("race", 4, "race"),
        ("timing", 1, "unspecified"),
    ],
)
def test_each_difference_gets_its_class(ptxstep, kernel, grid, cause):
    record(ptxstep, DEVICES, kernel, grid, 64)
    keep_trace(ptxstep, kernel.replace("_", "-"))
    assert_blames(divergence(ptxstep, "a"), DEVICES, kernel, cause)
    step(ptxstep, "a", "--unexplained", status=1 if kernel == "race" else 0)


def test_a_store_that_races_with_atomics_is_not_excused_by_their_order(ptxstep):
    record(ptxstep, DEVICES, "cleared_late", 16, 64)
    keep_trace(ptxstep, "cleared-late")
    assert divergence(ptxstep, "a")["cause"] == "race"


@pytest.mark.alone
def test_unwritten_shared_memory_is_named(ptxstep):
    # A kernel's first launch loads it, which may clear what `dirty` left.
    launches = [
        {"kernel": kernel, "grid": grid, "block": 64, "args": buffers("out", "in")}
        for kernel, grid in (("unwritten", 1), ("dirty", 1024), ("unwritten", 1))
    ]
    declared = {name: {"type": "f32", "count": 64, "fill": 1} for name in ("out", "in")}
    spec = {"source": str(DEVICES), "buffers": declared, "launches": launches}
    ptxstep("run", ptxstep.write("spec.json", spec), "-o", "a")
    keep_as_fixture(ptxstep, "a", "unwritten")
    assert_blames(divergence(ptxstep, "a"), DEVICES, "unwritten", "unwritten")


@pytest.mark.parametrize(
    ("kernel", "kind", "block", "thread"),
    [("wild", "out-of-bounds", 2, 9), ("misaligned", "misaligned", 1, 40)],
)
def test_a_trace_survives_a_fault(ptxstep, kernel, kind, block, thread):
    record(ptxstep, DEVICES, kernel, 4, 64, status=1)
    finding = ptxstep.finding("replay", "a", "--trace", "-o", "traced")
    keep_as_fixture(ptxstep, "traced", kernel)
    place = {"line": line_of(DEVICES, kernel), "block": [block, 0, 0], "thread": [thread, 0, 0]}
    assert_has(finding, kind=kind, **place)
    assert_has(step(ptxstep, "a")["findings"][0], kind=kind, **place)


def test_a_fault_on_the_gpu_alone_is_followed_to_its_cause(ptxstep):
    record(ptxstep, DEVICES, "wild_on_gpu", 4, 64, status=1)
    keep_trace(ptxstep, "wild-on-gpu")
    cause, fault = step(ptxstep, "a")["findings"]
    assert_blames(cause, DEVICES, "now", "unspecified", thread=[9, 0, 0])
    assert_has(fault, line=line_of(DEVICES, "wild on a GPU"), block=[2, 0, 0], thread=[9, 0, 0])


def test_a_wrong_instruction_is_found_beyond_an_approximate_one(ptxstep):
    record(ptxstep, DEVICES, "twice_inverted", 4, 64)
    wrong = miscompiled(ptxstep, "a", "0f40A00000", "0f40A00010", "--trace")
    keep_as_fixture(ptxstep, wrong, "wrong-after-approximate")
    finding = divergence(ptxstep, wrong, "--device", "cpu", "--unexplained")
    assert_blames(finding, DEVICES, "beyond", "unexplained")


def test_a_binary_that_disagrees_with_its_ptx_is_found_though_tracing_hides_it(ptxstep):
    record(ptxstep, DEVICES, "magnitude", 1, 32, inputs=list(range(-16, 16)))
    assert step(ptxstep, "a", status=0)["findings"] == []
    wrong = miscompiled(ptxstep, "a", "abs.f32", "mov.f32")
    keep_as_fixture(ptxstep, wrong, "lost-abs")
    report = step(ptxstep, wrong)
    assert_has(report["findings"][0], cause="unexplained", line=line_of(DEVICES, "magnitude"))
    assert "as if the abs.f32" in report["findings"][0]["message"]
    assert_has(report["findings"][1], kind="difference", index=0, count=10)
    assert "tracing changes the result on gpu" in notes(report)
    assert "a fresh build of the PTX agrees with cpu" in notes(report)


def test_tracing_that_changes_the_result_is_made_lighter(ptxstep):
    record(ptxstep, DEVICES, "light", 1, 64)
    keep_trace(ptxstep, "light")
    report = step(ptxstep, "a")
    assert_blames(report["findings"][0], DEVICES, "light", "fused-multiply-add")
    assert "only accesses to memory were traced" in notes(report)


def test_fusing_that_any_tracing_prevents_is_not_blamed_on_the_compiler(ptxstep):
    record(ptxstep, DEVICES, "fused_from_afar", 1, 64)
    keep_as_fixture(ptxstep, "a", "fused-from-afar")
    assert divergence(ptxstep, "a")["cause"] == "fused-multiply-add"


def test_code_with_no_ptx_gets_the_store(ptxstep):
    nvcc(DEVICES, "-cubin", "-arch=native", "-o", ptxstep.folder / "k.cubin")
    record(ptxstep, "k.cubin", "timing", 1, 64)
    keep_as_fixture(ptxstep, "a", "no-ptx")
    report = step(ptxstep, "a")
    assert_has(report["findings"][0], kind="divergence", buffer="out")


def test_the_math_library_holds_nothing_unexplained(ptxstep):
    run_library_spec(ptxstep, mathematics.write_spec(ptxstep), "-o", "a")
    assert_traces_and_blames_no_compiler(ptxstep, "a")


def assert_traces_and_blames_no_compiler(ptxstep, snapshot):
    report = ptxstep.json("replay", snapshot, "--trace", "-o", "traced", status=(0, 1))
    refusals = [line for line in notes(report).splitlines() if "no trace was stored" in line]
    assert all(".reg parameters" in line for line in refusals)
    report = step(ptxstep, snapshot, "--unexplained", status=(0, 2))
    assert report["findings"] == []
    assert all("were not checked" in problem for problem in report.get("problems", []))


@pytest.mark.parametrize(
    "name", sorted(p.name for p in (FIXTURES / "triton").iterdir() if p.is_dir())
)
def test_tritons_kernels_hold_nothing_unexplained(ptxstep, name):
    assert_traces_and_blames_no_compiler(ptxstep, FIXTURES / "triton" / name)


@pytest.mark.parametrize("write_spec", LIBRARY_SPECS)
def test_librarys_kernels_hold_nothing_unexplained(ptxstep, write_spec):
    run_library_spec(ptxstep, write_spec(ptxstep)[0], "-o", "a")
    assert_traces_and_blames_no_compiler(ptxstep, "a")
