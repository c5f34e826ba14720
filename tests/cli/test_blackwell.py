"""Blackwell's instructions, and those of PTX 9, against the ISA's definitions."""

import numpy as np
import pytest
from support.product import buffers

FORMATS = {"e2m1": (2, 1), "e2m3": (2, 3), "e3m2": (3, 2)}
ALLOCATE = """
    tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [slot], 32;
    bar.warp.sync -1; ld.shared.b32 %tmem, [slot];"""
FREE = "tcgen05.dealloc.cta_group::1.sync.aligned.b32 %tmem, 32;"
WAIT = "tcgen05.wait::st.sync.aligned;"


def spec_of(ptxstep, body, inputs=None, **shape):
    """Each thread starts with four words in %a0 to %a3, and ends by storing %d0 to %d3."""
    inputs = np.zeros((32, 4), np.uint32) if inputs is None else inputs
    ptx = f"""
        .version 9.5
        .target sm_100a
        .address_size 64
        .entry k(.param .u64 data) {{
          .shared .align 16 .b8 slot[16]; .shared .align 8 .b64 bar;
          .shared .align 128 .b8 tile[512];
          .reg .b64 %at, %w<3>; .reg .b32 %t, %i, %tmem, %a<4>, %d<4>; .reg .b16 %h;
          .reg .b8 %byte; .reg .pred %p, %q; .reg .b128 %answer;
          mov.u32 %t, %tid.x; mov.u32 %i, %ctaid.x; mad.lo.u32 %i, %i, 32, %t;
          ld.param.u64 %at, [data]; mad.wide.u32 %at, %i, 16, %at;
          ld.v4.b32 {{%a0, %a1, %a2, %a3}}, [%at];
          mov.b32 %d0, 0; mov.b32 %d1, 0; mov.b32 %d2, 0; mov.b32 %d3, 0;
          {body}
          st.v4.b32 [%at], {{%d0, %d1, %d2, %d3}};
        }}"""
    words = np.ascontiguousarray(inputs).view(np.uint32).ravel()
    data = {"file": ptxstep.write("data.npy", words), "type": "u32"}
    spec = {
        "source": ptxstep.write("k.ptx", ptx),
        "buffers": {"data": data},
        "args": buffers("data"),
    }
    return ptxstep.write("k.json", spec | {"grid": len(inputs) // 32, "block": 32} | shape)


def results(ptxstep, body, inputs=None, **shape):
    spec = spec_of(ptxstep, body, inputs, **shape)
    return ptxstep.outputs("run", spec, "--check")["data"].reshape(-1, 4)


def floats(scale=1.0):
    return (np.random.default_rng(3).standard_normal((64, 4)) * scale).astype(np.float32)


def test_a_packed_operation_works_on_each_float(ptxstep):
    body = """
        mov.b64 %w0, {%a0, %a1}; mov.b64 %w1, {%a2, %a3};
        mul.rn.f32x2 %w2, %w0, %w1; mov.b64 {%d0, %d1}, %w2;
        sub.f32x2 %w2, %w0, %w1; mov.b64 {%d2, %d3}, %w2;"""
    x = floats()
    wanted = np.hstack([x[:, :2] * x[:, 2:], x[:, :2] - x[:, 2:]])
    np.testing.assert_array_equal(results(ptxstep, body, x).view(np.float32), wanted)

    x[5, 1] = x[5, 3] = 1e30
    finding = ptxstep.finding("run", spec_of(ptxstep, body, x), "--check")
    assert (finding["kind"], finding["index"]) == ("nan", 21)


@pytest.mark.parametrize("name", FORMATS)
def test_a_conversion_to_fp6_or_fp4_picks_the_nearest_number(ptxstep, name):
    exponent_bits, fraction_bits = FORMATS[name]
    exponents, fractions = np.divmod(
        np.arange(1 << exponent_bits + fraction_bits), 1 << fraction_bits
    )
    bias = (1 << exponent_bits - 1) - 1
    numbers = (fractions / (1 << fraction_bits) + (exponents != 0)) * 2.0 ** (
        np.maximum(exponents, 1) - bias
    )
    pair = "%byte" if name == "e2m1" else "%h"
    body = f"cvt.rn.satfinite.{name}x2.f32 {pair}, %a1, %a0; cvt.rn.f16x2.{name}x2 %d0, {pair};"
    x = floats(numbers[-1] / 2)
    nearest = numbers[np.abs(np.abs(x[:, :2, None]) - numbers).argmin(axis=2)] * np.sign(x[:, :2])
    np.testing.assert_array_equal(results(ptxstep, body, x).view(np.float16)[:, :2], nearest)


@pytest.mark.parametrize(("mode", "rounded"), [("rz", np.floor), ("rp", np.ceil)])
def test_a_scale_is_a_power_of_two(ptxstep, mode, rounded):
    body = f"cvt.{mode}.ue8m0x2.f32 %h, %a0, %a1; cvt.rn.bf16x2.ue8m0x2 %d0, %h;"
    x = np.abs(floats(100))
    got = (results(ptxstep, body, x)[:, 0] & 0xFFFF0000).view(np.float32)
    np.testing.assert_array_equal(got, 2 ** rounded(np.log2(x[:, 0])))


def test_a_warp_reduces_floats(ptxstep):
    x = floats()[:32]
    got = results(
        ptxstep, "redux.sync.max.abs.f32 %d0, %a0, -1; redux.sync.min.f32 %d1, %a1, -1;", x
    )
    assert list(got.view(np.float32)[7, :2]) == [np.abs(x[:, 0]).max(), x[:, 1].min()]


def test_the_forms_that_ptx_9_added(ptxstep):
    body = """
        clmad.lo.u64 %w0, 7, 5, 256; cvt.u32.u64 %d0, %w0;
        sin.2pi.approx.ftz.f32 %d1, 0f3E800000;
        setp.eq.u32 %p, %t, 0; @%p mbarrier.init.layout::v1.shared.b64 [bar], 32; bar.sync 0;
        mbarrier.arrive.shared.b64 _, [bar]; bar.sync 0;
        mbarrier.check_layout.layout::v1.shared::cta.b64 %p, [bar]; selp.b32 %d2, 1, 0, %p;
        mbarrier.test_wait.parity.phase_type::primary.shared::cta.b64 %p|%q, [bar], 0;
        selp.b32 %d3, 1, 0, %p;
        fence.proxy.alias.acquire.sys; fence.alias.sync_restrict::read.release.sys;
        prefetch.global.L1::32B.valid_addr [%at];
        cp.async.bulk.wait_group.sync_restrict::proxy::async 0;"""
    got = results(ptxstep, body)[9]
    assert list(got[[0, 2, 3]]) == [0b11011 ^ 256, 1, 1]
    assert got.view(np.float32)[1] == pytest.approx(1)


def test_a_function_returns_a_predicate_beside_a_number(ptxstep):
    spec = spec_of(ptxstep, "call (%d0, %p), halve, (%t); selp.b32 %d1, 1, 0, %p;")
    function = """.func (.reg .b32 %half, .reg .pred %odd) halve(.reg .b32 %n) {
        and.b32 %half, %n, 1; setp.ne.u32 %odd, %half, 0; shr.u32 %half, %n, 1; ret; }"""
    ptxstep.write(
        "k.ptx", (ptxstep.folder / "k.ptx").read_text().replace(".entry", function + ".entry")
    )
    got = ptxstep.outputs("run", spec, "--check")["data"].reshape(-1, 4)
    np.testing.assert_array_equal(got[:, :2].T, np.divmod(np.arange(32), 2))


def test_tiles_of_bytes_are_transposed_on_their_way(ptxstep):
    body = """
        mov.u32 %i, tile; mad.lo.u32 %i, %t, 16, %i;
        st.shared.v4.b32 [%i], {%a0, %a1, %a2, %a3}; bar.sync 0;
        ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8 {%d0, %d1}, [%i];"""
    rows = np.random.default_rng(1).integers(0, 256, (32, 16), np.uint8)
    got = results(ptxstep, body, rows).view(np.uint8)
    np.testing.assert_array_equal(np.vstack([got[:, :4], got[:, 4:8]]).reshape(16, 16), rows[:16].T)


# For each shape, the lane and the column that thread t's register r stands for.
SHAPES = {
    "16x64b.x4": lambda t, r: (t // 4 + t % 2 * 8, 2 * r + t // 2 % 2),
    "16x128b.x2": lambda t, r: (t // 4 + r % 2 * 8, r // 2 * 4 + t % 4),
    "16x256b.x1": lambda t, r: (t // 4 + r // 2 * 8, t % 4 * 2 + r % 2),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_shapes_in_which_tensor_memory_is_read(ptxstep, shape):
    body = f"""{ALLOCATE}
        tcgen05.st.sync.aligned.32x32b.x4.b32 [%tmem], {{%a0, %a1, %a2, %a3}};
        tcgen05.st.sync.aligned.32x32b.x4.b32 [%tmem+4], {{%a3, %a2, %a1, %a0}}; {WAIT}
        tcgen05.ld.sync.aligned.{shape}.b32 {{%d0, %d1, %d2, %d3}}, [%tmem]; {FREE}"""
    x = np.arange(128, dtype=np.uint32).reshape(32, 4)
    cells = np.hstack([x, x[:, ::-1]])
    np.testing.assert_array_equal(
        results(ptxstep, body, x), cells[SHAPES[shape](*np.indices(x.shape))]
    )


STORE = "tcgen05.st.sync.aligned.32x32b.x1.b32 [%tmem+{}], {{%a0}};"
LOAD = "tcgen05.ld.sync.aligned.32x32b.x1.b32 {%d0}, [%tmem];"
MISUSES = {
    "beyond": (
        STORE.format(32) + FREE,
        "out-of-bounds",
        "column 32 of tensor memory, which is not",
    ),
    "other lanes": (STORE.format(32 << 16) + FREE, "out-of-bounds", "can reach only lanes 0 to 31"),
    "after free": (FREE + LOAD, "out-of-bounds", "is not allocated"),
    "no wait": (STORE.format(0) + LOAD + FREE, "race", "nothing waited for that to finish"),
    "unwritten": (LOAD + FREE, "uninitialized", "tensor memory[lane 0, column 0]"),
    "leak": ("", "trap", "32 columns of tensor memory still allocated"),
    "no room": (ALLOCATE.replace(" 32;", " 512;"), "barrier", "for tensor memory to be freed"),
    "no permit": (
        "tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;" + ALLOCATE,
        "trap",
        "given up its permit",
    ),
}


@pytest.mark.parametrize("name", MISUSES)
def test_a_misuse_of_tensor_memory(ptxstep, name):
    body, kind, words = MISUSES[name]
    finding = ptxstep.finding("run", spec_of(ptxstep, ALLOCATE + body), "--check")
    assert finding["kind"] == kind
    assert words in finding["message"]


@pytest.mark.parametrize("tries", [1, 100])
def test_each_block_either_runs_or_is_cancelled_by_one_other(ptxstep, tries):
    """Thread 0 counts its own block and those that it cancels, in the words of their threads 1."""
    body = f"""
        setp.ne.u32 %p, %t, 0; @%p ret;
        mbarrier.init.shared.b64 [bar], 1;
        mov.u32 %i, %ctaid.x; ld.param.u64 %w0, [data];
      work:
        mad.wide.u32 %w1, %i, 512, %w0; red.add.u32 [%w1+528], 1;
        setp.eq.u32 %p, %d0, {tries}; @%p bra done;
        fence.proxy.async; mbarrier.arrive.expect_tx.shared.b64 _, [bar], 16;
        clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128
          [slot], [bar];
      again:
        mbarrier.try_wait.parity.shared.b64 %p, [bar], %d0; @!%p bra again;
        ld.shared.b128 %answer, [slot];
        clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 %p, %answer; @!%p bra done;
        clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 %i, %answer;
        add.u32 %d0, %d0, 1; bra work;
      done:"""
    spec = spec_of(ptxstep, body, np.zeros((32 * 8, 4), np.uint32), grid=7)
    got = ptxstep.outputs("run", spec)["data"].reshape(8, 32, 4)
    assert list(got[1:, 1, 0]) == [1] * 7
    assert got[:, 0, 0].sum() >= 3


@pytest.mark.parametrize(("barrier", "status"), [("bar.sync 0;", 0), ("", 1)])
def test_tensor_memory_is_freed_only_after_other_warps_have_read_it(ptxstep, barrier, status):
    body = f"""
        setp.lt.u32 %p, %t, 32;
        @%p tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [slot], 32;
        bar.sync 0; ld.shared.b32 %tmem, [slot];
        and.b32 %i, %t, 32; mad.lo.u32 %i, %i, 65536, %tmem;
        tcgen05.st.sync.aligned.32x32b.x1.b32 [%i], {{%a0}}; {WAIT} bar.sync 0;
        tcgen05.ld.sync.aligned.32x32b.x1.b32 {{%d0}}, [%i]; {barrier}
        @!%p {FREE}"""
    spec = spec_of(ptxstep, body, np.zeros((64, 4), np.uint32), grid=1, block=64)
    found = ptxstep.json("run", spec, "--check", status=status)["findings"]
    assert ["this free of tensor memory" in each["message"] for each in found] == [True] * status
