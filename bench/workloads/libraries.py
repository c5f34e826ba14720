"""Small calls into cuBLAS, cuSOLVER and cuSPARSE. The argument names the library."""

import sys

import cupy
import numpy as np
from cupyx.scipy import linalg, sparse

RANDOM = np.random.default_rng(0)


def array(*shape: int, dtype: str = "float32") -> cupy.ndarray:
    return cupy.asarray(RANDOM.standard_normal(shape).astype(dtype))


def cublas() -> None:
    from cupy import cublas as blas

    for dtype in ("float32", "complex128"):
        x, y, a = array(5000, dtype=dtype), array(5000, dtype=dtype), array(70, 70, dtype=dtype)
        for reduce in (blas.iamax, blas.iamin, blas.asum, blas.nrm2):
            reduce(x)
        blas.dotc(x, y)
        blas.axpy(2, x, y)
        blas.scal(2, x)
        for transpose in "NT":
            blas.gemv(transpose, 1, a, x[:70], 1, y[:70])
            blas.gemv(transpose, 1, array(9, 9, dtype=dtype), x[:9], 1, y[:9])
            blas.geam(transpose, "N", 1, a, 2, a)
            blas.syrk(transpose, a)
            linalg.solve_triangular(a, a, trans=transpose)
            linalg.solve_triangular(a, x[:70], trans=transpose)
        blas.gerc(1, x[:70], y[:70], a)
        blas.dgmm("L", a, x[:70])
        blas.sbmv(2, 1, array(3, 70), array(70), 1, array(70))
        for side in (5, 40):
            batch = array(6, side, side, dtype=dtype)
            cupy.linalg.inv(batch)
            cupy.linalg.solve(batch, batch)
            cupy.matmul(batch, batch)


def cusolver() -> None:
    a = array(40, 40)
    cupy.linalg.solve(a, a)
    cupy.linalg.cholesky(a @ a.T + cupy.eye(40, dtype=a.dtype))
    cupy.linalg.qr(a[:, :12])
    cupy.linalg.eigh(a[:12, :12])
    cupy.linalg.svd(array(4, 8, 8))


def cusparse() -> None:
    dense = cupy.maximum(array(200, 200) - 1.5, 0)
    rows = sparse.csr_matrix(dense)
    for matrix in (rows, rows.tocsc(), rows.tocoo()):
        matrix.dot(dense[0])
        matrix.dot(dense[:, :8])
    (rows @ rows + rows).toarray()


globals()[sys.argv[1]]()
cupy.cuda.Device().synchronize()
