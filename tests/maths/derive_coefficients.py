"""Derives every number in gpubuild_maths/_coefficients.py, and rewrites that file.

Each polynomial is a weighted least-squares fit at Chebyshev nodes, which is close to the minimax
one. Its coefficients are rounded one by one, the rest being fitted again to absorb each rounding,
and it has the lowest degree that meets its tolerance.
"""

import textwrap
from pathlib import Path

import mpmath as mp

mp.mp.dps = 120
NODES = 160
TARGET = Path(__file__).parents[2] / "plugins" / "gpubuild_maths" / "_coefficients.py"


def rounded(value, digits):
    with mp.workprec(digits):
        return +mp.mpf(value)


def pieces(value, *digits):
    """Floats of these lengths whose sum is close to the value."""
    found = []
    for count in digits:
        found.append(rounded(value - sum(found), count))
    return found


def fit(function, weight, start, end, tolerance, digits):
    """The shortest P with |weight * (P - function)| below the tolerance, lowest power first."""
    middle, radius = (mp.mpf(start) + end) / 2, (mp.mpf(end) - start) / 2
    xs = [middle + radius * mp.cospi(mp.mpf(2 * k + 1) / (2 * NODES)) for k in range(NODES)]
    weights = [weight(x) for x in xs]
    wanted = [w * function(x) for x, w in zip(xs, weights, strict=True)]
    columns = []

    def solve(columns, wanted):
        gram = mp.matrix([[mp.fdot(a, b) for b in columns] for a in columns])
        return list(mp.lu_solve(gram, [mp.fdot(a, wanted) for a in columns]))

    def less(wanted, coefficient, column):
        return [y - coefficient * c for y, c in zip(wanted, column, strict=True)]

    while len(columns) < 32:
        columns.append([w * x ** len(columns) for x, w in zip(xs, weights, strict=True)])
        left = wanted
        for coefficient, column in zip(solve(columns, wanted), columns, strict=True):
            left = less(left, coefficient, column)
        if max(map(abs, left)) < tolerance:
            left, found = wanted, []
            for k, column in enumerate(columns):
                found.append(rounded(solve(columns[k:], left)[0], digits))
                left = less(left, found[-1], column)
            return found
    raise ArithmeticError("no polynomial meets the tolerance")


def derive(digits, exponent_bits):
    unit, half = mp.mpf(2) ** -digits, digits // 2
    short = digits - exponent_bits  # Multiplies any exponent exactly.
    reach, eighth = 0.3475, mp.pi / 4 + 0.002
    s_max = (mp.sqrt(2) - 1) / (mp.sqrt(2) + 1) + 0.0001
    erf_end, erfc_end = (4, 10.25) if digits == 24 else (6, 27.5)

    def polynomial(function, weight, start, end, units):
        return fit(function, weight, start, end, units * unit, digits)

    def in_square(function, weight, end, units):
        return polynomial(
            lambda z: function(mp.sqrt(z)), lambda z: weight(mp.sqrt(z)), 0, end**2, units
        )

    def odd(f, end, units=0.25):
        return in_square(lambda x: (f(x) - x) / x**3, lambda x: x**3 / f(x), end, units)

    def exp_tail(r):
        return (mp.expm1(r) - r) / r**2

    def scaled_erfc(t):
        x = 2 * (1 + t) / (1 - t)
        return mp.erfc(x) * mp.exp(x * x) * (1 + 2 * x)

    def stirling(inverse):
        x = 1 / inverse
        return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)

    def erfc_root(t):
        return mp.root(mp.erfc(1 + t), 4)

    return {
        "ln2": pieces(mp.ln2, short, digits),
        "log2_e": pieces(1 / mp.ln2, half, digits),
        "log10_e": pieces(1 / mp.ln10, half, digits),
        "log10_2": pieces(mp.ln2 / mp.ln10, short, digits),
        "two_thirds": pieces(mp.mpf(2) / 3, half, digits),
        "half_pi": pieces(mp.pi / 2, half, half, half, digits),
        "quarter_pi": pieces(mp.pi / 4, digits - 2, digits),
        "stirling_constant": pieces((mp.log(2 * mp.pi) - 1) / 2, digits, digits),
        "erf_end": [erf_end],
        "erfc_end": [erfc_end],
        "cbrt": fit(lambda f: mp.cbrt(1 + f), lambda f: 1, -0.3, 0.42, 2 ** -(digits // 3), digits),
        "exp": polynomial(exp_tail, lambda r: r * r / mp.exp(r), -reach, reach, 0.25),
        "expm1": polynomial(exp_tail, lambda r: r * r / mp.expm1(r), -reach, reach, 0.1),
        "exp2": polynomial(lambda r: (2**r - 1) / r, lambda r: r / 2**r, -0.5, 0.5, 0.25),
        "sinh": odd(mp.sinh, 1),
        "tanh": odd(mp.tanh, 0.625),
        "log": in_square(lambda s: 2 * (mp.atanh(s) - s) / s**3, lambda s: s * s / 2, s_max, 0.1),
        "long_log": in_square(
            lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5,
            lambda s: s**4 / 2,
            s_max,
            2 ** -(exponent_bits + 2),
        ),
        "sin": odd(mp.sin, eighth),
        "cos": in_square(lambda x: (mp.cos(x) - 1) / x**2, lambda x: x * x, eighth, 0.25),
        "tan": odd(mp.tan, eighth),
        "asin": odd(mp.asin, 0.5),
        "atan": odd(mp.atan, 0.5),
        "erf": in_square(lambda x: mp.erf(x) / x - 1, lambda x: x / mp.erf(x), 1, 0.25),
        "erfc_root": polynomial(erfc_root, lambda t: 4 * erfc_root(t) ** 3, 0, erf_end - 1, 0.25),
        "erfc": polynomial(
            lambda t: scaled_erfc(t) - 1, lambda t: 1, -0.6, (erfc_end - 2) / (erfc_end + 2), 0.25
        ),
        "stirling": in_square(stirling, lambda inverse: inverse, 1 / 8, 0.05),
        "gamma": polynomial(lambda z: (mp.gamma(2 + z) - 1) / z, lambda z: z, -0.5, 0.5, 0.25),
        "lgamma": polynomial(lambda z: mp.loggamma(2 + z) / z, lambda z: 3, -0.5, 0.5, 0.25),
    }


def main():
    lines = ['"""Written by tests/maths/derive_coefficients.py, which says what each number is."""']
    lines += ["", "# fmt: off"]
    for name, digits, exponent_bits in (("F32", 24, 8), ("F64", 53, 11)):
        lines.append(f"{name}: dict[str, tuple[float, ...]] = {{")
        for key, numbers in derive(digits, exponent_bits).items():
            entry = f'"{key}": {tuple(map(float, numbers))},'
            lines += textwrap.wrap(entry, 100, initial_indent=" " * 4, subsequent_indent=" " * 8)
        lines.append("}")
    with mp.workprec(1400):
        bits = f"{int(mp.ldexp(2 / mp.pi, 1280)):x}"
    lines.append(f"QUARTER_PI_BITS = 0x{int(mp.ldexp(mp.pi / 4, 64)):X}")
    lines += ["TWO_OVER_PI_BITS = (", *(f'    "{part}"' for part in textwrap.wrap(bits, 80)), ")"]
    TARGET.write_text("\n".join([*lines, "# fmt: on", ""]))


if __name__ == "__main__":
    main()
