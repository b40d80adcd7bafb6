"""Binds a launch's arguments to the overload of a kernel that they fit best."""

from __future__ import annotations

import enum
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._device.operands import Operand
from .._errors import ArgumentError
from .._format.datatypes import Complex, DataType, Record, Scalar
from .._format.manifest import Overload
from . import arguments as arguments_


class Binding(NamedTuple):
    """An overload's number, with an argument for each of its parameters."""

    number: int
    arguments: list[Any]
    operands: list[Operand | None]
    is_by_arrays: bool = True
    """Whether any launch by position, with arrays of these dtypes and ranks, would get it."""


def bind(
    name: str,
    overloads: Sequence[Overload],
    given: Sequence[Any],
    named: Mapping[str, Any],
    has_grid: bool,
) -> Binding:
    """The best fit. If it is not a fit, the checks of its arguments go on to say why."""
    if len(overloads) > 1 and overloads[0].constants:
        raise ArgumentError(f"{name} is built for several constants: import it from its module")
    bindings, errors, described = [], [], dict[int, Operand | None]()
    for number, overload in enumerate(overloads):
        try:
            arguments = arguments_.in_order(name, declared := overload.declared, given, named)
            operands = arguments_.describe_all(name, declared, arguments, described)
            bindings.append(Binding(number, arguments, operands))
        except ArgumentError as error:
            errors.append(error)
    if not bindings and len({_outline(overload) for overload in overloads}) == 1:
        raise errors[0]
    if len(overloads) == 1:
        return bindings[0]

    near = [each for each in bindings if _has_dtypes(overloads[each.number], each)]
    fitting = [each for each in near if _has_ranks(overloads[each.number], each, described)]
    if not (near := fitting or near):
        got = ", ".join([*map(_shown, given), *(f"{k}={_shown(v)}" for k, v in named.items())])
        built = _listed(name, overloads)
        raise ArgumentError(f"{name} has no overload for ({got}). It is built for:{built}")
    costs = [_total_cost(overloads[each.number], each, has_grid) for each in near]
    best = [each for each, cost in zip(near, costs, strict=True) if cost == min(costs)]
    tied = [overloads[each.number] for each in best]
    if min(costs)[1] < math.inf and len({_outline(overload) for overload in tied}) > 1:
        raise ArgumentError(
            f"these arguments fit several overloads of {name} equally well. Give NumPy scalars of "
            f"the types of the one that is meant:{_listed(name, tied)}"
        )
    is_alike = not named or len({_outline(overload) for overload in overloads}) == 1
    return best[0]._replace(is_by_arrays=len(fitting) == 1 and is_alike)


def _outline(overload: Overload) -> tuple[tuple[str, str], ...]:
    """What the overloads of one generic kernel share."""
    return tuple((parameter.name, parameter.kind) for parameter in overload.declared)


def _listed(name: str, overloads: Sequence[Overload]) -> str:
    return "".join(f"\n  {arguments_.signature(name, each.declared)}" for each in overloads)


def _shown(value: Any) -> str:
    is_array = getattr(value, "ndim", 0) and hasattr(value, "dtype")
    return f"{value.dtype} array" if is_array else type(value).__name__


def _has_dtypes(overload: Overload, binding: Binding) -> bool:
    pairs = zip(overload.declared, binding.operands, strict=True)
    return all(operand is None or operand.dtype == parameter.dtype for parameter, operand in pairs)


def _has_ranks(overload: Overload, binding: Binding, arrays: Mapping[int, Operand | None]) -> bool:
    """A `value` has the rank 0, so it does not take what another overload takes as an array."""
    return all(
        parameter.kind == "pointer" or len(array.shape) == parameter.rank
        for parameter, value in zip(overload.declared, binding.arguments, strict=True)
        if (array := arrays.get(id(value))) is not None
    )


def _total_cost(overload: Overload, binding: Binding, has_grid: bool) -> tuple[bool, float]:
    pairs = zip(overload.declared, binding.arguments, strict=True)
    cost = sum(_cost(p.type, value) for p, value in pairs if p.kind == "value")
    return bool(overload.plans) == has_grid, cost


def _cost(datatype: DataType, value: Any) -> float:
    """How far a value is from a type. A Python number is nearest to a kernel's `int` or `float`."""
    try:
        arguments_.slot_values(datatype, value)
    except ArgumentError:
        return math.inf
    if isinstance(value, np.generic | np.ndarray) and value.dtype == datatype.dtype:
        return -100
    if isinstance(datatype, Record):
        fields = zip(datatype.fields, arguments_.members_of(datatype, value), strict=True)
        costs = [_cost(field.type, member) for field, member in fields if field.count is None]
        return sum(costs) / max(len(costs), 1) + 2 * isinstance(datatype, Complex)
    if datatype is Scalar.BOOL:
        return -1 if isinstance(value.value if isinstance(value, enum.Enum) else value, bool) else 3
    if datatype.is_float:
        return 2 + (64 - datatype.bits) / 64
    return (datatype is not Scalar.I32) + (not datatype.is_signed) / 2
