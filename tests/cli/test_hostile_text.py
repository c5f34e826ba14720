"""Text from a stranger's snapshot stays text, in whatever a command prints."""

import json
import os
import re
import subprocess

import pytest
from support.product import BINARY, buffers
from support.snapshot_format import Reader

FORGED = "ok: forged"
HOSTILE = f"EVIL\x1b[2J\x1b]0;x\x07\r\x08\x7f\x9b\x85\u202e\u2066\u2028=1+1\"';\n{FORGED}\n"
ACTIVE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\u2028\u2029]")
OCTAL = "".join(f"\\{byte:03o}" for byte in HOSTILE.encode() + b"\xe0\x80\x9b\xff")
# What a comment can hold of it.
COMMENT = re.sub("[\r\n]", "", HOSTILE)
SOURCE = f"""#include <cassert>
#include <cstdio>
__global__ void k(float* x, int stop) {{  // {COMMENT}
  x[0] = x[1] * x[2] + x[3] + K;  // {COMMENT}
  printf("{OCTAL}");
  if (stop == 1) x[4] = 0;  // {COMMENT}
  if (stop == 2) __assertfail("{OCTAL}", "{OCTAL}", 1, "{OCTAL}", 1);
}}"""
SNAPSHOT = f"a{HOSTILE}"
DEBUG = "break 4|run|list|bt|info args|info buffers|info source|info line|info breakpoints|disas|c"
COMMANDS = [
    ["show", SNAPSHOT],
    ["show", SNAPSHOT, "--launch", "0"],
    ["show", SNAPSHOT, "--launch", "1"],
    ["show", SNAPSHOT, HOSTILE.replace("\n", "\\x0a"), "--launch", "0"],
    ["show", SNAPSHOT, "missing"],
    ["replay", SNAPSHOT, "--device", "cpu", "--all"],
    ["replay", SNAPSHOT, "--check", "--all"],
    ["diff", SNAPSHOT, "b", "--all"],
    ["diff", "b", SNAPSHOT, "--all"],
    ["step", SNAPSHOT, "b", "--device", "cpu", "--launch", "0"],
    ["sweep", SNAPSHOT, "--device", "cpu", "--launch", "0"],
    ["shrink", SNAPSHOT, "-o", f"c{HOSTILE}", "--force", "--device", "cpu", "--all"],
    ["pack", SNAPSHOT, "--force"],
    ["export", SNAPSHOT, "--npy", "arrays", "--launch", "0", "--force"],
]
TEXT_ONLY = [
    ["show", SNAPSHOT, "--launch", "0", "--code", "source"],
    ["debug", "b", "--launch", "0", *(f"--ex={each}" for each in DEBUG.split("|"))],
    ["debug", SNAPSHOT, "--launch", "1", "--ex=run", "--ex=bt"],
]


def poison_names(folder):
    reader = Reader(folder)
    (origin,), (code,) = reader.of_type("origin"), reader.of_type("code")
    origin |= {key: HOSTILE for key in ("producer", "created", "command", "toolkit")}
    origin["arguments"] = [HOSTILE]
    origin["device"]["name"] = code["name"] = code["compiler"] = HOSTILE
    ptx = reader.blob(code["ptx"]).decode()
    if folder.name == SNAPSHOT:  # The other keeps its file's name, so that its source is listed.
        code["ptx"] = reader.store(re.sub(r'"k\.cu"', lambda _: f'"{OCTAL}/k.cu"', ptx).encode())
    for launch in reader.of_type("launch"):
        launch |= {"call_site": [HOSTILE], "log": [HOSTILE]}
        launch["buffers"][0]["name"] = launch["parameters"][1]["name"] = HOSTILE
    for outcome in reader.of_type("outcome"):
        outcome["notes"] = [HOSTILE]
        for change in outcome["changed"]:
            change["buffer"] = HOSTILE
        if "fault" in outcome:
            outcome["fault"] |= {key: HOSTILE for key in ("message", "file", "kernel", "buffer")}
    reader.records += [{"type": kind, "text": HOSTILE} for kind in ("note", "remark")]
    reader.rewrite()


@pytest.fixture
def strangers(ptxstep):
    """Two snapshots of two launches: the first differs between them, and the second faults."""
    x = {"type": "f32", "values": [0, 0.1, 0.3, -0.03]}
    for name, stop in ((SNAPSHOT, 2), ("b", 1)):
        launches = [{"grid": 1, "block": 1, "args": [*buffers("x"), {"i32": i}]} for i in (0, stop)]
        spec = ptxstep.spec(SOURCE, buffers={"x": x}, launches=launches, defines={"K": stop})
        ptxstep("run", spec, "-o", name, status=1)
        poison_names(ptxstep.folder / name)
    return ptxstep


def inert_output(ptxstep, words):
    """Both streams, which must be UTF-8 that does nothing, and starts no line."""
    done = subprocess.run(
        [BINARY, *words],
        cwd=ptxstep.folder,
        env=os.environ | ptxstep.environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    both = (done.stdout + b"\n" + done.stderr).decode()
    assert done.returncode in (0, 1, 2), (words, both)
    assert not ACTIVE.search(both), (words, both)
    assert f"\n{FORGED}" not in f"\n{both}", (words, both)
    assert "EVIL" in both, (words, both)
    return done.stdout.decode()


def test_no_command_lets_it_act_or_start_a_line(strangers):
    for words in COMMANDS + TEXT_ONLY:
        inert_output(strangers, words)
    for words in COMMANDS:
        assert "status" in json.loads(inert_output(strangers, [*words, "--json"]))


def test_a_kernels_own_name_and_what_the_compiler_says_stay_text(strangers):
    reader = Reader(strangers.folder / "b")
    reader.of_type("launch")[0]["kernel"] = HOSTILE
    said = f'static_assert(K == 1, "{OCTAL}");\n#pragma message("{OCTAL}")\n#error {COMMENT}'
    reader.of_type("code")[0]["source"]["main"]["text"] = reader.store(said.encode())
    reader.rewrite()
    for words in (["show"], ["debug", "--launch", "0"], ["diff", SNAPSHOT], ["replay", "-DK=3"]):
        inert_output(strangers, [*words, "b"])
    inert_output(strangers, ["replay", "b", "--device", "cpu"])


def test_csv_holds_only_numbers_and_matlab_only_plain_names(strangers):
    words = ["show", SNAPSHOT, "--launch", 0, "--before", "--format"]
    assert strangers(*words, "csv", "arg0").stdout == "0\n0.1\n0.3\n-0.03\n"
    assert re.fullmatch(r"EVIL\w+ = \[\n[-.\d \n]+\];\n", strangers(*words, "matlab").stdout, re.A)


def test_buffers_whose_names_matlab_cannot_tell_apart_keep_their_own_variables(ptxstep):
    names = ["a-b", "a_b", "a b"]
    defined = {name: {"type": "i32", "values": [i]} for i, name in enumerate(names)}
    ptxstep("run", ptxstep.spec("__global__ void k() {}", buffers=defined), "-o", "s")
    printed = ptxstep("show", "s", "--format", "matlab").stdout
    variables = dict(re.findall(r"(\w+) = \[\s+(\d)", printed))
    assert (sorted(variables.values()), variables["a_b"]) == (["0", "1", "2"], "1")
