"""The math library. To record an H100's results again, run this in tests/ on such a machine:

python -m support.library.mathematics fixtures/library/mathematics.npz
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from support.product import Product

UNARY = """acos acosh asin asinh atan atanh cbrt ceil cos cosh cospi cyl_bessel_i0 cyl_bessel_i1 erf
erfc erfcinv erfcx erfinv exp exp10 exp2 expm1 floor j0 j1 lgamma log log10 log1p log2 logb
nearbyint normcdf normcdfinv rcbrt round rsqrt sin sinh sinpi sqrt tan tanh tgamma trunc y0 y1"""
BINARY = "atan2 copysign fdim fmax fmod hypot nextafter pow remainder rhypot"
# The f32 function's name has an f in place of the star.
CALLS = [
    *(f"{name}*(x)" for name in UNARY.split()),
    *(f"{name}*(x, y)" for name in BINARY.split()),
    *["ldexp*(x, i - 40)", "frexp*(x, &n)", "norm3d*(x, y, 2)", "jn*(3, x)", "x / y"],
]
COUNT = 128


def source():
    def kernel(name, kind, suffix):
        lines = [f"out[{COUNT * i} + i] = {c.replace('*', suffix)};" for i, c in enumerate(CALLS)]
        return f"""__global__ void {name}(const {kind}* xs, const {kind}* ys, {kind}* out) {{
          const int i = threadIdx.x; const {kind} x = xs[i], y = ys[i]; int n;
          {chr(10).join(lines)} }}\n"""

    return kernel("singles", "float", "f") + kernel("doubles", "double", "")


def arguments(kind, seed):
    """Special values, moderate ones, and others from the type's whole range."""
    random = np.random.RandomState(seed)
    limits = np.finfo(kind)
    special = [0, -0.0, 1, -1, 0.5, 2.5, np.inf, -np.inf, np.nan, limits.max, limits.tiny / 8]
    exponents = [random.randint(-3, 8, 90), random.randint(limits.minexp, limits.maxexp, 27)]
    others = np.ldexp(random.randint(-(2**52), 2**53, 117) / 2**53, np.concatenate(exponents))
    return np.concatenate([random.permutation(special), others]).astype(kind)


def write_spec(ptxstep):
    buffers, launches = {}, []
    for kernel, kind in (("singles", "float32"), ("doubles", "float64")):
        inputs = [f"x_{kind}", f"y_{kind}"]
        for seed, name in enumerate(inputs):
            buffers[name] = {"file": ptxstep.write(f"{name}.npy", arguments(kind, seed))}
        buffers[kind] = {"type": kind, "count": COUNT * len(CALLS)}
        args = [{"buffer": name} for name in [*inputs, kind]]
        launches.append({"kernel": kernel, "grid": 1, "block": COUNT, "args": args})
    return ptxstep.spec(source(), "mathematics", buffers=buffers, launches=launches)


def main():
    with tempfile.TemporaryDirectory() as folder:
        ptxstep = Product(Path(folder), "gpu", {})
        out = ptxstep.outputs("run", write_spec(ptxstep))
    np.savez_compressed(sys.argv[1], float32=out["float32"], float64=out["float64"])


if __name__ == "__main__":
    main()
