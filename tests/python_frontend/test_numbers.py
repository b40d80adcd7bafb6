"""A kernel's number is Python's, or else the launch fails."""

import itertools
import math
import re

import numpy as np
import pytest

import gpubuild as gb
from gpubuild import ir
from python_frontend.oracle import compare, pairs, run
from python_frontend.translating import load, simplified, translate, types


def summed(a, b):
    total = 0
    for _ in range(3):
        total += a
    return total


def through_branches(a, b):
    product = a * b if a > 5 else -a
    if product > 0:
        product = product // 3 + 1
    return (product, 7)[b % 2]


def top_byte(p: int) -> int:
    return p >> 24


def annotated(a, b):
    square: int = a * a
    return square + top_byte(gb.u32(b))


def test_an_int_that_heads_for_64_bits_is_not_cut(device):
    functions = [
        lambda a, b: (a * b, a + b, a - b, -a, abs(a), a**2, a << 20, a * b % 1000003),
        lambda a, b: (math.comb(b % 7 + 50, 20), math.lcm(a, b), 1 << b % 60, max(a * b, 5)),
        lambda a, b: sum(a for _ in range(5)),
        summed,
        through_branches,
    ]
    inputs = pairs([3, 2**31 - 1, -(2**31)], [1, 2_000_000_000], np.int32)
    compare(functions, *inputs)
    compare([lambda a, b: ((a + b) / 2, summed(a, b) / 3)], *inputs, np.float64)


def test_the_annotation_int_changes_no_value(device):
    found = run([annotated], *pairs([100_000], [-(2**24)], np.int32), np.int64)
    assert found[0, 0, 0] == 10**10 + 255

    @gb.kernel
    def total(x: gb.Array[gb.i64]) -> int:
        result = 0
        for i in gb.forall(len(x)):
            result += x[i]
        return result

    assert total(np.full(3, 10**9)) == 3 * 10**9


def test_a_float_that_is_made_whole_keeps_its_size(device):
    def milliseconds(t, _):
        return int(t * 1000), math.floor(t * 1000), gb.i64(round(t * 1000)), math.ceil(t) * 1000 + 1

    compare([milliseconds], *pairs([1.7e9, -1.7e9 - 0.25], [0], np.float64))
    cents = [lambda x, _: (math.floor(x * 100) / 100, x - int(x * 1000))]
    compare(cents, *pairs([30000000.123], [0], np.float64), np.float64, exact=True)
    compare([lambda x, _: int(x)], *pairs([4e9], [0], np.float32), np.uint32)


def hashed(a, b):
    state = a
    for _ in range(5):
        state = state * 31 + b
    return state & 0xFFFF


def test_an_overflow_that_only_low_bits_see_is_no_fault(device):
    functions = [
        lambda a, b: ((a * 1103515245 + b) & 0x7FFFFFFF, (a * b - 7) % 1024, ~(a << 30) & 255),
        hashed,
    ]
    inputs = pairs([12345, -(2**31), 2**31 - 1], [3, 2**31 - 1], np.int32)
    compare(functions, *inputs, np.int32)
    wrapping = [
        lambda a, b: (
            gb.u32(a * b),
            gb.i32(a * b + 1),
            gb.u32(a) & (1 << sum(range(a & 0, 2)) + 30),
        )
    ]
    found = run(wrapping, *inputs, np.uint32)[:, 0, :3]
    for row, a, b in zip(found.tolist(), *(each.tolist() for each in inputs), strict=True):
        assert row == [a * b % 2**32, (a * b + 1) % 2**32, a & 2**31]


def test_an_index_stays_narrow_though_it_also_meets_64_bits():
    @gb.kernel
    def noise(width: int, out: gb.Array[gb.f64]):
        i = gb.global_idx.y * width + gb.global_idx.x
        out[i] = i

    assert ir.I64 not in types(simplified(noise, checked=True))


def bits_of_narrow(b, c):
    either = b if b > c else c
    limit = np.iinfo(type(b)).max
    return ~b >> 4, limit, ~(b | c) >> 1, ~(b & 15), ~either, ~min(b, c), ~(b >> 1), ~(b, c)[b & 1]


@pytest.mark.parametrize("kind", [np.uint8, np.int16])
def test_a_narrow_integer_keeps_its_type_for_invert_and_type(device, kind):
    compare([bits_of_narrow], *pairs([200, 7], [0, 99], kind), plain=False)


@pytest.mark.parametrize("kind", [np.int32, np.uint32, np.int64])
def test_an_integer_with_an_f32_is_not_rounded_on_its_way_to_an_f64(device, kind):
    functions = [lambda n, x: (n + x, (n - 3) * x + 1, -(x / n))]
    inputs = pairs([1700000123], [0.5], kind, np.float32)
    compare(functions, *inputs, np.float64, plain=False, exact=True)


def test_an_i32_with_an_f32_needs_no_f64_otherwise():
    @gb.kernel
    def scale(counts: gb.Array[int], x: gb.Array[gb.f32]):
        x[0] = x[1] * counts[0] + len(x)

    assert ir.F64 not in types(simplified(scale))


def test_f16_is_computed_and_summed_in_f32(device):
    @gb.kernel(block=256)
    def halves(x: gb.Array[gb.f16], out: gb.Array[gb.f16]):
        total = gb.block_sum(x[gb.thread_idx.x])
        if gb.thread_idx.x == 0:
            running = x[0]
            for k in range(1, 3000):
                running += x[k]
            out[0], out[1], out[2] = x[0] / len(x), total / 256, running / 3000
            out[3], out[4] = x[0] * x[0] / x[0], math.nextafter(x[0], math.inf)

    halves[1, 256](np.full(128_256, 300, np.float16), out := np.zeros(5, np.float16))
    assert out.tolist() == np.float16([300 / 128_256, 300, 300, 300, 300.25]).tolist()


def store(place, value):
    place[0] = value


def fill(x, n):
    x[:n] = 1, 2, 3, 4


FAULTS = {
    "3000000000.0 does not fit in i32: convert it with gb.i64": lambda x, n, t: store(x, int(t)),
    "nan does not fit in i32": lambda x, n, t: store(x, round(t * math.nan)),
    "does not fit in i64": lambda x, n, t: print(gb.i64(math.floor(t * t * t))),
    "300.0 does not fit in u8: clamp it": lambda x, n, t: store(x, gb.u8(t / 1e7)),
    "-3.0 does not fit in u32": lambda x, n, t: print(gb.u32(t / -1e9)),
    "3000000000 does not fit in i32: to wrap it": lambda x, n, t: store(x, gb.i64(t)),
    "4294967293 does not fit in i32": lambda x, n, t: store(x, gb.u32(-n)),
    "18446744073709551613 does not fit in i64": lambda x, n, t: print(int(gb.u64(-n))),
    "or gb.u32(...) if it is meant to wrap": lambda x, n, t: store(x, hashed(n, 1) * n * 10**9),
    "overflows a 64-bit int": lambda x, n, t: print(gb.i64((n * 10**9) ** 3)),
    "6 * 1000000000 overflows": lambda x, n, t: print(gb.u32(min(2 * n * 10**9, 2**31 - 1))),
    "3 << 32 overflows": lambda x, n, t: store(x, (n << 32) + 1),
    "a shift has the negative count -3": lambda x, n, t: store(x, 8 >> -n),
    "the negative power -2": lambda x, n, t: print(gb.f64(2 ** (1 - n))),
    "division by zero in 3 % 0": lambda x, n, t: store(x, np.fmod(n, n - 3)),
    "sorted() is given a NaN": lambda x, n, t: print(sorted((t, t * math.nan))),
    "min() is given nothing": lambda x, n, t: store(x, min(x[2:2])),
    "4 items cannot fill a row of 3": lambda x, n, t: fill(x, n),
    "index 3 is out of bounds for `shared`, whose length is 2": lambda x, n, t: store(
        x, gb.shared(int)[n]
    ),
}
CASES = tuple(FAULTS.values())


def test_what_python_could_not_give_is_a_failure(device):
    @gb.kernel
    def attempt(chosen: int, x: gb.Array[int], n: int, t: gb.f64):
        for number, case in enumerate(CASES):
            if number == chosen:
                case(x, n, t)

    x = np.arange(6, dtype=np.int32)
    for number, message in enumerate(FAULTS):
        with pytest.raises(gb.KernelError, match=re.escape(message)):
            attempt[1, 1, None, 8](number, x, 3, 3e9)
    assert x.tolist() == list(range(6))


REFUSED = {
    "x[0] = HBAR**2 * x[1] ** 2 / (2 * 9.1e-31)": "does not fit in f32",
    "x[0] = HBAR**2 * n * x[1]": "does not fit in f32",
    "x[0] = gb.u8(300)": "300 does not fit in u8",
    "x[0] = gb.u32(-1)": "-1 does not fit in u32",
    "x[0] = int(math.inf)": "inf does not fit in i64",
    "x[0] = n << -1": "cannot be negative",
    "z = zip(x, x); x[0] = sum(a for a, _ in z) + sum(b for _, b in z)": "used already",
    "g = (v for v in x)\n    for k in range(n): x[k] = sum(g)": "used already",
    "for a, b in itertools.product(x, x): x[0] = a + b": "works on a copy",
}
HEAD = "import itertools, math, gpubuild as gb\nHBAR = 1.054571817e-34\n"


@pytest.mark.parametrize("body", REFUSED)
def test_what_is_sure_to_differ_from_python_is_refused(tmp_path, body):
    text = f"{HEAD}@gb.kernel\ndef k(x: gb.Array[gb.f32], n: int):\n    {body}\n"
    found = translate(load(tmp_path / "m.py", text).k).diagnostics
    (error,) = (each for each in found if each.severity == "error")
    assert REFUSED[body] in error.message


def test_an_iterator_may_be_used_once_on_each_path(device):
    def either(a, b):
        items = itertools.product(range(a), (1, 2))
        return sum(p * q for p, q in items) if b else max(p + q for p, q in items)

    compare([either], *pairs([3], [0, 1], np.int32), np.int32)


FACTORY = """
from __future__ import annotations
import gpubuild as gb

Real = gb.f32

def make_helper(Real):
    def third(x: Real) -> Real:
        return x / 3
    return third

def make(Real, other=None):
    def third(x: Real) -> Real:
        part: Real = x / 3
        return part

    chosen = other or third

    @gb.kernel
    def kernel(out: gb.Array[gb.f64]):
        out[0] = chosen(out[0])

    return kernel

own, foreign = make(gb.f64), make(gb.f64, make_helper(gb.f64))
"""


def test_a_helper_is_annotated_with_its_own_factorys_type(cpu, tmp_path):
    module = load(tmp_path / "m.py", FACTORY)
    module.own[1, 1](out := np.ones(1))
    assert out[0] == 1 / 3
    (error,) = translate(module.foreign).diagnostics
    assert "`Real` was a local of the function that defined it" in error.message


WITHOUT_SOURCE = """
@gb.kernel
def kernel(x: gb.Array[gb.f32], n: int):
    a, b = n, (n + 1)
    a, b = b, a
    c = d = (a if b else n)
    c <<= 1
    e = (a + b) * c
    for f in (1, 2):
        if (g := f + d) > 1: e = g
    t{} = 0
    x[0] = t + e
"""


@pytest.mark.parametrize("annotation", ["", ": gb.f64", ":int"])
def test_an_annotation_whose_source_is_lost_is_an_error(annotation):
    exec(WITHOUT_SOURCE.format(annotation), names := {"gb": gb, "__name__": "typed_in"})
    messages = [each.message for each in translate(names["kernel"]).diagnostics]
    assert [text[:31] for text in messages] == ["`t` seems to have an annotation"] * bool(
        annotation
    )
