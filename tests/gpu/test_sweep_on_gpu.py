"""`sweep` with real machine code. tests/cli/test_sweep.py has what needs no GPU."""

import shutil
import subprocess

import pytest
from support.product import BINARY, FIXTURES, assert_has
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

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    if not shutil.which("nvcc"):
        pytest.skip("there is no nvcc")
    folder = tmp_path_factory.mktemp("recorded")
    subprocess.run([FIXTURES / "sweep/record.sh", BINARY, folder], check=True)
    return folder


def test_contraction_is_allowed(ptxstep, recorded):
    report = sweep(ptxstep, recorded / "contraction")
    assert stages(report) == ["contraction"]
    assert groups_of(report, "binary") == groups_of(report, "PTX by", "-O3") == ["A"]
    assert groups_of(report, "unfused, by") == ["B"] * 5
    assert sweep(ptxstep, recorded / "contraction-forbidden", status=0)["verdict"] == "none"


def test_machine_code_disagrees_with_its_ptx(ptxstep, recorded):
    report = sweep(ptxstep, recorded / "wrong-cubin", "--ptxas", "ptxas")
    assert stages(report) == ["binary"]
    assert report["groups"][0]["settings"] == ["the recording", "the captured binary"]
    assert set(groups_of(report, "the PTX")) == {"B"}
    assert_has(report["findings"][0], buffer="out", index=0, count=10)
    control = sweep(ptxstep, recorded / "right-cubin", "--ptxas", "ptxas", status=0)
    assert len(control["groups"][0]["settings"]) == 12


def test_a_faulty_optimiser_is_named_with_its_levels(ptxstep, recorded):
    faulty = ptxstep.folder / ptxstep.write(
        "faulty-ptxas",
        """#!/bin/bash
        if [[ " $* " == *" -O"[23]" "* ]]; then sed -i 's/abs.s32/mov.s32/' "${!#}"; fi
        exec ptxas "$@"
        """,
    )
    faulty.chmod(0o755)
    report = sweep(ptxstep, recorded / "right-cubin", "--ptxas", faulty)
    assert stages(report) == ["optimiser"]
    assert groups_of(report, "by ptxas") == ["A", "A", "B", "B"]
    assert "(-O2, -O3)" in report["causes"][0]["message"]


def test_a_race_is_not_blamed_on_the_compiler(ptxstep):
    ones = [1] * 1024
    report = sweep(ptxstep, record(ptxstep, RACE, "i32", ones, grid=64))
    assert stages(report) == ["race"]
    control = sweep(ptxstep, record(ptxstep, RACE, "i32", ones, "-DRIGHT", grid=64), status=0)
    assert all(row.get("group") == "A" for row in control["rows"])


def test_float_atomics_are_noise(ptxstep):
    snapshot = record_float_atomics(ptxstep, 512)
    report = sweep(ptxstep, snapshot)
    assert stages(report) == ["noise"]
    assert any(row.get("varies") for row in report["rows"])
    assert sweep(ptxstep, snapshot, "--rtol", "1e-4", status=0)["verdict"] == "none"


@pytest.mark.parametrize(
    ("expression", "inputs", "expected"),
    [
        ("x * 0.5f", [1e-38, 1], ["flush-to-zero"]),
        ("1.5f / x", [i / 7 for i in range(1, 200)], ["fast-math"]),
    ],
)
def test_arithmetic(ptxstep, expression, inputs, expected):
    snapshot = record(ptxstep, elementwise(expression), "f32", inputs)
    assert stages(sweep(ptxstep, snapshot)) == expected


def test_an_approximation_that_ptxas_works_out_is_not_blamed_on_it(ptxstep):
    source = """extern "C" __global__ void k(float* out, const float* in) {
      asm("{.reg .f32 a; mov.f32 a, 0.03; sin.approx.f32 %0, a;}" : "=f"(*out));
    }"""
    assert stages(sweep(ptxstep, record(ptxstep, source, "f32", [0]))) == ["approximation"]


def test_a_signed_overflow_is_the_kernels_fault(ptxstep):
    report = sweep(ptxstep, record(ptxstep, SIGNED_OVERFLOW, "i32", [2**31 - 1]))
    assert stages(report) == ["kernel-fault"]


def test_a_debug_build_is_clean_without_its_optimised_levels(ptxstep):
    report = sweep(ptxstep, record(ptxstep, SIGNED_OVERFLOW, "i32", [5], "--option=-G"), status=0)
    assert groups_of(report, "PTX by") == ["A", None, None, None, None]


def test_ptx_for_a_newer_gpu(ptxstep):
    ptxstep(
        "run",
        "--device",
        "cpu",
        "-o",
        "s",
        ptxstep.spec(
            elementwise("x + 1"),
            kernel="k",
            options=["-arch=compute_120"],
            buffers={"x": {"type": "f32", "values": [2]}},
            args=[{"buffer": "x"}] * 2,
        ),
    )
    assert groups_of(sweep(ptxstep, "s", status=0), "PTX by") == ["A"] * 5
