"""The kernel around one instruction, and how a group of such kernels is run.

Each block is a trial. It takes its style from its number, reads its operands from that stretch of
the pools, and stores every register that the instruction wrote. So nothing here knows a layout.
"""

import hashlib
from dataclasses import dataclass

import numpy as np
from tensor_cores.operands import FLOATS, STRETCH_BYTES, STYLES, pool

HEADER = ".version 8.7\n.target sm_90a\n.address_size 64\n"
BATCH = 50
# Each round of styles starts further into the pools, by another distance for each operand.
STEPS = {"a": 16 * 37, "b": 16 * 101, "c": 16 * 259, "e": 16 * 71}
BITS = {"b1": 1, "s4": 4, "u4": 4, "s8": 8, "u8": 8, "s32": 32} | {
    name: 1 + sum(fields) for name, fields in FLOATS.items()
}


@dataclass
class Case:
    name: str
    group: str
    body: str
    out_bytes: int
    kinds: tuple = ("bits", "bits", "bits", "bits")
    threads: int = 32
    trials: int = STYLES
    shared_bytes: int = 0

    def pools(self):
        known = [*FLOATS, "s32", "ordered", "unordered", "halves"]
        pairs = zip(self.kinds, STEPS, strict=True)
        return [f"{kind}_{role}" if kind in known else f"bits_{role}" for kind, role in pairs]


@dataclass
class Fragment:
    """The registers that one thread gives for an operand."""

    role: str
    kind: str
    count: int

    @classmethod
    def holding(cls, role, kind, elements):
        return cls(role, kind, max(1, elements * BITS[kind] // max(BITS[kind], 32)))

    @property
    def width(self):
        return 8 if self.kind == "f64" else 4

    @property
    def size(self):
        return self.count * self.width

    def __str__(self):
        return "{" + ", ".join(f"{self.role}{i}" for i in range(self.count)) + "}"

    def declare(self):
        kind = self.kind if self.kind in ("f32", "f64") else "b32"
        return f".reg .{kind} {self.role}<{self.count}>;\n"

    def load(self):
        text = self.declare() + f"mad.lo.u32 x, t, {self.size}, {self.role}_start;\n"
        for i in range(self.count):
            text += in_pool(self.role, i * self.width)
            text += f"ld.global.b{8 * self.width} {self.role}{i}, [at];\n"
        return text

    def store(self):
        return f"mad.wide.u32 at, t, {self.size}, out;\n" + "".join(
            f"st.global.b{8 * self.width} [at+{i * self.width}], {self.role}{i};\n"
            for i in range(self.count)
        )


def in_pool(role, offset):
    """Sets `at` to the place `x + offset` of the trial's stretch, going round at its end."""
    return (
        f"add.u32 y, x, {offset}; and.b32 y, y, {STRETCH_BYTES - 1}; "
        f"mad.wide.u32 at, y, 1, {role}_pool; "
    )


def copy_loop(label, size, threads, statements):
    """Runs the statements for each 16 bytes, with their offset in `i`."""
    return (
        f"shl.b32 i, t, 4;\n{label}: {statements}\n"
        f"add.u32 i, i, {16 * threads}; setp.lt.u32 p, i, {size}; @p bra {label};\nbar.sync 0;\n"
    )


def fill_shared(role, offset, size, threads=32):
    statements = (
        f"add.u32 x, i, {role}_start; {in_pool(role, 0)} ld.global.v2.b64 {{v, w}}, [at]; "
        f"add.u32 y, tile, i; st.shared.v2.b64 [y+{offset}], {{v, w}};"
    )
    return copy_loop(f"fill_{role}", size, threads, statements)


def dump_shared(size):
    statements = (
        "add.u32 y, tile, i; ld.shared.v2.b64 {v, w}, [y]; "
        "mad.wide.u32 at, i, 1, out; st.global.v2.b64 [at], {v, w};"
    )
    return "bar.sync 0;\n" + copy_loop("dump", size, 32, statements)


def kernel(number, case):
    text = (
        f".entry k{number}({', '.join(f'.param .u64 p_{role}' for role in [*STEPS, 'out'])}) {{\n"
        ".reg .pred p; .reg .b32 t, i, x, y, tile, trial; .reg .b64 at, out, v, w;\n"
        "mov.u32 t, %tid.x; mov.u32 trial, %ctaid.x; mov.u32 tile, memory;\n"
        f"ld.param.u64 out, [p_out]; mad.wide.u32 out, trial, {case.out_bytes}, out;\n"
        f"rem.u32 x, trial, {STYLES}; div.u32 y, trial, {STYLES};\n"
    )
    for role, step in STEPS.items():
        text += (
            f".reg .b64 {role}_pool; .reg .b32 {role}_start; mul.lo.u32 {role}_start, y, {step}; "
            f"ld.param.u64 at, [p_{role}]; mad.wide.u32 {role}_pool, x, {STRETCH_BYTES}, at;\n"
        )
    return text + case.body + "}\n"


def module(cases):
    kernels = "".join(kernel(number, case) for number, case in enumerate(cases))
    return HEADER + ".extern .shared .align 1024 .b8 memory[];\n" + kernels


def write_spec(ptxstep, cases):
    names = sorted({name for case in cases for name in case.pools()})
    buffers = {name: {"file": ptxstep.write(f"{name}.npy", pool(name))} for name in names}
    launches = []
    for number, case in enumerate(cases):
        buffers[f"out{number}"] = {"type": "u8", "count": case.trials * case.out_bytes, "fill": 0}
        launches.append(
            {
                "kernel": f"k{number}",
                "grid": case.trials,
                "block": case.threads,
                "shared_bytes": case.shared_bytes,
                "args": [{"buffer": name} for name in [*case.pools(), f"out{number}"]],
            }
        )
    source = ptxstep.write("cases.ptx", module(cases))
    return ptxstep.write("cases.json", {"source": source, "buffers": buffers, "launches": launches})


def batches(cases):
    """Each launch of a spec maps all of its buffers, so long specs are slow."""
    return [cases[start : start + BATCH] for start in range(0, len(cases), BATCH)]


def run(ptxstep, cases):
    """Each case's output, by name."""
    saved = ptxstep.outputs("run", write_spec(ptxstep, cases))
    return {case.name: saved[f"out{number}"] for number, case in enumerate(cases)}


def digest(output):
    return hashlib.sha256(np.ascontiguousarray(output)).hexdigest()[:16]
