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
from .._format.manifest import Overload, Parameter
from .._format.passing import decoded
from . import arguments as arguments_
from .members import as_constant, member


class Binding(NamedTuple):
    """An overload's number, with an argument for each of its parameters."""

    number: int
    arguments: list[Any]
    operands: list[Operand | None]
    is_by_arrays: bool = True
    """Whether any launch by position, with arrays of these dtypes and ranks, would get it."""


class _Misfit(NamedTuple):
    """Why some arguments are not for an overload."""

    constant: Parameter | None
    """The constant that its argument does not equal, if that is the reason."""
    problem: Any
    """That argument, or else an error."""
    reached: tuple[int, ...]
    """How far through the arguments the overload got."""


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
    bindings, misfits, described = [], [], dict[int, Operand | None]()
    for number, overload in enumerate(overloads):
        if overload.is_strided:
            continue  # The launch moves on to it from the one before, if it is given views.
        found = _bound(name, number, overload.declared, given, named, described)
        if isinstance(found, Binding):
            bindings.append(found)
        else:
            misfits.append(found)
    if len(overloads) == len(bindings) == 1:
        return bindings[0]
    is_one_function = len({_outline(overload) for overload in overloads}) == 1 or any(
        parameter.passing.constant for overload in overloads for parameter in overload.declared
    )
    if not bindings and is_one_function:
        raise _explained(name, misfits)
    if len(bindings) == 1 and is_one_function:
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
    for parameter in tied[0].declared if min(costs)[1] < math.inf else ():
        types = {p.type for overload in tied for p in overload.declared if p.name == parameter.name}
        if parameter.passing.output and len(types) > 1:
            problem = "it must be given, since no other argument decides its dtype"
            raise arguments_.wrong_argument(name, parameter, problem)
    return best[0]._replace(is_by_arrays=len(fitting) == 1 and (is_one_function or not named))


def _bound(
    name: str,
    number: int,
    parameters: Sequence[Parameter],
    given: Sequence[Any],
    named: Mapping[str, Any],
    described: dict[int, Operand | None],
) -> Binding | _Misfit:
    try:
        arguments = arguments_.in_order(name, parameters, given, named)
    except ArgumentError as error:
        return _Misfit(None, error, ())
    operands = []
    for k, parameter in enumerate(parameters):
        way, subject = parameter.passing, parameter.given_as
        try:
            for step in way.path:
                arguments[k] = member(arguments[k], step)
            subject, value = parameter.name, arguments[k]
            operands.append(arguments_.operand_of(parameter, value, described))
            if way.constant and as_constant(value) != decoded(way.constant):
                return _Misfit(parameter, value, _place(parameters[: k + 1]))
            if (value is None or type(value) is str) and parameter.kind == "value":
                arguments_.plain_values(parameter, value)  # Unless it is a constant, this raises.
        except ArgumentError as error:
            named_error = ArgumentError(f"{name}: argument {subject!r}: {error}")
            return _Misfit(None, named_error, _place(parameters[: k + 1]))
    return Binding(number, arguments, operands)


def _place(parameters: Sequence[Parameter]) -> tuple[int, ...]:
    """The last one's position in the call, and then that of each member on the way to it."""
    members = (step.position for step in parameters[-1].passing.path)
    return len({parameter.given_as for parameter in parameters}), *members


def _explained(name: str, misfits: Sequence[_Misfit]) -> ArgumentError:
    """The error of the overloads that took the most arguments."""
    furthest = max(each.reached for each in misfits)
    last = [each for each in misfits if each.reached == furthest]
    if errors := [each.problem for each in last if each.constant is None]:
        first: ArgumentError = errors[0]
        return first
    parameters = [each.constant for each in last if each.constant]
    values = dict.fromkeys(repr(decoded(p.passing.constant or "")) for p in parameters)
    problem = f"expected {' or '.join(values)}, got {last[0].problem!r:.80}"
    return arguments_.wrong_argument(name, parameters[0], problem)


def _outline(overload: Overload) -> tuple[tuple[str, str], ...]:
    """What the overloads of one generic kernel share."""
    return tuple((parameter.name, parameter.kind) for parameter in overload.declared)


def _listed(name: str, overloads: Sequence[Overload]) -> str:
    lines = (f"\n  {arguments_.signature(name, each.declared)}" for each in overloads)
    return "".join(dict.fromkeys(lines))


def _shown(value: Any) -> str:
    is_array = getattr(value, "ndim", 0) and hasattr(value, "dtype")
    return f"{value.dtype} array" if is_array else type(value).__name__


def _has_dtypes(overload: Overload, binding: Binding) -> bool:
    pairs = zip(overload.declared, binding.operands, strict=True)
    return all(operand is None or operand.dtype == parameter.dtype for parameter, operand in pairs)


def _has_ranks(overload: Overload, binding: Binding, arrays: Mapping[int, Operand | None]) -> bool:
    """A `value` has the rank 0, so it does not take what another overload takes as an array."""
    return all(
        parameter.takes_rank(len(array.shape))
        for parameter, value, operand in zip(
            overload.declared, binding.arguments, binding.operands, strict=True
        )
        if (array := operand or arrays.get(id(value))) is not None
    )


def _total_cost(overload: Overload, binding: Binding, has_grid: bool) -> tuple[bool, float]:
    pairs = zip(overload.declared, binding.arguments, strict=True)
    cost = sum(_value_cost(p, value) for p, value in pairs if p.kind == "value")
    views = sum(operand.original is not None for operand in binding.operands if operand)
    return bool(overload.plans) == has_grid, cost + 1000 * views


def _value_cost(parameter: Parameter, value: Any) -> float:
    """A constant is nearer than any type, and nearest if it is a bool just where the value is."""
    if constant := parameter.passing.constant:
        return -200 - (isinstance(as_constant(value), bool) == isinstance(decoded(constant), bool))
    return _cost(parameter.type, value)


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
