"""Checks a launch's arguments against a kernel's parameters."""

from __future__ import annotations

import dataclasses
import enum
import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._device.array import INDEX_LIMIT
from .._device.discovery import describe
from .._device.operands import Operand
from .._device.pytorch import scalar_of
from .._errors import ArgumentError, LaunchError
from .._format.datatypes import Complex, DataType, Field, Record, Scalar
from .._format.manifest import Parameter
from .._format.passing import decoded
from .._language.layouts import field_names

WIDER_INDEX = "use @gb.kernel(index=gb.i64)"

FLOAT_LIMITS = {
    Scalar.F16: 65520.0,
    Scalar.F32: 2.0**128 - 2.0**103,
    Scalar.F64: math.inf,
}
"""The least magnitude that rounds to infinity."""


def signature(name: str, parameters: Sequence[Parameter]) -> str:
    """A kernel's name and parameters, as Python would declare them."""
    return f"{name}({', '.join(str(each) for each in parameters if not each.inside)})"


def in_order(
    name: str, parameters: Sequence[Parameter], given: Sequence[Any], named: Mapping[str, Any]
) -> list[Any]:
    """The arguments, one for each parameter. A struct's arrays are taken out of it.

    Each member of a bundle gets the whole bundle, and an output that is left out gets None.
    """
    if parameters and parameters[-1].inside:
        arguments = in_order(name, [p for p in parameters if not p.inside], given, named)
        for position, offset in (p.inside for p in parameters if p.inside):
            owner = parameters[position]
            try:
                arguments[position], array = _taken_out(owner.type, arguments[position], offset)
            except ArgumentError as error:
                raise wrong_argument(name, owner, error) from None
            arguments.append(array)
        return arguments
    own = {parameter.given_as: parameter for parameter in parameters}
    rest = [*own][len(given) :]
    if len(given) == len(parameters) == len(own) and not named:
        return [*given]
    found = {key: decoded(text) for key in rest if (text := own[key].default)}
    found |= {key: None for key in rest if own[key].passing.output}
    found |= named
    if len(given) > len(own):
        problem = f"takes {len(own)} arguments, not {len(given)}"
    elif extra := [key for key in named if key not in rest]:
        problem = f"got {extra[0]!r} twice" if extra[0] in own else f"has no parameter {extra[0]!r}"
    elif missing := [key for key in rest if key not in found]:
        problem = f"takes {len(own)} arguments, and lacks {', '.join(map(repr, missing))}"
    else:
        found |= zip(own, given, strict=False)
        return [found[parameter.given_as] for parameter in parameters]
    raise ArgumentError(f"{signature(name, parameters)} {problem}")


def _taken_out(datatype: DataType, value: Any, offset: int) -> tuple[Any, Any]:
    """A value with 0 in place of its member at an offset, and that member."""
    if isinstance(datatype, Scalar):
        return 0, value
    members = members_of(datatype, value)
    number, field = [(k, f) for k, f in enumerate(datatype.fields) if f.offset <= offset][-1]
    items, (k, rest) = (
        _items(field, members[number]),
        divmod(offset - field.offset, field.type.size),
    )
    try:
        items[k], member = _taken_out(field.type, items[k], rest)
    except ArgumentError as error:
        raise ArgumentError(f"field {field.name}: {error}") from None
    members[number] = items[0] if field.count is None else items
    return tuple(members), member


def wrong_argument(name: str, parameter: Parameter, problem: object) -> ArgumentError:
    """The error for one argument."""
    return ArgumentError(f"{name}: argument {parameter.name!r}: {problem}")


def operand_of(
    parameter: Parameter, argument: Any, known: dict[int, Operand | None]
) -> Operand | None:
    """Where an array argument is; None for any other. `known` keeps them by identity."""
    may_be_none = parameter.kind == "pointer" or parameter.passing.output
    if parameter.kind == "value" or (argument is None and may_be_none):
        return None
    if id(argument) not in known:
        known[id(argument)] = describe(argument)
    if (operand := known[id(argument)]) is None:
        hint = "; use numpy.array" if isinstance(argument, list | tuple) else ""
        if parameter.passing.output and isinstance(argument, int | float | str):
            hint = "; where an output is left out, give the arguments after it by name"
        raise ArgumentError(f"expected an array, got {type(argument).__name__}{hint}")
    if operand.dtype != parameter.dtype and parameter.takes_view_of(operand.dtype):
        view = operand.viewed_as(parameter.dtype)
        return view if view and parameter.takes_rank(len(view.shape)) else operand
    return operand


def described(value: Any) -> Operand | None:
    """Where an array is, unless it is unusable: binding then says why, and names the parameter."""
    try:
        return describe(value)
    except ArgumentError:
        return None


def slot_values(datatype: DataType, value: Any) -> list[Any]:
    """The scalars of a value argument, each as the Python number that its slot takes."""
    if isinstance(value, np.ndarray) and not value.shape:
        value = value[()]
    if isinstance(datatype, Scalar):
        try:
            value = scalar_of(value)
        except (BufferError, RuntimeError) as error:
            raise ArgumentError(f"its value cannot be taken: {error}") from None
        return [_scalar(datatype, value.value if isinstance(value, enum.Enum) else value)]
    values = []
    for field, member in zip(datatype.fields, members_of(datatype, value), strict=True):
        items = _items(field, member)
        try:
            values += [scalar for item in items for scalar in slot_values(field.type, item)]
        except ArgumentError as error:
            raise ArgumentError(f"field {field.name}: {error}") from None
    return values


def plain_values(parameter: Parameter, value: Any) -> list[Any]:
    """The slots of an argument that is no array: a value's, or a null pointer's."""
    narrow = parameter.passing.bits_of
    if narrow and parameter.kind == "value" and type(value) is not parameter.dtype.type:
        return [Scalar(narrow).bits_for(*slot_values(Scalar.F64, value))]
    if parameter.kind == "value":
        return [] if parameter.passing.constant else slot_values(parameter.type, value)
    if parameter.passing.output:  # It is yet to be made.
        return []
    if not parameter.optional:
        raise ArgumentError("expected an array, got None, and the kernel never tests it for null")
    return [0] * (1 + parameter.rank)


def members_of(record: Record, value: Any) -> list[Any]:
    """A struct's members in order, from a tuple, a dict or a NumPy record."""
    names = tuple(field.name for field in record.fields)
    if isinstance(record, Complex) or record.complex_twin:
        number = value.item() if isinstance(value, np.number) else scalar_of(value)
        if isinstance(number, complex | float | int if isinstance(record, Complex) else complex):
            return [number.real, number.imag]
        if isinstance(record, Complex) and not isinstance(value, Mapping):  # A default is one.
            raise ArgumentError(f"expected {record}, got {type(value).__name__}")
    if isinstance(value, Mapping):
        if value.keys() != set(names):
            raise ArgumentError(f"expected the fields {names}, got {tuple(value)}")
        return [value[name] for name in names]
    labels = value.dtype.names if isinstance(value, np.void) else field_names(type(value))
    if dataclasses.is_dataclass(value):
        value = tuple(getattr(value, label) for label in labels or ())
    if len(value if isinstance(value, tuple) else labels or ()) != len(names):
        raise ArgumentError(
            f"expected a {record}, a tuple of ({', '.join(names)}); got {value!r:.200}"
        )
    # Another language spells the names in another case.
    if labels and [label.lower() for label in labels] != [name.lower() for name in names]:
        raise ArgumentError(f"expected the fields {names}, got {tuple(labels)}")
    return [value[number] for number in range(len(names))]


def _items(field: Field, member: Any) -> list[Any]:
    """The elements of an inline array, or else the member alone."""
    if field.count is None:
        return [member]
    for extent in field.shape[1:]:  # Its rows are laid end to end.
        rows = member if isinstance(member, tuple | list | np.ndarray) else ()
        if not all(hasattr(row, "__len__") and len(row) == extent for row in rows):
            raise ArgumentError(f"field {field.name}: expected the shape {field.shape}")
        member = [item for row in rows for item in row]
    if (
        not hasattr(member, "__len__")
        or getattr(member, "shape", 1) == ()
        or len(member) != field.count
    ):
        raise ArgumentError(f"field {field.name}: expected {field.count} values")
    return list(member)


def _scalar(scalar: Scalar, value: Any) -> Any:
    if isinstance(value, np.bool_):
        value = bool(value)
    elif isinstance(value, np.generic) and (own := Scalar.of(value.dtype)) and own.is_emulated:
        value = value.item()
    if not isinstance(value, int | np.integer) and not (
        scalar.is_float and isinstance(value, float | np.floating)
    ):
        raise ArgumentError(f"expected {scalar}, got {type(value).__name__}")
    if scalar.is_float:
        number = operator.index(value) if isinstance(value, int | np.integer) else float(value)
        limit = min(FLOAT_LIMITS[scalar], 2**1024 - 2**970)
        if limit <= abs(number) != math.inf:
            raise ArgumentError(f"{value} is out of the range of {scalar}")
        return float(number)
    least, most = (0, 1) if scalar is Scalar.BOOL else (scalar.minimum, scalar.maximum)
    if not least <= int(value) <= most:
        raise ArgumentError(f"{value} is out of the range of {scalar}, {least} to {most}")
    return int(value)


def check_array(name: str, parameter: Parameter, operand: Operand, index: Scalar) -> None:
    """Raise unless the array can be this parameter's argument."""
    dtype, shape, wanted = operand.dtype, operand.shape, parameter.dtype
    problem = ""
    if dtype != wanted:
        problem = f"expected an array of {parameter.passing.bits_of or wanted}, got {dtype}"
        if not dtype.isnative:
            problem += ", which is in the wrong byte order"
        if wanted.names and parameter.takes_view_of(dtype):
            count = wanted.itemsize // dtype.itemsize
            problem += f" of shape {shape}; it needs a contiguous last axis of {count}" * (
                count > 1
            )
        elif wanted.names:
            problem += f"; kernel.parameters[{parameter.name!r}].dtype is the layout"
    elif not parameter.takes_rank(len(shape)):
        group = parameter.passing.shape
        form = f"an array of shape {group}" if group else f"a {parameter.rank}-dimensional array"
        problem = f"expected {form}, got one of shape {shape}"
    elif operand.unusable:
        problem = f"it {operand.unusable}"
    elif parameter.written and operand.read_only:
        problem = f"the kernel writes it, but it {operand.read_only}"
    elif parameter.in_place:
        if operand.strides is not None and operand.device is None:
            problem = "the kernel is given its strides, so it must be contiguous or on the device"
    elif parameter.written and operand.strides is not None and operand.overlaps_itself():
        problem = "the kernel writes it, but its elements overlap one another"
    if problem:
        raise wrong_argument(name, parameter, problem)
    check_size(name, parameter, shape, index)


def check_size(name: str, parameter: Parameter, shape: Sequence[int], index: Scalar) -> None:
    """Raise unless the kernel's indices can count an array of this shape."""
    is_limited = index is Scalar.I32 and parameter.kind == "array"
    if is_limited and max(math.prod(shape), *parameter.extents(shape)) >= INDEX_LIMIT:
        raise LaunchError(
            f"{name}: argument {parameter.name!r} of shape {shape} has 2**31 or more elements, "
            f"and the kernel's indices have 32 bits: {WIDER_INDEX}"
        )
