"""Two of the suite's kernels in Triton, where one program handles a whole tile."""

import triton
import triton.language as tl


@triton.jit
def saxpy(a, x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = i < n
    tl.store(y + i, a * tl.load(x + i, mask=inside) + tl.load(y + i, mask=inside), mask=inside)


@triton.jit
def softmax(x, y, width, BLOCK: tl.constexpr):
    k = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + k
    row = tl.load(x + at, mask=k < width, other=-1e30)
    powers = tl.exp(row - tl.max(row))
    tl.store(y + at, powers / tl.sum(powers), mask=k < width)
