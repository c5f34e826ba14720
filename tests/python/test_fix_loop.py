"""`--with FILE.py` compiles a recorded Triton launch again from an edited file."""

import numpy as np
import pytest
from safetensors.numpy import save_file
from support.product import FIXTURES

RECORDED = FIXTURES / "pytorch/overrun"
BROKEN = (FIXTURES / "pytorch/overrun.py").read_text()
MENDED = BROKEN.replace("other=1))", "other=1), mask=i < n)")


def replay(command, text, *words, status=0):
    words = ["replay", RECORDED, "--check", "--with", command.write("edited.py", text), *words]
    result = command(*words, status=status)
    return result.stdout + result.stderr


def test_the_status_is_0_once_the_finding_is_gone(command):
    assert "edited.py:11" in replay(command, BROKEN, status=1)
    assert "compiled double for sm_90 with" in replay(command, MENDED)


def test_the_warps_may_change(command):
    edited = MENDED.replace("block=128", "block=128, num_warps=1")
    assert "num_warps=1 (it was 4)" in replay(command, edited, "-o", "new")
    assert "(32,1,1)" in command("show", "new").stdout


def test_a_changed_block_size_needs_a_grid(command):
    edited = MENDED.replace("block=128", "block=256")
    assert "--grid" in replay(command, edited, status=2)
    wanted = ["--expect", "y_ptr=" + command.write("y.npy", np.full((10, 100), 2, np.float32))]
    assert "block=256 (it was 128)" in replay(command, edited, "--grid", 4, *wanted)
    assert "y_ptr[7, 68]" in replay(command, edited, "--grid", 3, *wanted, status=1)


def test_a_reference_takes_the_recordings_place(command):
    tripled = MENDED.replace("2 * tl.load", "3 * tl.load")
    wanted = np.full((10, 100), 3, np.float32)
    save_file({"y_ptr": wanted}, command.folder / "right.safetensors")
    replay(command, tripled, "--expect", "right.safetensors")
    assert "y_ptr[0, 0]" in replay(
        command, MENDED, "--expect", f"y_ptr={command.write('right.npy', wanted)}", status=1
    )


def test_step_names_the_edit(command):
    edited = command.write("edited.py", BROKEN.replace("2 * tl.load", "3 * tl.load"))
    finding = command.finding("step", RECORDED, "--with", edited)
    assert finding["line"] == 11


def test_sweep_takes_the_file(command):
    words = ["sweep", RECORDED, "--with"]
    assert "out-of-bounds" in command(*words, command.write("a.py", BROKEN), status=1).stdout
    # Without a GPU, the new binary cannot be judged.
    printed = command(*words, command.write("b.py", MENDED), status=(0, 2)).stdout
    assert "compiled double" in printed
    assert "out-of-bounds" not in printed


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (MENDED.replace("def double(", "def double(("), "line 9"),
        (MENDED.replace("tl.program_id", "tl.program"), "program"),
        (MENDED.replace("double", "triple"), "none of the Triton kernels"),
        (MENDED.replace("n, block:", "n, scale, block:"), "-D scale=VALUE"),
    ],
    ids=["syntax", "compiler", "renamed", "new parameter"],
)
def test_what_cannot_be_compiled_is_refused(command, text, words):
    message = replay(command, text, status=2)
    assert "edited.py" in message
    assert words in message


def test_the_files_own_work_is_not_run(command):
    tuned = """
import argparse
BLOCK = argparse.ArgumentParser().parse_args().__dict__.get("block", 128)
configs = []
for i in (2, 4):
    configs.append(triton.Config({"block": BLOCK}, num_warps=i))
@triton.autotune(configs, key=[])
@triton.jit"""
    training = "for i in range(3):\n    open('checkpoint', 'w').close()\n"
    replay(command, MENDED.replace("@triton.jit", tuned).replace(", block=128", "") + training)
    assert not (command.folder / "checkpoint").exists()


def test_an_edit_of_the_launch_that_cannot_be_followed_is_noted(command):
    printed = replay(command, MENDED.replace("double[(8,)](x, y", "double[(7,)](y, x"))
    assert "not the file's (7,)" in printed
    assert "x_ptr is the recorded tensor, though the file passes" in printed


TESTS_WITH_KERNELS_OF_ONE_NAME = "import numpy, triton, triton.language as tl\n" + "".join(
    f"""
def test_{name}():
    @triton.jit
    def kernel(out):
        tl.store(out + tl.arange(0, 32), 1, mask=tl.arange(0, 32) < {limit})
    try:
        kernel[(1,)](numpy.zeros(20, "i4"))
    except Exception:
        pass
"""
    for name, limit in (("wrong", 21), ("right", 20))
)


def test_a_caught_finding_fails_its_test_and_its_own_kernel_is_compiled(command, run_suite):
    suite = command.write("test_both.py", TESTS_WITH_KERNELS_OF_ONE_NAME)
    assert "1 failed, 1 passed" in run_suite(status=1)
    snapshot = "ptxstep-snapshots/test_both-test_wrong.snap"
    assert command.finding("replay", snapshot, "--check", "--with", suite)["line"] == 6


TEST_THAT_PASSES_A_FUNCTION = """import numpy, triton, triton.language as tl

@triton.jit
def beyond(i):
    return i + 1

@triton.jit
def within(i):
    return i

@triton.jit
def kernel(out, PLACE: tl.constexpr):
    tl.store(out + PLACE(tl.arange(0, 32)), 1)

def test_it():
    kernel[(1,)](numpy.zeros(32, "i4"), beyond)
"""


def test_a_function_that_was_passed_comes_from_the_edited_file(command, run_suite):
    text = TEST_THAT_PASSES_A_FUNCTION
    suite = command.write("test_passing.py", text)
    run_suite(status=1)
    words = ["replay", "ptxstep-snapshots/test_passing-test_it.snap", "--check", "--with"]
    assert command.finding(*words, suite)["kind"] == "out-of-bounds"
    command(*words, command.write("mended.py", text.replace("i + 1", "31 - i")))
    command(*words, suite, "-D", "PLACE=within")
    assert "neither defines nor imports" in command.error(*words, suite, "-D", "PLACE=numpy")


def test_a_function_of_another_module_is_not_taken_for_the_files_own(command, run_suite):
    text = TEST_THAT_PASSES_A_FUNCTION
    command.write("places.py", text)
    harmless = text.replace("i + 1", "i").replace('"i4"), beyond', '"i4"), places.beyond')
    suite = command.write("test_passing.py", "import places\n" + harmless)
    run_suite(status=1)
    words = ["replay", "ptxstep-snapshots/test_passing-test_it.snap", "--check", "--with", suite]
    assert command.finding(*words)["kind"] == "out-of-bounds"
    for other in ("beyond", "places.within", "tl.abs"):
        command(*words, "-D", f"PLACE={other}")
