"""The ten kernels of further.cu in Python, statement by statement."""

import math

import numpy as np

import gpubuild as gb

T = 16


@gb.kernel
def transpose(a: gb.Array[gb.f32], out: gb.Array[gb.f32], n: int) -> None:
    tile = gb.shared(gb.f32, (T, T + 1))
    x, y = gb.thread_idx.x, gb.thread_idx.y
    left, top = gb.block_idx.x * T, gb.block_idx.y * T
    if top + y < n and left + x < n:
        tile[y, x] = a[(top + y) * n + left + x]
    gb.barrier()
    if left + y < n and top + x < n:
        out[(left + y) * n + top + x] = tile[x, y]


@gb.kernel
def convolve(
    image: gb.Array[gb.f32], weights: gb.Array[gb.f32], out: gb.Array[gb.f32], n: int, radius: int
) -> None:
    row = gb.block_idx.y * gb.block_dim.y + gb.thread_idx.y
    col = gb.block_idx.x * gb.block_dim.x + gb.thread_idx.x
    if row >= n or col >= n:
        return
    side = 2 * radius + 1
    total = 0.0
    for i in range(side):
        r = min(max(row + i - radius, 0), n - 1)
        for j in range(side):
            c = min(max(col + j - radius, 0), n - 1)
            total += weights[i * side + j] * image[r * n + c]
    out[row * n + col] = total


@gb.kernel
def sparse_product(
    starts: gb.Array[gb.i32],
    columns: gb.Array[gb.i32],
    values: gb.Array[gb.f32],
    x: gb.Array[gb.f32],
    y: gb.Array[gb.f32],
    n: int,
) -> None:
    row = gb.block_idx.x * gb.block_dim.x + gb.thread_idx.x
    if row >= n:
        return
    total = 0.0
    for k in range(starts[row], starts[row + 1]):
        total += values[k] * x[columns[k]]
    y[row] = total


@gb.kernel
def softmax(x: gb.Array[gb.f32], y: gb.Array[gb.f32], width: int) -> None:
    parts = gb.shared(gb.f32, 256)
    t, start = gb.thread_idx.x, gb.block_idx.x * width
    most = -1e30
    for k in range(t, width, 256):
        most = np.fmax(most, x[start + k])
    parts[t] = most
    gb.barrier()
    step = 128
    while step > 0:
        if t < step:
            parts[t] = np.fmax(parts[t], parts[t + step])
        gb.barrier()
        step //= 2
    most = parts[0]
    gb.barrier()
    total = 0.0
    for k in range(t, width, 256):
        total += math.exp(x[start + k] - most)
    parts[t] = total
    gb.barrier()
    step = 128
    while step > 0:
        if t < step:
            parts[t] += parts[t + step]
        gb.barrier()
        step //= 2
    total = parts[0]
    for k in range(t, width, 256):
        y[start + k] = math.exp(x[start + k] - most) / total


@gb.kernel
def kmeans(
    points: gb.Array[gb.f32],
    centres: gb.Array[gb.f32],
    nearest: gb.Array[gb.i32],
    n: int,
    clusters: int,
    dims: int,
) -> None:
    i = gb.block_idx.x * gb.block_dim.x + gb.thread_idx.x
    if i >= n:
        return
    least = 1e30
    best = 0
    for c in range(clusters):
        distance = 0.0
        for d in range(dims):
            gap = points[i * dims + d] - centres[c * dims + d]
            distance += gap * gap
        if distance < least:
            least = distance
            best = c
    nearest[i] = best


@gb.kernel
def scan(x: gb.Array[gb.i32], sums: gb.Array[gb.i32], n: int) -> None:
    parts = gb.shared(gb.i32, 256)
    t = gb.thread_idx.x
    i = gb.block_idx.x * gb.block_dim.x + t
    parts[t] = x[i] if i < n else 0
    gb.barrier()
    step = 1
    while step < 256:
        before = parts[t - step] if t >= step else 0
        gb.barrier()
        parts[t] += before
        gb.barrier()
        step *= 2
    if i < n:
        sums[i] = parts[t]


@gb.kernel
def greyscale(rgb: gb.Array[gb.u8], grey: gb.Array[gb.u8], n: int) -> None:
    i = gb.block_idx.x * gb.block_dim.x + gb.thread_idx.x
    if i < n:
        grey[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) >> 8


@gb.kernel
def matvec(
    a: gb.Array[gb.f32], x: gb.Array[gb.f32], y: gb.Array[gb.f32], rows: int, cols: int
) -> None:
    row = (gb.block_idx.x * gb.block_dim.x + gb.thread_idx.x) // 32
    lane = gb.thread_idx.x % 32
    if row >= rows:
        return
    part = 0.0
    for k in range(lane, cols, 32):
        part += a[row * cols + k] * x[k]
    step = 16
    while step > 0:
        part += gb.shuffle_down(part, step)
        step //= 2
    if lane == 0:
        y[row] = part


@gb.kernel
def heat(u: gb.Array[gb.f32], out: gb.Array[gb.f32], n: int) -> None:
    x = gb.block_idx.x * gb.block_dim.x + gb.thread_idx.x
    y = gb.block_idx.y * gb.block_dim.y + gb.thread_idx.y
    z = gb.block_idx.z * gb.block_dim.z + gb.thread_idx.z
    if x < 1 or y < 1 or z < 1 or x >= n - 1 or y >= n - 1 or z >= n - 1:
        return
    at = (z * n + y) * n + x
    around = u[at - 1] + u[at + 1] + u[at - n] + u[at + n] + u[at - n * n] + u[at + n * n]
    out[at] = 0.4 * u[at] + 0.1 * around


@gb.kernel
def bitonic_step(keys: gb.Array[gb.f32], n: int, run: int, gap: int) -> None:
    i = gb.block_idx.x * gb.block_dim.x + gb.thread_idx.x
    other = i ^ gap
    if other <= i or other >= n:
        return
    a, b = keys[i], keys[other]
    if (a > b) == ((i & run) == 0):
        keys[i] = b
        keys[other] = a
