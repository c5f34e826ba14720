"""Kernels whose code comes from NVIDIA's libraries, and so is compiled when the tests run."""

import numpy as np
import pytest
from support.library import mathematics, printing
from support.library.specs import LIBRARY_SPECS, run_library_spec
from support.product import FIXTURES


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("write_spec", LIBRARY_SPECS)
def test_a_librarys_algorithms_agree_with_numpy(ptxstep, write_spec, device):
    spec, expected = write_spec(ptxstep)
    outputs = run_library_spec(ptxstep, spec, "--device", device)
    for name, values in expected.items():
        np.testing.assert_array_equal(outputs[name], values, name)


def in_order(values):
    """Python integers that count the numbers of the type from the lowest up."""
    bits = values.view(f"i{values.itemsize}").astype(object)
    return np.where(bits < 0, -(2 ** (8 * values.itemsize - 1)) - 1 - bits, bits)


def test_the_math_library_agrees_with_an_h100(ptxstep):
    """Most functions start from an approximate instruction, where the CPU may differ a little."""
    outputs = run_library_spec(ptxstep, mathematics.write_spec(ptxstep))
    recorded = np.load(FIXTURES / "library" / "mathematics.npz")
    wrong = []
    for kind in ("float32", "float64"):
        found, expected = outputs[kind], recorded[kind]
        distances = abs(in_order(found) - in_order(expected))
        distances[np.isnan(found) & np.isnan(expected)] = 0
        for call, row in zip(
            mathematics.CALLS, distances.reshape(-1, mathematics.COUNT), strict=True
        ):
            if row.max() > (0 if call.split("*")[0] in mathematics.EXACT else 4):
                wrong.append(f"{kind} {call}: {row.max()} ULPs at input {row.argmax()}")
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_printf_prints_and_returns_what_it_did_on_an_h100(ptxstep, device):
    recorded = (FIXTURES / "library" / "printing.txt").read_text()
    assert printing.printed(ptxstep).splitlines() == recorded.splitlines()
