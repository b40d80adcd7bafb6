"""Five usual Triton kernels. This module imports with or without Triton."""

import gpubuild.triton
from gpubuild.triton import tl, triton

LOG2_E = tl.constexpr(1.4426950408889634)


@gpubuild.triton.ship(x="*fp32|*bf16", y="x", out="x", a="fp32", n="i32", BLOCK=1024)
@triton.jit
def axpy(x, y, out, a, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = i < n
    tl.store(out + i, a * tl.load(x + i, inside) + tl.load(y + i, inside), inside)


@gpubuild.triton.ship(x="*fp32", out="x", stride="i32", n="i32", BLOCK=[1024, 4096], num_warps=8)
@triton.heuristics({"BLOCK": lambda given: max(triton.next_power_of_2(given["n"]), 1024)})
@triton.jit
def softmax(x, out, stride, n, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    values = tl.load(x + row * stride + columns, columns < n, -float("inf"))
    powers = tl.exp(values - tl.max(values, 0))
    tl.store(out + row * n + columns, powers / tl.sum(powers, 0), columns < n)


@triton.jit
def mean(values, n):
    return tl.sum(values, 0) / n


@gpubuild.triton.ship(
    x="*fp16", gain="x", bias="*fp16|None", out="x", n="i32", eps="fp32", BLOCK=4096, num_warps=8
)
@triton.jit
def layer_norm(x, gain, bias, out, n, eps, BLOCK: tl.constexpr):
    start, columns = tl.program_id(0) * n, tl.arange(0, BLOCK)
    inside = columns < n
    values = tl.load(x + start + columns, inside, 0.0).to(tl.float32)
    centred = tl.where(inside, values - mean(values, n), 0.0)
    result = centred / tl.sqrt(mean(centred * centred, n) + eps) * tl.load(gain + columns, inside)
    if bias is not None:
        result += tl.load(bias + columns, inside)
    tl.store(out + start + columns, result, inside)


@gpubuild.triton.ship(
    a="*fp16",
    b="a",
    c="a",
    **dict.fromkeys(["M", "N", "K", "a_m", "a_k", "b_k", "b_n", "c_m", "c_n"], "i32"),
)
@triton.autotune(
    [
        triton.Config({"BM": 64, "BN": 64, "BK": 32}, num_warps=4, num_stages=3),
        triton.Config({"BM": 128, "BN": 128, "BK": 64}, num_warps=8, num_stages=4),
    ],
    key=["M", "N", "K"],
)
@triton.jit
def matmul(
    a, b, c, M, N, K, a_m, a_k, b_k, b_n, c_m, c_n,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):  # fmt: skip
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    depth = tl.arange(0, BK)
    left = a + (rows % M)[:, None] * a_m + depth[None, :] * a_k
    right = b + depth[:, None] * b_k + (columns % N)[None, :] * b_n
    total = tl.zeros((BM, BN), tl.float32)
    for step in range(tl.cdiv(K, BK)):
        rest = K - step * BK
        tile = tl.load(left, depth[None, :] < rest, 0.0)
        total = tl.dot(tile, tl.load(right, depth[:, None] < rest, 0.0), total)
        left += BK * a_k
        right += BK * b_k
    inside = (rows < M)[:, None] & (columns < N)[None, :]
    tl.store(c + rows[:, None] * c_m + columns[None, :] * c_n, total.to(tl.float16), inside)


@gpubuild.triton.ship(
    q="*fp16",
    k="q",
    v="q",
    out="q",
    scale="fp32",
    **dict.fromkeys(["n", "head_stride", "row_stride", "column_stride"], "i32"),
    D=64,
    BM=64,
    BN=64,
    CAUSAL=True,
)
@triton.jit
def attention(
    q, k, v, out, scale, n, head_stride, row_stride, column_stride,
    D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, CAUSAL: tl.constexpr,
):  # fmt: skip
    """Softmax(q kᵀ) v for one head and one block of rows, with a running maximum and sum."""
    head = tl.program_id(1) * head_stride
    rows, features = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, D) * column_stride
    own = head + rows[:, None] * row_stride + features[None, :]
    queries = tl.load(q + own, rows[:, None] < n, 0.0)
    most = tl.full((BM,), -float("inf"), tl.float32)
    weight, total = tl.zeros((BM,), tl.float32), tl.zeros((BM, D), tl.float32)
    for first in range(0, tl.minimum((tl.program_id(0) + 1) * BM, n) if CAUSAL else n, BN):
        others = first + tl.arange(0, BN)
        keys = tl.load(
            k + head + features[:, None] + others[None, :] * row_stride, others[None, :] < n, 0.0
        )
        seen = others[None, :] <= rows[:, None] if CAUSAL else others[None, :] < n
        scores = tl.where(seen, tl.dot(queries, keys) * (scale * LOG2_E), -float("inf"))
        higher = tl.maximum(most, tl.max(scores, 1))
        powers, shrink = tl.exp2(scores - higher[:, None]), tl.exp2(most - higher)
        values = tl.load(
            v + head + others[:, None] * row_stride + features[None, :], others[:, None] < n, 0.0
        )
        total = tl.dot(powers.to(tl.float16), values, total * shrink[:, None])
        most, weight = higher, weight * shrink + tl.sum(powers, 1)
    tl.store(out + own, (total / weight[:, None]).to(tl.float16), rows[:, None] < n)
