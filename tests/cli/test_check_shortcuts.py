"""The fast path for pointer arithmetic under `--check`, held against the general one."""

import pytest

# Lane 0 stores through a pointer into `first`, to a word of `second`. Only the pointer's origin
# shows that to be wrong. The fast path needs all lanes to point into one variable.
KERNEL = """.version 8.0
.target sm_80
.address_size 64
.entry k(.param .u32 lanes_in_first) {{
  .reg .pred p; .reg .b32 t, n, one; .reg .b64 start, other, from, to, four;
  .shared .align 4 .b32 first[32];
  .shared .align 4 .b32 second[32];
  mov.u32 t, %tid.x; mov.u32 one, 1; mov.u64 four, 4;
  ld.param.u32 n, [lanes_in_first]; setp.lt.u32 p, t, n;
  mov.u64 start, first; mov.u64 other, second; selp.b64 from, start, other, p;
  {arithmetic}
  setp.eq.u32 p, t, 0; @p st.shared.u32 [to+160], t;
}}
"""


@pytest.mark.parametrize(
    "arithmetic",
    [
        "mov.u64 to, from;",
        "add.u64 to, from, four;",
        "add.u64 to, four, from;",
        "sub.u64 to, from, four;",
        "sub.u64 to, from, 4;",
        "mad.wide.u32 to, one, one, from; add.u64 to, to, 3;",
        "mad.wide.u32 to, one, 4, from;",
        "cvta.shared.u64 to, from; cvta.to.shared.u64 to, to;",
    ],
)
def test_a_pointer_keeps_its_origin_on_both_paths(ptxstep, arithmetic):
    source = ptxstep.folder / "k.ptx"
    source.write_text(KERNEL.format(arithmetic=arithmetic))
    words = ["run", source, "--grid", 1, "--block", 32, "--check", "--arg"]
    (fast,), (general,) = (
        ptxstep.json(*words, f"u32:{lanes}", status=1)["findings"] for lanes in (32, 16)
    )
    assert "first" in fast["message"]
    # The steps show the parameter's value.
    assert fast | {"steps": []} == general | {"steps": []}


@pytest.mark.parametrize("padding", [1020, 1021, 1022])
def test_an_access_inherits_nothing_from_one_that_shares_its_place_in_the_cache(ptxstep, padding):
    # The first volatile store changes nothing, as a flag's might. With 1021 instructions between,
    # the racing load comes 1024 after it.
    additions = "add.u32 x, x, 1;\n" * padding
    kernel = f""".version 8.0
.target sm_80
.address_size 64
.entry k(.param .u64 out) {{
  .reg .pred p; .reg .b32 t, start, own, value, x, zero; .reg .b64 to;
  .shared .align 4 .b32 words[64];
  mov.u32 t, %tid.x; mov.u32 zero, 0; mov.u32 start, words; mad.lo.u32 own, t, 4, start;
  setp.ge.u32 p, t, 32; add.u32 x, t, 1;
  ld.param.u64 to, [out]; mad.wide.u32 to, t, 4, to;
  st.shared.u32 [own], zero;
  st.volatile.shared.u32 [own], zero;
  bar.sync 0;
  {additions}
  @p st.volatile.shared.u32 [own], x;
  @!p ld.volatile.shared.u32 value, [own+128];
  @!p st.global.u32 [to], value;
}}
"""
    (ptxstep.folder / "k.ptx").write_text(kernel)
    words = ["--grid", 1, "--block", 64, "--check", "--arg", "out=u32[64]:zeros"]
    assert ptxstep.finding("run", "k.ptx", *words)["kind"] == "race"
