"""Copies through tensor maps, and changes to the maps themselves."""

import math

import numpy as np

from .case import (
    CONTROL_BYTES,
    FIRST_ONLY,
    SIGNALLED,
    WAIT_FOR_BULK,
    Case,
    TensorMap,
    expect,
    generator,
    noise,
    wait,
)

# In the order of CUtensorMapDataType.
ELEMENTS = ["u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f64", "bf16"]
ELEMENTS += ["f32 ftz", "tf32", "tf32 ftz"]
TILE_BYTES = 4096
TENSOR_START = 4352
# The words after the mbarrier are five coordinates, a place in the tile, a size and three offsets.
READ_CONTROL = """ld.shared.v4.b32 {r1, r2, r3, r4}, [bar+16]; ld.shared.v4.b32 {r5, r6, r7, r8},
  [bar+32]; add.u32 r6, r6, tile; ld.shared.v4.b16 {h1, h2, h3, h0}, [bar+48];"""


def kind_of(element):
    return ELEMENTS[element].split()[0].lstrip("t")


def width_of(element):
    return int(kind_of(element).lstrip("bfsu")) // 8


def operand(rank, at="map"):
    return f"[{at}, {{{', '.join(f'r{i + 1}' for i in range(rank))}}}]"


def load(rank, im2col=False, at="map"):
    mode = "im2col" if im2col else "tile"
    offsets = f", {{{', '.join(f'h{i + 1}' for i in range(rank - 2))}}}" if im2col else ""
    return f"""{expect("r7")}
      cp.async.bulk.prefetch.tensor.{rank}d.L2.global.{mode} {operand(rank, at)}{offsets};
      cp.async.bulk.tensor.{rank}d.shared::cluster.global.{mode}.{SIGNALLED}
        [r6], {operand(rank, at)}, [bar]{offsets}; {wait()}"""


def store(rank, im2col=False, reduction=None):
    opcode = "cp.reduce.async" if reduction else "cp.async"
    mode = (f".{reduction}" if reduction else "") + (".im2col_no_offs" if im2col else "")
    return f"""{opcode}.bulk.tensor.{rank}d.global.shared::cta{mode}.bulk_group
      {operand(rank)}, [r6]; {WAIT_FOR_BULK}"""


def box_bytes(tensor):
    if tensor.interleave:
        counts = [-(-size // step) for size, step in zip(tensor.box, tensor.steps, strict=False)]
        pixels = tensor.box[1] if tensor.corners else math.prod(counts[:-2] + counts[-1:])
        return pixels * 16 * tensor.interleave
    if tensor.corners:
        return math.prod(tensor.box) * width_of(tensor.element)
    outer = zip(tensor.box[1:], tensor.steps[1:], strict=True)
    rows = math.prod(-(-size // step) for size, step in outer)
    return rows * tensor.box[0] * width_of(tensor.element)


def tensor_case(name, action, tensor, start, place=0, offsets=(), extent=None, **others):
    rows = zip(tensor.sizes[1:], tensor.pitches, strict=True)
    extent = extent or tensor.sizes[0] * 8 + sum((size - 1) * pitch for size, pitch in rows)
    data = noise(name, tensor.offset + -(-extent // 16) * 16, kind_of(tensor.element))
    control = np.zeros(12, np.int32)
    control[: len(start)] = start
    control[5:7] = place, box_bytes(tensor)
    control[8:].view(np.uint16)[: len(offsets)] = offsets
    for block in range(1, others.get("blocks", 1) + 1):
        end = block * (TILE_BYTES + CONTROL_BYTES)
        data[end - control.nbytes : end] = control.view(np.uint8)
    body = f"{FIRST_ONLY} {READ_CONTROL} {action}"
    return Case(name, body, data, TILE_BYTES, tensor_map=tensor, **others)


def random_tensor(random, rank, element, swizzle):
    """Its box is left to the caller, but for the first dimension."""
    piece = 16 // width_of(element)
    max_pieces = 1 << swizzle if swizzle else 5
    pieces = max_pieces if random.rand() < 0.6 else random.randint(1, max_pieces + 1)
    sizes = [random.randint(piece, (pieces + 2) * piece)]
    sizes += [random.randint(1, [0, 0, 30, 9, 6, 4][rank] + 1) for _ in range(rank - 1)]
    pitches = [(-(-sizes[0] // piece) + random.randint(2)) * 16]
    for size in sizes[1:]:
        pitches.append(pitches[-1] * size + 16 * random.randint(2))
    steps = [1] + [int(random.choice([1, 1, 1, 1, 2, 3, 8])) for _ in range(rank - 1)]
    return TensorMap(
        TENSOR_START + 16 * random.randint(4),
        element,
        sizes,
        pitches[: rank - 1],
        [pieces * piece],
        steps,
        swizzle,
        promotion=random.randint(4),
        nan_fill=random.randint(2) if "f" in ELEMENTS[element] else 0,
    )


def random_tile(name, rank, element, is_load, reduction=None, first_step=1):
    random = generator(name)
    tensor = random_tensor(random, rank, element, random.randint(4))
    tensor.steps[0] = first_step
    for step in tensor.steps[1:]:
        tensor.box.append(random.randint(1, [0, 0, 24, 4, 2, 2][rank] * step + 1))
    start = [random.randint(-is_load, 2) * 16 // width_of(element)]
    start += [random.randint(-is_load, -(-size // 2)) for size in tensor.sizes[1:]]
    action = load(rank) if is_load else store(rank, reduction=reduction)
    return tensor_case(name, action, tensor, start, 128 * random.randint(8))


def random_columns(name, rank, element, is_load):
    random = generator(name)
    tensor = random_tensor(random, rank, element, random.randint(4))
    tensor.box.append(random.randint(1, 25))
    tensor.steps[-1] = 1
    lower = [random.randint(-2, 1) if is_load else 0 for _ in range(rank - 2)]
    upper = [random.randint(1 - min(size, 3), 1 + is_load) for size in tensor.sizes[1:-1]]
    tensor.corners = lower, upper
    spans = zip(lower, upper, tensor.sizes[1:-1], strict=True)
    start = [random.randint(2) * 16 // width_of(element)]
    start += [random.randint(low, size + high) for low, high, size in spans]
    start += [random.randint(-(-tensor.sizes[-1] // 2))]
    action = load(rank, True) if is_load else store(rank, True)
    offsets = random.randint(3, size=rank - 2)
    return tensor_case(name, action, tensor, start, 128 * random.randint(8), offsets)


def random_interleaved(name, rank, element, is_load, im2col):
    """The dimensions are the spatial ones, then the slices of channels, and then the images."""
    random = generator(name)
    interleave = random.randint(1, 3)
    sizes = [random.randint(3, 20)] + [random.randint(2, 4) for _ in range(rank - 1)]
    pitches = [(sizes[0] + random.randint(2)) * 16 * interleave]
    for size in sizes[1:-1]:
        pitches.append(pitches[-1] * size)
    steps = [int(random.choice([1, 1, 1, 2, 3])) for _ in range(rank)]
    swizzle = 1 if interleave == 2 else random.randint(4)
    box = [max(4, 16 // width_of(element))] + [random.randint(1, 3) for _ in range(rank - 1)]
    tensor = TensorMap(TENSOR_START, element, sizes, pitches, box, steps, swizzle)
    tensor.interleave = interleave
    tensor.nan_fill = random.randint(2) if "f" in ELEMENTS[element] else 0
    start = [random.randint(-is_load, 3)] + [random.randint(2) for _ in range(rank - 1)]
    start[-2] = random.choice([0, 1, 1, 1, 1, sizes[-2]])
    if im2col:
        tensor.box = [16 * interleave // width_of(element), random.randint(1, 40)]
        tensor.corners = [-int(is_load)] * (rank - 2), [-random.randint(2)] * (rank - 2)
        start[:-2] = [min(at, size - 2) for at, size in zip(start[:-2], sizes, strict=False)]
    action = load(rank, im2col) if is_load else store(rank, im2col)
    offsets = random.randint(2, size=rank - 2)
    extent = pitches[-1] * (sizes[-1] + 1)
    return tensor_case(name, action, tensor, start, 256 * random.randint(4), offsets, extent)


def random_cases():
    for i in range(72):
        is_load, im2col = i % 4 != 0, i >= 48
        yield random_interleaved(f"interleaved {i}", i % 3 + 3, i % 13, is_load, im2col)
    for i in range(130):
        yield random_tile(f"tile load {i}", i % 5 + 1, i % 13, True)
    for i in range(65):
        yield random_tile(f"tile store {i}", i % 5 + 1, i % 13, False)
    for i in range(12):
        yield random_tile(f"tile with a first step {i}", 2, i, i < 8, first_step=i % 3 + 2)
    for i in range(60):
        yield random_columns(f"im2col load {i}", i % 3 + 3, i % 13, True)
    for i in range(18):
        yield random_columns(f"im2col store {i}", i % 3 + 3, i % 13, False)


def matrix(element="u32", **changes):
    number = ELEMENTS.index(element)
    columns = 64 // width_of(number)
    fields = {"sizes": [columns + 3, 20], "pitches": [96], "box": [columns, 16], "steps": [1, 1]}
    return TensorMap(**{"offset": TENSOR_START, "element": number} | fields | changes)


def reductions():
    integers = ["u32", "s32", "u64", "s64"]
    for reduction, elements, lacking in (
        ("add", [*integers[:3], *ELEMENTS[6:]], ["u8", "u16", "s64"]),
        ("min", [*integers, "f16", "bf16"], ["u16", "f32", "f64"]),
        ("max", [*integers, "f16", "bf16"], []),
        ("inc", ["u32"], ["s32", "u64"]),
        ("dec", ["u32"], []),
        ("and", integers[:3], ["u16", "s64", "f32"]),
        ("or", integers[:3], []),
        ("xor", integers[:3], []),
    ):
        for element in elements + lacking:
            name, action = f"tensor {reduction} {element}", store(2, reduction=reduction)
            fault = "no such reduction" if element in lacking else ""
            yield tensor_case(name, action, matrix(element), [0, 1], fault=fault)
    for i in range(10):
        yield random_tile(f"tile reduction {i}", i % 5 + 1, [2, 7][i % 2], False, "add")


def edges():
    for element in ("f32 ftz", "tf32", "tf32 ftz"):
        yield tensor_case(f"tensor of {element}", load(2), matrix(element), [0, 0])
    ties = tensor_case("tensor of tf32 with ties", load(2), matrix("tf32"), [0, 0])
    words = ties.data[TENSOR_START:].view(np.uint32)
    words[:] = words & 0xFFFFE000 | 0x1000
    yield ties
    huge = matrix(sizes=[2**31, 2**31], pitches=[2**39 + 2**36], box=[256, 1])
    yield tensor_case("a huge tensor", load(2), huge, [8, 0], extent=2048)
    for sizes, pitch in (
        ([19, 9999], 96),
        ([24, 9999], 96),
        ([512, 64], 2048),
        ([512, 4096], 2048),
    ):
        large = matrix(sizes=sizes, pitches=[pitch], box=[32, 2], swizzle=3, promotion=2)
        yield tensor_case(f"a tensor of {sizes}", load(2), large, [0, 0], extent=4096)
    yield tensor_case("rows that overlap", load(2), matrix(pitches=[16]), [0, 0])
    yield tensor_case("rows that coincide", load(2), matrix(pitches=[0]), [0, 0])
    yield tensor_case("a box far outside", load(2), matrix(), [-(2**31), 2**31 - 100])
    yield tensor_case("a store far outside", store(2), matrix(), [64, 100])
    images = {"sizes": [19, 5, 4], "pitches": [96, 480], "steps": [1, 1, 1]}
    columns = matrix(**images, corners=([-1], [-1]))
    yield tensor_case("im2col from before the first image", load(3, True), columns, [0, 0, -1])
    skipping = matrix(**images | {"steps": [1, 1, 2]}, corners=([0], [0]))
    yield tensor_case("im2col with a step between images", load(3, True), skipping, [0, 0, 0])
    too_wide, too_high = matrix(sizes=[2**31 + 1, 20]), matrix(sizes=[19, 2**31 + 1])
    for name, action, tensor, start, fault in (
        ("too wide a tensor", load(2), too_wide, [0, 0], "above 2^31"),
        ("too high a tensor", load(2), too_high, [0, 0], "above 2^31"),
        ("a load from a misaligned column", load(2), matrix(), [1, 0], "starts at column 1"),
        ("a store to a misaligned column", store(2), matrix(), [1, 0], "starts at column 1"),
        ("a store to a negative row", store(2), matrix(), [0, -1], "negative coordinate"),
        ("too few coordinates", load(1), matrix(), [0], "tiled copies in 2 dimensions"),
        ("a tiled load by an im2col map", load(3), columns, [0, 0, 0], "is for im2col copies"),
        ("im2col from before the corners", load(3, True), columns, [0, -2, 0], "map's corners"),
        ("im2col from past the corners", load(3, True), columns, [0, 4, 0], "map's corners"),
    ):
        yield tensor_case(name, action, tensor, start, extent=2048, fault=fault)
    yield tensor_case("a misaligned tile", load(2), matrix(), [0, 0], 64, fault="to 128 bytes")
    multicast = f"""{expect("r7")} setp.eq.u32 p, rank, 1; mov.b16 h1, 3;
      @p cp.async.bulk.tensor.2d.shared::cluster.global.{SIGNALLED}.multicast::cluster
        [r6], {operand(2)}, [bar], h1; {wait()}"""
    tensor = matrix(offset=2 * TENSOR_START, swizzle=2)
    yield tensor_case("cluster: tensor multicast", multicast, tensor, [4, 9], blocks=2)


def replace(field, value, space="shared::cta", at="tile"):
    kind = "b64" if field in ("global_address", "global_stride") else "b32"
    return f"tensormap.replace.tile.{field}.{space}.b1024.{kind} [{at}], {value};"


def changed_maps():
    changes = [("global_address", "0x123456789ab0"), ("rank", "3")]
    changes += [("global_stride", f"{i}, {0xFEDCBA9870 >> i << 4 & 2**40 - 1}") for i in range(4)]
    for i in range(5):
        changes += [("box_dim", f"{i}, {256 - 50 * i}"), ("global_dim", f"{i}, {77777 << i}")]
        changes += [("element_stride", f"{i}, {8 - i}")]
    counts = {"elemtype": 13, "interleave_layout": 3, "swizzle_mode": 4, "fill_mode": 2}
    changes += [(field, value) for field, count in counts.items() for value in range(count)]
    for space, base, apart in (("shared::cta", "tile", 0), ("global", "far+192", 1)):
        for half in (0, 1):
            chosen = enumerate(changes[half::2])
            action = "".join(replace(*change, space, f"{base}+{128 * i}") for i, change in chosen)
            name = f"tensormap.replace in {space} {half}"
            yield tensor_case(name, action, matrix(), [], extent=TILE_BYTES * apart)

    for element in (2, 7, 8, 9, 10, 11, 12):
        fields = [("global_address", "l1"), ("rank", 1), ("elemtype", element), ("swizzle_mode", 2)]
        fields += [("global_stride", "0, 96"), ("fill_mode", int(element != 2))]
        tensor = matrix({2: "u32", 9: "f64"}.get(element, "bf16" if element == 10 else "f32"))
        for i in (0, 1):
            fields += [("box_dim", f"{i}, {tensor.box[i]}"), ("element_stride", f"{i}, 1")]
            fields += [("global_dim", f"{i}, {tensor.sizes[i]}")]
        # The map holds an address, which differs from run to run, so it is wiped at the end.
        action = f"""mad.lo.u32 r9, t, 4, tile; st.shared.u32 [r9], 0; bar.sync 0;
          add.u64 l1, image, {TENSOR_START}; add.u64 l2, far, 64;
          @!first bra publish; {"".join(replace(*field) for field in fields)}
          publish: bar.sync 0;
          tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned
            [l2], [tile], 128;
          fence.proxy.tensormap::generic.acquire.gpu [l2], 128; bar.sync 0;
          {FIRST_ONLY} {READ_CONTROL} {load(2, at="l2")}
          st.shared.u64 [tile], 0; st.global.u64 [l2], 0;"""
        case = tensor_case(f"a map made on the device, of type {element}", "", tensor, [0, 9], 512)
        case.body = action
        yield case


def cases():
    return [*random_cases(), *reductions(), *edges(), *changed_maps()]
