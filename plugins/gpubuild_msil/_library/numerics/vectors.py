"""`Vector2` to `Vector4`, with what quaternions and matrices have in common with them."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import partial, reduce

from gpubuild import ir

from ..._machine import layout
from ..._machine.values import NULL, Struct, Value
from ..._metadata.types import SINGLE, Type, name_of
from ..registry import Call, provides, static_method
from .reals import Real, pack, reals

VECTORS = [f"System.Numerics.Vector{size}" for size in (2, 3, 4)]
QUATERNION = "System.Numerics.Quaternion"
MATRICES = ["System.Numerics.Matrix3x2", "System.Numerics.Matrix4x4"]
_LISTS = [*VECTORS, QUATERNION]
_ALL = [*_LISTS, *MATRICES]
_EXTENSIONS = "System.Numerics.Vector"
# fmt: off
_SCALAR_NAMES = {
    "Add": "op_Addition", "Subtract": "op_Subtraction", "Multiply": "op_Multiply",
    "Divide": "op_Division", "Negate": "op_UnaryNegation", "SquareRoot": "Sqrt",
}
_CONSTANTS = {
    "Zero": 0.0, "One": 1.0, "Pi": math.pi, "Tau": math.tau, "E": math.e, "NaN": math.nan,
    "PositiveInfinity": math.inf, "NegativeInfinity": -math.inf, "NegativeZero": -0.0,
    "Epsilon": 2.0**-149,
}
_COMPARISONS = {
    "Equals": "eq", "LessThan": "lt", "LessThanOrEqual": "le", "GreaterThan": "gt",
    "GreaterThanOrEqual": "ge",
}
# fmt: on


def size_of(type_: Type) -> int:
    """How many floats a struct has."""
    return len(layout.members(type_) or ())


def dot(a: Sequence[Real], b: Sequence[Real]) -> Real:
    products = [x * y for x, y in zip(a, b, strict=True)]
    # In pairs, as .NET's vector instructions add them.
    pairs = [reduce(operator.add, products[k : k + 2]) for k in range(0, len(a), 2)]
    return reduce(operator.add, pairs)


def cross(a: Sequence[Real], b: Sequence[Real]) -> list[Real]:
    return [a[j] * b[k] - a[k] * b[j] for j, k in ((1, 2), (2, 0), (0, 1))]


def normalised(a: Sequence[Real]) -> list[Real]:
    length = dot(a, a).apply("sqrt")
    return [x / length for x in a]


@provides(_ALL, ".ctor Create")
def _create(c: Call) -> Value | None:
    type_, size = c.method.owner, size_of(c.method.owner)
    if name_of(c.types[0]) in layout.SPANS:
        span = c.m.array(c.arguments[0])
        places = (c.m.element(span, [ir.const(ir.I32, k)]) for k in range(size))
        return Struct(tuple(c.m.load(place, SINGLE) for place in places), type_)
    given = reals(c)
    return None if size % len(given) else pack(type_, given * (size // len(given)))


@provides(_LISTS, " ".join(f"get_{n}" for n in (*_CONSTANTS, "UnitX", "UnitY", "UnitZ", "UnitW")))
def _constant(c: Call) -> Value:
    name, axes = c.name.removeprefix("get_"), "XYZW"[: size_of(c.result)]
    return pack(c.result, (_CONSTANTS.get(name, name == f"Unit{axis}") for axis in axes))


def by_component(c: Call, name: str | None = None) -> Struct:
    """Apply the method of `float` that has the call's name, or another, to each component."""
    owner = c.method.owner
    types = [SINGLE if type_ == owner else type_ for type_ in c.types]
    method = static_method(SINGLE, name or _SCALAR_NAMES.get(c.name, c.name), SINGLE, *types)
    columns = [
        argument.parts if isinstance(argument, Struct) else (argument,) * size_of(owner)
        for argument in c.arguments
    ]
    return Struct(tuple(c.m.call(method, row) for row in zip(*columns, strict=True)), owner)


provides(_ALL, "Add Subtract Negate op_Addition op_Subtraction op_UnaryNegation")(by_component)
provides([*VECTORS, *MATRICES], "Lerp")(by_component)
provides(
    VECTORS,
    "Multiply Divide op_Multiply op_Division op_UnaryPlus SquareRoot Abs Min Max MinNative "
    "MaxNative MinNumber MaxNumber MinMagnitude MaxMagnitude MinMagnitudeNumber MaxMagnitudeNumber "
    "Clamp ClampNative CopySign FusedMultiplyAdd MultiplyAddEstimate Sin Cos Exp Log Log2 Hypot "
    "Round Truncate DegreesToRadians RadiansToDegrees",
)(by_component)


@provides(VECTORS, "SinCos")
def _sin_cos(c: Call) -> Value:
    return Struct((by_component(c, "Sin"), by_component(c, "Cos")), c.result)


@provides(_ALL, "op_Equality op_Inequality")
@provides(VECTORS, " ".join(f"{name}All {name}Any" for name in _COMPARISONS))
def _compare(c: Call) -> Value:
    test = _COMPARISONS.get(c.name[:-3], "eq")
    tests = [x.apply(test, y).value for x, y in zip(reals(c, 0), reals(c, 1), strict=True)]
    holds = reduce(partial(c.m.op, "or" if c.name.endswith("Any") else "and"), tests)
    return c.m.negate(holds) if c.name == "op_Inequality" else holds


@provides(_LISTS, "Dot Sum")
def _dot_product(c: Call) -> Value:
    a = reals(c, 0)
    return dot(a, reals(c, 1) if c.name == "Dot" else [x.constant(1) for x in a]).value


@provides(_LISTS, "Length LengthSquared Distance DistanceSquared")
def _length(c: Call) -> Value:
    a = reals(c, 0)
    if c.name.startswith("Distance"):
        a = [x - y for x, y in zip(a, reals(c, 1), strict=True)]
    return (dot(a, a) if c.name.endswith("Squared") else dot(a, a).apply("sqrt")).value


@provides(_LISTS, "Normalize")
def _normalise(c: Call) -> Value:
    return pack(c.result, normalised(reals(c)))


@provides(VECTORS[:2], "Cross")
def _cross(c: Call) -> Value:
    a, b = reals(c, 0), reals(c, 1)
    return (a[0] * b[1] - a[1] * b[0]).value if len(a) == 2 else pack(c.result, cross(a, b))


@provides(VECTORS, "Reflect")
def _reflect(c: Call) -> Value:
    vector, normal = reals(c, 0), reals(c, 1)
    factor = dot(vector, normal) * -2
    return pack(c.result, (factor.apply("fma", n, v) for v, n in zip(vector, normal, strict=True)))


@provides(_EXTENSIONS, "AsVector2 AsVector3 AsVector4 AsQuaternion")
def _resize(c: Call) -> Value | None:
    if name_of(c.types[0]) not in _LISTS:
        return None
    padded: list[Real | float] = [*reals(c), 0, 0]
    return pack(c.result, padded[: size_of(c.result)])


@provides(VECTORS, "CopyTo")
def _copy_to(c: Call) -> Value:
    target = c.m.array(c.arguments[1])
    start = c.scalar(2) if len(c.arguments) > 2 else ir.const(ir.I32, 0)
    for k, component in enumerate(reals(c, 0)):
        c.m.store(c.m.element(target, [c.m.op("add", start, k)]), component.value, SINGLE)
    return NULL


@provides(_ALL, "get_Item set_Item")
@provides([_EXTENSIONS, *MATRICES], "GetElement WithElement")
def _item(c: Call) -> Value | None:
    m, type_, writes = c.m, c.type(0), c.name in ("set_Item", "WithElement")
    size = size_of(type_)
    shape = {6: (3, 2), 16: (4, 4)}.get(size, (size,))
    if name_of(type_) not in _ALL or len(c.arguments) != 1 + len(shape) + writes:
        return None
    flat: ir.Value = ir.const(ir.I32, 0)
    for position, extent in enumerate(shape, 1):
        index = c.scalar(position)
        if m.checked:
            fits = m.op("lt", m.convert(index, ir.U32), extent)
            m.check(fits, f"index {{}} is out of bounds for a `{type_}`", index)
        flat = m.op("add", m.op("mul", flat, extent), index)
    components = reals(c, 0)
    chosen = [(m.op("eq", flat, k), x) for k, x in enumerate(components)]
    if not writes:
        return reduce(lambda value, option: value.unless(*option), chosen[1:], components[0]).value
    (new,) = reals(c, -1)
    changed = pack(type_, (old.unless(is_chosen, new) for is_chosen, old in chosen))
    return m.store(c.arguments[0], changed, type_) if c.name == "set_Item" else changed
