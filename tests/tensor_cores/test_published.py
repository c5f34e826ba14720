"""Each GPU's tensor cores, against the published parameters and the published results.

PTXSTEP_TENSOR_VECTORS names a folder of results, as docs/tensor-cores.md describes.
"""

import os
from pathlib import Path

import numpy as np
import pytest
from support.product import ROOT, buffers

FOLDER = os.environ.get("PTXSTEP_TENSOR_VECTORS")
MODELS = {"V100": 70, "A100": 80, "Ada": 89, "H100": 90, "B200": 100}
BYTES = {"f16": 2, "bf16": 2, "tf32": 4, "e4m3": 1, "e5m2": 1}


@pytest.fixture(scope="module")
def compile_cache():
    return ROOT / "build" / "check-cache"


def registers(name, count):
    return "{" + ", ".join(f"%{name}{i}" for i in range(count)) + "}"


def product_of(kind, sums, uses_wgmma):
    """Multiplies the lines at %a and %b, of 32 bytes each, adds %d0, and leaves the sum there."""
    if uses_wgmma:
        return f"""
            @%quad st.shared.b32 [%tile], %a0; @%quad st.shared.b32 [%tile+128], %a2;
            @%quad st.shared.b32 [%tile+2048], %b0; @%quad st.shared.b32 [%tile+2176], %b1;
            bar.sync 0;
            wgmma.mma_async.sync.aligned.m64n8k32.f32.{kind}.{kind} {registers("d", 4)},
              0x1000080040, 0x10000800C0, 1, 1, 1;"""
    d = registers("d", 2 if sums == "f16" else 4)
    shape = f"m16n8k{32 // BYTES[kind]}"
    return (
        f"mma.sync.aligned.{shape}.row.col.{sums}.{kind}.{kind}.{sums} "
        f"{d}, {registers('a', 4)}, {registers('b', 2)}, {d};"
    )


def dot_products(ptxstep, model, kind, lines, starts, sums="f32", uses_wgmma=False):
    """`lines` has a row of A and a column of B, in 64 bytes, for each of `starts`."""
    ptx = f"""
        .version 8.7
        .target sm_{model}{"a" if uses_wgmma else ""}
        .address_size 64
        .entry dot(.param .u64 lines, .param .u64 sums) {{
          .shared .align 1024 .b8 tile[4096];
          .reg .b64 %in, %out; .reg .b32 %t, %n, %tile, %a<4>, %b<2>, %d<4>;
          .reg .pred %quad, %first;
          mov.u32 %t, %tid.x; mov.u32 %n, %ctaid.x; mov.u32 %tile, tile;
          setp.lt.u32 %quad, %t, 4; setp.eq.u32 %first, %t, 0;
          ld.param.u64 %in, [lines]; ld.param.u64 %out, [sums];
          mad.wide.u32 %in, %n, 64, %in; mad.wide.u32 %in, %t, 4, %in;
          mad.wide.u32 %out, %n, 4, %out; mad.lo.u32 %tile, %t, 4, %tile;
          @%quad ld.b32 %a0, [%in]; @%quad ld.b32 %a2, [%in+16];
          @%quad ld.b32 %b0, [%in+32]; @%quad ld.b32 %b1, [%in+48];
          @%first ld.b32 %d0, [%out];
          {product_of(kind, sums, uses_wgmma)}
          @%first st.b32 [%out], %d0;
        }}"""
    words = lines.view(np.uint32).ravel()
    spec = {
        "source": ptxstep.write("dot.ptx", ptx),
        "buffers": {
            "lines": {"file": ptxstep.write("lines.npy", words), "type": "u32"},
            "sums": {"file": ptxstep.write("sums.npy", starts), "type": "u32"},
        },
        "args": buffers("lines", "sums"),
        "grid": len(starts),
        "block": 128 if uses_wgmma else 32,
    }
    results = ptxstep.outputs("run", ptxstep.write("dot.json", spec), "--model", model)["sums"]
    return results & 0xFFFF if sums == "f16" else results


def line_of(digits, size):
    elements = [bytes.fromhex(digits[i : i + 2 * size]) for i in range(0, len(digits), 2 * size)]
    return b"".join(each[::-1] for each in elements).ljust(32, b"\0")


@pytest.mark.skipif(FOLDER is None, reason="PTXSTEP_TENSOR_VECTORS is not set")
@pytest.mark.parametrize("gpu", MODELS)
def test_every_published_result_matches(ptxstep, gpu):
    paths = sorted(Path(FOLDER).glob(f"{gpu}-*.txt"))
    assert paths
    for path in paths:
        kind = path.stem.split("-")[1]
        rows = [line.split() for line in path.read_text().splitlines()]
        data = b"".join(line_of(field, BYTES[kind]) for row in rows for field in row[:2])
        lines = np.frombuffer(data, np.uint8)
        numbers = np.array(
            [[int(field, 16) for field in row[2:]] for row in rows], np.uint32
        ).T.copy()
        for sums, starts, wanted in zip(("f32", "f16"), numbers[::2], numbers[1::2], strict=False):
            uses_wgmma = gpu == "H100" and BYTES[kind] == 1 and sums == "f32"
            got = dot_products(ptxstep, MODELS[gpu], kind, lines, starts, sums, uses_wgmma)
            np.testing.assert_array_equal(got, wanted, err_msg=f"{path.name} in {sums}")


def f16_sum(ptxstep, model, a, b, start):
    lines = np.zeros((2, 16), np.float16)
    lines[0, : len(a)], lines[1, : len(b)] = a, b
    starts = np.array([start], np.float32).view(np.uint32)
    return dot_products(ptxstep, model, "f16", lines, starts).view(np.float32)[0]


@pytest.mark.parametrize(("model", "bits"), [(70, 23), (80, 24), (89, 24), (90, 25), (120, 25)])
def test_the_bits_that_an_addend_keeps(ptxstep, model, bits):
    for exponent, wanted in ((bits, 2.0**-bits), (bits + 1, 0)):
        assert f16_sum(ptxstep, model, [-1, 2.0**-13], [1, 2.0 ** (13 - exponent)], 1) == wanted


@pytest.mark.parametrize(("model", "step"), [(70, 4), (80, 8), (89, 8), (90, 16), (100, 16)])
def test_the_products_in_a_step(ptxstep, model, step):
    """A tiny product is lost if it shares a step with the two addends that cancel."""
    for place in (3, 4, 7, 8, 15):
        a, b = np.zeros((2, 16))
        a[[0, place]], b[[0, place]] = (-1, 2.0**-14), (1, 2.0**-14)
        assert f16_sum(ptxstep, model, a, b, 1) == (2.0**-28 if place >= step else 0)
