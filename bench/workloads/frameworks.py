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


def llama_step() -> None:
    import torch
    from transformers import AutoModelForCausalLM, LlamaConfig

    config = LlamaConfig(
        vocab_size=2000,
        hidden_size=1024,
        intermediate_size=2752,
        num_hidden_layers=1,
        num_attention_heads=8,
    )
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).cuda()
    tokens = torch.randint(2000, (2, 512)).cuda()
    model(input_ids=tokens, labels=tokens).loss.backward()
    torch.optim.AdamW(model.parameters()).step()


def large_llama_step() -> None:
    """The other layers repeat this one's launches, and all of them would take 85 GiB to record."""
    import llama

    llama.LAYERS = 1
    llama.Trainer().step()


def convolution_step() -> None:
    import torch
    from torch import nn

    first = [nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2)]
    second = [nn.Conv2d(32, 64, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)]
    scores = nn.Sequential(*first, *second).cuda()(torch.randn(8, 3, 33, 33).cuda())
    nn.functional.cross_entropy(scores, torch.arange(8).cuda()).backward()


globals()[sys.argv[1]]()
