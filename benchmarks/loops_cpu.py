"""Times the f32 loops of `benchmarks.loops` on the CPU beside numba's `prange`, and SciPy for CSR.

    python -m benchmarks.loops_cpu [--one-thread] [NAME ...]

numba compiles the same source, with `prange` for the first index and f32 constants, and its results
check ours. Each time is the best of its rounds. `--one-thread` counts the processor's time, and so
also serves on a busy machine.
"""

import argparse
import ast
import inspect
import math
import os
import statistics
import time
from functools import cache, partial

import numba
import numpy as np
import scipy.sparse

from . import loop_kernels as ours

ROUNDS = 7
ROWS = (2048, 4096), (131072, 64), (2501, 3001)
COLUMNS = (8192, 1024), (256, 32768), (25003, 301)
IMAGES = (16, 128, 56, 56), (8, 64, 128, 128), (11, 301, 57, 41)
LINES = (1 << 23,), (1 << 18,), (7_000_001,)
RANDOM = np.random.default_rng(0)


class ForNumba(ast.NodeTransformer):
    """Each `forall` becomes a nest of ordinary loops, of which the outermost is a `prange`."""

    def __init__(self, is_parallel):
        self.is_parallel = is_parallel

    def visit_For(self, loop):
        if ast.unparse(loop.iter.func) != "gb.forall":
            return self.generic_visit(loop)
        first, self.is_parallel = "numba.prange" if self.is_parallel else "range", False
        names = [ast.unparse(name) for name in getattr(loop.target, "elts", [loop.target])]
        counts = [ast.unparse(count) for count in loop.iter.args]
        if len(counts) < len(names):
            counts = [f"{counts[0]}[{k}]" for k in range(len(names))]
        body = self.generic_visit(loop).body
        for k in reversed(range(len(names))):
            (loop,) = ast.parse(f"for {names[k]} in {'range' if k else first}({counts[k]}): 0").body
            loop.body, body = body, [loop]
        return loop

    def visit_Constant(self, node):
        is_float = isinstance(node.value, float)
        return ast.parse(f"np.float32({node.value})").body[0].value if is_float else node

    def visit_Attribute(self, node):
        texts = {"math.inf": "np.float32(np.inf)", "gb.rsqrt": "rsqrt"}
        text = texts.get(ast.unparse(node))
        return ast.parse(text).body[0].value if text else self.generic_visit(node)


@numba.njit(inline="always")
def rsqrt(x):
    return np.float32(1) / np.sqrt(np.float32(x))


@cache
def in_numba(kernel):
    """`prange` has no scans, so those run in order."""
    (definition,) = ast.parse(inspect.getsource(kernel.function)).body
    definition.decorator_list = []
    for parameter in definition.args.args:
        parameter.annotation = None
    is_parallel = kernel not in (ours.running_sum, ours.positives)
    scope = {"numba": numba, "np": np, "math": math, "rsqrt": rsqrt}
    exec(ast.unparse(ForNumba(is_parallel).visit(definition)), scope)
    return numba.njit(parallel=is_parallel)(scope[definition.name])


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def arrays(*axes):
    """Makes f32 arrays that have these axes of a shape."""
    return lambda *shape: [floats(*(shape[int(k)] for k in each)) for each in axes]


def sparse(rows, mean):
    lengths = RANDOM.integers(mean // 2, mean + mean // 2 + 1, rows)
    near = np.arange(rows).repeat(lengths)
    columns = (near + RANDOM.integers(-2000, 2000, len(near))) % rows
    indices = np.int32(np.r_[0, lengths.cumsum()]), np.int32(columns)
    return [*indices, floats(len(near)), floats(rows), floats(rows)]


def labelled(rows, n):
    return [floats(rows, n), RANDOM.integers(n, size=rows, dtype=np.int32), floats(1)]


# What makes each kernel's arguments, of which the last is its result; and the shapes.
CASES = {
    ours.softmax: (arrays("01", "01"), ROWS),
    ours.softmax_backward: (arrays("01", "01", "01"), ROWS),
    ours.rms_norm: (arrays("01", "1", "01"), ROWS),
    ours.layer_norm: (arrays("01", "1", "1", "01"), ROWS),
    ours.log_sum_exp: (arrays("01", "0"), ROWS),
    ours.cross_entropy: (labelled, ROWS),
    ours.row_argmax: (lambda n, m: [floats(n, m), np.zeros(n, np.int32)], ROWS),
    ours.cosine_similarity: (arrays("01", "01", "0"), ROWS),
    ours.matrix_vector: (arrays("01", "1", "0"), ROWS),
    ours.column_sums: (arrays("01", "1"), COLUMNS),
    ours.column_maxima: (arrays("01", "1"), COLUMNS),
    ours.column_variance: (arrays("01", "1"), COLUMNS),
    ours.middle_sums: (arrays("012", "02"), ((8, 1024, 1024), (512, 64, 256), (5, 5001, 301))),
    ours.nearest: (
        lambda n, m: [floats(n, 3), floats(m, 3), np.zeros(n, np.int32)],
        ((2048, 2048), (64, 65536), (5003, 1001)),
    ),
    ours.transpose: (arrays("01", "10"), ROWS),
    ours.channels_last: (arrays("012", "021"), ((8, 256, 3136), (64, 32, 4096), (7, 101, 10007))),
    ours.bias_gelu: (arrays("01", "1", "01"), ROWS),
    ours.running_sums: (arrays("01", "01"), ROWS),
    ours.running_sum: (arrays("0", "0"), LINES),
    ours.positives: (arrays("0", "0"), LINES),
    ours.channel_means: (arrays("0123", "1"), IMAGES),
    ours.instance_norm: (arrays("0123", "0123"), IMAGES),
    ours.swap_middle_axes: (arrays("0123", "0213"), IMAGES),
    ours.sparse_product: (sparse, ((1 << 20, 7), (1 << 17, 60), (300_001, 21))),
}


def seconds(calls, clock):
    times = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, own in zip(calls, times, strict=True):
            time.sleep(0.02 * (clock is time.perf_counter))  # The other's threads stop spinning.
            start = clock()
            call()
            own.append(clock() - start)
    return map(min, times)


def contenders(kernel, arguments):
    """The two calls, once they have given the same result."""
    expected = arguments[-1].copy()
    if kernel is ours.sparse_product:
        starts, columns, values, x, _ = arguments
        matrix = scipy.sparse.csr_array((values, columns, starts), (len(x), len(x)))
        theirs, expected = partial(matrix.dot, x), matrix @ x
    else:
        in_numba(kernel)(*arguments[:-1], expected)
        theirs = partial(in_numba(kernel), *arguments)
    kernel(*arguments)
    error = np.linalg.norm(np.float64(arguments[-1]) - expected) / np.linalg.norm(expected)
    assert error < 1e-3, f"{kernel} is wrong by {error}"
    return partial(kernel, *arguments), theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--one-thread", action="store_true")
    options, speeds = parser.parse_args(), []
    os.environ["GPUBUILD_DEVICE"] = "cpu"
    if options.one_thread:
        os.environ["GPUBUILD_NUM_THREADS"] = "1"
        numba.set_num_threads(1)
    clock = time.process_time if options.one_thread else time.perf_counter
    print(f"| Loop |{' Shape | ms | Speed |' * 3}\n{'|---' * 10}|")
    for kernel, (make, shapes) in CASES.items():
        if (name := kernel.function.__name__) in (options.names or [name]):
            cells = []
            for shape in shapes:
                mine, theirs = seconds(contenders(kernel, make(*shape)), clock)
                speeds.append(theirs / mine)
                cells += "×".join(map(str, shape)), f"{1000 * mine:.1f}", f"{speeds[-1]:.2f}"
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print(f"\nGeometric mean {statistics.geometric_mean(speeds):.2f}, lowest {min(speeds):.2f}")


if __name__ == "__main__":
    main()
