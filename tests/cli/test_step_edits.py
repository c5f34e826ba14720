"""`step` names the line that was edited, among harmless edits, or else gives the candidates."""

import re

import numpy as np
import pytest
from support.product import assert_has
from support.stepping import divergence, step

ON_CPU = ("--device", "cpu")
FAST = "--option=--use_fast_math"
ARGUMENTS = ("--arg", "y=f32[256]:0", "--arg", "x=f32[256]:random(seed=1,min=0.1,max=2)")

REDUCTION = """#define WIDTH 8
__global__ void k(float* y, const float* x, int n) {
  __shared__ float partial[64];
  const int t = threadIdx.x;
  const float scale = 0.5f;
  float sum = 0;
  for (int j = 0; j < n; ++j)
    sum += x[t / WIDTH * n + j] *
           x[j * n + t % WIDTH];
  partial[t] = sum * scale - x[t];
  __syncthreads();
  for (int half = 32; half > 0; half /= 2) {
    if (t < half) partial[t] += partial[t + half];
    __syncthreads();
  }
  y[t] = partial[0];
}
"""

GELU = """__global__ void k(float* y, const float* x, int n) {
  const float v = x[threadIdx.x];
  y[threadIdx.x] = 0.5f * v * (1 + tanhf(0.7978846f * (v + 0.044715f * v * v * v)));
}
"""


def edited(text, *replacements):
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    return text


def with_harmless_edits(text):
    return "// A remark.\n" + edited(
        text,
        ("sum", "total"),
        ("  const int t = threadIdx.x;\n", ""),
        ("  __shared__", "  const int t = threadIdx.x;\n  __shared__"),
        ("half /= 2", "half >>= 1"),
        ("y[t] = partial[0];", "const float first = partial[0];\n  if (t >= 0) { y[t] = first; }"),
    )


def record(ptxstep, name, code, *options, status=0):
    launch = ("--grid", "1", "--block", "64", *ARGUMENTS, "--arg", "i32:8")
    ptxstep("run", code, *launch, "-o", name, "--force", *ON_CPU, *options, status=status)


def two_sources(ptxstep, a, b, *options, status=0):
    record(ptxstep, "a", ptxstep.write("a.cu", a))
    record(ptxstep, "b", ptxstep.write("b.cu", b), *options, status=status)
    return "a", "b", *ON_CPU


def blamed(report):
    found = [each for each in report["findings"] if each["kind"] == "divergence"]
    return sorted((each["line"], each["cause"]) for each in found)


def as_captured(ptxstep, folder):
    """Records both again from their PTX, which names its source as a file in the folder."""
    for name in "ab":
        ptx = ptxstep("show", name, "--code", "ptx").stdout
        ptx = re.sub(rf'"[^"]*{name}.cu"', f'"{folder}/{name}.cu"', ptx)
        record(ptxstep, f"{name}.captured", ptxstep.write(f"{name}.ptx", ptx))
    return "a.captured", "b.captured", *ON_CPU


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("WIDTH 8", "WIDTH 4", 1, "code"),
        ("0.5f", "0.50001f", 5, "code"),
        ("j < n", "j < n - 1", 7, "control-flow"),
        ("j * n + t % WIDTH", "t % WIDTH * n + j", 9, "code"),
        ("total * scale - x[t]", "x[t] - total * scale", 10, "code"),
        ("x[t];\n  __syncthreads();", "x[t];", 11, "race"),
    ],
)
def test_the_edit_is_named_among_harmless_ones(ptxstep, old, new, line, cause):
    changed = edited(with_harmless_edits(REDUCTION), (old, new))
    report = step(ptxstep, *two_sources(ptxstep, REDUCTION, changed))
    assert blamed(report) == [(line, cause)]
    assert_has(report["findings"][0], source=REDUCTION.splitlines()[line - 1].strip())
    assert "undoing that gives the result of a's source" in report["findings"][0]["message"]


def test_the_fix_of_a_race_is_not_called_other_arithmetic(ptxstep):
    racy = edited(REDUCTION, ("half];\n    __syncthreads();", "half];"))
    racy = edited(racy, ("x[t];\n  __syncthreads();", "x[t];"))
    words = two_sources(ptxstep, racy, REDUCTION)
    assert {cause for _, cause in blamed(step(ptxstep, *words))} == {"race"}
    for folder in ("nowhere", ptxstep.folder):
        assert divergence(ptxstep, *as_captured(ptxstep, folder))["cause"] == "race"


@pytest.mark.heavy
def test_two_edits_are_both_named(ptxstep):
    changed = edited(with_harmless_edits(REDUCTION), ("0.5f", "0.7f"), ("+= partial", "-= partial"))
    report = step(ptxstep, *two_sources(ptxstep, REDUCTION, changed))
    assert blamed(report) == [(5, "code"), (13, "code")]


@pytest.mark.heavy
def test_a_harmless_part_of_a_rewritten_block_is_not_the_cause(ptxstep):
    loop = "int half = 32;\n  while (half > 1) {"
    changed = edited(
        REDUCTION,
        ("for (int half = 32; half > 0; half /= 2) {", loop),
        ("    __syncthreads();\n", "    __syncthreads();\n    half /= 2;\n"),
    )
    found = blamed(step(ptxstep, *two_sources(ptxstep, REDUCTION, changed)))
    assert (12, "undetermined") in found
    assert {cause for _, cause in found} == {"undetermined"}


def test_an_edit_that_hangs_is_named(ptxstep):
    changed = edited(REDUCTION, ("half > 0", "half >= 0"))
    words = two_sources(ptxstep, REDUCTION, changed, "--timeout", "0.1", status=1)
    assert blamed(step(ptxstep, *words, "--timeout", "0.1")) == [(12, "control-flow")]


def test_an_edit_to_a_header_is_named(ptxstep):
    source = '#include "f.cuh"\n' + edited(GELU, ("0.044715f", "weight()"))
    for name, weight in (("a", "0.04f"), ("b", "0.05f")):
        ptxstep.write("f.cuh", f"__device__ float weight() {{\n  return {weight};\n}}\n")
        record(ptxstep, name, ptxstep.write("k.cu", source))
    finding = divergence(ptxstep, "a", "b", *ON_CPU)
    assert_has(finding, cause="code", line=2, source="return 0.04f;")
    assert finding["file"].endswith("f.cuh")


def test_an_edit_to_a_table_is_not_called_an_input(ptxstep):
    source = "__constant__ float w[2] = {1, 2};\n" + edited(GELU, ("0.5f", "w[n % 2]"))
    words = two_sources(ptxstep, source, edited(source, ("{1, 2}", "{3, 2}")))
    assert blamed(step(ptxstep, *words)) == [(1, "code")]
    assert blamed(step(ptxstep, *as_captured(ptxstep, ptxstep.folder))) == [(1, "code")]


@pytest.mark.parametrize(
    ("edit", "causes"),
    [(("0.044715f * v * v * v", "v * v * v * 0.044715f"), []), (("0.044715f", "0.4f"), ["code"])],
)
def test_an_edit_does_not_hide_other_inputs(ptxstep, edit, causes):
    source = edited(GELU, ("* v)));", "* v)));\n  y[threadIdx.x] += x[64 + threadIdx.x];"))
    for name, text, later in [("a", source, 1), ("b", edited(source, edit), 2)]:
        x = ptxstep.write(f"{name}.npy", np.r_[np.linspace(0.1, 2, 64), [later] * 64].astype("f4"))
        launch = ("--grid=1", "--block=64", "--arg=y=f32[64]", f"--arg=x=@{x}", "--arg=i32:8")
        ptxstep("run", ptxstep.write(f"{name}.cu", text), *launch, "-o", name, *ON_CPU)
    found = step(ptxstep, "a", "b", *ON_CPU)["findings"]
    assert [each["cause"] for each in found if each["kind"] == "divergence"] == ["inputs", *causes]


@pytest.mark.sampled
@pytest.mark.parametrize("harmless", [("++j", "j += 1"), ("sum = 0;", "sum = min(n, 0);")])
def test_a_change_is_not_blamed_for_a_header_that_cannot_be_seen(ptxstep, harmless):
    source = edited(REDUCTION, ("y[t] = partial[0]", "y[t] = partial[0] * SCALE"))
    for name, text, scale in [("a", source, 2), ("b", edited(source, harmless), 3)]:
        ptxstep.write(f"{name}.h", f"#define SCALE {scale}.5f\n")
        record(ptxstep, name, ptxstep.write(f"{name}.cu", f'#include "{name}.h"\n{text}'))
    found = blamed(step(ptxstep, *as_captured(ptxstep, ptxstep.folder)))
    assert 17 in [line for line, _ in found]
    assert all(line == 17 or cause == "undetermined" for line, cause in found)


def test_fast_math_does_not_excuse_a_mistyped_constant(ptxstep):
    words = two_sources(ptxstep, GELU, edited(GELU, ("0.044715f", "0.044175f")), FAST)
    assert blamed(step(ptxstep, *words, "--unexplained")) == [(3, "code")]
    assert blamed(step(ptxstep, *as_captured(ptxstep, "nowhere"), "--unexplained")) == [(3, "code")]


def test_fast_math_is_allowed_beside_harmless_edits(ptxstep):
    changed = "\n\n" + edited(GELU, ("const float v", "float v"), ("0.5f * v", "v * 0.5f"))
    words = two_sources(ptxstep, GELU, changed, FAST)
    assert step(ptxstep, *words, "--unexplained", status=0)["findings"] == []


def test_a_macro_on_an_approximated_line_is_not_passed(ptxstep):
    source = ptxstep.write("k.cu", edited(GELU, ("(1 + ", "(1 + EPSILON * v + ")))
    record(ptxstep, "a", source, "-DEPSILON=0")
    record(ptxstep, "b", source, "-DEPSILON=1e-6f", FAST)
    refusal = ptxstep("step", "a", "b", *ON_CPU, "--unexplained", status=2)
    assert "line 3, which both a macro and the options change" in refusal.stdout + refusal.stderr


def test_captured_code_is_read_from_the_files_that_it_names(ptxstep):
    two_sources(ptxstep, REDUCTION, "\n" + edited(REDUCTION, ("sum", "total"), ("0.5f", "0.7f")))
    finding = divergence(ptxstep, *as_captured(ptxstep, ptxstep.folder))
    assert_has(finding, cause="code", line=5, source=None)
    assert "0.7f" not in finding["message"]


def test_candidates_are_given_where_the_traces_cannot_choose(ptxstep):
    changed = edited(REDUCTION, ("0.5f", "0.7f"), ("sum = 0;", "sum = min(n, 0);"))
    two_sources(ptxstep, REDUCTION, changed)
    report = step(ptxstep, *as_captured(ptxstep, ptxstep.folder))
    assert blamed(report) == [(5, "undetermined"), (6, "undetermined")]
    assert "the candidates are a.cu:5, a.cu:6" in report["findings"][0]["message"]


@pytest.mark.sampled
@pytest.mark.parametrize("test", ["__float_as_uint(v) & 1", "(__float_as_uint(v) & 3) == 0"])
def test_a_debug_build_that_tests_rounded_bits_differs_by_rounding(ptxstep, test):
    source = f"""__global__ void k(float* y, const float* x, int n) {{
      const float v = x[threadIdx.x] * x[threadIdx.x + 1] + x[threadIdx.x + 2];
      if ({test}) y[threadIdx.x] = 1;
    }}"""
    words = two_sources(ptxstep, source, source, "--option=-G", "--option=--fmad=false")
    assert blamed(step(ptxstep, *words)) == [(2, "fused-multiply-add")]
    assert step(ptxstep, *words, "--unexplained", status=0)["findings"] == []


@pytest.mark.heavy
def test_steps_that_spill_to_a_file_are_followed(ptxstep):
    source = """__global__ void k(float* y, const float* x, int n) {
      float sum = 0;
      for (int j = 0; j < 400 * n; ++j) sum += x[(threadIdx.x + j) & 255] * x[j & 255];
      y[threadIdx.x] = sum * FACTOR;
    }"""
    for name, factor in (("a", 5), ("b", 3)):
        record(ptxstep, name, ptxstep.write("k.cu", source), f"-DFACTOR={factor}")
    finding = divergence(ptxstep, "a", "b", *ON_CPU)
    assert_has(finding, cause="code", line=4)
    assert [side["operands"][1] for side in finding["sides"]] == ["5", "3"]
