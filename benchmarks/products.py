"""Times matrix products, written as plain loops, on an NVIDIA GPU beside cuBLAS, and checks them.

python -m benchmarks.products [f16 | bf16 | f32 | f64 ...]
"""

import sys
from functools import partial

import torch

import gpubuild as gb

from .loops import microseconds

TYPES = {
    "f16": (gb.f16, torch.float16, 1e-3),
    "bf16": (gb.bf16, torch.bfloat16, 1e-2),
    "f32": (gb.f32, torch.float32, 1e-5),
    "f64": (gb.f64, torch.float64, 1e-13),
}
"""Ours, PyTorch's, and the error that passes. TF32 would fail that of f32."""
SHAPES = (4096, 4096, 4096), (1024, 1024, 1024), (16384, 3072, 768), (4001, 3001, 2001)


def functions(scalar):
    real = gb.f64 if scalar is gb.f64 else gb.f32
    matrix = gb.Array2D[scalar]

    def product(a: matrix, b: matrix, c: matrix) -> None:
        for i, j in gb.forall(c.shape):
            total = real(0)
            for k in gb.forall(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total

    def linear_relu(x: matrix, w: matrix, bias: gb.Array[scalar], y: matrix) -> None:
        for i, j in gb.forall(y.shape):
            total = real(0)
            for k in gb.forall(x.shape[1]):
                total += x[i, k] * w[j, k]
            y[i, j] = max(total + bias[j], 0)

    return product, linear_relu


def fused_linear(x, w, bias):
    return torch._addmm_activation(bias, x, w.T)


def compare(kernel, function, shapes, dtype, tolerance):
    """Our time and cuBLAS's, once ours has given the right result."""
    inputs = [torch.randn(shape, dtype=dtype, device="cuda") for shape in shapes]
    expected = function(*(x.double() for x in inputs))
    out = torch.full_like(expected, torch.nan, dtype=dtype)
    kernel(*inputs, out)
    error = float((out - expected).norm() / expected.norm())
    assert error < tolerance, f"wrong by {error}"
    calls = {"ours": partial(kernel, *inputs, out), "cuBLAS": partial(function, *inputs)}
    calls["cuBLAS"]()
    return microseconds(calls).values()


def main():
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| Loop | M × N × K | µs | TFLOP/s | cuBLAS | Speed |\n|---|---|---|---|---|---|")
    for name in sys.argv[1:] or TYPES:
        scalar, dtype, tolerance = TYPES[name]
        product, linear_relu = map(gb.kernel, functions(scalar))
        for m, n, k in SHAPES:
            for title, *case in (
                ("product", product, torch.mm, [(m, k), (k, n)]),
                ("linear layer with ReLU", linear_relu, fused_linear, [(m, k), (n, k), (n,)]),
            ):
                ours, theirs = compare(*case, dtype, tolerance)
                rates = " | ".join(f"{2e-6 * m * n * k / time:.1f}" for time in (ours, theirs))
                size = f"{m} × {n} × {k}"
                print(f"| {title}, {name} | {size} | {ours:.0f} | {rates} | {theirs / ours:.2f} |")


if __name__ == "__main__":
    main()
