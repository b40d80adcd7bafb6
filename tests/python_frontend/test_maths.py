"""`math`, NumPy's ufuncs and the random numbers, against CPython and NumPy."""

import math

import numpy as np
import pytest

import gpubuild as gb
from gpubuild_python._library.builtin.intrinsics import INTRINSICS
from python_frontend.oracle import compare, pairs, run

SPECIAL = [0.0, -0.0, 0.5, -0.5, 1.0, -1.5, 2.5, 3.0, -7.25, 1e-40, 1e30, math.inf, math.nan]


def test_every_function_of_math_is_known():
    functions = [value for name, value in vars(math).items() if callable(value) and name[0] != "_"]
    assert [function for function in functions if function not in INTRINSICS] == []


def test_every_scalar_ufunc_of_numpy_is_known():
    ufuncs = {value for value in vars(np).values() if isinstance(value, np.ufunc)}
    assert [u for u in ufuncs if u not in INTRINSICS and not u.signature] == [np.isnat]


def test_approximate_functions(device):
    functions = [
        lambda a, b: (math.sin(a), math.cos(a), math.tan(a), math.atan(a), math.atan2(a, b)),
        lambda a, b: (math.asin(a), math.acos(a), math.atanh(a), math.log1p(a), math.expm1(a)),
        lambda a, b: (math.sinh(a), math.cosh(a), math.tanh(a), math.asinh(a), math.acosh(b + 1)),
        lambda a, b: (math.exp(a), math.exp2(a), math.cbrt(a), math.erf(a), math.erfc(a)),
        lambda a, b: (math.log(b), math.log2(b), math.log10(b), math.log(b, 2), math.log(3, b)),
        lambda a, b: (math.gamma(b), math.lgamma(b + 3), math.pow(b, a), b**a, b**3, b**-1, 2**a),
        lambda a, b: (math.hypot(a, b, 2), math.dist((a, 1), (b, 3)), gb.rsqrt(b), b**0.5),
        lambda a, b: (math.degrees(a), math.radians(a), np.logaddexp(a, b), np.logaddexp2(a, b)),
    ]
    compare(functions, *pairs([-0.9, 0.0, 0.3], [0.4, 2.0, 6.5], np.float32), np.float32, ulps=16)


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_exact_functions(device, kind):
    functions = [
        lambda a, b: (np.floor(a), np.ceil(a), np.trunc(a), np.rint(a), np.sqrt(a), np.fabs(a)),
        lambda a, b: (np.minimum(a, b), np.maximum(a, b), np.clip(a, -1, 2), np.sign(a)),
        lambda a, b: (np.fmin(a, 0.7), np.fmax(0.7, b), np.heaviside(a, b), np.where(a, b, 2)),
        lambda a, b: (np.isnan(a), np.isinf(a), np.isfinite(a), np.signbit(a), np.copysign(2, b)),
        lambda a, b: (*np.frexp(a), *np.modf(a), np.nextafter(a, b), np.fmod(a, b), np.square(a)),
        lambda a, b: (np.ldexp(a, 7), np.ldexp(a, -140), np.ldexp(a, -1070), np.ldexp(a, 99999)),
        lambda a, b: (np.spacing(abs(a)), np.reciprocal(a), np.logical_xor(a, b), np.round(a, 1)),
        lambda a, b: (math.remainder(a, b), math.isclose(a, b, rel_tol=0.2), gb.fma(a, b, 0.1)),
    ]
    compare(functions, *pairs(SPECIAL, SPECIAL, kind), kind, plain=False, exact=True)


def test_functions_of_doubles(device):
    functions = [
        lambda a, b: (math.ulp(a), math.fsum((a, 1e16, b, -1e16)), math.prod((a, b), start=3)),
        lambda a, b: (math.floor(a), math.ceil(a), math.trunc(a), round(a), round(b * 10, -1)),
    ]
    compare(functions, *pairs([0.0, 2.5, -3.5, 1e-310], [1.0, -2.5], np.float64), np.float64)


def test_functions_of_integers(device):
    functions = [
        lambda a, b: (math.gcd(a, b), math.lcm(a, b), math.gcd(a, b, 6), *divmod(a, 7), abs(a)),
        lambda a, b: (math.isqrt(a), math.isqrt(a * 4000001), math.comb(a % 34, b)),
        lambda a, b: (math.factorial(b), math.perm(a % 13, b), pow(a, b * 999, 10007)),
        lambda a, b: (round(a, -1), math.floor(a), np.sign(a), np.fmod(a, 7), np.clip(a, 0, b)),
    ]
    compare(
        functions, *pairs([-15, 0, 1, 12, 25, 33, 35, 500], [0, 1, 6, 12], np.int32), checked=False
    )


def test_philox_gives_its_published_answers(device):
    def words(seed, index):
        return (
            *gb.random_bits(seed, seed, seed),
            *gb.random_bits(0x299F31D0A4093822, index, 0x0370734413198A2E),
        )

    inputs = pairs([0, 2**64 - 1], [0x85A308D3243F6A88], np.uint64)
    zeros, ones = run([words], *inputs, np.uint32)[:, 0, :8].tolist()
    assert zeros[:4] == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    assert ones[:4] == [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]
    assert ones[4:] == [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]


@pytest.mark.parametrize("kind", [gb.f32, gb.f64])
def test_random_numbers_have_their_distributions_and_the_bits_of_plain_python(device, kind):
    @gb.kernel
    def draw(seed: int, uniform: gb.Array[kind], normal: gb.Array[kind]):
        i = gb.global_idx.x
        uniform[i] = gb.random_uniform(seed, i, kind=kind)
        normal[i] = gb.random_normal(seed, i, 1, kind)

    count = 2**17
    uniform, normal = np.empty((2, count), kind)
    draw[count // 256, 256](42, uniform, normal)
    assert uniform[:200].tolist() == [gb.random_uniform(42, i, 0, kind) for i in range(200)]
    assert normal[:200].tolist() == [gb.random_normal(42, i, 1, kind) for i in range(200)]
    quantiles = np.arange(count) / count
    below = [(1 + math.erf(x / math.sqrt(2))) / 2 for x in np.sort(normal).tolist()]
    limit = 1.63 / math.sqrt(count)  # Kolmogorov and Smirnov's, at 1%.
    assert abs(np.sort(uniform) - quantiles).max() < limit
    assert abs(below - quantiles).max() < limit
