"""Reproducers, built and run on a fake driver. tests/gpu/ runs them on a real one."""

import os
import shutil
import stat
import struct
import subprocess
from pathlib import Path

import pytest
from support.product import FIXTURES, ROOT, Product, buffers
from support.shrinking import record_through_table, shrink
from support.snapshot_format import Reader, edit_manifest

SOURCE = """
struct Settings { float factor; int count; float* values; };
__device__ int counter;
__device__ __noinline__ int next(int x) { return x + 1; }
__device__ int (*operation)(int) = next;
extern "C" __global__ void note_addresses(void** table, float* x) {
  table[0] = x + 1;
  table[1] = &counter;
  counter = 5;
}
extern "C" __global__ void scale(Settings settings, void** table) {
  for (int i = 0; i < settings.count; ++i) settings.values[i] *= settings.factor;
  *(float*)table[0] += 1;
  *(int*)table[1] = operation(*(int*)table[1]);
}
"""
HOSTILE = [
    '"; system("touch pwned"); //',
    "*/\n#error injected\n/*",
    "$(shell touch pwned)`touch pwned`",
    "../../outside\\",
    '??/" %n%s \x1b[2J \u202e \0 )embedded"',
]


def compile_host(*words, folder):
    """With nvcc if there is one. NVIDIA's wheels have only the headers."""
    command = ["nvcc"]
    if not shutil.which("nvcc"):
        toolkit = Path((ROOT / "build" / "cuda-root").read_text().strip())
        command = ["c++", f"-I{next(toolkit.rglob('include/cuda.h')).parent}"]
    subprocess.run([*command, "-std=c++17", *map(str, words)], cwd=folder, check=True)


@pytest.fixture(scope="module")
def common(tmp_path_factory, compile_cache):
    """A snapshot, its reproducer's host code compiled once, and the fake driver."""
    folder = tmp_path_factory.mktemp("common")
    ptxstep = Product(folder, "cpu", {"PTXSTEP_CACHE_DIR": str(compile_cache)})
    settings = {"struct": [{"f32": 2.0}, {"i32": 3}, {"buffer": "x"}]}
    shape = {"grid": [1], "block": [1]}
    spec = ptxstep.spec(
        SOURCE,
        buffers={
            "x": {"type": "f32", "values": [1, 2, 3]},
            "table": {"type": "u64", "count": 2, "fill": 0},
            "large": {"type": "u8", "count": 5_000_001, "fill": 7},
        },
        launches=[
            {"kernel": "note_addresses", "args": buffers("table", "x")} | shape,
            {"kernel": "scale", "args": [settings, {"buffer": "table"}]} | shape,
        ],
    )
    ptxstep("run", spec, "-o", "s")
    ptxstep("export", "s", "--cuda", "r")
    compile_host("-c", "r/reproduce.cpp", folder=folder)
    compile_host(
        "-x", "c++", "-E", ROOT / "tests/support/fake_driver.cc", "-o", "fake.ii", folder=folder
    )
    subprocess.run(
        ["c++", "-shared", "-fPIC", "fake.ii", "-o", "libcuda.so.1"], cwd=folder, check=True
    )
    return folder


@pytest.fixture
def snapshot(common, tmp_path):
    return Reader(shutil.copytree(common / "s", tmp_path / "s"))


@pytest.fixture
def reproducer(ptxstep, common):
    def build(snapshot, *words):
        ptxstep("export", snapshot, "--cuda", "r", *words)
        folder = ptxstep.folder / "r"
        link = [
            "c++",
            "-Wall",
            "-Werror",
            "launches.cpp",
            common / "reproduce.o",
            "-o",
            "reproduce",
            "-ldl",
        ]
        subprocess.run(link, cwd=folder, check=True)

        def run(*words, status, gpu="", **environment):
            result = subprocess.run(
                [folder / "reproduce", *words],
                env=os.environ | {"LD_LIBRARY_PATH": str(common), "FAKE_GPU": gpu} | environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=60,
                check=False,
            )
            assert result.returncode == status, result.stdout
            return result.stdout

        return run

    return build


def test_it_checks_its_own_result(reproducer, common):
    run = reproducer(common / "s")
    assert run(status=0).count("the same outputs") == 2
    assert run("--relocate", status=0).count("the same outputs") == 2
    assert run("--launch", "1", status=0).count("the same outputs") == 1
    said = run(status=1, gpu="differ")
    assert "x: 1 of 3 f32 elements differ; x[1] is 6, and was recorded as 5" in said
    assert "bytes past the end of x" in run(status=1, gpu="overrun")
    assert "launch 1 (scale): out-of-bounds (an error)\n" in run(status=1, gpu="fault")
    assert "(scale): hang" in run("--timeout", "0.02", status=1, gpu="hang")


def test_it_says_why_it_cannot_run(reproducer, common, tmp_path):
    run = reproducer(common / "s", "--launch", "1")
    run(status=0, gpu="taken once")
    assert "--relocate" in run(status=2, gpu="always taken")
    sanitizer = {"gpu": "always taken", "NV_SANITIZER_INJECTION_PORT_BASE": "49152"}
    assert "an allocation of its own" in run(status=0, **sanitizer)
    run("--in-place", status=2, **sanitizer)
    assert "no launch" in run("--launch", "0", status=2)
    assert "expected a number" in run("--timeout", status=2)
    os.truncate(tmp_path / "r" / "memory.bin", 100)
    assert "memory.bin is truncated" in run(status=2)


def test_a_recorded_fault_is_expected(reproducer, snapshot):
    fault = {"kind": "out-of-bounds", "message": "it went astray"}
    snapshot.of_type("outcome")[1].update(fault=fault, changed=[])
    snapshot.rewrite()
    run = reproducer("s")
    assert "as recorded\n  recorded: out-of-bounds: it went astray" in run(status=1, gpu="fault")
    assert "ran to its end" in run(status=1)


def test_what_the_recording_lacks_is_not_called_same_or_different(reproducer, snapshot):
    snapshot.of_type("launch")[1]["gaps"] = ["a texture"]
    snapshot.rewrite()
    assert "lacks a texture" in reproducer("s")(status=2, gpu="differ")
    snapshot.records.pop()
    snapshot.rewrite()
    edit_manifest(snapshot.folder, lambda manifest: manifest.update(finished=False))
    assert "stopped while it ran" in reproducer("s", "--force", "--launch", "1")(status=2)


def test_only_what_shrink_kept_is_compared(ptxstep, reproducer, snapshot):
    (change,) = [
        each for each in snapshot.of_type("outcome")[1]["changed"] if each["buffer"] == "x"
    ]
    change["contents"] = snapshot.store(struct.pack("3f", 9, 5, 6))
    snapshot.rewrite()
    ptxstep("shrink", "s", "-o", "small", "--device", "cpu")
    said = reproducer("small")(status=1, gpu="differ")
    assert said.count("elements differ") == 1
    assert "x: 1 of 3 f32 elements differ; x[0] is 2, and was recorded as 9" in said
    assert "was shrunk" in ptxstep("export", "small", "--npy", "arrays").stderr


def test_blocks_that_shrink_cut_do_not_run(ptxstep, tmp_path):
    record_through_table(ptxstep)
    shrink(ptxstep, "--redact")
    ptxstep("export", "small", "--cuda", "r")
    assert not list((tmp_path / "r/code").glob("*.cubin"))
    assert "%_kept exit" in (tmp_path / "r/code/0.ptx").read_text()


def test_a_snapshots_text_stays_text(reproducer, snapshot, common, tmp_path):
    text = "".join(HOSTILE)
    code = snapshot.of_type("code")[0]
    code["name"] = text
    program = snapshot.store(b"#error compiled as host code\n")
    names = [*HOSTILE, "Makefile", "launches.cpp", ".gdbinit", "..", "/etc/profile"]
    code["source"].update(
        main={"name": "support/driver.hpp", "text": program},
        headers=[{"name": name, "text": program} for name in names],
        options=["--run", text],
        defines={"X": text},
    )
    snapshot.of_type("origin")[0]["device"]["name"] = text
    for launch, outcome in zip(
        snapshot.of_type("launch"), snapshot.of_type("outcome"), strict=True
    ):
        launch["kernel"] += text
        launch["parameters"][0]["name"] = text
        for buffer in launch["buffers"]:
            buffer["name"] += text
        for changed in outcome["changed"]:
            changed["buffer"] += text
        outcome["findings"] = [{"kind": "race", "message": text, "file": text, "line": 1}]
    snapshot.rewrite()

    said = reproducer("s")(status=1, gpu="differ")
    assert HOSTILE[0] in said
    assert "%n%s" in said
    assert "\x1b" not in said
    assert "\n#error" not in said
    assert sorted(path.name for path in tmp_path.iterdir()) == ["r", "s"]
    made = {
        path.relative_to(tmp_path / "r") for path in (tmp_path / "r").rglob("*") if path.is_file()
    }
    sources = {path for path in made if path.parent == Path("code/0-source")}
    assert len(sources) == len(names) + 2
    for path in made - sources - {Path(name) for name in ("reproduce", "launches.cpp")}:
        assert (tmp_path / "r" / path).read_bytes() == (common / "r" / path).read_bytes()
    assert (tmp_path / "r" / "launches.cpp").read_text().isascii()


@pytest.mark.parametrize(
    "name", ["v1/no-ptx", "v1/variables", "v1/pointers.zip", "triton/matmul-tma"]
)
def test_captures_give_reproducers_that_build(ptxstep, reproducer, tmp_path, name):
    assert "usage" in reproducer(FIXTURES / name)("--help", status=0)
    forms = ptxstep.json("show", FIXTURES / name)["launches"][0]["code"]["forms"]
    assert (tmp_path / "r/code/0.ptx").exists() == ("PTX" in forms)


def test_it_is_private_compact_and_replaces_nothing(ptxstep, common, tmp_path):
    result = ptxstep.json("export", common / "s", "--cuda", "r")
    assert result["launch_count"] == 2
    assert result["memory_bytes"] == (tmp_path / "r/memory.bin").stat().st_size < 100_000
    for path in [tmp_path / "r", *(tmp_path / "r").rglob("*")]:
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)
    assert "--force" in ptxstep.error("export", common / "s", "--cuda", "r")
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked/code").symlink_to(tmp_path / "r/support")
    assert "in the way" in ptxstep.error("export", common / "s", "--cuda", "linked", "--force")
    assert [path.name for path in (tmp_path / "linked").iterdir()] == ["code"]
