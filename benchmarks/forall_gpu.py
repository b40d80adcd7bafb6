"""Times forall loops on an NVIDIA GPU beside CuPy, PyTorch and the suite's CUDA C++ kernels.

    python -m benchmarks.forall_gpu

It needs nvcc, CuPy and PyTorch. docs/forall.md has the figures.
"""

import statistics
from functools import partial
from types import SimpleNamespace

import cupy
import numpy as np
import torch

import gpubuild as gb

from . import forall_kernels as ours
from .gpu_kernels import nvcc_launch

N = 2**27
ROUNDS = 21


def milliseconds(gpu, contenders, busy):
    """Median times, from before a call is made to after it has returned and its work is done.

    The GPU is kept `busy` while the call starts, as it is in a program that is limited by it.
    """
    marks = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, call in contenders.items():
            busy()
            start = gpu.event()
            call()
            marks[name].append((start, gpu.event()))
    return {
        name: 1000 * statistics.median(end.seconds_since(start) for start, end in pairs)
        for name, pairs in marks.items()
    }


def views(gpu, values):
    """The same memory as an array of ours, of CuPy's and of PyTorch's."""
    mine = gpu.empty(values.shape, values.dtype)
    theirs = cupy.asarray(mine)
    theirs[...] = values
    return mine, theirs, torch.from_dlpack(theirs)


def fetched(function, *arrays):
    return function(*arrays).item()


def cases(gpu):
    """A name, the bytes that it must move, and its contenders, once ours has been checked."""
    rng = cupy.random.default_rng(0)
    (x, cx, tx), (y, cy, ty) = (views(gpu, rng.random(N, np.float32) + 0.5) for _ in "xy")

    def check(found, expected):
        assert cupy.allclose(cupy.asarray(found), cupy.asarray(expected), 1e-5, 0)

    def baseline(name, grid, block, *arguments):
        return nvcc_launch(gpu, name, SimpleNamespace(grid=grid, block=block), arguments)

    expected = 2 * cx + cy
    ours.saxpy(2, x, y)
    check(cy, expected)
    yield "saxpy", 12 * N, partial(ours.saxpy, 2, x, y), {"PyTorch": lambda: ty.add_(tx, alpha=2)}

    # Ours give their results to Python, so the others' are fetched too.
    for name, kernel, arrays, exact in (
        ("sum", ours.total, 1, cx.sum(dtype=float)),
        ("dot", ours.dot, 2, (cx * cy).sum(dtype=float)),
        ("max", ours.largest, 1, cx.max()),
        ("argmax", ours.position_of_largest, 1, cx.argmax()),
    ):
        call = partial(kernel, *(x, y)[:arrays])
        check(call(), exact)
        peers = {
            label: partial(fetched, getattr(library, name), *given[:arrays])
            for label, library, given in (("CuPy", cupy, (cx, cy)), ("PyTorch", torch, (tx, ty)))
        }
        yield name, 4 * N * arrays, call, peers

    data, bytes_, _ = views(gpu, rng.integers(0, 256, 2 * N, np.uint8))
    counts = gpu.zeros(256, np.int32)
    ours.histogram(data, counts)
    check(counts, cupy.bincount(bytes_))
    peer = baseline("histogram", (1056, 1, 1), (256, 1, 1), data, counts, 2 * N)
    yield "histogram", 2 * N, partial(ours.histogram, data, counts), {"nvcc": peer}

    n = 8192
    (u, cu, _), out = views(gpu, cx[: n * n].reshape(n, n)), gpu.zeros((n, n), np.float32)
    ours.stencil(u, out)
    check(out, cupy.pad(0.25 * (cu[1:-1, :-2] + cu[1:-1, 2:] + cu[:-2, 1:-1] + cu[2:, 1:-1]), 1))
    peer = baseline("jacobi", (n // 16, n // 16, 1), (16, 16, 1), u, out, n)
    yield "stencil", 8 * n * n, partial(ours.stencil, u, out), {"nvcc": peer}

    for n in (2048, 2001):
        (a, ca, _), (b, cb, _) = (views(gpu, rng.random((n, n)) + 0.5) for _ in "ab")
        c, blocks = gpu.zeros((n, n), np.float64), -(-n // 16)
        ours.product(a, b, c)
        check(c, ca @ cb)
        peer = baseline("matmul", (blocks, blocks, 1), (16, 16, 1), a, b, c, n)
        yield f"product, n = {n}", 0, partial(ours.product, a, b, c), {"nvcc": peer}


def main():
    gpu = gb.device("cuda")
    source, target = cupy.random.default_rng(1).random((2, N), np.float32)
    copy = partial(cupy.copyto, target, source)
    bandwidth = 8 * N / milliseconds(gpu, {"copy": copy}, copy)["copy"]
    print(f"{gpu.description}; a copy moves {bandwidth / 1e9:.2f} TB/s\n")
    print("| Loop | ms | Share of the copy's bandwidth | Speed over |\n|---|---|---|---|")
    for name, size, call, peers in cases(gpu):
        times = milliseconds(gpu, {"ours": call, **peers}, copy)
        share = f"{size / times['ours'] / bandwidth:.0%}" if size else ""
        speeds = ", ".join(f"{peer} {times[peer] / times['ours']:.2f}" for peer in peers)
        print(f"| {name} | {times['ours']:.3f} | {share} | {speeds} |", flush=True)


if __name__ == "__main__":
    main()
