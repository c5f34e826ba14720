"""models.py NAME: runs a real program, and prints a digest of all that it computed.

Each asks its framework for deterministic algorithms, so that two runs can be compared.
"""

import hashlib
import os
import sys
from collections.abc import Iterable
from typing import Any

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
os.environ["XLA_FLAGS"] = "--xla_gpu_deterministic_ops=true --xla_gpu_autotune_level=0"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


def deterministic_torch() -> Any:
    import torch

    torch.use_deterministic_algorithms(True)
    torch.manual_seed(0)
    return torch


def sums_of(tensors: Iterable[Any]) -> list[Any]:
    """Of each tensor's bits, which takes far less time than fetching them all."""
    import torch

    return [each.detach().flatten().view(torch.int16).sum().cpu().numpy() for each in tensors]


def train(torch: Any, model: Any, inputs: Any, steps: int) -> list[Any]:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    for _ in range(steps):
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()
    return sums_of(model.parameters())


def llama_training() -> list[Any]:
    deterministic_torch()
    from llama import Trainer

    trainer = Trainer()
    losses = [trainer.step() for _ in range(4)]
    return sums_of([*losses, *trainer.model.parameters()])


def llama_generating() -> list[Any]:
    torch = deterministic_torch()
    from llama import VOCABULARY, make_llama

    prompts = torch.randint(VOCABULARY, (4, 32), device="cuda")
    return [make_llama().generate(prompts, max_new_tokens=24, do_sample=False).cpu().numpy()]


def compiled_with_graphs() -> list[Any]:
    torch = deterministic_torch()
    layers = [torch.nn.Linear(512, 2048), torch.nn.GELU(), torch.nn.Linear(2048, 512)]
    model = torch.nn.Sequential(*layers, torch.nn.LayerNorm(512)).cuda()
    compiled = torch.compile(model, mode="reduce-overhead")
    return train(torch, compiled, torch.randn(256, 512, device="cuda"), steps=20)


def convolutions() -> list[Any]:
    torch = deterministic_torch()
    import torchvision

    model = torchvision.models.resnet18().cuda()
    return train(torch, model, torch.randn(32, 3, 128, 128, device="cuda"), steps=10)


def jax_training() -> list[Any]:
    import jax
    import jax.numpy as jnp

    keys = jax.random.split(jax.random.key(0), 5)
    weights = [jax.random.normal(key, (1024, 1024)) / 32 for key in keys[:4]]
    inputs = jax.random.normal(keys[4], (256, 1024))

    def loss(weights: list[Any]) -> Any:
        x = inputs
        for weight in weights:
            x = jnp.tanh(x @ weight)
        return jnp.mean((x - inputs) ** 2)

    @jax.jit
    def step(weights: list[Any]) -> Any:
        return jax.tree.map(lambda old, slope: old - 0.1 * slope, weights, jax.grad(loss)(weights))

    for _ in range(50):
        weights = step(weights)
    return [jax.device_get(weight) for weight in weights]


if __name__ == "__main__":
    results = globals()[sys.argv[1]]()
    print(hashlib.sha256(b"".join(each.tobytes() for each in results)).hexdigest())
