"""The kernels that the cases launch, as they are or with their entries edited."""

from typing import Literal, NamedTuple

import gpubuild as gb

Integers = gb.Array[gb.i32]
Vector = gb.Array[gb.f32]


@gb.kernel(checked=False)
def held(out: Integers, a: gb.i64, b: gb.i64) -> None:
    out[0] = 1 + gb.thread_idx.z


@gb.kernel(checked=False)
def fell(out: Integers, a: gb.i64, b: gb.i64) -> None:
    out[0] = 2 + gb.thread_idx.z


@gb.kernel(checked=False)
def add(out: Integers, amount: gb.i32) -> None:
    gb.atomic_add(out, 0, amount + gb.thread_idx.z)


@gb.kernel
def say(low: gb.u32, high: gb.u32) -> None:
    print(low, high)


@gb.kernel
def complain(low: gb.u32, high: gb.u32) -> None:
    if low != 12345:
        raise ValueError(f"{low} {high}")


@gb.kernel
def chatter(count: int) -> None:
    for k in range(count):
        print(k, k, k, k, k, k, k)


@gb.kernel(checked=False)
def geometry(out: Integers) -> None:
    if gb.global_idx.x + gb.global_idx.y + gb.global_idx.z == 0:
        out[0], out[1], out[2] = gb.grid_dim.x, gb.grid_dim.y, gb.grid_dim.z
        out[3], out[4], out[5] = gb.block_dim.x, gb.block_dim.y, gb.block_dim.z


@gb.kernel(block=4)
def copy_each(x: Integers, y: Integers) -> None:
    y[gb.global_idx.x] = x[gb.global_idx.x]


class Point(NamedTuple):
    x: gb.f32
    tag: gb.u8


USUAL = Point(1.5, 7)


@gb.kernel
def values(
    out: gb.Array[gb.f64],
    small: gb.u8,
    real: gb.f32 = -float("inf"),
    at: Point = USUAL,
    z: gb.c64 = 2j,
) -> None:
    out[0], out[1], out[2], out[3], out[4] = small, real, at.x, at.tag, z.imag


@gb.kernel
def twice(x: gb.Array[gb.i32] | gb.Array[gb.f64]) -> None:
    x[0] *= 2


@gb.kernel
def choose(out: Integers, more: Integers | None = None, way: Literal["up", "down"] = "up") -> None:
    out[0] = (1 if way == "up" else -1) * (10 if more is None else more[0])


@gb.kernel
def bundled(pair: tuple[Integers, tuple[int, Integers]]) -> int:
    return pair[0][0] + pair[1][0] * pair[1][1][1]


@gb.kernel(shapes="(...,n),(n)->(...)")
def project(x: gb.Array2D[gb.f32], w: Vector, y: Vector) -> None:
    for i in gb.forall(len(x)):
        y[i] = (x[i] * w).sum()


@gb.kernel(shapes="(n,2)->(bins),()")
def tally(keys: gb.Array2D[gb.i32], bins: int, counts: Integers, total: Integers) -> int:
    for i in range(len(keys)):
        counts[keys[i, 0]] += keys[i, 1]
        total[0] += 1
    return bins


@gb.kernel
def shift(x: Integers, y: Integers) -> None:
    for i in gb.forall(len(y)):
        y[i] = x[i] + 1


@gb.kernel
def running(x: Integers, y: Integers) -> tuple[int, complex]:
    total = 0
    for i in gb.forall(len(x)):
        total += x[i]
        y[i] = total
    return total, complex(len(x), -1)


@gb.kernel(shapes="(m,k),(k,n)->(m,n)")
def product(a: gb.Array2D[gb.f32], b: gb.Array2D[gb.f32], c: gb.Array2D[gb.f32]) -> None:
    for i, j in gb.forall(c.shape):
        c[i, j] = sum(a[i, k] * b[k, j] for k in range(len(b)))


@gb.kernel(checked=False)
def along_y(out: Integers) -> None:
    out[gb.global_idx.x * 4 + gb.global_idx.y] = 10 * gb.global_idx.x + gb.global_idx.y
