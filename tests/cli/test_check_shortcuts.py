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
