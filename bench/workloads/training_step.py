"""Trains a 4-layer bf16 transformer encoder, and prints the median time of a step in seconds."""

import statistics
import sys
import time

import torch

steps = int(sys.argv[1])
torch.manual_seed(0)
layer = torch.nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 4).cuda().bfloat16()
optimizer = torch.optim.AdamW(model.parameters())
batch = torch.randn(8, 256, 512, device="cuda", dtype=torch.bfloat16)

times = []
for _ in range(steps):
    start = time.perf_counter()
    with torch.cuda.nvtx.range("step"):
        optimizer.zero_grad()
        model(batch).float().square().mean().backward()
        optimizer.step()
    torch.cuda.synchronize()
    times.append(time.perf_counter() - start)
print(statistics.median(times[steps // 4 :]))
