"""Code that is linked, has vtables or counts clusters, and GPUs of other sizes, on the CPU."""

import subprocess

import numpy as np
import pytest
from support.nvcc import nvcc
from support.product import buffers, verdicts
from support.snapshot_format import Reader

SHAPES = """struct Shape {
    int side;
    __device__ virtual int area() const = 0;
  };
"""
BUILD = """__device__ void* operator new(decltype(sizeof 0), Shape* place) { return place; }
  struct Square : Shape { __device__ int area() const override { return side * side; } };
  struct Strip : Shape { __device__ int area() const override { return 2 * side; } };
  extern "C" __global__ void build(Shape* shapes) {
    (new (shapes) Square)->side = 5;
    (new (shapes + 1) Strip)->side = 7;
  }
"""
MEASURE = """extern "C" __global__ void measure(Shape* shapes, int* areas) {
    areas[threadIdx.x] = shapes[threadIdx.x].area();
  }
"""
OBJECTS = {
    "buffers": {"shapes": {"type": "u64", "count": 4}, "areas": {"type": "i32", "count": 2}},
    "launches": [
        {"kernel": "build", "grid": 1, "block": 1, "args": buffers("shapes")},
        {"kernel": "measure", "grid": 1, "block": 2, "args": buffers("shapes", "areas")},
    ],
}


def out(count, **contents):
    return [{"name": "out", "buffer": {"type": "i32", "count": count} | contents}]


def test_an_object_keeps_its_vtable_from_one_launch_to_the_next(ptxstep):
    spec = ptxstep.spec(SHAPES + BUILD + MEASURE, **OBJECTS)
    assert ptxstep.outputs("run", spec, "-o", "s")["areas"].tolist() == [25, 14]
    assert verdicts(ptxstep.json("replay", "s", "--check")) == ["same", "same"]


def test_a_byte_is_a_variable_in_a_namespace_of_any_name(ptxstep):
    source = """namespace mylib::cuda { __device__ bool verbose; }
      namespace cub { static __device__ char level; }
      __global__ void set() { mylib::cuda::verbose = true, cub::level = 6; }
      __global__ void get(int* out) { *out = mylib::cuda::verbose + cub::level; }"""
    one = {"grid": 1, "block": 1}
    launches = [one | {"kernel": "set"}, one | {"kernel": "get", "args": out(1)}]
    assert ptxstep.outputs("run", ptxstep.spec(source, launches=launches))["out"].tolist() == [7]


CALLER = """extern __device__ int scale;
  extern __constant__ int weights[4];
  __device__ int* scale_pointer = &scale;
  __device__ int other(const int* in);
  static __device__ int hidden = 1;
  template <class T> __device__ __noinline__ T square(T x) { return x * x; }
  extern "C" __global__ void fill(int* out, int at) {
    printf("caller ");
    *out = other(out + at) * *scale_pointer + square(weights[1]) + hidden++;
  }
"""
CALLEE = """__device__ int scale = 3;
  __constant__ int weights[4] = {1, 2, 3, 4};
  static __device__ int hidden = 10;
  template <class T> __device__ __noinline__ T square(T x) { return x * x; }
  __device__ int other(const int* in) {
    printf("callee");
    return square(*in) + hidden++;
  }
"""


@pytest.mark.sampled
@pytest.mark.parametrize("form", ["cubin", "fatbin -lineinfo", "fatbin -G"])
def test_separately_compiled_units_run_together(ptxstep, form):
    kind, *options = form.split()
    folder, arch = ptxstep.folder, "-arch=sm_90"
    units = {"caller": SHAPES + CALLER + MEASURE, "callee": SHAPES + CALLEE + BUILD}
    for name, source in units.items():
        path = folder / ptxstep.write(f"{name}.cu", "#include <cstdio>\n" + source)
        output = path.with_suffix(f".{kind}")
        nvcc(path, arch, "-w", "-rdc=true", f"-{kind}", *(options or ["-lineinfo"]), "-o", output)
    parts = [folder / f"{name}.{kind}" for name in units]
    if kind == "cubin":
        subprocess.run(["nvlink", arch, *parts, "-o", folder / "k.cubin"], check=True)
    else:
        (folder / "k.fatbin").write_bytes(b"".join(part.read_bytes() for part in parts))

    def spec(at):
        fill = {"kernel": "fill", "grid": 1, "block": 1, "args": [*out(1, fill=4), {"i32": at}]}
        launches = [*OBJECTS["launches"], fill]
        return ptxstep.write("k.json", OBJECTS | {"source": f"k.{kind}", "launches": launches})

    outputs = ptxstep.outputs("run", spec(0), "-o", "s")
    assert outputs["out"].tolist() == [(4 * 4 + 10) * 3 + 2 * 2 + 1]
    assert outputs["areas"].tolist() == [25, 14]
    snapshot = Reader(folder / "s")
    assert snapshot.of_type("outcome")[-1]["printed"] == "caller callee"

    # `step` gives the joined PTX to the driver.
    (folder / "joined.ptx").write_bytes(snapshot.blob(snapshot.of_type("code")[0]["ptx"]))
    subprocess.run(["ptxas", arch, "joined.ptx"], cwd=folder, check=True)
    if kind == "fatbin":
        fault = ptxstep.finding("run", spec(100))
        line = (folder / "callee.cu").read_text().splitlines()[fault["line"] - 1]
        assert fault["file"].endswith("callee.cu")
        assert "square(*in)" in line


# As nvcc writes `__block_size__((4, 2, 1), (2, 3, 1))`. Each thread stores what it was told.
CLUSTERS = """.version 9.0
.target sm_90
.address_size 64
.visible .entry k(.param .u64 out)
.blocksareclusters .reqntid 4, 2, 1 .reqnctapercluster 2, 3, 1
{
  .reg .b32 a, b, c, d, i;
  .reg .b64 p;
  mov.u32 a, %nctaid.x; mov.u32 b, %ctaid.y; mov.u32 c, %ctaid.x;
  mad.lo.u32 i, a, b, c;
  mov.u32 b, %ntid.x; mov.u32 c, %clusterid.x; mov.u32 d, %cluster_ctarank;
  ld.param.u64 p, [out];
  mad.wide.u32 p, i, 16, p;
  st.global.v4.u32 [p], {a, b, c, d};
}
"""


def cluster_spec(ptxstep, block, blocks):
    fields = {"grid": 5, "block": block, "args": out(4 * blocks)}
    return ptxstep.write("k.json", {"source": ptxstep.write("k.ptx", CLUSTERS)} | fields)


@pytest.mark.parametrize("block", [[1, 1, 1], [4, 2, 1]])
def test_the_grid_counts_clusters_where_blocks_are_clusters(ptxstep, block):
    told = ptxstep.outputs("run", cluster_spec(ptxstep, block, 30), "-o", "s")["out"]
    expected = [[10, 4, x // 2, x % 2 + 2 * y] for y in range(3) for x in range(10)]
    np.testing.assert_array_equal(told.reshape(30, 4), expected)
    launch = Reader(ptxstep.folder / "s").of_type("launch")[0]
    assert (launch["grid"], launch["block"]) == ([5, 1, 1], block)
    assert verdicts(ptxstep.json("replay", "s")) == ["same"]


def test_every_command_reaches_the_last_block_of_a_grid_of_clusters(ptxstep):
    assert ptxstep.finding("run", cluster_spec(ptxstep, 1, 29), "-o", "s")["block"] == [9, 2, 0]
    ptxstep("shrink", "s", "-o", "small", "--device", "cpu")
    assert ptxstep.finding("replay", "small")["block"] == [9, 2, 0]
    assert "requires (4,2,1)" in ptxstep.error("run", cluster_spec(ptxstep, 8, 30))


@pytest.mark.heavy
def test_the_cpu_has_as_many_multiprocessors_as_the_gpu_that_recorded(ptxstep):
    source = """__global__ void k(int* out) {
        if (threadIdx.x != 0) return;
        atomicAdd(out, 1);
        while (*static_cast<volatile int*>(out) < gridDim.x) {}
        asm("mov.u32 %0, %%nsmid;" : "=r"(out[1]));
      }"""
    spec = ptxstep.spec(source, block=1024, cooperative=True, args=out(2, fill=0))
    assert ptxstep.outputs("run", spec, "-o", "s")["out"].tolist() == [1, 132]

    # A multiprocessor holds 2,048 threads, so this grid fills a GPU of 148.
    snapshot = Reader(ptxstep.folder / "s")
    snapshot.of_type("origin")[0]["device"].update(kind="gpu", multiprocessors=148)
    snapshot.of_type("launch")[0]["grid"] = [296, 1, 1]
    snapshot.rewrite()
    ptxstep("replay", "s", "-o", "again", status=1)
    assert ptxstep.values("again", "out") == [296, 148]
    assert verdicts(ptxstep.json("replay", "again")) == ["same"]


TILED_BY_TARGET = """extern "C" __global__ void k(int* out) {
  const int tile = __CUDA_ARCH__ >= 1000 ? TILE : 4;
  for (int i = 0; i < tile; ++i) out[blockIdx.x * tile + i] = 1;
}"""


@pytest.mark.parametrize(("tile", "status"), [(4, 0), (8, 2)])
def test_another_builds_ptx_counts_only_if_it_gives_the_recorded_result(ptxstep, tile, status):
    """As in CUB, the grid suits the tiles of the machine code that ran."""
    source = ptxstep.folder / ptxstep.write("k.cu", TILED_BY_TARGET)
    targets = ["-gencode=arch=compute_90,code=sm_90", "-gencode=arch=compute_100,code=compute_100"]
    nvcc(source, f"-DTILE={tile}", "-fatbin", *targets, "-o", source.with_suffix(".fatbin"))
    nvcc(source, f"-DTILE={tile}", "-ptx", "-arch=sm_100", "-o", source.with_suffix(".ptx"))
    words = ["--grid", 2, "--block", 1, "--arg", "out=i32[8]:0", "-DTILE=4", "--model", "sm_90"]
    ptxstep("run", source, *words, "-o", "s")
    snapshot = Reader(ptxstep.folder / "s")
    (code,) = snapshot.of_type("code")
    del code["source"]
    for key, suffix in (("binary", ".fatbin"), ("ptx", ".ptx")):
        code[key] = snapshot.store(source.with_suffix(suffix).read_bytes())
    snapshot.rewrite()
    said = ptxstep("replay", "s", "--check", status=status)
    assert "its only PTX is a build for sm_100" in (said.stderr if status == 2 else said.stdout)
    ptxstep("replay", "s", "--check", "--model", "sm_100", status=status // 2)
