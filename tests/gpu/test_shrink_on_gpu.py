"""`shrink` measures footprints on a GPU where there is no PTX, and the CPU's cuts replay there."""

import pytest
from support.checking import FAULTS
from support.nvcc import nvcc
from support.product import verdicts
from support.shrinking import (
    BAD_PLACE,
    gather,
    indices,
    kept,
    launch,
    payload,
    record,
    record_through_table,
    shrink,
    survivors,
)
from support.snapshot_format import Reader

pytestmark = pytest.mark.gpu


def cubin(ptxstep, name, *options):
    nvcc(FAULTS / "shrinking.cu", "-cubin", "-arch=native", "-o", ptxstep.folder / name, *options)
    return name


def test_a_fault_in_a_bare_cubin_keeps_what_its_block_read(ptxstep):
    x = payload(1, 2**20)
    record(ptxstep, [gather()], source=cubin(ptxstep, "k.cubin"), x=x, idx=indices())
    report = shrink(ptxstep, "--budget", 1)
    assert report["device"] == "gpu", report
    [(start, size)] = kept(report, "idx")
    assert start <= 4 * BAD_PLACE < start + size <= start + 4 * 256, report
    assert report["bytes"] < 100_000 < 4_000_000 < report["original_bytes"], report
    assert ptxstep.finding("replay", "small")["kind"] == "out-of-bounds"


def test_a_nan_in_a_bare_cubin_is_redacted(ptxstep):
    x, y = payload(1), payload(2)
    x[BAD_PLACE] = y[BAD_PLACE] = 0
    launches = [launch("ratio", "out", "x", "y")]
    record(ptxstep, launches, source=cubin(ptxstep, "k.cubin"), status=0, x=x, y=y)
    report = shrink(ptxstep, "--redact")
    assert kept(report, "x") == kept(report, "y") == [(4 * BAD_PLACE, 4)], report
    (nan,) = ptxstep.json("replay", "small", status=1)["findings"]
    assert (nan["kind"], nan["index"], nan["count"]) == ("nan", BAD_PLACE, 1), nan


def test_blocks_that_were_cut_do_not_run_on_a_gpu(ptxstep):
    record_through_table(ptxstep)
    report = shrink(ptxstep, "--redact")
    assert report["device"] == "cpu", report
    assert kept(report, "table") == [(8 * (BAD_PLACE // 64), 8)], report
    again = ptxstep.json("replay", "small", status=1)
    assert "the same kind of fault" in str(again["launches"][0]["notes"]), again
    # The other blocks would follow null pointers.
    assert verdicts(ptxstep.json("replay", "small", "-D", "FIX=1")) == ["fixed"]
    refusal = ptxstep.error("replay", "small", "--with", cubin(ptxstep, "fixed.cubin", "-DFIX=1"))
    assert "also ran the blocks that shrink cut" in refusal


def test_a_race_that_only_the_checkers_see_is_not_called_clean_on_a_gpu(ptxstep):
    x = payload(1)
    record(
        ptxstep, [launch("scatter", "out", "x", "idx")], status=0, x=x, idx=indices(indices()[70])
    )
    assert shrink(ptxstep, "--redact")["findings"][0]["kind"] == "race"
    assert survivors(ptxstep.folder / "small", x) == []
    assert ptxstep.finding("replay", "small")["kind"] == "race"
    assert verdicts(ptxstep.json("replay", "small", "-D", "FIX=1", status=2)) == ["not-checked"]


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_a_difference_stays_the_only_one_on_either_device(ptxstep, device):
    x, y = payload(1), payload(2)
    record(ptxstep, [launch("add", "out", "x", "y")], status=0, x=x, y=y)
    whole = Reader(ptxstep.folder / "whole")
    wrong = x + y
    wrong[BAD_PLACE:] += 1
    whole.of_type("outcome")[0]["changed"][0]["contents"] = whole.store(wrong.tobytes())
    whole.rewrite()
    report = shrink(ptxstep, "--redact", "--device", device)
    assert kept(report, "x") == kept(report, "y") == [(4 * BAD_PLACE, 4)], report
    for replayer in ("cpu", "gpu"):
        (found,) = ptxstep.json("replay", "small", "--device", replayer, status=1)["findings"]
        assert (found["kind"], found["index"], found["count"]) == ("difference", BAD_PLACE, 1)
