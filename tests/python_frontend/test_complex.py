"""Complex numbers, beside NumPy and CPython."""

import cmath
import itertools
import math
import operator
import warnings
from typing import NamedTuple, TypeVar

import numpy as np
import pytest

import gpubuild as gb
from python_frontend.translating import translate, types

Z = TypeVar("Z", gb.c64, gb.c128)
SIZES = 0.0, 1e-30, 1e-4, 0.3, 0.75, 1.0, 2.5, 30.0, 89.0, 1e25, 3e38
ORDINARY = [sign * size for size in SIZES for sign in (1, -1)]


def grid(parts, kind):
    return np.array([complex(x, y) for x, y in itertools.product(parts, parts)], kind)


def noise(shape, kind=np.complex64, seed=0):
    random = np.random.default_rng(seed)
    return (random.normal(size=shape) + 1j * random.normal(size=shape)).astype(kind)


def like_numpy(kernel, *arguments, rtol=1e-5):
    """Compare a kernel's result, and what it writes, with those of its plain function."""
    copies = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
    with warnings.catch_warnings(action="error"):
        found = kernel(*arguments)
    wanted = kernel.definition(*copies)
    for one, other in zip([found or 0, *arguments], [wanted or 0, *copies], strict=True):
        np.testing.assert_allclose(one, other, rtol=rtol, atol=rtol)


def table(functions, z, w):
    kind = z.dtype.type

    @gb.kernel(exact=True)
    def apply(z: gb.Array[kind], w: gb.Array[kind], out: gb.Array2D[kind]):
        i = gb.global_idx.x
        if i < len(z):
            for k, function in enumerate(functions):
                out[k, i] = function(z[i], w[i])

    apply.over(len(z))(z, w, out := np.zeros((len(functions), len(z)), kind))
    return out


def wrong_ones(found, wanted, z, ulps):
    """Errors are relative to the size. Signs count, since they pick the side of a branch cut."""
    limits = np.finfo(z.dtype)
    with np.errstate(all="ignore"):
        wanted = np.asarray(wanted).astype(z.dtype)
        pairs = (found.real, wanted.real), (found.imag, wanted.imag)
        size = sum(np.where(np.isfinite(b), abs(b) / 2, 0) for _, b in pairs)
        allowed = 2 * ulps * limits.eps * size + limits.tiny
        is_right = [
            (a == b) | (np.isnan(a) & np.isnan(b)) | (abs(a - b) <= allowed) for a, b in pairs
        ]
    return [
        f"{z[k]}: {found[k]}, not {wanted[k]}" for k in np.flatnonzero(~np.all(is_right, 0))[:4]
    ]


NAMES = "sqrt exp log log10 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"


@pytest.mark.long
@pytest.mark.parametrize("kind", [np.complex64, np.complex128])
def test_functions_on_both_sides_of_their_cuts_and_at_the_extremes(device, kind):
    z = grid([*ORDINARY, math.inf, -math.inf, math.nan], kind)
    functions = [getattr(cmath, name) for name in NAMES.split()]
    found = table(tuple(lambda z, w, f=f: f(z) for f in functions), z, z)
    wrong = {}
    for name, row in zip(NAMES.split(), found, strict=True):
        with np.errstate(all="ignore"):
            wanted = getattr(np, name)(z.astype(np.complex128))
        # C leaves open the sign of an infinity that stands beside a NaN.
        for values in (row, wanted):
            for part in (values.real, values.imag):
                part[np.isnan(values)] = abs(part[np.isnan(values)])
        wrong[name] = wrong_ones(row, wanted, z, 8)
    assert not any(wrong.values()), "\n".join(f"{k}: {v}" for k, v in wrong.items() if v)


EXACT = (
    operator.add,
    operator.sub,
    operator.mul,
    operator.truediv,
    lambda z, w: 1 - z,
    lambda z, w: -1 * z,
    lambda z, w: z / w.real + w.imag * 2j,
    lambda z, w: -z.conjugate() + np.conj(w.real),
    lambda z, w: (z == w) + 2 * (z != 1) + 4 * bool(w) + 8 * np.isnan(z) + 16 * np.isinf(w),
    lambda z, w: w if z.real > 0 else 0,
    lambda z, w: np.where(z.imag > 0, 1.5, np.rint(w)),
)


@pytest.mark.long
def test_arithmetic_has_numpys_bits(every_device):
    values = grid([0.0, -0.0, 1.0, -2.7, 1e15, math.inf], np.complex64)
    z, w = (each.ravel().copy() for each in np.meshgrid(values, values))
    if every_device.kind == "wgpu":  # It promises neither infinities nor rounding.
        z, w = noise(99), noise(99, seed=1)
    for k, (function, row) in enumerate(zip(EXACT, table(EXACT, z, w), strict=True)):
        with np.errstate(all="ignore"):
            wanted = np.array([*map(function, z, w)], z.dtype)
        assert not wrong_ones(row, wanted, z, 4 * (every_device.kind == "wgpu")), k
        is_number = ~np.isnan(wanted.view("f4"))
        assert (np.signbit(row.view("f4")) == np.signbit(wanted.view("f4")))[is_number].all(), k


CLOSE = (
    lambda z, w: z**2 + w**-3 + z**0 + 2**z + w**0.5,
    lambda z, w: z**w + z ** int(3 * w.real) + (0 * z) ** 2.5,
    lambda z, w: cmath.rect(*cmath.polar(z)) + cmath.log(w, 3) + cmath.sqrt(-abs(w)),
    lambda z, w: np.angle(z, deg=True) + np.sign(w) + np.square(z) + np.reciprocal(w),
    lambda z, w: np.expm1(z) + np.log1p(w) + np.exp2(z) + np.log2(w) + np.round(z, 1),
    lambda z, w: np.sinc(z) + np.iscomplexobj(z) + 2 * np.isrealobj(w.real),
    lambda z, w: complex(z.imag, w.real) + complex(w) + gb.c64(np.real(z)) + np.imag(w),
    lambda z, w: (1, 1j, -1, -1j)[int(abs(z) * 9) % 4] * z * cmath.exp(1j * math.pi / 3),
    lambda z, w: np.isclose(z, z * 1.000001) + 2 * cmath.isclose(z, w) + 4 * np.iscomplex(z * 0),
)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.long
def test_powers_and_the_other_functions(anywhere):
    z, w = noise(20), noise(20, seed=1)
    for k, (function, row) in enumerate(zip(CLOSE, table(CLOSE, z, w), strict=True)):
        np.testing.assert_allclose(row, [*map(function, z, w)], rtol=2e-5, err_msg=str(k))


class Source(NamedTuple):
    place: gb.f32
    strength: gb.c64


TWIDDLES = np.exp(2j * np.pi * np.arange(8) / 8).astype(np.complex64)
SHIFT = 1 - 2j


@gb.kernel
def spread(keys: gb.Array[int], z: gb.Array[Z], gain: Z, bins: gb.Array[Z]) -> tuple[int, Z, float]:
    total, energy = 0, 0.0
    for i in gb.forall(len(z)):
        bins[keys[i]] += gain * z[i] * TWIDDLES[i % 8]
        total += z[i] * SHIFT
        energy += abs(z[i]) ** 2
    for i in gb.forall(len(z)):
        gb.atomic_add(bins, 0, z[i])
        gb.atomic_add(bins.imag, 1, 0.5)
    return len(z), total, energy


def test_sums_scatters_atomics_and_results(anywhere):
    keys, z = np.arange(300, dtype=np.int32) ** 2 % 5, noise(300)
    for gain in (2j, 2j, 1.5, np.complex64(1 + 1j)):
        like_numpy(spread, keys, z, gain, np.zeros(5, np.complex64), rtol=1e-4)
    with pytest.raises(gb.ArgumentError, match="expected c64, got str"):
        spread(keys, z, "1j", z[:5].copy())


def test_a_scatter_never_mixes_the_parts_of_two_numbers(device):
    @gb.kernel
    def scatter(keys: gb.Array[int], z: gb.Array[gb.c64], out: gb.Array[gb.c64]):
        for i in gb.forall(len(z)):
            out[keys[i]] = z[i]

    z, out = noise(50_000), np.zeros(3, np.complex64)
    scatter(np.arange(len(z), dtype=np.int32) % 3, z, out)
    assert out.tolist() == z[[-2, -1, -3]].tolist()


@gb.kernel
def whole(a: gb.Array2D[gb.c64], x: gb.Array[gb.c64], y: gb.Array[gb.c64]) -> complex:
    for i in gb.forall(len(a)):
        d = a[i, 0] - np.array([x[0], x[1], 2]).conj()
        d[0] = d[1].imag
        y[i] = a[i] @ x + np.linalg.norm(d) + (a[i] * 1j).mean() + a[i].var() + np.angle(x).sum()
    x.real *= 2
    x.imag[1:] = x.real[:-1]
    a[0] = np.exp(1j * y.real.sum()) * np.abs(x)
    return np.vdot(x, a[1]) + np.array([1, x[0]]).prod()


@pytest.mark.long
def test_whole_arrays_and_views_of_parts(anywhere):
    like_numpy(whole, noise((4, 40)), noise(40), noise(4), rtol=1e-4)


@gb.kernel(block=32)
def field(sources: gb.Array[Source], own: Source, out: gb.Array[gb.c64]):
    tile, t = gb.shared(gb.c64, 32), gb.thread_idx.x
    tile[t] = sources[t].strength * cmath.exp(1j * sources[t].place)
    sources[t].strength += own.strength
    gb.barrier()
    z: gb.c64 = gb.shuffle_xor(tile[31 - t], 1)
    out[t] = z + gb.block_sum(z)
    if t == 0:
        print(own.strength, f"{own.strength:.1f}")


def test_records_shared_memory_and_collectives(anywhere, capfd):
    sources, out = np.zeros(32, gb.dtype(Source)), np.zeros(32, np.complex64)
    sources["place"], sources["strength"] = np.arange(32), noise(32)
    waves = (noise(32) * np.exp(1j * np.arange(32)))[::-1][np.arange(32) ^ 1]
    field[1, 32](sources, (0, 1.5 - 2.5j), out)
    np.testing.assert_allclose(out, waves + waves.sum(), atol=1e-5)
    assert (sources["strength"] == noise(32) + (1.5 - 2.5j)).all()
    assert capfd.readouterr().out == "(1.5-2.5j) 1.5-2.5j\n"


def test_literals_and_functions_keep_a_c64_in_32_bits():
    @gb.kernel
    def escape(x: gb.Array[gb.f32], out: gb.Array[gb.c64]):
        z, c = 0j, complex(x[0], x[1])
        for k in range(99):
            z = z**2 / 3 + cmath.exp(2j * math.pi * c * k) * cmath.sqrt(-1) + np.arctanh(z)
        out[0] = z if k else 0

    translation = translate(escape)
    assert not translation.diagnostics
    assert "f64" not in map(str, types(translation.kernels[0]))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda z: z < 1, "no order"),
        (lambda z: z // 2, "no `//` for complex numbers"),
        (lambda z: math.sin(z), "a real number is needed here, and this is a c64"),
        (lambda z: z, "a real number is needed here"),
        (lambda z: abs(z * 1e-60j), "does not fit in f32"),
    ],
)
def test_refusals(function, message):
    @gb.kernel
    def wrong(z: gb.c64, out: gb.Array[gb.f32]):
        out[0] = function(z)

    (error,) = translate(wrong).diagnostics
    assert message in error.message


@gb.kernel
def contract(a: gb.Array6D[gb.f32], b: gb.Array5D[gb.f32]):
    for i, j, k, m, n in gb.forall(b.shape):
        b[i, j, k, m, n] = a[i, j, k, m, n].sum() + a[i][j, k, m, -1, 0]
    for index in gb.forall(a.shape):
        a[index] *= index[5]


def test_ranks_five_and_six(anywhere):
    a = np.arange(2 * 3 * 2 * 3 * 2 * 4, dtype=np.float32).reshape(2, 3, 2, 3, 2, 4)
    like_numpy(contract, a, np.zeros(a.shape[:5], np.float32))
