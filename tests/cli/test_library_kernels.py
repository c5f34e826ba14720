"""Kernels whose code comes from NVIDIA's libraries, and so is compiled when the tests run."""

import re

import numpy as np
import pytest
from support.library import mathematics, printing
from support.library.specs import LIBRARY_SPECS, run_library_spec
from support.product import FIXTURES


@pytest.mark.sampled
@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("write_spec", LIBRARY_SPECS)
def test_a_librarys_algorithms_agree_with_numpy(ptxstep, write_spec, device):
    spec, expected = write_spec(ptxstep)
    outputs = run_library_spec(ptxstep, spec, "--device", device)
    for name, values in expected.items():
        np.testing.assert_array_equal(outputs[name], values, name)


@pytest.mark.heavy
def test_the_math_library_gives_an_h100s_bits(ptxstep):
    if not re.search(r"(?i)^nvrtc +ok +\D*13\.0\b", ptxstep("doctor").stdout, re.M):
        pytest.skip("the recording is of CUDA 13.0's math library")
    outputs = run_library_spec(ptxstep, mathematics.write_spec(ptxstep))
    recorded = np.load(FIXTURES / "library" / "mathematics.npz")
    wrong = []
    for kind in ("float32", "float64"):
        found, expected = outputs[kind], recorded[kind]
        bits = f"u{found.itemsize}"
        differs = (found.view(bits) != expected.view(bits)).reshape(-1, mathematics.COUNT)
        for call, row in zip(mathematics.CALLS, differs, strict=True):
            if row.any():
                wrong.append(f"{kind} {call}: inputs {np.flatnonzero(row)}")
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_printf_prints_and_returns_what_it_did_on_an_h100(ptxstep, device):
    recorded = (FIXTURES / "library" / "printing.txt").read_text()
    assert printing.printed(ptxstep).splitlines() == recorded.splitlines()
