"""`--check` finds what goes wrong inside one allocation, with no need to ask for a -G build."""

import pytest
from support.checking import assert_clean, findings, line_of, spec_for, zeros
from support.product import ROOT


@pytest.fixture(scope="module")
def compile_cache():
    return ROOT / "build" / "check-cache"


def run_of(ptxstep, kernel, n, **fields):
    args = [{"buffer": "out"}, {"i32": n}]
    fields |= {"kernel": kernel, "args": args, "shared_bytes": 64}
    return [
        "run",
        spec_for(ptxstep, "inside_objects.cu", buffers={"out": zeros("i32", 64)}, **fields),
    ]


OTHER_BUILDS = (["--option=-G"], ["--model", "sm_100"])


@pytest.mark.parametrize(
    "options",
    [[], *(pytest.param(each, marks=pytest.mark.heavy) for each in OTHER_BUILDS)],
    ids=str,
)
@pytest.mark.parametrize(
    ("kernel", "kind", "words"),
    [
        ("first_member", "out-of-bounds", "cells.counts[4], just past its end"),
        ("passed_member", "out-of-bounds", "has 4 elements"),
        ("shared_member", "out-of-bounds", "weights[4], just past its end"),
        ("local_array", "out-of-bounds", "first[4], just past its end"),
        ("carved", "out-of-bounds", "keys[4] run 4 B into values"),
        ("carved_by_name", "out-of-bounds", "arena[4] run 4 B into values"),
        ("carved_twice", "out-of-bounds", "store to weights overwrites values of keys"),
        ("overflow", "overflow", "overflows a signed integer, and the value reaches out[1]"),
        ("widened", "overflow", "overflows a signed integer"),
        ("division", "arithmetic", "divides by zero, and the value reaches out[0]"),
    ],
)
def test_a_fault_and_its_control(ptxstep, kernel, kind, words, options):
    first = findings(ptxstep, *run_of(ptxstep, kernel, 5), *options)[0]
    assert (first["kind"], first["line"]) == (kind, line_of("inside_objects.cu", kernel))
    assert words in first["message"]
    assert first.get("suspicion", False) == kernel.startswith("carved")
    assert_clean(ptxstep, *run_of(ptxstep, kernel, 4), *options)


@pytest.mark.sampled
@pytest.mark.parametrize(
    "kernel",
    [
        "whole_struct_as_words",
        "rows_as_one_array",
        "part_of_an_arena",
        "cleared_by_another_name",
        "unsigned_hashes",
        "unused_quotient",
        "hidden_casts",
        "cast_beside_member",
    ],
)
def test_what_only_looks_like_a_fault(ptxstep, kernel):
    assert_clean(ptxstep, *run_of(ptxstep, kernel, 5))


@pytest.mark.heavy
def test_a_long_launch_says_which_blocks_had_these_checks(ptxstep):
    words = run_of(ptxstep, "unused_quotient", 4, grid=4096, block=1024)
    (note,) = ptxstep.json(*words, "--check")["launches"][0]["notes"]
    assert "only in the first and last blocks" in note
