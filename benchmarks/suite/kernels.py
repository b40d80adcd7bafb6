"""The ten kernels of baseline.cu in Python, statement by statement."""

import math

import gpubuild as gb

T = 16


@gb.kernel
def saxpy(a: gb.f32, x: gb.Array[gb.f32], y: gb.Array[gb.f32], n: int) -> None:
    i = gb.block_idx.x * gb.block_dim.x + gb.thread_idx.x
    if i < n:
        y[i] = a * x[i] + y[i]


@gb.kernel
def matmul(a: gb.Array[gb.f64], b: gb.Array[gb.f64], c: gb.Array[gb.f64], n: int) -> None:
    row = gb.block_idx.y * gb.block_dim.y + gb.thread_idx.y
    col = gb.block_idx.x * gb.block_dim.x + gb.thread_idx.x
    if row >= n or col >= n:
        return
    dot = 0.0
    for k in range(n):
        dot += a[row * n + k] * b[k * n + col]
    c[row * n + col] = dot


@gb.kernel
def matmul_tiled(a: gb.Array[gb.f64], b: gb.Array[gb.f64], c: gb.Array[gb.f64], n: int) -> None:
    left = gb.shared(gb.f64, (T, T))
    right = gb.shared(gb.f64, (T, T))
    x, y = gb.thread_idx.x, gb.thread_idx.y
    row, col = gb.block_idx.y * T + y, gb.block_idx.x * T + x
    dot = 0.0
    for base in range(0, n, T):
        left[y, x] = a[row * n + base + x] if row < n and base + x < n else 0
        right[y, x] = b[(base + y) * n + col] if col < n and base + y < n else 0
        gb.barrier()
        for k in range(T):
            dot += left[y, k] * right[k, x]
        gb.barrier()
    if row < n and col < n:
        c[row * n + col] = dot


@gb.kernel
def mandelbrot(escape: gb.Array[gb.i32], n: int, limit: int) -> None:
    row = gb.block_idx.y * gb.block_dim.y + gb.thread_idx.y
    col = gb.block_idx.x * gb.block_dim.x + gb.thread_idx.x
    if row >= n or col >= n:
        return
    cr = 3.0 * gb.f32(col) / n - 2.0
    ci = 3.0 * gb.f32(row) / n - 1.5
    zr = 0.0
    zi = 0.0
    steps = 0
    while steps < limit and zr * zr + zi * zi <= 4.0:
        following = zr * zr - zi * zi + cr
        zi = 2.0 * zr * zi + ci
        zr = following
        steps += 1
    escape[row * n + col] = steps


@gb.kernel
def jacobi(u: gb.Array[gb.f32], out: gb.Array[gb.f32], n: int) -> None:
    row = gb.block_idx.y * gb.block_dim.y + gb.thread_idx.y
    col = gb.block_idx.x * gb.block_dim.x + gb.thread_idx.x
    if row < 1 or col < 1 or row >= n - 1 or col >= n - 1:
        return
    at = row * n + col
    out[at] = 0.25 * (u[at - 1] + u[at + 1] + u[at - n] + u[at + n])


@gb.kernel
def nbody(
    x: gb.Array[gb.f32],
    y: gb.Array[gb.f32],
    z: gb.Array[gb.f32],
    ax: gb.Array[gb.f32],
    ay: gb.Array[gb.f32],
    az: gb.Array[gb.f32],
    n: int,
) -> None:
    i = gb.block_idx.x * gb.block_dim.x + gb.thread_idx.x
    if i >= n:
        return
    sx = 0.0
    sy = 0.0
    sz = 0.0
    for j in range(n):
        dx = x[j] - x[i]
        dy = y[j] - y[i]
        dz = z[j] - z[i]
        inv = gb.rsqrt(dx * dx + dy * dy + dz * dz + 1e-3)
        pull = inv * inv * inv
        sx += dx * pull
        sy += dy * pull
        sz += dz * pull
    ax[i] = sx
    ay[i] = sy
    az[i] = sz


@gb.kernel
def histogram(data: gb.Array[gb.u8], counts: gb.Array[gb.i32], n: int) -> None:
    mine = gb.shared(gb.i32, 256)
    mine[gb.thread_idx.x] = 0
    gb.barrier()
    start = gb.block_idx.x * gb.block_dim.x + gb.thread_idx.x
    for i in range(start, n, gb.grid_dim.x * gb.block_dim.x):
        gb.atomic_add(mine, data[i], 1)
    gb.barrier()
    gb.atomic_add(counts, gb.thread_idx.x, mine[gb.thread_idx.x])


@gb.kernel
def warp_sum(x: gb.Array[gb.f32], total: gb.Array[gb.f32], n: int) -> None:
    part = 0.0
    start = gb.block_idx.x * gb.block_dim.x + gb.thread_idx.x
    for i in range(start, n, gb.grid_dim.x * gb.block_dim.x):
        part += x[i]
    step = 16
    while step > 0:
        part += gb.shuffle_down(part, step)
        step //= 2
    if gb.thread_idx.x % 32 == 0:
        gb.atomic_add(total, 0, part)


@gb.kernel
def black_scholes(
    spot: gb.Array[gb.f32],
    strike: gb.Array[gb.f32],
    years: gb.Array[gb.f32],
    call: gb.Array[gb.f32],
    n: int,
) -> None:
    i = gb.block_idx.x * gb.block_dim.x + gb.thread_idx.x
    if i >= n:
        return
    rate, vol, root_half = 0.02, 0.3, 0.70710678
    spread = vol * math.sqrt(years[i])
    d1 = (math.log(spot[i] / strike[i]) + (rate + 0.5 * vol * vol) * years[i]) / spread
    d2 = d1 - spread
    call[i] = spot[i] * 0.5 * (1.0 + math.erf(d1 * root_half)) - strike[i] * math.exp(
        -rate * years[i]
    ) * 0.5 * (1.0 + math.erf(d2 * root_half))


@gb.kernel
def fir(
    x: gb.Array[gb.f32], taps: gb.Array[gb.f32], y: gb.Array[gb.f32], n: int, width: int
) -> None:
    i = gb.block_idx.x * gb.block_dim.x + gb.thread_idx.x
    if i >= n - width:
        return
    y[i] = 0
    for k in range(width):
        y[i] += taps[k] * x[i + k]
