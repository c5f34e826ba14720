"""What a launch must have done to be called the same, ok or fixed."""

import pytest
from support.product import assert_has, buffers, verdicts
from support.snapshot_format import Reader


def run(ptxstep, source, *arguments, to="a", status=0, grid=1, block=1, words=()):
    ptxstep.write("k.cu", source)
    flags = [f"--arg={argument}" for argument in arguments]
    shape = ["--grid", grid, "--block", block]
    return ptxstep.json("run", "k.cu", *shape, *flags, *words, "-o", to, status=status)


def replay_with(ptxstep, source, *words, status):
    return ptxstep.json(
        "replay", "a", "--with", ptxstep.write("new.cu", source), *words, status=status
    )


def test_tolerances_are_for_floating_point(ptxstep):
    source = "__global__ void k(float* x, int* i, float u, int v) { *x = u; *i = v; }"
    for name, x, i in [("a", 1, 5000), ("rounded", 1.0000001, 5000), ("wrong", 1.0000001, 5001)]:
        run(ptxstep, source, "x=f32[1]", "i=i32[1]", f"f32:{x}", f"i32:{i}", to=name)
    for tolerance in ["--ulp=2", "--rtol=1e-3", "--atol=5"]:
        assert verdicts(ptxstep.json("diff", "a", "rounded", tolerance)) == ["within-tolerance"]
        assert ptxstep.finding("diff", "a", "wrong", tolerance)["buffer"] == "i"


@pytest.mark.parametrize(
    "view", ["f32[4x3,pitch=8]", "f32[3x4,ld=8]", "f32[4,inc=8]", "f32[offset=4]"]
)
def test_a_store_outside_a_view_counts(ptxstep, view):
    source = "__global__ void k(float* a) { a[8] = 1; }"
    memory = {"a": {"type": "f32", "count": 32, "fill": 5, "view": view}}
    ptxstep("run", ptxstep.spec(source, buffers=memory, args=buffers("a")), "-o", "a")
    wider = source.replace("}", "a[3] = 5.0000005f; }")
    report = replay_with(ptxstep, wider, "-o", "b", status=1)
    (finding,) = report["findings"]
    assert_has(finding, kind="difference", buffer="a", index=3, count=1)
    assert "outside its view" in finding["message"]
    assert verdicts(ptxstep.json("diff", "a", "b", "--ulp", 1)) == ["within-tolerance"]


def test_padding_that_nothing_wrote_is_no_difference(ptxstep):
    source = "__global__ void k(float* a) { *a = 1; }"
    run(ptxstep, source, "a=f32[]:0,0,0,2")
    run(ptxstep, source, "a=f32[]:0,0,0,3", to="b")
    assert verdicts(ptxstep.json("diff", "a", "b", "--as", "a=f32[2]")) == ["same-in-views"]


def test_an_unnamed_view_hides_no_store(ptxstep):
    source = (
        "__global__ void k(float* small, float* large, float v) { large[40000] = v; *large = 1; }"
    )
    for name, value in [("a", 1), ("b", 2)]:
        run(ptxstep, source, "small=f32[4]", "large=f32[50000]", f"f32:{value}", to=name)
    assert_has(ptxstep.finding("diff", "a", "b", "--as", "f32[2x2]"), buffer="large", index=40000)


@pytest.mark.sampled
@pytest.mark.parametrize(
    "calls",
    [
        r'printf("%d has %d\n", t, x[t])',
        'printf("%d:%d ", t, x[t])',
        r'printf("%s%d\n%d\n", "", t, x[t])',
        r'printf("%s%d\n%d\n", "thread ", t, x[t])',
        r'printf("%d%s%d\n", t, " has\n", x[t])',
        r'printf("%s %d %d\n", t ? "odd" : "even", t, x[t]); printf("done\n")',
        r'printf("thread %d\nvalue %d\n", t, x[t])',
        r'printf("["); printf("%d %5.1f", t, 1.0 * x[t]); printf("]\n")',
    ],
)
def test_printed_text_counts_in_any_order(ptxstep, calls):
    source = f"""__global__ void k(int* x, int flip, int swap) {{
      const int t = blockIdx.x ^ flip;
      x += swap; {calls};
    }}"""
    for name, flip, swap in [("a", 0, 0), ("reordered", 1, 0), ("swapped", 0, 1)]:
        run(ptxstep, source, "x=i32[]:7,8,7", f"i32:{flip}", f"i32:{swap}", to=name, grid=2)
    assert verdicts(ptxstep.json("diff", "a", "reordered")) == ["same"]
    assert "printed" in ptxstep.finding("diff", "a", "swapped")["message"]


def test_printed_text_counts_in_every_command(ptxstep):
    source = r'__global__ void k(int* x) { printf("%d\n", *x + 1 > *x); }'
    run(ptxstep, source, f"x=i32[]:{2**31 - 1}")
    report = replay_with(ptxstep, source.replace("%d", "%d!"), "-o", "b", status=1)
    assert "'1!' only in the replay" in report["findings"][0]["message"]
    ptxstep("step", "a", "b", "--device", "cpu", "--against", "cpu", status=1)
    swept = ptxstep.json("sweep", "a", "--device", "cpu", status=1)
    assert "printed" in swept["findings"][0]["message"]

    forged = Reader(ptxstep.folder / "a")
    (outcome,) = forged.of_type("outcome")
    del outcome["printed"], outcome["printed_digest"]
    forged.rewrite()
    ptxstep("replay", "a", status=1)
    ptxstep("shrink", "a", "-o", "small", "--device", "cpu")
    forged.of_type("origin")[0]["command"] = "capture"
    forged.rewrite()
    assert verdicts(ptxstep.json("replay", "a")) == ["same"]


@pytest.mark.heavy
def test_printed_text_beyond_what_a_snapshot_holds(ptxstep):
    source = r"""__global__ void k(int last) {
      for (int i = 0; i < 1200; ++i) printf("%1000d%c\n", i, 200);
      printf("%d\n", last);
    }"""
    run(ptxstep, source, "i32:1")
    run(ptxstep, source, "i32:2", to="b")
    ptxstep("replay", "a")
    ptxstep("diff", "a", "b", status=1)
    older = Reader(ptxstep.folder / "a")
    del older.of_type("outcome")[0]["printed_digest"]
    older.rewrite()
    assert "could not be compared" in ptxstep.error("replay", "a")


@pytest.mark.parametrize("store", ["y[blockIdx.x] = 1", "atomicAdd(y, 1)"])
def test_chosen_blocks_must_keep_their_stores(ptxstep, store):
    source = f"__global__ void k(int* y, int n) {{ if (blockIdx.x < n) {store}; }}"
    run(ptxstep, source, "y=i32[4]:0", "i32:4", grid=4)
    assert verdicts(replay_with(ptxstep, source, "--block", 2, status=0)) == ["same"]
    ptxstep("replay", "a", "--block", 2, status=2 if "atomic" in store else 0)
    dropped = replay_with(ptxstep, source.replace("<", ">"), "--block", 2, status=1)
    assert dropped["findings"][0]["buffer"] == "y"


def test_a_fix_is_judged_in_the_chosen_blocks(ptxstep):
    source = "__global__ void k(int* y) { y[blockIdx.x] = 1; }"
    run(ptxstep, source, "y=i32[3]", grid=4, status=1)
    mended = source.replace("blockIdx.x", "blockIdx.x % 3")
    assert verdicts(replay_with(ptxstep, mended, "--block", 3, status=0)) == ["fixed"]
    assert verdicts(replay_with(ptxstep, source, "--block", 1, status=2)) == ["not-checked"]


def test_a_fix_meets_the_checkers_that_found_the_fault(ptxstep):
    source = """__global__ void k(int* y) {
      __shared__ int tile[64];
      tile[threadIdx.x] = 0;
      __syncthreads();
      tile[threadIdx.x] = threadIdx.x;
      WAIT;
      y[threadIdx.x] = tile[63 - threadIdx.x];
    }"""
    run(ptxstep, source, "y=i32[64]", block=64, words=["--check", "-DWAIT="], status=1)
    assert verdicts(ptxstep.json("replay", "a", "-DWAIT=__syncthreads()")) == ["fixed"]
    assert ptxstep.finding("replay", "a", "-DWAIT=__syncwarp()")["kind"] == "race"
    spec = ptxstep.spec(
        source.replace("WAIT", ""),
        "racy",
        buffers={"y": {"type": "i32", "count": 64}},
        block=64,
        args=buffers("y"),
    )
    mended = ptxstep.write("mended.cu", source.replace("WAIT", "__syncthreads()"))
    assert verdicts(ptxstep.json("replay", spec, "--check", "--with", mended)) == ["fixed"]
    unchecked = ["-DWAIT=__syncthreads()", "--trace", "-o", "b"]
    assert "--check" in ptxstep.error("replay", "a", *unchecked)


@pytest.mark.parametrize("declared", ["", "__device__ int count;"])
def test_a_store_to_a_variable_that_was_not_recorded_counts(ptxstep, declared):
    run(ptxstep, declared + "__global__ void k(int* y) { *y = 1; }", "y=i32[1]")
    writes = "__device__ int count; __global__ void k(int* y) { *y = 1; count = 7; }"
    assert replay_with(ptxstep, writes, "-o", "b", status=1)["findings"][0]["buffer"] == "count"
    assert "count" in ptxstep.finding("diff", "a", "b")["message"]
    reads = "__device__ int count = 1; __global__ void k(int* y) { *y = count; }"
    assert verdicts(replay_with(ptxstep, reads, "--chain", status=0)) == ["same"]


def test_changed_code_keeps_the_recorded_variables(ptxstep):
    source = """namespace { __device__ int shift; }
    __global__ void set() { shift = 100; }
    __global__ void fill(float* y) { y[shift] = 1; }"""
    shape = {"grid": 1, "block": 1}
    launches = [{"kernel": "set"} | shape, {"kernel": "fill", "args": buffers("y")} | shape]
    fields = {"buffers": {"y": {"type": "f32", "count": 4}}, "launches": launches}
    ptxstep("run", ptxstep.spec(source, **fields), "-o", "a", status=1)
    ptxstep("run", ptxstep.spec(source, "copy", **fields), "-o", "b", status=1)
    assert verdicts(ptxstep.json("diff", "a", "b", status=1)) == ["same", "fault"]
    moved = source.replace("namespace {", "inline namespace other {")
    for same in [source, moved]:
        assert verdicts(replay_with(ptxstep, same, status=1)) == ["same", "fault"]
    for changed in [source.replace("shift", "offset"), source.replace("int shift", "float shift")]:
        report = replay_with(ptxstep, changed.replace("y[", "y[(int)"), "--launch", 1, status=2)
        assert "variable shift" in report["message"]
    mended = source.replace("y[shift]", "y[shift % 4]")
    assert verdicts(replay_with(ptxstep, mended, status=0)) == ["same", "fixed"]


@pytest.mark.sampled
@pytest.mark.parametrize("is_captured", [False, True])
@pytest.mark.parametrize("linkage", ["", 'extern "C" '])
def test_changed_code_must_take_the_recorded_types(ptxstep, linkage, is_captured):
    source = (
        linkage + "__global__ void k(double* y, int n) { for (int i = 0; i < n; ++i) y[i] += 1; }"
    )
    run(ptxstep, source, "y=f64[4]", "i32:8", status=1)
    if is_captured:
        forged = Reader(ptxstep.folder / "a")
        for parameter in forged.of_type("launch")[0]["parameters"]:
            del parameter["fields"]
        del forged.of_type("launch")[0]["buffers"][0]["element_type"]
        forged.rewrite()
    report = replay_with(ptxstep, source.replace("int n", "float n"), status=2)
    assert "parameter 1 (float n) of k takes f32" in report["message"]
    narrower = replay_with(ptxstep, source.replace("double", "float"), status=2)
    assert "points to f32" in narrower["message"]
    mended = source.replace("int n", "unsigned n").replace("i < n", "i < n / 2")
    assert verdicts(replay_with(ptxstep, mended, status=0)) == ["fixed"]


def test_a_kernel_that_cannot_be_matched_does_not_keep_its_code(ptxstep):
    other = "__global__ void other() {}"
    shape = {"grid": 1, "block": 1}
    launches = [{"kernel": "other"} | shape, {"kernel": "k", "args": [{"i32": 1}]} | shape]
    ptxstep("run", ptxstep.spec(other + "__global__ void k(int) {}", launches=launches), "-o", "a")
    overloads = other + "__global__ void k(unsigned) {} __global__ void k(float) {}"
    assert "has no kernel k(int)" in replay_with(ptxstep, overloads, status=2)["message"]


def test_no_code_mends_a_freed_graph_pointer(ptxstep):
    source = "__global__ void k(int* y) { y[9] = 1; }"
    run(ptxstep, source, "y=i32[1]", status=1)
    forged = Reader(ptxstep.folder / "a")
    message = "node 1 of the graph has a pointer into an allocation that was freed"
    forged.of_type("outcome")[0]["findings"] = [{"kind": "out-of-bounds", "message": message}]
    forged.rewrite()
    for words in [["--block", 0], ["-o", "b"]]:
        report = replay_with(ptxstep, source.replace("9", "0"), *words, status=1)
        assert message in report["findings"][0]["message"]
    assert message in ptxstep.finding("replay", "b")["message"]
    assert ptxstep.json("sweep", "a", "--device", "cpu", status=1)["verdict"] == "host-fault"
    assert "host program" in ptxstep.error("shrink", "a", "-o", "small")
