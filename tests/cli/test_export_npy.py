import shutil
import stat

import numpy as np
import pytest
from support.product import FIXTURES, Product, assert_has, buffers
from support.snapshot_format import Reader

DOUBLE = 'extern "C" __global__ void k(float* x) { x[threadIdx.x] *= 2; }'
X = np.arange(1, 13, dtype=np.float32)
# More than a page, so that rows and columns straddle pages.
WIDE = np.arange(300 * 70, dtype=np.float64)


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory, compile_cache):
    folder = tmp_path_factory.mktemp("arrays")
    ptxstep = Product(folder, "cpu", {"PTXSTEP_CACHE_DIR": str(compile_cache)})
    launch = {"kernel": "k", "grid": [1], "block": [12], "args": buffers("x")}
    declared = {
        "x": {"file": ptxstep.write("x.npy", X)},
        "wide": {"file": ptxstep.write("wide.npy", WIDE), "view": "f64[300x70]"},
        "padded": {"file": "x.npy", "view": "f32[3x3,ld=4]"},
        "brain": {
            "type": "bf16",
            "file": ptxstep.write("b.npy", np.arange(65536, dtype=np.uint16)),
        },
        "tiny": {"type": "e4m3", "values": [0.5, -448, 0.001953125]},
        "rows": {"type": "i32", "values": [0, 1, 3]},
        "columns": {"type": "i32", "values": [2, 0, 1]},
    }
    ptxstep("run", ptxstep.spec(DOUBLE, buffers=declared, launches=[launch] * 2), "-o", "s")
    return folder / "s"


def exported(ptxstep, *words):
    shutil.rmtree(ptxstep.folder / "out", ignore_errors=True)
    ptxstep("export", *words, "--npy", "out")
    return {path.stem: np.load(path) for path in (ptxstep.folder / "out").iterdir()}


def assert_equal(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(
    ("words", "factor"),
    [([], 4), (["--before"], 1), (["--launch", "0"], 2), (["--launch", "1", "--before"], 2)],
)
def test_the_moment_is_chosen(ptxstep, snapshot, words, factor):
    assert_equal(exported(ptxstep, snapshot, *words)["x"], X * factor)


def test_by_default_nothing_is_lost(ptxstep, snapshot):
    arrays = exported(ptxstep, snapshot)
    assert_equal(arrays["wide"], WIDE.reshape(300, 70))
    assert_equal(arrays["padded"], X)
    assert_equal(arrays["brain"], (np.arange(65536, dtype=np.uint32) << 16).view(np.float32))
    assert_equal(arrays["tiny"], np.float32([0.5, -448, 2**-9]))
    bits = exported(ptxstep, snapshot, "brain", "--bits")
    assert list(bits) == ["brain"]
    assert_equal(bits["brain"], np.arange(65536, dtype=np.uint16))


@pytest.mark.parametrize(
    ("view", "expected"),
    [
        ("u16", WIDE.view(np.uint16)),
        ("c128", WIDE.view(np.complex128)),
        ("f64[5,inc=-2,offset=1]", WIDE[1:10:2][::-1]),
        ("f64[300x60,pitch=70,offset=3]", WIDE.reshape(300, 70)[:, 3:63]),
        ("f64[299x70,ld=300]", WIDE.reshape(70, 300).T[:299]),
        ("f64[packed-upper,n=3]", np.float64([[0, 1, 3], [0, 2, 4], [0, 0, 5]])),
        ("f64[packed-lower,n=3]", np.float64([[0, 0, 0], [1, 3, 0], [2, 4, 5]])),
        (
            "f64[csr,2x3,rowptr=rows,colind=columns]",
            np.array(
                [(0, 2, 0), (1, 0, 1), (1, 1, 2)],
                [("row", "i8"), ("column", "i8"), ("value", "f8")],
            ),
        ),
    ],
)
def test_a_view_gives_its_elements(ptxstep, snapshot, view, expected):
    assert_equal(exported(ptxstep, snapshot, "wide", "--as", view)["wide"], expected)
    assert_equal(exported(ptxstep, snapshot, "--as", f"wide={view}")["wide"], expected)


def test_a_capture_is_read_by_parameter_and_a_fault_gives_its_inputs(ptxstep):
    crash = FIXTURES / "v1/out-of-bounds"
    assert exported(ptxstep, crash, "arg2")["arg2"][5] == 1 << 36
    result = ptxstep.json("export", crash, "--npy", "all")
    assert_has(result["arrays"][0], file="buf0.npy", launch=1, before=True, type="i32", shape=[32])
    assert "launch 1 left no outputs" in result["notes"][0]
    assert_equal(np.load(ptxstep.folder / "all/buf0.npy"), np.arange(32, dtype=np.int32))


def test_no_name_leads_outside_the_folder(ptxstep, snapshot, tmp_path):
    forged = Reader(shutil.copytree(snapshot, tmp_path / "s"))
    names = ["../up", "/tmp/root", "a/b", "a\\b", "a\0b", "x" * 5000]
    honest = [buffer["name"] for buffer in forged.of_type("launch")[0]["buffers"][1:]]
    renamed = dict(zip(honest, names, strict=True))
    for launch in forged.of_type("launch"):
        for buffer in launch["buffers"]:
            buffer["name"] = renamed.get(buffer["name"], buffer["name"])
    forged.rewrite()
    assert len(exported(ptxstep, "s")) == 7
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "s"]
    assert {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "out").iterdir()} == {0o600}


def test_a_refusal_leaves_nothing_and_replaces_nothing(ptxstep, snapshot, tmp_path):
    assert "did you mean 'wide'" in ptxstep.error("export", snapshot, "x", "wdie", "--npy", "out")
    assert "one of --npy" in ptxstep.error("export", snapshot)
    assert not list(tmp_path.iterdir())
    mine = tmp_path / ptxstep.write("mine.txt", "mine")
    (tmp_path / "x.npy").symlink_to(mine)
    assert "--force" in ptxstep.error("export", snapshot, "--npy", ".")
    assert len(list(tmp_path.iterdir())) == 2
    ptxstep("export", snapshot, "--npy", ".", "--force")
    assert mine.read_text() == "mine"
    assert_equal(np.load(tmp_path / "x.npy"), X * 4)
