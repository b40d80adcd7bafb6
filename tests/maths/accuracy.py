"""Measures the maths library's errors against mpmath: `python tests/maths/accuracy.py [COUNT]`."""

import functools
import sys

import mpmath as mp
import numpy as np

import gpubuild_maths
from gpubuild import ir
from gpubuild.testing import from_ir

NAMES = sorted(gpubuild_maths.FUNCTIONS)
_RANGES = 10


def _fmod(x, y):
    with mp.workprec(2200):
        return mp.sign(x) * mp.fmod(abs(x), abs(y))


_EXACT = {
    "rsqrt": lambda x: 1 / mp.sqrt(x),
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "exp2": lambda x: 2**x,
    "log2": lambda x: mp.log(x, 2),
    "tgamma": mp.gamma,
    "lgamma": lambda x: mp.loggamma(x).real,
    "pow": mp.power,
    "fmod": _fmod,
}
# Past these, the results are at their limits, and mpmath would toil for nothing.
_SATURATES = {"erf": 40, "erfc": 40} | dict.fromkeys(
    ("exp", "exp2", "expm1", "sinh", "cosh", "tanh"), 2000
)


def arity(name):
    return len(ir.OPERATIONS[name].operands)


@functools.cache
def all_functions(scalar, exact):
    """A kernel with out[i] = NAMES[which](x[i], y[i])."""
    here = ir.Location(__file__)
    which = ir.value_parameter("which", ir.I32)
    arrays = [ir.array_parameter(name, scalar) for name in ("x", "y", "out")]
    builder = ir.Builder(here)
    i = builder.global_idx("x")
    x, y, out = (ir.Address(array.slots[0], i) for array in arrays)
    with builder.when(builder.apply("lt", i, arrays[0].slots[1])):
        for number, name in enumerate(NAMES):
            with builder.when(builder.apply("eq", which.slots[0], number)):
                builder.store(out, builder.apply(name, *map(builder.load, (x, y)[: arity(name)])))
    kernel = ir.Kernel("maths", (which, *arrays), builder.finish(), here, exact=exact)
    return from_ir(gpubuild_maths.expand(kernel))


def compute(name, x, y, exact):
    out = np.full_like(x, 12345)
    all_functions(ir.Scalar.of(x.dtype), exact).over(len(x))(NAMES.index(name), x, y, out)
    return out


def arguments(name, dtype, count):
    """Finite numbers of every size, and those near which some function is hard."""
    rng, info, n = np.random.default_rng(1), np.finfo(dtype), count // _RANGES

    def draw():
        parts = [
            np.frombuffer(rng.bytes(n * info.bits // 8), dtype),
            *(rng.uniform(-end, end, n) for end in (1, 3, 12, 40, info.maxexp * 0.8)),
            np.exp(rng.uniform(-20, 20, n)) * rng.choice([-1, 1], n),
            1 + rng.normal(size=n) * np.exp(rng.uniform(-20, 0, n)),
            np.rint(np.exp(rng.uniform(0, 21, n))) * (np.pi / 2),
            rng.integers(1, 2**20, n) * info.smallest_subnormal,
        ]
        values = np.concatenate([part.astype(dtype) for part in parts])
        return np.where(np.isfinite(values) & (values != 0), values, dtype.type(0.75))

    x, y = draw(), draw()
    y[::2] = rng.permutation(y[::2])
    if name == "pow":
        x = np.where(x == 1, dtype.type(2), np.abs(x))
        y = (rng.uniform(-1.1, 1.1, len(x)) * np.log(info.max) / np.log(x)).astype(dtype)
    return x, y


def _error(name, values, results, info):
    """In units in the last place of the exact result."""
    if name in _SATURATES:
        values = np.clip(values, -_SATURATES[name], _SATURATES[name])
    try:
        exact = (_EXACT.get(name) or getattr(mp, name))(*(mp.mpf(float(v)) for v in values))
    except ValueError:  # A pole of gamma, which the tests of special values cover.
        return 0
    if isinstance(exact, mp.mpc):
        return 0 if np.isnan(results).all() else np.inf
    if abs(exact) >= 2**info.maxexp:
        return 0 if (results == np.inf * float(mp.sign(exact))).all() else np.inf
    if not np.isfinite(results).all():
        return np.inf
    least = 4 if name == "lgamma" and values[0] < -2 else float(info.tiny)
    unit = mp.ldexp(1, mp.frexp(max(abs(exact), least))[1] - 1 - info.nmant)
    return float(max(abs(float(result) - exact) for result in results) / unit)


def worst_error(name, dtype, count):
    """The greatest error, with and without fused multiply-adds, and the arguments that have it."""
    x, y = arguments(name, dtype, count)
    results = np.stack([compute(name, x, y, exact) for exact in (False, True)], axis=1)
    points = np.stack([x, y], axis=1)[:, : arity(name)]
    with mp.workprec(110):
        errors = [
            _error(name, *pair, np.finfo(dtype)) for pair in zip(points, results, strict=True)
        ]
    return max(errors), points[np.argmax(errors)].tolist()


if __name__ == "__main__":
    points = int(sys.argv[1]) if sys.argv[1:] else 20_000
    for function in NAMES:
        worst = (worst_error(function, np.dtype(kind), points)[0] for kind in ("f4", "f8"))
        print(f"{function:8}", *(f"{error:6.2f}" for error in worst), flush=True)
