"""What the conformance tests share: inputs at the edges of each type, and exact comparison."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pytest

import gpubuild as gb
from gpubuild import ir

NDArray: TypeAlias = np.ndarray[Any, Any]

HERE = ir.Location("conformance")


def case(test: Callable[..., None]) -> Callable[..., None]:
    """Run a test on each device, and skip it where a capability that it needs is missing."""

    @functools.wraps(test)
    def run(*arguments: Any, **named: Any) -> None:
        try:
            test(*arguments, **named)
        except (gb.CompileError, gb.ArtifactError) as error:
            for capability in ir.Capability:
                if f"does not support {capability.value}" in str(error):
                    pytest.skip(f"the backend or its device does not support {capability.value}")
            raise

    marked: Callable[..., None] = pytest.mark.usefixtures("gpubuild_device")(run)
    return marked


def tests_in(names: Mapping[str, object]) -> list[str]:
    """A module's `__all__`."""
    return [name for name in names if name.startswith("test_")]


def edge_values(scalar: ir.Scalar) -> NDArray:
    """Values at which operations on a type go wrong, and some ordinary ones."""
    if scalar is ir.BOOL:
        return np.array([False, True])
    if scalar.is_integer:
        top, bits = scalar.maximum, scalar.bits
        near = [0, 1, 2, 3, 7, 11, bits - 1, bits, bits + 1, 100, top // 3, top // 2 + 1, top]
        # The last two round wrongly if they reach a float by way of a wider one.
        near += [2**24 + 1, 2**53 + 1, 2**60 + 2**36 + 1, 2049]
        wrapped = {ir.const(scalar, sign * value).value for value in near for sign in (1, -1)}
        return np.array(sorted(wrapped | {scalar.minimum}), scalar.dtype)
    limits = np.finfo(scalar.dtype)
    values = [0.0, 0.1, 0.5, 1.0, 1.5, 2.5, 3.0, 127.9, 255.5, 300.0, 65519.0, 65520.0, 1e20]
    values += [2.0**23 + 1, 2.0**31, 2.0**32, 2.0**63, 2.0**64, 1 + 2**-11 + 2**-30, 0.5 - 2**-25]
    values += map(float, (limits.smallest_subnormal, limits.tiny, limits.max, math.inf))
    with np.errstate(over="ignore"):
        positive = np.unique(np.array(values, scalar.dtype))
    return np.concatenate([positive, -positive, np.array([math.nan], scalar.dtype)])


def assert_same(found: NDArray, wanted: NDArray, what: str, *inputs: NDArray) -> None:
    """Equal to the bit, except that all NaNs are alike."""
    same = found == wanted
    if found.dtype.kind == "f":
        same &= np.signbit(found) == np.signbit(wanted)
        same |= np.isnan(found) & np.isnan(wanted)
    assert_all(same, found, wanted, what, *inputs)


def assert_all(good: NDArray, found: NDArray, wanted: NDArray, what: str, *inputs: NDArray) -> None:
    """Fail with the first few inputs at which a result is not good."""
    lines = [
        f"{what}({', '.join(repr(x[k].item()) for x in inputs)}) gave {found[k]}, not {wanted[k]}"
        for k in np.flatnonzero(~good)[:5]
    ]
    assert not lines, "\n".join(lines)


NATIVE = [scalar for scalar in ir.Scalar if not scalar.is_emulated]
"""The types that a backend is given."""
