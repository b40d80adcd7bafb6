"""Times plain loops on an NVIDIA GPU beside PyTorch and `torch.compile`, and checks every result.

    python -m benchmarks.loops [--seconds N] [NAME ...]

Worker processes compile side by side, and then take turns on the GPU. With `--seconds` they start
no case after that time, and take every loop's first shape first.
"""

import argparse
import multiprocessing
import os
import statistics
import sys
import time
import traceback
from functools import partial

import torch
from torch.nn import functional

from . import loop_kernels as ours

ROUNDS = 15
HALF, BF16 = torch.float16, torch.bfloat16
ROWS = (8192, 4096), (524288, 64), (5001, 3001)
LONG_ROWS = (8192, 4096), (512, 128256), (24, 1000003)
COLUMNS = (65536, 1024), (1024, 65536), (100003, 301)
SQUARES = (8192, 8192), (64, 1 << 20), (5001, 3001)
LINES = (1 << 26,), (1 << 23,), (30_000_001,)
IMAGES = (64, 256, 56, 56), (32, 64, 128, 128), (33, 301, 57, 41)


def random(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, device="cuda")


def matrices(count, vectors=0, dtype=torch.float32):
    """Makes so many matrices, and then vectors as long as their rows."""
    return lambda *shape: [
        *(random(*shape, dtype=dtype) for _ in range(count)),
        *(random(shape[-1], dtype=dtype) for _ in range(vectors)),
    ]


def sparse(rows, kind):
    """A CSR matrix whose rows have so many elements, or lengths by a power law; and a vector."""
    if kind == "power law":
        lengths = (3 * torch.rand(rows, device="cuda") ** -0.7).clamp(max=50_000).int()
    else:
        lengths = torch.randint(kind // 2, kind + kind // 2 + 1, (rows,), device="cuda")
    starts = functional.pad(lengths.cumsum(0), (1, 0)).int()
    count = int(starts[-1])
    near = torch.arange(rows, device="cuda").repeat_interleave(lengths.long())
    columns = ((near + torch.randint(-2000, 2000, (count,), device="cuda")) % rows).int()
    return [starts, columns, random(count), random(rows)]


def sparse_product(starts, columns, values, x):
    return torch.sparse_csr_tensor(starts, columns, values, (len(x), len(x))) @ x


def rms_norm(x, w):
    return functional.rms_norm(x, w.shape, w, 1e-6)


def nearest(points, others):
    return ((points[:, None] - others) ** 2).sum(2).argmin(1)


def labelled(rows, n):
    return [random(rows, n), torch.randint(n, (rows,), device="cuda", dtype=torch.int32)]


# Each has our kernel, PyTorch's function, what makes the inputs, and the shapes.
CASES = {
    "softmax": (ours.softmax, lambda x: x.softmax(1), matrices(1), ROWS),
    "softmax, f16": (ours.softmax, lambda x: x.softmax(1), matrices(1, 0, HALF), ROWS),
    "softmax backward": (
        ours.softmax_backward,
        lambda y, dy: torch._softmax_backward_data(dy, y, 1, y.dtype),
        matrices(2),
        ROWS,
    ),
    "RMS norm": (ours.rms_norm, rms_norm, matrices(1, 1), ROWS),
    "RMS norm, f16": (ours.rms_norm, rms_norm, matrices(1, 1, HALF), ROWS),
    "layer norm": (
        ours.layer_norm,
        lambda x, w, b: functional.layer_norm(x, w.shape, w, b),
        matrices(1, 2),
        ROWS,
    ),
    "log-sum-exp": (ours.log_sum_exp, lambda x: x.logsumexp(1), matrices(1), LONG_ROWS),
    "cross-entropy": (
        ours.cross_entropy,
        lambda x, labels: functional.cross_entropy(x, labels.long())[None],
        labelled,
        ((8192, 4096), (524288, 64), (1024, 50257)),
    ),
    "row argmax": (ours.row_argmax, lambda x: x.argmax(1), matrices(1), LONG_ROWS),
    "cosine similarity": (ours.cosine_similarity, functional.cosine_similarity, matrices(2), ROWS),
    "matrix-vector": (ours.matrix_vector, torch.mv, matrices(1, 1), SQUARES),
    "matrix-vector, f16": (ours.matrix_vector, torch.mv, matrices(1, 1, HALF), SQUARES),
    "column sums": (ours.column_sums, lambda x: x.sum(0), matrices(1), COLUMNS),
    "column maxima": (ours.column_maxima, lambda x: x.amax(0), matrices(1), COLUMNS),
    "column variance": (ours.column_variance, lambda x: x.var(0, False), matrices(1), COLUMNS),
    "sums along a middle axis": (
        ours.middle_sums,
        lambda x: x.sum(1),
        matrices(1),
        ((64, 1024, 1024), (4096, 64, 256), (33, 5001, 301)),
    ),
    "nearest neighbour": (
        ours.nearest,
        nearest,
        lambda n, m: [random(n, 3), random(m, 3)],
        ((16384, 16384), (256, 1 << 20), (100003, 1001)),
    ),
    "transpose": (ours.transpose, lambda x: x.T.contiguous(), matrices(1), SQUARES),
    "transpose, f16": (ours.transpose, lambda x: x.T.contiguous(), matrices(1, 0, HALF), SQUARES),
    "channels last": (
        ours.channels_last,
        lambda x: x.transpose(1, 2).contiguous(),
        matrices(1),
        ((64, 256, 3136), (256, 32, 4096), (33, 101, 10007)),
    ),
    "bias and GELU, f16": (
        ours.bias_gelu,
        lambda x, b: functional.gelu(x + b),
        matrices(1, 1, HALF),
        ROWS,
    ),
    "RMS norm, bf16 rows": (ours.rms_norm_of_rows, rms_norm, matrices(1, 1, BF16), ROWS),
    "softmax, bf16 rows": (
        ours.softmax_of_rows,
        lambda x: x.softmax(1),
        matrices(1, 0, BF16),
        ROWS,
    ),
    "SwiGLU, bf16": (ours.swiglu, lambda a, b: functional.silu(a) * b, matrices(2, 0, BF16), ROWS),
    "running sums of rows": (ours.running_sums, lambda x: x.cumsum(1), matrices(1), ROWS),
    "running sum": (ours.running_sum, lambda x: x.cumsum(0), matrices(1), LINES),
    "compaction": (ours.positives, lambda x: x[x > 0], matrices(1), LINES),
    "channel means": (ours.channel_means, lambda x: x.mean((0, 2, 3)), matrices(1), IMAGES),
    "instance norm": (ours.instance_norm, functional.instance_norm, matrices(1), IMAGES),
    "swap of middle axes": (
        ours.swap_middle_axes,
        lambda x: x.transpose(1, 2).contiguous(),
        matrices(1),
        ((8, 2048, 32, 128), (64, 512, 12, 64), (33, 301, 57, 41)),
    ),
    "CSR product": (
        ours.sparse_product,
        sparse_product,
        sparse,
        ((1 << 22, 7), (1 << 19, 60), (1 << 21, "power law")),
    ),
}


def contenders(name, shape):
    """Calls by contender, once ours has given PyTorch's result."""
    kernel, function, make, _ = CASES[name]
    torch.manual_seed(0)
    inputs = make(*shape)
    expected = function(*(x.double() if x.is_floating_point() else x for x in inputs))
    dtype = next(x.dtype for x in inputs if x.is_floating_point())
    out = torch.zeros_like(expected, dtype=dtype if expected.is_floating_point() else torch.int32)
    kernel(*inputs, out)
    if out.is_floating_point():
        error = float((out - expected).norm() / expected.norm())
    else:  # Rounding may choose between two nearly equal candidates.
        error = float((out != expected).float().mean()) / 100
    assert error < {HALF: 2e-3, BF16: 1e-2}.get(dtype, 1e-5), f"wrong by {error}"
    calls = {"ours": partial(kernel, *inputs, out)}
    if function is sparse_product:
        matrix = torch.sparse_csr_tensor(*inputs[:3], (len(out), len(out)))
        return calls | {"PyTorch": partial(torch.mv, matrix, inputs[3])}
    compiled = torch.compile(function, dynamic=False)
    compiled(*inputs)
    return calls | {"PyTorch": partial(function, *inputs), "compiled": partial(compiled, *inputs)}


def microseconds(calls):
    """Median times. A copy keeps the GPU busy while each call is queued, and empties its cache."""
    source, target = torch.empty((2, 1 << 27), device="cuda")
    marks = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            start, end = (torch.cuda.Event(enable_timing=True) for _ in "se")
            target.copy_(source)
            source.sum()  # Leaves no line in the cache that the call would have to write back.
            start.record()
            call()
            end.record()
            marks[name].append((start, end))
    torch.cuda.synchronize()
    return {k: 1000 * statistics.median(a.elapsed_time(b) for a, b in v) for k, v in marks.items()}


def work(names, deadline, ready, gpu, results):
    torch._dynamo.config.recompile_limit = 64
    prepared = {}
    for number in (0, 2, 1):
        for name in (name for name in names if time.time() < deadline):
            shape = CASES[name][3][number]
            try:
                prepared[name, shape] = contenders(name, shape)
            except Exception:
                print(name, shape, traceback.format_exc(-2), file=sys.stderr)
            torch.cuda.empty_cache()
    ready.wait()
    with gpu:
        results.update({key: microseconds(calls) for key, calls in prepared.items()})
        torch.cuda.empty_cache()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seconds", type=float, default=float("inf"))
    options = parser.parse_args()
    names = [name for name in CASES if name.startswith(tuple(options.names) or "")]
    count = min(len(names), len(os.sched_getaffinity(0)) * 15 // 16 or 1)
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager:
        deadline, results = time.time() + options.seconds, manager.dict()
        shared = deadline, context.Barrier(count), context.Lock(), results
        workers = [
            context.Process(target=work, args=(names[k::count], *shared)) for k in range(count)
        ]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        times = dict(results)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| Loop | Shape | µs | PyTorch | `torch.compile` | Speed |\n|---|---|---|---|---|---|")
    speeds, cases = [], [(name, shape) for name in names for shape in CASES[name][3]]
    for name, shape in cases:
        if row := times.get((name, shape)):
            speeds.append(min(row["PyTorch"], row.get("compiled", row["PyTorch"])) / row["ours"])
            cells = [f"{row[k]:.0f}" if k in row else "" for k in ("ours", "PyTorch", "compiled")]
            size = " × ".join(map(str, shape))
            print(f"| {name} | {size} | {' | '.join(cells)} | {speeds[-1]:.2f} |")
    print(f"\nGeometric mean {statistics.geometric_mean(speeds):.2f}, lowest {min(speeds):.2f}")
    return len(speeds) < len(cases)


if __name__ == "__main__":
    sys.exit(main())
