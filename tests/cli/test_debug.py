import os
import pty
import re
import select
import shutil
import signal
import stat
import subprocess
import termios

import numpy as np
import pytest
from support.product import BINARY, EXAMPLES, FIXTURES, ROOT, Product, buffers

SOURCE = """\
#define SIDE 8
__device__ int twice(int v) {
  return 2 * v + threadIdx.y;
}
__device__ __noinline__ int triangle(volatile int* n) {
  return *n * (*n + 1) / 2;
}
extern "C" __global__ void k(const int* x, int* y, int n, float scale) {
  __shared__ int tile[SIDE][SIDE];
  int i = blockIdx.x * 64 + threadIdx.y * SIDE + threadIdx.x;
  tile[threadIdx.y][threadIdx.x] = twice(x[i]);
  __syncthreads();
  int v = triangle(&tile[threadIdx.x][threadIdx.y]);
  __syncthreads();
  if (i < n) y[i] = v;
}
"""

# Thread t of block b adds t to %sum `rounds` times, and then adds that to y[0] and stores it at
# y[1 + b]. Tests name its lines by their labels, and count its instructions.
COUNTER = """\
.version 8.0
.target sm_80
.address_size 64
.visible .entry count(.param .u64 y, .param .u32 rounds) {
  .reg .b32 %t, %b, %i, %sum, %n, %old;
  .reg .b64 %y, %at;
  .reg .f32 %f;
  .reg .pred %p;
  mov.u32 %t, %tid.x;
  mov.u32 %b, %ctaid.x;
  ld.param.u64 %y, [y];
  ld.param.u32 %n, [rounds];
  mad.wide.u32 %at, %b, 4, %y;
  mov.u32 %i, 0;
  mov.u32 %sum, 0;
again:
  add.s32 %sum, %sum, %t;
  add.s32 %i, %i, 1;
  setp.lt.s32 %p, %i, %n;
  @%p bra again;
done:
  cvt.rn.f32.s32 %f, %sum;
  atom.global.add.u32 %old, [%y], %sum;
  setp.eq.s32 %p, %t, 3;
  @%p st.global.u32 [%at+4], %sum;
  ret;
}
"""


def tile(block, row, column):
    return 2 * (64 * block + 8 * row + column) + row


def result(i):
    n = tile(i // 64, i % 8, i % 64 // 8)
    return n * (n + 1) // 2


@pytest.fixture(scope="module")
def recorded(tmp_path_factory, compile_cache):
    product = Product(
        tmp_path_factory.mktemp("debug"), "cpu", {"PTXSTEP_CACHE_DIR": str(compile_cache)}
    )
    for name, length in (("s", 256), ("short", 200)):
        spec = product.spec(
            SOURCE,
            grid=[4],
            block=[8, 8],
            buffers={
                "x": {"type": "i32", "values": list(range(256)), "view": "i32[32x8]"},
                "y": {"type": "i32", "count": length, "fill": -1},
            },
            args=[*buffers("x", "y"), {"i32": 250}, {"f32": 1.5}],
        )
        product("run", spec, "-o", name, status=0 if name == "s" else 1)
    return product


def debug(product, *commands, snapshot="s", status=0):
    words = [word for command in commands for word in ("-ex", command)]
    ran = product("debug", snapshot, "-q", "-batch", *words, status=status)
    return ran.stdout + ran.stderr


def printed(text):
    return re.findall(r"^\$\d+ = (.*)$", text, re.M)


def lines(text):
    return [int(number) for number in re.findall(r"^(\d+) {2,}", text, re.M)]


def stops(text):
    return re.findall(r"reakpoint \d+, block \((\d+),0,0\) thread \((\d+),(\d+),0\)", text)


def record_counter(ptxstep, blocks, threads, rounds):
    spec = {
        "source": ptxstep.write("count.ptx", COUNTER),
        "grid": [blocks],
        "block": [threads],
        "buffers": {"y": {"type": "i32", "count": blocks + 1, "fill": 0}},
        "args": [*buffers("y"), {"i32": rounds}],
    }
    ptxstep("run", ptxstep.write("count.json", spec), "-o", "s")


def test_a_condition_picks_the_thread(recorded):
    text = debug(
        recorded,
        "b k.cu:13 if blockIdx.x == 2 && threadIdx.x == 3 && x[threadIdx.y] > 4",
        "run",
        "p tile[3][5]",
        "p y[64]",
        "p y[128]",
        "c",
    )
    assert stops(text) == [("2", "3", "5")]
    assert printed(text) == [str(tile(2, 3, 5)), str(result(64)), "-1"]
    assert text.endswith("The launch has finished.\n")


def test_breakpoints_are_counted_ignored_disabled_and_deleted(recorded):
    text = debug(recorded, "b 11", "ignore 1 3", "r", "c 2", "disable", "tb 12", "c", "info b", "c")
    assert stops(text) == [("1", "0", "4"), ("2", "0", "4"), ("2", "0", "4")]
    assert re.search(r"1 +break +n +6 +k.cu:11\n(?!2)", text)
    text = debug(recorded, "b 15", "cond 1 blockIdx.x == 3", "r", "delete 1", "c")
    assert [block for block, _, _ in stops(text)] == ["3"]
    assert stops(debug(recorded, "b twice block 1 thread 2,5", "r", "c")) == [("1", "2", "5")]


def test_steps_follow_the_thread_forwards_and_backwards(recorded):
    assert lines(debug(recorded, "start", *["next"] * 7)) == [8, 10, 11, 12, 13, 14, 15, 16]
    back = debug(recorded, "b 15", "r", "d", *["reverse-next"] * 5)
    assert lines(back) == [15, 14, 13, 12, 11, 10]
    text = debug(recorded, "until 13", "step", "bt", "finish", "reverse-step", "reverse-finish")
    assert lines(text) == [13, 6, 13, 6, 13]
    assert "#0  triangle at k.cu:6\n#1  k at k.cu:13\n" in text
    assert "#0  twice at k.cu:3 (inlined)\n#1  k at k.cu:11\n" in debug(recorded, "b 3", "r", "bt")


def test_choosing_a_thread_goes_to_it_at_the_same_place(recorded):
    text = debug(
        recorded,
        *("b 13", "r", "block 3", "p tile[1][2]", "thread 5,1", "p threadIdx.x + 10 * threadIdx.y"),
        *("cuda block (1,0,0) thread (2, 7)", "p tile[1][2]", "p y[192]", "thread 63", "p %laneid"),
    )
    assert printed(text) == [str(tile(3, 1, 2)), "15", str(tile(1, 1, 2)), "-1", "31"]
    assert stops(debug(recorded, "block 2", "thread 7,3", "b 11", "r")) == [("2", "7", "3")]


def test_info_threads_groups_those_in_one_state(recorded):
    text = debug(recorded, "b 11 thread 40", "r", "info threads")
    assert re.search(r"  threads 0-31 +at a barrier, k at k.cu:12", text)
    assert re.search(r"\* +threads 32-63 +running, k at k.cu:11", text)


EXPRESSIONS = {
    "1 + 2 * 3 << 1": "14",
    "-7 / 2": "-3",
    "-7 % 2": "-1",
    "threadIdx.x - 1": "4294967295",
    "n > 3 ? scale * 3 : 0": "4.5",
    "(int)scale + !n + ~0": "0",
    "/x scale": "0x3fc00000",
    "/u y[0]": "4294967295",
    "/d 0xffffffff": "-1",
    "/f y[0]": "nan",
    "*(x + 9) + arg0[1]": "10",
    "&x[9] - x": "9",
    "x[4]@3": "{4, 5, 6}",
    "*(unsigned char*)&y[0]": "255",
    "isnan(0.0 / 0) && 1e-3f < 1": "true",
    "blockDim": "{x = 8, y = 8, z = 1}",
    "0 && x[1000]": "false",
    "blockDim.y * gridDim.x + %ntid.x": "40",
}


def test_expressions_are_those_of_c(recorded):
    text = debug(recorded, *(f"print {expression}" for expression in EXPRESSIONS))
    assert printed(text) == list(EXPRESSIONS.values())


def test_arrays_are_printed_through_views(recorded):
    text = debug(
        recorded, "b 13", "r", "p x", "p tile", "p x as i32[2x2,ld=100]", "x/5dw &x[8]", "x"
    )
    assert "x: i32[32x8]" in text
    assert re.search(r"\[7\] +" + " +".join(str(tile(0, 7, c)) for c in range(8)) + "\n", text)
    assert re.search(r"\[0\] +0 +100\n +\[1\] +1 +101\n", text)
    assert re.findall(r"<x\[(\d+)\]>:  (.*)", text) == [
        ("8", "8  9  10  11"),
        ("12", "12"),
        ("13", "13"),
    ]


def test_watchpoints_name_the_thread_in_both_directions(recorded):
    text = debug(recorded, "watch y[139]", "r", "p y[139]", "c", "rc", "p y[139]")
    assert text.count("y[139] is written by block (2,0,0) thread (3,1,0), k at k.cu:15") == 2
    assert f"Old value = -1\nNew value = {result(139)}\n" in text
    assert printed(text) == [str(result(139)), "-1"]
    assert "written" not in debug(recorded, "watch y[250]", "watch x", "rwatch y", "r")
    text = debug(recorded, "block 1", "awatch tile[2][5]", "c", "c")
    assert re.findall(r"is (\w+) by block \(1,0,0\) thread \((.*),0\)", text) == [
        ("written", "5,2"),
        ("read", "2,5"),
    ]


def test_who_finds_the_writer_and_goto_goes_there(recorded):
    text = debug(recorded, "r", "who y[255]", "who y[77]", "p y[77]", "goto", "p y[77]")
    assert "Nothing in this launch has written y[255]" in text
    assert f"y[77] = {result(77)} was written by block (1,0,0) thread (5,1,0), k at k.cu:15" in text
    assert printed(text) == [str(result(77)), "-1"]


def test_a_fault_stops_at_its_thread_and_can_be_backed_away_from(recorded):
    text = debug(recorded, "r", "p y[192]", "rn 2", "bt", "c", snapshot="short", status=1)
    assert text.count("Fault, out-of-bounds: 4-byte store to") == 2
    assert "y[200], and y has 200 elements\nIn block (3,0,0) thread (0,1,0), k at k.cu:15" in text
    # The lanes before it in the same store have not written either.
    assert printed(text) == ["-1"]
    assert "#0  k at k.cu:14" in text


def test_a_fault_in_a_library_names_the_users_line(ptxstep):
    source = "__global__ void k(int* y) {\n  y[0] = 1;\n  atomicAdd(y + 1, 1);\n}"
    spec = ptxstep.spec(source, buffers={"y": {"type": "i32", "count": 1}}, args=buffers("y"))
    ptxstep("run", spec, "--option=-G", "-o", "s", status=1)
    text = debug(ptxstep, "run", "reverse-next", "p y[0]", status=1)
    assert "Called from k at k.cu:3\n" in text
    assert lines(text) == [3, 3]
    assert printed(text) == ["1"]


def test_a_deadlock_shows_who_waits_where(ptxstep):
    source = """__global__ void k() {
      if (threadIdx.x < 32) asm volatile("bar.sync 1, 64;");
      else asm volatile("bar.sync 2, 64;");
    }"""
    ptxstep("run", ptxstep.spec(source, block=[64], args=[]), "-o", "s", status=1)
    text = debug(ptxstep, "run", "info threads", status=1)
    assert text.startswith("Fault, ")
    assert re.search(r"threads 0-31 +at a barrier, k at k.cu:2", text)
    assert re.search(r"threads 32-63 .* k at k.cu:3", text)


def test_registers_of_ptx_without_line_information(ptxstep):
    record_counter(ptxstep, blocks=2, threads=40, rounds=5)
    line = COUNTER.splitlines().index("again:") + 2
    text = debug(
        ptxstep,
        *("p %sum", f"b ptx:{line} if %t == 34 && %i == 3", "r", "p %sum", "p $i", "p %f + 1"),
        *("lanes %t / 3", "who %sum", "d", "watch %sum", "c", "d", "until done", "si", "p/x%f"),
    )
    unwritten = "<not written yet>"
    assert printed(text) == [unwritten, "102", "3", unwritten, hex(np.float32(170).view("u4"))]
    assert re.search(r"lane 0 +10\n +lanes 1-3 +11\n +lanes 4-6 +12\n +lane 7 +13\n", text)
    assert f"%sum = 102 was written by block (0,0,0) thread (34,0,0), count at ptx:{line}" in text
    assert "Old value = 102\nNew value = 136\n" in text


def test_going_back_is_exact_within_a_long_block(ptxstep):
    record_counter(ptxstep, blocks=1, threads=64, rounds=20_000)
    text = debug(
        ptxstep,
        *("b done thread 35", "r", "d", "rsi 4", "p %sum", "rsi 40000", "p %sum", "p y[0]"),
        *("si 40", "p %i", "c", "p y[0]"),
    )
    total = 20_000 * sum(range(64))
    assert printed(text) == [str(35 * 19_999), str(35 * 9_999), "0", "10009", str(total)]


def test_going_back_is_exact_across_many_blocks(ptxstep):
    record_counter(ptxstep, blocks=8000, threads=4, rounds=2)
    text = debug(
        ptxstep,
        *("b done if blockIdx.x % 3000 == 17", "r", "c", "c", "p y[0]", "rc", "p y[0]"),
        *("p y[3017]@2", "d", "c", "p y[0]", "who y[6]"),
    )
    assert printed(text) == [str(12 * 6017), str(12 * 3017), "{6, 0}", str(12 * 8000)]
    assert "y[6] = 6 was written by block (5,0,0) thread (3,0,0)" in text


def test_blocks_that_wait_for_later_ones_and_allocate(ptxstep):
    source = """extern "C" __global__ void k(volatile int* y) {
      int* own = (int*)malloc(4);
      *own = blockIdx.x + 1;
      while (blockIdx.x < 2 && y[blockIdx.x + 1] == 0) {}
      y[blockIdx.x] = y[blockIdx.x + 1] + *(volatile int*)own;
      printf("block %d\\n", blockIdx.x);
    }"""
    y = {"y": {"type": "i32", "count": 4, "fill": 0}}
    ptxstep("run", ptxstep.spec(source, grid=[3], buffers=y, args=buffers("y")), "-o", "s")
    text = debug(ptxstep, "r", "p y[0]@3", "watch y", "rc", "rc", "p y[0]@3", "d", "c", "p y[0]@3")
    assert printed(text) == ["{6, 5, 3}", "{0, 0, 3}", "{6, 5, 3}"]
    assert re.findall(r"^  \| block (\d)$", text, re.M) == ["2", "1", "0", "1", "0"]


def test_products_are_fused_as_in_a_replay(ptxstep):
    fused = COUNTER.replace(
        "cvt.rn.f32.s32 %f, %sum;",
        ".reg .b32 %a, %m; mov.u32 %a, %tid.x; or.b32 %a, %a, 0x3F800800; mul.f32 %m, %a, %a;\n"
        "sub.f32 %f, %m, 0f3F801000;\nfused: st.global.f32 [%at+4], %f;",
    )
    y = {"y": {"type": "i32", "count": 2, "fill": 0}}
    spec = {"source": ptxstep.write("f.ptx", fused), "grid": [1], "block": [1], "buffers": y}
    ptxstep("run", ptxstep.write("f.json", spec | {"args": [*buffers("y"), {"i32": 1}]}), "-o", "s")
    # (1 + 2^-12)^2 - (1 + 2^-11), which is zero if the product is rounded.
    assert np.float32(printed(debug(ptxstep, "b fused", "r", "p %f"))[0]) == 2.0**-24


REFUSALS = {
    "contineu": "did you mean 'continue'?",
    "re": "could be reverse-continue or",
    "break 99": "no code at or after line 99 of k.cu",
    "break other.cu:3": "its files are k.cu",
    "break 11 if": "a condition is missing",
    "break 11 if %r9999": "uses no register %r9999",
    "print scal": "did you mean 'scale'?",
    "print x[256]": "outside every buffer",
    "print 1 / 0": "division by zero",
    "print (1": "expected ')' at the end",
    "print n = 3": "use ==",
    "block 4": "no block 4 in a grid of (4,1,1)",
    "thread 8,0": "no thread 8,0 in a block of (8,8,1)",
    "delete 7": "no breakpoint or watchpoint 7",
    "finish": "in no call",
}


def test_mistakes_are_explained_and_the_session_goes_on(recorded):
    words = [word for command in [*REFUSALS, "p n"] for word in ("--ex", command)]
    ran = recorded("debug", "s", "-batch", *words, status=2)
    for message, expected in zip(ran.stderr.splitlines(), REFUSALS.values(), strict=True):
        assert expected in message
    assert printed(ran.stdout) == ["250"]


def test_scripts_and_pipes(recorded):
    script = "# a trace\nb 15 thread 0\ncommands\np blockIdx.x\nc\nend\nrun\nwrong\np 8\n"
    recorded.write("script", script)
    ran = recorded("debug", "s", "-ex", "p 7", "-x", "script", "-ex", "p 9", "-batch", status=2)
    assert printed(ran.stdout) == ["7", "0", "1", "2", "3", "9"]
    assert "script:8: there is no command 'wrong'" in ran.stderr
    command = [BINARY, "debug", recorded.folder / "s"]
    piped = subprocess.run(
        command, input="next\n\n\nlis 2,3", capture_output=True, text=True, check=True
    )
    assert lines(piped.stdout) == [10, 11, 12, 2, 3]


def test_a_captured_launch_opens_at_the_one_that_faulted(ptxstep):
    snapshot = FIXTURES / "v1/out-of-bounds"
    finding = ptxstep.finding("replay", snapshot)
    text = debug(ptxstep, "run", snapshot=snapshot, status=1)
    assert (
        "block ({},{},{}) thread ({},{},{})".format(*finding["block"], *finding["thread"]) in text
    )
    assert f"=> ptx:{finding['ptx_line']} " in text


def test_machine_code_is_refused(ptxstep):
    assert "no PTX" in ptxstep.error("debug", FIXTURES / "v1/no-ptx", "-batch")


def test_source_cannot_drive_the_terminal(ptxstep):
    source = "__global__ void k(int* y) { *y = 1; /* \x1b[2J */ }"
    spec = ptxstep.spec(source, buffers={"y": {"type": "i32", "count": 1}}, args=buffers("y"))
    ptxstep("run", spec, "-o", "s")
    text = debug(ptxstep, "start", "list", "disassemble", "r", "who y[0]")
    assert "[2J" in text
    assert "\x1b" not in text


class Terminal:
    def __init__(self, product, **environment):
        self.end, theirs = pty.openpty()
        self.process = subprocess.Popen(
            [BINARY, "debug", "s"],
            cwd=product.folder,
            env=os.environ | {"TERM": "xterm", "XDG_STATE_HOME": str(product.folder)} | environment,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
        )
        os.close(theirs)
        self.unread = ""

    def __enter__(self):
        self.expect("(ptxstep) ")
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.end)

    def expect(self, text):
        while text not in self.unread:
            assert select.select([self.end], [], [], 60)[0], self.unread
            self.unread += os.read(self.end, 4096).decode()
        self.unread = self.unread.partition(text)[2]

    def answer(self, keys, expected):
        os.write(self.end, keys.encode())
        self.expect(expected)
        self.expect("(ptxstep) ")


def test_lines_are_edited_and_kept_for_the_next_session(ptxstep):
    record_counter(ptxstep, blocks=1, threads=1, rounds=1)
    with Terminal(ptxstep) as terminal:
        terminal.answer("info thr\t\n", "running")
        terminal.answer("wrong\n", "no command")
        terminal.answer("2 * 3\x1b[D\x1b[D\x1b[D\x1b[D1\x01print \n", "$1 = 63")
        os.write(terminal.end, b"quit\n")
        assert terminal.process.wait(60) == 0
    assert stat.S_IMODE((ptxstep.folder / "ptxstep/debug_history").stat().st_mode) == 0o600
    with Terminal(ptxstep) as terminal:
        terminal.answer("\x1b[A\x1b[A\n", "$1 = 63")
    with Terminal(ptxstep, TERM="dumb") as terminal:
        terminal.answer("p 5\n", "$1 = 5")
        # libedit prints the prompt before it takes over the keys, and Ctrl-D would be lost.
        while termios.tcgetattr(terminal.end)[3] & termios.ICANON:
            assert terminal.process.poll() is None
        os.write(terminal.end, b"\x04")
        assert terminal.process.wait(60) == 0


def test_an_endless_launch_is_interrupted_or_timed_out(ptxstep):
    source = (
        '__global__ void k(volatile int* y) { printf("began\\n"); for (int i = 0;;) *y = ++i; }'
    )
    spec = ptxstep.spec(source, buffers={"y": {"type": "i32", "count": 1}}, args=buffers("y"))
    ptxstep("run", spec, "-o", "s", "--timeout", "0.01", status=1)
    with Terminal(ptxstep) as terminal:
        os.write(terminal.end, b"run\n")
        terminal.expect("began")
        terminal.process.send_signal(signal.SIGINT)
        terminal.answer("", "Interrupted, block (0,0,0)")
        terminal.answer("p y[0] > 0\n", "$1 = true")
    ran = ptxstep("debug", "s", "--timeout", "0.01", "-ex", "run", "-batch", status=1)
    assert "Still running after 0.01 s" in ran.stdout


def test_the_manual_shows_a_real_session(ptxstep):
    shutil.copytree(EXAMPLES / "reduce", ptxstep.folder, dirs_exist_ok=True)
    ptxstep("run", "reduce.json", "-o", "s", status=1)
    manual = (ROOT / "docs/debug.md").read_text()
    shown = re.search(r"\$ ptxstep debug reduce.snap\n.*?\n(.*?)```", manual, re.S)[1]
    commands = re.findall(r"^\(ptxstep\) (.*)", shown, re.M)

    def comparable(text):
        # Each version of the compiler numbers its lines and registers in its own way.
        return re.sub(r"ptx:\d+ *|(?<=%[a-z])d?\d+", "", re.sub(r"(?m)^\(ptxstep\).*\n", "", text))

    assert comparable(debug(ptxstep, *commands, status=1)) == comparable(shown)
