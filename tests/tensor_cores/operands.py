"""Pools of operands, the same on every machine. A pool has one stretch for each style."""

import functools
import hashlib
from dataclasses import dataclass

import numpy as np

STYLES = 16
STRETCH_BYTES = 1 << 14

# Exponent bits and fraction bits. The hardware is left to drop the last 13 bits of a tf32.
FLOATS = {
    "e4m3": (4, 3),
    "e5m2": (5, 2),
    "f16": (5, 10),
    "bf16": (8, 7),
    "tf32": (8, 23),
    "f32": (8, 23),
    "f64": (11, 52),
}
NIBBLES = {
    "ordered": [4, 8, 9, 12, 13, 14],
    "unordered": [1, 2, 3, 4, 6, 7, 8, 9, 11, 12, 13, 14],
    "halves": [4, 14],
}


@dataclass
class Spread:
    """Exponents from `low` to `high`, and how many in 256 of the numbers are of another kind."""

    low: int
    high: int
    kept_bits: int = 64
    zeros: int = 0
    edges: int = 0
    negatives: int = 128


def spreads(bias, fraction):
    """For each style, those of A, B and C. An exponent of -bias makes a subnormal number."""
    middle, whole = Spread(-2, 2), Spread(-bias, bias + 1, edges=1)
    finite, tiny, huge = Spread(-bias, bias), Spread(-bias, 1 - bias), Spread(bias - 3, bias)
    underflowing = Spread(-(bias + fraction + 6) // 2, -bias // 2)
    overflowing = Spread(bias // 2 - 2, bias // 2 + 1)
    nothing = Spread(0, 0, zeros=256)
    return [
        [Spread(0, 2, kept_bits=1)] * 3,
        [middle] * 3,
        [Spread(-7, 7), Spread(-7, 7), Spread(-10, 12)],
        [Spread(0, 0, negatives=0)] * 2 + [Spread(-3, 3, negatives=0)],
        [finite] * 3,
        [Spread(-5, 5), Spread(-5, 5), nothing],
        [tiny, middle, Spread(-bias, 2 - bias, zeros=128)],
        [underflowing, underflowing, Spread(-bias, -bias, zeros=128)],
        [overflowing, overflowing, huge],
        [Spread(-2, 2, edges=8)] * 2 + [Spread(-2, 2, edges=64)],
        [Spread(-7, 0, zeros=220), Spread(-7, 7, zeros=30), Spread(-14, 0, zeros=128)],
        [Spread(0, 0, kept_bits=0, zeros=160), Spread(0, 0, kept_bits=0), nothing],
        [Spread(-7, 0), Spread(-7, 0), Spread(8, 15)],
        [Spread(0, 0, zeros=256, negatives=254), Spread(-2, 2, negatives=0), nothing],
        [whole] * 3,
        [Spread(-bias, -bias, zeros=64), huge, Spread(-14, -4, zeros=128)],
    ]


def random_bytes(seed, count):
    return np.frombuffer(hashlib.shake_128(seed.encode()).digest(count), np.uint8)


def floats(seed, exponent_bits, fraction_bits, spread):
    width = (1 + exponent_bits + fraction_bits) // 8
    count, word = STRETCH_BYTES // width, np.dtype(f"<u{width}")
    bias, top = (1 << exponent_bits - 1) - 1, (1 << exponent_bits) - 1
    dice = random_bytes(seed, 4 * count).reshape(4, count).astype(np.uint64)
    low, high = max(spread.low + bias, 0), min(spread.high + bias, top)
    exponents = low + (dice[0] << 8 | dice[1]) % (high - low + 1)
    dropped = max(fraction_bits - spread.kept_bits, 0)
    fractions = random_bytes(seed + " fraction", STRETCH_BYTES).view(word).astype(np.uint64)
    bits = exponents << fraction_bits | fractions % (1 << fraction_bits) >> dropped << dropped
    infinity, min_normal = top << fraction_bits, 1 << fraction_bits
    nans = [infinity + 1, infinity + min_normal // 2 + 1, infinity + min_normal - 1]
    edges = np.array([0, 1, min_normal, infinity - 1, infinity, infinity, *nans], np.uint64)
    bits = np.where(dice[2] < spread.edges, edges[dice[0] % len(edges)], bits)
    bits[dice[2] >= 256 - spread.zeros] = 0
    signs = (dice[3] < spread.negatives).astype(np.uint64)
    return (bits | signs << exponent_bits + fraction_bits).astype(word).view(np.uint8)


def integer_sums(seed, style):
    """Most lie near a limit, where saturation and wrapping differ."""
    words = random_bytes(seed, STRETCH_BYTES).view("<u4")
    if style < 2:
        return words.view(np.uint8)
    near_zero = words.view("<i4") >> 30 - style
    return (near_zero.view("<u4") ^ np.uint32(1 << 31)).view(np.uint8)


def stretch(kind, role, style):
    seed = f"{kind} {role} {style}"
    if kind in FLOATS:
        exponent_bits, fraction_bits = FLOATS[kind]
        choices = spreads((1 << exponent_bits - 1) - 1, fraction_bits)[style]
        return floats(seed, exponent_bits, fraction_bits, choices["abc".index(role)])
    if kind in NIBBLES:
        nibbles = np.array(NIBBLES[kind], np.uint8)
        low, high = nibbles[random_bytes(seed, 2 * STRETCH_BYTES) % len(nibbles)].reshape(2, -1)
        return low | high << 4
    return integer_sums(seed, style) if kind == "s32" else random_bytes(seed, STRETCH_BYTES)


@functools.cache
def pool(name):
    """`name` is a kind and a role, as "f16_a". Kinds that are not known here get random bits."""
    kind, role = name.split("_")
    return np.concatenate([stretch(kind, role, style) for style in range(STYLES)])
