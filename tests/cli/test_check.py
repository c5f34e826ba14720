"""`--check` on the faults that people hunt, each beside a control that must come out clean."""

import numpy as np
import pytest
from support.checking import FAULTS, assert_clean, findings, line_of, spec_for, the_finding, zeros
from support.library.specs import LIBRARY_SPECS, run_library_spec
from support.product import EXAMPLES, FIXTURES, ROOT, assert_has, buffers, verdicts
from support.snapshot_format import Reader


@pytest.fixture(scope="module")
def compile_cache():
    """Compiling is most of the time, above all under the sanitizers, so every build shares one."""
    return ROOT / "build" / "check-cache"


def wrapping_spec(ptxstep, page):
    declared = {"out": zeros("u8", 1), "cache": zeros("u8", 2**31)}
    args = [*buffers("out", "cache"), {"i32": page}, {"i32": 65536}]
    return spec_for(ptxstep, "wrapping_offset.cu", buffers=declared, args=args)


@pytest.mark.parametrize("has_neighbour", [False, True])
def test_an_offset_that_wraps(ptxstep, has_neighbour):
    ptxstep("run", wrapping_spec(ptxstep, 32768), "-o", "s", status=1)

    if has_neighbour:
        snapshot = Reader(ptxstep.folder / "s")
        by_name = {buffer["name"]: buffer for buffer in snapshot.of_type("launch")[0]["buffers"]}
        address = int(by_name["cache"]["address"], 16) - 2**31
        snapshot.of_type("launch")[0]["buffers"].append(
            by_name["out"] | {"name": "other", "address": hex(address)}
        )
        snapshot.rewrite()
    finding = the_finding(ptxstep, "replay", "s")
    line = line_of("wrapping_offset.cu", "Here.")
    assert_has(finding, kind="out-of-bounds", buffer="cache", index=-(2**31), line=line)
    assert "2.0 GiB before its start" in finding["message"]
    assert ("landing in other" in finding["message"]) == has_neighbour
    (step,) = [step for step in finding["steps"] if "note" in step]
    assert_has(step, line=line_of("wrapping_offset.cu", "Wraps."))
    assert sorted(step["operands"]) == ["32768", "65536"]
    assert step["instruction"].startswith("mul")
    assert "2147483648 became -2147483648" in finding["message"]


def test_an_offset_that_just_fits(ptxstep):
    assert_clean(ptxstep, "run", wrapping_spec(ptxstep, 32767))


def pool_spec(ptxstep, filled, summed_from=1000, summed=1000):
    launches = [
        {"kernel": "fill", "grid": 4, "block": 256, "args": [*buffers("pool"), {"i32": filled}]},
        {
            "kernel": "sum",
            "grid": 1,
            "block": 1,
            "args": [*buffers("total"), {"buffer": "pool", "offset": summed_from}, {"i32": summed}],
        },
    ]
    declared = {"pool": zeros("f32", 2000), "total": zeros("f32", 1)}
    return spec_for(ptxstep, "pool.cu", buffers=declared, launches=launches)


def test_an_overrun_inside_a_pool_is_suspected(ptxstep):
    ptxstep("run", pool_spec(ptxstep, 1024), "-o", "s")
    for words in (["run", "spec.json"], ["replay", "s"]):
        finding = the_finding(ptxstep, *words)
        assert_has(finding, kind="out-of-bounds", suspicion=True, launch=0, index=1000, count=24)
        assert_has(finding, block=[3, 0, 0], thread=[232, 0, 0], line=line_of("pool.cu", "Here."))
        assert "96 B" in finding["message"].replace("bytes", "B")
        assert "launch 1 (sum)" in finding["message"]


@pytest.mark.parametrize("layout", [(1000,), (1024, 1000, 24), (1024, 1, 1500), (1024, 512, 1024)])
def test_a_bounds_test_and_views_that_rightly_overlap(ptxstep, layout):
    assert_clean(ptxstep, "run", pool_spec(ptxstep, *layout))


def test_an_overrun_with_known_bounds_is_one_finding_with_a_count(ptxstep):
    args = [*buffers("a"), {"i32": 1024}]
    declared = {"a": zeros("f32", 1000)}
    spec = spec_for(
        ptxstep, "pool.cu", kernel="fill", grid=4, block=256, buffers=declared, args=args
    )
    finding = the_finding(ptxstep, "run", spec)
    assert_has(finding, buffer="a", index=1000, count=24, block=[3, 0, 0], thread=[232, 0, 0])
    assert finding["steps"][-1]["result"] == finding["address"]
    assert_clean(ptxstep, "run", spec, "--block", "0-2")
    assert the_finding(ptxstep, "run", spec, "--block", 3)["count"] == 24
    assert "no block (4,0,0)" in ptxstep.error("run", spec, "--block", 4)


def test_chosen_blocks_are_compared_with_their_part_of_the_recording(ptxstep):
    args = [*buffers("a"), {"i32": 1000}]
    declared = {"a": zeros("f32", 1000)}
    spec = spec_for(
        ptxstep, "pool.cu", kernel="fill", grid=4, block=256, buffers=declared, args=args
    )
    ptxstep("run", spec, "-o", "s")
    assert verdicts(ptxstep.json("replay", "s", "--block", 1)) == ["same"]
    ptxstep.write("other.cu", (FAULTS / "pool.cu").read_text().replace("= 1;", "= 3;"))
    finding = ptxstep.finding("replay", "s", "--block", 1, "--with", "other.cu")
    assert_has(finding, kind="difference", index=256, count=256)


def out_spec(ptxstep, source, count=64, **fields):
    declared = {"out": {"type": "i32", "count": count}}
    return spec_for(
        ptxstep, source, **({"block": count, "buffers": declared, "args": buffers("out")} | fields)
    )


def test_a_tile_reused_too_soon(ptxstep):
    spec = out_spec(ptxstep, "tile_reused.cu")
    finding = the_finding(ptxstep, "run", spec, "-DRIGHT=0")
    assert_has(finding, kind="race", buffer="tile")
    lines = {line_of("tile_reused.cu", mark) for mark in ("Here.", "There.")}
    assert {finding["line"], finding["other"]["line"]} == lines
    assert finding["thread"][0] ^ finding["other"]["thread"][0] == 32
    assert_clean(ptxstep, "run", spec, "-DRIGHT=1")


def test_threads_at_different_barriers(ptxstep):
    spec = out_spec(ptxstep, "different_barriers.cu")
    finding = the_finding(ptxstep, "run", spec, "-DRIGHT=0")
    assert finding["kind"] == "barrier"
    for thread, barrier, mark in ((0, 1, "Here."), (32, 2, "There.")):
        line = line_of("different_barriers.cu", mark)
        assert (
            f"thread {thread} wait at barrier {barrier} for 64 threads at line {line}"
            in finding["message"]
        )
    assert_clean(ptxstep, "run", spec, "-DRIGHT=1")


@pytest.mark.heavy
def test_a_counter_reset_while_it_is_polled(ptxstep):
    declared = {"counters": zeros("i32", 2)}
    spec = spec_for(ptxstep, "counter_reset.cu", grid=2, buffers=declared, args=buffers("counters"))
    hangs = []
    for seed in range(1, 7):
        assert_clean(ptxstep, "run", spec, "-DRIGHT=1", "--seed", seed)
        words = ["run", spec, "-DRIGHT=0", "--check", "--seed", seed]
        found = hangs[0:0] if hangs else ptxstep.json(*words, status=(0, 1))["findings"]
        assert not found or ptxstep.json(*words, status=1)["findings"] == found
        hangs += found
    assert_has(hangs[0], kind="hang", block=[1, 0, 0], buffer="counters", index=0)
    assert hangs[0]["line"] == line_of("counter_reset.cu", "Here.")
    assert_has(hangs[0]["other"], block=[0, 0, 0], line=line_of("counter_reset.cu", "There."))
    assert "to be 2, but it holds 0" in hangs[0]["message"]
    assert "has exited" in hangs[0]["message"]


def test_the_unwritten_tail_of_a_tile(ptxstep):
    declared = {
        "out": {"type": "f32", "count": 32},
        "w": {"type": "f32", "values": [1] * 20 + [0] * 12},
    }
    args = [*buffers("out", "w"), {"i32": 20}]
    spec = spec_for(ptxstep, "tile_tail.cu", block=32, buffers=declared, args=args)
    finding = the_finding(ptxstep, "run", spec, "-DRIGHT=0")
    assert_has(
        finding,
        kind="uninitialized",
        buffer="tile",
        index=20,
        line=line_of("tile_tail.cu", "Here."),
    )
    assert "tile[20] to tile[31]" in finding["message"]
    for right in (1, 2):
        assert_clean(ptxstep, "run", spec, f"-DRIGHT={right}")


@pytest.mark.parametrize("filled", [990, 1000])
def test_what_one_launch_leaves_unwritten_is_unwritten_to_the_next(ptxstep, filled):
    launches = [
        {"kernel": "fill", "grid": 4, "block": 256, "args": [*buffers("a"), {"i32": filled}]},
        {"kernel": "sum", "grid": 1, "block": 1, "args": [*buffers("total", "a"), {"i32": 1000}]},
    ]
    declared = {"a": {"type": "f32", "count": 1000}, "total": zeros("f32", 1)}
    spec = spec_for(ptxstep, "pool.cu", buffers=declared, launches=launches)
    if filled == 1000:
        assert_clean(ptxstep, "run", spec, "-o", "s")
        assert_clean(ptxstep, "replay", "s", "--launch", 1)
    else:
        finding = the_finding(ptxstep, "run", spec)
        assert_has(finding, kind="uninitialized", launch=1, buffer="a", index=990, count=10)


REGISTER_PTX = """.version 8.0
.target sm_75
.address_size 64
.entry k(.param .u64 out) {{
  .reg .pred %p; .reg .b32 %r<3>; .reg .b64 %a;
  ld.param.u64 %a, [out];
  {}
  st.global.u32 [%a], %r1;
}}
"""


@pytest.mark.parametrize(
    ("body", "effect"),
    [
        ("add.u32 %r1, %r0, 1;", "reaches out[0]"),
        ("mov.u32 %r1, 1; setp.eq.u32 %p, %r0, 5; @%p ret;", "decides a branch"),
        ("mov.u32 %r1, 1; setp.eq.u32 %p, %r0, 5; @%p mov.u32 %r2, 2;", None),
        ("mov.u32 %r1, 1; mad.wide.u32 %a, %r0, 4, %a;", "decides an address"),
        (
            "mov.u32 %r1, 1; add.u32 %r2, %r0, 1; st.global.v2.u32 [%a], {%r1, %r2};",
            "reaches out[1]",
        ),
        ("mov.u32 %r1, 1; st.global.v2.u32 [%a], {%r1, %r0};", None),
        ("shl.b32 %r2, %r0, 8; and.b32 %r1, %r2, 0x1ff;", "reaches out[0]"),
        ("shl.b32 %r2, %r0, 8; and.b32 %r1, %r2, 0xff;", None),
        ("setp.eq.u32 %p, 1, 1; selp.b32 %r1, 7, %r0, %p;", None),
    ],
)
def test_an_unwritten_register_matters_only_if_it_has_an_effect(ptxstep, body, effect):
    words = ["run", ptxstep.write("k.ptx", REGISTER_PTX.format(body)), "--grid", 1, "--block", 1]
    words += ["--arg", "out=i32[2]"]
    if effect is None:
        assert_clean(ptxstep, *words)
    else:
        finding = the_finding(ptxstep, *words)
        assert_has(finding, kind="uninitialized", ptx_line=7)
        assert "%r0" in finding["message"]
        assert effect in finding["message"]


def test_a_half_accumulator_that_overflows(ptxstep):
    launches = [
        {
            "kernel": "accumulate",
            "grid": 1,
            "block": 2,
            "args": [*buffers("x", "term"), {"i32": 128}],
        },
        {"kernel": "subtract_maximum", "grid": 1, "block": 2, "args": buffers("y", "x")},
    ]
    declared = {
        "x": zeros("f32", 2),
        "y": zeros("f32", 2),
        "term": {"type": "f16", "values": [1024]},
    }
    spec = spec_for(ptxstep, "half_overflow.cu", buffers=declared, launches=launches)
    birth, later = findings(ptxstep, "run", spec, "-DRIGHT=0")
    assert_has(birth, kind="nan", launch=0, buffer="x", index=0, count=1)
    assert birth["line"] == line_of("half_overflow.cu", "Here.")
    assert "64512, 1024 gives inf in f16" in birth["message"]
    assert_has(later, kind="nan", launch=1)
    assert "the launch's inputs" in later["message"]
    assert_clean(ptxstep, "run", spec, "-DRIGHT=1")


def test_contraction_makes_a_nan(ptxstep):
    x, s = np.float32(777.7), np.float32(1e7)
    args = [*buffers("out"), *({"f32": float(value)} for value in (x, s, x * s))]
    spec = spec_for(ptxstep, "contraction.cu", buffers={"out": zeros("f32", 1)}, args=args)
    finding = the_finding(ptxstep, "run", spec)
    assert_has(finding, kind="nan", line=line_of("contraction.cu", "Here."))
    assert "--fmad=false" in finding["message"]
    assert ptxstep.outputs("run", spec, "--check", "--option=--fmad=false")["out"] == [1]


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("kernel", "kind", "buffer"),
    [
        ("in_shared", "out-of-bounds", "first"),
        ("in_local", "out-of-bounds", "local memory"),
        ("in_constant", "out-of-bounds", "table"),
        ("in_variable", "out-of-bounds", "globals"),
        ("misaligned", "misaligned", "out"),
    ],
)
def test_a_bad_access_in_each_space(ptxstep, kernel, kind, buffer):
    def spec(index):
        args = [*buffers("out"), {"i32": index}]
        declared = {"out": zeros("i32", 8)}
        return spec_for(ptxstep, "overruns.cu", kernel=kernel, block=4, buffers=declared, args=args)

    finding = the_finding(ptxstep, "run", spec(4))
    assert_has(finding, kind=kind, buffer=buffer, count=4, line=line_of("overruns.cu", kernel))
    assert_clean(ptxstep, "run", spec(3))


@pytest.mark.sampled
@pytest.mark.parametrize(
    "kernel",
    [
        *["lost_update", "within_warp", "last_block", "narrow_scope", "lock", "unset_counter"],
        *["neighbouring_bytes", "same_value", "in_place", "copy_not_awaited"],
    ],
)
@pytest.mark.parametrize("seed", [0, 3])
def test_races_by_the_memory_model(ptxstep, kernel, seed):
    def words(right):
        declared = {"out": zeros("i32", 128), "scratch": zeros("i32", 2)}
        args = [*buffers("out", "scratch"), {"i32": right}]
        # Every thread that waits for the lock spins meanwhile.
        block = 4 if kernel == "lock" else 64
        fields = {"kernel": kernel, "grid": 2, "block": block, "buffers": declared, "args": args}
        return ["run", spec_for(ptxstep, "races.cu", **fields), "--seed", seed]

    finding = the_finding(ptxstep, *words(0))
    assert finding["kind"] == "race"
    assert line_of("races.cu", kernel) in (finding["line"], finding["other"]["line"])
    assert_clean(ptxstep, *words(1))


@pytest.mark.parametrize("kernel", ["skipped", "left_out_of_mask", "other_counts", "early_exit"])
def test_barriers_that_are_misused_without_a_deadlock(ptxstep, kernel):
    def spec(right):
        return out_spec(
            ptxstep, "barriers.cu", kernel=kernel, args=[*buffers("out"), {"i32": right}]
        )

    assert_clean(ptxstep, "run", spec(1))
    if kernel != "early_exit":
        finding = findings(ptxstep, "run", spec(0))[0]
        assert_has(finding, kind="barrier", line=line_of("barriers.cu", kernel))


def test_a_fix_is_proved_under_the_checkers(ptxstep):
    ptxstep("run", out_spec(ptxstep, "tile_reused.cu"), "-DRIGHT=0", "--check", "-o", "s", status=1)
    assert verdicts(ptxstep.json("replay", "s", "-DRIGHT=1", "--check")) == ["fixed"]
    assert verdicts(ptxstep.json("replay", "s", "-DRIGHT=1")) == ["fixed"]


def test_a_schedule_is_refused_on_a_gpu(ptxstep):
    spec = out_spec(ptxstep, "tile_reused.cu")
    assert "for the CPU" in ptxstep.error("run", spec, "--check", "--seed", 1, "--device", "gpu")


@pytest.mark.sampled
@pytest.mark.parametrize("spec", sorted(EXAMPLES.glob("*/*.json")), ids=lambda path: path.stem)
def test_the_examples_are_clean_but_for_their_planted_faults(ptxstep, spec):
    if planted := {"reduce": "out-of-bounds", "smooth": "race"}.get(spec.stem):
        assert ptxstep.finding("run", spec, "--check")["kind"] == planted
    else:
        assert_clean(ptxstep, "run", spec)


@pytest.mark.sampled
@pytest.mark.parametrize(
    "snapshot", sorted((FIXTURES / "triton").glob("*/")), ids=lambda path: path.name
)
def test_tritons_kernels_are_clean(ptxstep, snapshot):
    report = ptxstep.json("replay", snapshot, "--check", status=(0, 1))
    assert {finding["kind"] for finding in report["findings"]} <= {"difference"}


@pytest.mark.parametrize("write_spec", LIBRARY_SPECS)
@pytest.mark.heavy
def test_nvidias_libraries_are_clean(ptxstep, write_spec):
    spec, expected = write_spec(ptxstep)
    outputs = run_library_spec(ptxstep, spec, "--check")
    for name, values in expected.items():
        np.testing.assert_array_equal(outputs[name], values, name)


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("kernel", "kind"),
    [
        ("barrier_beside_recursion", "barrier"),
        ("last_block_resets", "race"),
        ("many_allocations", "out-of-bounds"),
    ],
)
def test_subtle_kernels(ptxstep, kernel, kind):
    def spec(wrong):
        declared = {"out": zeros("i32", 256), "count": zeros("i32", 1)}
        args = [*buffers("out", "count"), {"i32": wrong}]
        return spec_for(
            ptxstep, "subtle.cu", kernel=kernel, grid=4, block=64, buffers=declared, args=args
        )

    assert_clean(ptxstep, "run", spec(0))
    assert the_finding(ptxstep, "run", spec(1))["kind"] == kind
