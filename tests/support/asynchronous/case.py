"""A small kernel with one buffer, whose final contents are recorded on a GPU."""

import zlib
from dataclasses import dataclass

import numpy as np

HEADER = ".version 8.8\n.target sm_90a\n.address_size 64\n"
CONTROL_BYTES = 64


@dataclass
class TensorMap:
    """The arguments of cuTensorMapEncodeTiled or, with corners, of cuTensorMapEncodeIm2col."""

    offset: int
    element: int
    sizes: list
    pitches: list
    box: list  # For im2col, the channels of a pixel and the number of pixels.
    steps: list
    swizzle: int = 0
    promotion: int = 0
    nan_fill: int = 0
    interleave: int = 0
    corners: tuple | None = None


@dataclass
class Case:
    """The buffer starts with an image of each block's shared memory, which is loaded before `body`
    and stored after it. The image is `tile_bytes` at `tile`, and then 64 bytes at `bar`: an
    mbarrier that expects `arrivals`, and words for the body's own use. `far` follows the images.

    An H100 writes an mbarrier to memory only when it is invalidated, so that is done at the end.
    Its lowest bit, by which the CPU then marks it, is cleared.
    """

    name: str
    body: str
    data: np.ndarray
    tile_bytes: int
    threads: int = 32
    blocks: int = 1  # They form one cluster.
    arrivals: int = 1
    tensor_map: TensorMap | None = None
    fault: str = ""  # Part of the CPU's finding, for a case that a GPU fails too.

    def kernel(self, name):
        image = self.tile_bytes + CONTROL_BYTES
        sync = "barrier.cluster.arrive; barrier.cluster.wait;" if self.blocks > 1 else "bar.sync 0;"

        def for_each_piece(label, move):
            return f"""mul.lo.u32 r, t, 16;
  {label}: setp.ge.u32 p, r, {image}; @p bra {label}_done;
  add.u32 r1, tile, r; cvt.u64.u32 l, r; add.u64 l, l, image; {move}
  add.u32 r, r, {16 * self.threads}; bra {label};
  {label}_done:"""

        load = "ld.global.v2.b64 {l1, l2}, [l]; st.shared.v2.b64 [r1], {l1, l2};"
        store = "ld.shared.v2.b64 {l1, l2}, [r1]; st.global.v2.b64 [l], {l1, l2};"
        return f""".entry {name}(.param .align 64 .b8 map_bytes[128], .param .u64 buffer) {{
  .reg .pred first, p, p<4>; .reg .b16 h<4>; .reg .b32 t, rank, tile, bar, r, r<10>;
  .reg .b64 image, far, map, l, l<6>; .shared .align 1024 .b8 memory[{image}];
  mov.u32 t, %tid.x; mov.u32 rank, %ctaid.x; setp.eq.u32 first, t, 0;
  mov.u32 tile, memory; add.u32 bar, tile, {self.tile_bytes};
  mov.u64 map, map_bytes; cvta.param.u64 map, map;
  ld.param.u64 far, [buffer]; mad.wide.u32 image, rank, {image}, far;
  add.u64 far, far, {image * self.blocks};
  {for_each_piece("load", load)} bar.sync 0;
  @first mbarrier.init.shared.b64 [bar], {self.arrivals}; fence.proxy.async; {sync}
  {self.body}
  end: {sync}
  @first mbarrier.inval.shared.b64 [bar]; @first ld.volatile.shared.b32 r, [bar];
  @first and.b32 r, r, ~1; @first st.shared.b32 [bar], r; bar.sync 0;
  {for_each_piece("store", store)} ret;
}}
"""


def wait(parity=0, barrier="bar", test="test_wait.parity.acquire.cluster"):
    """Gives up in the end, so that no case can hang a GPU."""
    return f"""{{ .reg .b32 tries; .reg .pred done; mov.u32 tries, 0;
  again: mbarrier.{test}.shared.b64 done, [{barrier}], {parity};
  add.u32 tries, tries, 1; setp.gt.or.u32 done, tries, 50000, done; @!done bra again; }}"""


def expect(size):
    return f"mbarrier.arrive.expect_tx.shared.b64 _, [bar], {size};"


FIRST_ONLY = "@!first bra end;"
SIGNALLED = "mbarrier::complete_tx::bytes"
WAIT_FOR_BULK = "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
FRACTION_BITS = {"f16": 10, "bf16": 7, "f32": 23, "f64": 52}


def generator(name):
    """RandomState's streams are the same in every version of NumPy."""
    return np.random.RandomState(zlib.crc32(name.encode()))


def noise(name, size, kind="b8"):
    """Random values of a PTX type, many of them at its edges."""
    random = generator(name)
    bits = int(kind.lstrip("bfsu"))
    values = np.frombuffer(random.bytes(size), f"u{bits // 8}").copy()
    if bits == 8:
        return values
    sign = 1 << (bits - 1)
    edges = [0, 1, 2, 3, sign - 1]
    if fraction := FRACTION_BITS.get(kind):
        normal = 1 << fraction
        infinity = sign - normal
        one = infinity >> 1 & infinity
        edges += [normal - 1, normal, normal + 1, one, one + 1, infinity - 1, infinity]
        edges += [infinity + 1, infinity + normal // 2 + 5]
        near_one = random.rand(len(values)) < 0.7
        values[near_one] &= values.dtype.type(sign + 4 * normal - 1)
        values[near_one] |= values.dtype.type(one & ~(4 * normal - 1))
    edges = np.array(edges + [edge + sign for edge in edges], values.dtype)
    at_edge = random.rand(len(values)) < 0.6
    values[at_edge] = random.choice(edges, at_edge.sum())
    return values.view(np.uint8)


def plain_case(name, body, tile_bytes=512, kind="b8", **shape):
    """With as many bytes at `far` as in a tile."""
    size = (tile_bytes + CONTROL_BYTES) * shape.get("blocks", 1) + tile_bytes
    return Case(name, body, noise(name, size, kind), tile_bytes, **shape)
