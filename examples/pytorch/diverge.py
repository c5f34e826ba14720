"""The loss goes NaN once the logits have grown, since the softmax does not subtract the maximum."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_kernel(out, logits, WIDTH: tl.constexpr):
    places = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    row = tl.load(logits + places)
    powers = tl.exp(row)
    tl.store(out + places, powers / tl.sum(powers, axis=0))


def softmax(logits):
    out = torch.empty_like(logits)
    softmax_kernel[(len(logits),)](out, logits, WIDTH=32)
    return out


torch.manual_seed(0)
logits = torch.randn(4, 32).cuda()
for step in range(12):
    loss = -softmax(1.5**step * logits).amax(dim=1).log().mean()
    print(step, loss.item())
