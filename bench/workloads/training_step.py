"""Trains a 4-layer bf16 transformer encoder.

For each count of steps, given as arguments or on lines of standard input, it prints the median
seconds that a step took, and that the host took to issue one.
"""

import statistics
import sys
import time

import torch

torch.manual_seed(0)
layer = torch.nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 4).cuda().bfloat16()
optimizer = torch.optim.AdamW(model.parameters())
batch = torch.randn(8, 256, 512, device="cuda", dtype=torch.bfloat16)

for steps in sys.argv[1:] or sys.stdin:
    issued, finished = [], []
    for _ in range(int(steps)):
        start = time.perf_counter()
        with torch.cuda.nvtx.range("step"):
            optimizer.zero_grad()
            model(batch).float().square().mean().backward()
            optimizer.step()
        issued.append(time.perf_counter() - start)
        torch.cuda.synchronize()
        finished.append(time.perf_counter() - start)
    print(statistics.median(finished), statistics.median(issued), flush=True)
