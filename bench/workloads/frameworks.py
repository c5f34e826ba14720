"""Small programs for each framework. The argument names the one to run."""

import sys
import time


def triton_softmax() -> None:
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def softmax(out, values, width: tl.constexpr):  # type: ignore[no-untyped-def]
        places = tl.program_id(0) * width + tl.arange(0, width)
        row = tl.load(values + places)
        powers = tl.exp(row - tl.max(row, axis=0))
        tl.store(out + places, powers / tl.sum(powers, axis=0))

    values = torch.randn(64, 512, device="cuda")
    out = torch.empty_like(values)
    softmax[(64,)](out, values, 512)
    assert torch.allclose(out, values.softmax(1), atol=1e-6)


def cupy_arrays() -> None:
    import cupy

    values = cupy.random.default_rng(0).random(100_000, dtype=cupy.float32)
    assert float(cupy.sort(cupy.sin(values)).cumsum()[-1]) > 0


def jax_layer() -> None:
    import jax

    weights = jax.random.normal(jax.random.key(0), (512, 512))
    assert jax.jit(lambda w: jax.nn.softmax(w @ w.T).sum())(weights) > 0


def jax_one_launch() -> None:
    """Prints how long one launch takes, in an NVTX range and with its code already built."""
    import jax
    from cupy.cuda import nvtx

    double = jax.jit(lambda x: 2 * x)
    values = jax.random.normal(jax.random.key(0), (4 << 20,))
    double(values).block_until_ready()
    start = time.perf_counter()
    nvtx.RangePush("one")
    double(values).block_until_ready()
    nvtx.RangePop()
    print(time.perf_counter() - start)


def cublas_products() -> None:
    import torch

    for dtype in (torch.bfloat16, torch.float16, torch.float32, torch.float64):
        matrix = torch.randn(512, 512, device="cuda", dtype=dtype)
        assert (matrix @ matrix @ matrix[0]).isfinite().all()


def cuda_graph() -> None:
    import torch

    model = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.GELU()).cuda()
    batch = torch.randn(32, 256, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad():
        expected = model(model(batch))
        with torch.cuda.graph(graph):
            batch.copy_(model(batch))
    graph.replay()
    graph.replay()
    assert torch.allclose(batch, expected, atol=1e-3)


globals()[sys.argv[1]]()
