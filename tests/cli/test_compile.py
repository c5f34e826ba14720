import math

import pytest
from support.nvcc import nvcc
from support.product import buffers

OUT = {"buffers": {"out": {"type": "i32", "count": 1}}, "args": buffers("out")}
FAMILY = """
namespace ns {
template <typename T, int N> __global__ void scale(T* out) { *out = N; }
__global__ void plain(int* out) { *out = 1; }
}
__global__ void twin(int* out) { *out = 2; }
__global__ void twin(float* out) { *out = 3; }
namespace lib { inline namespace v2 { __global__ void plain2(int* out) { *out = 7; } } }
namespace other { __global__ void plain2(int* out) { *out = 8; } }
static __global__ void local(int* out) { *out = 5; }
extern "C" __global__ void flat(int* out) { *out = 6; }
"""


def result(ptxstep, *words):
    return ptxstep.outputs("run", *words)["out"][0]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ns::scale<int, 4>", 4),
        ("ns::scale<int,7>", 7),
        ("ns::plain", 1),
        ("plain", 1),
        ("_ZN2ns5plainEPi", 1),
        ("ns::scale<int, 9>(int*)", 9),
        ("twin(int*)", 2),
        ("twin(int *o)", 2),
        ("void twin(int* __restrict__ const_out)", 2),
        ("twin(int32_t out[])", 2),
        ("flat(int* out)", 6),
        ("lib::plain2", 7),
        ("lib::plain2(int* out)", 7),
        ("local", 5),
        ("flat", 6),
    ],
)
def test_kernels_are_found_by_any_of_their_names(ptxstep, name, value):
    assert result(ptxstep, ptxstep.spec(FAMILY, kernel=name, **OUT)) == value


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("plian", ["did you mean 'plain'", "ns::plain(int*)", "twin(float*)"]),
        (
            "ns::scal<int, 4>",
            ["did you mean 'scale'", "template <typename T, int N> scale(T* out)"],
        ),
        ("ns::scale", ["it is a template"]),
        ("ns::scale<4>", ["k.cu has no kernel", "flat"]),
        ("twin(const int* o)", ["k.cu has no kernel", "twin(int*)"]),
        ("ns::plain2", ["k.cu has no kernel", "lib::v2::plain2"]),
        ("twin", ["could be any", "twin(int*)", "twin(float*)"]),
    ],
)
def test_a_near_name_gets_the_kernels_that_exist(ptxstep, name, parts):
    message = ptxstep.error("run", ptxstep.spec(FAMILY, kernel=name, **OUT))
    assert [part for part in ["k.json", *parts] if part not in message] == [], message


def test_a_buffer_is_no_size_unless_the_kernel_follows_it(ptxstep):
    source = """__global__ void sized(int* out, size_t n) { out[n] = 1; }
    __global__ void follows(size_t out) { *(int*)out = 2; }
    __global__ void keeps(int* out, unsigned long p) { *out = p != 0; }"""

    def spec(kernel, count):
        return ptxstep.spec(source, kernel=kernel, **OUT | {"args": buffers("out") * count})

    assert "(size_t n) of sized takes a number" in ptxstep.error("run", spec("sized", 2))
    assert result(ptxstep, spec("follows", 1)) == 2
    assert result(ptxstep, spec("keeps", 2)) == 1


def test_the_toolkits_and_the_standard_headers_work_together(ptxstep):
    standard = (
        "algorithm array cassert cfloat climits cmath cstddef cstdint cstdio cstdlib cstring limits"
    )
    standard += " type_traits utility assert.h math.h stdint.h stdio.h"
    toolkit = "cuda_runtime.h cuda_fp16.h cuda_bf16.h cooperative_groups.h mma.h"
    toolkit += " cub/cub.cuh cuda.h"
    source = "".join(f"#include <{name}>\n" for name in f"{standard} {toolkit}".split())
    source += """
    struct Pair { char a; std::int64_t b; };
    __global__ void k(int* out) {
      static_assert(std::is_same_v<std::uint32_t, unsigned> && offsetof(Pair, b) == 8);
      static_assert(std::numeric_limits<int>::max() == INT_MAX && FLT_MAX < DBL_MAX);
      using Reduce = cub::BlockReduce<int, 64>;
      __shared__ Reduce::TempStorage storage;
      const int rank = cooperative_groups::this_thread_block().thread_rank();
      const float root = std::floor(std::sqrt(__half2float(__int2half_rn(rank))));
      assert(!std::isnan(root) && root < INFINITY);
      const int total = Reduce(storage).Sum(std::max(static_cast<int>(root), 1));
      if (rank == 0) *out = total;
    }"""
    spec = ptxstep.spec(source, kernel="k", block=[64], **OUT)
    assert "notes" not in ptxstep.json("run", spec)
    assert result(ptxstep, spec) == sum(max(math.isqrt(rank), 1) for rank in range(64))


def test_a_compile_error_comes_whole_with_file_and_line(ptxstep):
    ptxstep.write("lib/util.h", "\n\n__device__ int f() { return missing_one; }")
    source = '#include "lib/util.h"\n__global__ void k(int* out) {\n  *out = missing_two;\n}'
    message = ptxstep.error("run", ptxstep.spec(source, kernel="k", **OUT))
    for part in ["lib/util.h:3", "missing_one", "k.cu(3)", "missing_two"]:
        assert part in message


def write_project(ptxstep, value):
    ptxstep.write("src/parts/a.h", '#pragma once\n#include "../memory.h"\n#include <far.h>')
    ptxstep.write("src/memory.h", "#pragma once\nconstexpr int near = 10;")
    ptxstep.write("my include/far.h", f"constexpr int far = {value};")
    ptxstep.write("src/by_macro.h", "constexpr int computed = 1000;")
    ptxstep.write(
        "src/k.cu",
        '#include "parts/a.h"\n#include "memory.h"\n#define NAME "by_macro.h"\n#include NAME\n'
        "__global__ void k(int* out) { *out = near + far + computed + EXTRA; }",
    )
    spec = {"source": "src/k.cu", "options": ["-I", "my include"], "defines": {"EXTRA": 0}}
    return ptxstep.write("k.json", spec | {"kernel": "k", "grid": 1, "block": 1} | OUT)


def test_the_cache_is_used_and_follows_all_that_affects_the_result(ptxstep):
    cache = ptxstep.folder / "cache"
    ptxstep.environment["PTXSTEP_CACHE_DIR"] = str(cache)
    spec = write_project(ptxstep, 1)
    assert result(ptxstep, spec) == 1011
    # The smaller entry is the question of which header the macro names.
    _, entry = sorted(cache.iterdir(), key=lambda path: path.stat().st_size)
    first_write = entry.stat().st_ino
    assert result(ptxstep, spec) == 1011
    assert entry.stat().st_ino == first_write

    entry.write_bytes(entry.read_bytes()[:-50])
    assert result(ptxstep, spec) == 1011
    assert result(ptxstep, spec, "-D", "EXTRA=100") == 1111
    assert result(ptxstep, write_project(ptxstep, 2)) == 1012
    ptxstep.write("src/by_macro.h", "constexpr int computed = 2000;")
    assert result(ptxstep, spec, "--option=--fmad=false") == 2012
    assert len(list(cache.iterdir())) == 8


def test_a_snapshot_rebuilds_with_its_sources_gone(ptxstep):
    ptxstep("run", write_project(ptxstep, 1), "-o", "s")
    for header in ptxstep.folder.glob("**/*.h"):
        header.unlink()
    ptxstep("replay", "s", "-D", "EXTRA=5", "--save", "new", "-o", "t", status=1)
    assert ptxstep.values("t", "out") == [1016]


def test_ptx_and_fatbins_run_and_a_bare_cubin_needs_a_gpu(ptxstep):
    source = ptxstep.folder / ptxstep.write("k.cu", "__global__ void k(int* out) { *out = 9; }")
    flags = ["--grid", 1, "--block", 1, "--arg", "out=i32[1]"]
    for form in ("ptx", "fatbin", "cubin"):
        nvcc(source, f"-{form}", "-arch=sm_90", "-o", ptxstep.folder / f"k.{form}")
    assert result(ptxstep, "k.ptx", *flags) == 9
    assert result(ptxstep, "k.fatbin", *flags) == 9
    assert "GPU only" in ptxstep.error("run", "k.cubin", *flags)
    ptxstep.write("junk.cubin", "not a binary")
    assert "junk.cubin" in ptxstep.error("run", "junk.cubin", *flags)


def test_without_nvrtc_the_message_says_how_to_get_it(ptxstep):
    nothing = {"PTXSTEP_CUDA_ROOT": str(ptxstep.folder)}
    spec = ptxstep.spec("__global__ void k(int* out) { *out = 1; }", kernel="k", **OUT)
    ptxstep("run", spec, "-o", "s")
    assert "pip install nvidia-cuda-nvrtc" in ptxstep.error("run", spec, env=nothing)
    ptxstep("replay", "s", env=nothing)
    parts = {part["part"]: part["health"] for part in ptxstep.json("doctor", env=nothing)["parts"]}
    assert (parts["nvrtc"], parts["cupti"]) == ("missing", "missing")


def test_doctor_compiles_and_launches(ptxstep):
    parts = {part["part"]: part for part in ptxstep.json("doctor")["parts"]}
    assert parts["nvrtc"]["health"] == parts["headers"]["health"] == "ok"
    assert "the right answer" in parts["test launch"]["detail"]


def test_the_c_headers_need_no_others(ptxstep):
    source = """#include <math.h>
    #include <float.h>
    __global__ void k(int* out) {
      constexpr float top = INFINITY;
      *out = uint(top > FLT_MAX) + isnan(NAN) + (HUGE_VAL > DBL_MAX);
    }"""
    assert result(ptxstep, ptxstep.spec(source, kernel="k", **OUT)) == 3


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("flags", "value"), [([], 2), (["-DK=3"], 3), (["--option=-DK=4"], 4), (["--option=-UK"], 0)]
)
def test_the_command_line_has_the_last_word_on_a_macro(ptxstep, flags, value):
    source = "#ifndef K\n#define K 0\n#endif\n__global__ void k(int* out) { *out = K; }"
    spec = ptxstep.spec(source, kernel="k", defines={"K": 1}, options=["-DK=2"], **OUT)
    assert result(ptxstep, spec, *flags) == value
    ptxstep("run", spec, "-o", "s")
    ptxstep("replay", "s", "--with", "k.cu", *flags, "-o", "t", status=int(value != 2))
    assert ptxstep.values("t", "out") == [value]
