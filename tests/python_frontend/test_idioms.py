"""Python as people write it for small vectors, states and searches, beside CPython's answers."""

import enum
import functools
import itertools
import math
import operator
from typing import NamedTuple, NewType

import numpy as np
import pytest

import gpubuild as gb
from python_frontend.oracle import compare, pairs
from python_frontend.translating import translate, types

INPUTS = pairs([-7, -1, 0, 1, 2, 3, 10], [-3, 0, 1, 2, 5], np.int32)


class Vector(NamedTuple):
    x: int
    y: int

    def __mul__(self, other):
        return (
            self.__class__(*(c * other for c in self))
            if isinstance(other, int | float)
            else NotImplemented
        )

    def __xor__(self, other):
        return self.x * other.y - self.y * other.x

    def __mod__(self, n):
        return Vector._make(c % n for c in self)

    def __invert__(self):
        return Vector(self.y, self.x)

    def __abs__(self):
        return sum(map(abs, self))

    def __round__(self, digits):
        return self.x + digits

    def doubled(self):
        return self * 2


class Turn(Vector):
    def __rmul__(self, other):
        return self.doubled().x + other.y

    def __gt__(self, other):
        return self.y > other.y


def records(a, b):
    v = Vector(a, b)
    v %= 5
    turned = v * Turn(b, 1), v < Turn(b, 1)
    return v ^ ~v, abs(v), round(v, 2), *turned, len(v._fields), *((a,) + v), v.count(2)  # noqa: RUF005


def class_patterns(a, b):
    def classify(subject):
        match subject:
            case Vector(0, y):
                return y
            case Vector(x=1) | Vector(_, 5):
                return 100
            case Vector(x, y) if x > y:
                return x * y
            case int(n):
                return n + 1
        return -1

    return classify(Vector(a, b)), classify(Turn(b, a)), classify(a), classify((a, b))


class Colour(enum.Enum):
    RED, GREEN, BLUE = range(3)

    def __init__(self, number):
        self.weight = number * number + 1

    def following(self):
        return Colour((self.value + 1) % 3)

    @property
    def is_warm(self):
        return self is Colour.RED


class Side(enum.Flag):
    LEFT, RIGHT, TOP = 1, 2, 4


def members(a, b):
    first, colour = Colour.RED if a > 0 else Colour.GREEN, Colour.BLUE
    for _ in range(b):
        colour = colour.following()
    picked = (Colour.RED, Colour.BLUE)[a % 2]
    return bool(first), bool(first.value), colour.is_warm, colour.weight, picked.following().value


def flags(a, b):
    sides = Side(a & 7) | Side.LEFT if b else Side(0)
    return (~sides).value, Side.TOP in sides, bool(sides & ~Side.LEFT), isinstance(sides, Side)


@functools.total_ordering
class Heading(enum.Enum):
    NORTH, EAST, SOUTH, WEST = range(4)

    def __neg__(self):
        return self + 2

    def __add__(self, turns):
        return Heading((self.value + turns) % 4)

    def __lt__(self, other):
        return self.value > other.value if self.__class__ is other.__class__ else NotImplemented

    def __int__(self):
        return self.value * 90


class Rank(enum.Enum):
    JACK, ACE = 11, 1

    def __lt__(self, other):  # A kernel could not run this.
        return list(Rank).index(self) < list(Rank).index(other)


def operators_of_members(a, b):
    one, other = Heading(a % 4), Heading.EAST
    for _ in range(b):
        other += 3
    order = one < other, one >= other, Heading.NORTH < Heading.WEST, Rank.JACK < Rank.ACE
    return (-one).value, int(other), max(one, other).value, (-Heading.WEST).value, *order


def hit(a, b) -> Vector | None:
    if a > 0:
        return Vector(a % 3, b)
    return None


def nearest(a, b):
    best = None
    for k in range(b):
        if (found := hit(a - k, k)) is not None and (best is None or found.x < best.x):
            best = found
    return best.y if best else -1


def missing_values(a, b):
    def half(n):
        if n % 2 == 0:
            return n // 2
        return None

    def or_else(value, other):
        return other if value is None else value

    is_odd, earlier, total = half(a) is None, None, 0
    for k in range(b):
        total += or_else(earlier, 50)
        earlier = half(a + k)
    if (last := earlier or half(b)) is not None:
        total += last
    match hit(a, b):
        case Vector(0, y):
            kind = y
        case None:
            kind = 20
        case other:
            kind = other.x
    return is_odd, half(a) or 9, or_else(half(b), 7), not half(a), total, kind


def iterators(a, b):
    total = 0
    for p, q in itertools.product(range(b), (a, 2)):
        total = total * 2 + p * q
    for p, q in itertools.product((-1, 1), repeat=2):
        total = total * 2 + p * a + q
    for p, q in np.ndindex(2, 3):
        total += p * a - q
    dot = sum(map(operator.mul, (a, b), (b, 3)))
    return total, dot, functools.reduce(lambda p, q: p * 3 + q, (a, b, 1)), (a, b, 2).index(2)


def sorting(a, b):
    by_parity = sorted((a, b, 2, 3), key=lambda n: n % 2, reverse=True)
    return *sorted((a, b, 2, -a)), *by_parity, *sorted(((a, 1), (b, 0)))[0]


NEEDLE = b"gattaca"


def text(a, b):
    codes = sum(ord(c) * k for k, c in enumerate("abc"))
    return NEEDLE[a % len(NEEDLE)], a + 96 in NEEDLE, NEEDLE[-2], codes + ord(b"a"), ord("xy"[1])


TABLE = np.arange(12, dtype=np.int32).reshape(3, 4)
Metres = NewType("Metres", int)


def rows(a, b):
    cells = gb.local(int, (2, 3))
    cells[a % 2] = a, b, 7
    cells[1, :2] = Vector(b, a)
    return *cells[0], *cells[1], TABLE[:, 1][a % 3], sum(TABLE[1, ::-2]), Metres(a)


def questions(a, b):
    kinds = isinstance(range(a), range), isinstance(f"{a}", str), getattr(Vector(a, b), "y")  # noqa: B009
    return bool(range(a)), bool(range(a, b, -2)), a.bit_length(), a.bit_count(), *kinds


def inverse_powers(a, b):
    return pow(a % 10 + 1, b, 11), pow(b % 12 + 1, -1, -13)


def wide_constants(a, b):
    squares, bits = gb.i64(a), 0
    for k in range(100_000, 100_003):
        squares += k * k + k**3
    for k in range(50):
        bits |= (gb.i64(b) >> k % 3 & 1) * (1 << k)
    return squares, bits, round(sum(gb.f64(2**34) / (k * k) for k in range(46_000, 47_000)))


IDIOMS = (
    *(records, class_patterns, members, flags, nearest, missing_values, iterators, sorting, text),
    *(rows, questions, inverse_powers, wide_constants, operators_of_members),
)


def test_idioms(device):
    compare(IDIOMS, *INPUTS)


def test_a_modular_power_of_any_u64(device):
    compare([lambda a, b: pow(a, b, 1009)], *pairs([5, 2**63, 2**64 - 1], [0, 3], np.uint64))


def test_a_descriptor_is_not_taken_for_its_value():
    class Cached(Vector):
        is_long = functools.cached_property(lambda self: self.x > 9)

    @gb.kernel
    def faulty(out: gb.Array[bool]):
        out[0] = bool(Cached(1, 2).is_long)

    (error,) = translate(faulty).diagnostics
    assert error.message == "a kernel cannot use `is_long`, which is a cached_property"


def test_methods_of_floats_and_more_of_numpy(device):
    functions = (
        lambda a, b: (a.is_integer(), a.astype(np.int32), a.view(np.int32), a.real),
        lambda a, b: (np.isclose(a, b), np.isclose(a, b, atol=0.6), np.around(a)),
        lambda a, b: (np.clip(a, min=0, max=b), np.clip(a, None, 1), np.sinc(a / 8)),
    )
    values = [-2.5, 0, 0.5, 1, 1.000001]
    inputs = pairs(values, [*values, math.inf], np.float32)
    compare(functions, *inputs, np.float32, plain=False, ulps=4)


def test_enums_come_from_parameters_arrays_and_fields(device):
    class Cell(NamedTuple):
        colour: Colour

    @gb.kernel
    def weigh(one: Colour, many: gb.Array[Colour], cells: gb.Array[Cell], out: gb.Array[int]):
        out[:] = one.weight, many[0].weight, gb.shuffle(cells[0].colour, 0).weight, bool(one)

    out = np.zeros(4, np.int32)
    weigh[1, 1](0, np.array([1], np.int32), np.array([(2,)], gb.dtype(Cell)), out)
    assert out.tolist() == [1, 2, 5, 1]


def test_weak_integers_stay_narrow_unless_they_need_and_meet_more():
    @gb.kernel
    def narrow(out: gb.Array[int], x: gb.Array[gb.f32]):
        for k in range(100_000):
            out[k] = k * k
            x[k] = k * 3

    (variant,) = translate(narrow).kernels
    assert "i64" not in map(str, types(variant))


def test_a_checked_build_tests_the_length_of_a_row(cpu, monkeypatch):
    monkeypatch.setenv("GPUBUILD_CHECKED", "1")

    @gb.kernel
    def paint(image: gb.Array2D[gb.u8]):
        image[0] = 1, 2, 3

    with pytest.raises(gb.KernelError, match="3 items cannot fill a row of 4"):
        paint[1, 1](np.zeros((1, 4), np.uint8))
