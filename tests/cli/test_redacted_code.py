"""What `shrink --redact` leaves of the code."""

import pytest
from support.product import FIXTURES, assert_has, verdicts
from support.shrinking import everything_in, shrink
from support.snapshot_format import Reader

HEADER = """// By somebody SECRET.
__device__ int SECRET_table[2] = {86753, 9};
__device__ inline int SECRET_helper(int i) { return SECRET_table[i] * 86753; }
template <typename T = int> __device__ T checked(T i) {
  assert(i < LIMIT);
  return i;
}
"""
SOURCE = """#include "{header}"
namespace lib {{
__global__ void __launch_bounds__(32) SECRET_rival(int* x) {{ *x = SECRET_helper(*x); }}
}}
extern "C" __global__ void failing(int* x) {{ x[1] = checked(x[0]); }}  // SECRET
"""


def record(ptxstep, more="", options=()):
    header = ptxstep.folder / ptxstep.write("SECRET/include/checks.cuh", HEADER)
    source = ptxstep.write("work/k.cu", SOURCE.format(header=header) + more)
    flags = ["--kernel=failing", "--grid=1", "--block=1", "--arg=x=i32[]:9,0", "-D", "LIMIT=5"]
    ptxstep("run", source, *flags, *options, "-o", "whole", status=1)
    assert b"SECRET_rival" in everything_in(ptxstep.folder / "whole")
    return ptxstep.finding("replay", "whole")


def assert_is_private(ptxstep, fault):
    everything = everything_in(ptxstep.folder / "small")
    spelt_in_numbers = ", ".join(map(str, b"SECRET")).encode()
    for secret in (b"SECRET", spelt_in_numbers, b"86753", bytes(ptxstep.folder)):
        assert secret not in everything
    again = ptxstep.finding("replay", "small")
    assert_has(again, kind="assert", line=fault["line"], ptx_line=fault["ptx_line"])
    assert "SECRET" not in str(again)


@pytest.mark.parametrize("options", [[], ["--option=-G"]])
def test_paths_comments_and_other_kernels_go_and_the_rest_still_builds(ptxstep, options):
    fault = record(ptxstep, options=options)
    assert shrink(ptxstep, "--redact")["paths"] == ["checks.cuh", "k.cu"]
    assert_is_private(ptxstep, fault)
    assert verdicts(ptxstep.json("replay", "small", "-D", "LIMIT=10")) == ["fixed"]


def test_source_that_cannot_be_cut_goes_and_its_defines_stay(ptxstep):
    fault = record(ptxstep, "#define MAKE(name) __global__ void name() {}\nMAKE(SECRET_made)\n")
    assert "could not be cut" in shrink(ptxstep, "--redact")["notes"][0]
    assert_is_private(ptxstep, fault)
    (code,) = Reader(ptxstep.folder / "small").of_type("code")
    assert code["source"]["defines"] == {"LIMIT": "5"}
    assert "--redact left out this source" in ptxstep.error("replay", "small", "-D", "LIMIT=10")


def test_machine_code_that_is_evidence_stays_without_its_folders(ptxstep):
    ptxstep.write("SECRET/twice.cuh", "__device__ int twice(int i) { return 2 * i; }")
    source = '#include "../SECRET/twice.cuh"\n__global__ void k(int* x) { *x = twice(*x); }'
    flags = ["--grid=1", "--block=1", "--arg=x=i32[]:9"]
    ptxstep("run", ptxstep.write("work/k.cu", source), *flags, "-o", "whole")
    whole = Reader(ptxstep.folder / "whole")
    whole.records[0]["device"] = Reader(FIXTURES / "v1/stpmv").records[0]["device"]
    whole.of_type("outcome")[0]["changed"][0]["contents"] = whole.store(b"\1\0\0\0")
    whole.rewrite()
    binary = whole.blob(whole.of_type("code")[0]["binary"])
    assert b"SECRET" in binary

    report = shrink(ptxstep, "--redact", "--device", "cpu")
    assert "needs the machine code" in report["notes"][0]
    assert report["code"][0]["binary_bytes"] == len(binary)
    assert b"SECRET" not in everything_in(ptxstep.folder / "small")
