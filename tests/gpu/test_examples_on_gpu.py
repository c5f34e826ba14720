import pytest
from support.examples import check_sparse_product, check_stpmv, stpmv_variants

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(("upper", "trans", "unit"), stpmv_variants)
def test_stpmv_agrees_with_blas(ptxstep, upper, trans, unit):
    check_stpmv(ptxstep, upper, trans, unit)


@pytest.mark.parametrize("layout", ["csr", "csr-from-1", "ell"])
def test_sparse_products_agree_with_a_dense_one(ptxstep, layout):
    check_sparse_product(ptxstep, layout)
