"""Colour and progress, on a terminal and off one."""

import os
import pty
import re
import subprocess

import pytest
from support.product import BINARY, FIXTURES, buffers

DIFF = ["diff", FIXTURES / "v1/pipeline", FIXTURES / "v1/pipeline-mended"]
ESCAPE = re.compile(r"\x1b\[[0-9;]*[mK]")


def on_terminal(ptxstep, stream, *words, **environment):
    """What a command shows when one stream is a terminal, and what it writes to the other."""
    ours, theirs = pty.openpty()
    inherited = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    process = subprocess.Popen(
        [BINARY, *words],
        cwd=ptxstep.folder,
        env=inherited | ptxstep.environment | {"TERM": "xterm"} | environment,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: theirs},
    )
    os.close(theirs)
    shown = b""
    try:
        while more := os.read(ours, 4096):
            shown += more
    except OSError:  # Linux ends a terminal's output with EIO.
        pass
    os.close(ours)
    output, errors = process.communicate()
    return shown.decode().replace("\r\n", "\n"), (output or errors or b"").decode()


def test_colour_adds_nothing_to_the_words(ptxstep):
    plain = ptxstep(*DIFF, status=1).stdout
    shown, _ = on_terminal(ptxstep, "stdout", *DIFF)
    assert "\x1b" not in plain
    assert "\x1b[1;31mdiffers:\x1b[0m" in shown
    assert ESCAPE.sub("", shown) == plain


@pytest.mark.parametrize(
    ("words", "environment"), [([], {"NO_COLOR": "1"}), ([], {"TERM": "dumb"}), (["--json"], {})]
)
def test_no_colour_where_it_is_not_wanted(ptxstep, words, environment):
    shown, _ = on_terminal(ptxstep, "stdout", *DIFF, *words, **environment)
    assert "differs" in shown
    assert "\x1b" not in shown


def test_each_stream_is_judged_by_itself(ptxstep):
    shown, output = on_terminal(ptxstep, "stderr", *DIFF)
    assert (shown, "\x1b" in output) == ("", False)
    shown, _ = on_terminal(ptxstep, "stderr", "show", "absent")
    assert shown.startswith("\x1b[1;31mptxstep:\x1b[0m absent")


def test_a_kernel_cannot_print_a_green_verdict(ptxstep):
    spec = ptxstep.spec(r'__global__ void k() { printf("ok: all well\n"); }', kernel="k", args=[])
    shown, _ = on_terminal(ptxstep, "stdout", "run", spec, "--device", "cpu")
    assert shown.startswith("ok: all well\n")
    assert shown.count("\x1b[1;32m") == 1


def test_long_work_shows_progress_and_then_erases_it(ptxstep):
    spec = ptxstep.spec(
        "__global__ void k(unsigned long long* n) { while (atomicAdd(n, 1) != ~0ull) {} }",
        kernel="k",
        buffers={"n": {"type": "u64", "count": 1, "fill": 0}},
        args=buffers("n"),
    )
    words = ["run", spec, "--device", "cpu", "--timeout", "1.6", "--json"]
    shown, output = on_terminal(ptxstep, "stderr", *words)
    assert re.search(r"\rrunning: running on the CPU \(\d+ s\)", shown)
    assert shown.endswith("\r\x1b[K")
    assert "\n" not in shown
    assert output.startswith("{")


def test_a_flood_of_printf_does_not_bury_a_finding(ptxstep):
    spec = ptxstep.spec(
        r'__global__ void k(int* x) { printf("thread %d\n", threadIdx.x); x[threadIdx.x] = N; }',
        kernel="k",
        block=[500],
        buffers={"x": {"type": "i32", "count": 500}},
        args=buffers("x"),
    )
    assert ptxstep("run", spec, "-DN=1", "-o", "s").stdout.count("thread ") == 500
    report = ptxstep("replay", "s", "-DN=2", status=1).stdout
    assert "9\n  | ... 480 more lines were printed; --all shows them\n  | thread 490\n" in report
    assert ptxstep("replay", "s", "-DN=2", "--all", status=1).stdout.count("thread ") == 500
