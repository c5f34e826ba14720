"""Specs, sources, scripts, tables and arrays as people and their programs save them."""

import json
import subprocess

import numpy as np
import pytest
from support.product import BINARY, buffers

IDLE = ".version 8.0\n.target sm_80\n.address_size 64\n// déjà vu\n.entry k() {\n  ret;\n}\n"
SAVED_AS = {
    "Notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian with no mark": lambda text: text.encode("utf-16-be"),
    "Latin-1 with CR": lambda text: text.replace("\n", "\r").encode("latin-1"),
}
PROJECT = {
    "noyau é.cu": '// Für alle\n#include "en-tête.cuh"\n__global__ void k(float* x, int n) {\n'
    "  x[n] = TWICE(x[0]);\n}",
    "en-tête.cuh": "#define TWICE(a) \\\n  (2 * (a))\n",
    "mesures été.CSV": "Mesures d'été\n\na;b\n1,5;-2\n\n1 000,25;4\n\n",
    "k.json": """{ // Doubles one value.
      "Source": "noyau é.cu", "GRID": 1, "block": [1,],
      "buffers": {"x": {"type": "Float32", "file": "mesures été.CSV",},},
      /* The last element. */ "args": [{"buffer": "x"}, {"int": 3},],
    }""",
    "look.gdb": "# Où ?\nBreak 4\nRUN\n\nprint n\n",
}


def idle_spec(ptxstep, **fields):
    source = ptxstep.write("k.ptx", IDLE)
    return ptxstep.write("k.json", {"source": source, "grid": 1, "block": 1} | fields)


@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_a_whole_project_works_however_it_was_saved(ptxstep, saved_as):
    folder = ptxstep.folder / "mes données"
    folder.mkdir()
    for name, text in (PROJECT | {"k.ptx": IDLE}).items():
        (folder / name).write_bytes(SAVED_AS[saved_as](text))
    saved = ptxstep.outputs("run", folder / "k.json", "-o", "à voir")
    assert saved["x"].tolist() == [1.5, -2, 1000.25, 3]
    debugged = ptxstep("debug", "à voir", "-batch", "-x", folder / "look.gdb").stdout
    assert "noyau é.cu:4" in debugged
    assert debugged.endswith("= 3\n")
    script = SAVED_AS[saved_as]("break 4\nrun\nprint n\n")
    piped = subprocess.check_output([BINARY, "debug", "à voir"], input=script, cwd=ptxstep.folder)
    assert piped.decode() == debugged
    ptxstep("run", folder / "k.ptx", "--grid", 1, "--block", 1)


def test_numpys_files_of_every_type_shape_order_and_version(ptxstep):
    arrays = {}
    for code in "?bhiqBHIQefdFD":
        values = np.arange(24) * (1 + 2j if code in "FD" else 1)
        for order in "<>":
            cube = values.astype(order + code).reshape(2, 3, 4)
            forms = [cube, np.asfortranarray(cube), cube[0].T, cube[:0], cube[1, 1, 1, ...]]
            for form in forms:
                name, version = f"a{len(arrays)}", (len(arrays) % 3 + 1, 0)
                with (ptxstep.folder / f"{name}.npy").open("wb") as file:
                    np.lib.format.write_array(file, form, version)
                arrays[name] = form.ravel().astype("u1" if code == "?" else code)
    spec = idle_spec(ptxstep, buffers={name: {"file": f"{name}.npy"} for name in arrays})
    saved = ptxstep.outputs("run", spec)
    for name, expected in arrays.items():
        np.testing.assert_array_equal(saved[name], expected, strict=True)


def table_spec(ptxstep, name, text, **keys):
    table = {"type": "f32", "file": ptxstep.write(name, text)} | keys
    return idle_spec(ptxstep, buffers={"x": table})


@pytest.mark.parametrize(
    ("text", "values"), [(",0,1\n0,1.5,2\n1,3,4\n", [1.5, 2, 3, 4]), (",0\n0,7.5\n1,8\n", [7.5, 8])]
)
def test_the_row_and_column_numbers_of_pandas_are_left_out(ptxstep, text, values):
    assert ptxstep.outputs("run", table_spec(ptxstep, "t.csv", text))["x"].tolist() == values


@pytest.mark.parametrize(
    ("text", "keys", "values"),
    [
        ("0,1\n.5,2\n", {"skip_rows": 1}, [0.5, 2]),
        ("0,.5\n1,2\n", {"skip_columns": 1}, [0.5, 2]),
        ("$1.50\n2.5\n", {"skip_rows": 1}, [2.5]),
        ('""\n2.5\n', {"missing": "skip"}, [2.5]),
        ('""\n2.5\n', {"missing": "nan"}, [np.nan, 2.5]),
    ],
)
def test_a_table_that_reads_in_two_ways_is_refused_with_the_key(ptxstep, text, keys, values):
    message = ptxstep.error("run", table_spec(ptxstep, "t.csv", text))
    assert "t.csv:1: " in message
    assert json.dumps(keys)[1:-1] in message
    saved = ptxstep.outputs("run", table_spec(ptxstep, "t.csv", text, **keys))
    np.testing.assert_array_equal(saved["x"], values)


def test_ml_dtypes_eight_bit_floats_are_not_taken_for_one_another(ptxstep):
    def spec(descr, **keys):
        with (ptxstep.folder / "x.npy").open("wb") as file:
            header = {"descr": descr, "fortran_order": False, "shape": (2,)}
            np.lib.format.write_array_header_1_0(file, header)
            file.write(b"\x3c\xc4")
        return idle_spec(ptxstep, buffers={"x": {"file": "x.npy"} | keys})

    ptxstep("run", spec("<f1"), "-o", "e5m2")
    assert ptxstep.values("e5m2", "x") == [1, -4]
    ptxstep("run", spec("<V1", type="e4m3"), "-o", "e4m3")
    assert ptxstep.values("e4m3", "x") == [1.5, -3]
    assert "it holds e5m2, not e4m3" in ptxstep.error("run", spec("<f1", type="e4m3"))
    assert "other than e5m2" in ptxstep.error("run", spec("<V1", type="e5m2"))


def test_numpys_default_type_is_not_read_as_the_kernels_unasked(ptxstep):
    run = ["run", ptxstep.write("k.cu", "__global__ void k(float* x) {}"), "--grid=1", "--block=1"]
    ptxstep.write("x.npy", np.ones(2))
    assert "points to f32, but the buffer x holds f64" in ptxstep.error(*run, "--arg", "x=@x.npy")
    ptxstep(*run, "--arg", "x=f64:@x.npy")


@pytest.mark.parametrize(
    ("name", "text", "part"),
    [("t.dat", "1.5\n2.5\n", "it holds text"), ("t.XLSX", "PK\3\4", ".xlsx files are not read")],
)
def test_another_format_is_not_taken_for_raw_elements(ptxstep, name, text, part):
    assert part in ptxstep.error("run", table_spec(ptxstep, name, text))
    assert (
        ptxstep.outputs("run", table_spec(ptxstep, "t.bin", text))["x"].tobytes() == text.encode()
    )


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("source", "src"),
        ("launches", "lauches"),
        ("grid", "gridDim"),
        ("shared_bytes", "shared_mem"),
        ("args", "arguments"),
        ("type", "dtype"),
        ("random", "rand"),
        ("seed", "sede"),
        ("max", "maximum"),
        ("struct", "strcut"),
        ("offset", "ofset"),
        ("fill", "flil"),
        ("f32", "f33"),
        ("double", "doubel"),
    ],
)
def test_a_misspelt_key_at_any_depth_gets_the_right_one(ptxstep, right, wrong):
    inner = {"buffer": {"type": "u8", "count": 1, "fill": 0}, "offset": 0}
    args = [*buffers("x"), {"struct": [{"array": [inner]}, {"f32": 1}, {"double": 1}]}]
    spec = {
        "source": ptxstep.write("k.ptx", IDLE),
        "buffers": {"x": {"type": "u8", "count": 1, "random": {"seed": 1, "max": 2}}},
        "launches": [{"grid": 1, "block": 1, "shared_bytes": 0, "args": args}],
    }
    text = json.dumps(spec).replace(f'"{right}":', f'"{wrong}":', 1)
    message = ptxstep.error("run", ptxstep.write("k.json", text))
    assert message.startswith(f"ptxstep: k.json:1:{text.index(json.dumps(wrong)) + 1}: ")
    assert f"unknown key '{wrong}'; did you mean '{right}'?" in message


def test_a_key_as_near_to_two_gets_both(ptxstep):
    spec = idle_spec(ptxstep, buffers={"x": {"type": "u8", "count": 1, "fil": 0}})
    assert "did you mean 'file' or 'fill'?" in ptxstep.error("run", spec)
