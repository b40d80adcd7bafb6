"""What compiled code is launched with: a shape, and a number for each of its slots."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from .datatypes import Scalar

Dim3: TypeAlias = tuple[int, int, int]


class Slot(NamedTuple):
    """One argument of compiled code: a scalar, or an address (`type` is then `U64`)."""

    type: Scalar
    is_address: bool = False
