"""PTX from Clang, and from nvcc for later GPUs, against the host's compiler and NumPy."""

import ctypes
import os
import shutil
import subprocess

import numpy as np
import pytest
from support.library.specs import FOLDER, KEYS, Spec
from support.nvcc import nvcc

DEVICES = ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)]
WORDS = np.frombuffer(np.random.RandomState(5).bytes(8 * 96), np.uint64)
CUDA = "-x cuda -std=c++17 --cuda-device-only -nocudainc -nocudalib"


class Mixed(ctypes.Structure):
    _fields_ = (
        ("c", ctypes.c_int8),
        ("d", ctypes.c_double),
        ("s", ctypes.c_int16 * 3),
        ("b", ctypes.c_bool),
    )


def clang(ptxstep, source, options, since=14):
    """Writes k.ptx. The version of PTX is stated, or it would depend on the toolkit."""
    compiler = os.environ.get("PTXSTEP_CLANG") or shutil.which("clang-19") or shutil.which("clang")
    if not compiler:
        pytest.skip("there is no Clang")
    release = int(subprocess.check_output([compiler, "-dumpversion"], text=True).split(".")[0])
    if release < since:
        pytest.skip(f"this needs Clang {since}, and {compiler} is Clang {release}")
    # Clang ignores a version that it does not know, and falls back to one that lacks `vote`.
    version = ["-Xclang", "-target-feature", "-Xclang", "+ptx78" if release >= 16 else "+ptx75"]
    words = [compiler, "-S", "-w", *options.split(), *version, source, "-o", "k.ptx"]
    subprocess.run(words, cwd=ptxstep.folder, check=True)


def check(ptxstep, spec):
    name, expected = spec.write("k.ptx")
    outputs = ptxstep.outputs("run", name, *(["--check"] if ptxstep.device == "cpu" else []))
    for buffer, values in expected.items():
        np.testing.assert_array_equal(outputs[buffer], values, buffer)


@pytest.fixture(scope="module")
def hosts_results(tmp_path_factory):
    library = tmp_path_factory.mktemp("host") / "language.so"
    words = ["c++", "-x", "c++", "-shared", "-fPIC", FOLDER / "language.cu", "-o", library]
    subprocess.run(words, check=True)
    compute = ctypes.CDLL(str(library)).compute
    results = np.zeros((len(WORDS), 16), np.uint64)
    for word, row in zip(WORDS, results, strict=True):
        compute(ctypes.c_uint64(word), Mixed(-3, 40.5, (1, -2, 3), True), row.ctypes)
    return results


def check_language(ptxstep, expected):
    spec = Spec(ptxstep)
    mixed = {"struct": [{"i8": -3}, {"f64": 40.5}, {"i16": [1, -2, 3]}, {"bool": 1}]}
    out = spec.out("results", expected, "u64")
    spec.launch("language", 1, len(WORDS), spec.given("words", WORDS), mixed, out)
    check(ptxstep, spec)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("options", "since"),
    [("sm_50 -O0", 14), ("sm_70 -O0 -g", 14), ("sm_80 -O2 -g", 14), ("sm_90 -O2", 16)],
)
def test_clangs_cuda_agrees_with_the_host(ptxstep, hosts_results, options, since, device):
    clang(ptxstep, FOLDER / "language.cu", f"{CUDA} --cuda-gpu-arch={options}", since)
    check_language(ptxstep, hosts_results)


@pytest.mark.parametrize("options", ["-arch=sm_100", "-arch=sm_120 -G"])
def test_ptx_for_later_gpus_agrees_with_the_host(ptxstep, hosts_results, options):
    nvcc(FOLDER / "language.cu", "-ptx", "-w", *options.split(), "-o", ptxstep.folder / "k.ptx")
    check_language(ptxstep, hosts_results)


@pytest.mark.parametrize("device", DEVICES)
def test_shuffles_and_votes_need_no_mask_before_sm_70(ptxstep, device):
    clang(ptxstep, FOLDER / "old_style.cu", f"{CUDA} --cuda-gpu-arch=sm_60 -O2")
    spec, lanes = Spec(ptxstep), np.arange(64)
    sums = np.repeat(KEYS[:64].reshape(2, 32).sum(1)[::-1], 32) + KEYS[lanes ^ 1]
    takes_part = lanes % 3 == 0
    ballots = ((takes_part & (KEYS[:64] < 0)) << lanes % 32).reshape(2, 32).sum(1)
    votes = spec.out("votes", np.repeat(ballots, 32) * takes_part, "u32")
    spec.launch("old_style", 1, 64, spec.keys, spec.out("sums", sums), votes)
    check(ptxstep, spec)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_opencl_reads_buffers_through_constant_pointers(ptxstep, level):
    source = """constant int weights[] = {1, 2, 3, 4};
      kernel void k(constant int* in, int3 v, char c, global int4* out) {
        local int tile[32];
        const int t = __nvvm_read_ptx_sreg_tid_x();
        tile[t] = in[t] * weights[t % 4];
        __syncthreads();
        out[t] = (int4)(tile[31 - t], v.x, v.z, c).wzyx;
      }"""
    options = f"-target nvptx64-nvidia-nvcl -march=sm_60 {level}"
    clang(ptxstep, ptxstep.write("k.cl", source), options)
    spec = Spec(ptxstep)
    out = spec.out("out", [[-3, 7, 5, KEYS[t] * (t % 4 + 1)] for t in range(31, -1, -1)])
    spec.launch("k", 1, 32, spec.keys, {"i32": [5, 6, 7, 0]}, {"i8": -3}, out)
    check(ptxstep, spec)


@pytest.mark.parametrize("device", DEVICES)
def test_c_has_variadic_functions_and_alloca(ptxstep, device):
    source = """__attribute__((noinline)) int weighted(int first, ...) {
        __builtin_va_list list;
        __builtin_va_start(list, first);
        const double weight = __builtin_va_arg(list, double);
        return first + weight * __builtin_va_arg(list, int);
      }
      __attribute__((nvptx_kernel)) void k(const int* in, int* out) {
        const int t = __nvvm_read_ptx_sreg_tid_x();
        volatile int* copy = __builtin_alloca_with_align(sizeof(int) * (t + 1), 256);
        for (int i = 0; i <= t; ++i) copy[i] = in[i];
        out[t] = weighted(copy[t / 2], 3.0, copy[t]);
      }"""
    options = "-target nvptx64-nvidia-cuda -march=sm_80 -O1"
    clang(ptxstep, ptxstep.write("k.c", source), options, since=19)
    spec, lanes = Spec(ptxstep), np.arange(32)
    spec.launch("k", 1, 32, spec.keys, spec.out("out", KEYS[lanes // 2] + 3 * KEYS[lanes]))
    check(ptxstep, spec)
