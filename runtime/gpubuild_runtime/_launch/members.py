"""Takes bundles apart, and matches arguments with the constants that an overload is built for."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._errors import ArgumentError
from .._format.passing import Step
from .._language.layouts import field_names


def member(bundle: Any, step: Step) -> Any:
    """One member of a tuple or a list, or of a class or a dict that has the right names."""
    position, fields = step
    labels = tuple(bundle) if isinstance(bundle, Mapping) else field_names(type(bundle))
    if labels and not isinstance(fields, int):
        if set(labels) != set(fields):
            raise ArgumentError(f"expected the fields {fields}, got {labels}")
        name = fields[position]
        return bundle[name] if isinstance(bundle, Mapping) else getattr(bundle, name)
    count = fields if isinstance(fields, int) else len(fields)
    is_sequence = isinstance(bundle, tuple | list) or (
        isinstance(bundle, np.ndarray) and bundle.ndim == 1
    )
    if is_sequence and len(bundle) == count:
        return bundle[position]
    wanted = f"{count} items" if isinstance(fields, int) else f"({', '.join(fields)})"
    got = type(bundle).__name__ + (f" of {len(bundle)}" if is_sequence else "")
    raise ArgumentError(f"expected a tuple of {wanted}, got {got}")


def as_constant(value: Any) -> Any:
    """An argument as a constant would be stored, or `...` if it could be none."""
    value = value.value if isinstance(value, enum.Enum) else value
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, int | str | None) else ...
