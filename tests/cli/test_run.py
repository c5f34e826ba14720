import numpy as np
import pytest
from support.product import EXAMPLES, assert_has, buffers

SCALE = """struct Range { int first; float* data; };
__global__ void scale(float* x, float alpha, int n) {
  if (threadIdx.x < n) x[threadIdx.x] *= alpha;
}
__global__ void __launch_bounds__(32) in_struct(Range range) { range.data[range.first] = 1; }
"""
X = {"x": {"type": "f32", "values": [1, 2, 3, 4]}}


def scale_spec(ptxstep, args, kernel="scale", block=8):
    return ptxstep.spec(SCALE, kernel=kernel, block=[block], buffers=X, args=args)


def test_the_form_with_no_spec(ptxstep):
    ptxstep.write("k.cu", SCALE)
    ptxstep.write("in.npy", np.arange(4, dtype=np.float32))
    flags = ["--kernel", "scale", "--grid", 1, "--block", 8]
    out = ptxstep.outputs(
        "run", "k.cu", *flags, "--arg", "x=in.npy", "--arg", "f32:-2", "--arg", "i32:3"
    )
    assert list(out["x"]) == [0, -2, -4, 3]


@pytest.mark.parametrize(
    ("args", "parts"),
    [
        ([*buffers("x"), {"f64": 2}, {"i32": 4}], ["parameter 1 (float alpha)", "4 bytes", "f64"]),
        ([*buffers("x"), {"i32": 2}, {"i32": 4}], ["parameter 1 (float alpha)", "f32, not i32"]),
        ([*buffers("x"), {"f32": 2}, {"f32": 4}], ["parameter 2 (int n)", "i32, not f32"]),
        ([{"f64": 1}, {"f32": 2}, {"i32": 4}], ["parameter 0 (float* x)", "a pointer"]),
        ([*buffers("x"), {"f32": 2}], ["3 arguments", "int n", "2 are given"]),
    ],
)
def test_wrong_arguments_are_refused_before_anything_runs(ptxstep, args, parts):
    message = ptxstep.error("run", scale_spec(ptxstep, args), "-o", "s")
    assert [part for part in ["k.json:1:", *parts] if part not in message] == [], message
    assert not (ptxstep.folder / "s").exists()


def test_a_struct_in_the_wrong_order_and_a_block_beyond_the_bounds_are_refused(ptxstep):
    swapped = [{"struct": [*buffers("x"), {"name": "first", "i32": 0}]}]
    assert "a pointer at byte 8" in ptxstep.error("run", scale_spec(ptxstep, swapped, "in_struct"))
    right = [{"struct": [{"i32": 0}, *buffers("x")]}]
    assert "launch bounds" in ptxstep.error("run", scale_spec(ptxstep, right, "in_struct", 64))


def test_an_overrun_names_its_line_thread_and_element(ptxstep):
    spec = scale_spec(ptxstep, [*buffers("x"), {"f32": 2}, {"i32": 8}])
    report = ptxstep.json("run", spec, "-o", "s", status=1)
    assert (report["status"], len(report["findings"])) == ("fault", 1)
    place = {
        "file": "k.cu",
        "line": 3,
        "block": [0, 0, 0],
        "thread": [4, 0, 0],
        "buffer": "x",
        "index": 4,
    }
    finding = report["findings"][0]
    assert_has(finding, kind="out-of-bounds", launch=0, kernel="scale", **place)
    ptx = ptxstep("show", "s", "--code", "ptx").stdout.splitlines()
    assert "ld.global" in ptx[finding["ptx_line"] - 1]
    assert_has(ptxstep.finding("replay", "s"), kind="out-of-bounds", **place)


def test_an_index_before_the_buffer_is_negative(ptxstep):
    spec = scale_spec(ptxstep, [{"struct": [{"i32": -3}, *buffers("x")]}], "in_struct")
    assert_has(ptxstep.finding("run", spec), kind="out-of-bounds", buffer="x", index=-3)


def test_an_endless_kernel_is_a_hang(ptxstep):
    source = "__global__ void k(volatile float* x) { while (*x > 0) {} }"
    spec = ptxstep.spec(source, kernel="k", buffers=X, args=buffers("x"))
    assert ptxstep.finding("run", spec, "--timeout", 0.2)["kind"] == "hang"


def test_an_instruction_that_the_cpu_lacks_is_refused_with_its_line(ptxstep):
    ptxstep.write(
        "k.ptx", ".version 8.0\n.target sm_90\n.address_size 64\n.entry k() {\n frob.x;\n}\n"
    )
    report = ptxstep.json("run", "k.ptx", "--grid", 1, "--block", 1, status=2)
    assert report["status"] == "error"
    assert "frob" in report["message"]
    assert "k.ptx:5" in report["message"]


def test_repeats_start_from_the_same_inputs(ptxstep):
    spec = scale_spec(ptxstep, [*buffers("x"), {"f32": 2}, {"i32": 4}])
    report = ptxstep.json("run", spec, "--repeat", 3, "--save", ".")
    assert (report["device"], len(report["launches"][0]["milliseconds"])) == ("cpu", 3)
    assert list(np.load(ptxstep.folder / "x.npy")) == [2, 4, 6, 8]


def test_variables_start_initialised_and_last_between_launches(ptxstep):
    source = """__constant__ int step = 3; __device__ int total = 10; __device__ int* at = &total;
    __global__ void k() { *at += step; }"""
    spec = ptxstep.spec(source, launches=[{"kernel": "k", "grid": 1, "block": 1}] * 2)
    assert list(ptxstep.outputs("run", spec, "-o", "s")["total"]) == [16]
    ptxstep("replay", "s", "--launch", 1)


def test_an_impossible_view_in_a_spec_is_refused_at_its_place(ptxstep):
    declared = {"x": X["x"] | {"view": "f32[2x2,ld=1]"}}
    message = ptxstep.error("run", ptxstep.spec(SCALE, kernel="scale", buffers=declared, args=[]))
    assert "k.json:1:" in message
    assert "ld=1 is below the row count" in message


@pytest.mark.parametrize(
    ("words", "part"),
    [
        (["run", "absent.json"], "absent.json"),
        (["run", "k.json", "--devise", "cpu"], "did you mean '--device'"),
        (
            ["run", EXAMPLES / "spmv/csr.json", "--device", "tpu"],
            "expected auto, cpu, gpu or gpu:N",
        ),
        (["run", "k.json", "--repeat", "0"], "--repeat 0"),
        (["run", "k.json", "--grid", "2"], "is a spec"),
        (["diff", "a"], "usage: ptxstep diff"),
        (["diff", "a", "b", "--rtol", "-1"], "--rtol -1"),
        (["replay", "a", "--launch", "3-1"], "--launch 3-1"),
        (["rerun"], "no command 'rerun'"),
        (["capture", "--kernel", "(", "--", "true"], "not a regular expression"),
        (["capture", "--", "./absent"], "./absent: cannot run it"),
    ],
)
def test_bad_usage_is_refused(ptxstep, words, part):
    assert part in ptxstep.error(*words)


def test_capture_leaves_a_programs_output_and_status_alone(ptxstep):
    result = ptxstep("capture", "--", "sh", "-c", "echo --json; exit 7", status=7)
    assert result.stdout == "--json\n"
    assert "nothing was recorded" in result.stderr
    ptxstep("capture", "--", "sh", "-c", "kill -TERM $$", status=-15)
    assert ptxstep.json("capture", "--", "echo", "hello")["exit_status"] == 0
