"""The functions that our headers compute from others: maths, 16-bit floats, warps and `printf`."""

import itertools
import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest

RNG = np.random.default_rng(0)


@mpmath.workdps(60)
def error_functions(x, y):
    x, y = mpmath.mpf(x), mpmath.mpf(y)
    scaled = mpmath.exp(x**2) * mpmath.erfc(x)
    return [float(each) for each in (mpmath.erfinv(y), mpmath.erfinv(1 - abs(y)), scaled)]


@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_special_functions(kernel, name, dtype):
    xs = np.array([0.75, -0.25, 3, -4.5, 7.9, 8.1, 24, 26, 1e20, 1e-30, 0.1, 5.25], dtype)
    ys = np.array([0.5, 0.1, -0.4, 0.75, 0.999, -0.51, 1e-30, 1e-9, 0.3, -0.9, 0.49, -0.5], dtype)
    kernel(f"special<{name}>")[len(xs), 1](xs, ys, out := np.zeros((len(xs), 9), dtype))
    for x, y, row in zip(xs.tolist(), ys.tolist(), out.tolist(), strict=True):
        exponent, quotient = math.frexp(x)[1] - 1, round(Fraction(x) / Fraction(y))
        bits = math.copysign(abs(quotient) % 8, quotient)
        assert row[:4] == [math.remainder(x, y), bits, exponent, exponent]
        wanted = [*error_functions(x, y), math.hypot(x, y, 2), (complex(x, 1) / complex(y, 2)).imag]
        np.testing.assert_allclose(row[4:], wanted, 8 * np.finfo(dtype).eps)


def test_bessel_functions(kernel):
    xs = np.array([1e-9, 0.3, 2.4, 11, 24.9, 25.1, 300])
    kernel("bessel")[len(xs), 32](xs, out := np.zeros((len(xs), 32, 3)))
    for (k, x), n in itertools.product(enumerate(xs), (0, 1, 2, 27)):
        wanted = mpmath.besselj(n, x), mpmath.bessely(n, x), mpmath.besseli(min(n, 1), x)
        np.testing.assert_allclose(out[k, n], [*map(float, wanted)], 1e-12, 5e-12)


def rounded(exact, mode):
    """The float32 next to a fraction: down, up or towards zero."""
    up = mode == "u" or (mode == "z" and exact < 0)
    with np.errstate(over="ignore"):
        near = np.float32(float(exact))
    is_past = (
        (near > 0) != up if np.isinf(near) else (Fraction(float(near)) - exact) * (1 - 2 * up) > 0
    )
    return np.nextafter(near, np.float32(np.inf if up else -np.inf)) if is_past else near


def test_directed_rounding(kernel):
    given = RNG.normal(size=(60, 3)) * 2.0 ** RNG.choice([0, 0, 0, 30, -70, 100, -140], (60, 3))
    given = np.vstack([given, [[3, 2, 1], [3e38, 3e38, -1], [-3e38, 3e38, 1]]]).astype(np.float32)
    kernel("directed")[len(given), 1](given, out := np.zeros((len(given), 8), np.float32))
    for three, row in zip(given, out, strict=True):
        x, y, z = map(Fraction, three.tolist())
        exact = x + y, x - y, x * y, x / y, x * y + z, x * z, int(three.view(np.int32)[0])
        assert np.delete(row, 5).tolist() == [*map(rounded, exact, "dzuzduz")]
        root, below = (Fraction(float(each)) for each in (row[5], np.nextafter(row[5], 0)))
        assert below**2 < abs(x) <= root**2


def test_packed_integers(kernel):
    words = RNG.integers(2**32, size=33, dtype=np.uint32)
    kernel("packed")[1, 32](words, out := np.zeros((32, 9), np.uint32))

    def lanes(dtype):
        every = words.view(dtype).reshape(33, -1).astype(np.int64)
        return every[:-1], every[1:]

    (a, b), (c, d), (e, f), (g, h) = map(lanes, (np.int8, np.uint16, np.uint8, np.int32))
    halved = np.trunc((a + b + np.sign(a + b)) / 2)
    wanted = [np.int8(np.clip(a + b, -128, 127)), np.uint16(np.maximum(c - d, 0))]
    wanted += [-np.int8(a < b), np.int8(halved), np.int32(abs(e - f).sum(1))]
    wanted += [np.int32((a * b).sum(1) + 5), np.int32((g + h + 1) // 2)]
    assert out.T[:7].tolist() == [each.view(np.uint32).ravel().tolist() for each in wanted]
    for word, row in zip(words.tolist(), out.tolist(), strict=False):
        ups, downs = (
            [k for k in some if word >> k & 1] for some in (range(4, 32), range(20, -1, -1))
        )
        assert row[7:] == [ups[2], downs[1]]


def test_16_bit_floats(kernel):
    given = (RNG.normal(size=(32, 2)) * 20).astype(np.float16)
    given[0] = 33, 62.5  # The product is half way between two halves, until a little is added.
    given[1] = 3, 683
    out, whole, total = np.zeros((32, 8), "f2"), np.zeros(32, np.int32), np.zeros(1, "f2")
    kernel("halves")[1, 32](given, 2.0**-24, out, whole, total)
    x, y = given.astype(np.float64).T
    grown = np.float32(x) * np.float32(1.0007)

    def shortened(values, bits, how):
        fraction, exponent = np.frexp(values)
        return np.ldexp(how(fraction * 2**bits), exponent - bits)

    wanted = [x * y + 2.0**-24, x / y, 2 * np.maximum(x, y), shortened(grown, 11, np.trunc)]
    wanted += [x[np.arange(32) ^ 1], 1 + 2.0**-10 * (np.arange(32) % 2)]
    wanted += [
        np.where(x < y, -x, np.floor(y)),
        shortened(shortened(x, 8, np.rint) * 3, 8, np.rint),
    ]
    np.testing.assert_array_equal(out.T, np.array(wanted).astype(np.float16))
    assert (whole.tolist(), total[0]) == (np.rint(x).tolist(), 496)


def test_matches_reductions_and_partitions(kernel):
    keys, out = RNG.integers(-2, 3, 64, np.int32), np.zeros((64, 8), np.int32)
    kernel("warps")[1, 64](keys, out)
    for t, row in enumerate(out.tolist()):
        warp, tile = (range(t - t % n, t - t % n + n) for n in (32, 16))
        peers = [k for k in warp if keys[k] == keys[t]]
        side = [k for k in tile if (keys[k] > 0) == (keys[t] > 0)]
        assert row[0] % 2**32 == sum(1 << k % 32 for k in peers)
        assert row[1:] == [
            *(sum(peers), min(keys[k] - k for k in warp), 9 * (t >= 32), keys[tile[0] : t].sum()),
            *(side.index(t) + 100 * len(side), side[0], side[-1]),
        ]


@pytest.mark.parametrize(
    ("n", "text"),  # As the GNU C library prints them.
    [
        (0, "000|    000|+00   |0|000||00000000|0   |0.0|plus zero.\n"),
        (10, "010|    010|+10   |0xa|012|10|0X00000A|10  |2.5| plus on\n"),
        (12345, "12345|  12345|+12345|0x3039|030071|12345|0X003039|12345|3086.2| plus ze\n"),
        (
            -5,
            "-005|   -005|-05   |0xfffffffb|037777777773|4294967291|"
            "0XFFFFFFFB|-5  |-1.2|minus tw\n",
        ),
    ],
)
def test_printf(ours, capsys, n, text):
    ours["formats"][1, 1](n)
    assert capsys.readouterr().out == text
