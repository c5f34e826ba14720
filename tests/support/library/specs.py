"""Correct kernels, most built from NVIDIA's libraries, and what NumPy says that they compute.

Each function of LIBRARY_SPECS writes a spec into a Product's folder. It returns the spec's name and
the expected contents of its output buffers.
"""

from pathlib import Path

import numpy as np
import pytest
from support.nvcc import nvcc
from support.product import ROOT

FOLDER = Path(__file__).parent
KEYS = np.random.RandomState(4).randint(-1000, 1000, 1400).astype(np.int32)
NOTHING = {"u8": 0}  # An empty struct, as an argument.
NULL = {"buffer": None}


def run_library_spec(ptxstep, spec, *options):
    """Returns its buffers. Compiling takes most of the time, so every build shares one cache."""
    ptxstep.environment["PTXSTEP_CACHE_DIR"] = str(ROOT / "build" / "library-cache")
    try:
        return ptxstep.outputs("run", spec, *options)
    except AssertionError as failure:
        if "named as in CUB 3.0" in str(failure):
            pytest.skip("this toolkit's CUB is not 3.0")
        raise


class Spec:
    def __init__(self, ptxstep):
        self.ptxstep = ptxstep
        self.buffers, self.launches, self.expected = {}, [], {}
        self.keys = self.given("keys", KEYS)

    def given(self, name, values):
        self.buffers[name] = {"file": self.ptxstep.write(f"{name}.npy", values)}
        return {"buffer": name}

    def scratch(self, name, count, kind="i32", **contents):
        self.buffers[name] = {"type": kind, "count": count} | contents
        return {"buffer": name}

    def out(self, name, expected, kind="i32", **contents):
        self.expected[name] = np.ravel(expected)
        return self.scratch(name, self.expected[name].size, kind, **contents)

    def launch(self, kernel, grid, block, *args, **others):
        args = [{"i32": arg} if isinstance(arg, int) else arg for arg in args]
        self.launches.append(
            {"kernel": kernel, "grid": grid, "block": block, "args": args} | others
        )

    def write(self, source):
        if (FOLDER / source).exists():
            self.ptxstep.write(source, (FOLDER / source).read_text())
        fields = {"source": source, "buffers": self.buffers, "launches": self.launches}
        return self.ptxstep.write("library.json", fields), self.expected


def cub_blocks(ptxstep):
    spec = Spec(ptxstep)
    tiles = np.split(KEYS, [480, 960])

    def on_tiles(kernel, *outputs):
        spec.launch(kernel, 3, 96, spec.keys, len(KEYS), *outputs)

    def each(function):
        return np.concatenate([np.ravel(function(tile)) for tile in tiles])

    halves = each(lambda tile: tile[:350:5].sum() / 2)
    on_tiles("reduce", spec.out("sums", each(np.sum)), spec.out("halves", halves, "f64"))
    for algorithm in ("RAKING", "WARP_SCANS"):
        on_tiles(f"scan<cub::BLOCK_SCAN_{algorithm}>", spec.out(algorithm, each(np.cumsum)))
    on_tiles("radix_sort", spec.out("order", each(lambda tile: tile.argsort(kind="stable"))))
    bins = 2 * np.bincount(abs(np.pad(KEYS, (0, 40))) % 50)
    on_tiles("histogram", spec.out("bins", bins, "u32", fill=0))
    heads = each(lambda tile: np.diff(np.trunc(tile / 500), prepend=9) != 0)
    on_tiles("flag_heads", spec.out("heads", heads))

    warps = KEYS[:96].reshape(3, 32)
    outputs = [
        spec.out("maxima", np.maximum.accumulate(warps.reshape(-1, 8), 1)),
        spec.out("segments", np.add.reduceat(warps, [0, 11, 22], 1)),
        spec.out("sevens", warps[:, :7].sum(1)),
        spec.out("sorted", np.sort(KEYS[:288].reshape(3, 96))),
    ]
    spec.launch("in_warps", 1, 96, spec.keys, *outputs)
    return spec.write("cub_blocks.cu")


def cub_device(ptxstep):
    spec = Spec(ptxstep)
    keys, count, tiles = spec.keys, len(KEYS), 4

    kernel = "detail::reduce::DeviceReduceSingleTileKernel<Small, int*, int*, int, Plus, int, int>"
    spec.launch(kernel, 1, 128, keys, spec.out("sum", KEYS.sum() + 5), count, NOTHING, 5, NOTHING)

    def fresh_tile_states(name):
        states = {"struct": [spec.scratch(name, 32 + tiles, "u64")]}
        spec.launch("detail::scan::DeviceScanInitKernel<ScanTileState<int>>", 1, 128, states, tiles)
        return states

    types = "Small, int*, int*, ScanTileState<int>, Plus, NullType, int, int, false, NullType"
    args = keys, spec.out("sums", np.cumsum(KEYS)), fresh_tile_states("scan"), 0, NOTHING, NOTHING
    spec.launch(f"detail::scan::DeviceScanKernel<{types}>", tiles, 128, *args, count)
    args = keys, count, fresh_tile_states("select"), spec.out("odd", KEYS[KEYS % 2 == 1])
    spec.launch("select_odd", tiles, 128, *args)

    # Two passes of merging follow the sort of each tile, and each goes to the other buffer.
    merge = "detail::merge_sort::DeviceMergeSort"
    types = "Small, int*, NullType*, int*, NullType*, int, Less, int, NullType"
    ping, pong = spec.out("merged", np.sort(KEYS)), spec.scratch("pong", count)
    splits, no_spill = spec.scratch("splits", tiles + 1), {"struct": [NULL]}
    args = {"bool": 1}, keys, NULL, ping, NULL, count, pong, NULL, NOTHING, no_spill
    spec.launch(f"{merge}BlockSortKernel<{types}>", tiles, 128, *args)
    for from_ping, merged_tiles in (({"bool": 1}, 2), ({"bool": 0}, 4)):
        args = from_ping, ping, pong, count, tiles + 1, splits, NOTHING, merged_tiles, 384
        spec.launch(f"{merge}PartitionKernel<int*, int, Less, int>", 1, 32, *args)
        args = from_ping, ping, NULL, count, pong, NULL, NOTHING, splits, merged_tiles, no_spill
        spec.launch(f"{merge}MergeKernel<{types}>", tiles, 128, *args)

    # One pass of the radix sort, on the lowest 8 bits.
    radix, types = "detail::radix_sort::DeviceRadixSort", "Small, SortOrder::Ascending, int"
    bins = spec.scratch("bins", 256, fill=0)
    spec.launch(f"{radix}HistogramKernel<{types}, int>", 2, 128, bins, keys, count, 0, 8, NOTHING)
    spec.launch(f"{radix}ExclusiveSumKernel<Small, int>", 1, 128, bins)
    out = spec.out("by_low_byte", KEYS[np.argsort(KEYS & 255, kind="stable")])
    progress = spec.scratch("look_back", 256 * tiles, fill=0), spec.scratch("next", 1, fill=0)
    args = *progress, NULL, bins, out, keys, NULL, NULL, count, 0, 8, NOTHING
    spec.launch(f"{radix}OnesweepKernel<{types}, NullType, int, int>", tiles, 128, *args)
    return spec.write("cub_device.cu")


def groups(ptxstep):
    spec = Spec(ptxstep)
    keys = KEYS[:768]

    def launch(kernel, *outputs, **others):
        spec.launch(kernel, 6, 128, spec.keys, *outputs, **others)

    def shared_by(size, function):
        return np.repeat(function(keys.reshape(-1, size), 1), size)

    launch(
        "in_tiles",
        spec.out("sums", shared_by(32, np.sum)),
        spec.out("maxima", shared_by(4, np.max) / 2, "f32"),
        spec.out("scans", np.cumsum(keys.reshape(-1, 16), 1)),
        spec.out("wide_sums", shared_by(64, np.sum)),
    )
    own, other = keys.reshape(-1, 32, 1), keys.reshape(-1, 1, 32)
    launch(
        "in_partitions",
        spec.out("label_sums", (other * (own % 4 == other % 4)).sum(2)),
        spec.out("sign_ranks", np.tril((own < 0) == (other < 0), -1).sum(2)),
        spec.out("odd_total", keys[keys % 2 == 1].sum(), fill=0),
    )
    blocks = keys.reshape(6, 128)
    launch("copy_ahead", spec.out("copied", blocks[:, ::-1] + blocks[:, 1 + np.arange(128) % 77]))
    spread = sum(weight * np.roll(keys, -200 * i) for i, weight in enumerate([1, 3, 3, 1]))
    launch("across_grid", spec.out("spread", spread), cooperative=True)
    bins = np.array([np.bincount(row, minlength=48) for row in abs(keys.reshape(2, -1)) % 48])
    launch("across_cluster", spec.out("bins", bins.reshape(2, 3, 16)[:, ::-1]))
    return spec.write("groups.cu")


def synchronization(ptxstep):
    spec = Spec(ptxstep)
    blocks = KEYS[:384].reshape(3, 128)
    products = (blocks * KEYS[1:385].reshape(3, 128))[:, ::-1]
    spec.launch("copy_with_barrier", 3, 128, spec.keys, spec.out("products", products[:, 32:]))
    columns = spec.out("columns", KEYS[: 7 * 64].reshape(7, 64).sum(0))
    spec.launch("produce_and_consume", 1, 128, spec.keys, 7, columns)
    totals = spec.out("totals", np.cumsum(blocks.sum(1)[::-1])[::-1])
    spec.launch("hand_down", 3, 128, spec.keys, spec.scratch("is_ready", 3, fill=0), totals)
    outputs = [
        spec.out("guarded_sum", blocks[:, ::16].sum(), fill=0),
        spec.out("maximum", blocks.max(), "f32", fill=0),
        spec.out("short_sums", blocks.reshape(-1, 2).sum(0).astype(np.int16), "i16", fill=0),
    ]
    spec.launch("take_turns", 3, 128, spec.keys, *outputs)
    return spec.write("synchronization.cu")


def thrust(ptxstep):
    spec = Spec(ptxstep)
    rows = KEYS.reshape(7, 200)
    spec.expected["keys"] = np.sort(rows).ravel()
    by_magnitude = np.take_along_axis(rows, np.argsort(abs(rows), kind="stable"), 1)
    outputs = [
        spec.out("distinct", [len(set(row)) for row in rows]),
        spec.out("negative", (rows < 0).sum(1)),
        spec.out("sums", np.cumsum(rows, 1)),
    ]
    spec.launch("in_rows", 1, 7, spec.keys, spec.out("by_magnitude", by_magnitude), 200, *outputs)
    nvcc(FOLDER / "thrust.cu", "-ptx", "-arch=sm_90", "-lineinfo", "-o", ptxstep.folder / "k.ptx")
    return spec.write("k.ptx")


def runtime(ptxstep):
    spec = Spec(ptxstep)

    def sums_of_runs(period):
        return [KEYS[t : t + t % period].sum() for t in range(128)]

    outputs = spec.out("list_sums", sums_of_runs(5)[::-1]), spec.out("oddities", [0] * 128)
    spec.launch("lists", 1, 128, spec.keys, *outputs)
    spec.launch("stacks", 1, 128, spec.keys, spec.out("stack_sums", sums_of_runs(11)))
    nvcc(FOLDER / "runtime.cu", "-ptx", "-arch=sm_90", "-o", ptxstep.folder / "k.ptx")
    return spec.write("k.ptx")


def by_hand(ptxstep):
    spec = Spec(ptxstep)
    fibonacci = [1, 1, 2, 3, 5, 8, 13, 21]
    results = [fibonacci[t % 8] if t % 2 else t // 2 - 7 for t in range(40)]
    spec.launch("in_registers", 1, 40, spec.out("results", results))
    spec.launch("trade_registers", 1, 256, spec.keys, spec.out("reversed", KEYS[127::-1]))
    return spec.write("by_hand.ptx")


LIBRARY_SPECS = [cub_blocks, cub_device, groups, synchronization, thrust, runtime, by_hand]
