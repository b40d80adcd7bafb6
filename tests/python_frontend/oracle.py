"""Runs plain functions in one kernel and in CPython, and compares the two."""

import itertools
import warnings

import numpy as np

import gpubuild as gb


def flatten(value):
    return [x for item in value for x in flatten(item)] if isinstance(value, tuple) else [value]


def table_kernel(functions, first, second, result, **options):
    """A kernel that writes a row of all the functions' results for each pair of arguments."""

    @gb.kernel(**options)
    def table(a: gb.Array[first], b: gb.Array[second], out: gb.Array3D[result]):
        i = gb.global_idx.x
        if i < len(a):
            for k, function in enumerate(functions):
                value = function(a[i], b[i])
                if isinstance(value, tuple):
                    for j, item in enumerate(value):
                        out[i, k, j] = result(item)
                else:
                    out[i, k, 0] = result(value)

    return table


def pairs(first, second, first_type, second_type=None):
    """Every combination of two lists, as two arrays."""
    a, b = zip(*itertools.product(first, second), strict=True)
    return np.array(a, first_type), np.array(b, second_type or first_type)


def run(functions, a, b, result, width=12, **options):
    kernel = table_kernel(tuple(functions), a.dtype.type, b.dtype.type, result, **options)
    out = np.zeros((len(a), len(functions), width), result)
    with warnings.catch_warnings(action="error"):
        kernel.over(len(a))(a, b, out)
    return out


def compare(functions, a, b, result=np.int64, *, plain=True, ulps=0, **options):
    """Check a kernel against CPython, on Python's numbers if `plain` and else on NumPy's.

    Arguments for which CPython raises an exception are passed over, if others are left.
    """
    found = run(functions, a, b, result, **options)
    wrong = []
    for k, function in enumerate(functions):
        compared = 0
        for i, arguments in enumerate(zip(a, b, strict=True)):
            arguments = [x.item() if plain else x for x in arguments]
            try:
                with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                    values = flatten(function(*arguments))
                    wanted = np.array([np.array(value).astype(result) for value in values])
            except (ArithmeticError, ValueError):
                continue
            compared += 1
            if not agree(got := found[i, k, : len(wanted)], wanted, ulps):
                line = function.__code__.co_firstlineno
                wrong.append(f"{function.__name__} of line {line} {arguments}: {got}, not {wanted}")
                break
        assert compared, f"CPython always fails in {function}"
    assert not wrong, "\n".join(wrong)


def agree(found, wanted, ulps):
    if found.dtype.kind != "f":
        return (found == wanted).all()
    with np.errstate(all="ignore"):
        same = (found == wanted) & (np.signbit(found) == np.signbit(wanted))
        close = abs(found - wanted) <= ulps * np.spacing(abs(wanted)) if ulps else False
    return (same | close | (np.isnan(found) & np.isnan(wanted))).all()
