"""Tables of operands: edge values against each other, hard cases, and random ones."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

Row = tuple[int, ...]
BLOCK = 128


@dataclass(frozen=True)
class Format:
    exponent_bits: int
    fraction_bits: int

    @property
    def bias(self) -> int:
        return (1 << (self.exponent_bits - 1)) - 1

    @property
    def sign(self) -> int:
        return 1 << (self.exponent_bits + self.fraction_bits)

    @property
    def infinity(self) -> int:
        return self.sign - (1 << self.fraction_bits)

    def number(self, exponent: int, fraction: int) -> int:
        """1.fraction times 2 to the exponent, truncated if it is subnormal."""
        field = exponent + self.bias
        if field <= 0:
            return (1 << self.fraction_bits | fraction) >> (1 - field)
        return min(field << self.fraction_bits | fraction, self.infinity)

    def near(self, value: float) -> int:
        mantissa, exponent = math.frexp(abs(value))
        magnitude = self.number(exponent - 1, int(math.ldexp(2 * mantissa - 1, self.fraction_bits)))
        return magnitude | (self.sign if value < 0 else 0)

    def value(self, normal: int) -> float:
        field, fraction = divmod(normal % self.sign, 1 << self.fraction_bits)
        magnitude = math.ldexp(1 + math.ldexp(fraction, -self.fraction_bits), field - self.bias)
        return -magnitude if normal & self.sign else magnitude

    def specials(self, column: int) -> list[int]:
        """Each column's NaNs have their own payload, to show which one is passed on."""
        quiet = 1 << (self.fraction_bits - 1)
        nan = self.infinity | (column + 1) << (self.fraction_bits - 4) | column + 1
        return [0, self.near(1), self.infinity, nan | quiet, nan, self.sign | nan | quiet]

    def edges(self, column: int) -> list[int]:
        least, one = 1 << self.fraction_bits, self.near(1)
        signed = [0, 1, least - 1, least, one, self.infinity - 1, self.infinity]
        others = [one - 1, one + 1, self.near(0.5), self.near(3), self.near(-1.5), self.sign - 1]
        nans = [*self.specials(column)[3:], self.sign | self.infinity | 1]
        return signed + [self.sign | bits for bits in signed] + others + nans


FORMATS = {"f16": Format(5, 10), "bf16": Format(8, 7), "f32": Format(8, 23), "f64": Format(11, 52)}


class Tables:
    def __init__(self, seed: int, scale: int) -> None:
        self.random = Random(seed)
        self.scale = scale

    def fill(self, rows: list[Row], count: int, make: Callable[[], Row]) -> list[Row]:
        assert len(rows) < count
        assert count % BLOCK == 0
        return rows + [make() for _ in range(count * self.scale - len(rows))]

    def near_tie(self, length: int, dropped: int) -> int:
        """Bits that are at or beside a rounding boundary once the low `dropped` are cut off."""
        bits = self.random.choice([0, -1, *[self.random.getrandbits(length)] * 3]) % (1 << length)
        if not 0 < dropped <= length:
            return bits
        half = 1 << (dropped - 1)
        tail = self.random.choice([0, 1, half - 1, half, half, half + 1, 2 * half - 1])
        return bits >> dropped << dropped | tail % (2 * half)

    def real(self, f: Format, low: int, high: int) -> int:
        length = f.fraction_bits
        fraction = self.near_tie(length, self.random.randrange(2 * length))
        return f.number(self.random.randint(low, high), fraction) | self.random.choice([0, f.sign])

    def hard_triple(self, f: Format) -> Row:
        a, b, c = (self.real(f, -5, 5) for _ in range(3))
        step, least = self.random.randint(-1, 2), 1 - f.bias
        tiny = [self.real(f, least - f.fraction_bits, least + 1) for _ in range(3)]
        small = self.real(f, -7, -1)
        kinds = [
            (a, b, c),
            (a, (a ^ f.sign) + step, c),
            (a, b, f.near(-f.value(a) * f.value(b)) + step),
            (a, self.real(f, -f.fraction_bits - 6, -f.fraction_bits + 6), c),
            (a, b, tiny[0]),
            tuple(tiny),
            (a, tiny[0], tiny[1]),
            # Products and quotients on either side of the least normal number.
            (small, f.near(math.ldexp(1 / f.value(small), least)) + step, 0),
            (small, f.near(math.ldexp(1 / f.value(small), least)) + step, f.sign),
            (f.near(math.ldexp(f.value(a) * 64, least)), f.near(f.value(a) * 64) + step, c),
            (f.number(least, 0) | a & f.sign, self.real(f, -27, -3), f.number(least, 0)),
            tuple(self.real(f, f.bias - 2, f.bias) for _ in range(3)),
            tuple(self.random.randrange(2 * f.sign) for _ in range(3)),
        ]
        return self.random.choice(kinds)

    def arithmetic(self, f: Format) -> list[Row]:
        pairs = itertools.product(f.edges(0), f.edges(1))
        rows: list[Row] = [(a, b, self.random.choice(f.edges(2))) for a, b in pairs]
        rows += itertools.product(f.specials(0), f.specials(1), f.specials(2))
        if f.sign == 0x8000:  # The NaN that fma.oob looks for, and its neighbours.
            rows += itertools.product([f.near(3), 0x7FF7, 0xFFF7, 0x7FF6], repeat=3)
        return self.fill(rows, 1536, lambda: self.hard_triple(f))

    def comparisons(self, f: Format) -> list[Row]:
        values = [0, f.sign, 1, f.sign | 2, f.near(-2), f.near(2), *f.specials(0)[1:5]]
        pairs = itertools.product(values, values)
        rows: list[Row] = [(a, b, self.random.getrandbits(1)) for a, b in pairs]
        return self.fill(rows, 128, lambda: self.hard_triple(f))

    def to_convert(self, f: Format) -> int:
        """Near the limits and the ties of every narrower format and of every integer type."""
        limits = [-149, -133, -127, -126, -24, -16, -14, -9, -6, -1, 0, 2, 7, 8, 15, 31, 63, 127]
        exponent = self.random.choice(limits) + self.random.choice([-2, -1, -1, 0, 0, 0, 1])
        exponent = exponent if abs(exponent) <= f.bias + 24 else self.random.randint(-3, 12)
        exponent = self.random.choice([exponent] * 5 + [self.random.randint(-3, min(f.bias, 54))])
        targets = [(2, -14), (3, -6), (7, -126), (10, -14), (10, -126), (23, -126), (exponent, -9)]
        digits, least = self.random.choice(targets)
        dropped = f.fraction_bits - digits + max(least - exponent, 0)
        magnitude = f.number(exponent, self.near_tie(f.fraction_bits, dropped))
        return magnitude | self.random.choice([0, f.sign])

    def conversions(self, f: Format, count: int) -> list[Row]:
        rows: list[Row] = list(zip(f.edges(0), reversed(f.edges(1)), strict=True))
        rows += [(f.near(value), 0) for value in (448, 464, 480, 57344, 61440, 65504, 65520)]
        return self.fill(rows, count, lambda: (self.to_convert(f), self.to_convert(f)))

    def approximations(self, f: Format, low: int, high: int) -> list[Row]:
        def make() -> Row:
            near_one = self.random.random() < 0.5
            return tuple(self.real(f, *((-4, 4) if near_one else (low, high))) for _ in range(2))

        edges = [e for e in f.edges(0) if high >= f.bias or e % f.sign != f.infinity - 1]
        rows: list[Row] = [(edge, f.near(3)) for edge in edges]
        rows += [(f.near(3), edge) for edge in edges]
        rows += itertools.product([*f.specials(0)[:4], 1], [*f.specials(1)[:4], 1, f.infinity - 1])
        return self.fill(rows, 256, make)

    def side_by_side(self, rows: list[Row], bits: int, count: int) -> list[Row]:
        """Puts other rows in the higher bits, for packed types and vectors."""
        for part in range(1, count):
            others = self.random.sample(rows, len(rows))
            rows = [
                tuple(a | b % (1 << bits) << bits * part for a, b in zip(row, other, strict=True))
                for row, other in zip(rows, others, strict=True)
            ]
        return rows

    def integer(self, bits: int) -> int:
        length = self.random.choice([bits, self.random.randint(1, bits)])
        return self.random.choice([1, 1, -1]) * self.random.getrandbits(length) % (1 << bits)

    def integers(self, bits: int) -> list[Row]:
        top, half = 1 << (bits - 1), 1 << (bits // 2)
        values = [0, 1, 2, 7, -1, -2, top, top - 1, top + 1, half, half - 1, -half, 1 << 23, 255]
        edges = [value % (1 << bits) for value in values]
        pairs = itertools.product(edges, edges)
        rows: list[Row] = [(a, b, *self.random.choices(edges, k=2)) for a, b in pairs]
        return self.fill(rows, 512, lambda: tuple(self.integer(bits) for _ in range(4)))

    def integer_to_convert(self) -> Row:
        length = self.random.choice(
            [7, 8, 15, 16, 31, 32, 63, 64, *self.random.sample(range(1, 64), 8)]
        )
        dropped = length - self.random.choice([8, 11, 24, 53])
        value = 1 << (length - 1) | self.near_tie(length - 1, dropped)
        return (self.random.choice([value, value, -value]) % (1 << 64),)

    def field(self) -> Row:
        def count() -> int:
            edges = [0, 1, 15, 16, 31, 32, 33, 63, 64, 65, 255, 256, 259, 1 << 31, (1 << 32) - 1]
            return self.random.choice([self.random.choice(edges), self.random.randrange(34)])

        return self.integer(64), self.integer(64), count(), count()

    def packed_word(self) -> int:
        parts = [0, 1, 0x7F, 0x80, 0xFF, *self.random.randbytes(3)]
        words = [0, 1, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF, self.random.randrange(40)]
        mixed = int.from_bytes(bytes(self.random.choices(parts, k=4)), "little")
        return self.random.choice([mixed, mixed, self.random.choice(words), self.integer(32)])

    def warps(self) -> list[Row]:
        """Each warp draws from a few values, so that lanes agree. b and c steer a shuffle."""
        rows: list[Row] = []
        for warp in range(16 * self.scale):
            values = [self.integer(64) for _ in range([1, 2, 1, 32][warp % 4])]
            values.append(values[0] ^ (1 << 40 if warp % 8 == 2 else 0))
            for _ in range(32):
                width = self.random.choice([2, 4, 8, 16, 32])
                usual = (32 - width) << 8 | self.random.choice([0, 31])
                control = self.random.choice([usual, usual, self.random.getrandbits(16)])
                rows.append((self.random.choice(values), self.random.randrange(40), control))
        return rows

    def all(self) -> dict[str, list[Row]]:
        tables = {f"i{bits}": self.integers(bits) for bits in (16, 32, 64)}
        tables["from-integer"] = self.fill([(0,)], 768, self.integer_to_convert)
        tables["fields"] = self.fill([], 768, self.field)
        tables["packed"] = self.fill([], 256, lambda: tuple(self.packed_word() for _ in range(3)))
        tables["bytes"] = [(byte << 8 | (byte * 37 + 11) % 256,) for byte in range(256)]
        tables["warps"] = self.warps()
        tables["few"] = self.fill([], 128, lambda: tuple(self.integer(64) for _ in range(4)))
        for name, f in FORMATS.items():
            bits = f.sign.bit_length()
            kinds = {
                name: self.arithmetic(f),
                f"compare-{name}": self.comparisons(f),
                f"from-{name}": self.conversions(f, 512 if bits == 16 else 1536),
                f"approximate-{name}": self.approximations(f, -f.bias - 4, f.bias),
            }
            if bits < 64:
                some = [(*row[:2], *row[1::-1]) for row in kinds[name][::6]]
                tables[f"vector-{name}"] = self.side_by_side(some, bits, 64 // bits)
            for kind, rows in kinds.items():
                tables[kind] = self.side_by_side(rows, bits, 2 if bits == 16 else 1)
        tables["angles"] = self.approximations(FORMATS["f32"], -30, 7)
        return tables
