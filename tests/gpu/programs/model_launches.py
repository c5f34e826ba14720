"""Launches one group of Triton kernels on random inputs. The argument names the group."""

import sys
from dataclasses import dataclass

import kernels as fixtures
import model_kernels as models
import torch

F32, F16, BF16, FP8 = "float32", "float16", "bfloat16", "float8_e4m3fn"
ROWS = 16


@dataclass
class Random:
    kind: str
    count: int

    def on_gpu(self):
        return (torch.randn(self.count) * 1.5 + 0.25).to(getattr(torch, self.kind)).cuda()


def arrays(kind, *counts):
    return [Random(kind, count) for count in counts]


def softmaxes(kind, width):
    rows = arrays(kind, ROWS * width, ROWS * width)
    yield fixtures.softmax, (ROWS,), [*arrays(F32, ROWS * width, ROWS * width), width, 1024]
    yield models.online_softmax, (ROWS,), [*rows, width, 0.7, 256]
    yield models.softmax_backward, (ROWS,), [*rows, rows[0], width, 1024]
    yield models.cross_entropy, (ROWS,), [Random(F32, ROWS), rows[0], width, 0.1, 1024]


def layer_norms(kind, width):
    row, gains, scales = Random(kind, ROWS * width), Random(kind, width), Random(F32, 2 * ROWS)
    yield fixtures.layer_norm, (ROWS,), [row, row, gains, gains, width, 1024]
    yield models.looped_layer_norm, (ROWS,), [row, row, gains, gains, scales, width, 1e-5, 512]
    yield models.fixed_layer_norm, (ROWS,), [row, row, gains, gains, width, 1024]
    yield models.layer_norm_backward, (ROWS,), [row, row, row, gains, scales, width, 1024]


def other_norms():
    for kind, width in ((F32, 1000), (BF16, 1024)):
        row = Random(kind, ROWS * width)
        yield models.welford_norm, (ROWS,), [row, row, width, 256]
        yield models.rms_norm, (ROWS,), [row, row, row, Random(kind, width), width, 1e-6, 1024]


def activations():
    for name in ("gelu", "gelu-tanh", "silu-backward", "mixture"):
        yield models.activation, (32,), [*arrays(F32, 16000, 16000, 16000), 16000, name, 512]


def updates():
    for kind in (F32, F16, BF16):
        yield models.rotary, (ROWS,), [*arrays(kind, 8192, 8192, 4096, 4096), 256]
    yield models.adam, (16,), [*arrays(F32, *[8000] * 4), 8000, 0.01, 0.9, 0.999, 512]


def matmuls():
    m, n, k = 100, 96, 160
    for kind, tile in ((F16, 32), (BF16, 64), (F32, 64), (FP8, 64)):
        inputs = [Random(F32, m * n), *arrays(kind, m * k, k * n)]
        yield fixtures.matmul, (128 // tile, 128 // tile), [*inputs, m, n, k, tile, 32]


def attentions():
    yield fixtures.attention, (3, 2), [*arrays(F16, *[2 * 150 * 32] * 4), 150, 0.17, 32, 64]
    yield models.linear, (2, 2), [*arrays(F16, *[128 * 128] * 3, 128), 128, 128, 0.3, 64]


def flash_attentions(kind, causal):
    tile = Random(kind, 256 * 64)
    arguments = [tile, Random(F32, 256), tile, tile, tile, 256, 0.125, 64, causal]
    yield models.flash_attention, (4,), arguments


GROUPS = {
    "softmax-f32": softmaxes(F32, 781),
    "softmax-f16": softmaxes(F16, 1024),
    "layer-norm-f32": layer_norms(F32, 1024),
    "layer-norm-f16": layer_norms(F16, 768),
    "layer-norm-bf16": layer_norms(BF16, 1001),
    "other-norms": other_norms(),
    "activations": activations(),
    "updates": updates(),
    "matmul": matmuls(),
    "attention": attentions(),
    "flash-attention": [*flash_attentions(F16, True), *flash_attentions(BF16, False)],
}

if __name__ == "__main__":
    torch.manual_seed(0)
    for kernel, grid, arguments in GROUPS[sys.argv[1]]:
        tensors = [each.on_gpu() if isinstance(each, Random) else each for each in arguments]
        kernel[grid](*tensors)
        torch.cuda.synchronize()
