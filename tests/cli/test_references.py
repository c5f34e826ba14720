"""Buffers against reference arrays, and specs in place of snapshots."""

import numpy as np
import pytest
from support.product import assert_has, buffers, verdicts

SOURCE = """__global__ void k(float* y, const float* x, float* z) {
  y[threadIdx.x] = FACTOR * x[threadIdx.x];
  z[0] = OTHER;
}
"""
X = np.array([1, 2, 3, np.nan, 5, 6], np.float32)


def spec(ptxstep, name="k", factor=2, launches=1, **y):
    contents = {
        "y": {"type": "f32", "count": 6} | y,
        "x": {"file": ptxstep.write("x.npy", X)},
        "z": {"type": "f32", "count": 1},
    }
    launch = {"grid": 1, "block": 6, "args": buffers("y", "x", "z")}
    defines = {"FACTOR": factor, "OTHER": 1}
    fields = {"buffers": contents, "defines": defines, "launches": [launch] * launches}
    return ptxstep.write(f"{name}.json", {"source": ptxstep.write("k.cu", SOURCE)} | fields)


@pytest.mark.parametrize("words", ["diff s", "replay s --expect", "run k.json --expect"])
def test_each_command_gives_diffs_figures_and_tolerances(ptxstep, words):
    ptxstep("run", spec(ptxstep), "-o", "s")
    close = 2 * X
    close[2] = np.nextafter(close[2], np.float32(7))
    right, wrong = (
        [*words.split(), "y=" + ptxstep.write(name, values)]
        for name, values in (("right.npy", 2 * X), ("close.npy", close))
    )
    assert verdicts(ptxstep.json(*right)) == ["same"]
    report = ptxstep.json(*wrong, status=1)
    assert_has(report["findings"][0], kind="difference", cause="reference", buffer="y", index=2)
    assert_has(report["launches"][0]["buffers"][0], reference="close.npy", count=1, max_ulp=1)
    assert "y is not what its reference holds" in ptxstep(*wrong, "--html=p.html", status=1).stdout
    assert verdicts(ptxstep.json(*wrong, "--ulp", 1)) == ["within-tolerance"]


@pytest.mark.parametrize("command", ["run", "replay"])
def test_a_reference_is_compared_before_it_is_saved_over(ptxstep, command):
    ptxstep("run", spec(ptxstep, factor=3), "--save", "out")
    words = ["--expect", "y=out/y.npy", "--save", "out", "--force"]
    assert ptxstep.finding(command, spec(ptxstep), *words)["cause"] == "reference"


def test_the_reference_is_read_by_value_and_through_the_view(ptxstep):
    ptxstep("run", spec(ptxstep, view="f32[2x3,ld=2]"), "-o", "s")
    matrix = (2 * X).reshape(3, 2).T.astype(np.float64) + 1e-12
    ptxstep("diff", "s", "y=" + ptxstep.write("y.npy", matrix), "x=x.npy")
    ptxstep("diff", "s", "y=" + ptxstep.write("y.npy", 2 * X))
    matrix[0, 2] = 0
    assert_has(ptxstep.finding("diff", "s", "y=" + ptxstep.write("y.npy", matrix)), row=0, column=2)
    ptxstep("diff", "s", "arg1=" + ptxstep.write("x3.npy", np.arange(1, 4)), "--as", "arg1=f32[3]")


@pytest.mark.parametrize(
    ("name", "array", "part"),
    [
        ("y", np.zeros(5), "its array is 5, but y is f32"),
        ("y", np.zeros((3, 2)), "its array is 3x2, but y is f32[2x3]"),
        ("y", np.zeros(6, complex), "it holds c128"),
        ("w", np.zeros(6), "no buffer 'w'"),
    ],
)
def test_a_reference_that_does_not_suit_is_refused_before_the_run(ptxstep, name, array, part):
    reference = f"{name}={ptxstep.write('r.npy', array)}"
    run = ["run", spec(ptxstep, view="f32[2x3]"), "-o", "s"]
    assert part in ptxstep.error(*run, "--expect", reference)
    ptxstep(*run)
    assert part in ptxstep.error("diff", "s", reference)


def test_in_a_replay_it_takes_the_recordings_place_for_its_buffer_alone(ptxstep):
    ptxstep("run", spec(ptxstep, factor=3), "-o", "s")
    replay = ["replay", "s", "--expect", "y=" + ptxstep.write("y.npy", 2 * X)]
    assert ptxstep.finding(*replay)["cause"] == "reference"
    ptxstep(*replay, "-D", "FACTOR=2")
    assert_has(ptxstep.finding(*replay, "-D", "FACTOR=2", "-D", "OTHER=2"), buffer="z")


def test_a_result_that_is_not_all_there_is_never_called_right(ptxstep):
    reference = "y=" + ptxstep.write("y.npy", 2 * X)
    run = ["run", spec(ptxstep), "--expect", reference]
    assert "only some blocks ran" in ptxstep.error(*run, "--only-block", 0)
    ptxstep(*run, "-D", "OTHER=z[9999]", "-o", "s", status=1)
    assert ptxstep.finding("diff", "s", reference)["kind"] == "out-of-bounds"


def test_step_sweep_debug_and_replay_take_a_spec(ptxstep):
    two, five = spec(ptxstep, "two"), spec(ptxstep, "five", factor=5, launches=2)
    before = set(ptxstep.folder.iterdir())
    ptxstep("step", two, "--device", "cpu")
    stepped = ptxstep.json("step", two, five, "--device", "cpu", "--launch", 0, status=1)
    assert_has(stepped["findings"][0], kind="divergence", file="k.cu", line=2)
    assert ptxstep.json("sweep", two, "--device", "cpu")["status"] == "ok"
    assert ptxstep.finding("replay", two, "-D", "FACTOR=5")["cause"] == "code"
    assert ptxstep("debug", five, "--launch", 1, "-batch", "-ex", "p y[1]").stdout.endswith("10\n")
    assert set(ptxstep.folder.iterdir()) == before
    assert "ptxstep run SPEC -o SNAP" in ptxstep.error("show", two)


def test_debug_does_not_wait_for_a_specs_launch_to_end(ptxstep):
    source = "__global__ void k(volatile int* x) { while (*x == 7) {} }"
    endless = ptxstep.spec(source, args=[{"name": "x", "buffer": {"type": "i32", "values": [7]}}])
    assert ptxstep("debug", endless, "-batch", "-ex", "print x[0]").stdout.endswith("= 7\n")
