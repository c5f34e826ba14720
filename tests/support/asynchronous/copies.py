"""cp.async and its bulk forms, within a block and across a cluster."""

from .case import FIRST_ONLY, SIGNALLED, WAIT_FOR_BULK, expect, plain_case, wait

POLICY = "createpolicy.fractional.L2::evict_first.b64 l5, 1.0;"
CLUSTER_REDUCTIONS = ["and.b32", "or.b32", "xor.b32", "inc.u32", "dec.u32", "add.u64"] + [
    f"{operation}.{kind}" for operation in ("add", "min", "max") for kind in ("u32", "s32")
]
GLOBAL_REDUCTIONS = [
    *CLUSTER_REDUCTIONS,
    *["and.b64", "or.b64", "xor.b64", "add.f32", "add.f64", "add.noftz.f16", "add.noftz.bf16"],
    *[f"{op}.{kind}" for op in ("min", "max") for kind in ("u64", "s64", "f16", "bf16")],
]


def thread_copies():
    places = "mad.lo.u32 r1, t, 16, tile; xor.b32 r2, t, 5; mad.wide.u32 l1, r2, 16, far;"
    for cache, size in (("ca", 4), ("ca", 8), ("ca", 16), ("cg", 16)):
        forms = {
            "whole": ("", ""),
            "source size": ("", ", r3"),
            "constant source size": (".L2::128B", ", 3"),
            "ignored source": ("", ", p1"),
            "policy": (".L2::cache_hint", ", l5"),
            "source size and policy": (".L2::cache_hint.L2::256B", ", r3, l5"),
        }
        for form, (hints, operands) in forms.items():
            body = f"""{places} {POLICY} rem.u32 r3, t, {size + 1}; setp.lt.u32 p1, r3, 2;
              cp.async.{cache}.shared.global{hints} [r1], [l1], {size}{operands};
              cp.async.commit_group; cp.async.wait_group 0;"""
            yield plain_case(f"cp.async.{cache} {size} {form}", body)

    copy = f"{places} cp.async.cg.shared::cta.global [r1], [l1], 16;"
    yield plain_case("cp.async.wait_all", copy + "cp.async.wait_all;")
    body = f"{copy} cp.async.mbarrier.arrive.noinc.shared.b64 [bar]; {wait()}"
    yield plain_case("cp.async.mbarrier.arrive.noinc", body, arrivals=32)
    body = f"""{copy} cvt.u64.u32 l, bar; cvta.shared.u64 l, l; cp.async.mbarrier.arrive.b64 [l];
      mbarrier.arrive.b64 _, [l]; {wait()}"""
    yield plain_case("cp.async.mbarrier.arrive", body, arrivals=32)


def bulk_copies():
    for space in ("cta", "cluster"):
        copy = f"cp.async.bulk.shared::{space}.global.{SIGNALLED}"
        body = f"{FIRST_ONLY} {expect(208)} {copy} [tile+32], [far+48], 208, [bar]; {wait()}"
        yield plain_case(f"bulk load to shared::{space}", body)
    body = f"""{POLICY} mad.lo.u32 r1, t, 16, tile; xor.b32 r2, t, 9; mad.wide.u32 l1, r2, 16, far;
      cp.async.bulk.prefetch.L2.global [far], 512;
      cp.async.bulk.prefetch.L2.global.L2::cache_hint [far], 512, l5;
      {copy}.L2::cache_hint [r1], [l1], 16, [bar], l5; bar.sync 0; @first {expect(512)} {wait()}"""
    yield plain_case("bulk loads that come before they are expected", body)
    body = f"{FIRST_ONLY} mov.u32 r1, 0; {copy} [tile], [far], r1, [bar]; {expect(0)} {wait()}"
    yield plain_case("bulk load of nothing", body)
    body = f"""{FIRST_ONLY} {POLICY}
      cp.async.bulk.global.shared::cta.bulk_group [far+16], [tile], 96;
      cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;
      cp.async.bulk.global.shared::cta.bulk_group.L2::cache_hint [far+256], [tile+64], 32, l5;
      {WAIT_FOR_BULK}"""
    yield plain_case("bulk stores", body)
    for reduction in GLOBAL_REDUCTIONS:
        kind = reduction.split(".")[-1]
        size = {"f16": 2048, "bf16": 2048, "f32": 4096, "f64": 8192}.get(kind, 512)
        body = f"""{FIRST_ONLY} cp.reduce.async.bulk.global.shared::cta.bulk_group.{reduction}
          [far], [tile], {size}; {WAIT_FOR_BULK}"""
        yield plain_case(f"bulk {reduction}", body, size, kind)
    for name, operands in (("source", "[tile], [far+8]"), ("destination", "[tile+8], [far]")):
        body = f"{FIRST_ONLY} {expect(16)} {copy} {operands}, 16, [bar]; {wait()}"
        yield plain_case(f"bulk load with a misaligned {name}", body, fault="not aligned to 16")


def cluster_copies():
    def to_next_block(name, size, send, kind="b8"):
        """r1 and r2 are the next block's tile and mbarrier. It gets this tile's upper half."""
        body = f"""add.u32 r, rank, 1; rem.u32 r, r, 3; mapa.shared::cluster.u32 r1, tile, r;
          mapa.shared::cluster.u32 r2, bar, r; @first {expect(size)} {send} {wait()}"""
        return plain_case(f"cluster: {name}", body, 1024, kind, blocks=3)

    spaces = f"shared::cluster.shared::cta.{SIGNALLED}"
    operands = "[r1+16], [tile+512], 480, [r2];"
    yield to_next_block("bulk copy", 480, f"@first cp.async.bulk.{spaces} {operands}")
    own = "mad.lo.u32 r3, t, 16, tile; mad.lo.u32 r1, t, 16, r1;"
    own += "ld.shared.v4.b32 {r4, r5, r6, r7}, [r3+512]; ld.shared.v2.b64 {l1, l2}, [r3+512];"
    for reduction in CLUSTER_REDUCTIONS:
        kind = reduction.split(".")[-1]
        send = f"@first cp.reduce.async.bulk.{spaces}.{reduction} {operands}"
        yield to_next_block(f"bulk {reduction}", 480, send, kind)
        value, size = ("l1", 256) if kind == "u64" else ("r4", 128)
        send = f"""{own} red.async.relaxed.cluster.shared::cluster.{SIGNALLED}.{reduction}
          [r1], {value}, [r2];"""
        yield to_next_block(f"red.async.{reduction}", size, send, kind)
    for kind, value, size in (
        ("b32", "r4", 4),
        ("f64", "l1", 8),
        ("v2.f32", "{r4, r5}", 8),
        ("v4.s32", "{r4, r5, 7, r7}", 16),
        ("v2.u64", "{l1, l2}", 16),
    ):
        send = f"{own} st.async.weak.shared::cluster.{SIGNALLED}.{kind} [r1], {value}, [r2];"
        yield to_next_block(f"st.async.{kind}", 32 * size, send)
    send = f"""{own} cvt.u64.u32 l3, r1; cvta.shared::cluster.u64 l3, l3; cvt.u64.u32 l4, r2;
      cvta.shared::cluster.u64 l4, l4; st.async.{SIGNALLED}.b32 [l3+4], r4, [l4];"""
    yield to_next_block("st.async by generic addresses", 128, send)

    body = f"""{FIRST_ONLY} setp.eq.u32 p1, rank, 2; selp.u32 r1, 0, 256, p1; {expect("r1")}
      setp.eq.u32 p, rank, 1; mov.b16 h1, 0b1011;
      @p cp.async.bulk.shared::cluster.global.{SIGNALLED}.multicast::cluster
        [tile+64], [far+16], 256, [bar], h1; {wait()}"""
    yield plain_case("cluster: multicast", body, blocks=4)
    load = f"cp.async.bulk.shared::cluster.global.{SIGNALLED} [r1], [l1], 128, [r2];"
    yield to_next_block("bulk load", 128, f"mad.wide.u32 l1, rank, 128, far; @first {load}")


def cases():
    return [*thread_copies(), *bulk_copies(), *cluster_copies()]
