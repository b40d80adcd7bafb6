"""`Vector2`, `Vector3` and `Vector4`, as structs of floats."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

from gpubuild import ir

from .._machine import layout
from .._machine.values import NULL, Struct, Value, misuse, number
from .._metadata.types import SINGLE, Method, Signature, name_of
from .numbers import equals
from .registry import Call, provides

_VECTORS = [f"System.Numerics.Vector{size}" for size in (2, 3, 4)]
# fmt: off
_SCALAR_NAMES = {
    "Add": "op_Addition", "Subtract": "op_Subtraction", "Multiply": "op_Multiply",
    "Divide": "op_Division", "Negate": "op_UnaryNegation", "SquareRoot": "Sqrt",
}
_BY_COMPONENT = (
    *_SCALAR_NAMES, *(name for name in _SCALAR_NAMES.values() if name != "Sqrt"), "op_UnaryPlus",
    "Abs", "Min", "Max", "MinNative", "MaxNative", "MinNumber", "MaxNumber", "MinMagnitude",
    "MaxMagnitude", "Clamp", "ClampNative", "CopySign", "Lerp", "FusedMultiplyAdd",
    "MultiplyAddEstimate", "Sin", "Cos", "Exp", "Log", "Log2", "Hypot", "Round", "Truncate",
    "DegreesToRadians", "RadiansToDegrees",
)
_CONSTANTS = {
    "Zero": 0.0, "One": 1.0, "Pi": math.pi, "Tau": math.tau, "E": math.e, "NaN": math.nan,
    "PositiveInfinity": math.inf, "NegativeInfinity": -math.inf,
}
# fmt: on


def _size(c: Call) -> int:
    return int(name_of(c.method.owner)[-1])


def _components(c: Call, position: int) -> list[ir.Value]:
    value = c.value(position)
    if not isinstance(value, Struct):
        raise misuse(value, "a vector")
    return [number(part) for part in value.parts]


def _vector(c: Call, components: Sequence[Value]) -> Struct:
    return Struct(tuple(components), c.method.owner)


def _dot(c: Call, a: Sequence[ir.Value], b: Sequence[ir.Value]) -> ir.Value:
    products = [c.m.op("mul", x, y) for x, y in zip(a, b, strict=True)]
    # In pairs, as .NET's vector instructions add them.
    pairs = [
        reduce(lambda x, y: c.m.op("add", x, y), products[k : k + 2]) for k in range(0, len(a), 2)
    ]
    return reduce(lambda x, y: c.m.op("add", x, y), pairs)


@provides(_VECTORS, ".ctor Create")
def _create(c: Call) -> Value | None:
    components: list[Value] = []
    for position, type_ in enumerate(c.types):
        if name_of(type_) in layout.SPANS:
            span = c.m.array(c.arguments[position])
            places = (c.m.element(span, [ir.const(ir.I32, k)]) for k in range(_size(c)))
            components.extend(c.m.load(place, SINGLE) for place in places)
        else:
            components.extend([c.scalar(position)] if type_ == SINGLE else _components(c, position))
    return _vector(c, components * _size(c) if len(components) == 1 else components)


@provides(_VECTORS, " ".join(f"get_{n}" for n in (*_CONSTANTS, "UnitX", "UnitY", "UnitZ", "UnitW")))
def _constant(c: Call) -> Value:
    name = c.name.removeprefix("get_")
    values = (_CONSTANTS.get(name, name == f"Unit{axis}") for axis in "XYZW"[: _size(c)])
    return _vector(c, [ir.const(ir.F32, value) for value in values])


@provides(_VECTORS, " ".join(_BY_COMPONENT))
def _by_component(c: Call) -> Value:
    types = tuple(SINGLE if name_of(type_) in _VECTORS else type_ for type_ in c.types)
    method = Method(SINGLE, _SCALAR_NAMES.get(c.name, c.name), Signature(False, 0, SINGLE, types))
    columns = [
        argument.parts if isinstance(argument, Struct) else (argument,) * _size(c)
        for argument in c.arguments
    ]
    return _vector(c, [c.m.call(method, row) for row in zip(*columns, strict=True)])


@provides(_VECTORS, "op_Equality op_Inequality Equals")
def _compare(c: Call) -> Value | None:
    if name_of(c.types[1]) not in _VECTORS:
        return None
    pairs = zip(_components(c, 0), _components(c, 1), strict=True)
    tests = [equals(c.m, x, y) if c.name == "Equals" else c.m.op("eq", x, y) for x, y in pairs]
    same = reduce(lambda p, q: c.m.op("and", p, q), tests)
    return c.m.negate(same) if c.name == "op_Inequality" else same


@provides(_VECTORS, "Dot Sum")
def _dot_product(c: Call) -> Value:
    ones = [ir.const(ir.F32, 1)] * _size(c)
    return _dot(c, _components(c, 0), _components(c, 1) if c.name == "Dot" else ones)


@provides(_VECTORS, "Length LengthSquared Distance DistanceSquared Normalize")
def _length(c: Call) -> Value:
    a = _components(c, 0)
    if c.name.startswith("Distance"):
        a = [c.m.op("sub", x, y) for x, y in zip(a, _components(c, 1), strict=True)]
    if c.name.endswith("Squared"):
        return _dot(c, a, a)
    length = c.m.op("sqrt", _dot(c, a, a))
    return _vector(c, [c.m.op("div", x, length) for x in a]) if c.name == "Normalize" else length


@provides(_VECTORS[:2], "Cross")
def _cross(c: Call) -> Value:
    a, b = _components(c, 0), _components(c, 1)

    def area(j: int, k: int) -> ir.Value:
        return c.m.op("sub", c.m.op("mul", a[j], b[k]), c.m.op("mul", a[k], b[j]))

    return area(0, 1) if _size(c) == 2 else _vector(c, [area(1, 2), area(2, 0), area(0, 1)])


@provides(_VECTORS, "Reflect")
def _reflect(c: Call) -> Value:
    vector, normal = _components(c, 0), _components(c, 1)
    factor = c.m.op("mul", _dot(c, vector, normal), -2.0)
    return _vector(c, [c.m.op("fma", factor, n, v) for v, n in zip(vector, normal, strict=True)])


@provides(_VECTORS, "CopyTo")
def _copy_to(c: Call) -> Value:
    target, start = c.m.array(c.arguments[1]), (*c.arguments[2:], ir.const(ir.I32, 0))[0]
    for k, component in enumerate(_components(c, 0)):
        index = c.m.op("add", c.m.convert(number(start), ir.I32), k)
        c.m.store(c.m.element(target, [index]), component, SINGLE)
    return NULL


@provides(_VECTORS, "get_Item set_Item")
def _item(c: Call) -> Value:
    m, components, index = c.m, _components(c, 0), c.scalar(1)
    if m.checked:
        m.check(
            m.op("lt", m.convert(index, ir.U32), _size(c)), "the vector has no element {}", index
        )
    chosen = [m.op("eq", index, k) for k in range(_size(c))]
    if c.name == "set_Item":
        changed = [
            m.op("select", p, c.scalar(2), x) for p, x in zip(chosen, components, strict=True)
        ]
        return m.store(c.arguments[0], _vector(c, changed), c.method.owner)
    value = components[0]
    for is_chosen, component in zip(chosen[1:], components[1:], strict=True):
        value = m.op("select", is_chosen, component, value)
    return value
