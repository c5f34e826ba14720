"""One matrix product, which gives other bits on an A100 than on an H100."""

import torch
import triton
import triton.language as tl


@triton.jit
def product_kernel(out, left, right, SIDE: tl.constexpr):
    places = SIDE * tl.arange(0, SIDE)[:, None] + tl.arange(0, SIDE)
    tl.store(out + places, tl.dot(tl.load(left + places), tl.load(right + places)))


torch.manual_seed(0)
left, right = torch.randn(2, 32, 32).half().cuda()
out = torch.zeros(32, 32).cuda()
product_kernel[(1,)](out, left, right, SIDE=32)
print(out.sum().item())
