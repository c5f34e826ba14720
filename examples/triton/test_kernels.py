"""Tests the kernels against NumPy, with no GPU: pytest --ptxstep"""

import kernels
import numpy as np
import ptxstep
from numpy.testing import assert_allclose, assert_array_equal


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def softmax_of(logits):
    powers = np.exp(logits.astype(np.float64) - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def test_swiglu():
    gates, values = normal(3000), normal(3000, seed=1)
    out = ptxstep.empty(3000)
    kernels.swiglu(out, gates, values)
    assert_allclose(out, gates / (1 + np.exp(-gates)) * values, rtol=1e-5)


def test_softmax():
    logits = 40 * normal(5, 781)
    out = ptxstep.empty(logits.shape)
    kernels.softmax(out, logits)
    assert_allclose(out, softmax_of(logits), atol=1e-6)


def test_layer_norm():
    values = normal(5, 500, dtype=np.float16)
    gains, biases = (normal(500, dtype=np.float16, seed=seed) for seed in (1, 2))
    out = ptxstep.empty(values.shape, np.float16)
    kernels.layer_norm(out, values, gains, biases)
    centred = values - values.mean(axis=1, keepdims=True, dtype=np.float64)
    wanted = centred / np.sqrt(centred.var(axis=1, keepdims=True) + 1e-5) * gains + biases
    assert_allclose(out, wanted, rtol=1e-3, atol=1e-4)


def test_cross_entropy():
    logits, labels = 3 * normal(4, 2500), np.array([0, 2499, 1024, 7])
    losses = ptxstep.empty(4)
    kernels.cross_entropy(losses, logits, labels)
    assert_allclose(losses, -np.log(softmax_of(logits)[range(4), labels]), rtol=1e-5)


def test_matmul():
    left, right = normal(70, 112, dtype=np.float16), normal(112, 80, dtype=np.float16, seed=1)
    out = ptxstep.empty((70, 80))
    kernels.matmul(out, left, right)
    assert_allclose(out, left.astype(np.float64) @ right, atol=1e-4)


def test_attention():
    queries, keys, values = (normal(2, 75, 32, dtype=np.float16, seed=seed) for seed in range(3))
    out = ptxstep.empty(queries.shape, np.float16)
    kernels.attention(out, queries, keys, values)
    scores = queries.astype(np.float64) @ keys.swapaxes(1, 2) / np.sqrt(32)
    assert_allclose(out, softmax_of(np.where(np.tri(75), scores, -np.inf)) @ values, atol=3e-3)


def test_scatter_add():
    values, targets = normal(20, 100), np.arange(20) % 3
    sums = np.zeros((3, 100), np.float32)
    kernels.scatter_add(sums, values, targets)
    assert_allclose(sums, [values[targets == row].sum(axis=0) for row in range(3)], atol=1e-5)


def test_cumsum():
    values = normal(3, 1300)
    out = ptxstep.empty(values.shape)
    kernels.cumsum(out, values)
    assert_allclose(out, values.cumsum(axis=1, dtype=np.float64), atol=1e-4)


def test_transpose():
    values = normal(45, 70)
    out = ptxstep.empty((70, 45))
    kernels.transpose(out, values)
    assert_array_equal(out, values.T)


def test_rotary():
    vectors = normal(6, 8, 64)
    angles = np.outer(range(6), 10000.0 ** -np.linspace(0, 1, 32))
    turned = (vectors[..., :32] + 1j * vectors[..., 32:]) * np.exp(1j * angles)[:, None]
    kernels.rotary(vectors, np.cos(angles, dtype=np.float32), np.sin(angles, dtype=np.float32))
    assert_allclose(vectors, np.concatenate([turned.real, turned.imag], axis=2), atol=1e-5)
