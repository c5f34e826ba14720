"""`step` on two builds. Each runs on both devices, since the GPU's compiler sees the tracing."""

import numpy as np
import pytest
from support.checking import line_of
from support.product import assert_has, buffers
from support.stepping import BUILDS, assert_blames, divergence, notes, record, step

pytestmark = pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])

CONTRACTED = [777.7, 1e7, float(np.float32(777.7) * np.float32(1e7))]


def two_builds(ptxstep, device, kernel, grid, block, *change, **others):
    record(ptxstep, BUILDS, kernel, grid, block, **others)
    ptxstep("replay", "a", "-o", "b", *change, status=(0, 1))
    return "a", "b", "--device", device


def test_contraction_that_makes_a_nan_is_allowed(ptxstep, device):
    words = two_builds(
        ptxstep, device, "contraction", 1, 1, "--option=--fmad=false", inputs=CONTRACTED
    )
    finding = divergence(ptxstep, *words)
    assert_blames(finding, BUILDS, "contraction", "fused-multiply-add", buffer="out", index=0)
    x, s, m = (float(np.float32(value)) for value in CONTRACTED)
    assert [float(side["result"]) for side in finding["sides"]] == pytest.approx([x * s - m, 0])
    fused_bits = int(np.float32(x * s - m).view(np.uint32))
    assert [int(side["bits"], 16) for side in finding["sides"]] == [fused_bits, 0]
    assert finding["ulp"] == fused_bits
    assert any(each["instruction"].startswith("mul") for each in finding["steps"])

    assert step(ptxstep, *words, "--unexplained", status=0)["launches"][0]["verdict"] == "explained"
    ptxstep("replay", "b", "-o", "c")
    assert step(ptxstep, "b", "c", status=0)["findings"] == []


@pytest.mark.sampled
@pytest.mark.parametrize("option", ["--fmad=false", "-G"])
def test_the_first_sum_that_fusing_changes_is_found(ptxstep, device, option):
    words = two_builds(ptxstep, device, "dot", 1, 32, f"--option={option}")
    finding = divergence(ptxstep, *words)
    assert_blames(finding, BUILDS, "dot", "fused-multiply-add")
    values = np.float32(ptxstep.values("a", "in"))
    total = np.float32(0)
    for x, y in zip(values[finding["thread"][0] :], values[:100:2], strict=False):
        results = [np.float32(float(x) * float(y) + float(total)), x * y + total]
        if results[0] != results[1]:
            break
        total = results[0]
    assert [np.float32(side["result"]) for side in finding["sides"]] == results


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("kernel", "grid", "block", "change", "cause", "place"),
    [
        ("tiny", 1, 32, "--option=--ftz=true", "flush-to-zero", {}),
        ("sine", 1, 32, "-DWRONG=1", "approximate", {}),
        ("reduce", 4, 64, "-DWRONG=1", "code", {"block": [2, 0, 0], "thread": [37, 0, 0]}),
        ("relay", 4, 1, "-DWRONG=1", "code", {"block": [1, 0, 0], "index": 0}),
        ("bound", 1, 32, "-DWRONG=1", "control-flow", {"thread": [20, 0, 0]}),
        ("rounds", 1, 32, "-DWRONG=1", "control-flow", {}),
        ("neighbour", 1, 32, "-DWRONG=1", "code", {"thread": [1, 0, 0]}),
        ("calls", 1, 32, "-DWRONG=1", "code", {}),
        ("variable", 1, 32, "-DWRONG=1", "code", {"buffer": "totals"}),
        ("wild", 1, 32, "-DWRONG=1", "code", {"thread": [9, 0, 0]}),
    ],
)
def test_the_cause_is_named_and_not_a_symptom(
    ptxstep, device, kernel, grid, block, change, cause, place
):
    words = two_builds(ptxstep, device, kernel, grid, block, change)
    assert_blames(divergence(ptxstep, *words), BUILDS, kernel, cause, **place)


def test_a_change_is_found_beyond_rounding(ptxstep, device):
    words = two_builds(ptxstep, device, "dot", 1, 32, "--option=--fmad=false", "-DWRONG=1")
    assert divergence(ptxstep, *words)["cause"] == "fused-multiply-add"
    finding = divergence(ptxstep, *words, "--unexplained")
    assert_blames(finding, BUILDS, "after the dot", "code", thread=[30, 0, 0])


def test_a_grid_that_differs_is_the_hosts_choice(ptxstep, device):
    for name, grid in (("four", 4), ("six", 6), ("again", 4)):
        record(ptxstep, BUILDS, "hashed", grid, 256, name=name)
    finding = divergence(ptxstep, "four", "six", "--device", device)
    assert_blames(finding, BUILDS, "hashed", "shape", index=1024, block=[0, 0, 0])
    assert_has(finding["other"], block=[4, 0, 0], thread=[0, 0, 0])
    assert step(ptxstep, "four", "again", status=0)["findings"] == []


def test_inputs_that_differ_are_found_at_their_load(ptxstep, device):
    for name, last in (("a", 1), ("b", 2)):
        record(ptxstep, BUILDS, "tiny", 1, 3, name=name, inputs=[1, 1, last])
    finding = divergence(ptxstep, "a", "b", "--device", device)
    assert_has(finding, cause="inputs", thread=[2, 0, 0], line=line_of(BUILDS, "tiny") - 1)
    assert finding["sides"][0]["operands"] == ["&in[2]"]


def test_stored_traces_are_enough(ptxstep, device):
    record(ptxstep, BUILDS, "reduce", 4, 64, name="plain")
    ptxstep("replay", "plain", "--trace", "-o", "a")
    ptxstep("replay", "plain", "--trace", "-o", "b", "-DWRONG=1", status=1)
    report = step(ptxstep, "a", "b", "--device", "gpu:99")
    assert_blames(report["findings"][0], BUILDS, "reduce", "code", thread=[37, 0, 0])
    assert "the stores of 1 thread in 1 block differ" in notes(report)


@pytest.mark.parametrize(("opcode", "value"), [("mul", 1 / 3), ("div.full", 3)])
def test_tracing_keeps_a_pair_fused_across_other_steps(ptxstep, device, opcode, value):
    source = f"""extern "C" __global__ void k(float* x) {{
      float term; asm volatile("{opcode}.f32 %0, %1, %2;" : "=f"(term) : "f"(x[0]), "f"(x[1]));
      asm volatile("st.f32 [%0], %1;" : : "l"(x + 2), "f"(x[0]));
      asm("sub.f32 %0, %1, 1.0;" : "=f"(x[3]) : "f"(term)); }}"""
    declared = {"x": {"type": "f32", "values": [3, value, 0, 0]}}
    ptxstep("run", ptxstep.spec(source, kernel="k", buffers=declared, args=buffers("x")), "-o", "a")
    ptxstep("replay", "a", "--option=--fmad=false", "-o", "b", status=1)
    report = step(ptxstep, "a", "b", "--device", device)
    assert_has(report["findings"][0], cause="fused-multiply-add", line=4)
    assert "tracing changes" not in notes(report)


def test_half_precision_is_traced_unfused_if_it_was_built_so(ptxstep, device):
    source = """#include <cuda_fp16.h>
    extern "C" __global__ void k(__half* x) { x[1] = x[0] * x[0] - __half(1); }"""
    x = 1 + 2**-6 + 2**-10
    declared = {"x": {"type": "f16", "values": [x, 0]}}
    ptxstep("run", ptxstep.spec(source, kernel="k", buffers=declared, args=buffers("x")), "-o", "a")
    ptxstep("replay", "a", "--option=--fmad=false", "-o", "b", status=1)
    report = step(ptxstep, "a", "b", "--device", device)
    assert_has(report["findings"][0], cause="fused-multiply-add", line=2)
    results = [np.float16(side["result"]) for side in report["findings"][0]["sides"]]
    assert results == [np.float16(x * x - 1), np.float16(x * x) - np.float16(1)]
    assert "tracing changes" not in notes(report)
