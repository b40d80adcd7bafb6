"""The values that generated programs start from, and the comparison of what they log."""

import numpy as np

from gpubuild import ir
from gpubuild.testing.conformance._support import edge_values


def values_of(name, count, rng):
    """Half edge values, and half ordinary ones."""
    scalar = ir.Scalar(name)
    ordinary = rng.normal(0, 20, count) if scalar.is_float else rng.integers(-9, 40, count)
    edges = rng.choice(edge_values(scalar), count)
    return np.where(rng.random(count) < 0.5, edges, ordinary.astype(scalar.dtype))


def first_difference(found, wanted):
    """A line on the first element that differs in two dicts of arrays, or an empty one."""
    for name, ours in found.items():
        for field in ours.dtype.names or [None]:
            a, b = (array[field] if field else array for array in (ours, wanted[name]))
            same = a == b
            if a.dtype.kind == "f":
                same = same & (np.signbit(a) == np.signbit(b)) | np.isnan(a) & np.isnan(b)
            if not same.all():
                at = tuple(np.argwhere(~same)[0].tolist())
                return f"{name}{list(at)}{'.' + field if field else ''} is {a[at]}, not {b[at]}"
    return ""
