"""Triton kernels of the kinds that models are made of, as people and Inductor write them."""

import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def online_softmax(out, values, width, scale, BLOCK: tl.constexpr):
    start = tl.program_id(0) * width
    peak = tl.full((BLOCK,), -1e30, tl.float32)
    total = tl.zeros((BLOCK,), tl.float32)
    for first in range(0, width, BLOCK):
        at = first + tl.arange(0, BLOCK)
        x = tl.load(values + start + at, mask=at < width, other=-6e4).to(tl.float32) * scale
        new_peak = tl.maximum(peak, x)
        total = total * tl.exp(peak - new_peak) + tl.exp(x - new_peak)
        peak = new_peak
    top = tl.max(peak, 0)
    whole = tl.sum(total * tl.exp(peak - top), 0)
    for first in range(0, width, BLOCK):
        at = first + tl.arange(0, BLOCK)
        x = tl.load(values + start + at, mask=at < width).to(tl.float32) * scale
        tl.store(out + start + at, tl.exp(x - top) / whole, mask=at < width)


@triton.jit
def softmax_backward(out, powers, slopes, width, BLOCK: tl.constexpr):
    inside = tl.arange(0, BLOCK) < width
    at = tl.program_id(0) * width + tl.arange(0, BLOCK)
    p = tl.load(powers + at, mask=inside, other=0.0)
    weighted = p * tl.load(slopes + at, mask=inside, other=0.0)
    tl.store(out + at, weighted - p * tl.sum(weighted, 0), mask=inside)


@triton.jit
def looped_layer_norm(out, values, gains, biases, scales, width, epsilon, BLOCK: tl.constexpr):
    start = tl.program_id(0) * width
    sums = tl.zeros((BLOCK,), tl.float32)
    for first in range(0, width, BLOCK):
        at = first + tl.arange(0, BLOCK)
        sums += tl.load(values + start + at, mask=at < width, other=0.0).to(tl.float32)
    mean = tl.sum(sums, 0) / width
    squares = tl.zeros((BLOCK,), tl.float32)
    for first in range(0, width, BLOCK):
        at = first + tl.arange(0, BLOCK)
        x = tl.load(values + start + at, mask=at < width, other=0.0).to(tl.float32)
        x = tl.where(at < width, x - mean, 0.0)
        squares += x * x
    scale = 1 / tl.sqrt(tl.sum(squares, 0) / width + epsilon)
    tl.store(scales + 2 * tl.program_id(0), mean)
    tl.store(scales + 2 * tl.program_id(0) + 1, scale)
    for first in range(0, width, BLOCK):
        at = first + tl.arange(0, BLOCK)
        x = tl.load(values + start + at, mask=at < width, other=0.0).to(tl.float32)
        gain, bias = tl.load(gains + at, mask=at < width), tl.load(biases + at, mask=at < width)
        tl.store(out + start + at, (x - mean) * scale * gain + bias, mask=at < width)


@triton.jit
def fixed_layer_norm(out, values, gains, biases, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    start, inside = tl.program_id(0) * WIDTH, at < WIDTH
    x = tl.load(values + start + at, mask=inside, other=0.0).to(tl.float32)
    centred = tl.where(inside, x - tl.sum(x, 0) / WIDTH, 0.0)
    scale = libdevice.rsqrt(tl.sum(centred * centred, 0) / WIDTH + 1e-5)
    gain, bias = tl.load(gains + at, mask=inside), tl.load(biases + at, mask=inside)
    tl.store(out + start + at, centred * scale * gain + bias, mask=inside)


@triton.jit
def layer_norm_backward(out, slopes, values, gains, scales, width, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    start, inside = tl.program_id(0) * width, at < width
    x = tl.load(values + start + at, mask=inside, other=0.0).to(tl.float32)
    slope = tl.load(slopes + start + at, mask=inside, other=0.0).to(tl.float32)
    gain = tl.load(gains + at, mask=inside).to(tl.float32)
    scale = tl.load(scales + 2 * tl.program_id(0) + 1)
    normal = tl.where(inside, (x - tl.load(scales + 2 * tl.program_id(0))) * scale, 0.0)
    weighted = tl.where(inside, gain * slope, 0.0)
    along, level = tl.sum(normal * weighted, 0) / width, tl.sum(weighted, 0) / width
    tl.store(out + start + at, (weighted - (normal * along + level)) * scale, mask=inside)


@triton.jit
def merge_moments(mean_a, spread_a, count_a, mean_b, spread_b, count_b):
    gap, count = mean_b - mean_a, count_a + count_b
    share = tl.where(count == 0.0, 0.0, count_b / count)
    return mean_a + gap * share, spread_a + spread_b + gap * gap * count_a * share, count


@triton.jit
def welford_norm(out, values, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    start = tl.program_id(0) * WIDTH
    mean = tl.zeros((BLOCK,), tl.float32)
    spread = tl.zeros((BLOCK,), tl.float32)
    count = tl.zeros((BLOCK,), tl.float32)
    for first in range(0, WIDTH, BLOCK):
        at = first + tl.arange(0, BLOCK)
        x = tl.load(values + start + at, mask=at < WIDTH, other=0.0).to(tl.float32)
        new_mean = mean + (x - mean) / (count + 1)
        spread = tl.where(at < WIDTH, spread + (x - mean) * (x - new_mean), spread)
        mean = tl.where(at < WIDTH, new_mean, mean)
        count = tl.where(at < WIDTH, count + 1, count)
    centre, squares, _ = tl.reduce((mean, spread, count), 0, merge_moments)
    for first in range(0, WIDTH, BLOCK):
        at = first + tl.arange(0, BLOCK)
        x = tl.load(values + start + at, mask=at < WIDTH, other=0.0).to(tl.float32)
        normal = (x - centre) * libdevice.rsqrt(squares / WIDTH + 1e-5)
        tl.store(out + start + at, normal, mask=at < WIDTH)


@triton.jit
def rms_norm(out, values, residuals, gains, width, epsilon, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    start, inside = tl.program_id(0) * width, at < width
    x = tl.load(values + start + at, mask=inside, other=0.0).to(tl.float32)
    x += tl.load(residuals + start + at, mask=inside, other=0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(x * x, 0) / width + epsilon)
    tl.store(out + start + at, x * scale * (1 + tl.load(gains + at, mask=inside)), mask=inside)


@triton.jit
def cross_entropy(losses, logits, width, smoothing, BLOCK: tl.constexpr):
    """Leaves the gradient in place of the logits. Row i has label i."""
    row, at = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(logits + row * width + at, mask=at < width, other=-float("inf")).to(tl.float32)
    peak = tl.max(x, 0)
    level = peak + tl.log(tl.sum(tl.exp(x - peak), 0))
    mean = tl.sum(tl.where(at < width, x, 0.0), 0) / width
    chosen = tl.sum(tl.where(at == row, x, 0.0), 0)
    tl.store(losses + row, (1 - smoothing) * (level - chosen) + smoothing * (level - mean))
    slope = tl.exp(x - level) - smoothing / width - tl.where(at == row, 1 - smoothing, 0.0)
    tl.store(logits + row * width + at, slope, mask=at < width)


@triton.jit
def activation(out, values, others, count, KIND: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(values + at, mask=at < count).to(tl.float32)
    y = tl.load(others + at, mask=at < count).to(tl.float32)
    if KIND == "gelu":
        result = 0.5 * x * (1 + tl.erf(x * 0.7071067811865476)) + y
    elif KIND == "gelu-tanh":
        result = 0.5 * x * (1 + libdevice.tanh(0.7978845608 * (x + 0.044715 * x * x * x))) * y
    elif KIND == "silu-backward":
        gate = tl.sigmoid(x)
        result = y * (gate + x * gate * (1 - gate))
    else:
        softplus = tl.where(x > 20, x, libdevice.log1p(libdevice.exp(x)))
        result = softplus * y + x / 3 - tl.sin(y) * 2 + libdevice.pow(tl.abs(x), y)
    tl.store(out + at, result, mask=at < count)


@triton.jit
def rotary(out, values, cosines, sines, HALF: tl.constexpr):
    """Works in the type of its inputs."""
    angle = tl.program_id(0) * HALF + tl.arange(0, HALF)
    at = angle + tl.program_id(0) * HALF
    a, b = tl.load(values + at), tl.load(values + at + HALF)
    cosine, sine = tl.load(cosines + angle), tl.load(sines + angle)
    tl.store(out + at, a * cosine - b * sine)
    tl.store(out + at + HALF, b * cosine + a * sine)


@triton.jit
def adam(weights, slopes, means, squares, count, rate, beta1, beta2, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < count
    slope = tl.load(slopes + at, mask=inside)
    mean = beta1 * tl.load(means + at, mask=inside) + (1 - beta1) * slope
    square = beta2 * tl.abs(tl.load(squares + at, mask=inside)) + (1 - beta2) * slope * slope
    step = mean / (1 - beta1 * beta1) / (tl.sqrt(square / (1 - beta2 * beta2)) + 1e-8)
    weight = tl.load(weights + at, mask=inside) * (1 - rate * 0.01) - rate * step
    tl.store(weights + at, weight, mask=inside)
    tl.store(means + at, mean, mask=inside)
    tl.store(squares + at, square, mask=inside)


@triton.jit
def linear(out, left, right, biases, n, k, scale, TILE: tl.constexpr):
    rows = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None]
    columns = (tl.program_id(1) * TILE + tl.arange(0, TILE))[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, 32):
        inner = start + tl.arange(0, 32)
        a = tl.load(left + rows * k + inner[None, :])
        total = tl.dot(a, tl.load(right + inner[:, None] * n + columns), total)
    total = total * scale + tl.load(biases + columns)
    tl.store(out + rows * n + columns, tl.where(total >= 0, total, 0.01 * total))


@triton.jit
def attend(total, weight, peak, query, keys, values, rows, begin, end, scale, MASKS: tl.constexpr):
    depth: tl.constexpr = query.shape[1]
    for start in range(begin, end, 64):
        seen = start + tl.arange(0, 64)
        places = seen[:, None] * depth + tl.arange(0, depth)[None, :]
        scores = tl.dot(query, tl.trans(tl.load(keys + places)))
        if MASKS:
            scores = scores * scale + tl.where(rows[:, None] >= seen[None, :], 0, -1e6)
            new_peak = tl.maximum(peak, tl.max(scores, 1))
            scores -= new_peak[:, None]
        else:
            new_peak = tl.maximum(peak, tl.max(scores, 1) * scale)
            scores = scores * scale - new_peak[:, None]
        powers, decay = tl.exp2(scores), tl.exp2(peak - new_peak)
        weight = weight * decay + tl.sum(powers, 1)
        total = tl.dot(powers.to(query.dtype), tl.load(values + places), total * decay[:, None])
        peak = new_peak
    return total, weight, peak


@triton.jit
def flash_attention(
    out, levels, queries, keys, values, length, scale, DEPTH: tl.constexpr, CAUSAL: tl.constexpr
):
    """In base 2, with the tile on the diagonal in a loop of its own."""
    first = tl.program_id(0) * 64
    rows = first + tl.arange(0, 64)
    places = rows[:, None] * DEPTH + tl.arange(0, DEPTH)[None, :]
    query = tl.load(queries + places)
    peak = tl.full((64,), -float("inf"), tl.float32)
    weight = tl.full((64,), 1, tl.float32)
    total = tl.zeros((64, DEPTH), tl.float32)
    scale *= 1.44269504
    end = first if CAUSAL else length
    total, weight, peak = attend(
        total, weight, peak, query, keys, values, rows, 0, end, scale, False
    )
    if CAUSAL:
        total, weight, peak = attend(
            total, weight, peak, query, keys, values, rows, first, first + 64, scale, True
        )
    tl.store(levels + rows, peak + tl.log2(weight))
    tl.store(out + places, total / weight[:, None])
