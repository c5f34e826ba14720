import re
import subprocess

import numpy as np
import pytest
from support.examples import check_sparse_product, check_stpmv, stpmv_variants
from support.product import BUILD, EXAMPLES, ROOT, assert_has, verdicts


@pytest.mark.parametrize(("upper", "trans", "unit"), stpmv_variants)
def test_stpmv_agrees_with_blas(ptxstep, upper, trans, unit):
    check_stpmv(ptxstep, upper, trans, unit)


@pytest.mark.parametrize("layout", ["csr", "csr-from-1", "ell"])
def test_sparse_products_agree_with_a_dense_one(ptxstep, layout):
    check_sparse_product(ptxstep, layout)


def test_the_mended_pipeline_computes_its_definition(ptxstep):
    out = ptxstep.outputs("run", EXAMPLES / "pipeline/pipeline.json", "-D", "FAULT=0")
    smoothed = np.convolve(np.pad(3.0 * out["samples"], 1, mode="edge"), [0.25, 0.5, 0.25], "valid")
    assert out["energy"][0] == pytest.approx(np.sum(smoothed**2), rel=1e-5)


def test_the_faulty_stpmv_is_caught_at_its_first_wrong_element(ptxstep):
    good = ptxstep.outputs("run", EXAMPLES / "stpmv/stpmv.json", "-o", "good")["x"]
    bad = ptxstep.outputs("run", EXAMPLES / "stpmv/stpmv_faulty.json", "-o", "bad")["x"]
    assert verdicts(ptxstep.json("replay", "good")) == ["same"]
    wrong = np.flatnonzero(good != bad)
    finding = ptxstep.finding("diff", "good", "bad")
    assert_has(
        finding, kind="difference", buffer="x", index=wrong[0], count=len(wrong), cause="code"
    )


def test_the_readme_shows_what_the_demo_prints(ptxstep):
    ptxstep("run", EXAMPLES / "stpmv/stpmv.json", "-o", "good.snap")
    ptxstep("run", EXAMPLES / "stpmv/stpmv_faulty.json", "-o", "faulty.snap")
    shown = re.search(
        r"\$ ptxstep diff good.snap faulty.snap\n(.*?)```", (ROOT / "README.md").read_text(), re.S
    )
    assert ptxstep("diff", "good.snap", "faulty.snap", status=1).stdout == shown[1]


def test_the_api_example(ptxstep):
    command = [BUILD / "examples/stpmv_api", EXAMPLES / "stpmv", ptxstep.folder / "s"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert f"stpmv.cu: x[0] = {sum(range(1, 41))}\n" in printed
    assert "replay: ok\n" in printed
    assert "diff: x first differs at 32\n" in printed
    ptxstep("replay", "s")


@pytest.mark.heavy
def test_step_leads_to_the_planted_fault_though_the_compiler_hoisted_it(ptxstep):
    ptxstep("run", EXAMPLES / "stpmv/stpmv.json", "-o", "good")
    ptxstep("run", EXAMPLES / "stpmv/stpmv_faulty.json", "-o", "bad")
    findings = ptxstep.json("step", "good", "bad", "--device", "cpu", status=1)["findings"]
    assert "const int lane = threadIdx.x % 32;" in [each.get("source") for each in findings[:4]]
    finding = findings[0]
    lane = [step for step in finding["steps"] if step["operands"] == ["32", "31"]]
    assert [step["result"] for step in lane] == ["0"]
