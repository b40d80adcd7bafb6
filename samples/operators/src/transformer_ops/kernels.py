"""Each operator and its backward, as plain loops. They compute in f32, and round once."""

import math
from typing import TypeVar

import gpubuild as gb

Vector = gb.Array[gb.bf16]
Matrix = gb.Array2D[gb.bf16]
Heads = gb.Array5D[gb.bf16]
Floats = gb.Array[gb.f32]
Angles = gb.Array2D[gb.f32]
Label = TypeVar("Label", gb.i32, gb.i64)

IGNORED = -100
"""The label of a token that has no loss, as in PyTorch."""


@gb.kernel(shapes="(...,n),(n)->(...,n),(...)")
def rms_norm(x: Matrix, w: Vector, y: Matrix, scale: Floats, eps: gb.f32 = 1e-6) -> None:
    rows, n = x.shape
    for i in gb.forall(rows):
        squares = 0.0
        for j in gb.forall(n):
            squares += x[i, j] * x[i, j]
        scale[i] = factor = gb.rsqrt(squares / n + eps)
        for j in gb.forall(n):
            y[i, j] = x[i, j] * factor * w[j]


@gb.kernel(shapes="(...,n),(...),(...,n),(n),(...)->(...,n),(n)")
def rms_norm_backward(
    dy: Matrix, dscale: Floats, x: Matrix, w: Vector, scale: Floats, dx: Matrix, dw: Floats
) -> None:
    """`dw` is summed in f32, and the framework rounds it to the type of `w`."""
    rows, n = x.shape
    for i in gb.forall(rows):
        dot = 0.0
        for j in gb.forall(n):
            dot += dy[i, j] * w[j] * x[i, j]
        factor = scale[i]
        pull = (dot + dscale[i]) * factor**3 / n
        for j in gb.forall(n):
            dx[i, j] = dy[i, j] * w[j] * factor - x[i, j] * pull
            dw[j] += dy[i, j] * x[i, j] * factor


def rotate(x: Heads, cos: Angles, sin: Angles, y: Heads, direction: int) -> None:
    """Turn each pair of a head's two halves by its token's angle, which all sequences share."""
    sequences, tokens, heads, _, k = x.shape
    for s, t, h, half, j in gb.forall(sequences, tokens, heads, 2, k):
        sign = gb.f32(direction * (2 * half - 1))
        own, other = x[s, t, h, half, j], x[s, t, h, 1 - half, j]
        y[s, t, h, half, j] = own * cos[t, j] + sign * other * sin[t, j]


@gb.kernel(shapes="(...,t,h,2,k),(t,k),(t,k)->(...,t,h,2,k)")
def rotary(x: Heads, cos: Angles, sin: Angles, y: Heads) -> None:
    rotate(x, cos, sin, y, 1)


@gb.kernel(shapes="(...,t,h,2,k),(...,t,h,2,k),(t,k),(t,k)->(...,t,h,2,k)")
def rotary_backward(dy: Heads, x: Heads, cos: Angles, sin: Angles, dx: Heads) -> None:
    rotate(dy, cos, sin, dx, -1)


def exp(x: gb.f32) -> gb.f32:
    """It takes fewer instructions than `math.exp`, and has digits to spare for bf16."""
    return math.exp2(x * math.log2(math.e))


def sigmoid(x: gb.f32) -> gb.f32:
    return 1 / (1 + exp(-x))


@gb.kernel(shapes="(...),(...)->(...)")
def swiglu(gate: Vector, up: Vector, y: Vector) -> None:
    for i in gb.forall(len(y)):
        y[i] = gate[i] * sigmoid(gate[i]) * up[i]


@gb.kernel(shapes="(...),(...),(...)->(...),(...)")
def swiglu_backward(dy: Vector, gate: Vector, up: Vector, dgate: Vector, dup: Vector) -> None:
    for i in gb.forall(len(dy)):
        g, u, d = gate[i], up[i], dy[i]
        s = sigmoid(g)
        dgate[i] = d * u * s * (1 + g * (1 - s))
        dup[i] = d * g * s


@gb.kernel(shapes="(...,n),(...)->(...),(...)")
def cross_entropy(logits: Matrix, labels: gb.Array[Label], loss: Floats, log_sum: Floats) -> None:
    rows, n = logits.shape
    for i in gb.forall(rows):
        top = -math.inf
        for j in gb.forall(n):
            top = max(top, logits[i, j])
        total = 0.0
        for j in gb.forall(n):
            total += exp(logits[i, j] - top)
        log_sum[i] = whole = top + math.log(total)
        label = labels[i]
        assert label >= 0 or label == IGNORED, "a label is negative"
        loss[i] = 0 if label == IGNORED else whole - logits[i, label]


@gb.kernel(shapes="(...),(...),(...,n),(...),(...)->(...,n)")
def cross_entropy_backward(
    dloss: Floats,
    dlog_sum: Floats,
    logits: Matrix,
    labels: gb.Array[Label],
    log_sum: Floats,
    dlogits: Matrix,
) -> None:
    rows, n = logits.shape
    for i in gb.forall(rows):
        label, whole = labels[i], log_sum[i]
        own = 0 if label == IGNORED else dloss[i]
        shared = own + dlog_sum[i]
        for j in gb.forall(n):
            dlogits[i, j] = exp(logits[i, j] - whole) * shared - (own if j == label else 0)
