"""What the compiler makes of `shapes`: no checks, and no zeroing where an output is filled."""

import numpy as np
import pytest

import gpubuild as gb
from gpubuild.analysis.shapes import filled_outputs
from gpubuild.transforms import simplify
from gpubuild.transforms.check_elimination import remove_checks
from python_frontend.translating import translate

Matrix = gb.Array2D[gb.f32]


def elementwise(x: Matrix, y: Matrix):
    for i, j in gb.forall(x.shape):
        y[i, j] = x[i, j]


def by_columns(x: Matrix, y: Matrix):
    for j in gb.forall(x.shape[1]):
        for i in range(len(x)):
            y[i, j] = x[i, j]


def flat(x: Matrix, y: Matrix):
    for k in gb.forall(x.size):
        y.ravel()[k] = x.ravel()[k]


def whole(x: Matrix, y: Matrix):
    y[:] = x + 1
    for i in gb.forall(len(x)):
        y[i, 0] += y[i, -1]


def on_both_branches(x: Matrix, y: Matrix):
    for i, j in gb.forall(x.shape):
        if x[i, j] > 0:
            y[i, j] = 1
            continue
        y[i, j] = 2


def then_read_back(x: Matrix, y: Matrix):
    for i in gb.forall(len(x)):
        for j in range(x.shape[1]):
            y[i, j] = x[i, j]
            y[i, j] += 1
        for j in range(x.shape[1]):
            y[i, j] *= 2


def on_one_branch(x: Matrix, y: Matrix):
    for i, j in gb.forall(x.shape):
        if x[i, j] > 0:
            y[i, j] = 1


def accumulated(x: Matrix, y: Matrix):
    for i, j in gb.forall(x.shape):
        y[i, j] += x[i, j]


def read_ahead(x: Matrix, y: Matrix):
    for i in gb.forall(len(x)):
        for j in range(x.shape[1]):
            y[i, j] = 1
            y[i, j] += y[i, x.shape[1] - 1]


def interior(x: Matrix, y: Matrix):
    for i in gb.forall(len(x)):
        for j in range(1, x.shape[1]):
            y[i, j] = 1


def left_early(x: Matrix, y: Matrix):
    for i in gb.forall(len(x)):
        for j in range(x.shape[1]):
            y[i, j] = 1
            if x[i, j] > 0:
                break


def returned_early(x: Matrix, y: Matrix):
    if len(x) == 5:
        return
    for i, j in gb.forall(x.shape):
        y[i, j] = 1


def diagonal(x: Matrix, y: Matrix):
    for i, _ in gb.forall(x.shape):
        y[i, i % x.shape[1]] = 1


def either(x: Matrix, y: Matrix):
    out = x if len(x) == 5 else y
    for i, j in gb.forall(x.shape):
        out[i, j] = 1


def unrolled(x: Matrix, y: Matrix):
    for i in gb.forall(len(x)):
        y[i, 2] = 1
        y[i, 0], y[i, 1] = 2, 3


def partly_unrolled(x: Matrix, y: Matrix):
    for i in gb.forall(len(x)):
        y[i, 0], y[i, 2] = 2, 3


FILLED = elementwise, by_columns, flat, whole, on_both_branches, then_read_back
NOT_FILLED = (
    *(on_one_branch, accumulated, read_ahead, interior, left_early, returned_early, diagonal),
    *(either, unrolled, partly_unrolled),
)


def _is_filled(function, shapes):
    (kernel,) = translate(gb.kernel(shapes=shapes)(function), checked=True).kernels
    return filled_outputs(remove_checks(simplify(kernel))) == {"y"}


@pytest.mark.parametrize("function", FILLED + NOT_FILLED)
def test_an_output_is_filled_only_if_every_element_is_written_first(function):
    assert _is_filled(function, "(m,n)->(m,n)") == (function in FILLED)


def test_extents_decide_what_is_filled():
    assert _is_filled(unrolled, "(m,n)->(m,3)")
    assert not _is_filled(partly_unrolled, "(m,n)->(m,3)")
    assert not _is_filled(elementwise, "(m,n)->(n,m)")
    assert not _is_filled(by_columns, "(m,n)->(m,k)")


def test_a_kernel_with_shapes_needs_neither_checks_nor_a_guard_nor_zeros(cpu):
    @gb.kernel(shapes="(m,k),(k,n)->(m,n)")
    def product(a: Matrix, b: Matrix, c: Matrix):
        for i, j in gb.forall(len(a), b.shape[1]):
            c[i, j] = 0
            for k in range(len(b)):
                c[i, j] += a[i, k] * b[k, j]

    a = np.arange(6, dtype=np.float32).reshape(2, 3)
    assert (product(a, a.T.copy()) == a @ a.T).all()
    (overload,) = product._any_bundle().entry.overloads
    assert not overload.guard
    assert not any(stage.messages for stage in overload.stages)
    assert product.parameters["c"].filled
