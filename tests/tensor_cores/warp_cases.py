"""Candidates for the instructions of one warp. ptxas says which of them exist."""

import itertools
import re

from tensor_cores.kernels import BITS, Case, Fragment, dump_shared, fill_shared

FAMILIES = [["f16"], ["bf16"], ["tf32"], ["f64"], ["e4m3", "e5m2"], ["s8", "u8"], ["s4", "u4"]]
PAIRS = [pair for family in [*FAMILIES, ["b1"]] for pair in itertools.product(family, repeat=2)]
LAYOUTS = ["row.col", "row.row", "col.col", "col.row"]
WMMA_SHAPES = {
    "f16": ["m16n16k16", "m32n8k16", "m8n32k16"],
    "tf32": ["m16n16k8"],
    "f64": ["m8n8k4"],
    "s4": ["m8n8k32"],
    "b1": ["m8n8k128"],
}
WMMA_SHAPES |= dict.fromkeys(["bf16", "s8", "u8"], WMMA_SHAPES["f16"]) | {"u4": WMMA_SHAPES["s4"]}


def sizes(shape):
    return map(int, re.findall(r"\d+", shape))


def is_integer(kind):
    return kind[0] in "su" or kind == "b1"


def sum_kinds(kind):
    if is_integer(kind):
        return ["s32"]
    return {"f64": ["f64"], "bf16": ["f32"], "tf32": ["f32"]}.get(kind, ["f16", "f32"])


def options(kind):
    if kind == "b1":
        return [".xor.popc", ".and.popc"]
    if kind == "f64":
        return ["", ".rn", ".rz", ".rm", ".rp"]
    return ["", ".satfinite"] if is_integer(kind) else [""]


def product_case(opcode, group, fragments, metadata="bits", selector=None):
    d, a, b, c = fragments
    body = d.declare() + a.load() + b.load() + c.load()
    name, more = opcode, ""
    if selector is not None:
        body += Fragment("e", "b32", 1).load()
        name, more = f"{opcode} selector={selector}", f", e0, {selector}"
    body += f"{opcode} {d}, {a}, {b}, {c}{more};\n{d.store()}"
    return Case(name, group, body, 32 * d.size, (a.kind, b.kind, c.kind, metadata))


def type_choices():
    for a, b in PAIRS:
        for d, c in itertools.product(sum_kinds(a), repeat=2):
            for option in options(a):
                yield d, a, b, c, option


def mma_fragments(m, n, k, kinds, stored_k):
    # In this shape alone, each quarter of the warp has a product of its own.
    threads = 8 if (m, k, kinds[1]) == (8, 4, "f16") else 32
    counts = [m * n, m * stored_k, k * n, m * n]
    return [
        Fragment.holding(role, kind, count // threads)
        for role, kind, count in zip("dabc", kinds, counts, strict=True)
    ]


def mma():
    for (*kinds, option), m in itertools.product(type_choices(), [8, 16]):
        types = ".".join(kinds)
        for k in [4, 8, 16, 32, 64, 128, 256]:
            if not 64 <= k * BITS[kinds[1]] <= 1024:
                continue
            for layout in LAYOUTS if k == 4 else LAYOUTS[:1]:
                opcode = f"mma.sync.aligned.m{m}n8k{k}.{layout}.{types}{option}"
                yield product_case(opcode, "mma", mma_fragments(m, 8, k, kinds, k))
            # ptxas lets through some selectors that the ISA does not allow.
            selectors = range(2 if k * BITS[kinds[1]] == 512 else 4)
            for order, selector in itertools.product(["", "::ordered_metadata"], selectors):
                opcode = f"mma.sp{order}.sync.aligned.m{m}n8k{k}.row.col.{types}{option}"
                metadata = "halves" if kinds[1] == "tf32" else "ordered" if order else "unordered"
                fragments = mma_fragments(m, 8, k, kinds, k // 2)
                yield product_case(opcode, "mma.sp", fragments, metadata, selector)


def wmma_fragment(role, kind, shape):
    m, n, k = sizes(shape)
    if kind == "f16" and role in "ab":
        return Fragment(role, kind, 8)
    return Fragment.holding(role, kind, {"a": m * k, "b": k * n}.get(role, m * n) // 32)


def wmma_products():
    for d, a, b, c, option in type_choices():
        for shape, layout in itertools.product(WMMA_SHAPES.get(a, []), LAYOUTS):
            types = f"{d}.{c}" if a == "f16" else f"{d}.{a}.{b}.{c}"
            before, after = (option, "") if a == "b1" else ("", option)
            opcode = f"wmma.mma{before}.sync.aligned.{layout}.{shape}.{types}{after}"
            fragments = map(wmma_fragment, "dabc", (d, a, b, c), [shape] * 4)
            yield product_case(opcode, "wmma.mma", list(fragments))


def address_in(space, offset):
    """Statements that put `tile + offset` in `at`, as an address in that space."""
    generic = "" if space else "cvta.shared.u64 at, at; "
    return f"add.u32 y, tile, {offset}; cvt.u64.u32 at, y; {generic}"


def wmma_transfer(role, kind, shape, layout, space, stride):
    fragment = wmma_fragment(role, kind, shape)
    verb = "store" if role == "d" else "load"
    opcode = f"wmma.{verb}.{role}.sync.aligned.{layout}.{shape}{space}.{kind}"
    name = f"{opcode} stride={stride}" if stride else opcode
    size = 32 * max(stride * BITS[kind] // 8, 128)
    more = f", {stride}" if stride else ""
    body = "" if space == ".global" else fill_shared("a", 0, size) + address_in(space, 0)
    if role == "d":
        fragment.role = "c"
        body = fragment.load() + body
        body += f"{opcode} [{'out' if space == '.global' else 'at'}], {fragment}{more};\n"
        body += "" if space == ".global" else dump_shared(size)
        return Case(name, "wmma.store", body, size, trials=2, shared_bytes=size)
    body += fragment.declare()
    body += f"{opcode} {fragment}, [{'a_pool' if space == '.global' else 'at'}]{more};\n"
    body += fragment.store()
    return Case(name, "wmma.load", body, 32 * fragment.size, trials=2, shared_bytes=size)


def wmma_transfers():
    operands = {}
    for kind, shapes in WMMA_SHAPES.items():
        for shape in shapes:
            operands |= {(role, kind, shape): None for role in "ab"}
            operands |= {(role, each, shape): None for role in "cd" for each in sum_kinds(kind)}
    for (role, kind, shape), layout in itertools.product(operands, ["row", "col"]):
        strided = (".shared", 1280) if layout == "row" else ("", 1152)
        for space, stride_bits in [(".global", 0), strided]:
            yield wmma_transfer(role, kind, shape, layout, space, stride_bits // BITS[kind])


def moves():
    spaces = ["", ".shared", ".shared::cta"]
    # The rows are distinct and out of order.
    rows = "mul.lo.u32 x, t, 11; and.b32 x, x, 63; shl.b32 x, x, 4; "
    for count, turn, space in itertools.product([1, 2, 4], ["", ".trans"], spaces):
        form = f"sync.aligned.m8n8.x{count}{turn}{space}.b16"
        values = Fragment("c", "b32", count)
        setup = fill_shared("a", 0, 1536) + rows + address_in(space, "x")
        load = f"{setup}{values.declare()}ldmatrix.{form} {values}, [at+32];\n{values.store()}"
        store = f"{values.load()}{setup}stmatrix.{form} [at+32], {values};\n{dump_shared(1536)}"
        yield Case(f"ldmatrix.{form}", "moves", load, 32 * values.size, trials=2, shared_bytes=1536)
        yield Case(f"stmatrix.{form}", "moves", store, 1536, trials=2, shared_bytes=1536)
    opcode, value = "movmatrix.sync.aligned.m8n8.trans.b16", Fragment("c", "b32", 1)
    yield Case(opcode, "moves", f"{value.load()}{opcode} c0, c0;\n{value.store()}", 128, trials=2)


def candidates():
    return [*moves(), *mma(), *wmma_products(), *wmma_transfers()]
