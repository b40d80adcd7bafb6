"""Kernels that the tests of both frameworks make operators of."""

import math
from typing import Literal, TypeVar

import gpubuild as gb

T = TypeVar("T", gb.f32, gb.f64)
Floats, Matrix = gb.Array[gb.f32], gb.Array2D[gb.f32]


@gb.kernel(shapes="(...,n),(n)->(...,n)")
def weigh(x: gb.Array2D[T], w: gb.Array[T], y: gb.Array2D[T], gain: gb.f64 = 2.0) -> None:
    """The exponential of x, times w and a gain."""
    for i, j in gb.forall(x.shape):
        y[i, j] = math.exp(x[i, j]) * w[j] * x.dtype.type(gain)


@gb.kernel(shapes="(...,n),(...,n),(n),(...,n)->(...,n),(n)")
def weigh_backward(
    dy: gb.Array2D[T],
    x: gb.Array2D[T],
    w: gb.Array[T],
    y: gb.Array2D[T],
    dx: gb.Array2D[T],
    dw: gb.Array[T],
    gain: gb.f64 = 2.0,
) -> None:
    for i, j in gb.forall(x.shape):
        dx[i, j] = dy[i, j] * y[i, j]
        dw[j] += dy[i, j] * math.exp(x[i, j]) * x.dtype.type(gain)


@gb.kernel(shapes="(...,n),(n)->(...),(...)")
def top(x: Matrix, bias: Floats, best: Floats, where: gb.Array[gb.i32]) -> None:
    if (i := gb.global_idx.x) < len(x):
        best[i], where[i] = (x[i] + bias).max(), (x[i] + bias).argmax()


@gb.kernel(shapes="(...),(...,n),(n),(...)->(...,n)")
def top_backward(dbest: Floats, x: Matrix, bias: Floats, where: gb.Array[gb.i32], dx: Matrix):
    if (i := gb.global_idx.x) < len(x):
        dx[i, where[i]] = dbest[i]


TOP = {
    "backward": top_backward,
    "differentiable": ["x"],
    "saved": ["where"],
    "launch": lambda x, bias: (len(x), 1),
}


@gb.kernel(shapes="(n)->(bins)")
def count(keys: gb.Array[gb.i32], bins: int, counts: gb.Array[gb.i32]) -> None:
    for i in gb.forall(len(keys)):
        counts[keys[i]] += 1


@gb.kernel(shapes="(...),(...)")
def add_to(x: Floats, y: Floats, factor: gb.f32 = 1.0) -> None:
    for i in gb.forall(len(x)):
        y[i] += factor * x[i]


@gb.kernel(shapes="(n),(n)->()")
def pool(
    x: Floats,
    mask: Floats | None,
    out: Floats,
    how: Literal["sum", "max"] = "sum",
    limit: gb.f32 = math.inf,
) -> None:
    found = gb.f32(0)
    for i in gb.forall(len(x)):
        value = min(x[i] if mask is None else x[i] * mask[i], limit)
        found = found + value if how == "sum" else max(found, value)
    out[0] = found


Complexes = gb.Array[gb.c64]


@gb.kernel(shapes="(n)->(n)", strided=True)
def square(z: Complexes, out: Complexes, factor: gb.c64 = 1 + 1j) -> None:
    for i in gb.forall(len(z)):
        out[i] = factor * z[i] * z[i]


@gb.kernel(shapes="(n),(n)->(n)")
def square_backward(dout: Complexes, z: Complexes, factor: gb.c64, dz: Complexes) -> None:
    for i in gb.forall(len(z)):
        dz[i] = dout[i] * (2 * factor * z[i]).conjugate()
