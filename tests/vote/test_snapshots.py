"""Snapshots, and the fingerprints of ranks, as voters."""

import shutil

import numpy as np
import pytest
from support.product import FIXTURES, assert_has, buffers
from support.snapshot_format import Reader
from support.voting import ADD, record_add, standings

GPU = {"kind": "gpu", "name": "Model A", "architecture": 90, "driver": "580.1"}


def copy(ptxstep, name, *, flip=None, device=None, source="s"):
    """A copy of a snapshot, as if from another device, or with one bit of a result flipped."""
    shutil.copytree(ptxstep.folder / source, ptxstep.folder / name)
    reader = Reader(ptxstep.folder / name)
    if device:
        reader.of_type("origin")[0]["device"] = device
    if flip:
        element, bit = flip
        changed = reader.of_type("outcome")[0]["changed"][0]
        words = np.frombuffer(reader.blob(changed["contents"]), np.uint32).copy()
        words[element] ^= 1 << bit
        changed["contents"] = reader.store(words.tobytes())
    reader.rewrite()
    return name


@pytest.fixture
def recorded(ptxstep):
    return record_add(ptxstep)


def test_a_run_and_its_replays_agree(ptxstep, recorded):
    ptxstep("replay", recorded, "-o", "again")
    report = ptxstep.json("vote", recorded, "again", record_add(ptxstep, "third"))
    assert (report["status"], standings(report)) == ("ok", ["agrees"] * 3)


@pytest.mark.parametrize("place", range(3))
def test_the_odd_snapshot_is_outvoted_and_voters_keep_their_order(ptxstep, recorded, place):
    names = [copy(ptxstep, "z"), recorded]
    names.insert(place, copy(ptxstep, "odd", flip=(70, 31)))
    report = ptxstep.json("vote", *names, status=1)
    assert [(voter["name"], voter["verdict"]) for voter in report["voters"]] == [
        (name, "outvoted" if name == "odd" else "agrees") for name in names
    ]
    odd = report["voters"][place]
    assert_has(odd, launch=0, kernel="add", bits_set=[31], bits_cleared=None)
    assert "first out[70]" in odd["difference"]["message"]
    assert "drain" not in report


def test_a_tie_is_undecided(ptxstep, recorded):
    sides = [recorded, copy(ptxstep, "b", flip=(0, 0))]
    assert standings(ptxstep.json("vote", *sides, status=1)) == ["undecided"] * 2
    sides += [copy(ptxstep, "c"), copy(ptxstep, "d", flip=(0, 0))]
    assert standings(ptxstep.json("vote", *sides, status=1)) == ["undecided"] * 4


@pytest.mark.parametrize("change", [{"name": "Model B"}, {"driver": "590.2"}])
def test_models_and_drivers_vote_apart(ptxstep, recorded, change):
    names = [copy(ptxstep, f"a{i}", device=GPU) for i in range(3)]
    names += [copy(ptxstep, f"b{i}", device=GPU | change, flip=(0, 0)) for i in range(2)]
    assert "blames no card" in ptxstep("vote", *names).stdout
    assert standings(ptxstep.json("vote", *names[:4], status=1)) == [*["agrees"] * 3, "undecided"]
    names.append(copy(ptxstep, "b2", device=GPU | change))
    assert standings(ptxstep.json("vote", *names, status=1)) == [*["agrees"] * 5, "outvoted"]


def test_snapshots_whose_inputs_differ_are_refused(ptxstep, recorded):
    other = record_add(ptxstep, "other", seed=2)
    assert "their inputs differ" in ptxstep.error("vote", recorded, copy(ptxstep, "b"), other)
    ptxstep("replay", recorded, "-o", "again")
    assert "counted twice" in ptxstep.error("vote", recorded, "again", "./again")


def test_a_replay_of_some_blocks_is_refused(ptxstep, recorded):
    ptxstep("replay", recorded, "--only-block", "0", "-o", "part", status=(0, 1, 2))
    assert "only some blocks" in ptxstep.error("vote", recorded, copy(ptxstep, "b"), "part")


def test_voters_that_left_no_snapshot_are_not_tested(ptxstep, recorded):
    report = ptxstep.json("vote", recorded, copy(ptxstep, "b"), "--voters", 3, status=2)
    assert standings(report) == ["agrees", "agrees", "not-tested"]


def test_another_build_of_the_kernel_votes_with_a_note(ptxstep, recorded):
    ptxstep.write("edited.cu", ADD.replace("fadd_rn", "fadd_ru"))
    ptxstep("replay", recorded, "--with", "edited.cu", "-o", "edited", status=1)
    names = [recorded, "edited", copy(ptxstep, "b")]
    assert standings(ptxstep.json("vote", *names, status=1)) == ["agrees", "outvoted", "agrees"]
    assert "s and edited ran different code" in ptxstep("vote", *names, status=1).stdout


def test_a_wrong_result_may_be_a_later_launchs_input(ptxstep):
    source = "__global__ void step(float* x) { x[0] = x[0] * 2 + EXTRA; }"
    launch = {"kernel": "step", "grid": [1], "block": [1], "args": buffers("x")}
    x = {"type": "f32", "count": 1, "fill": 1}
    spec = ptxstep.spec(source, buffers={"x": x}, launches=[launch] * 3)
    for name, extra in zip("abc", (0, 1, 0), strict=True):
        ptxstep("run", spec, "-D", f"EXTRA={extra}", "-o", name)
    report = ptxstep.json("vote", *"abc", status=1)
    assert standings(report) == ["agrees", "outvoted", "agrees"]
    assert report["voters"][1]["launch"] == 0


def record_sum(ptxstep, statement):
    source = f"__global__ void sum(float* total, const float* x) {{ {statement}; }}"
    total, x = {"type": "f32", "count": 1, "fill": 0}, {"type": "f32", "count": 64, "random": True}
    spec = ptxstep.spec(source, block=[64], args=[{"buffer": total}, {"buffer": x}])
    ptxstep("run", spec, "-o", "s")


def test_float_atomics_blame_nobody(ptxstep):
    record_sum(ptxstep, "atomicAdd(total, x[threadIdx.x])")
    b, c, d = copy(ptxstep, "b", flip=(0, 0)), copy(ptxstep, "c", flip=(0, 1)), copy(ptxstep, "d")
    report = ptxstep.json("vote", "s", b, c, d, status=2)
    assert standings(report) == ["not-tested"] * 4
    assert "atomics" in report["left_out"][0]["reason"]
    assert standings(ptxstep.json("vote", "s", b, d, status=1)) == ["agrees", "undecided", "agrees"]


def test_a_race_is_the_kernels_fault(ptxstep):
    record_sum(ptxstep, "*total += x[threadIdx.x]")
    report = ptxstep.json(
        "vote", "s", copy(ptxstep, "b", flip=(0, 0)), copy(ptxstep, "c"), status=1
    )
    assert standings(report) == ["not-tested"] * 3
    assert report["findings"][0]["kind"] == "race"


@pytest.fixture
def ranks(ptxstep):
    """On rank1, one bit of the last layer's bias changed before the third step."""
    for rank, fixture in enumerate("aba"):
        shutil.copytree(FIXTURES / "pytorch" / fixture, ptxstep.folder / f"rank{rank}")
    return ["rank0", "rank1", "rank2"]


def test_ranks_name_the_first_operator_that_differs(ptxstep, ranks):
    report = ptxstep.json("vote", *ranks, status=1)
    assert standings(report) == ["agrees", "outvoted", "agrees"]
    assert_has(report["findings"][0], operator="aten::linear", module="2")
    assert "call number 3" in report["findings"][0]["message"]
    assert standings(ptxstep.json("vote", "rank0", "rank1", status=1)) == ["undecided"] * 2
    assert standings(ptxstep.json("vote", "rank0", "rank2")) == ["agrees"] * 2


@pytest.mark.parametrize("kept", [1, 5, 40])
def test_a_rank_that_ended_early_is_not_tested(ptxstep, ranks, kept):
    shutil.copytree(ptxstep.folder / "rank0", ptxstep.folder / "short")
    reader = Reader(ptxstep.folder / "short")
    for batch in reader.of_type("fingerprints"):
        entries = reader.blob(batch["entries"])[: 40 * kept]
        kept -= len(entries) // 40
        batch["entries"] = reader.store(entries)
    reader.rewrite()
    report = ptxstep.json("vote", "rank0", "rank2", "short", status=2)
    assert standings(report) == ["agrees", "agrees", "not-tested"]


def give_own_data(folder, rank):
    """As in data-parallel training, only the parameters stay the same on all ranks."""
    reader = Reader(folder)
    operators = reader.of_type("fingerprinted")
    entry = np.dtype({"names": ["op", "digest"], "formats": ["u4", "u8"], "offsets": [8, 16]})
    for batch in reader.of_type("fingerprints"):
        data = bytearray(reader.blob(batch["entries"]))
        for call in np.ndarray(len(data) // 40, entry, data, strides=40):
            if operators[call["op"]]["operator"] != "aten::_foreach_add_":
                call["digest"] ^= np.uint64(rank)
        batch["entries"] = reader.store(bytes(data))
    reader.rewrite()


def test_ranks_with_data_of_their_own_vote_on_their_parameters(ptxstep, ranks):
    for rank, name in enumerate(ranks):
        give_own_data(ptxstep.folder / name, rank)
    assert standings(ptxstep.json("vote", "rank0", "rank2")) == ["agrees"] * 2
    report = ptxstep.json("vote", *ranks, status=1)
    assert standings(report) == ["agrees", "outvoted", "agrees"]
    assert report["findings"][0]["operator"] == "aten::_foreach_add_"


def real_ranks(job):
    return [FIXTURES / "pytorch/ranks" / f"{job}{rank}" for rank in range(3)]


def test_the_ranks_of_a_sound_data_parallel_job_agree(ptxstep):
    assert standings(ptxstep.json("vote", *real_ranks("sound"))) == ["agrees"] * 3


def test_a_bit_that_flipped_in_a_collectives_result_is_found_there(ptxstep):
    report = ptxstep.json("vote", *real_ranks("flipped"), status=1)
    assert standings(report) == ["agrees", "outvoted", "agrees"]
    assert report["findings"][0]["operator"] == "c10d::allreduce_"


def drop_fingerprints(folder, is_dropped):
    """`is_dropped` takes an operator's name, and the number of a collective's call."""
    reader = Reader(folder)
    operators = reader.of_type("fingerprinted")
    for batch in reader.of_type("fingerprints"):
        calls = np.frombuffer(reader.blob(batch["entries"]), "u8,u4,V28")
        kept = [not is_dropped(operators[op]["operator"], number) for number, op, _ in calls]
        batch["entries"] = reader.store(calls[kept].tobytes())
    reader.rewrite()


def copies_of_sound_ranks(ptxstep):
    return [shutil.copytree(each, ptxstep.folder / each.name) for each in real_ranks("sound")]


def test_ranks_need_not_read_the_same_results_of_collectives(ptxstep):
    ranks = copies_of_sound_ranks(ptxstep)
    for rank in ranks[1:]:
        drop_fingerprints(rank, lambda name, call: name == "c10d::allreduce_" and call == 2)
    assert standings(ptxstep.json("vote", *ranks)) == ["agrees"] * 3


def test_a_rank_that_never_updates_its_parameters_is_not_tested(ptxstep):
    ranks = copies_of_sound_ranks(ptxstep)
    drop_fingerprints(ranks[1], lambda name, _: name.startswith("aten::_foreach"))
    assert standings(ptxstep.json("vote", *ranks, status=2)) == ["agrees", "not-tested", "agrees"]


def test_a_diff_of_ranks_names_the_copy_that_gave_them_their_own_data(ptxstep):
    printed = ptxstep("diff", *real_ranks("flipped")[:2], status=1).stdout
    assert printed.startswith("operator aten::to")
    assert "aten::to, before launch 0" in printed


def test_ranks_pass_over_what_is_ignored(ptxstep, ranks):
    assert ptxstep.finding("vote", *ranks, "--ignore", "linear")["operator"] == "aten::square"
    assert "--ignore" in ptxstep.error("vote", *ranks, "--ignore", "(")


def test_fingerprints_do_not_vote_alone_or_with_launches(ptxstep, ranks, recorded):
    assert "give each rank's snapshot" in ptxstep.error("vote", "rank0")
    assert "no fingerprints" in ptxstep.error("vote", *ranks, recorded)
