"""The kernels of varied.cu as a Python programmer would write them, with shapes for sizes."""

import math
from typing import NamedTuple

import gpubuild as gb

Floats = gb.Array[gb.f32]
Matrix = gb.Array2D[gb.f32]
Ints = gb.Array[gb.i32]


class Particle(NamedTuple):
    x: gb.f32
    y: gb.f32
    vx: gb.f32
    vy: gb.f32


@gb.kernel
def layer_norm(x: Matrix, gain: Floats, bias: Floats, out: Matrix) -> None:
    row, width = gb.block_idx.x, x.shape[1]
    total = 0.0
    for k in range(gb.thread_idx.x, width, gb.block_dim.x):
        total += x[row, k]
    mean = gb.block_sum(total) / width
    squares = 0.0
    for k in range(gb.thread_idx.x, width, gb.block_dim.x):
        squares += (x[row, k] - mean) * (x[row, k] - mean)
    scale = gb.rsqrt(gb.block_sum(squares) / width + 1e-5)
    for k in range(gb.thread_idx.x, width, gb.block_dim.x):
        out[row, k] = (x[row, k] - mean) * scale * gain[k] + bias[k]


@gb.kernel
def box_blur(image: Matrix, out: Matrix) -> None:
    x, y = gb.global_idx.x, gb.global_idx.y
    height, width = image.shape
    if x >= width or y >= height:
        return
    total = 0.0
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            total += image[min(max(y + dy, 0), height - 1), min(max(x + dx, 0), width - 1)]
    out[y, x] = total / 9


@gb.kernel
def laplacian(u: gb.Array3D[gb.f32], out: gb.Array3D[gb.f32]) -> None:
    x, y = gb.global_idx.x, gb.global_idx.y
    depth, height, width = u.shape
    if x >= width or y >= height:
        return
    for z in range(depth):
        total = u[z, y, max(x - 1, 0)] + u[z, y, min(x + 1, width - 1)]
        total += u[z, max(y - 1, 0), x] + u[z, min(y + 1, height - 1), x]
        total += u[max(z - 1, 0), y, x] + u[min(z + 1, depth - 1), y, x]
        out[z, y, x] = total - 6 * u[z, y, x]


@gb.kernel
def resize(image: Matrix, out: Matrix, scale: gb.f32) -> None:
    x, y = gb.global_idx.x, gb.global_idx.y
    if x >= out.shape[1] or y >= out.shape[0]:
        return
    fx, fy = x * scale, y * scale
    x0, y0 = int(fx), int(fy)
    x1, y1 = min(x0 + 1, image.shape[1] - 1), min(y0 + 1, image.shape[0] - 1)
    a, b = fx - x0, fy - y0
    top = image[y0, x0] * (1 - a) + image[y0, x1] * a
    bottom = image[y1, x0] * (1 - a) + image[y1, x1] * a
    out[y, x] = top * (1 - b) + bottom * b


@gb.kernel
def brighten(image: gb.Array3D[gb.u8], out: gb.Array3D[gb.u8], factor: gb.f32) -> None:
    x, y = gb.global_idx.x, gb.global_idx.y
    if x < image.shape[1] and y < image.shape[0]:
        for c in range(image.shape[2]):
            out[y, x, c] = gb.u8(min(image[y, x, c] * factor, 255.0))


@gb.kernel
def monte_carlo(hits: Ints, samples: int) -> None:
    i = gb.global_idx.x
    if i >= len(hits):
        return
    state, inside = gb.u32(i) * 2654435761, 0
    for _ in range(samples):
        state = state * 1664525 + 1013904223
        x = gb.f32(state >> 8) / 16777216
        state = state * 1664525 + 1013904223
        y = gb.f32(state >> 8) / 16777216
        if x * x + y * y < 1:
            inside += 1
    hits[i] = inside


@gb.kernel
def digit_counts(keys: gb.Array[gb.u32], counts: Ints, shift: int) -> None:
    own = gb.shared(gb.i32, 16)
    t, i = gb.thread_idx.x, gb.global_idx.x
    if t < 16:
        own[t] = 0
    gb.barrier()
    if i < len(keys):
        gb.atomic_add(own, (keys[i] >> shift) & 15, 1)
    gb.barrier()
    if t < 16:
        counts[t * gb.grid_dim.x + gb.block_idx.x] = own[t]


@gb.kernel
def batched_matvec(a: Floats, x: Floats, y: Floats) -> None:
    i = gb.global_idx.x
    if i >= len(y) // 4:
        return
    for r in range(4):
        total = 0.0
        for c in range(4):
            total += a[i * 16 + r * 4 + c] * x[i * 4 + c]
        y[i * 4 + r] = total


@gb.kernel
def embedding(table: Matrix, ids: Ints, out: Matrix) -> None:
    token = gb.block_idx.x
    for k in range(gb.thread_idx.x, table.shape[1], gb.block_dim.x):
        out[token, k] = table[ids[token], k]


@gb.kernel
def max_pool(x: Floats, out: Floats, side: int) -> None:
    i = gb.global_idx.x
    if i >= len(out):
        return
    half = side // 2
    col, row, plane = i % half, i // half % half, i // (half * half)
    best = -1e30
    for dy in range(2):
        for dx in range(2):
            best = max(best, x[(plane * side + 2 * row + dy) * side + 2 * col + dx])
    out[i] = best


@gb.kernel
def distances(a: Matrix, b: Matrix, out: Matrix) -> None:
    j, i = gb.global_idx.x, gb.global_idx.y
    if i < a.shape[0] and j < b.shape[0]:
        total = 0.0
        for k in range(a.shape[1]):
            gap = a[i, k] - b[j, k]
            total += gap * gap
        out[i, j] = math.sqrt(total)


@gb.kernel
def search_step(starts: Ints, neighbours: Ints, levels: Ints, level: int) -> None:
    node = gb.global_idx.x
    if node < len(levels) and levels[node] == level:
        for k in range(starts[node], starts[node + 1]):
            if levels[neighbours[k]] < 0:
                levels[neighbours[k]] = level + 1


@gb.kernel(index=gb.i64)
def triad(a: gb.Array[gb.f64], b: gb.Array[gb.f64], out: gb.Array[gb.f64], scale: float) -> None:
    for i in range(gb.global_idx.x, len(out), gb.global_dim.x):
        out[i] = a[i] + scale * b[i]


@gb.kernel
def normal_density(x: gb.Array[gb.f64], out: gb.Array[gb.f64]) -> None:
    i = gb.global_idx.x
    if i < len(x):
        out[i] = math.exp(-0.5 * x[i] * x[i]) * 0.3989422804014327


@gb.kernel
def small_product(a: Matrix, b: Matrix, out: Matrix) -> None:
    col, row = gb.global_idx.x, gb.global_idx.y
    if row < out.shape[0] and col < out.shape[1]:
        total = 0.0
        for k in range(a.shape[1]):
            total += a[row, k] * b[k, col]
        out[row, col] = total


@gb.kernel
def column_means(x: Matrix, out: Floats) -> None:
    col = gb.global_idx.x
    if col < x.shape[1]:
        total = 0.0
        for row in range(x.shape[0]):
            total += x[row, col]
        out[col] = total / x.shape[0]


@gb.kernel
def row_argmax(x: Matrix, out: Ints) -> None:
    row = gb.global_idx.x
    if row < x.shape[0]:
        best, where = x[row, 0], 0
        for k in range(1, x.shape[1]):
            if x[row, k] > best:
                best, where = x[row, k], k
        out[row] = where


@gb.kernel
def adam(weights: Floats, gradient: Floats, m: Floats, v: Floats, rate: gb.f32) -> None:
    i = gb.global_idx.x
    if i < len(weights):
        m[i] = 0.9 * m[i] + 0.1 * gradient[i]
        v[i] = 0.999 * v[i] + 0.001 * gradient[i] * gradient[i]
        weights[i] -= rate * m[i] / (math.sqrt(v[i]) + 1e-8)


@gb.kernel
def advance(particles: gb.Array[Particle], dt: gb.f32) -> None:
    i = gb.global_idx.x
    if i < len(particles):
        p = particles[i]
        vy = p.vy - 9.81 * dt
        particles[i] = Particle(p.x + p.vx * dt, p.y + vy * dt, p.vx * 0.99, vy)


@gb.kernel
def life(cells: gb.Array2D[gb.u8], out: gb.Array2D[gb.u8]) -> None:
    x, y = gb.global_idx.x, gb.global_idx.y
    height, width = cells.shape
    if x >= width or y >= height:
        return
    around = 0
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            if dx != 0 or dy != 0:
                around += cells[(y + dy) % height, (x + dx) % width]
    out[y, x] = around == 3 or (around == 2 and cells[y, x] == 1)


@gb.kernel
def lower_bound(ordered: Floats, queries: Floats, out: Ints) -> None:
    i = gb.global_idx.x
    if i >= len(queries):
        return
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        if ordered[middle] < queries[i]:
            low = middle + 1
        else:
            high = middle
    out[i] = low


@gb.kernel
def partial_dots(x: Floats, y: Floats, out: Floats) -> None:
    parts = gb.shared(gb.f32, 256)
    t, i = gb.thread_idx.x, gb.global_idx.x
    parts[t] = x[i] * y[i] if i < len(x) else 0.0
    gb.barrier()
    step = gb.block_dim.x // 2
    while step > 0:
        if t < step:
            parts[t] += parts[t + step]
        gb.barrier()
        step //= 2
    if t == 0:
        out[gb.block_idx.x] = parts[0]
