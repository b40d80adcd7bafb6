"""The algebra of `Matrix3x2`, `Matrix4x4` and `Quaternion`. A vector is a row, on the left."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import TypeAlias

from ..._machine.values import Struct, Value, number
from ..._metadata.types import SINGLE, Type, name_of
from ..registry import Call, provides, static_method
from .reals import Real, pack, reals
from .vectors import MATRICES, QUATERNION, VECTORS, by_component, cross, dot, normalised, size_of

_MATRIX_2D, _MATRIX_3D = MATRICES
_Rows: TypeAlias = list[list[Real]]


def _rows(c: Call, position: int) -> _Rows:
    numbers = reals(c, position)
    width = 4 if len(numbers) == 16 else 2
    return [numbers[k : k + width] for k in range(0, len(numbers), width)]


def _identity(type_: Type) -> list[list[Real | float]]:
    height, width = (4, 4) if name_of(type_) == _MATRIX_3D else (3, 2)
    return [[float(row == column) for column in range(width)] for row in range(height)]


def _matrix(type_: Type, rows: Sequence[Sequence[Real | float]]) -> Struct:
    """A matrix that is the identity, apart from its top left corner."""
    whole = _identity(type_)
    for target, row in zip(whole, rows, strict=False):
        target[: len(row)] = row
    return pack(type_, (x for row in whole for x in row))


def _apply(vector: Sequence[Real], rows: _Rows, translates: bool = False) -> list[Real]:
    """A row times a matrix, with the fused multiply-adds that .NET uses."""
    result = [x * vector[0] for x in rows[0]]
    for factor, row in zip(vector[1:], rows[1:], strict=False):
        result = [x.apply("fma", factor, total) for x, total in zip(row, result, strict=True)]
    return [x + y for x, y in zip(result, rows[-1], strict=True)] if translates else result


def _product(p: Sequence[Real], q: Sequence[Real]) -> list[Real]:
    x, y, z, w = q
    return _apply([p[3], *p[:3]], [[x, y, z, w], [w, -z, y, -x], [z, w, -x, -y], [-y, x, w, -z]])


def _conjugate(q: Sequence[Real]) -> list[Real]:
    return [-q[0], -q[1], -q[2], q[3]]


def _inverse(q: Sequence[Real]) -> list[Real]:
    norm = dot(q, q)
    return [(x / norm).unless(norm.apply("le", 2.0**-23).value, 0) for x in _conjugate(q)]


def _sin_cos(angle: Real) -> tuple[Real, Real]:
    return angle.apply("sin"), angle.apply("cos")


@provides([QUATERNION, *MATRICES], "get_Identity")
def _get_identity(c: Call) -> Value:
    is_quaternion = name_of(c.result) == QUATERNION
    return pack(c.result, (0, 0, 0, 1)) if is_quaternion else _matrix(c.result, ())


@provides([QUATERNION, *MATRICES], "Multiply op_Multiply")
@provides(QUATERNION, "Divide op_Division Concatenate")
def _multiply(c: Call) -> Value:
    if c.types[1] == SINGLE:
        return by_component(c)
    if name_of(c.result) == QUATERNION:
        p, q = reals(c, 0), reals(c, 1)
        if c.name == "Concatenate":
            p, q = q, p
        return pack(c.result, _product(p, _inverse(q) if "Divi" in c.name else q))
    left, right = _rows(c, 0), _rows(c, 1)
    # The third column of a `Matrix3x2` is understood to be (0, 0, 1).
    rows = [_apply(row, right, len(row) == k == 2) for k, row in enumerate(left)]
    return _matrix(c.result, rows)


@provides(VECTORS, "Transform TransformNormal")
def _transform(c: Call) -> Value:
    vector = reals(c, 0)
    if name_of(c.types[1]) == QUATERNION:
        q, padding = reals(c, 1), [vector[0].constant(k) for k in (0, 1)]
        result = _product(_product(q, [*vector, *padding[len(vector) - 2 :]]), _conjugate(q))
    else:
        result = _apply(vector, _rows(c, 1), c.name == "Transform" and len(vector) < 4)
    return pack(c.result, result[: size_of(c.result)])


@provides(QUATERNION, "Conjugate Inverse")
def _conjugate_or_inverse(c: Call) -> Value:
    return pack(c.result, (_conjugate if c.name == "Conjugate" else _inverse)(reals(c)))


@provides(QUATERNION, "Lerp Slerp")
def _interpolate(c: Call) -> Value:
    p, q, (t,) = reals(c, 0), reals(c, 1), reals(c, 2)
    cosine, first, second = dot(p, q), 1 - t, t
    if c.name == "Slerp":
        angle, is_close = abs(cosine).apply("acos"), abs(cosine) > 1 - 1e-6
        scale = 1 / angle.apply("sin")
        first, second = (((k * angle).apply("sin") * scale).unless(is_close, k) for k in (first, t))
    second = second.unless(cosine < 0, -second)
    mixed = [x * first + y * second for x, y in zip(p, q, strict=True)]
    return pack(c.result, mixed if c.name == "Slerp" else normalised(mixed))


@provides([QUATERNION, _MATRIX_3D], "CreateFromAxisAngle CreateFromYawPitchRoll")
@provides(_MATRIX_3D, "CreateFromQuaternion")
def _rotation(c: Call) -> Value:
    q = reals(c)
    if c.name == "CreateFromAxisAngle":
        sine, cosine = _sin_cos(q[3] * 0.5)
        q = [*(x * sine for x in q[:3]), cosine]
    elif c.name == "CreateFromYawPitchRoll":
        (sy, cy), (sp, cp), (sr, cr) = (_sin_cos(angle * 0.5) for angle in q)
        q = [
            cy * sp * cr + sy * cp * sr,
            sy * cp * cr - cy * sp * sr,
            cy * cp * sr - sy * sp * cr,
            cy * cp * cr + sy * sp * sr,
        ]
    if name_of(c.result) == QUATERNION:
        return pack(c.result, q)
    x, y, z, w = q
    rows = [
        [1 - (y * y + z * z) * 2, (x * y + z * w) * 2, (z * x - y * w) * 2],
        [(x * y - z * w) * 2, 1 - (z * z + x * x) * 2, (y * z + x * w) * 2],
        [(z * x + y * w) * 2, (y * z - x * w) * 2, 1 - (y * y + x * x) * 2],
    ]
    return _matrix(c.result, rows)


@provides(MATRICES, "CreateRotation CreateRotationX CreateRotationY CreateRotationZ")
def _rotation_about_an_axis(c: Call) -> Value | None:
    if len(c.arguments) > 1:
        return None
    (angle,), rows = reals(c), _identity(c.result)
    if name_of(c.result) == _MATRIX_3D:
        sine, cosine = _sin_cos(angle)
    else:  # .NET takes whole turns off, and makes an angle within 0.001 degrees of an axis exact.
        remainder = static_method(SINGLE, "Ieee754Remainder", SINGLE, SINGLE, SINGLE)
        rest = c.m.call(remainder, [angle.value, angle.constant(math.tau).value])
        both = _sin_cos(Real(c.m, number(rest)))
        sine, cosine = (x.unless(abs(x) < math.radians(0.001), 0) for x in both)
    j, k = {"X": (1, 2), "Y": (2, 0)}.get(c.name[-1], (0, 1))
    rows[j][j], rows[j][k], rows[k][j], rows[k][k] = cosine, sine, -sine, cosine
    return _matrix(c.result, rows)


@provides(MATRICES, "CreateTranslation CreateScale")
def _translation_or_scale(c: Call) -> Value | None:
    given, rows = reals(c), _identity(c.result)
    if len(c.arguments) > 1 and c.types[-1] != SINGLE:
        return None
    for axis in range(len(rows) - 1):
        rows[axis if c.name == "CreateScale" else -1][axis] = given[axis % len(given)]
    return _matrix(c.result, rows)


@provides(MATRICES, "get_Translation set_Translation")
def _translation(c: Call) -> Value:
    rows = _rows(c, 0)
    if c.name == "get_Translation":
        return pack(c.result, rows[-1][: len(rows) - 1])
    rows[-1][: len(rows) - 1] = reals(c, 1)
    return c.m.store(c.arguments[0], _matrix(c.type(0), rows), c.type(0))


@provides(_MATRIX_3D, "CreateLookAt")
def _look_at(c: Call) -> Value:
    eye, target, up = (reals(c, k) for k in range(3))
    z = normalised([a - b for a, b in zip(eye, target, strict=True)])
    x = normalised(cross(up, z))
    columns = [[*axis, -dot(axis, eye)] for axis in (x, cross(z, x), z)]
    return _matrix(c.result, list(zip(*columns, strict=True)))


@provides(_MATRIX_3D, "Transpose")
def _transpose(c: Call) -> Value:
    return _matrix(c.result, list(zip(*_rows(c, 0), strict=True)))


@provides(MATRICES, "GetDeterminant Invert")
def _invert(c: Call) -> Value:
    rows = _rows(c, 0)
    every = tuple(range(len(rows[0])))

    @cache
    def minor(kept: tuple[int, ...], columns: tuple[int, ...]) -> Real:
        """The determinant of some rows and columns, expanded along the first row."""
        if len(kept) == 1:
            return rows[kept[0]][columns[0]]
        total, *terms = (rows[kept[0]][k] * minor(kept[1:], without(columns, k)) for k in columns)
        for position, term in enumerate(terms):
            total = total + term if position % 2 else total - term
        return total

    def without(indices: tuple[int, ...], dropped: int) -> tuple[int, ...]:
        return tuple(k for k in indices if k != dropped)

    determinant = minor(every, every)
    if c.name == "GetDeterminant":
        return determinant.value
    scale, is_singular = 1 / determinant, determinant.apply("eq", 0).value
    inverse = [
        [
            minor(without(every, k), without(every, j)) * (-scale if (j + k) % 2 else scale)
            for k in every
        ]
        for j in every
    ]
    if len(every) == 2:
        inverse.append([-x for x in _apply(rows[2], inverse)])
    result = [[x.unless(is_singular, math.nan) for x in row] for row in inverse]
    c.m.store(c.arguments[1], _matrix(c.type(1), result), c.type(1))
    return c.m.negate(is_singular)
