"""Voting among several GPUs of the stand-in driver, of which some are faulty."""

import signal

import numpy as np
import pytest
from support.product import assert_has
from support.voting import (
    bad_gpus,
    finished_ballots,
    record_add,
    report_of,
    standings,
    start_vote,
    wait_until,
)

pytestmark = pytest.mark.heavy


@pytest.fixture(autouse=True)
def recorded(ptxstep):
    return record_add(ptxstep, "s", "--device", "gpu", env=bad_gpus("good"))


def vote(ptxstep, kinds, *words, status=1):
    words = ["s", "-o", "ballots", "--host", "node7", *words]
    return ptxstep.json("vote", *words, status=status, env=bad_gpus(kinds))


def test_sound_gpus_agree_even_with_no_memory_to_spare(ptxstep):
    report = vote(ptxstep, "good small", "--device", "all", "--repeat", 20, status=0)
    assert standings(report) == ["agrees"] * 2
    assert not (ptxstep.folder / "ballots/results").exists()


def test_a_persistent_fault_is_traced_to_its_instruction_and_sm(ptxstep):
    report = vote(ptxstep, "good subtracts good")
    assert standings(report) == ["agrees", "persistent", "agrees"]
    assert report["drain"] == "node7"
    odd = report["voters"][1]
    uuid = "GPU-a1a1a1a1-a1a1-a1a1-a1a1-a1a1a1a1a1a1"
    assert_has(odd, host="node7", uuid=uuid, serial="132001", runs=5, differing_runs=5, sm=5)
    assert "256 of 2048 elements of out differ, first out[1280]" in odd["difference"]["message"]
    assert_has(odd["instruction"], line=3, block=[5, 0, 0])
    assert odd["instruction"]["instruction"].startswith("add.rn.f32")

    pair = odd["other_snapshot"], odd["snapshot"]
    assert "out[1280]" in ptxstep.finding("diff", *pair)["message"]
    assert_has(ptxstep.finding("step", *pair), kind="divergence", line=3, block=[5, 0, 0])


def test_a_transient_fault_is_kept_with_the_bit_that_flipped(ptxstep):
    report = vote(ptxstep, "flips good good", "--repeat", 10)
    assert standings(report) == ["transient", "agrees", "agrees"]
    odd = report["voters"][0]
    assert_has(odd, runs=10, differing_runs=1)
    right, wrong = (
        np.array(ptxstep.values(snapshot, "out", "--all"), np.float32).view(np.uint32)
        for snapshot in ("s", odd["snapshot"])
    )
    assert [(i, bits) for i, bits in enumerate(right ^ wrong) if bits] == [(7, 1 << 9)]
    assert odd["bits_set" if wrong[7] > right[7] else "bits_cleared"] == [9]


def test_a_stray_store_and_a_fault_are_transient(ptxstep):
    report = vote(ptxstep, "good good strays faults")
    assert standings(report) == ["agrees", "agrees", "transient", "transient"]
    assert "first a[16384]" in report["voters"][2]["difference"]["message"]
    assert "illegal address" in report["voters"][3]["difference"]["message"]


def test_two_gpus_that_differ_are_undecided(ptxstep):
    report = vote(ptxstep, "good subtracts")
    assert standings(report) == ["undecided"] * 2
    assert "drain" not in report


def test_results_that_vary_with_float_atomics_blame_no_card(ptxstep):
    source = "__global__ void sum(float* out) { atomicAdd(out + threadIdx.x % 8, 0.1f); }"
    spec = ptxstep.spec(source, block=[64], args=[{"buffer": {"type": "f32", "count": 8}}])
    ptxstep("run", spec, "-o", "s", "--force", "--device", "gpu", env=bad_gpus("good"))
    report = vote(ptxstep, "flips flips good", status=2)
    assert standings(report) == ["not-tested"] * 3
    assert "atomics" in report["left_out"][0]["reason"]
    assert "drain" not in report


def test_another_model_votes_apart(ptxstep):
    assert standings(vote(ptxstep, "good good other other", status=0)) == ["agrees"] * 4


def test_dead_and_stalled_gpus_are_not_tested_until_a_second_run(ptxstep):
    report = vote(ptxstep, "good dies stalls", "--timeout", 3, status=2)
    assert standings(report) == ["agrees", "not-tested", "not-tested"]
    assert "drain" not in report
    # The first GPU would now be found out, if it ran again.
    assert standings(vote(ptxstep, "subtracts good good", status=0)) == ["agrees"] * 3


def test_ctrl_c_tallies_what_there_is(ptxstep):
    words = ["s", "-o", "ballots", "--host", "node7"]
    with start_vote(ptxstep, *words, env=bad_gpus("good stalls")) as process:
        wait_until(lambda: finished_ballots(ptxstep.folder / "ballots") == 1)
        process.send_signal(signal.SIGINT)
        assert standings(report_of(process)) == ["agrees", "not-tested"]
    assert process.returncode == -signal.SIGINT
    assert standings(vote(ptxstep, "good good", status=0)) == ["agrees"] * 2


def record(ptxstep, source, kind="good", **fields):
    spec = ptxstep.spec(source, **fields)
    ptxstep("run", spec, "-o", "s", "--force", "--device", "gpu", env=bad_gpus(kind))


FLOATS = [{"buffer": {"type": "f32", "count": 8, "fill": 0}}]


def test_a_kernel_that_writes_a_surface_agrees(ptxstep):
    source = """__global__ void paint(cudaSurfaceObject_t image) {
      surf2Dwrite(1.0f + threadIdx.x, image, 4 * threadIdx.x, 0);
    }"""
    surface = {"buffer": {"type": "f32", "count": 16, "fill": 0}, "size": [8, 2]}
    record(ptxstep, source, block=[8], args=[{"surface": surface}])
    assert standings(vote(ptxstep, "good good", status=0)) == ["agrees"] * 2


def test_a_bulk_sum_of_floats_blames_no_card(ptxstep):
    source = r"""__global__ void sum(float* out) {
      __shared__ __align__(16) float part[8];
      for (int i = 0; i < 8; ++i) part[i] = 0.1f * blockIdx.x + i;
      asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
      asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], 32;"
                   :: "l"(out), "r"((unsigned)__cvta_generic_to_shared(part)) : "memory");
      asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
    }"""
    record(ptxstep, source, grid=[4], args=FLOATS)
    assert standings(vote(ptxstep, "good flips good")) == ["agrees", "undecided", "agrees"]


def test_float_atomics_do_not_explain_a_crash(ptxstep):
    source = "__global__ void sum(float* out) { atomicAdd(out + threadIdx.x % 8, 0.1f); }"
    record(ptxstep, source, block=[64], args=FLOATS)
    report = vote(ptxstep, "flips faults good")
    assert standings(report) == ["not-tested", "undecided", "not-tested"]
    assert "illegal address" in report["voters"][1]["difference"]["message"]


def test_two_flaky_cards_of_three_are_shown_and_undecided(ptxstep):
    report = vote(ptxstep, "flips faults good")
    assert standings(report) == ["undecided", "undecided", "agrees"]
    assert "first out[7]" in report["voters"][0]["difference"]["message"]


def test_the_card_that_made_a_wrong_recording_is_traced(ptxstep):
    record_add(ptxstep, "s", "--force", "--device", "gpu", env=bad_gpus("subtracts"))
    report = vote(ptxstep, "good subtracts good")
    assert report["recording"]["verdict"] == "outvoted"
    assert_has(report["voters"][1], verdict="persistent", sm=5)
    assert report["voters"][1]["instruction"]["line"] == 3


def test_a_folder_refuses_another_recording_of_its_inputs(ptxstep):
    vote(ptxstep, "good good", status=0)
    record_add(ptxstep, "wrong", "--device", "gpu", env=bad_gpus("subtracts"))
    assert "other results" in ptxstep.error("vote", "wrong", "-o", "ballots", env=bad_gpus("good"))
    assert standings(ptxstep.json("vote", "ballots", "wrong", status=1))[-1] == "outvoted"


def test_a_gpu_with_fewer_runs_than_were_asked_for_is_not_tested(ptxstep):
    vote(ptxstep, "good good good", status=0)
    report = vote(ptxstep, "good good", "--repeat", 8, status=2)
    assert standings(report) == ["agrees", "agrees", "not-tested"]
    assert "5 of the 8 times" in report["voters"][2]["reason"]


def test_a_lost_ballot_or_a_lost_gpu_is_not_tested(ptxstep):
    vote(ptxstep, "good subtracts good")
    next(ptxstep.folder.glob("ballots/*a1a1*.ballot")).unlink()
    expected = ["agrees", "agrees", "not-tested"]
    assert standings(ptxstep.json("vote", "ballots", status=2)) == expected
    task = bad_gpus("good good") | {"SLURM_LOCALID": "0", "SLURM_GPUS_ON_NODE": "3"}
    ptxstep("vote", "s", "--worker", "-o", "job", env=task)
    assert standings(ptxstep.json("vote", "job", status=2)) == expected


def test_a_gpu_that_was_dead_in_one_folder_counts_once(ptxstep):
    vote(ptxstep, "good dies", status=2)
    ptxstep("vote", "s", "-o", "later", env=bad_gpus("good good"))
    for folders in (["ballots", "later"], ["later", "ballots"]):
        assert standings(ptxstep.json("vote", *folders)) == ["agrees"] * 2


def test_a_new_driver_does_not_clear_a_card(ptxstep):
    vote(ptxstep, "good flips good")
    report = vote(ptxstep, "good other good", "--repeat", 6)
    assert standings(report) == ["agrees", "transient", "agrees"]


def test_a_broken_driver_is_not_taken_for_a_machine_without_gpus(ptxstep):
    assert "driver fails" in ptxstep.error("vote", "s", env=bad_gpus("good broken"))
