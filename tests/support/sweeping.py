"""Kernels that compiler settings matter to, and ways to read a sweep's report."""

from support.product import buffers

SIGNED_OVERFLOW = """
extern "C" __global__ void k(int* out, const int* in) { *out = *in + 1 > *in; }
"""

FLOAT_ATOMICS = """
extern "C" __global__ void k(float* out, const float* in) {
  atomicAdd(out, in[blockIdx.x * blockDim.x + threadIdx.x]);
}
"""

RACE = """
extern "C" __global__ void k(int* out, const int* in) {
#ifdef RIGHT
  atomicAdd(out, in[threadIdx.x]);
#else
  *out += in[threadIdx.x];
#endif
}
"""


def elementwise(expression):
    return f"""extern "C" __global__ void k(float* out, const float* in) {{
      const float x = in[threadIdx.x];
      out[threadIdx.x] = {expression};
    }}"""


def record(ptxstep, source, kind, inputs, *words, outputs=None, status=0, **fields):
    """Records `k(out, in)` as the snapshot "s", by default with a thread for each input."""
    if isinstance(inputs, list):
        fields = {"block": len(inputs)} | fields
        outputs, inputs = outputs or len(inputs), {"values": inputs}
    memory = {"out": {"type": kind, "count": outputs, "fill": 0}, "in": {"type": kind} | inputs}
    spec = ptxstep.spec(source, kernel="k", buffers=memory, args=buffers("out", "in"), **fields)
    ptxstep("run", spec, "-o", "s", "--force", *words, status=status)
    return "s"


def record_float_atomics(ptxstep, blocks):
    inputs = {"count": blocks * 128, "random": {"seed": 1, "min": 0, "max": 1}}
    return record(ptxstep, FLOAT_ATOMICS, "f32", inputs, outputs=1, grid=blocks, block=128)


def sweep(ptxstep, *words, status=1, env=None):
    return ptxstep.json("sweep", *words, "--device", ptxstep.device, status=status, env=env)


def stages(report):
    return [cause["stage"] for cause in report["causes"]]


def groups_of(report, *parts):
    """The groups of the rows whose names have all of those parts."""
    rows = [row for row in report["rows"] if all(part in row["setting"] for part in parts)]
    assert rows, parts
    return [row.get("group") for row in rows]
