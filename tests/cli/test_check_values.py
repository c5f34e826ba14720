"""`--check` on padding, on the math library and on places, in optimised and debug builds."""

import re

import pytest
from support.checking import FAULTS
from support.product import assert_has, buffers

builds = pytest.mark.parametrize("options", [[], ["--option=-G"]], ids=["optimised", "debug"])


def marks_in(source):
    lines = enumerate((FAULTS / source).read_text().splitlines(), 1)
    return {line.split("  // ")[1]: number for number, line in lines if "  // " in line}


def check(ptxstep, source, kernel, wrong, *options):
    words = ["run", FAULTS / source, "--kernel", kernel, "--grid", 1, "--block", 32, "--check"]
    count = 32 if source == "library_places.cu" else 256
    words += ["--arg", f"out=i32[{count}]:0", "--arg", f"i32:{wrong}", *options]
    return ptxstep.json(*words, status=wrong)["findings"]


def only_fault(ptxstep, source, kernel, *options):
    assert check(ptxstep, source, kernel, 0, *options) == []
    (finding,) = check(ptxstep, source, kernel, 1, *options)
    return finding


@pytest.mark.sampled
@builds
@pytest.mark.parametrize("kernel", ["entries", "ragged", "flagged", "points", "fields"])
def test_padding_may_be_copied_but_not_an_unwritten_member(ptxstep, kernel, options):
    finding = only_fault(ptxstep, "struct_copies.cu", kernel, *options)
    assert_has(finding, kind="uninitialized", buffer="tile")


def test_a_member_that_only_another_path_assigns_is_no_padding(ptxstep):
    finding = only_fault(ptxstep, "struct_copies.cu", "last_member", "--option=-G")
    assert "reaches out[3]" in finding["message"]


def math_findings(ptxstep, kernel, x, options, status):
    declared = {"out": {"type": "f32", "count": 16, "fill": 0}, "x": {"type": "f32", "values": x}}
    spec = {"source": str(FAULTS / "math_calls.cu"), "kernel": kernel, "grid": 1, "block": 1}
    spec = ptxstep.write("spec.json", spec | {"buffers": declared, "args": buffers("out", "x")})
    return ptxstep.json("run", spec, "--check", *options, status=status)["findings"]


BAD_ARGUMENTS = [0, -1.5, 2, 1000, "-inf"]


@pytest.mark.sampled
@builds
def test_a_math_function_outside_its_domain_is_blamed(ptxstep, options):
    found = math_findings(ptxstep, "calls", BAD_ARGUMENTS, options, status=1)
    calls = marks_in("math_calls.cu")
    assert [finding["line"] for finding in found] == list(calls.values())
    for call, finding in zip(calls, found, strict=True):
        if options:
            assert finding["message"].startswith(f"{call} gives ")
        elif call.startswith("log"):
            assert f"math function of {re.findall(r'[-.0-9]+', call)[0]} " in finding["message"]
    assert math_findings(ptxstep, "calls", [0.5] * 5, options, status=0) == []


@builds
def test_masks_are_not_blamed(ptxstep, options):
    assert math_findings(ptxstep, "masks", BAD_ARGUMENTS, options, status=0) == []


@pytest.mark.sampled
@builds
def test_each_call_of_a_library_function_has_its_own_finding(ptxstep, options):
    marks = marks_in("library_places.cu")
    assert check(ptxstep, "library_places.cu", "atomics", 0, *options) == []
    past, before = check(ptxstep, "library_places.cu", "atomics", 1, *options)
    assert_has(past, line=marks["Past."], index=32, count=32)
    assert_has(before, line=marks["Before."], index=-32, count=32)


def test_a_line_of_the_toolkit_gives_way_to_the_users(ptxstep):
    finding = only_fault(ptxstep, "library_places.cu", "unawaited")
    assert finding["other"]["line"] == marks_in("library_places.cu")["Copies."]


def test_a_line_of_a_header_comes_with_its_file(ptxstep):
    finding = only_fault(ptxstep, "library_places.cu", "in_header")
    assert "line 1 of library_places.cuh" in finding["message"]
    (step,) = [step for step in finding["steps"] if "note" in step]
    assert step["file"].endswith("library_places.cuh")


@pytest.mark.sampled
@builds
def test_the_half_of_a_pair_that_overflowed_is_shown(ptxstep, options):
    finding = only_fault(ptxstep, "library_places.cu", "upper_half", *options)
    assert finding["line"] == marks_in("library_places.cu")["Overflows."]
    assert "64512, 1024 gives inf" in finding["message"]
    assert options or "64th add" in finding["message"]


def test_the_lane_whose_atomic_overflows_is_blamed(ptxstep):
    finding = only_fault(ptxstep, "library_places.cu", "atomic_sum")
    assert_has(finding, thread=[15, 0, 0], count=1)
    assert "61440, 4096 gives inf" in finding["message"]


@builds
def test_an_offset_is_followed_through_calls(ptxstep, options):
    finding = only_fault(ptxstep, "library_places.cu", "through_calls", *options)
    # Only a debug build says that the product is signed.
    expected = "overflows a signed integer" if options else "2147483648 became -2147483648"
    assert expected in finding["message"]
    assert {"32768", "65536"} <= {step["result"] for step in finding["steps"]}


def test_steps_show_signed_products_and_loaded_floats_as_what_they_are(ptxstep):
    ptx = """
        .version 8.0
        .target sm_90
        .address_size 64
        .entry k(.param .u64 data) {
          .reg .b64 %at, %offset; .reg .b32 %x, %i;
          ld.param.u64 %at, [data]; ld.global.b32 %x, [%at];
          cvt.rzi.s32.f32 %i, %x; mul.wide.s32 %offset, %i, 4; add.s64 %at, %at, %offset;
          st.global.b32 [%at], %x;
        }"""
    words = ["--grid", 1, "--block", 1, "--arg", "data=f32[4]:-2.5", "--check"]
    text = ptxstep("run", ptxstep.write("k.ptx", ptx), *words, status=1).stdout
    results = {line.split()[2]: line.split(" = ")[1] for line in text.splitlines() if " = " in line}
    assert (results["ld.global.b32"], results["mul.wide.s32"]) == ("-2.5", "-8")
