import numpy as np
import pytest
from support.nvcc import nvcc
from support.product import EXAMPLES, FIXTURES, assert_has, buffers, verdicts

pytestmark = pytest.mark.gpu

STORE = 'extern "C" __global__ void store(int* out, long long at) { out[at] = 42; }'


def store_flags(at=0):
    return ["--grid", 1, "--block", 1, "--arg", "out=i32[4]:0", "--arg", f"i64:{at}"]


@pytest.mark.parametrize(
    "spec", ["stpmv/stpmv.json", "spmv/csr.json", "spmv/ell.json", "pipeline/pipeline.json"]
)
def test_the_gpu_and_the_cpu_agree_on_the_examples(ptxstep, spec):
    assert ptxstep.json("run", EXAMPLES / spec, "-o", "gpu")["device"] == "gpu"
    ptxstep("run", EXAMPLES / spec, "-o", "cpu", "--device", "cpu")
    assert set(verdicts(ptxstep.json("diff", "gpu", "cpu"))) == {"same"}
    ptxstep("replay", "cpu", "--chain")
    ptxstep("replay", "gpu", "--device", "cpu")


@pytest.mark.parametrize("name", ["stpmv", "stpmv-run", "pipeline", "pointers", "variables"])
def test_snapshots_from_an_h100_replay_bit_for_bit(ptxstep, name):
    assert set(verdicts(ptxstep.json("replay", FIXTURES / "v1" / name))) == {"same"}


@pytest.mark.parametrize(
    ("form", "architecture"), [("ptx", "compute_75"), ("cubin", "native"), ("fatbin", "all-major")]
)
def test_compiled_code_runs_as_it_is(ptxstep, form, architecture):
    source = ptxstep.folder / ptxstep.write("k.cu", STORE)
    nvcc(source, f"-{form}", f"-arch={architecture}", "-o", ptxstep.folder / f"k.{form}")
    assert list(ptxstep.outputs("run", f"k.{form}", *store_flags(2), "-o", "s")["out"]) == [
        0,
        0,
        42,
        0,
    ]
    assert "binary" in ptxstep.json("show", "s")["launches"][0]["code"]["forms"]
    ptxstep("replay", "s")


def test_a_binary_for_another_gpu_falls_back_to_its_ptx_and_says_so(ptxstep):
    ptxstep.write("k.cu", STORE)
    ptxstep("run", "k.cu", *store_flags(), "--option=-arch=sm_75", "--device", "cpu", "-o", "s")
    report = ptxstep.json("replay", "s")
    on_that_gpu = report["device_info"]["architecture"] == 75
    assert on_that_gpu or any("its PTX was compiled instead" in note for note in report["notes"])


def test_ptx_that_is_too_new_is_refused_with_both_versions(ptxstep):
    ptxstep.write("k.ptx", ".version 19.9\n.target sm_75\n.address_size 64\n.entry k() { ret; }\n")
    driver = ptxstep.json("doctor")["parts"][0]["detail"]
    message = ptxstep.error("run", "k.ptx", "--grid", 1, "--block", 1)
    assert "PTX 19.9" in message
    assert driver[driver.index("PTX up to") :] in message


def test_ptx_that_the_driver_rejects_is_refused_with_its_line(ptxstep):
    ptxstep.write(
        "k.ptx", ".version 7.0\n.target sm_75\n.address_size 64\n.entry k() {\n frob;\n}\n"
    )
    message = ptxstep.error("run", "k.ptx", "--grid", 1, "--block", 1)
    assert "k.ptx" in message
    assert "line 5" in message


def test_a_fault_is_a_finding(ptxstep):
    ptxstep.write("k.cu", STORE)
    finding = ptxstep.finding("run", "k.cu", *store_flags(1 << 22))
    assert_has(finding, kind="out-of-bounds", launch=0, kernel="store")


def test_an_overrun_that_does_not_fault_is_a_finding(ptxstep):
    ptxstep.write("k.cu", STORE)
    finding = ptxstep.finding("run", "k.cu", *store_flags(4))
    assert_has(finding, kind="out-of-bounds", buffer="out", index=4)


def test_an_assert_gives_its_line_and_first_thread(ptxstep):
    source = "#include <cassert>\n__global__ void k() {\n  assert(threadIdx.x < 40);\n}"
    finding = ptxstep.finding("run", ptxstep.spec(source, kernel="k", block=[64], args=[]))
    assert_has(finding, kind="assert", file="k.cu", line=3, thread=[40, 0, 0], count=24)


def test_a_kernel_that_outlasts_the_timeout_is_a_hang(ptxstep):
    source = "__global__ void k() { for (auto t = clock64(); clock64() - t < 5000000000;) {} }"
    spec = ptxstep.spec(source, kernel="k", args=[])
    assert ptxstep.finding("run", spec, "--timeout", 0.3)["kind"] == "hang"


def test_printf_stays_out_of_the_json(ptxstep):
    spec = ptxstep.spec('__global__ void k() { printf("%d!\\n", 7); }', kernel="k", args=[])
    assert ptxstep.json("run", spec)["launches"][0]["printed"] == "7!\n"


def test_repeats_start_from_the_same_inputs_and_are_timed(ptxstep):
    count = 3_000_001
    spec = ptxstep.spec(
        f"__global__ void k(int* x) {{ for (int i = 0; i < {count}; i += 50000) x[i] += i; }}",
        kernel="k",
        buffers={"x": {"type": "i32", "count": count, "fill": 1}},
        args=buffers("x"),
    )
    launch = ptxstep.json("run", spec, "--repeat", 5, "--save", ".")["launches"][0]
    assert len(launch["milliseconds"]) == 5
    assert all(0 < time < 1000 for time in launch["milliseconds"])
    assert "notes" not in launch
    index = np.arange(count)
    assert np.array_equal(np.load(ptxstep.folder / "x.npy"), 1 + index * (index % 50000 == 0))


def test_variables_keep_their_values_between_launches(ptxstep):
    launch = {"kernel": "k", "grid": [1], "block": [1], "args": buffers("out")}
    spec = ptxstep.spec(
        "__device__ int n = 5; __device__ int* p = &n;"
        "__global__ void k(int* out) { *out = ++*p + n; }",
        buffers={"out": {"type": "i32", "count": 1}},
        launches=[launch, launch],
    )
    assert list(ptxstep.outputs("run", spec, "-o", "s")["out"]) == [14]
    ptxstep("replay", "s", "--launch", 1)
    ptxstep("replay", "s", "--device", "cpu")


def test_too_much_shared_memory_and_a_missing_gpu_are_refused(ptxstep):
    ptxstep.write("k.cu", STORE)
    assert "shared memory" in ptxstep.error("run", "k.cu", *store_flags(), "--shared-bytes", 900000)
    assert "no gpu:99" in ptxstep.error("run", "k.cu", *store_flags(), "--device", "gpu:99")


def test_doctor_finds_that_the_parts_fit(ptxstep):
    parts = {part["part"]: part for part in ptxstep.json("doctor")["parts"]}
    assert "right answer on gpu" in parts["test launch"]["detail"]
