"""Reproducers on a GPU, alone and under NVIDIA's tools."""

import shutil
import subprocess

import pytest
from support import shrinking
from support.capture import capture
from support.checking import zeros
from support.product import EXAMPLES, FIXTURES, buffers

pytestmark = pytest.mark.gpu

V1 = FIXTURES / "v1"
SANITIZER = ["compute-sanitizer", "--error-exitcode", "9"]
SHIFT = """extern "C" __global__ void shift(float* to, const float* from, int read, int write) {
  to[threadIdx.x + write] = from[threadIdx.x + read];
}"""


@pytest.fixture
def reproducer(ptxstep):
    def build(snapshot):
        if not shutil.which("nvcc"):
            pytest.skip("there is no nvcc")
        ptxstep("export", snapshot, "--cuda", "r")
        subprocess.run(["make", "-s"], cwd=ptxstep.folder / "r", check=True)

    return build


def run(ptxstep, *words, under=(), status=None, program="./reproduce"):
    if under and not shutil.which(under[0]):
        pytest.skip(f"there is no {under[0]}")
    result = subprocess.run(
        [*under, program, *words],
        cwd=ptxstep.folder / "r",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=60,
        check=False,
    )
    print(result.args, "exited with", result.returncode, result.stdout[:3000], sep="\n")
    assert status in (None, result.returncode)
    return result.stdout


@pytest.mark.parametrize(
    ("source", "options", "count"),
    [
        ("pointers", [], 2),
        ("variables", [], 3),
        ("launch_kinds", [], 23),
        ("memory_kinds", ["-lcuda"], 8),
    ],
)
def test_a_capture_gives_the_recorded_bits(ptxstep, program, reproducer, source, options, count):
    capture(ptxstep, program(source, *options))
    reproducer("s")
    assert run(ptxstep, status=0).count("the same outputs") == count


def test_a_librarys_kernels_give_the_recorded_bits(ptxstep, program, reproducer):
    capture(ptxstep, program("examples/cublas/tpmv.cu", "-lcublas"))
    reproducer("s")
    assert "the same outputs" in run(ptxstep, status=0)


@pytest.mark.parametrize("name", ["v1/no-ptx", "triton/matmul-tma"])
def test_a_stored_binary_gives_the_recorded_bits(ptxstep, reproducer, name):
    if "H100" not in ptxstep("doctor").stdout and "H200" not in ptxstep("doctor").stdout:
        pytest.skip("the recording is of sm_90")
    reproducer(FIXTURES / name)
    run(ptxstep, status=0)


def test_a_recording_from_the_cpu_is_checked(ptxstep, reproducer):
    ptxstep("run", EXAMPLES / "stpmv/stpmv.json", "--device", "cpu", "-o", "s")
    ptxstep("run", EXAMPLES / "stpmv/stpmv_faulty.json", "--device", "cpu", "-o", "faulty")
    ptxstep("export", "faulty", "--cuda", "other")
    reproducer("s")
    run(ptxstep, status=0)
    shutil.copytree(ptxstep.folder / "other/code", ptxstep.folder / "r/code", dirs_exist_ok=True)
    assert "x: 68 of 100 f32 elements differ; x[32] is" in run(ptxstep, status=1)


@pytest.mark.parametrize("kind", ["out-of-bounds", "assert"])
def test_a_recorded_fault_happens_again(ptxstep, reproducer, kind):
    reproducer(V1 / kind)
    said = run(ptxstep, status=1)
    assert f"): {kind} (CUDA_ERROR" in said
    assert "as recorded" in said


def test_a_shrunk_fault_happens_in_the_kept_block(ptxstep, reproducer):
    ptxstep.device = "cpu"
    (fault,) = shrinking.record_through_table(ptxstep)["findings"]
    shrinking.shrink(ptxstep, "--redact", "--device", "cpu")
    reproducer("small")
    assert "as recorded" in run(ptxstep, status=1)
    said = run(ptxstep, under=SANITIZER)
    assert said.count("Invalid __global__") == 1
    assert f"in block ({fault['block'][0]},0,0)" in said


def test_a_shrunk_history_shows_no_false_difference(ptxstep, reproducer):
    ptxstep.device = "cpu"
    launches = [shrinking.launch("make_indices", "idx", "lengths"), shrinking.gather()]
    contents = {"lengths": shrinking.indices() - 1, "idx": zeros("i32", shrinking.COUNT)}
    shrinking.record(ptxstep, launches, x=shrinking.payload(1), **contents)
    shrinking.shrink(ptxstep, "--history", 5, "--redact", "--device", "cpu")
    reproducer("small")
    said = run(ptxstep, status=1)
    assert "(make_indices): the same outputs" in said
    assert "as recorded" in said


def test_a_hang_is_cut_short(ptxstep, reproducer):
    # It ends by itself, after a few seconds on a GPU.
    source = """extern "C" __global__ void spin(volatile int* flag) {
      for (int i = 0; i < 20000000 && *flag == 0; ++i) {}
    }"""
    flag = {"flag": {"type": "i32", "values": [0]}}
    spec = ptxstep.spec(source, kernel="spin", buffers=flag, args=buffers("flag"))
    ptxstep("run", spec, "--device", "cpu", "--timeout", "0.02", "-o", "s", status=1)
    reproducer("s")
    assert "as recorded" in run(ptxstep, "--timeout", "0.2", status=1)


@pytest.mark.parametrize("words", [[], ["--in-place"]])
@pytest.mark.parametrize("name", ["pointers", "variables"])
def test_the_sanitizer_finds_nothing_in_good_launches(ptxstep, reproducer, name, words):
    reproducer(V1 / name)
    assert "ERROR SUMMARY: 0 errors" in run(ptxstep, *words, under=SANITIZER, status=0)


@pytest.mark.parametrize(("access", "read", "write"), [("read", 1, 0), ("write", 0, 1)])
def test_the_sanitizer_sees_an_overrun_by_one(ptxstep, reproducer, access, read, write):
    array = {"type": "f32", "count": 25, "fill": 1}
    spec = ptxstep.spec(
        SHIFT,
        kernel="shift",
        block=[25],
        buffers={"to": array, "from": array},
        args=[*buffers("to", "from"), {"i32": read}, {"i32": write}],
    )
    ptxstep("run", spec, "--device", "cpu", "-o", "s", status=1)
    reproducer("s")
    assert ("just past the end of to" if write else "ran to its end") in run(ptxstep, status=1)
    said = run(ptxstep, under=SANITIZER)
    assert f"Invalid __global__ {access} of size 4" in said
    assert "k.cu:2" in said
    assert "thread (24,0,0)" in said


def test_the_sanitizer_sees_a_captured_wild_load(ptxstep, reproducer):
    reproducer(V1 / "out-of-bounds")
    said = run(ptxstep, under=SANITIZER)
    assert "Invalid __global__ read of size 4" in said
    assert "thread (5,0,0)" in said


def test_it_runs_under_the_profiler(ptxstep, program, reproducer):
    profiler = ["ncu", "--clock-control", "none", "--section", "LaunchStats"]
    reproducer(V1 / "pointers")
    # Other tests debug and fault on the same GPU meanwhile, which can upset the profiler.
    for _ in range(3):
        said = run(ptxstep, under=profiler)
        if "==ERROR==" not in said:
            break
    else:
        ordinary = run(ptxstep, under=profiler, program=ptxstep.folder / program("pointers"))
        if "==ERROR==" in ordinary:
            pytest.skip(f"ncu cannot profile an ordinary program here either: {ordinary[:600]}")
    assert said.count("the same outputs") == 2
    assert "Grid Size" in said


def test_the_debugger_stops_in_the_kernel(ptxstep, reproducer):
    reproducer(V1 / "stpmv-run")
    commands = [
        "set cuda break_on_launch application",
        "directory code/0-source",
        "run",
        "continue",
    ]
    options = [word for command in commands for word in ("-ex", command)]
    said = run(ptxstep, under=["cuda-gdb", "-batch", *options, "--args"])
    assert "CUDA kernel" in said
    assert "stpmv.cu:" in said
    assert "the same outputs" in said
