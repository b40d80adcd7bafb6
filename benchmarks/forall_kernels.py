"""The loops that the forall benchmarks time, written as plainly as they can be."""

import gpubuild as gb

Floats = gb.Array[gb.f32]


@gb.kernel
def saxpy(a: gb.f32, x: Floats, y: Floats) -> None:
    for i in gb.forall(len(x)):
        y[i] += a * x[i]


@gb.kernel
def total(x: Floats) -> gb.f32:
    result = 0.0
    for i in gb.forall(len(x)):
        result += x[i]
    return result


@gb.kernel
def dot(x: Floats, y: Floats) -> gb.f32:
    result = 0.0
    for i in gb.forall(len(x)):
        result += x[i] * y[i]
    return result


@gb.kernel
def largest(x: Floats) -> gb.f32:
    best = x[0]
    for i in gb.forall(len(x)):
        best = max(best, x[i])
    return best


@gb.kernel
def position_of_largest(x: Floats) -> int:
    best, where = x[0], 0
    for i in gb.forall(len(x)):
        if x[i] > best:
            best, where = x[i], i
    return where


def storing(kernel):
    """A reduction that leaves its result on the device, so that a call need not wait for it."""
    function = kernel.function

    def of_one(x: Floats, out: Floats) -> None:
        out[0] = function(x)

    def of_two(x: Floats, y: Floats, out: Floats) -> None:
        out[0] = function(x, y)

    return gb.kernel(of_two if kernel is dot else of_one)


total_into, dot_into = storing(total), storing(dot)
largest_into, position_of_largest_into = storing(largest), storing(position_of_largest)


@gb.kernel
def histogram(data: gb.Array[gb.u8], counts: gb.Array[gb.i32]) -> None:
    for i in gb.forall(len(data)):
        counts[data[i]] += 1


@gb.kernel
def stencil(u: gb.Array2D[gb.f32], out: gb.Array2D[gb.f32]) -> None:
    for i, j in gb.forall(range(1, u.shape[0] - 1), range(1, u.shape[1] - 1)):
        out[i, j] = 0.25 * (u[i, j - 1] + u[i, j + 1] + u[i - 1, j] + u[i + 1, j])


@gb.kernel
def product(a: gb.Array2D[gb.f64], b: gb.Array2D[gb.f64], c: gb.Array2D[gb.f64]) -> None:
    n = len(c)
    for i, j in gb.forall(n, n):
        result = 0.0
        for k in range(n):
            result += a[i, k] * b[k, j]
        c[i, j] = result


@gb.kernel
def matvec(a: gb.Array2D[gb.f32], x: Floats, y: Floats) -> None:
    for i in gb.forall(len(y)):
        result = 0.0
        for k in range(len(x)):
            result += a[i, k] * x[k]
        y[i] = result


@gb.kernel
def row_sums(a: gb.Array2D[gb.f32], y: Floats) -> None:
    for i in gb.forall(len(y)):
        result = 0.0
        for k in gb.forall(a.shape[1]):
            result += a[i, k]
        y[i] = result


@gb.kernel
def column_sums(a: gb.Array2D[gb.f32], y: Floats) -> None:
    for i, j in gb.forall(a.shape[0], a.shape[1]):
        y[j] += a[i, j]
