"""Shipped Triton kernels beside Triton's own launches, and NVRTC's kernels beside nvcc's.

    pip install --no-build-isolation --no-deps --target site benchmarks/nvidia_only
    python benchmarks/precompiled.py site

The first line needs gpubuild[triton,nvrtc] and no GPU. The second needs a GPU, PyTorch, Triton,
CuPy and nvcc. Each side of the Triton comparison has a process, and the shipped side's cannot
import Triton. They take turns, so that a change of clock speed meets both.
"""

import hashlib
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS, LAUNCHES = 15, 10


def cases(torch, k, pick):
    """For each kernel, a function that launches it and the tensor that it writes."""
    torch.manual_seed(0)

    def normal(*shape, dtype=torch.float16):
        return torch.randn(*shape, device="cuda", dtype=dtype)

    def axpy(n, dtype=torch.float32):
        x, y, out = (normal(n, dtype=dtype) for _ in range(3))
        kernel, grid = pick(k.axpy), (-(-n // 1024),)
        return lambda: kernel[grid](x, y, out, 0.3, n, BLOCK=1024), out

    def softmax():
        x, out = normal(2, 8192, 4096, dtype=torch.float32)
        return lambda: pick(k.softmax)[(8192,)](x, out, 4096, 4096, num_warps=8), out

    def layer_norm():
        (x, out), (gain, bias) = normal(2, 16384, 4096), normal(2, 4096)
        launch = pick(k.layer_norm)[(16384,)]
        return lambda: launch(x, gain, bias, out, 4096, 1e-5, BLOCK=4096, num_warps=8), out

    def matmul(m, n, transposed=False):
        a, b, c = normal(m, n), normal(n, n), normal(m, n)
        b, kernel = b.T if transposed else b, pick(k.matmul)
        sizes = m, n, n, *a.stride(), *b.stride(), *c.stride()
        return lambda: kernel[lambda at: (-(-m // at["BM"]), n // at["BN"])](a, b, c, *sizes), c

    def attention():
        tensors, launch = list(normal(4, 32, 4096, 64)), pick(k.attention)[64, 32]
        sizes, constants = (4096, 4096 * 64, 64, 1), {"D": 64, "BM": 64, "BN": 64, "CAUSAL": True}
        return lambda: launch(*tensors, 0.125, *sizes, **constants), tensors[3]

    large = {
        "element-wise": axpy(1 << 26),
        "softmax": softmax(),
        "layer norm": layer_norm(),
        "autotuned product": matmul(4096, 4096),
        "attention": attention(),
        "product, 4,001 rows": matmul(4001, 4096),
        "product, transposed": matmul(4096, 4096, transposed=True),
    }
    small = {
        "element-wise": axpy(1024),
        "element-wise, bf16": axpy(1024, torch.bfloat16),
        "autotuned product": matmul(128, 128),
    }
    return large, small


def serve(site, is_shipped, connection):
    """One side. It answers each request with a number, or with a result's digest."""
    scratch = tempfile.TemporaryDirectory()
    os.environ["TRITON_CACHE_DIR"] = os.environ["GPUBUILD_CACHE"] = scratch.name
    sys.path.insert(0, site)
    if is_shipped:
        sys.modules["triton"] = None
    import torch

    torch.randn(1, device="cuda").item()
    connection.send(None)
    connection.recv()
    started = time.perf_counter()
    from nvidia_only import kernels

    imported = time.perf_counter() - started
    large, small = cases(torch, kernels, lambda kernel: kernel if is_shipped else kernel.fn)
    connection.send((imported, list(large), list(small)))
    for request, name in iter(connection.recv, None):
        launch, out = (small if request == "launch" else large)[name]
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda.synchronize()
        started = time.perf_counter()
        if request == "first":
            launch()
            torch.cuda.synchronize()
            seconds = time.perf_counter() - started
            answer = seconds, hashlib.sha256(out.cpu().numpy()).digest()
        elif request == "launch":
            for _ in range(500):
                launch()
            answer = (time.perf_counter() - started) / 500
        else:
            launch()  # It keeps the GPU busy while the timed ones are queued.
            start.record()
            for _ in range(LAUNCHES):
                launch()
            end.record()
            end.synchronize()
            answer = start.elapsed_time(end) / 1e3 / LAUNCHES
        connection.send(answer)


def in_turns(sides):
    """The median of what each function gives. Which goes first alternates."""
    found = [[], []]
    for number in range(2 * ROUNDS):
        for side in (number % 2, 1 - number % 2):
            found[side].append(sides[side]())
    return [statistics.median(each) for each in found]


def row(name, ours, theirs, note=""):
    print(f"{name:24} {ours * 1e6:11.1f} {theirs * 1e6:11.1f} {ours / theirs:7.3f}  {note}")


def heading(title, peer):
    print(f"\n{title:24} {'shipped, µs':>11} {peer:>11} {'ratio':>7}")


def beside_triton(site):
    context, sides = multiprocessing.get_context("spawn"), []
    for is_shipped in (True, False):
        ours, theirs = context.Pipe()
        context.Process(target=serve, args=(site, is_shipped, theirs), daemon=True).start()
        theirs.close()
        sides.append(ours)

    def ask(side, *request):
        side.send(request)
        return side.recv()

    def medians(*request):
        return in_turns([lambda side=side: ask(side, *request) for side in sides])

    for side in sides:
        side.recv()
    (ours, large, small), (theirs, _, _) = (ask(side) for side in sides)
    heading("First result, cold cache", "Triton")
    row("importing the module", ours, theirs)
    for name in large:
        (mine, digest), (other, expected) = (ask(side, "first", name) for side in sides)
        row(name, mine, other, "the same bits" if digest == expected else "OTHER BITS")
        ours, theirs = ours + mine, theirs + other
    row("all of those", ours, theirs)
    for title, request, names in (("Kernel time", "kernel", large), ("Launch", "launch", small)):
        heading(title, "Triton")
        for name in names:
            row(name, *medians(request, name))
    for side in sides:
        side.send(None)


def beside_nvcc(site):
    import cupy

    import gpubuild as gb

    package, n, count = Path(site, "nvidia_only"), 4096, 1 << 24
    with tempfile.TemporaryDirectory() as folder:
        source = Path(__file__).with_name("nvidia_only") / "src/nvidia_only/library.cu"
        target = f"-arch=sm_{cupy.cuda.Device().compute_capability}"
        subprocess.run(["nvcc", "-O3", target, "-cubin", source, "-o", f"{folder}/k"], check=True)
        module = cupy.RawModule(path=f"{folder}/k")
        functions = {name: module.get_function(name) for name in ("wmma_product", "block_sort")}
    a, b = cupy.random.randn(2, n, n).astype("f2")
    keys = cupy.random.randint(0, 2**31 - 1, count, "i4")
    launches = {
        "wmma_product": ((n // 64, n // 64), [a, b], cupy.zeros((n, n), "f4"), [cupy.int32(n)]),
        "block_sort": ((count // 1024,), [keys], cupy.zeros(count, "i4"), []),
    }

    def timed(launch):
        start, end = cupy.cuda.Event(), cupy.cuda.Event()
        launch()
        start.record()
        for _ in range(LAUNCHES):
            launch()
        end.record()
        end.synchronize()
        return cupy.cuda.get_elapsed_time(start, end) / 1e3 / LAUNCHES

    def compare(name, grid, inputs, out, sizes):
        kernel, expected = gb.load(package)[name], out.copy()
        seconds = in_turns(
            [
                lambda: timed(lambda: kernel[grid, 128](*inputs, out, *sizes)),
                lambda: timed(lambda: functions[name](grid, (128,), (*inputs, expected, *sizes))),
            ]
        )
        row(name, *seconds, "the same bits" if (out == expected).all() else "OTHER BITS")

    heading("Kernel time", "nvcc")
    for name, launch in launches.items():
        compare(name, *launch)


if __name__ == "__main__":
    try:
        beside_triton(os.path.abspath(sys.argv[1]))
    finally:
        beside_nvcc(os.path.abspath(sys.argv[1]))
