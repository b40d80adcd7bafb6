"""Everyday array work, as the plainest loops. `benchmarks.loops` times them."""

import math
from typing import TypeVar

import numpy as np

import gpubuild as gb

T = TypeVar("T", gb.f32, gb.f16)
Floats, Ints = gb.Array[gb.f32], gb.Array[gb.i32]
Matrix, Images = gb.Array2D[gb.f32], gb.Array4D[gb.f32]
Activations = gb.Array2D[gb.bf16]


@gb.kernel
def softmax(x: gb.Array2D[T], y: gb.Array2D[T]) -> None:
    rows, n = x.shape
    for i in gb.forall(rows):
        top = -math.inf
        for j in gb.forall(n):
            top = max(top, x[i, j])
        total = 0.0
        for j in gb.forall(n):
            total += math.exp(x[i, j] - top)
        for j in gb.forall(n):
            y[i, j] = math.exp(x[i, j] - top) / total


@gb.kernel
def rms_norm(x: gb.Array2D[T], w: gb.Array[T], y: gb.Array2D[T]) -> None:
    rows, n = x.shape
    for i in gb.forall(rows):
        squares = 0.0
        for j in gb.forall(n):
            squares += x[i, j] * x[i, j]
        scale = gb.rsqrt(squares / n + 1e-6)
        for j in gb.forall(n):
            y[i, j] = x[i, j] * scale * w[j]


@gb.kernel
def layer_norm(x: Matrix, w: Floats, b: Floats, y: Matrix) -> None:
    rows, n = x.shape
    for i in gb.forall(rows):
        total = 0.0
        for j in gb.forall(n):
            total += x[i, j]
        mean, squares = total / n, 0.0
        for j in gb.forall(n):
            squares += (x[i, j] - mean) ** 2
        scale = gb.rsqrt(squares / n + 1e-5)
        for j in gb.forall(n):
            y[i, j] = (x[i, j] - mean) * scale * w[j] + b[j]


@gb.kernel
def log_sum_exp(x: Matrix, out: Floats) -> None:
    rows, n = x.shape
    for i in gb.forall(rows):
        top = -math.inf
        for j in gb.forall(n):
            top = max(top, x[i, j])
        total = 0.0
        for j in gb.forall(n):
            total += math.exp(x[i, j] - top)
        out[i] = top + math.log(total)


@gb.kernel
def cross_entropy(x: Matrix, labels: Ints, loss: Floats) -> None:
    rows, n = x.shape
    losses = 0.0
    for i in gb.forall(rows):
        top = -math.inf
        for j in gb.forall(n):
            top = max(top, x[i, j])
        total = 0.0
        for j in gb.forall(n):
            total += math.exp(x[i, j] - top)
        losses += top + math.log(total) - x[i, labels[i]]
    loss[0] = losses / rows


@gb.kernel
def softmax_backward(y: Matrix, dy: Matrix, dx: Matrix) -> None:
    rows, n = y.shape
    for i in gb.forall(rows):
        dot = 0.0
        for j in gb.forall(n):
            dot += y[i, j] * dy[i, j]
        for j in gb.forall(n):
            dx[i, j] = y[i, j] * (dy[i, j] - dot)


@gb.kernel
def row_argmax(x: Matrix, out: Ints) -> None:
    for i in gb.forall(len(x)):
        best, where = x[i, 0], 0
        for j in gb.forall(x.shape[1]):
            if x[i, j] > best:
                best, where = x[i, j], j
        out[i] = where


@gb.kernel
def cosine_similarity(x: Matrix, y: Matrix, out: Floats) -> None:
    for i in gb.forall(len(x)):
        xy = xx = yy = 0.0
        for j in gb.forall(x.shape[1]):
            xy += x[i, j] * y[i, j]
            xx += x[i, j] * x[i, j]
            yy += y[i, j] * y[i, j]
        out[i] = xy * gb.rsqrt(xx * yy)


@gb.kernel
def matrix_vector(a: gb.Array2D[T], x: gb.Array[T], y: gb.Array[T]) -> None:
    for i in gb.forall(len(y)):
        total = 0.0
        for k in gb.forall(len(x)):
            total += a[i, k] * x[k]
        y[i] = total


@gb.kernel
def column_sums(x: Matrix, out: Floats) -> None:
    for j in gb.forall(x.shape[1]):
        total = 0.0
        for i in gb.forall(len(x)):
            total += x[i, j]
        out[j] = total


@gb.kernel
def column_maxima(x: Matrix, out: Floats) -> None:
    for j in gb.forall(x.shape[1]):
        top = -math.inf
        for i in gb.forall(len(x)):
            top = max(top, x[i, j])
        out[j] = top


@gb.kernel
def column_variance(x: Matrix, out: Floats) -> None:
    rows, n = x.shape
    for j in gb.forall(n):
        total = 0.0
        for i in gb.forall(rows):
            total += x[i, j]
        mean, squares = total / rows, 0.0
        for i in gb.forall(rows):
            squares += (x[i, j] - mean) ** 2
        out[j] = squares / rows


@gb.kernel
def middle_sums(x: gb.Array3D[gb.f32], out: Matrix) -> None:
    for i, k in gb.forall(x.shape[0], x.shape[2]):
        total = 0.0
        for j in gb.forall(x.shape[1]):
            total += x[i, j, k]
        out[i, k] = total


@gb.kernel
def nearest(points: Matrix, others: Matrix, out: Ints) -> None:
    for i in gb.forall(len(points)):
        best, where = math.inf, 0
        for j in gb.forall(len(others)):
            distance = 0.0
            for k in range(3):
                distance += (points[i, k] - others[j, k]) ** 2
            if distance < best:
                best, where = distance, j
        out[i] = where


@gb.kernel
def transpose(x: gb.Array2D[T], y: gb.Array2D[T]) -> None:
    for i, j in gb.forall(x.shape[0], x.shape[1]):
        y[j, i] = x[i, j]


@gb.kernel
def channels_last(x: gb.Array3D[gb.f32], y: gb.Array3D[gb.f32]) -> None:
    for n, c, p in gb.forall(x.shape[0], x.shape[1], x.shape[2]):
        y[n, p, c] = x[n, c, p]


@gb.kernel
def bias_gelu(x: gb.Array2D[T], b: gb.Array[T], y: gb.Array2D[T]) -> None:
    for i, j in gb.forall(x.shape[0], x.shape[1]):
        v = x[i, j] + b[j]
        y[i, j] = 0.5 * v * (1 + math.erf(v * 0.7071067811865476))


@gb.kernel
def sparse_product(starts: Ints, columns: Ints, values: Floats, x: Floats, y: Floats) -> None:
    for i in gb.forall(len(y)):
        total = 0.0
        for k in gb.forall(range(starts[i], starts[i + 1])):
            total += values[k] * x[columns[k]]
        y[i] = total


@gb.kernel
def rms_norm_of_rows(x: Activations, w: gb.Array[gb.bf16], y: Activations) -> None:
    for i in gb.forall(len(x)):
        y[i] = x[i] * gb.rsqrt((x[i] ** 2).mean() + 1e-6) * w


@gb.kernel
def softmax_of_rows(x: Activations, y: Activations) -> None:
    for i in gb.forall(len(x)):
        e = np.exp(x[i] - x[i].max())
        y[i] = e / e.sum()


@gb.kernel
def swiglu(a: Activations, b: Activations, y: Activations) -> None:
    for i, j in gb.forall(a.shape):
        y[i, j] = a[i, j] / (1 + math.exp(-a[i, j])) * b[i, j]


@gb.kernel
def running_sums(x: Matrix, y: Matrix) -> None:
    for i in gb.forall(len(x)):
        total = 0.0
        for j in gb.forall(x.shape[1]):
            total += x[i, j]
            y[i, j] = total


@gb.kernel
def running_sum(x: Floats, y: Floats) -> None:
    total = 0.0
    for i in gb.forall(len(x)):
        total += x[i]
        y[i] = total


@gb.kernel
def positives(x: Floats, out: Floats) -> None:
    n = 0
    for i in gb.forall(len(x)):
        if x[i] > 0:
            out[n] = x[i]
            n += 1


@gb.kernel
def channel_means(x: Images, out: Floats) -> None:
    n, channels, height, width = x.shape
    for c in gb.forall(channels):
        total = 0.0
        for b, i, j in gb.forall(n, height, width):
            total += x[b, c, i, j]
        out[c] = total / (n * height * width)


@gb.kernel
def instance_norm(x: Images, y: Images) -> None:
    for b, c in gb.forall(x.shape[0], x.shape[1]):
        y[b, c] = (x[b, c] - x[b, c].mean()) * gb.rsqrt(x[b, c].var() + 1e-5)


@gb.kernel
def swap_middle_axes(x: Images, y: Images) -> None:
    for b, s, h, d in gb.forall(x.shape):
        y[b, h, s, d] = x[b, s, h, d]
