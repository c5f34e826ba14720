"""Candidates for wgmma. ptxas says which of them exist."""

import itertools
from dataclasses import dataclass, fields, replace

from tensor_cores.kernels import BITS, Case, Fragment, fill_shared
from tensor_cores.warp_cases import PAIRS, is_integer, sum_kinds

SWIZZLES = {0: 0, 128: 1, 64: 2, 32: 3}


@dataclass
class Variation:
    """What the operands say, beyond the opcode. Descriptors are the same for A and B."""

    a_in_registers: int = 0
    accumulate: int = 1
    scale_a: int = 1
    scale_b: int = 1
    turn_a: int = 0
    turn_b: int = 0
    selector: int = 0
    swizzle: int = 0
    leading: int = 128
    stride: int = 512
    start: int = 0
    base: int = 0
    warpgroups: int = 1

    def __str__(self):
        values = [(each.name, getattr(self, each.name), each.default) for each in fields(self)]
        return "".join(f" {name}={value}" for name, value, default in values if value != default)

    def descriptor(self, register, region):
        bits = self.leading >> 4 << 16 | self.stride >> 4 << 32
        bits |= self.base << 49 | SWIZZLES[self.swizzle] << 62
        return (
            f"add.u32 y, tile, {region + self.start}; shr.u32 y, y, 4; "
            f"cvt.u64.u32 {register}, y; or.b64 {register}, {register}, {bits:#x};\n"
        )


def case(group, sparse, n, d, a, b, option, how):
    k = (512 if sparse else 256) // BITS[a]
    opcode = f"wgmma.mma_async{sparse}.sync.aligned.m64n{n}k{k}.{d}.{a}.{b}{option}"
    threads = 128 * how.warpgroups
    region = 4096 if n == 8 else 16384
    sums, left = Fragment.holding("c", d, n // 2), Fragment("a", "b32", 4)
    body = sums.load()
    body += left.load() if how.a_in_registers else fill_shared("a", 0, region, threads)
    body += fill_shared("b", region, 2048 if n == 8 else region, threads)
    body += "fence.proxy.async;\nbar.sync 0;\n" + Fragment("e", "b32", 1).load()
    body += how.descriptor("v", 0) + how.descriptor("w", region)
    operands = [sums, left if how.a_in_registers else "v", "w"]
    operands += ["e0", how.selector] if sparse else []
    operands += ["p"] if is_integer(a) else ["p", how.scale_a, how.scale_b]
    if BITS[a] == 16:
        operands += [how.turn_b] if how.a_in_registers else [how.turn_a, how.turn_b]
    body += (
        f"setp.{'ne' if how.accumulate else 'eq'}.u32 p, tile, 1;\nwgmma.fence.sync.aligned;\n"
        f"{opcode} {', '.join(map(str, operands))};\n"
        f"wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;\n{sums.store()}"
    )
    kinds = (a, b, d, "halves" if a == "tf32" else "unordered")
    trials = 16 if group.endswith("types") else 2
    return Case(
        f"{opcode}{how}", group, body, threads * sums.size, kinds, threads, trials, 2 * region
    )


def every_type(sparse):
    for a, b in PAIRS:
        if a in ("f64", "s4", "u4"):
            continue
        options = [".and.popc"] if a == "b1" else ["", ".satfinite"] if is_integer(a) else [""]
        hows = [Variation(), Variation(a_in_registers=1, accumulate=0)]
        hows += [] if is_integer(a) else [Variation(scale_a=-1), Variation(1, 1, -1, -1)]
        hows += [Variation(selector=1)] if sparse else []
        for d, option, how in itertools.product(sum_kinds(a), options, hows):
            yield case(f"wgmma{sparse} types", sparse, 8, d, a, b, option, how)


def every_layout(sparse):
    group = f"wgmma{sparse} layouts"
    for swizzle in SWIZZLES:
        plain = Variation(swizzle=swizzle, leading=2048, stride=1024)
        shifted = [replace(plain, start=start) for start in (16, 32, 96, 128)]
        based = [replace(plain, start=384, base=base) for base in (1, 3, 6)]
        uneven = replace(plain, leading=1024 + 272, stride=1024 + 144)
        for how, turn in itertools.product([plain, uneven, *shifted, *based], [0, 1]):
            how = replace(how, turn_a=turn, turn_b=turn)
            yield case(group, sparse, 72 if how.start == 0 else 16, "f32", "f16", "f16", "", how)
        yield case(group, sparse, 24, "f32", "bf16", "bf16", "", replace(plain, turn_a=1))
        yield case(
            group, sparse, 40, "f16", "f16", "f16", "", Variation(1, turn_b=1, swizzle=swizzle)
        )
        for d, kind in [("f32", "tf32"), ("f16", "e4m3"), ("s32", "s8")]:
            yield case(group, sparse, 24, d, kind, kind, "", plain)
    yield case(group, sparse, 256, "f32", "f16", "f16", "", Variation(scale_b=-1))
    yield case(group, sparse, 16, "f32", "f16", "f16", "", Variation(warpgroups=2))
    yield case(group, sparse, 48, "s32", "b1", "b1", ".and.popc", Variation(swizzle=32))


def candidates():
    return [each for sparse in ("", ".sp") for each in (*every_type(sparse), *every_layout(sparse))]
