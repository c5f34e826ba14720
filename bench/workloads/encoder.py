"""Trains a 4-layer bf16 transformer encoder, which is bound by the host."""

import sys
from collections.abc import Callable

import torch
from steps import serve


def training_step() -> Callable[[], None]:
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4).cuda().bfloat16()
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(8, 256, 512, device="cuda", dtype=torch.bfloat16)

    def step() -> None:
        optimizer.zero_grad()
        model(batch).float().square().mean().backward()
        optimizer.step()

    return step


if __name__ == "__main__":
    serve(training_step(), sys.argv[1:])
