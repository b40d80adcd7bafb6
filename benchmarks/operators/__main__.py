"""Times the operators of samples/operators on an NVIDIA GPU, and checks every result.

pip install --no-build-isolation ./samples/operators
python -m benchmarks.operators [speed] [calls] [training] [start]
"""

import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial

import torch
import torch._functorch.config
from transformer_ops import torch as ours

from ..loops import microseconds
from . import reference, transformer


def random(*shape):
    return torch.randn(shape, dtype=torch.bfloat16, device="cuda", requires_grad=True)


def heads(batch, length, count, size):
    angles = 100 * torch.rand(length, size // 2, device="cuda")
    return random(batch, length, count, size), angles.cos(), angles.sin()


def labelled(rows, n):
    return random(rows, n), torch.randint(n, (rows,), device="cuda")


# Each has what makes its inputs, and the shapes.
CASES = {
    "rms_norm": (lambda rows, n: (random(rows, n), random(n)), [(16384, 4096), (32768, 1024)]),
    "rotary": (heads, [(4, 4096, 32, 128), (32, 1024, 16, 64)]),
    "swiglu": (lambda *shape: (random(*shape), random(*shape)), [(8192, 11008)]),
    "cross_entropy": (labelled, [(8192, 32000), (4096, 50257)]),
}


def passes(function, inputs):
    """Calls that make the forward pass and the backward pass."""
    output = function(*inputs)
    torch.manual_seed(1)
    leaves, gradient = [x for x in inputs if x.requires_grad], torch.randn_like(output)
    backward = partial(torch.autograd.grad, output, leaves, gradient, retain_graph=True)
    return lambda: [function(*inputs)], backward


def speed():
    """The GPU's time for each pass."""
    torch._functorch.config.donated_buffer = False  # So that a backward pass can be repeated.
    print("| Operator | Shape | Pass | µs | PyTorch | `torch.compile` | Speed over that |")
    print("|---|---|---|---|---|---|---|")
    for name, (make, shapes) in CASES.items():
        theirs = getattr(reference, name)
        functions = getattr(ours, name), theirs, torch.compile(theirs, dynamic=False)
        for shape in shapes:
            inputs = make(*shape)
            both = zip(*(passes(function, inputs) for function in functions), strict=True)
            for direction, calls in zip(("forward", "backward"), both, strict=True):
                with torch.no_grad():
                    for found, expected in zip(calls[0](), calls[1](), strict=True):
                        error = (found - expected).float().norm() / expected.float().norm()
                        assert error < 4e-3, f"{name} {direction} is wrong by {error}"
                calls[2]()
                times = [*microseconds(dict(enumerate(calls))).values()]
                cells = name, " × ".join(map(str, shape)), direction, *map(round, times)
                print("| " + " | ".join(map(str, cells)), f"| {times[2] / times[0]:.2f} |")


def calls():
    """The host's time for an eager call on small tensors."""
    from . import triton_peers

    x, w = random(4, 1024).detach(), random(1024).detach()
    print("| Call | µs | Triton under `triton_op` |\n|---|---|---|")
    for name, arguments in {"swiglu": (x, x), "rms_norm": (x, w)}.items():
        libraries = torch.ops.transformer_ops, torch.ops.peers
        pair = [partial(getattr(library, name).default, *arguments) for library in libraries]
        torch.testing.assert_close(pair[0](), getattr(triton_peers, name)(*arguments))
        rounds = [[timeit.timeit(call, number=1000) for call in pair] for _ in range(9)]
        times = (f"{1000 * statistics.median(each):.1f}" for each in zip(*rounds, strict=True))
        print(f"| {name} | {' | '.join(times)} |")


def training():
    """The transformer's loss at first and over its last ten steps."""
    losses = {whose: transformer.train(whose, 300) for whose in ("ours", "PyTorch")}
    last = {whose: statistics.mean(each[-10:]) for whose, each in losses.items()}
    for whose, each in losses.items():
        print(f"{whose}: the loss falls from {each[0]:.4f} to {last[whose]:.4f}")
    assert math.isclose(*last.values(), rel_tol=0.02) and last["ours"] < losses["ours"][0] / 2


def start():
    """From a new process to the end of the transformer's first step, with empty caches."""
    for whose in ("ours", "PyTorch", "compiled"):
        with tempfile.TemporaryDirectory() as cache:
            names = "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "GPUBUILD_CACHE"
            environment = os.environ | dict.fromkeys(names, cache) | {"GPUBUILD_JIT": "0"}
            command, began = [sys.executable, "-m", transformer.__name__, whose], time.time()
            with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
                loss, seconds = float(process.stdout.readline()), time.time() - began
        print(f"{whose}: {seconds:.1f} s to a first loss of {loss:.4f}")


if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    parts = {part.__name__: part for part in (speed, calls, training, start)}
    for name in sys.argv[1:] or parts:
        print()
        parts[name]()
