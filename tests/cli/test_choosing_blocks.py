"""--block and --seed, as people type them."""

import numpy as np
import pytest


@pytest.fixture
def spec(ptxstep):
    source = "__global__ void k(int* ran) { ran[blockIdx.x + 4 * blockIdx.y] = 1; }"
    ran = {"name": "ran", "buffer": {"type": "i32", "count": 8, "fill": 0}}
    return ptxstep.spec(source, grid=[4, 2], args=[ran])


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("texts", "blocks"),
    [
        (["2", " 2 ", "(2)", "2-2"], [2]),
        (["2,1", "2 1 0", "(2, 1, 0)", "[2,1]", "{2,1,0}", "block (2,1,0),"], [6]),
        (["1-2", "1 - 2", "1..2"], [1, 2]),
        (["2-3,0-1"], [2, 3, 6, 7]),
    ],
)
def test_each_spelling_runs_the_same_blocks(ptxstep, spec, texts, blocks):
    for text in texts:
        ran = ptxstep.outputs("run", spec, "--block", text)["ran"]
        assert np.flatnonzero(ran).tolist() == blocks, text


@pytest.mark.parametrize(
    ("option", "text", "cause"),
    [
        ("--block", "-1", "cannot be negative"),
        ("--block", "1 -1", "cannot be negative"),
        ("--block", "1,-1", "cannot be negative"),
        ("--block", "0x1", "not a size"),
        ("--block", "2-1", "must rise"),
        ("--block", "0,1,2,3", "repeat the option"),
        ("--block", "(1)(2)", "repeat the option"),
        ("--block", "1,,0", "expected a block's place"),
        ("--block", "(1", "expected a block's place"),
        ("--block", "9" * 30, "no grid is that large"),
        ("--block", "0-9999,0-9999", "at most 1048576 blocks"),
        ("--block", "0,2", "no block (0,2,0) in a grid of (4,2,1)"),
        ("--seed", "-1", "from 0 to 18446744073709551615"),
        ("--seed", 2**64, "from 0 to 18446744073709551615"),
        ("--seed", "1-5", "one whole number"),
    ],
)
def test_a_bad_value_is_refused_with_its_cause(ptxstep, spec, option, text, cause):
    assert cause in ptxstep.error("run", spec, option, text)
