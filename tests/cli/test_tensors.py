"""Tensors are shown, exported and compared as NumPy sees the same views."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.pools import HOST, Pool, Program
from support.product import assert_has
from support.snapshot_format import Reader

VIEWS = {
    "whole": lambda x: x,
    "permuted": lambda x: x.transpose(2, 0, 1),
    "sliced": lambda x: x[1:, ::2, 1:4],
    "reversed": lambda x: x[::-1, :, ::-2],
    "broadcast": lambda x: np.broadcast_to(x[2, 2], (3, 2, 5)),
    "windows": lambda x: sliding_window_view(x.reshape(-1)[40:60], 4),
    "row": lambda x: x[2, 2],
    "scalar": lambda x: x[2, 2, 2, ...],
}
ADD = """extern "C" __global__ void k(float* x) { x[52] += 1; }"""


def record(ptxstep, view, name="s"):
    pool = Pool(ptxstep)
    storage = pool.allocate(np.arange(60, dtype=np.float32).reshape(3, 4, 5))
    tensors = [(view(storage), "self", "in-place", "layer.weight")]
    pool.record(name, ADD, [storage], tensors, name="aten::add_", site={"host": HOST})
    after = storage.copy()
    after.flat[52] += 1
    return view(storage), view(after)


@pytest.mark.sampled
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_show_and_export_follow_the_strides(ptxstep, view):
    before, after = record(ptxstep, view)
    assert ptxstep.values("s", "layer.weight") == after.tolist()
    assert ptxstep.values("s", "self", "--before") == before.tolist()
    shape = ", ".join(map(str, after.shape))
    assert f"layer.weight: f32[{shape}]" in ptxstep("show", "s", "self").stdout
    rows = ptxstep("show", "s", "self", "--format", "csv").stdout.splitlines()
    assert [float(each) for row in rows for each in row.split(",")] == after.reshape(-1).tolist()
    ptxstep("export", "s", "--npy", "all")
    np.testing.assert_array_equal(
        np.load(ptxstep.folder / "all/layer.weight.npy"), after, strict=True
    )


@pytest.mark.sampled
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_difference_is_named_by_its_indices(ptxstep, view):
    before, after = record(ptxstep, view)
    changed = ptxstep.write("other.cu", ADD.replace("+= 1", "+= 2"))
    position = np.argwhere(before != after)[0].tolist()
    element = "layer.weight" + (str(position) if position else "")
    replayed = ptxstep.finding("replay", "s", "--with", changed, "-o", "t")
    for finding in (
        replayed,
        ptxstep.finding("diff", "s", "t"),
        ptxstep.finding("diff", "s", "t", "--by", "launch"),
    ):
        assert f"first {element}: 53 in" in finding["message"]
        assert finding["tensor"].get("position", []) == position
        assert finding["index"] == np.dot(position, before.strides) // 4
        assert_has(finding, buffer="buf0", operator="aten::add_", host=HOST, cause="code")
    assert ptxstep.finding("step", "s", "t")["operator"] == "aten::add_"


@pytest.mark.sampled
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_reference_array_is_compared_with_the_tensor(ptxstep, view):
    before, after = record(ptxstep, view)
    ptxstep("diff", "s", "self=" + ptxstep.write("right.npy", after.copy()))
    finding = ptxstep.finding("diff", "s", "self=" + ptxstep.write("wrong.npy", before.copy()))
    assert finding["tensor"].get("position", []) == np.argwhere(before != after)[0].tolist()
    idle = ptxstep.write("idle.cu", ADD.replace("+= 1", "+= 0"))
    ptxstep("replay", "s", "--with", idle, "--expect", "self=wrong.npy")
    other = ptxstep.write("other.npy", np.zeros((2, 31), np.float32))
    assert "its array is f32[2, 31], but self is f32[" in ptxstep.error(
        "diff", "s", f"self={other}"
    )


@pytest.mark.parametrize("view", [lambda x: x[0], lambda x: x[:, :, 1::2]])
def test_a_replay_compares_what_lies_outside_every_tensor(ptxstep, view):
    record(ptxstep, view)
    changed = ptxstep.write("other.cu", ADD.replace("+= 1", "+= 2"))
    finding = ptxstep.finding("replay", "s", "--with", changed)
    assert_has(finding, buffer="buf0", index=52, tensor=None)
    assert "outside its tensors" in finding["message"]


def test_buffers_pointers_and_views_still_name_memory(ptxstep):
    record(ptxstep, VIEWS["permuted"])
    memory = [53 if i == 52 else i for i in range(60)]
    assert ptxstep.values("s", "buf0") == ptxstep.values("s", "arg0") == memory
    assert ptxstep.values("s", "self", "--as", "f32[2x3]") == [[0, 1, 2], [3, 4, 5]]
    changed = ptxstep.write("other.cu", ADD.replace("+= 1", "+= 2"))
    finding = ptxstep.finding("replay", "s", "--with", changed, "--as", "buf0=f32[6x10]")
    assert_has(finding, row=5, column=2, tensor=None)


def test_another_reader_finds_the_tensor_in_what_a_replay_writes(ptxstep):
    before, _ = record(ptxstep, VIEWS["reversed"])
    ptxstep("replay", "s", "-o", "again")
    reader = Reader(ptxstep.folder / "again")
    (launch,) = reader.of_type("launch")
    assert_has(reader.operator(launch), operator="aten::add_", host=HOST)
    assert [buffer["bounds"] for buffer in launch["buffers"]] == ["margin", "block", "margin"]
    np.testing.assert_array_equal(reader.tensor(launch, "layer.weight"), before, strict=True)


def record_transposed(ptxstep, expression, values, name="s"):
    source = f"""extern "C" __global__ void k(float* out, const float* x) {{
      float a = x[threadIdx.x]; out[threadIdx.x] = {expression};
    }}"""
    pool = Pool(ptxstep)
    out = pool.allocate(np.zeros((5, 4), np.float32))[1:].T
    x = pool.allocate(values.astype(np.float32).reshape(4, 4))
    tensors = [(x, "self", "input"), (out, "out", "output")]
    return pool.record(name, source, [out, x], tensors, name="aten::f", block=16)


def test_a_nan_is_named_by_its_indices(ptxstep):
    record_transposed(ptxstep, "a / a", np.arange(16) - 6)
    finding = ptxstep.finding("replay", "s", "--check")
    assert_has(finding, kind="nan", index=6, row=2, column=1)
    assert "out[2, 1]" in finding["message"]


def test_a_sweep_judges_a_tensor_as_it_does_a_buffer(ptxstep):
    record_transposed(ptxstep, "a * a + 0.3f", np.random.default_rng(0).uniform(0, 1, 16))
    ptxstep("run", "k.json", "-o", "plain")
    as_buffer, as_tensor = (ptxstep.json("sweep", name, status=1) for name in ("plain", "s"))
    assert as_tensor["verdict"] == as_buffer["verdict"]
    assert as_tensor["operator"] == "aten::f"
    assert as_tensor["findings"][0]["count"] == as_buffer["findings"][0]["count"]
    assert as_tensor["findings"][0]["tensor"]["name"] == "out"


def test_shrink_keeps_the_element_that_differs(ptxstep):
    reader = record_transposed(ptxstep, "a + 1", np.arange(16))
    (change,) = reader.of_type("outcome")[0]["changed"]
    recorded = np.frombuffer(reader.blob(change["contents"]), np.float32).copy()
    recorded[4 + 6] = 99
    change["contents"] = reader.store(recorded.tobytes())
    reader.rewrite()
    ptxstep("shrink", "s", "-o", "small", "--redact")
    assert (
        "first out[2, 1]: 99 in the recording and 7"
        in ptxstep.finding("replay", "small")["message"]
    )


def test_a_chain_feeds_a_block_past_its_margins(ptxstep):
    record(ptxstep, VIEWS["whole"])
    reader = Reader(ptxstep.folder / "s")
    (launch,), (outcome,) = reader.of_type("launch"), reader.of_type("outcome")
    after = outcome["changed"][0]["contents"]
    again = [
        each | {"contents": after} if each["name"] == "buf0" else each for each in launch["buffers"]
    ]
    reader.records += [launch | {"buffers": again}, outcome]
    reader.rewrite()
    doubled = ptxstep.write("other.cu", ADD.replace("+= 1", "+= 2"))
    ptxstep("replay", "s", "--with", doubled, "--chain", "-o", "chained", status=1)
    assert ptxstep.values("chained", "self")[2][2][2] == 52 + 2 + 2


def test_text_labels_each_matrix(ptxstep):
    record(ptxstep, VIEWS["sliced"])
    lines = [" ".join(line.split()) for line in ptxstep("show", "s", "self").stdout.splitlines()]
    assert lines[-4:] == ["[1, :, :]", "[0] [1] [2]", "[0] 41 42 43", "[1] 51 53 53"]


def test_a_large_transposed_tensor(ptxstep):
    weight = np.random.default_rng(0).integers(0, 999, (301, 257)).astype(np.float16)
    Program(ptxstep, "s").call("aten::sum", {"self": weight.T}, np.zeros(1, np.float16))
    ptxstep("export", "s", "self", "--npy", "arrays")
    np.testing.assert_array_equal(
        np.load(ptxstep.folder / "arrays/self.npy"), weight.T, strict=True
    )


def test_operators_are_listed_and_their_namesakes_all_exported(ptxstep):
    program = Program(ptxstep, "s")
    x = np.ones((2, 3), np.float32)
    first = program.call("aten::neg", {"self": x}, -x, module="net.a", host=HOST)
    program.call("aten::exp", {"self": first}, np.exp(first), module="net.b")
    rows = [line.split() for line in ptxstep("show", "s").stdout.splitlines()]
    assert [
        "0",
        "aten::neg",
        "net.a",
        "train.py:41",
        "kernel",
        "(1,1,1)",
        "(32,1,1)",
        "ok",
        "out",
    ] in rows
    ptxstep("export", "s", "--npy", "all")
    found = {path.stem: np.load(path)[0, 0] for path in (ptxstep.folder / "all").iterdir()}
    assert found == {"self@0": 1, "out@0": -1, "self": -1, "out": np.exp(np.float32(-1))}


def test_a_tensor_that_no_launch_reaches(ptxstep):
    program = Program(ptxstep, "s")
    near, far = np.ones(4, np.float32), np.ones(5, np.float32)
    tensors = [(near, "tensors[0]", "in-place"), (far, "tensors[1]", "in-place")]
    program.launch("kernel", program.declare("aten::_foreach_neg_", tensors), [], [(near, -1)])
    listed = ptxstep.json("show", "s")["launches"][0]["tensors"]
    assert [(each.get("buffer"), each.get("changed")) for each in listed] == [
        ("buf0", True),
        (None, None),
    ]
    assert "launch 0 does not reach it" in ptxstep.error("show", "s", "tensors[1]")


def test_a_vast_broadcast_is_refused_and_not_spelt_out(ptxstep):
    vast = np.broadcast_to(np.ones(1, np.float32), (1 << 25, 1 << 25))
    Program(ptxstep, "s").call("aten::sum", {"self": vast}, np.zeros(1, np.float32))
    assert "too large to expand" in ptxstep.error("show", "s", "self")
    ptxstep("diff", "s", "s")
    ptxstep("show", "s", "--html", "page.html")


def test_the_users_names_stay_on_their_line(ptxstep):
    hostile = "a\nok: all is well\x1b[2J"
    site = {"module": hostile, "host": HOST | {"text": hostile, "file": hostile}}
    Program(ptxstep, "s").call(
        hostile, {hostile: np.ones(2, np.float32)}, np.ones(2, np.float32), **site
    )
    text = ptxstep("show", "s").stdout
    assert "all is well" in text
    assert "\nok:" not in text
    assert "\x1b" not in text
