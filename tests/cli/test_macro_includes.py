"""Headers that a macro names, and defines that NVRTC's own header must not see."""

import pytest

KERNEL = "__global__ void k(int* y) { *y = VALUE; }\n"
LAUNCH = ["k.cu", "--grid", 1, "--block", 1, "--arg", "y=i32[1]"]


def value(ptxstep, *words):
    return ptxstep.outputs("run", *LAUNCH, "--force", *words)["y"][0]


@pytest.mark.sampled
@pytest.mark.parametrize("name", ['"{}/in/config.h"', "<config.h>", '"in/../in/config.h"'])
def test_an_edit_is_seen_and_the_snapshot_holds_the_header(ptxstep, name):
    ptxstep.write("k.cu", "#include CONFIG // Chosen by the build.\n" + KERNEL)
    words = ["-D", "CONFIG=" + name.format(ptxstep.folder), "--option=-Iin", "-o", "s"]
    ptxstep.write("in/config.h", '#define INNER "inner.h"\n#include \\\n INNER\n')
    for number in [1, 2]:
        ptxstep.write("in/inner.h", f"#define VALUE {number}\n")
        assert value(ptxstep, *words) == number
    (ptxstep.folder / "in/config.h").unlink()
    ptxstep("replay", "s", "-D", "UNUSED")
    assert "k.cu:1: it does not compile" in ptxstep.error("run", *LAUNCH, "--force", *words)


@pytest.mark.parametrize(
    "test",
    [
        "#if __has_include(CONFIG)",
        "#ifdef ABSENT\n#elif defined(CONFIG) && __has_include( CONFIG )",
        '#define HAS(x) __has_include(x)\n#if HAS("config.h")',
        "#if 0\n#if __has_include(OTHER)\n#endif\n#endif\n#if __has_include(CONFIG)",
    ],
)
def test_has_include_of_a_macro(ptxstep, test):
    source = f"{test}\n#include CONFIG\n#else\n#define VALUE __LINE__\n#endif\n{KERNEL}"
    ptxstep.write("k.cu", source)
    assert value(ptxstep, '-DCONFIG="config.h"') == source.count("\n")
    ptxstep.write("config.h", "#define VALUE 100\n")
    assert value(ptxstep, '-DCONFIG="config.h"') == 100


def test_a_macro_may_name_a_standard_header(ptxstep):
    ptxstep.write("k.cu", "#if __has_include(H)\n#include H\n#endif\n" + KERNEL)
    assert value(ptxstep, "-DH=<math.h>", "-DVALUE=M_PI") == 3


def test_a_header_that_a_snapshot_lacks_is_never_cached(ptxstep):
    ptxstep.write("k.cu", "#include CONFIG\n" + KERNEL)
    ptxstep.write("first.h", "#define VALUE 1\n")
    assert value(ptxstep, '-DCONFIG="first.h"', "-o", "s") == 1
    for number, status in [(1, 0), (2, 1)]:
        ptxstep.write("other.h", f"#define VALUE {number}\n")
        ptxstep("replay", "s", f'-DCONFIG="{ptxstep.folder}/other.h"', status=status)


def test_defines_with_everyday_names(ptxstep):
    ptxstep.write("k.cu", "#include <algorithm>\n#include <cassert>\n" + KERNEL)
    defines = ["T=float", "a=4", "size=2", "F(v)=v+1", "VALUE=std::max<T>(a, F(size))"]
    assert value(ptxstep, *(f"-D{each}" for each in defines)) == 4
    assert value(ptxstep, "-DNDEBUG", "-DVALUE=(assert(false), 5)") == 5
