"""Two runs that launch different kernels are lined up by operator."""

import numpy as np
import pytest
from support.browser import find_chromium, open_browser
from support.pools import HOST, Program
from support.product import assert_has, verdicts

RANDOM = np.random.default_rng(0)
X, W1, W2 = (RANDOM.normal(size=shape).astype(np.float32) for shape in [(8, 6), (5, 6), (4, 5)])


@pytest.fixture
def sides(ptxstep):
    return Program(ptxstep, "a"), Program(ptxstep, "b", start=0x7E0000000000)


def product(x, weight):
    """Each row's result is the same whatever the other rows are."""
    return (x[..., None, :] * weight).sum(-1)


def nudged(values, *position):
    values = values.copy()
    values[position] = np.nextafter(values[position], np.float32(np.inf))
    return values


def run_mlp(program, rows, kernels=("gemv",), nudge=None):
    x = X[:rows].copy()
    hidden = program.call(
        "aten::linear", {"input": x, "weight": W1}, product(x, W1), module="net.0"
    )
    active = np.abs(hidden) if nudge is None else nudged(np.abs(hidden), *nudge)
    active = program.call("aten::abs", {"self": hidden}, active, kernels, module="net.1", host=HOST)
    inputs = {"input": active, "weight": W2}
    return program.call(
        "aten::linear", inputs, product(active, W2) + (nudge is not None), module="net.2"
    )


def test_other_kernels_and_batches_with_the_same_rows_agree(ptxstep, sides):
    run_mlp(sides[0], 1)
    run_mlp(sides[1], 8, ["first_pass", "second_pass"], nudge=None)
    report = ptxstep.json("diff", "a", "b")
    assert report["by"] == "operator"
    assert verdicts(report) == ["same"] * 3
    assert_has(report["launches"][2], launch=2, other_launch=3, module="net.2")
    assert "only the rows in common" in report["launches"][0]["notes"][0]
    assert "ok: 3 operators identical" in ptxstep("diff", "a", "b").stdout
    ptxstep("diff", "a", "b", "--by", "launch", status=1)


def test_the_first_operator_whose_inputs_agree_is_named(ptxstep, sides):
    run_mlp(sides[0], 2)
    run_mlp(sides[1], 8, ["gemm", "splitKreduce_kernel"], nudge=(1, 3))
    report = ptxstep.json("diff", "a", "b", status=1)
    first, later = report["findings"]
    assert_has(first, operator="aten::abs", module="net.1", host=HOST, cause="reduction-order")
    assert_has(first, index=8, count=1, row=1, column=3)
    assert_has(later, module="net.2", cause="inputs")
    assert "input[1, 3] is" in later["message"]
    assert "aten::abs (launch 1) wrote input" in later["message"]
    launch = report["launches"][1]
    assert_has(launch, kernels=["gemv"], other_kernels=["gemm", "splitKreduce_kernel"])
    assert_has(launch["buffers"][0], elements=10, max_ulp=1)
    text = ptxstep("diff", "a", "b", status=1).stdout
    assert text.startswith("operator aten::abs in net.1\n")
    assert "kernels in b  gemm, splitKreduce_kernel" in text
    assert "f32[2, 5] and f32[8, 5]" in text
    assert verdicts(ptxstep.json("diff", "a", "b", "--launch", 0)) == ["same"]
    assert ptxstep.finding("diff", "a", "b", "--ulp", 1)["module"] == "net.2"


@pytest.mark.parametrize(
    ("name", "kernels", "error", "cause"),
    [
        ("aten::mm", ["sgemm_f32", "gemm_tf32"], 1e-4, "tf32"),
        ("aten::mm", ["sgemm_f32", "gemm_tf32"], 3, "algorithm"),
        ("aten::conv2d", ["winograd", "implicit_gemm"], 1e-6, "algorithm"),
        ("aten::sum", ["_Z6reduceILi4EEvv", "_Z6reduceILi8EEvv"], 1e-6, "reduction-order"),
        ("aten::index_add", ["add", "add"], 1e-6, "atomics"),
        ("aten::mul", ["mul", "mul"], 3, "undetermined"),
    ],
)
def test_the_likely_cause_is_never_padding(ptxstep, sides, name, kernels, error, cause):
    for program, kernel, result in zip(sides, kernels, [X, X + np.float32(error)], strict=True):
        program.call(name, {"self": X}, result, [kernel])
    finding = ptxstep.finding("diff", "a", "b")
    assert finding["cause"] == cause
    assert "arg0" not in finding["message"]
    assert ("more than rounding" in finding["message"]) == (error > 1)


def test_strides_and_flattening_do_not_matter(ptxstep, sides):
    result = product(X, W1)
    inputs = {"input": X[:2].reshape(1, 2, 6), "weight": W1}
    sides[0].call("aten::linear", inputs, result[:2].reshape(1, 2, 5))
    inputs = {"self": np.asfortranarray(X), "mat2": W1.T.copy()}
    sides[1].call("aten::mm", inputs, nudged(result, 1, 4), order="F")
    finding = ptxstep.finding("diff", "a", "b")
    assert finding["tensor"]["position"] == [0, 1, 4]
    assert "its inputs agree" in finding["message"]


def test_an_operators_inputs_are_from_before_its_first_launch(ptxstep, sides):
    for program, steps in zip(sides, [[4], [1, 3]], strict=True):
        x = X.round()
        number = program.declare("aten::add_", [(x, "self", "in-place")])
        for step in steps:
            program.launch("add", number, [], [(x, x + step)])
    assert verdicts(ptxstep.json("diff", "a", "b")) == ["same"]


def test_temporaries_are_neither_inputs_nor_outputs(ptxstep, sides):
    sides[0].call("aten::var", {"self": X}, X)
    out, mean = sides[1].fresh(X), sides[1].fresh(X[0])
    tensors = [(X, "self", "input"), (mean, "mean.out", "unstated"), (out, "out", "output")]
    number = sides[1].declare("aten::var", tensors)
    sides[1].launch("first", number, [X], [(mean, 0)])
    sides[1].launch("second", number, [X, mean], [(out, nudged(X, 0, 0))])
    assert_has(ptxstep.finding("diff", "a", "b"), cause="algorithm", count=1)


def test_fused_operators_are_where_the_runs_part(ptxstep, sides):
    eager, compiled = sides
    hidden = eager.call("aten::linear", {"input": X, "weight": W1}, product(X, W1))
    scaled = eager.call("aten::mul", {"self": hidden}, hidden * 3)
    active = eager.call("aten::tanh", {"self": scaled}, np.tanh(scaled), module="net.act")
    eager.call("aten::linear", {"input": active, "weight": W2}, product(active, W2))
    hidden = compiled.call("aten::mm", {"self": X, "mat2": W1.T}, product(X, W1))
    fused = compiled.call("triton_poi_fused_0", {"in_ptr0": hidden}, nudged(active, 2, 2))
    compiled.call("aten::mm", {"self": fused, "mat2": W2.T}, product(active, W2) + 1)
    report = ptxstep.json("diff", "a", "b", status=1)
    assert verdicts(report) == ["same", "differs", "differs"]
    assert [each["cause"] for each in report["findings"]] == [
        "fusion",
        "inputs",
        "unmatched",
        "unmatched",
    ]
    assert_has(report["findings"][0], operator="aten::tanh", module="net.act", row=2, column=2)
    assert report["launches"][1]["other_operator"] == "triton_poi_fused_0"
    assert "aten::mul (launch 1), aten::tanh (launch 2)" in report["findings"][2]["message"]


def test_modules_decide_between_operators_of_one_name(ptxstep, sides):
    for program, modules in zip(sides, [["p", "q", "r"], ["p", "r"]], strict=True):
        for module in modules:
            program.call("aten::mul", {"self": X}, X * ord(module), module=module)
    report = ptxstep.json("diff", "a", "b", status=1)
    assert [(each["module"], each["verdict"]) for each in report["launches"]] == [
        ("p", "same"),
        ("r", "same"),
    ]
    assert_has(report["findings"][0], cause="unmatched", module="q")


def test_sizes_decide_where_modules_do_not(ptxstep, sides):
    for program, results in zip(sides, [[W1, W2], [W2]], strict=True):
        for result in results:
            program.call("aten::mm", {"self": X}, result)
    (launch,) = ptxstep.json("diff", "a", "b", status=1)["launches"]
    assert_has(launch, launch=1, other_launch=0, verdict="same")


def test_operators_of_other_kinds_are_not_paired(ptxstep, sides):
    sides[0].call("aten::relu", {"self": X}, X)
    sides[1].call("aten::gelu", {"self": X}, X)
    assert "no operators in common" in ptxstep("diff", "a", "b", status=1).stdout


@pytest.mark.parametrize(
    ("inputs", "result", "reason"),
    [
        ({"self": X}, X.sum(0), "rows that only one side has"),
        ({"self": X[:2], "other": W1}, X[0], "only b passes it other"),
        ({"self": W2}, X[0], "self is f32[2, 6] in a and f32[4, 5] in b"),
        ({"self": X[:2]}, X[0].astype(np.float16), "out is f32[6] in a and f16[6] in b"),
    ],
)
def test_what_cannot_be_paired_is_neither_blamed_nor_passed(ptxstep, sides, inputs, result, reason):
    sides[0].call("aten::sum", {"self": X[:2]}, X[:2].sum(0))
    sides[1].call("aten::sum", inputs, result)
    report = ptxstep.json("diff", "a", "b", status=2)
    assert verdicts(report) == ["not-checked"]
    assert reason in report["problems"][0]


def test_a_fault_in_an_operator_with_no_counterpart(ptxstep, sides):
    for program in sides:
        program.call("aten::neg", {"self": X}, -X)
    sides[1].call("aten::embedding", {"weight": X}, X)
    sides[1].fail("assertion failed")
    report = ptxstep.json("diff", "a", "b", status=1)
    assert report["status"] == "fault"
    assert_has(report["findings"][0], kind="assert", operator="aten::embedding")


def test_a_launch_that_no_framework_claims_is_its_own_operator(ptxstep, sides):
    for program in sides:
        program.call("aten::neg", {"self": X}, -X)
    memory = [np.zeros(4, np.float32), np.zeros(4, np.float32)]
    for program, out, value in zip(sides, memory, [1, 2], strict=True):
        pointer = program.block_of(out)[2].to_bytes(16, "little").hex()
        program.launch("mine", None, [], [(out, value)], parameter_bytes=pointer)
    assert_has(ptxstep.finding("diff", "a", "b"), kernel="mine", operator=None, count=4)


def test_refusals(ptxstep, sides):
    sides[0].call("aten::neg", {"self": X}, -X)
    sides[1].launch("kernel", None, [X])
    assert "no launch of b belongs" in ptxstep.error("diff", "a", "b", "--by", "operator")
    assert "expected operator or launch" in ptxstep.error("diff", "a", "a", "--by", "module")
    assert "--as" in ptxstep.error("diff", "a", "a", "--by", "operator", "--as", "f32")
    assert "by" not in ptxstep.json("diff", "a", "a", "--as", "buf0=f32[2x2]")


@pytest.mark.skipif(not find_chromium(), reason="there is no Chromium")
def test_the_page_opens_with_the_operator_and_shows_the_error_by_module(ptxstep, sides):
    run_mlp(sides[0], 2)
    run_mlp(sides[1], 8, ["gemm"], nudge=(1, 3))
    ptxstep("diff", "a", "b", "--html", "diff.html", status=1)
    ptxstep("show", "b", "--html", "show.html")
    with open_browser() as browser:
        browser.open(ptxstep.folder / "diff.html")
        assert browser.each(".verdict .site p") == [
            "aten::abs in net.1",
            "at /home/ada/train.py:41 in steploss = model(batch)",
        ]
        assert browser.each(".modules td:nth-child(1)") == ["net.0", "net.1", "net.2"]
        assert browser.each(".modules td:nth-child(2)") == ["0 of 1", "1 of 1", "1 of 1"]
        none, small, large = browser.each(".error-bar div", "node.offsetWidth")
        assert 0 == none < small < large
        assert "The first is out[1, 3]" in browser.text(".launch")
        browser.open(ptxstep.folder / "show.html")
        assert sorted(browser.each(".buffer h3")) == ["input", "out", "weight"]
