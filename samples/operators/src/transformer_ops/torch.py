"""The operators for PyTorch."""

import math
from typing import Any

from gpubuild.torch import op

from . import kernels

_rms_norm = op(
    "transformer_ops::rms_norm",
    kernels.rms_norm,
    backward=kernels.rms_norm_backward,
    saved=["scale"],
)
_rotary = op(
    "transformer_ops::rotary",
    kernels.rotary,
    backward=kernels.rotary_backward,
    differentiable=["x"],
)
_cross_entropy = op(
    "transformer_ops::cross_entropy",
    kernels.cross_entropy,
    backward=kernels.cross_entropy_backward,
    saved=["log_sum"],
)
swiglu = op("transformer_ops::swiglu", kernels.swiglu, backward=kernels.swiglu_backward)


def rms_norm(x: Any, w: Any, eps: float = 1e-6) -> Any:
    """Normalise the last axis, and multiply it by `w`."""
    return _rms_norm(x, w, eps)[0]


def rotary(x: Any, cos: Any, sin: Any) -> Any:
    """Rotate `x`, of shape (..., heads, 2k). `cos` and `sin` are f32, and broadcast to (..., k)."""
    shared = x.ndim - 1 - max(cos.ndim, sin.ndim)  # The leading axes that the angles lack.
    (*tokens, heads, size), count = x.shape[shared:], math.prod(x.shape[shared:-2])
    cos, sin = (each.expand(*tokens, size // 2).reshape(count, size // 2) for each in (cos, sin))
    halves = x.reshape(*x.shape[:shared], count, heads, 2, size // 2)
    return _rotary(halves, cos, sin).reshape(x.shape)


def cross_entropy(logits: Any, labels: Any) -> Any:
    """The f32 loss of each token. It is 0 where the label is -100."""
    return _cross_entropy(logits, labels)[0]
