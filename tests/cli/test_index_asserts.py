"""A failed index assert gives the bad value, its place and the limit."""

import numpy as np
import pytest
from support.pools import Pool
from support.product import assert_has

FAILS = """extern "C" __global__ void k(void* index) {
  __assertfail("%s", "Indexing.cu", 1, "k", 1);
}"""
INDUCTOR = "index out of bounds: 0 <= tmp4 < 50"


def explain(ptxstep, name, inputs, message="idx < size", check=()):
    """An input that is a tuple is a shape, whose values do not matter."""
    pool = Pool(ptxstep)
    tensors = [
        (
            pool.allocate(
                np.zeros(value, np.float32) if isinstance(value, tuple) else np.array(value)
            ),
            argument,
            "input",
        )
        for argument, value in inputs.items()
    ]
    pool.record("s", FAILS % message, [tensors[0][0]], tensors, name=name, status=1)
    return ptxstep.finding("replay", "s", *check)


@pytest.mark.parametrize("check", [[], ["--check"]])
def test_an_embedding(ptxstep, check):
    inputs = {"weight": (50, 8), "indices": [[0, 49, 7], [3, 50, 2]]}
    finding = explain(ptxstep, "aten::embedding", inputs, check=check)
    assert finding["message"].endswith(
        "; indices[1, 1] is 50, and must be at least 0 and below 50, since weight is f32[50, 8]"
    )
    tensor = {"name": "indices", "type": "i64", "shape": [2, 3], "position": [1, 1]}
    assert_has(finding, kind="assert", index=4, tensor=tensor, buffer="buf1")


@pytest.mark.parametrize(
    ("name", "inputs", "expected"),
    [
        (
            "cross_entropy_loss",
            {"self": (3, 10), "target": [-100, 9, 10]},
            "target[2] is 10, and must be at least 0 and below 10,",
        ),
        ("nll_loss", {"self": (3, 10), "target": [255, 255, 11]}, "target[2] is 11"),
        ("nll_loss", {"self": (3, 10), "target": [255, 255, 11]}, "may be an ignore_index"),
        (
            "index_select",
            {"self": (9, 4), "index": [1, 5], "out": (9, 2)},
            "index[1] is 5, and must be at least 0 and below 4,",
        ),
        (
            "index_select",
            {"self": (9, 4), "index": [5, 9]},
            "index[1] is 9, and must be at least 0 and below 4 or 9, by the dimension",
        ),
        (
            "gather",
            {"self": (2, 3), "index": [[0, 1, 2, 2], [2, 1, 3, 0]]},
            "index[1, 2] is 3, and must be at least 0 and below 3,",
        ),
        ("scatter_add_", {"self": (6,), "index": [5, -1]}, "index[1] is -1"),
        (
            "index",
            {"self": (4, 7), "indices[0]": [-4, 3], "indices[1]": [6, -8]},
            "indices[1][1] is -8, and must be at least -7 and below 7,",
        ),
        ("take", {"self": (4, 7), "index": [27, 28]}, "index[1] is 28"),
    ],
)
def test_each_operator_has_its_own_limit(ptxstep, name, inputs, expected):
    assert expected in explain(ptxstep, f"aten::{name}", inputs)["message"]


def test_inductors_assert(ptxstep):
    inputs = {"in_ptr0": [3, -50, 77], "in_ptr1": (50, 8), "out_ptr0": [99]}
    message = explain(ptxstep, "triton_poi_fused_embedding_0", inputs, INDUCTOR)["message"]
    assert "most likely in_ptr0[2] is 77, and must be at least -50 and below 50" in message


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("aten::embedding", {"weight": (50, 8), "indices": [0, 49]}, "idx < size"),
        ("aten::index_select", {"self": (9, 4), "index": [5]}, "value is finite"),
        ("mine::embedding", {"weight": (50, 8), "indices": [50]}, "idx < size"),
        ("triton_poi_fused_0", {"in_ptr0": [77], "in_ptr1": [88]}, INDUCTOR),
        ("triton_poi_fused_0", {"in_ptr0": [77]}, INDUCTOR.replace("50", "ks0")),
        ("triton_poi_fused_0", {"in_ptr0": [77]}, INDUCTOR + "*ks0"),
    ],
)
def test_nothing_is_claimed_that_the_data_does_not_show(ptxstep, name, inputs, message):
    finding = explain(ptxstep, name, inputs, message)
    assert "tensor" not in finding
    assert "must be" not in finding["message"]
