"""Matrix Market files, stored as each view lays a matrix out."""

import numpy as np
import pytest

IDLE = ".version 8.0\n.target sm_80\n.address_size 64\n.entry k() {\n  ret;\n}\n"
# Out of order, and with a repeated entry.
SPARSE = "coordinate real general\n% A comment\n\n3 4 5\n3 4 6\n1 1 1.5\n3 1 4\n1 3 2\n3 1 1\n"
DENSE = np.array([[1.5, 0, 2, 0], [0, 0, 0, 0], [5, 0, 0, 6]])


def spec(ptxstep, text, name="a.mtx", **keys):
    a = {"file": ptxstep.write(name, f"%%MatrixMarket matrix {text}")} | keys
    fields = {"source": ptxstep.write("k.ptx", IDLE), "grid": 1, "block": 1}
    return ptxstep.write("k.json", fields | {"buffers": {"a": a}})


@pytest.mark.parametrize(
    ("text", "matrix"),
    [
        (SPARSE, DENSE),
        ("array integer general\n2 3\n1\n4\n2\n5\n3\n6", np.array([[1, 2, 3], [4, 5, 6]])),
        ("array real symmetric\n2 2\n1\n2\n3\n", np.array([[1.0, 2], [2, 3]])),
        ("array real skew-symmetric\n2 2\n-2\n", np.array([[0.0, 2], [-2, 0]])),
        ("coordinate pattern symmetric\n2 2 2\n2 1\n2 2\n", np.array([[0.0, 1], [1, 1]])),
        ("COORDINATE complex Hermitian\n2 2 1\n2 1 1 2\n", np.array([[0, 1 - 2j], [1 + 2j, 0]])),
    ],
)
def test_each_format_field_and_symmetry_whatever_the_file_is_called(ptxstep, text, matrix):
    saved = ptxstep.outputs("run", spec(ptxstep, text, "a.txt"))
    np.testing.assert_array_equal(saved["a"], matrix.ravel(), strict=True)


@pytest.mark.parametrize(
    ("view", "buffers"),
    [
        ("f32[ld=4]", {"a": np.pad(DENSE.T, ((0, 0), (0, 1))).ravel().tolist()}),
        ("f32[csr]", {"a": [1.5, 2, 5, 6], "a_rowptr": [0, 2, 2, 4], "a_colind": [0, 2, 0, 3]}),
        (
            "f32[csr,3x4,rowptr=p,colind=c,base=1]",
            {"a": [1.5, 2, 5, 6], "p": [1, 3, 3, 5], "c": [1, 3, 1, 4]},
        ),
        ("f32[ell,pitch=3]", {"a": [1.5, 0, 5, 2, 0, 6], "a_colind": [0, -1, 0, 2, -1, 3]}),
    ],
)
def test_the_view_decides_how_it_is_stored(ptxstep, view, buffers):
    saved = ptxstep.outputs("run", spec(ptxstep, SPARSE, view=view), "-o", "s")
    assert {name: values.tolist() for name, values in saved.items()} == buffers
    assert ptxstep.json("show", "s", "a")["contents"]["shape"] == [3, 4]


def test_a_symmetric_matrix_is_packed_either_way(ptxstep):
    text = "array integer symmetric\n3 3\n1\n2\n3\n4\n5\n6\n"
    for side, packed in ("lower", [1, 2, 3, 4, 5, 6]), ("upper", [1, 2, 4, 3, 5, 6]):
        saved = ptxstep.outputs("run", spec(ptxstep, text, view=f"i32[packed-{side}]"))
        assert saved["a"].tolist() == packed


def test_flags_may_name_the_indices_before_the_values(ptxstep):
    spec(ptxstep, SPARSE)
    source = "__global__ void k(int* p, int* c, float* a) { a[0] = a[p[1]] + c[3]; }"
    flags = ["a_rowptr", "a_colind", 'a={"file": "a.mtx", "view": "f32[csr]"}']
    run = ["run", ptxstep.write("k.cu", source), "--grid=1", "--block=1"]
    assert ptxstep.outputs(*run, *(f"--arg={flag}" for flag in flags))["a"][0] == 8


@pytest.mark.parametrize(
    ("text", "keys", "part"),
    [
        ("coordinate real\n1 1 0\n", {}, "a.mtx:1: expected Matrix Market's banner"),
        ("coordinate real general\n2 2 2\n1 1 1\n", {}, "a.mtx:3: the file ends after 1 of the 2"),
        ("array real general\n1 1\n1\n2\n", {}, "a.mtx:4: this entry is beyond"),
        ("coordinate real general\n2 2 1\n0 1 1\n", {}, "a.mtx:3: the row is '0'"),
        ("coordinate real symmetric\n2 2 2\n1 2 1\n2 1 1\n", {}, "a.mtx:4: a symmetric matrix"),
        ("array complex general\n1 1\n1 2\n", {"type": "f32"}, "complex numbers, not f32"),
        (SPARSE, {"type": "i32"}, "a.mtx:6: 1.5 is not a whole number"),
        (SPARSE, {"view": "f32[4x3]"}, "its matrix is 3x4, but the view is 4x3"),
        (SPARSE, {"view": "f32[ell,width=1]"}, "below the 2 entries of its fullest row"),
        ("array real general\n2 2\n1\n2\n3\n4\n", {"view": "f32[upper]"}, "row 2, column 1"),
        ("coordinate real general\n900000 900000 0\n", {}, '"view": "f64[csr]"'),
    ],
)
def test_what_cannot_be_read_right_is_refused(ptxstep, text, keys, part):
    assert part in ptxstep.error("run", spec(ptxstep, text, **keys))
