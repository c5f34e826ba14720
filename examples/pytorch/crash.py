"""Dies with an illegal access, since a padding token is looked up as if it were a word."""

import torch
import triton
import triton.language as tl

PADDING = 2**30


@triton.jit
def embed_kernel(out, table, tokens, WIDTH: tl.constexpr):
    columns = tl.arange(0, WIDTH)
    token = tl.load(tokens + tl.program_id(0))
    row = tl.load(table + token * WIDTH + columns)
    tl.store(out + tl.program_id(0) * WIDTH + columns, row)


def embed(table, tokens):
    out = table.new_empty(*tokens.shape, 64)
    embed_kernel[(tokens.numel(),)](out, table, tokens, WIDTH=64)
    return out


torch.manual_seed(0)
table = torch.randn(50, 64).cuda()
for step in range(100):
    tokens = torch.randint(50, (2, 8))
    if step == 37:
        tokens[1, 5:] = PADDING
    loss = embed(table, tokens.cuda()).square().mean()
print(loss.item())
