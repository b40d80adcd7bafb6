"""Lists, dicts, `raise`, locals that are not always set, and functions under decorators."""

import dataclasses
import enum
import functools
import re
from typing import TypeVar

import numpy as np
import pytest

import gpubuild as gb
from python_frontend.oracle import compare, pairs
from python_frontend.translating import load, translate


class Side(enum.IntEnum):
    LEFT = 0
    RIGHT = 1


@dataclasses.dataclass
class Config:
    gain: int
    taps: int = 3


OFFSETS, CONFIG = [1, -1, 2], Config(5)
SETTINGS = {"gain": 3, "steps": (1, 2), Side.LEFT: 7}
CODES = {0: 10, 1: 20, 2: -5, 3: 1}


def lists(a, b):
    pair, k = [a, b], 9
    squares = [k * k + a for k in range(4) if k != 2]
    grid = [[p * q for q in OFFSETS] for p in pair]
    flat = [item for row in grid for item in row]
    first, *rest = squares + pair
    kinds = isinstance(rest, list) + 2 * (pair == (a, b)) + 4 * (sorted(pair) == [a, b])
    return pair[b % 2], sum(squares), grid[1][a % 3], len(flat), flat[-1], k, first, rest[-1], kinds


def lists_in_loops(a, b):
    total = 0
    for step in range(a):
        near = [step + d if d > b else 0 for d in OFFSETS]
        total += max(near) + ([0] * 3)[step % 3] + list(range(3))[-1]
    return total


def dicts(a, b):
    own = {"x": a, "y": b}
    total = sum(key * value for key, value in CODES.items()) + len(own)
    found = CODES[a % 4], CODES.get(b, a), b in CODES, SETTINGS["steps"][1], SETTINGS.get("no", 4)
    return own["y"] * SETTINGS["gain"], total, *found, max(CODES), min(own.values())


def matched(a, _):
    match CONFIG:
        case Config(gain=0):
            return 0
        case Config(gain, taps=taps):
            return a * gain + taps


def sometimes_set(a, b):
    if a > 2:
        pair = a * b, 7
    for k in range(a + 1):
        if k % 2 == 0:
            even = k
    return k, even, pair[0] + pair[1] if a > 2 else -1


@functools.cache
def cached(a, b):
    return a - b


def test_they_agree_with_cpython(device):
    functions = [lists, lists_in_loops, dicts, matched, sometimes_set, lambda a, b: cached(a, b)]
    compare(functions, *pairs(range(6), range(-1, 5), np.int32), np.int32)


def require_sign(v):
    if v > 0:
        return 1
    if v < 0:
        return -1
    raise ZeroDivisionError


@gb.kernel
def scaled(x: gb.Array[int], gain: int):
    for i in gb.forall(len(x)):
        x[i] *= gain


@gb.kernel
def validating(x: gb.Array[int], n: int) -> int:
    if n < 0:
        raise ValueError(f"{n} is negative")
    total = 0
    for i in gb.forall(len(x)):
        if x[i] > 99:
            raise OverflowError("too large")
        if x[i] > 1:
            extra = CODES[x[i]]
        total += require_sign(x[i])
        if x[i] > 1 or n == 7:
            total += extra
    scaled(x, 2)
    return total


@pytest.mark.filterwarnings("error")
def test_raise_fails_the_launch_and_leaves_the_loop_parallel(device):
    assert validating(x := np.int32([1, 2, 3, -1]), 0) == 2 - 5 + 1
    assert x.tolist() == [2, 4, 6, -2]
    for value, n, message in [
        (1, -3, "ValueError: -3 is negative"),
        (100, 0, "OverflowError: too large"),
        (0, 0, "ZeroDivisionError"),
        (4, 0, "the dict has no key 4"),
        (1, 7, "`extra` is read before it has been set"),
    ]:
        with pytest.raises(gb.KernelError, match=re.escape(message)):
            validating(np.int32([value]), n)


REFUSED = {
    "v = [1, 2]; v.append(n)": "has no `append`, because it cannot be changed",
    "v = [1, 2]; v += [n]": "would change a list",
    "v = [0] * 3; v[n] = 1": "a list of 3 items has no elements that can be assigned",
    "x[0, 0] = [k for k in range(n)][0]": "length of this list is not known",
    "x[0, 0] = {'a': 1}['b']": "this dict has no key 'b'",
    "v = {k: 1 for k in range(2)}": "dict or set comprehension",
    "x[0, 0] = later; later = 1": "`later` is not set",
}


@pytest.mark.parametrize("body", REFUSED)
def test_refusals(tmp_path, body):
    text = f"import gpubuild as gb\n@gb.kernel\ndef k(x: gb.Array2D[int], n: int):\n    {body}\n"
    first, *_ = translate(load(tmp_path / "m.py", text).k).diagnostics
    assert REFUSED[body] in first.message


def test_parameters_may_have_defaults(device):
    @gb.kernel
    def limited(
        x: gb.Array[gb.f32], gain: gb.f32 = 2, top: gb.f32 = np.inf, side: Side = Side.RIGHT
    ) -> gb.f32:
        x[:] = np.minimum(x * gain, top)
        return x.sum() + side

    for _ in range(3):  # A launch that is repeated takes a shorter path.
        assert limited(np.float32([1, 2])) == 7
    for _ in range(3):
        assert limited(np.float32([1, 2]), 3, 4) == 8
        assert limited(np.float32([1, 2]), side=Side.LEFT, top=3) == 5
        assert limited(np.float32([1, 2]), 1) == 4
    with pytest.raises(gb.ArgumentError, match="lacks 'x'"):
        limited(gain=1)


def test_a_generic_kernel_is_told_to_convert_by_its_arrays_type():
    Pixel = TypeVar("Pixel", gb.u8, gb.f32)

    @gb.kernel
    def halve(x: gb.Array[Pixel]):
        x[0] = x[0] * 0.5

    (error,) = translate(halve).diagnostics
    assert "`array.dtype.type(...)`" in error.remedy
