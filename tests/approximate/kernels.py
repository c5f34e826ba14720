"""A kernel for each approximate form, which boils its results down to a digest for each binade.

To record an H100's digests again, run this in tests/ on such a machine:

    PTXSTEP_BUILD=../build python3 -m approximate.kernels approximate/h100.npz
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from support.product import Product

UNARY = ["rcp", "rsqrt", "sqrt", "sin", "cos", "ex2", "lg2"]
FORMS = [
    *(f"{name}.approx{flush}.f32" for name in UNARY for flush in ("", ".ftz")),
    *(f"div.{kind}{flush}.f32" for kind in ("approx", "full") for flush in ("", ".ftz")),
    *(f"tanh.approx.{kind}" for kind in ("f32", "f16x2", "bf16x2")),
    *["ex2.approx.f16x2", "ex2.approx.ftz.bf16x2"],
    *["rcp.approx.ftz.f64", "rsqrt.approx.ftz.f64", "rsqrt.approx.f64"],
]
BINADES = 512
THREADS = 32
# How many inputs each thread takes, and how far apart they are. `whole` is every one.
EXTENTS = {"sample": (2, 131_071), "whole": (2**23 // THREADS, 1)}


def applied(form):
    """From x to y. A dividend, or an f64's low word, is x scrambled."""
    scrambled = "mul.lo.u32 other, x, 0x9E3779B1; shf.l.wrap.b32 other, other, other, 11;"
    if form.startswith("div"):
        return f"{scrambled} {form} y, other, x;"
    if form.endswith("f64"):
        return f"""{scrambled} mov.b64 wide, {{other, x}}; {form} wide, wide;
          mov.b64 {{other, y}}, wide; mad.lo.u32 y, other, 0x85EBCA6B, y;"""
    return f"{form} y, x;"


def kernel(number, form):
    """Each step of the digest is one-to-one, so a single wrong result always shows."""
    step = f"""{applied(form)} add.u32 x, x, stride;
      mad.lo.u32 digest, digest, 0x2545F491, y; shf.l.wrap.b32 digest, digest, digest, 13;"""
    return f"""
.entry form{number}(.param .u64 digests, .param .u32 count, .param .u32 spacing) {{
  .reg .b32 x, y, other, digest, left, stride, binade, lane;
  .reg .b64 wide, out;
  .reg .pred more;
  ld.param.u32 left, [count]; ld.param.u32 stride, [spacing]; ld.param.u64 out, [digests];
  mov.u32 binade, %ctaid.x; mov.u32 lane, %tid.x;
  mul.lo.u32 x, lane, stride; mad.lo.u32 x, binade, {2**23}, x;
  mul.lo.u32 stride, stride, {THREADS};
  mov.u32 digest, lane;
again:
  {step} {step}
  sub.u32 left, left, 2; setp.ne.u32 more, left, 0;
  @more bra again;
  redux.sync.add.u32 digest, digest, -1;
  mad.wide.u32 out, binade, 4, out;
  setp.eq.u32 more, lane, 0;
  @more st.global.u32 [out], digest;
}}"""


def digests(ptxstep, extent, forms=FORMS):
    """A row for each form."""
    count, spacing = EXTENTS[extent]
    header = ".version 8.0\n.target sm_90\n.address_size 64\n"
    ptxstep.write("forms.ptx", header + "".join(kernel(*each) for each in enumerate(forms)))
    launches = [
        {
            "kernel": f"form{number}",
            "grid": BINADES,
            "block": THREADS,
            "args": [
                {"buffer": "out", "offset": number * BINADES},
                {"u32": count},
                {"u32": spacing},
            ],
        }
        for number in range(len(forms))
    ]
    out = {"type": "u32", "count": len(forms) * BINADES}
    spec = {"source": "forms.ptx", "buffers": {"out": out}, "launches": launches}
    return ptxstep.outputs("run", ptxstep.write("forms.json", spec))["out"].reshape(-1, BINADES)


def main():
    with tempfile.TemporaryDirectory() as folder:
        ptxstep = Product(Path(folder), "gpu", {})
        np.savez(sys.argv[1], forms=FORMS, **{name: digests(ptxstep, name) for name in EXTENTS})


if __name__ == "__main__":
    main()
