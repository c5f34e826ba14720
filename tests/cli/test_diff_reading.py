"""What `diff` reads of snapshots that are too large to be verified on opening."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.product import BINARY, Product, assert_has, buffers

MIB = 2**20
COUNT = 17 * MIB
POKE = """.version 8.0
.target sm_80
.address_size 64
.entry poke(.param .u64 p, .param .u64 offset, .param .f32 amount) {
  .reg .b64 %a, %o; .reg .f32 %v, %w;
  ld.param.u64 %a, [p]; ld.param.u64 %o, [offset]; ld.param.f32 %w, [amount];
  add.u64 %a, %a, %o; ld.f32 %v, [%a]; add.f32 %v, %v, %w; st.f32 [%a], %v;
}
"""
PLACE = COUNT // 2 + 5


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Two snapshots whose first launches differ in one output, and second launches in one input."""
    product = Product(tmp_path_factory.mktemp("large"), "cpu", {})
    # Random bits do not compress. These are all below 2, apart from one far from the difference.
    x = (np.random.default_rng(0).integers(0, 2**32, COUNT, np.uint32) & 0xBFFFFFFF).view("f4")
    x[[0, PLACE]] = 1000, 0
    product.write("x.npy", x)
    product.write("poke.ptx", POKE)
    for name, amount in ("a", 3), ("b", 4):
        launches = [
            {"grid": 1, "block": 1, "args": [*buffers("x"), {"u64": 4 * index}, {"f32": value}]}
            for index, value in ((PLACE, amount), (PLACE, 1))
        ]
        spec = {"source": "poke.ptx", "buffers": {"x": {"file": "x.npy"}}, "launches": launches}
        product("run", product.write("spec.json", spec), "-o", name)
    assert (product.folder / "a/chunks.pack").stat().st_size > 64 * MIB
    yield product
    shutil.rmtree(product.folder)


def bytes_read(product, *words):
    with subprocess.Popen([BINARY, *words], cwd=product.folder, stdout=subprocess.DEVNULL) as child:
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        counters = Path(f"/proc/{child.pid}/io").read_text().split()
    assert child.returncode in (0, 1)
    return int(counters[counters.index("rchar:") + 1])


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="the kernel does not count reads")
@pytest.mark.heavy
def test_only_chunks_that_differ_are_read(large):
    start_up = bytes_read(large, "--version")
    assert bytes_read(large, "show", "a", "--verify") > 64 * MIB
    assert bytes_read(large, "diff", "a", "a") - start_up < MIB // 2
    assert bytes_read(large, "diff", "a", "b") - start_up < 2 * MIB
    view = f"x=f32[1024x{COUNT // 1025},ld=1025]"
    assert bytes_read(large, "diff", "a", "b", "--as", view) - start_up < 2 * MIB


def test_figures_that_leave_out_shared_pages_say_so(large):
    first, second = large.json("diff", "a", "b", status=1)["launches"]
    assert_has(
        first["buffers"][0],
        count=1,
        norms=[3, 4],
        norm_of_difference=1,
        of_differing_pages_only=["norms", "nans", "infinities"],
    )
    assert second["already_differed"] == [{"what": "inputs", "detail": f"x[{PLACE}] is 3 and 4"}]
    assert "infinity norm (differing pages only)" in large("diff", "a", "b", status=1).stdout


def test_a_small_view_of_a_large_buffer_is_read_whole(large):
    report = large.json("diff", "a", "b", "--as", f"x=f32[100000,offset={PLACE}]", status=1)
    assert_has(report["launches"][0]["buffers"][0], count=1, of_differing_pages_only=None)


def test_damage_in_a_chunk_that_differs_is_caught(large):
    pack = np.memmap(large.folder / "b/chunks.pack", "u1", "r+")
    after_the_poke = np.load(large.folder / "x.npy", mmap_mode="r")[PLACE + 1 : PLACE + 9]
    start = len(pack) - MIB
    place = start + pack[start:].tobytes().index(np.float32(4).tobytes() + after_the_poke.tobytes())
    pack[place + 100] ^= 1
    try:
        assert "does not match its checksum" in large.error("diff", "a", "b")
    finally:
        pack[place + 100] ^= 1
