"""Ten Triton kernels, each with the function that launches it on contiguous arrays or tensors."""

import triton
import triton.language as tl


@triton.jit
def swiglu_kernel(out, gates, values, count, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = places < count
    gate = tl.load(gates + places, mask=inside)
    value = tl.load(values + places, mask=inside)
    tl.store(out + places, gate * tl.sigmoid(gate) * value, mask=inside)


def swiglu(out, gates, values):
    (count,) = out.shape
    swiglu_kernel[(triton.cdiv(count, 1024),)](out, gates, values, count, BLOCK=1024)


@triton.jit
def softmax_kernel(out, logits, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places = tl.program_id(0) * width + columns
    row = tl.load(logits + places, mask=columns < width, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(out + places, powers / tl.sum(powers, axis=0), mask=columns < width)


def softmax(out, logits):
    rows, width = out.shape
    softmax_kernel[(rows,)](out, logits, width, BLOCK=triton.next_power_of_2(width))


@triton.jit
def layer_norm_kernel(out, values, gains, biases, width, epsilon, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    places = tl.program_id(0) * width + columns
    row = tl.load(values + places, mask=inside, other=0.0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row, axis=0) / width, 0.0)
    scale = tl.rsqrt(tl.sum(centred * centred, axis=0) / width + epsilon)
    gain = tl.load(gains + columns, mask=inside)
    bias = tl.load(biases + columns, mask=inside)
    tl.store(out + places, centred * scale * gain + bias, mask=inside)


def layer_norm(out, values, gains, biases, epsilon=1e-5):
    rows, width = out.shape
    block = triton.next_power_of_2(width)
    layer_norm_kernel[(rows,)](out, values, gains, biases, width, epsilon, BLOCK=block)


@triton.jit
def cross_entropy_kernel(losses, logits, labels, classes, BLOCK: tl.constexpr):
    """Goes through a row in pieces, and rescales the sum whenever the maximum grows."""
    row = logits + tl.program_id(0) * classes
    peak = -float("inf")
    total = 0.0
    for start in range(0, classes, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        piece = tl.load(row + columns, mask=columns < classes, other=-float("inf"))
        new_peak = tl.maximum(peak, tl.max(piece, axis=0))
        total = total * tl.exp(peak - new_peak) + tl.sum(tl.exp(piece - new_peak), axis=0)
        peak = new_peak
    chosen = tl.load(row + tl.load(labels + tl.program_id(0)))
    tl.store(losses + tl.program_id(0), peak + tl.log(total) - chosen)


def cross_entropy(losses, logits, labels):
    rows, classes = logits.shape
    cross_entropy_kernel[(rows,)](losses, logits, labels, classes, BLOCK=1024)


@triton.autotune(
    [
        triton.Config({"TILE": 64, "STEP": 32}, num_warps=4, num_stages=3),
        triton.Config({"TILE": 32, "STEP": 32}, num_warps=2, num_stages=2),
    ],
    key=["m", "n", "k"],
)
@triton.jit
def matmul_kernel(out, left, right, m, n, k, TILE: tl.constexpr, STEP: tl.constexpr):
    rows = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None]
    columns = (tl.program_id(1) * TILE + tl.arange(0, TILE))[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, STEP):
        inner = start + tl.arange(0, STEP)
        across, down = inner[None, :], inner[:, None]
        a = tl.load(left + rows * k + across, mask=(rows < m) & (across < k), other=0.0)
        b = tl.load(right + down * n + columns, mask=(down < k) & (columns < n), other=0.0)
        total = tl.dot(a, b, total)
    tl.store(out + rows * n + columns, total, mask=(rows < m) & (columns < n))


def matmul(out, left, right):
    (m, k), n = left.shape, right.shape[1]

    def grid(config):
        return triton.cdiv(m, config["TILE"]), triton.cdiv(n, config["TILE"])

    matmul_kernel[grid](out, left, right, m, n, k)


@triton.jit
def attention_kernel(
    out, queries, keys, values, length, scale, DEPTH: tl.constexpr, TILE: tl.constexpr
):
    """Causal, with the softmax kept up to date as each tile of keys is seen."""
    head = tl.program_id(1) * length * DEPTH + tl.arange(0, DEPTH)[None, :]
    rows = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None]
    query = tl.load(queries + head + rows * DEPTH, mask=rows < length, other=0.0)
    peak = tl.full((TILE,), -float("inf"), tl.float32)
    weight = tl.zeros((TILE,), tl.float32)
    total = tl.zeros((TILE, DEPTH), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * TILE, TILE):
        seen = start + tl.arange(0, TILE)
        places, inside = head + seen[:, None] * DEPTH, seen[:, None] < length
        key = tl.load(keys + places, mask=inside, other=0.0)
        value = tl.load(values + places, mask=inside, other=0.0)
        scores = tl.dot(query, tl.trans(key)) * scale
        scores = tl.where(seen[None, :] <= rows, scores, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, axis=1))
        powers = tl.exp(scores - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        weight = weight * decay + tl.sum(powers, axis=1)
        total = tl.dot(powers.to(tl.float16), value, total * decay[:, None])
        peak = new_peak
    tl.store(out + head + rows * DEPTH, total / weight[:, None], mask=rows < length)


def attention(out, queries, keys, values):
    heads, length, depth = out.shape
    grid = (triton.cdiv(length, 64), heads)
    attention_kernel[grid](out, queries, keys, values, length, depth**-0.5, DEPTH=depth, TILE=64)


@triton.jit
def scatter_add_kernel(sums, values, targets, width, BLOCK: tl.constexpr):
    """Adds each row of `values` to the row of `sums` that `targets` names."""
    columns = tl.arange(0, BLOCK)
    row = tl.load(values + tl.program_id(0) * width + columns, mask=columns < width)
    target = sums + tl.load(targets + tl.program_id(0)) * width + columns
    tl.atomic_add(target, row, mask=columns < width)


def scatter_add(sums, values, targets):
    rows, width = values.shape
    scatter_add_kernel[(rows,)](sums, values, targets, width, BLOCK=triton.next_power_of_2(width))


@triton.jit
def cumsum_kernel(out, values, width, BLOCK: tl.constexpr):
    carried = 0.0
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        places = tl.program_id(0) * width + columns
        piece = tl.load(values + places, mask=columns < width, other=0.0)
        tl.store(out + places, carried + tl.cumsum(piece, axis=0), mask=columns < width)
        carried += tl.sum(piece, axis=0)


def cumsum(out, values):
    rows, width = out.shape
    cumsum_kernel[(rows,)](out, values, width, BLOCK=512)


@triton.jit
def transpose_kernel(out, values, m, n, TILE: tl.constexpr):
    rows = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None]
    columns = (tl.program_id(1) * TILE + tl.arange(0, TILE))[None, :]
    inside = (rows < m) & (columns < n)
    tl.store(out + columns * m + rows, tl.load(values + rows * n + columns, inside), inside)


def transpose(out, values):
    m, n = values.shape
    transpose_kernel[(triton.cdiv(m, 32), triton.cdiv(n, 32))](out, values, m, n, TILE=32)


@triton.jit
def rotary_kernel(vectors, cosines, sines, HEADS: tl.constexpr, HALF: tl.constexpr):
    """Turns each pair of a token's elements in place, by an angle that its position decides."""
    pairs = tl.arange(0, HALF)[None, :]
    cosine = tl.load(cosines + tl.program_id(0) * HALF + pairs)
    sine = tl.load(sines + tl.program_id(0) * HALF + pairs)
    firsts = vectors + (tl.program_id(0) * HEADS + tl.arange(0, HEADS)[:, None]) * 2 * HALF + pairs
    first, second = tl.load(firsts), tl.load(firsts + HALF)
    tl.store(firsts, first * cosine - second * sine)
    tl.store(firsts + HALF, second * cosine + first * sine)


def rotary(vectors, cosines, sines):
    tokens, heads, depth = vectors.shape
    rotary_kernel[(tokens,)](vectors, cosines, sines, HEADS=heads, HALF=depth // 2)
