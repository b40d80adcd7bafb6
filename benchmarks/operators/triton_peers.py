"""Two of the operators in Triton, under `torch.library.triton_op`, for the cost of a call."""

import torch
import triton
import triton.language as tl
from torch.library import triton_op, wrap_triton


@triton.jit
def swiglu_kernel(gate, up, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    g = tl.load(gate + i, i < n).to(tl.float32)
    tl.store(y + i, g * tl.sigmoid(g) * tl.load(up + i, i < n), i < n)


@triton.jit
def rms_norm_kernel(x, w, y, scale, n, eps, BLOCK: tl.constexpr):
    i, j = tl.program_id(0), tl.arange(0, BLOCK)
    row = tl.load(x + i * n + j, j < n, 0).to(tl.float32)
    factor = tl.rsqrt(tl.sum(row * row) / n + eps)
    tl.store(scale + i, factor)
    tl.store(y + i * n + j, row * factor * tl.load(w + j, j < n), j < n)


@triton_op("peers::swiglu", mutates_args=())
def swiglu(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    y, n = torch.empty_like(gate), gate.numel()
    wrap_triton(swiglu_kernel)[((n + 1023) // 1024,)](gate, up, y, n, 1024)
    return y


@triton_op("peers::rms_norm", mutates_args=())
def rms_norm(
    x: torch.Tensor, w: torch.Tensor, eps: float = 1e-6
) -> tuple[torch.Tensor, torch.Tensor]:
    rows, n = x.shape
    y, scale = torch.empty_like(x), x.new_empty(rows, dtype=torch.float32)
    wrap_triton(rms_norm_kernel)[(rows,)](x, w, y, scale, n, eps, 1 << (n - 1).bit_length())
    return y, scale
