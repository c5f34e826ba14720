"""decode.py eager|graph [COUNT...]: decodes with a Llama's shapes beside a cache of 32 GiB.

Each layer stores one key and value for each sequence, by a Triton kernel, and attends to a window.
"""

import sys
from collections.abc import Callable

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from steps import serve

VOCABULARY, WIDTH, HIDDEN, LAYERS, HEADS = 32_000, 2048, 5504, 16, 16
SEQUENCES, POSITIONS, WINDOW = 32, 8192, 256


@triton.jit
def store_in_cache(
    cache: tl.tensor, rows: tl.tensor, slots: tl.tensor, width: tl.constexpr
) -> None:
    sequence = tl.program_id(0)
    columns = tl.arange(0, width)
    slot = tl.load(slots + sequence)
    tl.store(cache + slot * width + columns, tl.load(rows + sequence * width + columns))


def weight(rows: int, columns: int) -> torch.Tensor:
    return torch.randn(rows, columns, device="cuda", dtype=torch.bfloat16) / columns**0.5


def by_head(rows: torch.Tensor) -> torch.Tensor:
    return rows.view(SEQUENCES, -1, HEADS, WIDTH // HEADS).transpose(1, 2)


class Decoder:
    def __init__(self) -> None:
        torch.manual_seed(0)
        self.embedding = weight(VOCABULARY, WIDTH)
        shapes = [(WIDTH, WIDTH)] * 4 + [(HIDDEN, WIDTH)] * 2 + [(WIDTH, HIDDEN)]
        self.layers = [[weight(*shape) for shape in shapes] for _ in range(LAYERS)]
        self.cache = self.embedding.new_zeros(LAYERS, 2, SEQUENCES, POSITIONS, WIDTH)
        self.tokens = torch.randint(VOCABULARY, (SEQUENCES,), device="cuda")
        self.first_slots = torch.arange(SEQUENCES, device="cuda") * POSITIONS
        self.position = torch.zeros_like(self.first_slots)

    def step(self) -> None:
        slots = self.first_slots + self.position % WINDOW
        x = F.embedding(self.tokens, self.embedding)
        for weights, (keys, values) in zip(self.layers, self.cache, strict=True):
            query, key, value, out, gate, up, down = weights
            h = F.rms_norm(x, (WIDTH,))
            store_in_cache[(SEQUENCES,)](keys, F.linear(h, key), slots, WIDTH)
            store_in_cache[(SEQUENCES,)](values, F.linear(h, value), slots, WIDTH)
            attended = F.scaled_dot_product_attention(
                by_head(F.linear(h, query)), by_head(keys[:, :WINDOW]), by_head(values[:, :WINDOW])
            )
            x = x + F.linear(attended.reshape(SEQUENCES, WIDTH), out)
            h = F.rms_norm(x, (WIDTH,))
            x = x + F.linear(F.silu(F.linear(h, gate)) * F.linear(h, up), down)
        self.tokens.copy_(F.linear(F.rms_norm(x, (WIDTH,)), self.embedding).argmax(1))
        self.position += 1

    def stepper(self, mode: str) -> Callable[[], None]:
        if mode == "eager":
            return self.step
        self.step()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            self.step()
        replay: Callable[[], None] = graph.replay
        return replay


if __name__ == "__main__":
    serve(Decoder().stepper(sys.argv[1]), sys.argv[2:])
