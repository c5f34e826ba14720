"""A spec's launch holds what it can reach, however few buffers and launches there are."""

import pytest
from support.product import buffers, verdicts
from support.snapshot_format import Reader

SOURCE = """typedef unsigned long long Word;
__device__ int counter, spare = 3, scratch;
__device__ __noinline__ int next() { return ++counter; }
__global__ void add(int* x) {
  *x += 1;
#ifdef SPILL
  scratch = spare;
#endif
}
__global__ void count(int* x) { *x = next(); }
__global__ void others(int* x) { *x = spare + scratch; }
__global__ void keep(Word* table, int* x, Word key) { *table = Word(x) ^ key; }
__global__ void follow(Word* table, Word key) { *(int*)(*table ^ key) += 10; }
"""


def launch(kernel, *names, key=None):
    args = buffers(*names) + ([] if key is None else [{"u64": key}])
    return {"kernel": kernel, "grid": 1, "block": 1, "args": args}


def held_by_each(ptxstep, *launches):
    contents = {name: {"type": "i32", "values": [0]} for name in ("a", "b", "unused")}
    contents["table"] = {"type": "u64", "count": 1}
    ptxstep("run", ptxstep.spec(SOURCE, buffers=contents, launches=launches), "-o", "s")
    assert verdicts(ptxstep.json("replay", "s")) == ["same"] * len(launches)
    records = Reader(ptxstep.folder / "s").of_type("launch")
    return [{buffer["name"] for buffer in record["buffers"]} for record in records]


def test_its_own_buffers_and_variables_and_those_that_were_written(ptxstep):
    launches = [launch("add", "a"), launch("add", "b"), launch("count", "a"), launch("add", "b")]
    first, *later = held_by_each(ptxstep, *launches)
    assert first >= {"a", "unused", "table", "counter", "spare", "scratch"}
    assert "b" not in first
    assert later == [{"b"}, {"a", "counter"}, {"b", "counter"}]


def test_changed_code_is_given_the_variables_that_it_names(ptxstep):
    held_by_each(ptxstep, launch("count", "a"), launch("add", "b"))
    assert ptxstep.finding("replay", "s", "--launch", 1, "-D", "SPILL")["buffer"] == "scratch"


@pytest.mark.parametrize("tag", [0, 5 << 56])
def test_what_stored_pointers_lead_to(ptxstep, tag):
    launches = [launch("keep", "table", "a", key=tag), launch("follow", "table", key=tag)]
    assert held_by_each(ptxstep, *launches, launch("add", "b"))[1:] == [{"table", "a"}, {"b"}]
    assert ptxstep.values("s", "a") == [10]


def test_a_pointer_in_disguise_still_works(ptxstep):
    key = 0x1234_5678_9ABC
    held_by_each(ptxstep, launch("keep", "table", "a", key=key), launch("follow", "table", key=key))
    assert ptxstep.values("s", "a") == [10]
