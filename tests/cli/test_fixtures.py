"""Snapshots that were recorded on an H100, replayed and compared here with no GPU."""

import pytest
from support.product import EXAMPLES, FIXTURES, assert_has, verdicts

V1 = FIXTURES / "v1"


@pytest.mark.parametrize(
    ("name", "count"),
    [("stpmv", 1), ("stpmv-run", 1), ("pipeline", 4), ("pointers", 2), ("variables", 3)],
)
@pytest.mark.parametrize("flags", [[], ["--chain"]])
def test_the_cpu_gives_the_gpus_bits(ptxstep, name, count, flags):
    assert "H100" in ptxstep.json("show", V1 / name)["origin"]["device"]["name"]
    assert verdicts(ptxstep.json("replay", V1 / name, *flags)) == ["same"] * count


def test_a_spec_gives_the_same_inputs_and_outputs_here_as_there(ptxstep):
    ptxstep("run", EXAMPLES / "stpmv/stpmv.json", "-o", "here")
    assert verdicts(ptxstep.json("diff", V1 / "stpmv-run", "here")) == ["same"]


def test_the_cpu_places_a_fault_that_the_gpu_only_reported(ptxstep):
    finding = ptxstep.finding("replay", V1 / "out-of-bounds")
    assert_has(finding, kind="out-of-bounds", launch=1, kernel="gather", thread=[5, 0, 0])
    assert finding["file"].endswith("faults.cu")
    assert_has(ptxstep.finding("replay", V1 / "assert"), kind="assert", launch=1, thread=[30, 0, 0])


def test_two_builds_differ_first_at_the_planted_fault(ptxstep):
    report = ptxstep.json("diff", V1 / "pipeline-mended", V1 / "pipeline", status=1)
    assert [(each["launch"], each["cause"]) for each in report["findings"]] == [
        (1, "code"),
        (2, "inputs"),
        (3, "inputs"),
    ]
    assert_has(report["findings"][0], index=127, count=7)
    assert_has(report["launches"][1]["buffers"][0], view="f32", type_from="ptx")


def test_a_capture_replays_with_mended_source(ptxstep):
    mended = ["--with", EXAMPLES / "pipeline/kernels.cu", "-D", "FAULT=0"]
    report = ptxstep.json("replay", V1 / "pipeline", *mended, "--chain", "-o", "s", status=1)
    assert [finding["cause"] for finding in report["findings"][:2]] == ["code", "inputs"]
    assert verdicts(ptxstep.json("diff", V1 / "pipeline-mended", "s")) == ["same"] * 4
    assert "--with" in ptxstep.error("replay", V1 / "pipeline", "-D", "FAULT=0")


def test_pointers_compare_as_buffer_plus_offset(ptxstep):
    def addresses(name):
        return {
            each["address"] for each in ptxstep.json("show", V1 / name)["launches"][-1]["buffers"]
        }

    assert addresses("pointers").isdisjoint(addresses("pointers-shifted"))
    report = ptxstep.json("diff", V1 / "pointers", V1 / "pointers-shifted", status=1)
    assert verdicts(report) == ["same", "same"]
    assert [finding["kernel"] for finding in report["findings"]] == ["warm_up"]


def test_a_captured_struct_is_split_by_how_the_ptx_loads_it(ptxstep):
    fields = ptxstep.json("show", V1 / "stpmv")["launches"][0]["parameters"]
    loaded = [(each["offset"], each["type"]) for each in fields if not each["type"].startswith("b")]
    assert loaded == [(0, "i32"), (8, "pointer"), (16, "pointer"), (24, "i32")]
    assert ptxstep.values(V1 / "variables", "config::weights") == [1, 2, 3, 4]


def test_code_with_no_ptx_is_not_passed_and_its_types_are_marked_as_guesses(ptxstep):
    assert "GPU only" in ptxstep.error("replay", V1 / "no-ptx")
    advice = ptxstep("replay", V1 / "no-ptx", "--check", status=2).stdout
    assert "--with FILE" in advice
    assert "needs a GPU" in advice
    assert "a guess" in ptxstep("show", V1 / "no-ptx", "buf1").stdout
    assert verdicts(ptxstep.json("diff", V1 / "no-ptx", V1 / "stpmv")) == ["same"]
