"""Times the library in samples/science on the CPU, beside the same methods in numba.

    python -m benchmarks.science [--one-thread] [NAME ...]

numba's are written as it runs fastest: scalar loops under `prange`, with no temporary arrays and no
bounds checks. Each time is the best of its rounds, and each result is compared with the other's.
With `--one-thread` the clock is the thread's own, which other work on the machine disturbs less.
docs/numba.md has the figures.
"""

import math
import os
import sys
import time
from pathlib import Path

ONE_THREAD = "--one-thread" in sys.argv
os.environ["GPUBUILD_DEVICE"] = "cpu"
if ONE_THREAD:
    os.environ["GPUBUILD_NUM_THREADS"] = os.environ["NUMBA_NUM_THREADS"] = "1"
sys.path.append(str(Path(__file__).parents[1] / "samples/science/src"))

import numba  # noqa: E402
import numpy as np  # noqa: E402
import scipy.sparse  # noqa: E402
import smallsci  # noqa: E402
from smallsci.gridding import BETA, WIDTH  # noqa: E402

ROUNDS = 9
serial = numba.njit(cache=ONE_THREAD, error_model="numpy")
parallel = numba.njit(cache=ONE_THREAD, error_model="numpy", parallel=not ONE_THREAD)


@parallel
def lennard_jones(positions, box, cutoff):
    n, cells = len(positions), int(box // cutoff)
    cell_of, starts = np.empty(n, np.int32), np.zeros(cells**3 + 1, np.int32)
    for i in range(n):
        cell = 0
        for k in range(3):
            cell = cell * cells + math.floor(positions[i, k] * (cells / box)) % cells
        cell_of[i] = cell
        starts[cell + 1] += 1
    starts = np.cumsum(starts)
    filled, order, ordered = starts.copy(), np.empty(n, np.int32), np.empty((n, 3))
    for i in range(n):
        slot = filled[cell_of[i]]
        filled[cell_of[i]] += 1
        order[slot] = i
        for k in range(3):
            ordered[slot, k] = positions[i, k] % box
    forces, energy = np.empty((n, 3)), 0.0
    for i in numba.prange(n):
        home = cell_of[order[i]]
        cx, cy, cz = home // cells**2, home // cells % cells, home % cells
        fx = fy = fz = 0.0
        for x in range(cx - 1, cx + 2):
            px = ordered[i, 0] - box * (x // cells)
            for y in range(cy - 1, cy + 2):
                py = ordered[i, 1] - box * (y // cells)
                for z in range(cz - 1, cz + 2):
                    pz = ordered[i, 2] - box * (z // cells)
                    cell = (x % cells * cells + y % cells) * cells + z % cells
                    for j in range(starts[cell], starts[cell + 1]):
                        dx, dy, dz = px - ordered[j, 0], py - ordered[j, 1], pz - ordered[j, 2]
                        r2 = dx * dx + dy * dy + dz * dz
                        if r2 < cutoff**2 and j != i:
                            inverse = 1 / r2
                            s6 = inverse**3
                            scale = 24 * s6 * (2 * s6 - 1) * inverse
                            fx, fy, fz = fx + scale * dx, fy + scale * dy, fz + scale * dz
                            energy += 2 * s6 * (s6 - 1)
        forces[order[i], 0], forces[order[i], 1], forces[order[i], 2] = fx, fy, fz
    return forces, energy


@parallel
def conjugate_gradients(indptr, indices, data, b, limit):
    n = len(b)
    x, r, p, q = np.zeros(n), b.copy(), b.copy(), np.empty(n)
    rr = (r * r).sum()
    for _ in range(limit):
        pq = 0.0
        for i in numba.prange(n):
            total = 0.0
            for k in range(indptr[i], indptr[i + 1]):
                total += data[k] * p[indices[k]]
            q[i] = total
            pq += p[i] * total
        alpha, after = rr / pq, 0.0
        for i in numba.prange(n):
            x[i] += alpha * p[i]
            r[i] -= alpha * q[i]
            after += r[i] * r[i]
        beta, rr = after / rr, after
        for i in numba.prange(n):
            p[i] = r[i] + beta * p[i]
    return x


@parallel
def diffuse(field, rate, steps):
    u, v = field.copy(), np.empty_like(field)
    nx, ny, nz = u.shape
    for _ in range(steps):
        for i in numba.prange(nx):
            for j in range(ny):
                for k in range(nz):
                    before = u[i - 1, j, k] + u[i, j - 1, k] + u[i, j, k - 1]
                    after = u[(i + 1) % nx, j, k] + u[i, (j + 1) % ny, k] + u[i, j, (k + 1) % nz]
                    v[i, j, k] = u[i, j, k] + rate * (before + after - 6 * u[i, j, k])
        u, v = v, u
    return u


@parallel
def median_filter(image, size):
    (height, width), out = image.shape, np.empty_like(image)
    for y in numba.prange(height):
        window = np.empty(size * size, image.dtype)
        for x in range(width):
            for dy in range(size):
                row = min(max(y + dy - size // 2, 0), height - 1)
                for dx in range(size):
                    window[dy * size + dx] = image[row, min(max(x + dx - size // 2, 0), width - 1)]
            out[y, x] = np.median(window)
    return out


@serial
def weights(position, found):
    first = math.ceil(position - WIDTH / 2)
    for k in range(WIDTH):
        z = (first + k - position) * (2 / WIDTH)
        found[k] = math.exp(BETA * (math.sqrt(max(1 - z * z, 0)) - 1))
    return first


@serial
def spread(points, values, grid):
    """`prange` has no atomic updates, so this one is sequential."""
    (rows, columns), down, across = grid.shape, np.empty(WIDTH), np.empty(WIDTH)
    for n in range(len(points)):
        top, left = weights(points[n, 0], down), weights(points[n, 1], across)
        for i in range(WIDTH):
            for j in range(WIDTH):
                grid[(top + i) % rows, (left + j) % columns] += values[n] * (down[i] * across[j])


def cases():
    """A name, a size, and two functions that give the same array: ours and numba's."""
    rng = np.random.default_rng(0)
    lattice = np.indices((27,) * 3).reshape(3, -1).T
    atoms = rng.permutation(1.08 * (lattice + rng.uniform(-0.1, 0.1, lattice.shape)))
    yield (
        "lennard_jones",
        "27³ particles",
        lambda: smallsci.lennard_jones(atoms, 27 * 1.08, 2.5)[0],
        lambda: lennard_jones(atoms, 27 * 1.08, 2.5)[0],
    )
    line = scipy.sparse.diags([-1.0, 2, -1], [-1, 0, 1], (64, 64))
    a = scipy.sparse.kronsum(scipy.sparse.kronsum(line, line), line, "csr")
    b = rng.random(64**3)
    yield (
        "conjugate_gradients",
        "64³ rows of 7, 20 steps",
        lambda: smallsci.conjugate_gradients(a, b, 0, 20)[0],
        lambda: conjugate_gradients(a.indptr, a.indices, a.data, b, 20),
    )
    field = rng.random((120, 120, 120))
    yield (
        "diffuse",
        "120³, 10 steps",
        lambda: smallsci.diffuse(field, 0.1, 10),
        lambda: diffuse(field, 0.1, 10),
    )
    image = rng.random((400, 500), np.float32)
    yield (
        "median_filter",
        "400 × 500, 5 × 5",
        lambda: smallsci.median_filter(image, 5),
        lambda: median_filter(image, 5),
    )
    points, values = rng.uniform(0, 256, (200_000, 2)), np.exp(1j * rng.uniform(0, 7, 200_000))

    def gridded(function):
        function(points, values, grid := np.zeros((256, 256), complex))
        return grid

    yield (
        "spread",
        "200,000 points on 256²",
        lambda: gridded(smallsci.spread),
        lambda: gridded(spread),
    )


def main():
    clock = time.thread_time if ONE_THREAD else time.perf_counter
    names = [word for word in sys.argv[1:] if not word.startswith("-")]
    print(
        "| Function | Size | gpubuild, ms | numba, ms | Speed over numba |\n|---|---|---|---|---|"
    )
    for name, size, *functions in cases():
        if names and name not in names:
            continue
        np.testing.assert_allclose(*(function() for function in functions), 1e-7, 1e-9)
        times = [], []
        for _ in range(ROUNDS):
            for function, seconds in zip(functions, times, strict=True):
                time.sleep(0.02)  # Lets the other's threads stop spinning.
                start = clock()
                function()
                seconds.append(clock() - start)
        ours, theirs = (1000 * min(seconds) for seconds in times)
        print(
            f"| `{name}` | {size} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.2f} |", flush=True
        )


if __name__ == "__main__":
    main()
