import numpy as np
import pytest
from support.product import EXAMPLES, assert_has, buffers, verdicts

PIPELINE = EXAMPLES / "pipeline/pipeline.json"
COUNTING = range(12)
AXPY = """__global__ void axpy(float* y, const float* x, float a) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = a * x[i] + OFFSET;
}
__global__ void idle() {}
"""


def record(ptxstep, name, x=COUNTING, a=1, block=12, offset=0, y=None, before=(), source=AXPY):
    axpy = {"kernel": "axpy", "grid": 1, "block": block, "args": [*buffers("y", "x"), {"f32": a}]}
    ptxstep.write(f"{name}.npy", np.array(x, np.float32))
    declared = {
        "x": {"file": f"{name}.npy"},
        "y": {"type": "f32", "count": 12, "fill": 0} | (y or {}),
    }
    spec = ptxstep.spec(
        source, defines={"OFFSET": offset}, buffers=declared, launches=[*before, axpy]
    )
    ptxstep("run", spec, "-o", name)
    return name


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("change", "cause", "detail", "index"),
    [
        ({"offset": 1}, "code", "OFFSET is 0 and 1", 0),
        ({"block": 10}, "shape", "block (12,1,1) and (10,1,1)", 10),
        ({"a": 2}, "parameters", "a is 1 and 2", 1),
        ({"x": [0, 1, 2, 9, *range(4, 12)]}, "inputs", "x[3] is 3 and 9", 3),
        # What a kernel only writes to cannot be why its result differs.
        ({"a": 2, "y": {"fill": 5}}, "parameters", "a is 1 and 2", 1),
        # Nor can a comment, or another kernel.
        (
            {"a": 2, "source": "__global__ void other() {} // x\n" + AXPY},
            "parameters",
            "a is 1 and 2",
            1,
        ),
    ],
)
def test_the_cause_of_a_difference_is_named(ptxstep, change, cause, detail, index):
    report = ptxstep.json("diff", record(ptxstep, "a"), record(ptxstep, "b", **change), status=1)
    assert report["status"] == "differs"
    assert_has(
        report["findings"][0], kind="difference", launch=0, buffer="y", index=index, cause=cause
    )
    assert report["launches"][0]["already_differed"] == [{"what": cause, "detail": detail}]


def test_the_figures_are_numpys(ptxstep):
    a = np.array([1, 2, -8, 4, 0.5, 6, 7, 8, 9, 10, 11, 12], np.float32)
    b = a.copy()
    b[[2, 4]] = [-20, np.nextafter(np.float32(0.5), 1)]
    report = ptxstep.json("diff", record(ptxstep, "a", a), record(ptxstep, "b", b), status=1)
    (figures,) = [each for each in report["launches"][0]["buffers"] if each["buffer"] == "y"]
    ulps = np.abs(a.view(np.int32).astype(int) - b.view(np.int32))
    assert_has(
        figures, count=2, max_absolute=12, max_relative=1.5, max_ulp=ulps.max(), norms=[12, 20]
    )
    assert_has(figures, norm_of_difference=12, nans=[0, 0], infinities=[0, 0])
    assert_has(figures["first"], index=2, values=["-8", "-20"])


@pytest.mark.parametrize(
    ("flags", "status"),
    [([], 1), (["--ulp", 1], 1), (["--ulp", 2], 0), (["--rtol", 1e-6], 0), (["--atol", 1e-9], 1)],
)
def test_tolerances(ptxstep, flags, status):
    two_ulps_up = 1 + 2 * float(np.finfo(np.float32).eps)
    ptxstep(
        "diff",
        record(ptxstep, "a", [1] * 12),
        record(ptxstep, "b", [1] * 12, two_ulps_up),
        *flags,
        status=status,
    )


def test_a_view_gives_coordinates(ptxstep):
    record(ptxstep, "a")
    record(ptxstep, "b", [0, 1, 2, 3, 4, 5, -1, 7, 8, 9, 10, 11])
    assert_has(ptxstep.finding("diff", "a", "b", "--as", "f32[4x3]"), index=6, row=2, column=0)
    assert_has(
        ptxstep.finding("diff", "a", "b", "--as", "y=f32[3x3,ld=4]"), index=6, row=2, column=1
    )
    assert_has(ptxstep.finding("diff", "a", "b", "--as", "y=f32[2x3,ld=4]"), index=6, row=None)
    assert "no buffer 'z'" in ptxstep.error("diff", "a", "b", "--as", "z=f32")
    assert "f32[40x3]" in ptxstep.error("diff", "a", "b", "--as", "f32[40x3]")


def test_an_extra_launch_is_reported_and_blamed_for_nothing(ptxstep):
    idle = {"kernel": "idle", "grid": 1, "block": 1}
    record(ptxstep, "a")
    report = ptxstep.json("diff", "a", record(ptxstep, "b", before=[idle]), status=1)
    assert verdicts(report) == ["same"]
    assert_has(report["findings"][0], kernel="idle", cause="unmatched")
    report = ptxstep.json("diff", "a", record(ptxstep, "c", a=2, before=[idle]), status=1)
    assert [finding["cause"] for finding in report["findings"]] == ["parameters", "unmatched"]


def test_inputs_that_differ_to_no_effect_are_still_a_difference(ptxstep):
    record(ptxstep, "a", a=0)
    assert_has(
        ptxstep.finding("diff", "a", record(ptxstep, "b", [1] * 12, a=0)),
        buffer="x",
        cause="inputs",
    )


def test_replay_isolates_a_launch_and_chain_shows_the_spread(ptxstep):
    ptxstep("run", PIPELINE, "-D", "FAULT=0", "-o", "good")
    ptxstep("run", PIPELINE, "-o", "bad")
    alone = ptxstep.json("replay", "good", "-D", "FAULT=1", status=1)
    assert verdicts(alone) == ["same", "differs", "same", "same"]
    assert_has(
        alone["findings"][0], launch=1, kernel="smooth", buffer="smoothed", index=127, count=7
    )

    chained = ptxstep.json("replay", "good", "-D", "FAULT=1", "--chain", "-o", "chained", status=1)
    assert [(each["launch"], each["cause"]) for each in chained["findings"]] == [
        (1, "code"),
        (2, "inputs"),
        (3, "inputs"),
    ]
    ptxstep("diff", "chained", "bad")
    ptxstep("replay", "good", "-D", "FAULT=1", "--launch", "2-3", "--chain")
    assert "no launch 4" in ptxstep.error("replay", "good", "--launch", 4)


@pytest.mark.heavy
def test_one_fault_takes_a_few_lines_however_far_it_spreads(ptxstep):
    step = {"kernel": "axpy", "grid": 1, "block": 12, "args": [*buffers("x", "x"), {"f32": 1}]}
    record(ptxstep, "a", before=[step] * 300)
    record(ptxstep, "b", before=[step] * 300, offset=1)
    assert len(ptxstep("diff", "a", "b", status=1).stdout.splitlines()) < 25


def test_with_proves_a_fix(ptxstep):
    source = (
        "template <int N> __global__ void k(float* x) { if (threadIdx.x %s N) x[threadIdx.x] = 1; }"
    )
    declared = {"x": {"type": "f32", "count": 4}}
    spec = ptxstep.spec(
        source % "<=", kernel="k<4>", block=[8], buffers=declared, args=buffers("x")
    )
    ptxstep("run", spec, "-o", "s", status=1)
    assert verdicts(
        ptxstep.json("replay", "s", "--with", ptxstep.write("fixed.cu", source % "<"))
    ) == ["fixed"]
    ptxstep.write("other.cu", "__global__ void j(float*) {}")
    assert "j(float*)" in ptxstep.error("replay", "s", "--with", "other.cu")
    ptxstep.write("wider.cu", "template <int N> __global__ void k(float*, int) {}")
    assert "2 parameters" in ptxstep.error("replay", "s", "--with", "wider.cu")


def test_an_option_changes_the_code(ptxstep):
    record(ptxstep, "s", x=np.linspace(0.1, 0.9, 12), a=0.3, offset="-0.1f")
    assert "--fmad=false" in ptxstep.finding("replay", "s", "--option=--fmad=false")["message"]


def test_what_only_another_kernel_uses_is_neither_code_nor_input(ptxstep):
    source = """__constant__ int table[1] = {K};
    __device__ __noinline__ int helper(int x) { return x * K; }
    __global__ void first(int* x) { *x = helper(*x) + table[0]; }
    __global__ void second(int* y) { *y += 1; }"""
    declared = {name: {"type": "i32", "values": [5]} for name in "xy"}
    launches = [
        {"kernel": kernel, "grid": 1, "block": 1, "args": buffers(name)}
        for kernel, name in [("first", "x"), ("second", "y")]
    ]
    spec = ptxstep.spec(source, defines={"K": 2}, buffers=declared, launches=launches)
    ptxstep("run", spec, "-o", "s")
    second = ptxstep.json("replay", "s", "-D", "K=3", status=1)["launches"][1]
    assert_has(second, verdict="same", already_differed=None)


def test_an_input_behind_a_stored_pointer_is_the_cause(ptxstep):
    source = """__global__ void keep(float** slot, float* x) { *slot = x; }
    __global__ void use(float** slot, float* y) { *y = **slot; }"""
    for name, value in (("a", 1), ("b", 2)):
        declared = {
            "slot": {"type": "u8", "count": 8},
            "x": {"type": "f32", "values": [value]},
            "y": {"type": "f32", "count": 1},
        }
        launches = [
            {"kernel": kernel, "grid": 1, "block": 1, "args": buffers("slot", other)}
            for kernel, other in [("keep", "x"), ("use", "y")]
        ]
        ptxstep("run", ptxstep.spec(source, buffers=declared, launches=launches), "-o", name)
    assert_has(ptxstep.finding("diff", "a", "b"), launch=1, buffer="y", cause="inputs")


def test_an_element_that_nobody_wrote_is_not_the_launchs_doing(ptxstep):
    record(ptxstep, "a", [1] * 12, block=1)
    record(ptxstep, "b", [1] * 12, block=1, a=1.0000001, y={"fill": 7})
    assert_has(ptxstep.finding("diff", "a", "b", "--ulp", 4), index=1, cause="inputs")


def test_with_refuses_a_variable_of_another_size(ptxstep):
    source = "__constant__ int table[%d] = {1}; __global__ void k(int* x) { *x = table[*x]; }"
    declared = {"x": {"type": "i32", "values": [0]}}
    ptxstep("run", ptxstep.spec(source % 2, buffers=declared, args=buffers("x")), "-o", "s")
    ptxstep.write("larger.cu", source % 4)
    assert "table has 16 bytes" in ptxstep.error("replay", "s", "--with", "larger.cu")


@pytest.mark.heavy
def test_a_fault_that_the_recorded_code_does_not_repeat_proves_no_fix(ptxstep):
    source = "__global__ void k(volatile int* x) { for (int i = 0; i < 3000000; ++i) *x = i; }"
    spec = ptxstep.spec(source, buffers={"x": {"type": "i32", "count": 1}}, args=buffers("x"))
    ptxstep("run", spec, "-o", "s", "--timeout", 0.001, status=1)
    said = ptxstep("replay", "s", "--with", "k.cu", status=2)
    assert "proves no fix" in said.stdout + said.stderr
