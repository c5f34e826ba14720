"""Derives the tables of an H100's special-function unit. It needs that GPU, and CuPy.

    python3 scripts/derive_special_functions.py ptx/exec/math/special_function_tables.inc

The unit cuts a function's reduced range into segments, and evaluates a quadratic in each (Oberman
and Siu, 2005). Every reduced input is measured. A result is truncated, so it confines the
quadratic's value to an interval, and the fit finds whole numbers that land in all of a segment's.
"""

import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Reals = NDArray[np.float64]
Segment = tuple[int, int, int]

FRACTIONS = 1 << 23
OFFSETS = 1 << 17
ONE = 2.0**40
TURNS_IN_A_RADIAN = float(np.float32(1 / (2 * np.pi)))
# For each binade of tanh's argument, from 2^-8 up, how many segments it has.
TANH_SEGMENTS = [1, 1, 1, 2, 2, 4, 4, 4, 8, 16, 8]


def measure(form: str, inputs: Integers) -> Integers:
    """The bits that an instruction gives for these bits."""
    import cupy

    body = (
        f'asm("{{.reg .b32 a, d; mov.b32 a, %1; {form} d, a; mov.b32 %0, d;}}" : "=r"(y) : "r"(x));'
    )
    kernel = cupy.ElementwiseKernel("uint32 x", "uint32 y", body, "measure")
    return np.asarray(kernel(cupy.asarray(inputs.astype(np.uint32))).get(), dtype=np.int64)


def binade(exponent: int, step: int = 1) -> Integers:
    return ((127 + exponent) << 23) + np.arange(0, FRACTIONS, step, dtype=np.int64)


def value_of(bits: Integers) -> Reals:
    return bits.astype(np.uint32).view(np.float32).astype(np.float64)


def interval_of(results: Integers, scale: float = 1) -> tuple[Reals, Reals]:
    """The magnitudes that are truncated to each result, in the tables' units."""
    magnitude = results & 0x7FFFFFFF
    return value_of(magnitude) * ONE * scale, value_of(magnitude + 1) * ONE * scale


def truncated_squares() -> Integers:
    """The squarer leaves out the partial products below 2^19."""
    x = np.arange(OFFSETS, dtype=np.int64)
    squares = np.zeros_like(x)
    for high, low in itertools.combinations_with_replacement(range(16, -1, -1), 2):
        weight = 2 * high if high == low else high + low + 1
        if weight >= 19:
            squares += ((x >> high) & (x >> low) & 1) << (weight - 19)
    return squares


SQUARES = truncated_squares()


def fit_segment(offsets: Integers, least: Reals, limit: Reals) -> Segment:
    """Least squares comes close, and a climb over whole numbers does the rest."""
    squares = SQUARES[offsets]
    terms = np.stack([np.ones(len(offsets)), offsets / OFFSETS, squares / OFFSETS], axis=1)
    guess = np.linalg.lstsq(terms, (least + limit) / 2, rcond=None)[0] / OFFSETS

    def room(pair: tuple[int, int]) -> tuple[float, float]:
        rest = pair[0] * offsets + pair[1] * squares
        constant = np.ceil((least - rest).max())
        return (limit - rest).min() - constant, constant

    best = (round(guess[1]), round(guess[2]))
    while room(best)[0] <= 0:
        near = itertools.product(range(best[0] - 2, best[0] + 3), range(best[1] - 8, best[1] + 9))
        better = max(near, key=room)
        if room(better) <= room(best):
            raise SystemExit("no quadratic gives these results: this GPU's unit is not an H100's")
        best = better
    return int(room(best)[1]), *best


def fit(least: Reals, limit: Reals, count: int, exact_at_start: bool = False) -> Iterator[Segment]:
    """With `exact_at_start`, the unit knows the very first result without its table.

    Zeros are left out: they are exact too, or were not measured.
    """
    length = len(least) // count
    for segment in range(count):
        places = np.arange(int(exact_at_start and segment == 0), length)
        places = places[least[segment * length + places] > 0]
        inputs = segment * length + places
        yield fit_segment(places * (OFFSETS // length), least[inputs], limit[inputs])


def fit_roots(form: str, is_exact_at_one: bool) -> Iterator[Segment]:
    for exponent in (0, 1):
        results = measure(form, binade(exponent))
        yield from fit(*interval_of(results), 64, is_exact_at_one and exponent == 0)


def fit_logarithm() -> Iterator[Segment]:
    """Below one the value is complemented, which shows the low bits that [1, 2) hides."""
    last_kept_bit = 16
    bounds = []
    for exponent in (0, -1):
        least, limit = interval_of(measure("lg2.approx.ftz.f32", binade(exponent)))
        bounds.append((least, np.maximum(limit, least + last_kept_bit)))
    (least, limit), (least_below, limit_below) = bounds
    return fit(np.maximum(least, ONE - limit_below), np.minimum(limit, ONE - least_below), 64, True)


def fit_sine() -> Iterator[Segment]:
    """Arguments are first turned into turns, so each binade of them reaches a part of the table."""
    results = np.zeros(FRACTIONS, dtype=np.int64)
    for exponent in range(-21, 1):
        inputs = binade(exponent, 1 << max(0, -exponent - 1))
        places = np.floor(value_of(inputs) * TURNS_IN_A_RADIAN * 4 * FRACTIONS).astype(np.int64)
        inside = places < FRACTIONS
        results[places[inside]] = measure("sin.approx.ftz.f32", inputs)[inside]
    return fit(*interval_of(results), 64)


def fit_tanh() -> Iterator[Segment]:
    for exponent, count in enumerate(TANH_SEGMENTS, start=-8):
        results = measure("tanh.approx.f32", binade(exponent, FRACTIONS // (count * OFFSETS)))
        yield from fit(*interval_of(results), count)


def derive() -> str:
    tables = {
        "reciprocal": fit(*interval_of(measure("rcp.approx.ftz.f32", binade(0))), 128, True),
        "reciprocal_root": fit_roots("rsqrt.approx.ftz.f32", is_exact_at_one=True),
        "square_root": fit_roots("sqrt.approx.ftz.f32", is_exact_at_one=False),
        "exp2": fit(*interval_of(measure("ex2.approx.ftz.f32", binade(0)), 0.5), 64),
        "log2": fit_logarithm(),
        "sine": fit_sine(),
        "tanh": fit_tanh(),
    }
    text = "// Written by scripts/derive_special_functions.py, from an H100's results.\n"
    for name, segments in tables.items():
        rows = [f"    {{{constant}, {slope}, {bend}}},\n" for constant, slope, bend in segments]
        text += f"\ninline constexpr std::array<Segment, {len(rows)}> {name}_table{{{{\n"
        text += "".join(rows) + "}};\n"
    return text


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(derive())
