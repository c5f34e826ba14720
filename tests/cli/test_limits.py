"""What docs/limits.md refuses is refused by name in little memory, and large specs stay lean."""

import json
import os
import resource
import subprocess

import pytest
from support.product import BINARY, buffers
from support.snapshot_format import Reader

MIB = 2**20
HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"
SHAPE = ["--grid", "1", "--block", "1"]
SPEC = '{"source": "k.ptx", "grid": 1, "block": 1, "buffers": %s}'
HUGE = {"type": "u8", "count": 2**38, "random": True}


def npy(shape):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}".encode()
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header


# A number is the size of a file of zeros, which takes no room on disk.
BEYOND = {
    "spec size": ("a.json", 2**31, "limit of 128.0 MiB"),
    "spec depth": ("a.json", lambda: '{"a":' * 10**6, "limit of 64"),
    "spec values": ("a.json", lambda: "[" + '"",' * 10**7 + "0]", "limit of 10000000"),
    "all buffers": ("a.json", lambda: SPEC % json.dumps(dict.fromkeys("abcde", HUGE)), "1.0 TiB"),
    "source size": ("a.cu", 2**31, "limit of 128.0 MiB"),
    "PTX size": ("a.ptx", 2**31, "limit of 1.0 GiB"),
    "cubin size": ("a.cubin", 2**31, "limit of 1.0 GiB"),
    "PTX blocks": ("a.ptx", lambda: HEADER + ".entry k() " + "{" * 10**6, "more than 100 deep"),
    "PTX constants": ("a.ptx", lambda: HEADER + ".global .u8 a = " + "(" * 10**6, "100 deep"),
    "table size": ("a.csv", 2**31, "limit of 256.0 MiB"),
    "raw size": ("a.bin", 2**39, "limit of 256.0 GiB"),
    "array size": ("a.npy", lambda: npy((2**40, 2**40)), "limit of 256.0 GiB"),
    "array that is not there": ("a.npy", lambda: npy((2**35,)), "but it holds 0"),
    "array header": ("a.npy", lambda: b"\x93NUMPY\2\0\xff\xff\xff\xff", "limit of 1.0 MiB"),
}


def run_capped(folder, *words):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (256 * MIB, 256 * MIB))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    return subprocess.run(
        [BINARY, *words], cwd=folder, preexec_fn=cap, capture_output=True, text=True, check=False
    )


@pytest.fixture(scope="module")
def _cap_is_possible():
    if b"__asan_init" in BINARY.read_bytes():
        pytest.skip("the sanitizer reserves more address space than the cap")


@pytest.mark.usefixtures("_cap_is_possible")
@pytest.mark.parametrize("case", BEYOND)
def test_what_is_beyond_a_limit_is_refused_in_256_mib(ptxstep, case):
    name, contents, part = BEYOND[case]
    ptxstep.write("k.ptx", HEADER + ".entry k() { ret; }")
    path = ptxstep.folder / name
    if isinstance(contents, int):
        path.touch()
        os.truncate(path, contents)
    else:
        data = contents()
        path.write_bytes(data.encode() if isinstance(data, str) else data)
    words = [name] if path.suffix == ".json" else [name, *SHAPE]
    if path.suffix in (".csv", ".bin", ".npy"):
        words = ["k.ptx", *SHAPE, "--arg", f"f32:@{name}"]
    refused = run_capped(ptxstep.folder, "run", *words, "--device", "cpu")
    path.unlink()
    assert refused.returncode == 2
    assert name in refused.stderr
    assert part in refused.stderr


def test_headers_that_nest_too_deep_are_refused(ptxstep):
    for i in range(1001):
        ptxstep.write(f"{i}.h", f'#include "{i + 1}.h"')
    assert "limit of 1000" in ptxstep.error("run", ptxstep.spec('#include "0.h"'))


def test_a_launch_of_a_large_spec_holds_only_what_it_can_reach(ptxstep):
    source = """
    __global__ void next(const long* in, long* out) { *out = *in + 1; }
    __global__ void point(long** table, long* target) { *table = target; }
    __global__ void follow(long** table) { **table = -1; }"""
    calls = [("next", f"x{i}", f"x{i + 1}") for i in range(101)]
    calls += [("point", "table", "x7"), ("follow", "table")]
    launches = [{"kernel": k, "grid": 1, "block": 1, "args": buffers(*args)} for k, *args in calls]
    names = [*(f"x{i}" for i in range(102)), "table", "unused"]
    defined = {name: {"type": "i64", "count": 1, "fill": 0} for name in names}
    spec = ptxstep.spec(source, buffers=defined, launches=launches)
    saved = ptxstep.outputs("run", spec, "-o", "s")
    assert [saved[name][0] for name in ("x101", "x7", "unused")] == [101, -1, 0]
    recorded = Reader(ptxstep.folder / "s").of_type("launch")
    held = [[buffer["name"] for buffer in launch["buffers"]] for launch in recorded]
    assert held[:2] == [["x0", "x1", "unused"], ["x1", "x2"]]
    assert held[-1] == ["x7", "table"]
    ptxstep("replay", "s", "--chain", "--check")
