"""`--check` on the finer points of synchronisation, each beside a control that must be clean."""

import pytest
from support.checking import assert_clean, findings, line_of, spec_for, the_finding, zeros
from support.product import ROOT, assert_has, buffers


@pytest.fixture(scope="module")
def compile_cache():
    return ROOT / "build" / "check-cache"


def run_of(ptxstep, source, kernel, right, **fields):
    shape = {"kernel": kernel, "grid": 2, "block": 64 if source == "volatile.cu" else 128}
    declared = {"out": zeros("i32", 256), "scratch": zeros("i32", 2)}
    args = [*buffers("out", "scratch"), {"i32": right}]
    return ["run", spec_for(ptxstep, source, buffers=declared, args=args, **shape | fields)]


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("source", "kernel", "reason"),
    [
        ("volatile.cu", "across_warps", "volatile does not"),
        ("volatile.cu", "within_warp", "since sm_70"),
        ("volatile.cu", "unrolled", "since sm_70"),
        ("volatile.cu", "no_fence_before_count", "no barrier or fence"),
        ("volatile.cu", "no_fence_before_flag", "no barrier or fence"),
        ("ordering.cu", "read_beside_equal_stores", "no __syncwarp"),
        ("ordering.cu", "each_warp_stores_the_same", "no __syncwarp"),
        ("ordering.cu", "one_reader_of_many", "read by thread (32,0,0)"),
        ("ordering.cu", "store_after_arrival", "no barrier or fence"),
        ("ordering.cu", "no_fence_before_unlock", "likewise for scratch"),
        ("hopper.cu", "relaxed_mbarrier", "no barrier or fence"),
        ("hopper.cu", "relaxed_after_reads", "no barrier or fence"),
        ("hopper.cu", "relaxed_cluster_barrier", "no barrier or fence"),
        ("hopper.cu", "only_reads_awaited", "nothing waited"),
        ("hopper.cu", "no_proxy_fence", "no fence.proxy.async"),
        ("hopper.cu", "product_wait_is_no_barrier", "no barrier or fence"),
    ],
)
def test_what_does_not_put_accesses_in_order(ptxstep, source, kernel, reason):
    options = ["--option=-arch=sm_90a"] if source == "hopper.cu" else []
    finding = the_finding(ptxstep, *run_of(ptxstep, source, kernel, 0), *options)
    assert finding["kind"] == "race"
    assert line_of(source, kernel) in (finding["line"], finding["other"]["line"])
    assert reason in finding["message"]
    for seed in (0, 3):
        assert_clean(ptxstep, *run_of(ptxstep, source, kernel, 1), *options, "--seed", seed)


@pytest.mark.sampled
@pytest.mark.parametrize(
    "kernel",
    [
        "stops_once_found",
        "one_looks_for_all",
        "flag_and_value_in_one_word",
        "flag_read_once_seen",
        "all_store_the_same",
    ],
)
def test_volatile_flags_are_no_race(ptxstep, kernel):
    for seed in (0, 3):
        assert_clean(ptxstep, *run_of(ptxstep, "volatile.cu", kernel, 1), "--seed", seed)


def ptx_run(ptxstep, target, body, version="7.0"):
    text = f""".version {version}
.target {target}
.address_size 64
.entry k(.param .u64 out) {{
  .shared .align 4 .b8 tile[256];
  .reg .b32 %t, %own, %other, %v; .reg .b64 %a;
  mov.u32 %t, %tid.x; mov.u32 %own, tile; mad.lo.u32 %own, %t, 4, %own;
  ld.param.u64 %a, [out]; mad.wide.u32 %a, %t, 4, %a;
  {body}
  st.global.u32 [%a], %v;
}}"""
    return ["run", ptxstep.write("k.ptx", text), "--grid", 1, "--block", 64, "--arg", "out=i32[64]"]


def exchange(space, distance):
    return f"""xor.b32 %other, %own, {4 * distance};
  st.{space}.u32 [%own], %t;
  ld.{space}.u32 %v, [%other];
"""


def test_a_bulk_store_writes_shared_memory_like_any_other(ptxstep):
    def clearing(size, barrier):
        body = f""".reg .pred %first; setp.eq.u32 %first, %t, 0;
  @%first st.bulk.shared::cta [tile], {size}, 0;
  {barrier}
  ld.shared.u32 %v, [%own];"""
        return [*ptx_run(ptxstep, "sm_100", body, version="8.6"), "--device", "cpu"]

    assert_clean(ptxstep, *clearing(256, "bar.sync 0;"))
    assert the_finding(ptxstep, *clearing(256, ""))["kind"] == "race"
    assert the_finding(ptxstep, *clearing(128, "bar.sync 0;"))["kind"] == "uninitialized"
    assert "decides a size" in findings(ptxstep, *clearing("%v", "bar.sync 0;"))[0]["message"]


def test_a_shuffle_may_overwrite_its_own_choice_of_lane(ptxstep):
    def reading(lane):
        body = f""".reg .pred %low; and.b32 %v, %t, 16; setp.eq.u32 %low, %v, 0; @%low ret;
  mov.u32 %v, {lane}; shfl.sync.idx.b32 %v, %t, %v, 31, 0xffff0000;"""
        return ptx_run(ptxstep, "sm_70", body)

    assert_clean(ptxstep, *reading(16))
    assert "reads lane 3" in the_finding(ptxstep, *reading(3))["message"]


def test_volatile_served_within_a_warp_before_sm_70(ptxstep):
    assert_clean(ptxstep, *ptx_run(ptxstep, "sm_60", exchange("volatile.shared", 1)))
    for target, distance in (("sm_70", 1), ("sm_60", 32)):
        words = ptx_run(ptxstep, target, exchange("volatile.shared", distance))
        assert the_finding(ptxstep, *words)["kind"] == "race"


def test_unrolled_races_with_no_lines_are_one_finding(ptxstep):
    body = (exchange("shared", 1) + "add.u32 %t, %t, %v; mov.u32 %v, %t; bar.sync 0;") * 3
    assert_has(the_finding(ptxstep, *ptx_run(ptxstep, "sm_75", body)), kind="race", count=192)


def test_one_missing_barrier_is_one_finding(ptxstep):
    finding = the_finding(ptxstep, *run_of(ptxstep, "ordering.cu", "halo", 0))
    assert_has(finding, kind="race", buffer="tile")
    assert finding["other"]["line"] == line_of("ordering.cu", "halo")
    assert "likewise for weights" in finding["message"]
    assert_clean(ptxstep, *run_of(ptxstep, "ordering.cu", "halo", 1))


def test_two_missing_barriers_are_two_findings(ptxstep):
    found = findings(ptxstep, *run_of(ptxstep, "ordering.cu", "two_barriers_missing", 0))
    assert [finding["buffer"] for finding in found] == ["first", "second"]
    assert_clean(ptxstep, *run_of(ptxstep, "ordering.cu", "two_barriers_missing", 1))


def test_an_early_exit_skips_no_barrier(ptxstep):
    assert_clean(ptxstep, *run_of(ptxstep, "ordering.cu", "early_exit_with_a_store", 1))


@pytest.mark.parametrize(
    "kernel", ["uneven_loop", "skipped_before_a_reload", "one_barrier_too_many"]
)
def test_a_barrier_that_only_some_come_to(ptxstep, kernel):
    finding = the_finding(ptxstep, *run_of(ptxstep, "ordering.cu", kernel, 0))
    assert_has(finding, kind="barrier", line=line_of("ordering.cu", kernel))
    assert_clean(ptxstep, *run_of(ptxstep, "ordering.cu", kernel, 1))


@pytest.mark.parametrize("kernel", ["lock_kept_by_swap", "lock_kept_by_exchange"])
def test_a_hang_names_the_holder_of_the_lock(ptxstep, kernel):
    finding = the_finding(ptxstep, *run_of(ptxstep, "ordering.cu", kernel, 0, grid=1))
    assert finding["kind"] == "hang"
    assert finding["other"]["thread"] == [1, 0, 0]
    assert_clean(ptxstep, *run_of(ptxstep, "ordering.cu", kernel, 1, grid=1))
