"""Recordings that an H200 made of the PyTorch programs beside them."""

import shutil

from support.product import ROOT

RECORDINGS = ROOT / "tests/fixtures/pytorch"


def test_a_triton_overrun_is_found_in_its_tensor_and_on_its_line(ptxstep):
    finding = ptxstep.finding("replay", RECORDINGS / "overrun", "--check")
    assert (finding["kind"], finding["index"], finding["count"]) == ("out-of-bounds", 1000, 24)
    assert (finding["tensor"]["name"], finding["tensor"]["shape"]) == ("y_ptr", [10, 100])
    source = (RECORDINGS / "overrun.py").read_text().splitlines()
    assert "tl.store" in source[finding["line"] - 1]
    assert source[finding["host"]["line"] - 1] == finding["host"]["text"]


def test_fingerprints_part_at_the_first_reader_of_a_changed_bias(ptxstep):
    report = ptxstep.json("diff", RECORDINGS / "a", RECORDINGS / "b", status=1)
    finding = report["findings"][0]
    assert (finding["operator"], finding["module"]) == ("aten::linear", "2")
    assert report["next"].endswith("-- python train.py")


def test_a_tolerance_lets_a_small_difference_of_fingerprints_pass(ptxstep):
    words = ["diff", RECORDINGS / "a", RECORDINGS / "b", "--rtol"]
    assert ptxstep.json(*words, "1e-9", status=1)["findings"]
    assert ptxstep.json(*words, "0.01", status=(0, 2))["findings"] == []


def test_equal_fingerprints_agree(ptxstep):
    shutil.copytree(RECORDINGS / "a", ptxstep.folder / "copy")
    assert ptxstep.json("diff", RECORDINGS / "a", "copy")["status"] == "ok"
