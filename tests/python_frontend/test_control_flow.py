"""Statements, calls and closures give what CPython gives."""

import enum
import functools
import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import gpubuild as gb
from python_frontend import generated
from python_frontend.oracle import compare, pairs
from python_frontend.translating import load

INPUTS = pairs(range(-4, 10), range(-3, 8), np.int32)
OFFSETS = ((0, 1), (1, 0), (-1, 2))
PRIMES = (2, 3, 5, 7, 11, 13, 17)
MANY = tuple(k * k % 31 for k in range(100))
SQUARES = np.arange(12, dtype=np.int16).reshape(3, 4) ** 2
LEVEL = 2
NOTHING = None


def loop_variable_survives(n, _):
    k = -1
    for k in range(n):  # noqa: B007
        pass
    return k


def ranges(a, b):
    up = down = any_step = back = 0
    for i in range(a, b + 9, 3):
        up = up * 2 + i
    for i in range(a, b, -4):
        down += i
    for i in range(a, -a, b or 1):
        any_step = (any_step * 3 + i) % 1009
    for i in reversed(range(a, 2 * b, b or -2)):
        back = (back * 3 + i) % 1009
    return up, down, any_step, back, len(range(a, b)), len(range(a, b, -2)), a in range(b, 9, 3)


def changing_the_counter_changes_nothing(a, b):
    count = 0
    for i in range(a):
        i += 5
        a = 0
        count += i
    return count


def swaps(a, b):
    for _ in range(3):
        a, b = b, a
    x, y, z = a, b, 1
    while z < a:
        x, y, z = y, x + y, z + 1
    return a, b, x, y


def loop_else(a, b):
    for i in range(a):
        if i == b:
            break
    else:
        return -1
    while a > 0:
        a -= 2
        if a == 3:
            break
        if a == 4:
            continue
        b += 1
    else:
        b = -b
    return b


def nested_forever(a, b):
    while True:
        while a > 3:
            a -= 2
        b += 1
        if b > 4:
            return a, b
        a += b


def short_circuits(n, c):
    calls = gb.local(int, 1)

    def bump(value):
        calls[0] += 1
        return value > 2

    first = n > 0 and bump(c)
    second = n > 0 or bump(c)
    return first, second, 0 < n < c <= bump(n) + 5, n and c, n or c, not n, calls[0]


def walrus_and_membership(a, b):
    if (total := a + b) > 3 and total not in (5, 7):
        return total, a in {1, 2, 3}, b in PRIMES, (a, b) == (2, 2), (a, b) < (3, 1)
    return -total, a in [b, 1], a in SQUARES[0], (a, b) in OFFSETS, (a, b) != (0, 0)


class Mode(enum.Enum):
    LOW = 1
    HIGH = 2


class Bit(enum.IntFlag):
    ONE = 1
    FOUR = 4


def matches(a, b):
    match a:
        case 0 | 1:
            x = 10
        case -2 if b > 0:
            x = 20
        case Bit.FOUR:
            x = 25
        case other:
            x = other
    match (a % 2, b):
        case (0, 0):
            y = 1
        case (1, rest):
            y = rest
        case _:
            y = -1
    return x, y


def enums(a, b):
    mode = Mode.LOW
    for _ in range(a):
        mode = Mode.HIGH if mode is Mode.LOW else Mode.LOW
    return mode == Mode.HIGH, mode.value, b & (Bit.ONE | Bit.FOUR), sum(Bit), Mode(2).value


def tuples(a, b):
    first, *middle, last = (a, b, 3, a * b)
    (p, q), r = divmod(a, 3), (*OFFSETS[b % 3], *middle)
    pair = (a, 1) if a > b else (2, b)
    return first + last, p, q, len(r), r[1], r[-1], pair[0] - pair[1], PRIMES[a % 7], MANY[a * a]


def iteration(a, b):
    total = 0
    for k, (dx, dy) in enumerate(OFFSETS, 1):
        if dx == b:
            continue
        if dy == a:
            break
        total += k * (dx * a + dy)
    for x, y in zip(reversed(PRIMES), range(a), strict=False):
        total += x * y
    for row in SQUARES:
        for k, square in enumerate(reversed(row[b % 3 :])):
            total += k * int(square)
    for value in MANY:
        total ^= value
    return total, sum((a, b, 1)), max(PRIMES), min(a, b, 2), any((a, b)), all((a, b))


def scaled(x, factor=2, *more, offset=0):
    return x * factor + offset + len(more)


def twice(function, x):
    return function(function(x))


def adder(n):
    return lambda x: x + n


TRIPLE = functools.partial(scaled, factor=3)
ADD_TEN = adder(10)


def first_multiple(a, b):
    while True:
        a += 1
        if a % 5 == 0:
            return a + b


def helpers(a, b):
    return (
        scaled(a),
        scaled(a, offset=b, factor=5),
        scaled(*(a, b, 0, 0)),
        twice(lambda x: twice(adder(b), x), a),
        TRIPLE(a),
        ADD_TEN(b),
        operator.sub(a, b),
        scaled(*(a, 4), offset=max([a, b])),
        first_multiple(a, b),
    )


def closures(a, b):
    count = 0

    def tick(step: int = 1) -> int:
        nonlocal count
        count += step
        return count * b

    late = lambda: a  # noqa: E731
    for i in range(a):
        if i % 2:
            tick(i)
        a += 1
    return tick(), count, late()


def constant_branches(a, b, extra=NOTHING):
    if LEVEL > 5:
        return [a.no_such_thing]
    if extra is not None:
        a += extra
    return a if LEVEL == 2 else "never"


class Vector(NamedTuple):
    x: int
    y: int = 4

    def dot(self, other):
        return self.x * other.x + self.y * other.y

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    @property
    def flipped(self):
        return Vector(y=self.x, x=self.y)


ORIGIN = Vector(1, -1)


def records(a, b):
    v = Vector(a)
    for i in range(b):
        v = (v + ORIGIN).flipped if i % 2 else v._replace(y=v.y + i)
    x, y = v
    return x, y, v[0], v.dot(ORIGIN), v == Vector(2, 4)


def local_arrays(a, b):
    old, new = gb.local(int, 6), gb.local(int, 6)
    old[a % 6] = 1
    for _ in range(b):
        fresh = gb.local(int, (2, 2))
        fresh[1, 0] += 1
        for i in range(6):
            new[i] = old[i] + old[(i - 1) % 6] + fresh[1][0] - 1
        old, new = new, old
    rest = old
    while len(rest) > 2 and rest[0] == 0:
        rest = rest[1:]
    return old[0], old[-1], len(rest), sum(old[a:b]), len(old[:a]), len(old[b:]), max(old)


def generators(a, b):
    x, y, z = (a * k + b for k in range(3))
    some = tuple(p for p in PRIMES if p % 4 == 3)
    return (
        x + 2 * y + 3 * z + some[b % 3],
        sum(i * j for i in range(a) for j in (1, b) if i != j),
        sum(sum(int(square) * k for square in row) for k, row in enumerate(SQUARES)),
        max(k * b % 7 - 9 for k in range(abs(a) + 1)),
        min(dx * a - dy * b for dx, dy in OFFSETS),
        any(k == b for k in range(a)),
        all(12 // (6 - k) < 6 for k in range(a % 3 + 2, 9)),
        math.prod(k + 1 for k in range(b)),
    )


def set_by_a_loop_that_is_sure_to_run(a, b):
    def shifted(x: Callable[[int], int] | None, *, by: int = b) -> "int":
        return x(a) + by

    for i in range(3):
        for j in range(b % 2 + 1):
            last = (a * i + j, i > a)
        if last[0] == 5:
            break
    for once in range(4):  # noqa: B007
        break
    return i, j, *last, once, shifted(abs)


STATEMENTS = (
    loop_variable_survives,
    ranges,
    changing_the_counter_changes_nothing,
    swaps,
    loop_else,
    nested_forever,
    short_circuits,
    walrus_and_membership,
    matches,
    enums,
    set_by_a_loop_that_is_sure_to_run,
)
CALLS = tuples, iteration, helpers, closures, constant_branches, records, local_arrays, generators


def test_statements(device):
    compare(STATEMENTS, *INPUTS)


def test_tuples_helpers_and_records(device):
    compare(CALLS, *INPUTS)


def test_ranges_at_the_limits_of_int_do_not_overflow(device):
    def walk(start, stop, step):
        count = last = 0
        for i in range(start, stop, step):
            count, last = count + 1, i
        return count, last

    top, bottom = 2**31 - 1, -(2**31)
    functions = [
        lambda a, b: walk(top - 9 + a % 8, top, 4),
        lambda a, b: walk(top - 9 + a % 8, top - a % 2, b % 7 + 1),
        lambda a, b: walk(bottom + 9, bottom + a % 2, -4),
        lambda a, b: walk(bottom + a % 2, top, 2**30 + b),
        lambda a, b: walk(top, bottom + a % 2, -(2**30) - b),
        lambda a, b: walk(gb.u32(top) + 9 + gb.u32(a % 4), -1, -(2**29)),
        lambda a, b: walk(gb.i64(a) * 2**33, 2**36, 2**33),
        lambda a, b: walk(9, 0, -4),
    ]
    compare(functions, *INPUTS)


def test_generated_programs(device, tmp_path):
    module = load(tmp_path / "programs.py", generated.module(range(8)))
    compare(module.FUNCTIONS, *INPUTS)
