"""Candidates for instruction forms. Many do not exist: ptxas weeds those out."""

import itertools
import re
from collections.abc import Iterator
from random import Random

# The name of a table of operands, and statements on the registers of kernel.ptx.
Form = tuple[str, str]

INTEGERS = ["u16", "u32", "u64", "s16", "s32", "s64"]
BITS = ["b16", "b32", "b64"]
FLOATS = ["f16", "f16x2", "bf16", "bf16x2", "f32", "f64"]
ROUNDING = "(|.rn|.rz|.rm|.rp)"
SIGN = "(.u32|.s32)"
RELATION = "(.eq|.ne|.lt|.le|.gt|.ge)"


def expand(pattern: str) -> list[str]:
    """Every way to choose from each (a|b)."""
    parts = re.split(r"\(([^()]*\|[^()]*)\)", pattern)
    choices = [part.split("|") if i % 2 else [part] for i, part in enumerate(parts)]
    return ["".join(chosen) for chosen in itertools.product(*choices)]


def forms(table: str, *patterns: str) -> Iterator[Form]:
    return ((table, text) for pattern in patterns for text in expand(pattern))


def size(type_name: str) -> int:
    """Of the narrowest register that holds the type."""
    return 32 if type_name.endswith("x2") else max(int(type_name.lstrip("ubsf")), 16)


def registers(type_name: str, letters: str) -> str:
    return ", ".join(f"%{letter}{size(type_name)}" for letter in letters)


def table_of(type_name: str, prefix: str = "") -> str:
    return prefix + type_name.removesuffix("x2") if type_name in FLOATS else f"i{size(type_name)}"


def integer_forms() -> Iterator[Form]:
    for t in INTEGERS:
        n, unary, binary, ternary = size(t), *(registers(t, r) for r in ("xa", "xab", "xabc"))
        carry_in = f"(add|sub).cc.{t} %y{n}, %c{n}, %d{n}"
        carry_out = f"addc.{t} %y{n}, 0, 0"
        yield from forms(
            table_of(t),
            f"(add|sub|add.sat|sub.sat|mul.lo|mul.hi|mul24.lo|mul24.hi|div|rem).{t} {binary}",
            f"(min|max)(|.relu).{t} {binary}",
            f"(abs|neg).{t} {unary}",
            f"(mad|mad24)(.lo|.hi)(|.sat).{t} {ternary}",
            f"sad.{t} {ternary}",
            f"(div|rem).{t} {unary}, (3|-7|16)",
            f"bfind(|.shiftamt).{t} %x32, %a{n}",
            f"(add|sub).cc.{t} {binary}; {carry_out}",
            f"mad(.lo|.hi).cc.{t} {ternary}; {carry_out}",
            f"{carry_in}; (addc|subc)(|.cc).{t} {binary}; {carry_out}",
            f"{carry_in}; madc(.lo|.hi)(|.cc).{t} {ternary}; {carry_out}",
        )
        if n < 64:
            product = f"wide.{t} %x{2 * n}, %a{n}, %b{n}"
            yield from forms(table_of(t), f"mul.{product}", f"mad.{product}, %c{2 * n}")
    yield from forms(
        "packed",
        "(add|sub|min|max)(|.relu)(.u16x2|.s16x2) %x32, %a32, %b32",
        f"(dp4a|dp2a.lo|dp2a.hi){SIGN}{SIGN} %x32, %a32, %b32, %c32",
        "prmt.b32(|.f4e|.b4e|.rc8|.ecl|.ecr|.rc16) %x32, %a32, %b32, %c32",
        "prmt.b32 %x32, %a32, %b32, (0x3210|0x7531|0xc8b4|0x15410)",
        "lop3.b32 %x32, %a32, %b32, %c32, (0|0x1e|0x80|0x96|0xca|0xe8|0xff)",
        "lop3(.or|.and).b32 %x32|%yp, %a32, %b32, %a32, (0x80|0x3c), %cp",
        "cvt.pack.sat(.u16|.s16).s32 %x32, %a32, %b32",
        "cvt.pack.sat(.u8|.s8|.u4|.s4|.u2|.s2).s32.b32 %x32, %a32, %b32, %c32",
    )


def bit_forms() -> Iterator[Form]:
    for t in BITS + INTEGERS:
        unary, binary = registers(t, "xa"), registers(t, "xab")
        yield from forms(
            table_of(t),
            f"(and|or|xor).{t} {binary}",
            f"(not|cnot|brev|mov).{t} {unary}",
            f"(popc|clz).{t} %x32, %a{size(t)}",
        )
        yield from forms(
            "fields",
            f"(shl|shr).{t} {unary}, (%c32|3|40)",
            f"bfe.{t} {unary}, (%c32, %d32|4, 9|28, 8)",
            f"bfi.{t} {binary}, %c32, %d32",
            f"szext(.clamp|.wrap).{t} {unary}, %c32",
        )
    yield from forms(
        "fields",
        "shf(.l|.r)(.clamp|.wrap).b32 %x32, %a32, %b32, %c32",
        "bmsk(.clamp|.wrap).b32 %x32, %c32, %d32",
        "and.b32 %c32, %c32, 31; rem.s32 %b32, %b32, 20; fns.b32 %x32, %a32, %c32, %b32",
    )
    yield from forms("few", "(and|or|xor).pred %xp, %ap, (|!)%bp", "(not|mov).pred %xp, %ap")


def float_forms() -> Iterator[Form]:
    for t in FLOATS:
        unary, binary, ternary = (registers(t, letters) for letters in ("xa", "xab", "xabc"))
        # ptxas takes other roundings for bf16 too, but the ISA has none and they give nonsense.
        fused_rounding = ".rn" if "16" in t else ROUNDING
        yield from forms(
            table_of(t),
            f"(add|sub|mul|div){ROUNDING}(|.ftz)(|.sat).{t} {binary}",
            f"(fma|mad){fused_rounding}(|.oob)(|.ftz)(|.sat|.relu).{t} {ternary}",
            f"(rcp|sqrt){ROUNDING}(|.ftz).{t} {unary}",
            f"(abs|neg)(|.ftz).{t} {unary}",
            f"(min|max)(|.ftz)(|.NaN)(|.xorsign.abs).{t} {binary}",
            f"copysign.{t} {binary}",
            f"testp(.finite|.infinite|.number|.notanumber|.normal|.subnormal).{t} %xp, %a{size(t)}",
        )
        yield from forms(
            table_of(t, "approximate-"),
            f"(rcp|sqrt|rsqrt|lg2|ex2|tanh).approx(|.ftz).{t} {unary}",
            f"div(.approx|.full)(|.ftz).{t} {binary}",
        )
    yield from forms("angles", "(sin|cos).approx(|.ftz).f32 %x32, %a32")


def comparison_forms() -> Iterator[Form]:
    relations = RELATION[:-1] + "|.lo|.ls|.hi|.hs|.equ|.neu|.ltu|.leu|.gtu|.geu|.num|.nan)"
    for t in BITS + INTEGERS + FLOATS:
        table, pair = table_of(t, "compare-"), registers(t, "ab")
        for results in ("%xp", "%xp|%yp"):
            yield from forms(
                table,
                f"setp{relations}(|.ftz).{t} {results}, {pair}",
                f"setp(.ne|.lt)(.and|.or|.xor).{t} {results}, {pair}, (|!)%cp",
            )
        for result in ("u16", "s16", "u32", "s32", *FLOATS):
            operands = f"{result}.{t} %x{size(result)}, {pair}"
            yield from forms(
                table,
                f"set(.eq|.lt|.hs|.geu)(|.ftz).{operands}",
                f"set.ne.xor.{operands}, !%cp",
            )
        yield from forms("few", f"selp.{t} {registers(t, 'xab')}, %cp")
        for table, tested in (("i32", "s32"), ("compare-f32", "f32")):
            yield from forms(table, f"slct(|.ftz).{t}.{tested} {registers(t, 'xbc')}, %a32")


def conversion_forms() -> Iterator[Form]:
    scalars = ["u8", "s8", *INTEGERS, "f16", "bf16", "f32", "f64"]
    rounding = ROUNDING[:-1] + "|.rni|.rzi|.rmi|.rpi)"
    for to, source in itertools.product(scalars, scalars):
        table = f"from-{source}" if source in FLOATS else "from-integer"
        operands = f"{to}.{source} %x{size(to)}, %a{size(source)}"
        yield from forms(table, f"cvt{rounding}(|.ftz)(|.sat).{operands}")
        if to not in FLOATS and size(to) < 64:
            wide = f"{to}.{source} %x(32|64), %a{size(source)}"
            yield from forms(table, f"cvt.rzi.{wide}" if source in FLOATS else f"cvt.{wide}")
    limits = "(|.relu)(|.satfinite)"
    yield from forms(
        "from-f32",
        f"cvt{ROUNDING}(.relu|.satfinite|.relu.satfinite)(.f16|.bf16).f32 %x16, %a32",
        f"cvt{ROUNDING}(|.ftz){limits}(.f16x2|.bf16x2).f32 %x32, %a32, %b32",
        f"cvt(.rna|.rn|.rz){limits}.tf32.f32 %x32, %a32",
        f"cvt{ROUNDING}{limits}(.e4m3x2|.e5m2x2).f32 %x16, %a32, %b32",
    )
    yield from forms("from-f16", f"cvt.rn{limits}(.e4m3x2|.e5m2x2).f16x2 %x16, %a32")
    yield from forms("bytes", f"cvt.rn{limits}.f16x2(.e4m3x2|.e5m2x2) %x32, %a16")


def video_forms(seed: int) -> Iterator[Form]:
    """Every opcode, with parts of operands drawn at random: all of those would be millions."""
    random = Random(seed)

    def parts(*choices: str) -> list[str]:
        return [random.choice(expand(choice)) for choice in choices]

    part, some_part = "(||.b0|.b1|.b2|.b3|.h0|.h1)", "(.b0|.b1|.b2|.b3|.h0|.h1)"
    scalar = expand(f"(vadd|vsub|vabsdiff|vmin|vmax){SIGN * 3}(|.sat)")
    scalar += expand(f"(vshl|vshr){SIGN * 2}.u32(|.sat)(.clamp|.wrap)")
    for opcode in scalar + expand(f"vset{SIGN * 2}{RELATION}"):
        yield "packed", f"{opcode} %x32, %a32, %b32"
        yield (
            "packed",
            "{} %x32{}, %a32{}, %b32{}, %c32".format(opcode, *parts(some_part, part, part)),
        )
        for second in (".add", ".min", ".max"):
            a, b = parts(part, part)
            yield "packed", f"{opcode}{second} %x32, %a32{a}, %b32{b}, %c32"
    for opcode in expand(f"vmad{SIGN * 3}(|.po)(|.sat)(|.shr7|.shr15)"):
        for a, b, c in (
            ("", "", ""),
            random.choice([("-", "", ""), ("", "-", ""), ("-", "-", "")]),
            ("", "", "-"),
        ):
            first, second_part = parts(part, part)
            yield "packed", f"{opcode} %x32, {a}%a32{first}, {b}%b32{second_part}, {c}%c32"
    for count, mask, selector in (
        (2, "(.h0|.h1|.h10)", ".h" + "(0|1|2|3)" * 2),
        (4, "(.b0|.b2|.b10|.b31|.b320|.b3210)", ".b" + "(0|1|2|3|4|5|6|7)" * 4),
    ):
        opcodes = expand(f"(vadd|vsub|vavrg|vabsdiff|vmin|vmax){count}{SIGN * 3}(|.sat|.add)")
        for i, opcode in enumerate(opcodes + expand(f"vset{count}{SIGN * 2}{RELATION}(|.add)")):
            if i % 5 == 0:
                yield "packed", f"{opcode} %x32, %a32, %b32, %c32"
            chosen = parts(mask, selector, selector)
            yield "packed", "{} %x32{}, %a32{}, %b32{}, %c32".format(opcode, *chosen)


def atomic_forms() -> Iterator[Form]:
    operations = "(.add|.min|.max|.and|.or|.xor|.inc|.dec|.exch)(|.noftz)"
    places = ((".global", "%global"), (".shared", "%shared"), ("", "%global"), ("", "%generic"))
    for (space, at), t in itertools.product(places, BITS + INTEGERS + FLOATS):
        n = size(t)
        yield from forms(
            table_of(t),
            f"atom{space}{operations}.{t} %x{n}, [{at}], %b{n}",
            f"atom{space}.cas.{t} %x{n}, [{at}], %b{n}, %c{n}",
        )
        if space:
            yield from forms(table_of(t), f"red{space}{operations}.{t} [{at}], %b{n}")
    for t, count in itertools.product(FLOATS[:-1], (2, 4, 8)):
        if size(t) * count <= 128:
            vector = ", ".join(f"%{'h' if size(t) == 16 else 'w'}{i}" for i in range(count))
            opcode = f".global(.add|.min|.max)(|.noftz).v{count}.{t}"
            yield from forms(
                table_of(t, "vector-"),
                f"atom{opcode} {{{vector}}}, [%global], {{{vector}}}",
                f"red{opcode} [%global], {{{vector}}}",
            )
    wide = ".reg .b128 p, q, r; mov.b128 p, {%b64, %(c|d)64}; mov.b128 q, {%d64, %a64}"
    for space, at in places:
        yield from forms(
            "i64",
            f"{wide}; atom{space}(.exch.b128 r, [{at}], p|.cas.b128 r, [{at}], p, q); "
            "mov.b128 {%x64, %y64}, r",
        )


def collective_forms() -> Iterator[Form]:
    yield from forms(
        "warps",
        "shfl.sync(.up|.down|.bfly|.idx).b32 %x32|%yp, %a32, (%b32, %c32|3, 31|2, 0x1800), -1",
        "shfl.sync.bfly.b32 %x32, %a32, 9, 31, %mask",
        "vote.sync(.all|.any|.uni).pred %xp, (|!)%ap, (-1|%mask)",
        "vote.sync.ballot.b32 %x32, (|!)%ap, (-1|%mask)",
        "match.any.sync(.b32 %x32, %a32|.b64 %x32, %a64), (-1|%mask)",
        "match.all.sync.b32 %x32|%yp, %a32, (-1|%mask)",
        "match.all.sync.b64 %x32|%yp, %a64, (-1|%mask)",
        "redux.sync(.add|.min|.max|.and|.or|.xor)(.u32|.s32|.b32) %x32, %a32, (-1|%mask)",
        "elect.sync %x32|%yp, (-1|%mask)",
        "activemask.b32 %x32",
        "bar.red.popc.u32 %x32, 0, (|!)%ap",
        "barrier.red(.and|.or).pred %xp, 1, (|128, )%ap",
        # The lanes that are read have exited, or were never launched.
        "and.b32 %n, %t, 16; setp.ne.b32 %bp, %n, 0; @%bp exit; "
        "shfl.sync(.down|.bfly|.idx).b32 %x32|%yp, %a32, 17, 31, (-1|0xffff)",
    )


def movement_forms() -> Iterator[Form]:
    for t in ("b8", "u8", "s8", *BITS, *INTEGERS, "f32", "f64"):
        yield from forms(
            "few",
            f"ld.global.{t} %x(16|32|64), [%global]",
            f"st.shared.{t} [%shared], %b{size(t) if t in FLOATS else '(16|32|64)'}",
        )
    scope = "(.cta|.cluster|.gpu|.sys)"
    eviction = (
        "(.L1::evict_normal|.L1::evict_unchanged|.L1::evict_first|.L1::evict_last|.L1::no_allocate)"
    )
    policy = "L2::evict_last|L2::evict_normal|L2::evict_first|L2::evict_unchanged"
    yield from forms(
        "few",
        "mov.b32 %x32, {%a16, %b16}",
        "mov.b64 %x64, ({%a32, %b32}|{%a16, %b16, %c16, 7})",
        "mov.b32 ({%x16, %y16}|{_, %y16}), %a32",
        "mov.b64 ({%x32, %y32}|{%y16, _, %x16, _}), %a64",
        "mov.b64 {%w0, %w1}, %a64",
        ".reg .b8 e<4>; mov.b32 {e0, e1, e2, e3}, %a32; mov.b32 %x32, {e2, e0, e3, e1}",
        ".reg .b8 e<2>; mov.b16 {e0, e1}, %a16; mov.b16 %x16, {e1, e0}; cvt.s32.s8 %y32, e1",
        ".reg .b128 q, r; mov.b128 q, {%a32, %b32, %c32, %d32}; mov.b128 r, q; "
        "mov.b128 {%y64, %x64}, r",
        ".reg .b128 q; ld(|.relaxed.sys).global.b128 q, [%global]; "
        "mov.b128 {%w0, %w2, %w1, %w3}, q",
        ".reg .b128 q; mov.b128 q, {%b64, %d64}; st.shared.b128 [%shared], q",
        ".reg .v4 .b32 v; ld.global.v4.b32 v, [%global]; add.u32 v.y, v.x, v.w; "
        "st.global.v4.b32 [%global], v",
        ".reg .v4 .b32 v, w; mov.v4.b32 v, {%a32, %b32, %c32, 5}; mov.v4.b32 w, v; "
        "sub.u32 %x32, w.r, w.a; xor.b32 %y32, w.g, w.b",
        ".reg .v2 .b32 v; mov.b64 v, %a64; mov.v2.b32 {%y32, %x32}, v",
        ".reg .v2 .b32 v; mov.v2.b32 v, {%a32, %b32}; mov.v2.b32 v, {v.y, v.x}; mov.b64 %x64, v",
        "ld.global(.v2.b32 {%w0, %w3}|.v4.s8 {%h0, %h2, %h4, %h6}|.v2.b64 {%y64, %x64}), [%global]",
        "ld(.weak|.volatile|.relaxed.gpu|.acquire.cluster"
        "|.mmio.relaxed.sys).global.b32 %x32, [%global]",
        "st(.weak|.volatile|.relaxed.cta|.release.sys"
        "|.mmio.relaxed.sys).global.b32 [%global], %b32",
        "ld.global(.ca|.cg|.cs|.lu|.cv|.L2::64B|.L2::128B|.L2::256B).b32 %x32, [%global+4]",
        "st.global(.wb|.cg|.cs|.wt).b32 [%global+4], %b32",
        f"ld.global(|.nc){eviction}.L2::cache_hint.b32 %x32, [%in], %policy",
        f"st.global{eviction}.L2::cache_hint.b32 [%global], %b32, %policy",
        "ld(.shared::cta|.shared::cluster).b32 %x32, [%shared+8]",
        "ld.param.u64 %u, [operands]; ldu.global.b32 %x32, [%u]",
        f"atom(.relaxed|.acquire|.release|.acq_rel){scope}.global.add.u32 %x32, [%global], %b32",
        "atom.global.add.L2::cache_hint.u32 %x32, [%global], %b32, %policy",
        "atom.global.add.u32 _, [%global], %b32",
        "red.release.gpu.global.add.L2::cache_hint.u32 [%global], %b32, %policy",
        "isspacep(.global|.shared|.shared::cta|.shared::cluster|.local|.const) %xp, (%generic"
        "|%global); ld.b32 %y32, [%in]",
        "cvta.to.shared.u64 %u, %generic; ld.shared.b32 %x32, [%u]",
        ".local .b32 list[8]; and.b32 %n, %a32, 3; cvt.u64.u32 %u, %n; st.local.b32 list[0], %b32; "
        "st.local.b32 list[%n+1], %c32; st.local.b32 list[%u], %d32; ld.local.b32 %x32, list[0]; "
        "ld(|.local).b32 %y32, list[%n+1]",
        ".shared .b64 list[4]; mov.u32 %x32, list[3]; mov.u32 %y32, list; "
        "sub.u32 %x32, %x32, %y32; mov.u32 %y32, 0",
        "stacksave.u64 %v; alloca.u64 %u, 24, 16; st.local.b64 [%u+16], %a64; "
        "ld.local.b64 %x64, [%u+16]; and.b64 %y64, %u, 15; stackrestore.u64 %v",
        "membar(.cta|.gl|.sys|.proxy.alias|.proxy.async)",
        f"fence(|.sc|.acq_rel|.acquire|.release){scope}",
        "fence.proxy(.alias|.async|.async.global|.async.shared::cta|.async.shared::cluster)",
        "fence.mbarrier_init.release.cluster",
        "fence(|.proxy.async::generic)(.acquire.sync_restrict::shared::cluster"
        "|.release.sync_restrict::shared::cta).cluster",
        f"fence.proxy.tensormap::generic.release{scope}",
        "(prefetch.global.L1|prefetch.L2|prefetch.global.L2::evict_last|prefetchu.L1) [%in]",
        f"createpolicy.fractional.({policy})(|.L2::evict_first|.L2::evict_unchanged).b64 %u("
        "|, 0.5)",
        "createpolicy.range(|.global).L2::evict_last(|.L2::evict_first).b64 %u, [%in], 128, 256",
        "createpolicy.cvt.L2.b64 %u, %policy",
        "and.b64 %u, %in, -128; applypriority(|.global).L2::evict_normal [%u], 128",
        "pmevent(|.mask) 1",
        "nanosleep.u32 1",
    )


def special_register_forms() -> Iterator[Form]:
    yield from forms(
        "packed",
        "mov.u32 %x32, %(tid|ntid|ctaid|nctaid|clusterid|nclusterid|cluster_ctaid"
        "|cluster_nctaid)(.x|.y|.z|.w)",
        "mov.u32 %x32, %(laneid|cluster_ctarank|cluster_nctarank|dynamic_smem_size)",
        "mov.u32 %x32, %lanemask_(eq|lt|le|gt|ge)",
        "mov.pred %xp, %is_explicit_cluster",
        "mov.u16 %x16, %tid.x",
        "mov.v4.u32 {%w0, %w1, %w2, %w3}, %(tid|ntid)",
        "mov.u64 %x64, %current_graph_exec",
        "mov.u32 %x32, WARP_SZ",
        "mov.u32 %x32, %pm(0|1|2|3|4|5|6|7)",
        "mov.u64 %x64, %pm(0|7)_64",
        "mov.u32 %x32, %reserved_smem_offset_(begin|end|cap|0|1)",
    )


def candidates(seed: int) -> list[Form]:
    groups = (
        integer_forms(),
        bit_forms(),
        float_forms(),
        comparison_forms(),
        conversion_forms(),
        video_forms(seed),
        atomic_forms(),
        collective_forms(),
        special_register_forms(),
        movement_forms(),
    )
    return list(dict.fromkeys(form for group in groups for form in group))
