"""`sweep` with no GPU. The snapshots in fixtures/sweep were recorded on an H100."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support.product import FIXTURES, assert_has
from support.snapshot_format import Reader
from support.sweeping import (
    RACE,
    SIGNED_OVERFLOW,
    elementwise,
    groups_of,
    record,
    record_float_atomics,
    stages,
    sweep,
)

RECORDED = FIXTURES / "sweep"


def test_contraction_makes_a_nan(ptxstep):
    report = sweep(ptxstep, RECORDED / "contraction")
    assert stages(report) == ["contraction"]
    assert report["groups"][1]["buffers"][0]["values"] == ["nan", "1"]
    assert groups_of(report, "the PTX on the CPU") == groups_of(report, "recording") == ["A"]
    assert groups_of(report, "unfused") == ["B"]
    assert set(groups_of(report, "--fmad=false")) == {"B"}
    assert_has(report["findings"][0], kind="difference", cause="contraction", buffer="out")
    assert report["next"] == f"ptxstep step {RECORDED}/contraction --launch 0"

    control = sweep(ptxstep, RECORDED / "contraction-forbidden", status=0)
    assert_has(control, status="ok", verdict="none", findings=[])
    assert groups_of(control, "--fmad=true") == ["B"]


def test_machine_code_disagrees_with_its_ptx(ptxstep):
    report = sweep(ptxstep, RECORDED / "wrong-cubin")
    assert_has(report, status="differs", verdict="binary")
    (finding,) = report["findings"]
    assert_has(finding, kind="difference", launch=0, kernel="clamp", index=0, count=10)
    assert report["next"].endswith("--launch 0 --unexplained")
    assert sweep(ptxstep, RECORDED / "right-cubin", status=0)["verdict"] == "none"


def test_the_table_says_once_why_rows_did_not_run(ptxstep):
    text = ptxstep("sweep", RECORDED / "wrong-cubin", "--device", "cpu", status=1).stdout
    assert text.split("\n\n")[1].splitlines() == [
        "A  the recorded result",
        "     gpu  the recording",
        "B  10 of 32 elements of out differ, first out[0]: 6 in A and 16 in B",
        "     cpu  the PTX",
        "-  not run: needs a GPU, and --device is cpu",
        "     gpu  the captured binary",
        "     gpu  the PTX by the driver's JIT: -O0, -O1, -O2, -O3, -O4",
        "-  not run: the snapshot has no source",
        "     cpu  the source by NVRTC: fmad, ftz, fast math, -G",
    ]


def test_an_h100s_approximations_make_no_difference(ptxstep):
    assert sweep(ptxstep, FIXTURES / "triton/softmax", status=0)["verdict"] == "none"


@pytest.mark.sampled
@pytest.mark.parametrize(("architecture", "cause"), [(80, "approximate"), (90, "undetermined")])
def test_a_last_bit_after_approximations(ptxstep, architecture, cause):
    shutil.copytree(FIXTURES / "triton/softmax", ptxstep.folder / "s")
    forged = Reader(ptxstep.folder / "s")
    forged.of_type("origin")[0]["device"]["architecture"] = architecture
    (changed,) = forged.of_type("outcome")[0]["changed"]
    words = np.frombuffer(forged.blob(changed["contents"]), np.uint32) ^ np.uint32(1)
    changed["contents"] = forged.store(words.tobytes())
    forged.rewrite()
    report = sweep(ptxstep, "s")
    assert stages(report) == ["approximation"]
    assert "ex2.approx.f32" in report["causes"][0]["message"]
    assert sweep(ptxstep, "s", "--ulp", 1, status=0)["verdict"] == "none"
    assert ptxstep.finding("step", "s", "--device", "cpu")["cause"] == cause


@pytest.mark.parametrize("options", [[], ["--option=--use_fast_math"]])
def test_flush_to_zero(ptxstep, options):
    source = elementwise("x * 0.5f")
    report = sweep(ptxstep, record(ptxstep, source, "f32", [1e-38, 1], *options))
    assert stages(report) == ["flush-to-zero"]
    sweep(ptxstep, record(ptxstep, source, "f32", [1e-30, 1], *options), status=0)


def test_fast_math(ptxstep):
    source = elementwise("sinf(x)")
    assert stages(sweep(ptxstep, record(ptxstep, source, "f32", [12345.6, 3]))) == ["fast-math"]


def test_signed_overflow_is_the_kernels_own_fault(ptxstep):
    report = sweep(ptxstep, record(ptxstep, SIGNED_OVERFLOW, "i32", [2**31 - 1]))
    assert stages(report) == ["kernel-fault"]
    assert report["findings"][0]["kind"] == "overflow"
    sweep(ptxstep, record(ptxstep, SIGNED_OVERFLOW, "i32", [5]), status=0)


def test_a_race_is_found_though_every_row_agrees(ptxstep):
    report = sweep(ptxstep, record(ptxstep, RACE, "i32", [1] * 64))
    assert_has(report, status="fault", verdict="race")
    assert_has(report["findings"][0], kind="race", line=6)
    sweep(ptxstep, record(ptxstep, RACE, "i32", [1] * 64, "-DRIGHT"), status=0)


def test_unwritten_memory(ptxstep):
    source = """extern "C" __global__ void k(int* out, const int* in) {
      __shared__ int tile[2];
      tile[in[0]] = 1;
      *out = tile[in[1]];
    }"""
    assert stages(sweep(ptxstep, record(ptxstep, source, "i32", [0, 1], block=1))) == [
        "unwritten-memory"
    ]
    sweep(ptxstep, record(ptxstep, source, "i32", [1, 1], block=1), status=0)


def test_float_atomics_are_noise(ptxstep):
    snapshot = record_float_atomics(ptxstep, 8)
    report = sweep(ptxstep, snapshot)
    assert stages(report) == ["noise"]
    assert "atomics" in report["causes"][0]["message"]
    assert sweep(ptxstep, *report["next"].split()[2:], status=0)["verdict"] == "none"


def test_a_fault_or_a_hang_is_a_result(ptxstep):
    source = """extern "C" __global__ void k(float* out, const float* in) {
      while (in[0] * in[1] - in[2] != 0) { STOP; }
    }"""
    rounded = [777.7, 1e7, 7776999936]
    for stop, kind in [("__trap()", "trap"), ("__nanosleep(1)", "hang")]:
        words = [f"-DSTOP={stop}", "--timeout", 0.05]
        snapshot = record(ptxstep, source, "f32", rounded, *words, block=1, status=1)
        report = sweep(ptxstep, snapshot, "--timeout", 0.1)
        assert_has(report, status="fault", verdict="contraction")
        assert [group.get("fault", {}).get("kind") for group in report["groups"]] == [kind, None]


def test_choosing_the_launch(ptxstep):
    pipeline = FIXTURES / "v1/pipeline"
    assert "choose one with --launch" in ptxstep.error("sweep", pipeline, "--device", "cpu")
    assert sweep(ptxstep, pipeline, "--launch", 2, status=0)["launch"] == 2
    assert "9" in ptxstep.error("sweep", pipeline, "--launch", 9)
    assert_has(sweep(ptxstep, FIXTURES / "v1/out-of-bounds"), launch=1, verdict="kernel-fault")


def test_what_could_not_run_is_not_clean(ptxstep):
    report = sweep(ptxstep, FIXTURES / "v1/no-ptx", status=2)
    assert_has(report, status="error", verdict="unknown")
    assert "no PTX" in report["message"]
    if shutil.which("ptxas"):
        report = sweep(ptxstep, RECORDED / "right-cubin", "--ptxas", "ptxas", status=2)
        assert "needs a GPU" in report["message"]


def test_tools_that_are_none(ptxstep):
    snapshot = RECORDED / "right-cubin"
    assert "./absent" in ptxstep.error("sweep", snapshot, "--ptxas", "./absent")
    assert "--version" in ptxstep.error("sweep", snapshot, "--ptxas", "false")
    assert "absent" in ptxstep.error("sweep", snapshot, "--nvrtc", "absent")
    assert "no libnvrtc" in ptxstep.error("sweep", snapshot, "--nvrtc", ".")
    assert "not a usable NVRTC" in ptxstep.error("sweep", snapshot, "--nvrtc", __file__)


def test_another_nvrtc_gets_a_row(ptxstep):
    parts = ptxstep.json("doctor", status=(0, 2))["parts"]
    (detail,) = [part["detail"] for part in parts if part["part"] == "nvrtc"]
    library = Path(detail.split(" at ")[1]).resolve()
    report = sweep(ptxstep, RECORDED / "contraction", "--nvrtc", library, "--nvrtc", library.parent)
    assert groups_of(report, str(library)) == ["A"]


def test_a_strangers_options_are_not_passed_on(ptxstep):
    forged = Reader(shutil.copytree(RECORDED / "contraction-forbidden", ptxstep.folder / "forged"))
    forged.of_type("code")[0]["source"]["options"].append("--time=written.csv")
    forged.rewrite()
    report = sweep(ptxstep, "forged", status=2)
    (problem,) = report["problems"]
    assert "--time=written.csv" in problem
    assert not (ptxstep.folder / "written.csv").exists()


def test_fmad_reaches_the_inline_assembly_of_halves(ptxstep):
    source = """#include <cuda_fp16.h>
    extern "C" __global__ void k(__half* out, const __half* in) { *out = *in * *in - __half(1); }"""
    near_one = [1 + 2**-6 + 2**-10]
    assert stages(sweep(ptxstep, record(ptxstep, source, "f16", near_one))) == ["contraction"]
    sweep(ptxstep, record(ptxstep, source, "f16", near_one, "--option=--fmad=false"), status=0)


def test_a_nan_under_every_setting_is_the_kernels_fault(ptxstep):
    source = elementwise("x / x")
    for words, status in [(["--check"], 1), ([], 0)]:
        report = sweep(ptxstep, record(ptxstep, source, "f32", [0, 1], *words, status=status))
        assert_has(report, status="fault", verdict="kernel-fault")
        assert report["findings"][0]["kind"] == "nan"


def test_a_finding_that_only_the_captured_ptx_has_is_not_the_kernels(ptxstep):
    source = 'extern "C" __global__ void k(int* out, const int* in) { *out = in[*in & MASK]; }'
    snapshot = record(ptxstep, source, "i32", [256, 0], "-DMASK=511", block=1, status=1)
    assert sweep(ptxstep, snapshot)["verdict"] == "kernel-fault"
    forged = Reader(ptxstep.folder / snapshot)
    (code,) = forged.of_type("code")
    code["source"]["defines"]["MASK"] = "1"
    code["compiler"] = "NVRTC 99.0"
    forged.rewrite()
    report = sweep(ptxstep, snapshot)
    assert_has(report["causes"][0], stage="front-end", suspect="compiler")
    assert "miscompilation by the recorded NVRTC 99.0" in report["causes"][0]["message"]
    assert_has(report["findings"][0], kind="out-of-bounds", cause="front-end")


def test_an_overrun_that_only_fusing_makes_is_the_kernels(ptxstep):
    source = """extern "C" __global__ void k(float* out, const float* in) {
      out[in[0] * in[1] - in[2] != 0 ? 100 : 0] = 1;
    }"""
    snapshot = record(ptxstep, source, "f32", [777.7, 1e7, 7776999936], block=1, status=1)
    report = sweep(ptxstep, snapshot)
    assert report["verdict"] == "kernel-fault"
    assert "--fmad=false" in report["causes"][0]["message"]


@pytest.mark.parametrize(
    ("index", "ulps", "is_rounding"), [(0, 2, True), (0, 200, False), (1, 1, False)]
)
def test_only_instructions_account_for_rounding(ptxstep, index, ulps, is_rounding):
    source = """extern "C" __global__ void k(float* out, const float* in) {
      asm("ex2.approx.f32 %0, %1;" : "=f"(out[0]) : "f"(in[0]));
      out[1] = in[0] * in[1];
    }"""
    forged = Reader(ptxstep.folder / record(ptxstep, source, "f32", [0.3, 0.7], block=1))
    forged.of_type("origin")[0]["device"] = {"kind": "gpu", "name": "A100", "architecture": 80}
    (changed,) = forged.of_type("outcome")[0]["changed"]
    words = np.frombuffer(forged.blob(changed["contents"]), np.uint32).copy()
    words[index] += ulps
    changed["contents"] = forged.store(words.tobytes())
    forged.rewrite()
    assert stages(sweep(ptxstep, "s")) == ["approximation" if is_rounding else "unknown"]
