"""`step` must not excuse a change as rounding or as timing, nor blame the code for either."""

import shlex

import pytest
from support.product import ROOT, buffers
from support.stepping import assert_blames, divergence, miscompiled, notes, record, step

CASES = ROOT / "tests/cli/steps/cases.cu"
UNFUSED = "--option=--fmad=false"
FAST = "--option=--use_fast_math"
ON_CPU = ("--device", "cpu")

# Fused, its square less 1 keeps the last term of 1 + 2^-12 + 2^-26, and unfused it does not.
FUSED_DIFFERENTLY = [1 + 2**-13, -1, 7]


def two_builds(ptxstep, kernel, *change, block=32, inputs=None):
    record(ptxstep, CASES, kernel, 1, block, *ON_CPU, inputs=inputs)
    ptxstep("replay", "a", "-o", "b", *ON_CPU, *change, status=1)
    return "a", "b", *ON_CPU


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("kernel", "options", "cause"),
    [
        ("other_atomic", [], "code"),
        ("other_bin", [], "code"),
        ("lost_atomic", [], "control-flow"),
        ("shared_load", [], "code"),
        ("shared_store", [], "code"),
        ("local_load", [], "code"),
        ("moved_store", [UNFUSED], "code"),
        ("reordered", [], "code"),
        ("epsilon", [UNFUSED], "code"),
        ("slightly_more", [], "code"),
        ("small_twice", [], "code"),
        ("beside_subnormal", ["--option=--ftz=true"], "code"),
    ],
)
def test_the_line_that_changed_is_blamed(ptxstep, kernel, options, cause):
    words = two_builds(ptxstep, kernel, "-DWRONG=1", *options)
    assert_blames(divergence(ptxstep, *words, "--unexplained"), CASES, kernel, cause)


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [("after_rounding", "code"), ("other_constant", "code"), ("other_test", "control-flow")],
)
def test_a_change_is_found_though_rounding_reaches_it_in_every_thread(ptxstep, kernel, cause):
    words = two_builds(ptxstep, kernel, "-DWRONG=1", UNFUSED, inputs=FUSED_DIFFERENTLY)
    assert_blames(divergence(ptxstep, *words, "--unexplained"), CASES, kernel, cause)


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("kernel", "option", "cause"),
    [
        ("softmax", FAST, "approximate"),
        ("functions", FAST, "approximate"),
        ("gather", UNFUSED, "fused-multiply-add"),
        ("histogram", UNFUSED, "fused-multiply-add"),
    ],
)
def test_what_follows_from_an_option_alone_is_allowed(ptxstep, kernel, option, cause):
    words = two_builds(ptxstep, kernel, option)
    assert_blames(divergence(ptxstep, *words), CASES, kernel, cause)
    assert step(ptxstep, *words, "--unexplained", status=0)["findings"] == []


@pytest.mark.parametrize(
    ("kernel", "right", "wrong"),
    [
        ("count", "atom.global.add.u32", "atom.global.xor.b32"),
        ("total", "atom.global.add.f32", "atom.global.add.u32"),
    ],
)
def test_order_does_not_excuse_a_total_that_no_order_gives(ptxstep, kernel, right, wrong):
    record(ptxstep, CASES, kernel, 1, 32, *ON_CPU)
    forged = miscompiled(ptxstep, "a", right, wrong, "--trace", *ON_CPU)
    finding = divergence(ptxstep, forged, *ON_CPU, "--unexplained")
    assert_blames(finding, CASES, kernel, "undetermined")


def test_atomics_onto_other_inputs_are_not_put_down_to_their_order(ptxstep):
    for name, start in (("a", 0), ("b", 1)):
        spec = {"source": str(CASES), "kernel": "total", "grid": 1, "block": 2}
        declared = {"out": {"type": "f32", "values": [start]}}
        declared["in"] = {"type": "f32", "values": [1, 2]}
        spec |= {"buffers": declared, "args": buffers("out", "in")}
        ptxstep("run", ptxstep.write("spec.json", spec), "-o", name, *ON_CPU)
    assert_blames(divergence(ptxstep, "a", "b", *ON_CPU), CASES, "total", "inputs")


def test_a_run_that_is_in_order_does_not_clear_a_recording_that_it_does_not_match(ptxstep):
    two_builds(ptxstep, "epsilon", UNFUSED)
    forged = miscompiled(ptxstep, "a", "rsqrt.approx.f32", " sqrt.approx.f32", *ON_CPU)
    report = step(ptxstep, forged, "b", *ON_CPU, "--unexplained")
    assert report["findings"][0]["kind"] == "difference"
    assert "does not explain the recordings" in notes(report)


def suggested(ptxstep, *words):
    line = ptxstep("step", *words, status=1).stdout.splitlines()[-1]
    return [shlex.split(each)[1:] for each in line.removeprefix("next: ").split("; ")]


def test_the_next_command_checks_the_build_that_races(ptxstep):
    words = two_builds(ptxstep, "unsynchronised", "-DWRONG=1", block=64)
    assert ptxstep.finding(*suggested(ptxstep, *words)[-1])["kind"] == "race"


def test_the_next_command_compares_the_same_sides(ptxstep):
    words = two_builds(ptxstep, "gather", UNFUSED)
    (command,) = suggested(ptxstep, *words, "--ulp", "1")
    assert "--device cpu --ulp 1" in " ".join(command)
    refusal = ptxstep("step", *words, "--against", "recording", status=2).stderr
    assert "--against recording: with two snapshots" in refusal
