"""Times forall loops on an NVIDIA GPU beside CuPy, PyTorch and the suite's CUDA C++ kernels.

    python -m benchmarks.forall_gpu

It needs nvcc, CuPy and PyTorch. docs/forall.md has the figures.
"""

import itertools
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
ROUNDS = 51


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


def views(gpu, tensor):
    """An array of ours with a tensor's values, and the same memory as CuPy's and as PyTorch's."""
    mine = gpu.empty(tuple(tensor.shape), str(tensor.dtype).removeprefix("torch."))
    return mine, cupy.asarray(mine), torch.from_dlpack(cupy.asarray(mine)).copy_(tensor)


def random(*shape, dtype=torch.float32):
    return torch.rand(shape, dtype=dtype, device="cuda") + 0.5


def check(found, expected):
    found = torch.as_tensor(found, device="cuda")
    assert torch.allclose(found.double(), expected.double(), 1e-5, 0), (found, expected)


def fetched(function, *arrays):
    return function(*arrays).item()


def baseline(gpu, name, grid, block, *arguments):
    shape = SimpleNamespace(grid=grid, block=block, sizes=())
    return {"nvcc": nvcc_launch(gpu, name, shape, arguments)}


def streams(gpu):
    """A name, the bytes that it must move, our call, and its peers, once ours has been checked."""
    (x, cx, tx), (y, cy, ty) = views(gpu, random(N)), views(gpu, random(N))
    out = gpu.zeros(1, np.float32)
    for name, kernel, count, exact in (
        ("sum", "total", 1, tx.double().sum()),
        ("dot", "dot", 2, (tx.double() * ty).sum()),
        ("max", "largest", 1, tx.max()),
        ("argmax", "position_of_largest", 1, tx.argmax()),
    ):
        libraries = ("CuPy", cupy, (cx, cy)[:count]), ("PyTorch", torch, (tx, ty)[:count])
        peers = {label: partial(getattr(lib, name), *arrays) for label, lib, arrays in libraries}
        storing = partial(getattr(ours, f"{kernel}_into"), *(x, y)[:count], out)
        returning = partial(getattr(ours, kernel), *(x, y)[:count])
        storing()
        check(out.to_numpy()[0].item(), exact)
        check(returning().item(), exact)
        yield name, 4 * N * count, storing, peers
        yield f"{name}, returned", 0, returning, {k: partial(fetched, f) for k, f in peers.items()}

    expected = 2 * tx + ty
    ours.saxpy(2, x, y)
    check(ty, expected)
    yield "saxpy", 12 * N, partial(ours.saxpy, 2, x, y), {"PyTorch": lambda: ty.add_(tx, alpha=2)}


def baselines(gpu):
    for n in (2048, 2001):
        (a, _, ta), (b, _, tb), (c, _, tc) = (
            views(gpu, random(n, n, dtype=torch.float64)) for _ in "abc"
        )
        ours.product(a, b, c)
        check(tc, ta @ tb)
        peer = baseline(gpu, "matmul", (-(-n // 16), -(-n // 16), 1), (16, 16, 1), a, b, c, n)
        yield f"product, n = {n}", 0, partial(ours.product, a, b, c), peer

    for n in (8192, 8191):
        (a, _, ta), (x, _, tx), (y, _, ty) = (views(gpu, random(*s)) for s in ((n, n), [n], [n]))
        ours.matvec(a, x, y)
        check(ty, ta.double() @ tx.double())
        peer = {"PyTorch": partial(torch.mv, ta, tx)}
        yield f"matrix-vector product, n = {n}", 4 * n * n, partial(ours.matvec, a, x, y), peer

    for shape in ((8192, 8192), (1024, 65536)):
        a, _, ta = views(gpu, random(*shape))
        for name, kernel, axis in (("row", ours.row_sums, 1), ("column", ours.column_sums, 0)):
            y = gpu.zeros(shape[1 - axis], np.float32)
            kernel(a, y)
            check(y.to_numpy(), ta.double().sum(axis))
            peer = {"PyTorch": partial(ta.sum, axis)}
            yield f"{name} sums, {shape[0]} x {shape[1]}", ta.nbytes, partial(kernel, a, y), peer

    n = 8192
    (u, _, tu), (out, _, smooth) = views(gpu, random(n, n)), views(gpu, random(n, n))
    ours.stencil(u, out)
    check(smooth[1:-1, 1:-1], 0.25 * (tu[1:-1, :-2] + tu[1:-1, 2:] + tu[:-2, 1:-1] + tu[2:, 1:-1]))
    peer = baseline(gpu, "jacobi", (n // 16, n // 16, 1), (16, 16, 1), u, out, n)
    yield "stencil", 8 * n * n, partial(ours.stencil, u, out), peer

    data, _, values = views(gpu, torch.randint(256, (2 * N,), dtype=torch.uint8, device="cuda"))
    counts = gpu.zeros(256, np.int32)
    ours.histogram(data, counts)
    assert np.array_equal(counts.to_numpy(), torch.bincount(values).cpu().numpy())
    peer = baseline(gpu, "histogram", (1056, 1, 1), (256, 1, 1), data, counts, 2 * N)
    yield "histogram", 2 * N, partial(ours.histogram, data, counts), peer


def main():
    gpu = gb.device("cuda")
    copy = partial(random(N).copy_, random(N))
    bandwidth = 8 * N / milliseconds(gpu, {"copy": copy}, copy)["copy"]
    print(f"{gpu.description}; a copy moves {bandwidth / 1e9:.2f} TB/s\n")
    print("| Loop | ms | Share of the copy's bandwidth | Speed over |\n|---|---|---|---|")
    for name, size, call, peers in itertools.chain(baselines(gpu), streams(gpu)):
        times = milliseconds(gpu, {"ours": call, **peers}, copy)
        share = f"{size / times['ours'] / bandwidth:.0%}" if size else ""
        speeds = ", ".join(f"{peer} {times[peer] / times['ours']:.2f}" for peer in peers)
        print(f"| {name} | {times['ours']:.3f} | {share} | {speeds} |", flush=True)


if __name__ == "__main__":
    main()
