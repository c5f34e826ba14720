"""`shrink` keeps each kind of failure, and little else."""

import shutil
import zipfile

import numpy as np
import pytest
from support.checking import spec_for, zeros
from support.product import FIXTURES, assert_has, verdicts
from support.shrinking import (
    BAD_INDEX,
    BAD_PLACE,
    COUNT,
    everything_in,
    gather,
    indices,
    kept,
    launch,
    payload,
    place_of,
    record,
    record_through_table,
    shrink,
    survivors,
)
from support.snapshot_format import Reader

BAD_BLOCK = {"first": [BAD_PLACE // 64 % 16, BAD_PLACE // 1024, 0], "count": 1}


def replayed(ptxstep, *options):
    return ptxstep.json("replay", "small", *options, status=1)["findings"]


def assert_fails_alike(ptxstep, finding):
    assert [place_of(each) for each in replayed(ptxstep)] == [place_of(finding)]


def test_a_fault_keeps_one_launch_one_block_and_what_it_reads(ptxstep):
    x, other = payload(1), payload(2)
    launches = [launch("twice", "other")] * 3 + [gather()]
    (fault,) = record(ptxstep, launches, x=x, idx=indices(), other=other)["findings"]
    report = shrink(ptxstep)
    assert place_of(report["findings"][0]) == place_of(fault)
    (only,) = report["launches"]
    assert_has(only, original_launch=3, grid=[16, 4, 1], blocks=[BAD_BLOCK])
    first = BAD_PLACE // 64 * 64
    assert kept(report, "idx") == [(4 * first, 4 * 64)]
    read = [at for at in indices()[first : first + 64] if at != BAD_INDEX]
    assert {x[at] for at in survivors(ptxstep.folder / "small", x)} == set(x[read])
    assert [buffer["name"] for buffer in only["buffers"]] == ["out", "x", "idx"]
    assert_fails_alike(ptxstep, fault)
    assert (ptxstep.folder / "small").stat().st_mode & 0o077 == 0

    assert "only block (7,2,0) of 64" in ptxstep.error("replay", "small", "--block", "3")
    stopped = ptxstep("debug", "small", "-batch", "-ex", "run", status=(0, 1)).stdout
    assert "(7,2,0)" in stopped


def test_a_change_is_called_a_fix_only_if_the_cut_did_not_make_it_one(ptxstep):
    record(ptxstep, [gather()], x=payload(1), idx=indices())
    shrink(ptxstep, "--redact")
    fixed = ptxstep.json("replay", "small", "-D", "FIX=1")
    assert verdicts(fixed) == ["fixed"]
    assert "only what shrink kept" in fixed["launches"][0]["notes"][-1]
    # This reads the bad index in another block, and here reads what was cut.
    assert "idx[1536..1599], which shrink cut" in ptxstep.error("replay", "small", "-D", "FIX=2")
    # This overruns in the first block, whatever the data.
    assert_has(replayed(ptxstep, "-D", "FIX=3")[0], kind="out-of-bounds", block=[0, 0, 0], index=-1)


def test_redacting_leaves_only_what_the_failure_depends_on(ptxstep):
    x = payload(1)
    (fault,) = record(ptxstep, [gather(scale=1234.5677)], x=x, idx=indices())["findings"]
    whole = Reader(ptxstep.folder / "whole")
    whole.records[0]["arguments"] = ["train.py", "--token=SECRET"]
    whole.of_type("launch")[0].update(call_site=["/home/SECRET.py:3"], log=["launch SECRET"])
    whole.of_type("outcome")[0]["printed"] = "SECRET"
    whole.rewrite()

    listed = ptxstep("shrink", "whole", "-o", "plain").stdout
    for private in ("--token=SECRET", "/home/SECRET.py:3", "scale = 1234.5677", "shrinking.cu"):
        assert private in listed
    report = shrink(ptxstep, "--redact")
    assert (kept(report, "idx"), kept(report, "x")) == ([(4 * BAD_PLACE, 4)], [])
    assert survivors(ptxstep.folder / "small", x) == []
    everything = everything_in(ptxstep.folder / "small")
    for secret in (b"SECRET", np.float32(1234.5677).tobytes().hex().encode()):
        assert secret in everything_in(ptxstep.folder / "plain")
        assert secret not in everything
    assert not any(value.tobytes() in everything for value in x)
    assert_fails_alike(ptxstep, fault)
    assert [place_of(each)["thread"] for each in replayed(ptxstep, "--check")] == [fault["thread"]]


def test_a_replaced_parameter_is_gone_and_proves_no_fix(ptxstep):
    tokens = [101, 2023, 2003, 1037, 3595, 102]
    request = {"tokens": {"i32": tokens}, "n": {"i32": COUNT}, "limit": {"i32": 2**31 - 1}}
    launches = [launch("embed", "out", "x", "idx", {"struct": request})]
    record(ptxstep, launches, x=payload(1), idx=indices())
    parameters = shrink(ptxstep, "--redact")["launches"][0]["parameters"]
    assert [each["name"] for each in parameters[3:] if not each["replaced"]] == ["request.n"]
    everything = everything_in(ptxstep.folder / "small")
    assert np.int32(tokens[1:3]).tobytes().hex().encode() not in everything
    assert "0 (a stand-in)" in ptxstep("show", "small").stdout

    assert verdicts(ptxstep.json("replay", "small", "-D", "FIX=1")) == ["fixed"]
    # The real limit lets the bad index through, and its stand-in lets nothing through.
    assert ptxstep.finding("replay", "whole", "-D", "FIX=2")["kind"] == "out-of-bounds"
    assert "request.limit, which shrink replaced" in ptxstep.error("replay", "small", "-D", "FIX=2")


def test_what_is_made_from_a_shrunk_snapshot_says_so(ptxstep):
    x, y = payload(1), payload(2)
    x[BAD_PLACE] = y[BAD_PLACE] = 0
    record(ptxstep, [launch("ratio", "out", "x", "y")], status=0, x=x, y=y)
    assert "next" not in ptxstep.json("shrink", "whole", "-o", "small.zip", "--redact")
    assert zipfile.is_zipfile(ptxstep.folder / "small.zip")
    assert "--force" in ptxstep.error("shrink", "whole", "-o", "small.zip")

    for name in ("x", "out"):
        assert "was shrunk" in ptxstep("show", "small.zip", name).stderr
    assert not ptxstep("show", "small.zip", "out", "--before").stderr
    assert "out.npy" in ptxstep("export", "small.zip", "--npy", "arrays").stderr
    ptxstep("replay", "small.zip", "-o", "again", status=1)
    assert "shrunk and redacted" in ptxstep("show", "again").stdout
    swept = ptxstep("sweep", "small.zip", "--device", "cpu", status=(0, 1)).stdout
    assert "shrunk and redacted" in swept


def test_many_buffers_are_summed_up(ptxstep):
    source = """struct Rows { const float* row[20]; };
    __global__ void k(Rows rows, float* y) { for (auto row : rows.row) *y += *row; y[1] = 0; }"""
    rows = [{"buffer": {"type": "f32", "count": 1, "fill": 1}} for _ in range(20)]
    args = [{"array": rows}, {"buffer": zeros("f32", 1)}]
    ptxstep("run", ptxstep.spec(source, args=args), "-o", "whole", status=1)
    assert "32 B in 8 more buffers" in ptxstep("shrink", "whole", "-o", "small").stdout
    assert ptxstep("shrink", "whole", "-o", "all", "--all").stdout.count("(4 B of 4 B)") == 20


def test_a_large_footprint_is_bisected(ptxstep):
    count = 70_000
    idx = np.random.default_rng(0).integers(1, COUNT, count, dtype=np.int32)
    idx[2_000] = BAD_INDEX
    scan = launch("scan_all", "out", "x", "idx", {"i32": count}, grid=1)
    (fault,) = record(ptxstep, [scan], x=payload(1), idx=idx)["findings"]
    ((offset, size),) = kept(shrink(ptxstep), "idx")
    assert offset <= 4 * 2_000 < offset + size <= offset + 4096
    assert_fails_alike(ptxstep, fault)


def test_other_blocks_do_not_follow_pointers_that_were_cut(ptxstep):
    (fault,) = record_through_table(ptxstep)["findings"]
    assert kept(shrink(ptxstep, "--redact"), "table") == [(8 * (BAD_PLACE // 64), 8)]
    assert_fails_alike(ptxstep, fault)
    assert verdicts(ptxstep.json("replay", "small", "-D", "FIX=1")) == ["fixed"]


def test_an_assert_keeps_its_value_though_a_stand_in_would_fail_too(ptxstep):
    idx = indices(bad=-77) + 1
    (fault,) = record(ptxstep, [launch("require_positive", "idx")], idx=idx)["findings"]
    assert kept(shrink(ptxstep, "--redact"), "idx") == [(4 * BAD_PLACE, 4)]
    assert ptxstep.values("small", "idx", "--before")[BAD_PLACE] == -76
    # Nor do the stand-ins of later threads fail, once the first no longer hides them.
    assert verdicts(ptxstep.json("replay", "small", "-D", "FIX=1")) == ["fixed"]
    assert_fails_alike(ptxstep, fault)


@pytest.mark.sampled
@pytest.mark.parametrize("recorded_with", [(), ("--check",)])
def test_a_race_keeps_both_blocks_and_neither_value(ptxstep, recorded_with):
    x, idx = payload(1), indices(bad=indices()[70])
    launches = [launch("scatter", "out", "x", "idx")]
    record(ptxstep, launches, *recorded_with, status=len(recorded_with), x=x, idx=idx)
    race = ptxstep.finding("replay", "whole", "--check")
    report = shrink(ptxstep, "--redact")
    assert report["launches"][0]["blocks"] == [{"first": [1, 0, 0], "count": 1}, BAD_BLOCK]
    assert survivors(ptxstep.folder / "small", x) == []
    assert_fails_alike(ptxstep, race)
    assert verdicts(ptxstep.json("replay", "small", "-D", "FIX=1")) == ["fixed"]


def test_a_nan_is_not_made_anew_by_stand_ins(ptxstep):
    x, y = payload(1), payload(2)
    x[BAD_PLACE] = y[BAD_PLACE] = 0
    record(ptxstep, [launch("ratio", "out", "x", "y")], status=0, x=x, y=y)
    nan = ptxstep.finding("replay", "whole", "--check")
    shrink(ptxstep, "--redact")
    assert survivors(ptxstep.folder / "small", np.concatenate([x[x != 0], y[y != 0]])) == []
    (again,) = replayed(ptxstep)
    assert (place_of(again), again["count"]) == (place_of(nan), 1)


def test_what_earlier_launches_wrote_does_not_become_unwritten(ptxstep):
    launches = [launch("fill_most", "y", {"i32": BAD_PLACE}), launch("add", "out", "x", "y")]
    record(ptxstep, launches, status=0, x=payload(1), y={"type": "f32", "count": COUNT})
    unwritten = ptxstep.finding("replay", "whole", "--check")
    assert len(shrink(ptxstep, "--check")["launches"]) == 1
    (again,) = replayed(ptxstep)
    assert (place_of(again), again["count"]) == (place_of(unwritten), 1)


@pytest.mark.heavy
def test_a_hang_keeps_its_own_cycle(ptxstep):
    following = np.full(COUNT, -1, np.int32)
    following[[130, 140]] = [140, 130]
    launches = [launch("follow", "steps", "next")]
    options = ("--timeout", 0.4, "--threads", 1)
    (hang,) = record(ptxstep, launches, *options, next=following, steps=zeros("i32", COUNT))[
        "findings"
    ]
    report = shrink(ptxstep, *options)
    assert report["launches"][0]["blocks"] == [{"first": [2, 0, 0], "count": 1}]
    assert kept(report, "next") == [(4 * 128, 4 * 64)]
    assert_has(replayed(ptxstep)[0], kind="hang", block=hang["block"], thread=hang["thread"])


def test_blocks_that_take_tickets_stay_as_many_as_it_takes(ptxstep):
    launches = [launch("append", "few", "count", "x")]
    contents = {"few": zeros("f32", 5), "count": zeros("i32", 1), "x": payload(1)}
    (fault,) = record(ptxstep, launches, **contents)["findings"]
    assert shrink(ptxstep)["launches"][0]["blocks"] == [{"first": [0, 0, 0], "count": 6}]
    assert_fails_alike(ptxstep, fault)


def test_the_launch_that_made_a_bad_index_is_named_and_can_be_kept(ptxstep):
    launches = [launch("make_indices", "idx", "lengths"), launch("twice", "x"), gather()]
    record(ptxstep, launches, x=payload(1), lengths=indices() - 1, idx=zeros("i32", COUNT))
    (note,) = shrink(ptxstep)["notes"]
    assert f"idx[{BAD_PLACE}], which launch 0 (make_indices)" in note

    report = shrink(ptxstep, "--history", 5, "--redact", "--force")
    assert [each["original_launch"] for each in report["launches"]] == [0, 2]
    assert kept(report, "lengths", 0) == [(4 * BAD_PLACE, 4)]
    assert verdicts(ptxstep.json("replay", "small", status=1)) == ["same", "fault"]


def test_a_difference_keeps_one_element_and_its_inputs(ptxstep):
    x, y = payload(1), payload(2)
    record(ptxstep, [launch("add", "out", "x", "y")], status=0, x=x, y=y)
    assert "there is no failure to keep" in ptxstep.error("shrink", "whole", "-o", "small")
    assert not (ptxstep.folder / "small").exists()

    whole = Reader(ptxstep.folder / "whole")
    wrong = x + y
    wrong[BAD_PLACE:] += 1
    whole.of_type("outcome")[0]["changed"][0]["contents"] = whole.store(wrong.tobytes())
    whole.rewrite()
    assert "no failure" in ptxstep.error("shrink", "whole", "-o", "small", "--atol", 2)
    report = shrink(ptxstep, "--redact")
    assert kept(report, "x") == kept(report, "y") == [(4 * BAD_PLACE, 4)]
    assert {wrong[at] for at in survivors(ptxstep.folder / "small", wrong)} == {wrong[BAD_PLACE]}
    (difference,) = replayed(ptxstep)
    assert_has(difference, kind="difference", buffer="out", index=BAD_PLACE, count=1)


def test_a_suspected_overrun_keeps_its_victim(ptxstep):
    pool = {"buffer": "pool", "offset": 1000}
    launches = [
        launch("fill", "pool", {"i32": 1024}, grid=4, block=256),
        launch("fill", "other", {"i32": 8}, grid=1),
        launch("sum", "other", pool, {"i32": 1000}, grid=1, block=1),
    ]
    declared = {"pool": zeros("f32", 2000), "other": zeros("f32", 8)}
    ptxstep("run", spec_for(ptxstep, "pool.cu", buffers=declared, launches=launches), "-o", "whole")
    suspicion = ptxstep.finding("replay", "whole", "--check")
    assert [each["original_launch"] for each in shrink(ptxstep)["launches"]] == [0, 2]
    assert_fails_alike(ptxstep, suspicion)


def test_a_fault_recorded_on_a_gpu_shrinks_without_one(ptxstep):
    shutil.copytree(FIXTURES / "v1/out-of-bounds", ptxstep.folder / "whole")
    fault = ptxstep.finding("replay", "whole")
    shrink(ptxstep, "--device", "cpu")
    assert_fails_alike(ptxstep, fault)
    refusal = ptxstep.error("shrink", FIXTURES / "v1/no-ptx", "-o", "none", "--device", "cpu")
    assert "could not be checked" in refusal


def test_nothing_is_replaced_unasked_and_older_readers_see_a_gap(ptxstep):
    record(ptxstep, [gather()], x=payload(1), idx=indices())
    assert "name it with -o" in ptxstep.error("shrink", "whole")
    assert "while it is being read" in ptxstep.error("shrink", "whole", "-o", "whole", "--force")
    shrink(ptxstep)
    assert "--force" in ptxstep.error("shrink", "whole", "-o", "small")
    again = ptxstep.json("shrink", "small", "-o", "smaller", "--redact")
    assert kept(again, "idx") == [(4 * BAD_PLACE, 4)]

    small = Reader(ptxstep.folder / "small")
    (record_of_launch,) = small.of_type("launch")
    assert record_of_launch["gaps"] == ["the blocks and bytes that shrink cut"]
    record_of_launch["cut"]["blocks"] = [[60, 5]]
    small.rewrite()
    assert "corrupt" in ptxstep.error("replay", "small")
