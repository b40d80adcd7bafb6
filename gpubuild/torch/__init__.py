"""Kernels as PyTorch operators. See docs/operators.md. Only `op` imports PyTorch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpubuild_runtime import Kernel

__all__ = ["op"]


def op(
    name: str,
    kernel: Kernel,
    *,
    backward: Kernel | None = None,
    differentiable: Sequence[str] | None = None,
    saved: Sequence[str] = (),
    launch: Callable[..., Sequence[Any]] | None = None,
    backward_launch: Callable[..., Sequence[Any]] | None = None,
) -> Any:
    """Define the operator `name`, such as "mylib::rms_norm", as `torch.library.custom_op` would.

    It takes the kernel's parameters without the arrays after `->`, and returns those. `backward`
    takes the outputs' gradients, the operator's arguments and then the outputs that `saved` names.
    It gives the gradients of the float arrays, or of those that `differentiable` names. `launch`
    takes the arguments and gives `(grid, block)`, for a kernel that needs them.
    """
    from gpubuild_runtime._kernels.load import stand_ins

    if stand_ins:  # A build is importing the module: it has no code yet, and may have no PyTorch.
        from gpubuild.plugin._stand_ins import Absent

        return Absent("torch")

    from .._operators.backward import signatures
    from ._definition import backend, define

    parts = kernel, backward, differentiable, saved, launch, backward_launch
    return define(name, *signatures(*parts, backend()))
