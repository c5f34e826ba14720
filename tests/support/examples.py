"""Checks of the example kernels against independent references, for either device."""

import ctypes
import itertools

import numpy as np
import pytest
from support.product import EXAMPLES, buffers

stpmv_variants = list(itertools.product([0, 1], repeat=3))


def blas_stpmv(upper, trans, unit, n, ap, x, incx):
    try:
        blas = ctypes.CDLL("libblas.so.3")
    except OSError:
        pytest.skip("there is no BLAS")
    result = x.copy()
    letters = ["LU"[upper], "NT"[trans], "NU"[unit]]
    blas.stpmv_(
        *(letter.encode() for letter in letters),
        ctypes.byref(ctypes.c_int(n)),
        ctypes.c_void_p(ap.ctypes.data),
        ctypes.c_void_p(result.ctypes.data),
        ctypes.byref(ctypes.c_int(incx)),
        *[ctypes.c_size_t(1)] * 3,
    )
    return result


def small_integers(random, *shape):
    """Their sums of products are exact in f32, so any order of adding gives the same bits."""
    return random.integers(-9, 10, shape).astype(np.float32)


def check_stpmv(ptxstep, upper, trans, unit):
    random = np.random.default_rng(1)
    spec = {"source": str(EXAMPLES / "stpmv/stpmv.cu"), "buffers": {}, "launches": []}
    expected = {}
    for case, (n, incx) in enumerate(itertools.product([0, 1, 5, 150], [1, 3, -1, -2])):
        ap = small_integers(random, n * (n + 1) // 2)
        x = small_integers(random, 1 + max(n - 1, 0) * abs(incx))
        expected[f"x{case}"] = blas_stpmv(upper, trans, unit, n, ap, x, incx)
        for name, values in ((f"ap{case}", ap), (f"x{case}", x)):
            spec["buffers"][name] = {"file": ptxstep.write(f"{name}.npy", values)}
        struct = [{"i32": n}, *buffers(f"ap{case}", f"x{case}"), {"i32": incx}]
        spec["launches"].append(
            {"kernel": "stpmv", "grid": 1, "block": 64, "args": [{"struct": struct}]}
        )
    defines = [f"-DUPPER={upper}", f"-DTRANS={trans}", f"-DUNIT={unit}"]
    out = ptxstep.outputs("run", ptxstep.write("spec.json", spec), *defines)
    for name, values in expected.items():
        np.testing.assert_array_equal(out[name], values, name)


def check_sparse_product(ptxstep, layout):
    random = np.random.default_rng(2)
    rows, columns = 70, 45
    dense = small_integers(random, rows, columns) * (random.random((rows, columns)) < 0.2)
    dense[3] = 0
    x = small_integers(random, columns)
    row_of, column_of = np.nonzero(dense)
    lengths = np.count_nonzero(dense, axis=1)
    starts = np.concatenate([[0], np.cumsum(lengths)])

    def array(name, values, dtype):
        return f"{name}={ptxstep.write(f'{name}.npy', np.asarray(values, dtype).ravel())}"

    if layout == "ell":
        width, pitch = lengths.max(), 96
        values, indices = np.full((width, pitch), np.nan), np.full((width, pitch), -1)
        slot_of = np.arange(len(row_of)) - starts[row_of]
        values[slot_of, row_of] = dense[row_of, column_of]
        indices[slot_of, row_of] = column_of
        words = [EXAMPLES / "spmv/ell.cu"]
        args = [
            f"i32:{rows}",
            f"i32:{width}",
            f"i32:{pitch}",
            array("c", indices, np.int32),
            array("a", values, np.float32),
        ]
    else:
        base = int(layout == "csr-from-1")
        words = [EXAMPLES / "spmv/csr.cu", f"-DBASE={base}"]
        args = [
            f"i32:{rows}",
            array("p", starts + base, np.int32),
            array("c", column_of + base, np.int32),
            array("a", dense[row_of, column_of], np.float32),
        ]
    for arg in [*args, array("x", x, np.float32), f"y=f32[{rows}]"]:
        words += ["--arg", arg]
    out = ptxstep.outputs("run", *words, "--grid", 3, "--block", 32)
    np.testing.assert_array_equal(out["y"], dense @ x)
