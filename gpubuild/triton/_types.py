"""Triton's types and constants, as the manifest spells them with or without Triton at hand."""

from __future__ import annotations

import enum
import math
from typing import Any, NamedTuple

import numpy as np

from gpubuild_runtime._format.datatypes import Scalar


class Number(NamedTuple):
    """One of Triton's number types."""

    attribute: str
    """Its name in `triton.language`."""
    scalar: Scalar


NUMBERS = {
    "i1": Number("int1", Scalar.BOOL),
    **{f"i{n}": Number(f"int{n}", Scalar(f"i{n}")) for n in (8, 16, 32, 64)},
    **{f"u{n}": Number(f"uint{n}", Scalar(f"u{n}")) for n in (8, 16, 32, 64)},
    **{f"fp{n}": Number(f"float{n}", Scalar(f"f{n}")) for n in (16, 32, 64)},
    "bf16": Number("bfloat16", Scalar.BF16),
    "fp8e4nv": Number("float8e4nv", Scalar.F8E4M3),
    "fp8e5": Number("float8e5", Scalar.F8E5M2),
}
"""By the name that Triton's signatures use."""

_BY_DTYPE = {number.scalar.numpy_name: name for name, number in NUMBERS.items()}

OPTIONS: dict[str, Any] = {
    "num_warps": 4,
    "num_stages": 3,
    "num_ctas": 1,
    "maxnreg": None,
    "enable_fp_fusion": True,
    "enable_reflect_ftz": True,
    "launch_cooperative_grid": False,
    "launch_pdl": False,
    "debug": False,
}
"""The keywords of a launch that go to Triton's compiler, with their defaults."""


def pointer_type(dtype: object) -> str:
    """The type of a pointer to elements of a NumPy or PyTorch dtype, such as "*fp16"."""
    name = str(dtype).rpartition(".")[2]
    return f"*{_BY_DTYPE.get(name, name)}"


def spelled(value: Any) -> bool | int | float | str | None:
    """A constant as JSON. Raises `TypeError` for one that no two processes would spell alike."""
    kind = type(value)
    if kind.__name__ == "constexpr":
        return spelled(value.value)
    if isinstance(value, enum.Enum):
        return f"{kind.__name__}.{value.name}"
    if isinstance(value, np.generic):
        return spelled(value.item())
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, tuple | list):
        return f"({', '.join(repr(spelled(item)) for item in value)})"
    if kind.__name__ == "dtype" and isinstance(getattr(value, "name", None), str):
        return f"tl.{value.name}"
    if (function := function_of(value)) is not None:
        return f"{function.__module__}.{function.__qualname__}"
    raise TypeError(f"a {kind.__name__} cannot be a constant of a shipped kernel")


def function_of(value: Any) -> Any:
    """The Python function under Triton's decorators, or None if the value is something else."""
    if not type(value).__module__.startswith(("triton.", "gpubuild.triton.")):
        return None
    while value is not None and not hasattr(value, "__code__"):
        value = getattr(value, "__dict__", {}).get("fn")
    return value


def listed(constants: Any) -> str:
    """Some names and values, for a message."""
    return ", ".join(f"{name}={value}" for name, value in constants.items())
