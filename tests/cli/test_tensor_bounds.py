"""Overruns of a pool's blocks, whose margins are mapped."""

import numpy as np
import pytest
from support.pools import FORWARD, HOST, Pool
from support.product import assert_has

DOUBLE = """extern "C" __global__ void k(float* out, const float* x, int to, int from, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i + to] = i < n ? 2 * x[i + from] : -1.0f;
}"""
MENDED = DOUBLE.replace("  out[", "  if (i < n) out[")
SITE = {"module": "model.secret_layer", "host": HOST, "forward": FORWARD}


def record(
    ptxstep, threads, to=0, source=0, shape=(1000,), gap=8192, name="s", seed=0, code=DOUBLE
):
    pool = Pool(ptxstep, seed)
    out = pool.allocate(np.zeros(shape, np.float32), gap)
    x = pool.allocate(np.arange(1, out.size + 1, dtype=np.float32))
    numbers = [{"i32": number} for number in (to, source, out.size)]
    tensors = [(out, "out_ptr", "unstated"), (x, "x_ptr", "unstated", "model.secret_weight")]
    return pool.record(name, code, [out, x, *numbers], tensors, site=SITE, block=threads)


@pytest.mark.parametrize("command", [["replay"], ["replay", "--check"], ["diff", "s"]])
def test_a_store_past_a_tensor_is_a_finding_in_its_terms(ptxstep, command):
    record(ptxstep, 1024)
    finding = ptxstep.finding(*command, "s")
    assert_has(finding, kind="out-of-bounds", buffer="buf0", index=1000, count=24, operator="k")
    assert_has(finding, tensor={"name": "out_ptr", "type": "f32", "shape": [1000]}, **SITE)
    assert "out_ptr[1000]" in finding["message"]
    assert "out_ptr is f32[1000]" in finding["message"]
    assert "after" not in finding["message"]
    assert len(ptxstep.json(*command, "s", status=1)["findings"]) == 1


def test_step_blames_the_overrun(ptxstep):
    record(ptxstep, 1024)
    finding = ptxstep.finding("step", "s")
    assert "store to out_ptr[1000]" in finding["message"]
    assert finding["host"] == HOST


def test_show_does_not_pass_a_recorded_overrun(ptxstep):
    record(ptxstep, 1024)
    (launch,) = ptxstep.json("show", "s")["launches"]
    assert launch["outcome"] == "out-of-bounds"
    assert [buffer["name"] for buffer in launch["buffers"]] == ["buf0", "buf1"]
    text = ptxstep("show", "s").stdout
    assert "out_ptr[1000] to out_ptr[1023]" in text
    assert ".after" not in text
    assert "no buffer 'buf0.after'" in ptxstep.error("show", "s", "buf0.after")


def test_a_report_opens_with_the_operator_and_the_users_lines(ptxstep):
    record(ptxstep, 1024)
    opening = [
        "operator k in model.secret_layer",
        "  at /home/ada/train.py:41 in step",
        "    41 | loss = model(batch)",
        "  in the backward pass of /home/ada/model.py:17 in forward",
        "    17 | y = a * b",
    ]
    for words, status in [
        (["replay", "s"], 1),
        (["diff", "s", "s"], 1),
        (["show", "s", "--launch", 0], 0),
        (["shrink", "s", "-o", "small"], 0),
        (["sweep", "s"], 1),
    ]:
        assert ptxstep(*words, status=status).stdout.splitlines()[:5] == opening, words


@pytest.mark.parametrize("check", [[], ["--check"]])
def test_a_store_before_a_matrix(ptxstep, check):
    record(ptxstep, 200, to=-3, shape=(10, 20))
    finding = ptxstep.finding("replay", "s", *check)
    assert_has(finding, kind="out-of-bounds", index=-3, count=3)
    assert finding["tensor"] == {"name": "out_ptr", "type": "f32", "shape": [10, 20]}
    assert "element -3 of out_ptr" in finding["message"]
    assert "before" in finding["message"]


def test_only_the_checkers_see_a_load_from_a_margin(ptxstep):
    record(ptxstep, 1000, source=24)
    ptxstep("replay", "s")
    finding = ptxstep.finding("replay", "s", "--check")
    assert_has(finding, kind="out-of-bounds", buffer="buf1", index=1000, count=24, line=3)
    assert finding["tensor"]["name"] == "model.secret_weight"


def test_an_overrun_into_the_next_block(ptxstep):
    record(ptxstep, 136, shape=(128,), gap=0)
    finding = ptxstep.finding("replay", "s", "--check")
    assert_has(finding, kind="out-of-bounds", buffer="buf0", index=128, count=8)
    assert "landing in model.secret_weight" in finding["message"]
    assert "suspicion" not in finding


def test_a_margin_between_two_blocks_counts_against_the_nearer(ptxstep):
    pool = Pool(ptxstep)
    x = pool.allocate(np.ones(100, np.float32), gap=512)
    out = pool.allocate(np.zeros(100, np.float32))
    args = [out, x, {"i32": -2}, {"i32": 0}, {"i32": 100}]
    pool.record("s", DOUBLE, args, [(x, "x", "unstated"), (out, "out", "unstated")], block=100)
    assert "from out[-2] to out[-1]" in ptxstep.finding("replay", "s")["message"]


def test_a_vector_that_spans_the_end_replays(ptxstep):
    source = """extern "C" __global__ void k(float* out) {
      reinterpret_cast<float4*>(out)[threadIdx.x] = make_float4(5, 6, 7, 8);
    }"""
    pool = Pool(ptxstep)
    out = pool.allocate(np.zeros(13, np.float32))
    pool.record("s", source, [out], [(out, "out", "unstated")], block=4)
    assert_has(ptxstep.finding("replay", "s", "-o", "again"), index=13, count=3)
    assert ptxstep.values("again", "out") == [5, 6, 7, 8] * 3 + [5]
    assert "running 12 B past its end" in ptxstep.finding("replay", "s", "--check")["message"]


def test_an_end_pointer_belongs_to_its_block(ptxstep):
    source = """extern "C" __global__ void k(float* end) { end[-1 - (int)threadIdx.x] = 3; }"""
    pool = Pool(ptxstep)
    out = pool.allocate(np.zeros(50, np.float32))
    end = pool.memory[pool.blocks[0][1] // 4 :]
    pool.record("s", source, [end], [(out, "out", "unstated")], block=50)
    pool.record("past", source, [end], [(out, "out", "unstated")], block=51)
    ptxstep("replay", "s", "--check")
    assert_has(ptxstep.finding("replay", "past", "--check"), buffer="buf0", index=-1)


def test_a_load_from_a_margin_through_a_pointer_of_unknown_origin(ptxstep):
    source = """extern "C" __global__ void k(float* x, unsigned long long one) {
      x[0] = *reinterpret_cast<float*>(reinterpret_cast<unsigned long long>(x + 60) / one * one);
    }"""
    pool = Pool(ptxstep)
    x = pool.allocate(np.zeros(50, np.float32))
    pool.record("s", source, [x, {"u64": 1}], [(x, "x", "unstated")])
    assert_has(ptxstep.finding("replay", "s", "--check"), kind="out-of-bounds", index=60)


@pytest.mark.parametrize(
    ("threads", "name", "status"), [(100, "k", 0), (108, "k", 1), (108, "aten::cat", 0)]
)
def test_a_kernels_store_past_a_view(ptxstep, threads, name, status):
    pool = Pool(ptxstep)
    storage = pool.allocate(np.ones(400, np.float32))
    out, x = storage[20:120], storage[200:]
    args = [out, x, {"i32": 0}, {"i32": 0}, {"i32": 100}]
    tensors = [(out, "out", "unstated"), (x, "x", "unstated")]
    pool.record("s", DOUBLE, args, tensors, name=name, block=threads)
    report = ptxstep.json("replay", "s", "--check", status=status)
    assert [(each["index"], each["count"]) for each in report["findings"]] == [(100, 8)] * status
    assert any("views of a larger storage" in note for note in report["launches"][0]["notes"])


def test_a_race_names_the_tensors_element(ptxstep):
    source = """extern "C" __global__ void k(float* out) { out[7] = blockIdx.x; }"""
    pool = Pool(ptxstep)
    out = pool.allocate(np.zeros((4, 5), np.float32)).T
    pool.record("s", source, [out], [(out, "out", "unstated")], grid=2)
    finding = ptxstep.finding("replay", "s", "--check")
    assert_has(finding, kind="race", index=7, row=2, column=1)
    assert "out[2, 1]" in finding["message"]


@pytest.mark.parametrize("by", ["operator", "launch"])
def test_what_margins_hold_is_no_difference(ptxstep, by):
    record(ptxstep, 1000, name="a", seed=1)
    record(ptxstep, 1000, name="b", seed=2, gap=512)
    (launch,) = ptxstep.json("diff", "a", "b", "--by", by)["launches"]
    assert launch["verdict"] == "same"
    assert "already_differed" not in launch


def test_margins_are_not_data(ptxstep):
    record(ptxstep, 1000)
    assert sorted(ptxstep.outputs("replay", "s", "--chain")) == ["buf0", "buf1"]
    arrays = ptxstep.json("export", "s", "--npy", "arrays")["arrays"]
    assert [each["file"] for each in arrays] == ["model.secret_weight.npy", "out_ptr.npy"]
    assert (
        ".after" not in ptxstep("debug", "s", "-batch", "-ex", "run", "-ex", "info buffers").stdout
    )


def test_a_reproducer_keeps_the_margins_that_an_overrun_needs(ptxstep):
    record(ptxstep, 1024)
    ptxstep("export", "s", "--cuda", "reproducer")
    text = "".join(
        path.read_text(errors="replace") for path in (ptxstep.folder / "reproducer").glob("*.*")
    )
    assert '"buf0.after"' in text
    assert "past the end of out_ptr" in text


def test_mended_code_fixes_an_overrun_and_keeps_the_operator(ptxstep):
    record(ptxstep, 1024)
    report = ptxstep.json("replay", "s", "--with", ptxstep.write("m.cu", MENDED), "-o", "mended")
    assert_has(report["launches"][0], verdict="fixed", module="model.secret_layer")
    assert_has(ptxstep.json("show", "mended")["launches"][0], outcome="ok", host=HOST)


def add_listing(reader):
    """Keeps the kernel's text only as a listing, as for Triton's Python files."""
    (code,) = reader.of_type("code")
    code["listings"] = [code.pop("source")["main"]]
    reader.rewrite()


def test_a_finding_shows_its_line_from_the_listings(ptxstep):
    add_listing(record(ptxstep, 1024))
    line = DOUBLE.splitlines()[2].strip()
    assert_has(ptxstep.finding("replay", "s", "--check"), line=3, source=line)
    assert f"3 | {line}" in ptxstep("replay", "s", "--check", status=1).stdout
    assert ptxstep("show", "s", "--code", "source").stdout == DOUBLE
    assert line in ptxstep("debug", "s", "-batch", "-ex", "break 3", "-ex", "run").stdout


@pytest.mark.parametrize("check", [[], ["--check"]])
def test_shrink_keeps_the_operator_and_says_so(ptxstep, check):
    add_listing(record(ptxstep, 1024))
    text = ptxstep("shrink", "s", "-o", "small", *check).stdout.split("what remains")[1]
    for disclosed in (
        "loss = model(batch)",
        "/home/ada/model.py",
        "model.secret_weight",
        "text of",
    ):
        assert disclosed in text
    assert_has(ptxstep.finding("replay", "small"), kind="out-of-bounds", index=1000, **SITE)


@pytest.mark.parametrize("check", [[], ["--check"]])
def test_redaction_leaves_nothing_of_the_users_program(ptxstep, check):
    add_listing(record(ptxstep, 1024))
    ptxstep("shrink", "s", "-o", "small", "--redact", *check)
    journal = (ptxstep.folder / "small" / "journal.jsonl").read_text()
    for private in ("secret", "/home/ada", "model(batch)", "a * b", "out_ptr", "listings"):
        assert private not in journal
    finding = ptxstep.finding("replay", "small")
    assert_has(finding, operator="k", tensor={"name": "tensor0", "type": "f32", "shape": [1000]})
