import pytest
from support.product import EXAMPLES, assert_has


@pytest.fixture
def stpmv(ptxstep):
    ptxstep("run", EXAMPLES / "stpmv/stpmv.json", "-o", "s")
    return "s"


def test_a_struct_is_shown_field_by_field_with_its_pointers_resolved(ptxstep, stpmv):
    lines = ptxstep("show", stpmv, "--launch", 0).stdout.splitlines()
    table = lines[lines.index("parameters") + 1 : lines.index("buffers")]
    rows = [line.split() for line in table[1:]]
    assert [row[:3] for row in rows] == [
        ["0", "args.n", "i32"],
        ["8", "args.ap", "pointer"],
        ["16", "args.x", "pointer"],
        ["24", "args.incx", "i32"],
    ]
    assert [row[-1] for row in rows] == ["100", "ap", "x", "1"]
    assert {line.index(row[2]) for line, row in zip(table[1:], rows, strict=True)} == {
        table[0].index("type")
    }


def test_buffers_before_and_after_through_views(ptxstep):
    ptxstep.write("k.cu", "__global__ void k(int* from) { *from = -9; }")
    arguments = [
        "--arg",
        '{"name": "m", "buffer": {"type": "i32", "values": [1, 2, 3, 4, 5, 6]}, "offset": 2}',
    ]
    ptxstep("run", "k.cu", "--grid", 1, "--block", 1, *arguments, "-o", "s")
    assert_has(ptxstep.json("show", "s")["launches"][0]["parameters"][0], buffer="m", byte_offset=8)
    assert ptxstep.values("s", "m", "--before") == [1, 2, 3, 4, 5, 6]
    assert ptxstep.values("s", "arg0") == [-9, 4, 5, 6]
    assert ptxstep.values("s", "m", "--as", "i32[3,inc=-2]") == [5, -9, 1]
    assert (
        ptxstep("show", "s", "m", "--as", "i32[2x2,ld=4]", "--format", "csv").stdout == "1,5\n2,6\n"
    )
    assert ptxstep.json("show", "s", "m", "--as", "i32[2x3]")["contents"]["infinity_norm"] == 15
    assert ptxstep("show", "s", "m", "--format", "matlab").stdout.startswith("m = [")


@pytest.mark.parametrize("spec", ["csr", "ell"])
def test_a_specs_sparse_view_prints_as_matlab_entries(ptxstep, spec):
    ptxstep("run", EXAMPLES / f"spmv/{spec}.json", "-o", "s")
    assert "(1, 1) = " in ptxstep("show", "s", "--format", "matlab").stdout


@pytest.mark.parametrize(
    ("words", "part"),
    [
        (["xx"], "did you mean 'x'"),
        (["x", "--as", "f32[101]"], "buffer 'x' as f32[101]"),
        (["ap", "--as", "f32[10x10,ld=9]"], "ld=9 is below the row count"),
        (["x", "--launch", 1], "no launch 1"),
        (["x", "--format", "xml"], "--format xml"),
    ],
)
def test_what_cannot_be_shown_is_refused_by_name(ptxstep, stpmv, words, part):
    assert part in ptxstep.error("show", stpmv, *words)
