"""Litmus tests. What each must give comes from the PTX ISA's chapter on memory consistency."""

import itertools

import pytest
from support.checking import assert_clean, line_of, spec_for, the_finding, zeros
from support.product import ROOT, buffers

SCOPES = ["cta", "cluster", "gpu", "sys"]
# Where the reader runs, when the writer is thread 0 of block 0 and clusters have two blocks.
READERS = {"cta": (0, 32), "cluster": (1, 0), "gpu": (2, 0)}

RELEASES = {
    "store": "st.release.{0}.b32 [%flag], 1;",
    "atomic": "red.release.{0}.add.u32 [%flag], 1;",
    "fence": "fence.acq_rel.{0}; st.relaxed.{0}.b32 [%flag], 1;",
    "release fence": "fence.release.{0}; st.relaxed.{0}.b32 [%flag], 1;",
}
NO_RELEASES = {
    "relaxed": "st.relaxed.{0}.b32 [%flag], 1;",
    "acquire fence": "fence.acquire.{0}; st.relaxed.{0}.b32 [%flag], 1;",
    "another place": "st.release.{0}.b32 [%flag+4], 1; st.relaxed.{0}.b32 [%flag], 1;",
    "mbarrier fence": "fence.mbarrier_init.release.cluster; st.relaxed.{0}.b32 [%flag], 1;",
    "shared fence": (
        "fence.release.sync_restrict::shared::cta.cluster; st.relaxed.{0}.b32 [%flag], 1;"
    ),
}
# The poll, and what follows the loop.
ACQUIRES = {
    "load": ("ld.acquire.{0}.b32 %seen, [%flag];", ""),
    "atomic": ("atom.acquire.{0}.or.b32 %seen, [%flag], 0;", ""),
    "fence": ("ld.relaxed.{0}.b32 %seen, [%flag];", "fence.acq_rel.{0};"),
    "acquire fence": ("ld.relaxed.{0}.b32 %seen, [%flag];", "fence.acquire.{0};"),
}
NO_ACQUIRES = {
    "relaxed": ("ld.relaxed.{0}.b32 %seen, [%flag];", ""),
    "release fence": ("ld.relaxed.{0}.b32 %seen, [%flag];", "fence.release.{0};"),
    "releasing atomic": ("atom.release.{0}.or.b32 %seen, [%flag], 0;", ""),
}


@pytest.fixture(scope="module")
def compile_cache():
    return ROOT / "build" / "check-cache"


def message_passing(ptxstep, release, acquire, scopes=("gpu", "gpu"), reader="gpu"):
    block, thread = READERS[reader]
    poll, after = (each.format(scopes[1]) for each in acquire)
    ptx = f"""
        .version 8.6
        .target sm_90
        .address_size 64
        .entry pass(.param .u64 data, .param .u64 flag) {{
          .reg .b64 %data, %flag; .reg .b32 %id, %t, %seen, %dropped; .reg .pred %p;
          ld.param.u64 %data, [data]; ld.param.u64 %flag, [flag];
          mov.u32 %id, %ctaid.x; mov.u32 %t, %tid.x; mad.lo.u32 %id, %id, 64, %t;
          setp.eq.u32 %p, %id, {64 * block + thread}; @%p bra poll;
          setp.ne.u32 %p, %id, 0; @%p ret;
          st.b32 [%data], 42;
          {release.format(scopes[0])}
          ret;
        poll:
          {poll}
          setp.eq.u32 %p, %seen, 0; @%p bra poll;
          {after}
          ld.b32 %seen, [%data];
          st.b32 [%data+4], %seen;
        }}"""
    spec = {
        "source": ptxstep.write("pass.ptx", ptx),
        "buffers": {"data": zeros("i32", 2), "flag": zeros("i32", 2)},
        "args": buffers("data", "flag"),
    }
    return ["run", ptxstep.write("pass.json", spec | {"grid": 4, "block": 64, "cluster": 2})]


def assert_data_races(ptxstep, words, *options):
    report = ptxstep.json(*words, "--check", *options, status=1)
    assert {each["kind"] for each in report["findings"]} == {"race"}
    assert any("data" in each["message"] for each in report["findings"])


@pytest.mark.parametrize("release", RELEASES)
def test_any_release_pattern_synchronises_with_any_acquire_pattern(ptxstep, release):
    for acquire in ACQUIRES.values():
        assert_clean(ptxstep, *message_passing(ptxstep, RELEASES[release], acquire), "--strict")


@pytest.mark.parametrize("release", NO_RELEASES)
def test_what_is_no_release_pattern(ptxstep, release):
    assert_data_races(ptxstep, message_passing(ptxstep, NO_RELEASES[release], ACQUIRES["load"]))


@pytest.mark.parametrize("acquire", NO_ACQUIRES)
def test_what_is_no_acquire_pattern(ptxstep, acquire):
    assert_data_races(ptxstep, message_passing(ptxstep, RELEASES["store"], NO_ACQUIRES[acquire]))


@pytest.mark.sampled
@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("form", ["atomic", "fence"])
def test_each_scope_must_hold_the_other_thread(ptxstep, form, reader):
    for scopes in itertools.product(SCOPES, repeat=2):
        words = message_passing(ptxstep, RELEASES[form], ACQUIRES[form], scopes, reader)
        if min(map(SCOPES.index, scopes)) >= SCOPES.index(reader):
            assert_clean(ptxstep, *words)
        else:
            assert_data_races(ptxstep, words)


def test_a_volatile_poll_with_no_fence_is_tolerated_unless_the_check_is_strict(ptxstep):
    words = message_passing(ptxstep, RELEASES["fence"], ("ld.volatile.b32 %seen, [%flag];", ""))
    (idiom,) = ptxstep.json(*words, "--check")["tolerated"]
    assert "this read of data[0]" in idiom["message"]
    assert "tolerated: in pass at PTX line" in ptxstep(*words, "--check").stdout
    assert_data_races(ptxstep, words, "--strict")


def test_an_acquire_whose_result_is_dropped_orders_nothing(ptxstep):
    # The reader runs last in this schedule, but it does not wait for the writer.
    blind = ("atom.acq_rel.{0}.add.u32 %dropped, [%flag], 0; mov.u32 %seen, 1;", "")
    assert_data_races(ptxstep, message_passing(ptxstep, RELEASES["atomic"], blind))
    after_a_poll = (NO_ACQUIRES["relaxed"][0], "atom.acquire.{0}.or.b32 %seen, [%flag], 0;")
    assert_clean(ptxstep, *message_passing(ptxstep, RELEASES["atomic"], after_a_poll), "--strict")


def run_of(ptxstep, kernel, right, **fields):
    declared = {"out": zeros("i32", 256), "in": {"type": "i32", "values": list(range(1, 257))}}
    fields = {"kernel": kernel, "block": 128, "args": buffers("out", "in")} | fields
    spec = spec_for(ptxstep, "memory_model.cu", buffers=declared, **fields)
    return ["run", spec, f"-DRIGHT={right}", "--option=-arch=sm_90a"]


PAIR = {"grid": 2, "cluster": 2}


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("kernel", "reason", "fields"),
    [
        ("fence_of_other_space", "no fence.proxy.async", {}),
        ("fence_by_other_warp", "no fence.proxy.async", {}),
        ("global_store_then_copy", "no fence.proxy.async", {}),
        ("cleared_then_copied", "no fence.proxy.async", {}),
        ("released_in_flight", "no fence.proxy.async", {}),
        ("cached_after_store", "non-coherent", {}),
        ("volatile_cursor", "volatile does not", {"block": 1, "grid": 4}),
        ("volatile_maximum", "volatile does not", {"block": 32}),
        ("free_beside_reader", "this free of", {}),
        ("push_before_start", "may not have started", PAIR),
        ("push_before_exit", "may have exited", PAIR),
        ("narrow_remote_arrival", "no barrier or fence", PAIR),
        ("relaxed_wait", "no barrier or fence", {}),
        ("used_by_duplicates", "no barrier or fence", {}),
        ("sums_in_flight", "no wgmma.wait_group", {}),
        ("sums_overwritten", "this write of the register", {}),
        ("factor_overwritten", "which reads it", {}),
        ("volatile_lock", "takes the lock out[0]", {"block": 1, "grid": 3}),
        ("payload_after_flag", "no barrier or fence", {}),
        ("part_of_vector", "out[1]", {}),
    ],
)
def test_a_race_and_its_control(ptxstep, kernel, reason, fields):
    finding = the_finding(ptxstep, *run_of(ptxstep, kernel, 0, **fields))
    assert finding["kind"] == "race"
    assert reason in finding["message"]
    lines = (finding["line"], finding.get("other", {}).get("line"))
    assert line_of("memory_model.cu", kernel) in lines
    for seed in (0, 5):
        assert_clean(ptxstep, *run_of(ptxstep, kernel, 1, **fields), "--seed", seed)


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("kernel", "idiom"),
    [
        ("equal_stores", "store the same value"),
        ("first_guess", "compare and swap"),
        ("released_after_use", "follows finished accesses"),
        ("exit_during_copy", "exits without waiting"),
    ],
)
def test_a_tolerated_idiom_is_listed_and_is_a_finding_if_strict(ptxstep, kernel, idiom):
    words = run_of(ptxstep, kernel, 1)
    (listed,) = ptxstep.json(*words, "--check")["tolerated"]
    assert idiom in listed["message"]
    assert the_finding(ptxstep, *words, "--strict")["kind"] == "race"


@pytest.mark.parametrize(
    ("kernel", "said", "fields"),
    [("plain_flag", "raises a flag", {}), ("late_mbarrier", "by the ISA's rules", PAIR)],
)
def test_an_idiom_is_tolerated_only_with_its_fence(ptxstep, kernel, said, fields):
    words = run_of(ptxstep, kernel, 1, **fields)
    assert said in str(ptxstep.json(*words, "--check")["tolerated"])
    assert ptxstep.finding(*words, "--strict")["kind"] == "race"
    assert ptxstep.finding(*run_of(ptxstep, kernel, 0, **fields), "--check")["kind"] == "race"


def test_tolerated_idioms_are_the_same_on_any_number_of_cores(ptxstep):
    words = [*run_of(ptxstep, "equal_stores", 1, grid=64), "--check", "--threads"]
    assert ptxstep.json(*words, 1)["tolerated"] == ptxstep.json(*words, 4)["tolerated"]
