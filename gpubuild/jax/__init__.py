"""Kernels as functions that JAX can trace. See docs/operators.md. Only a call imports JAX."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpubuild_runtime import Kernel

__all__ = ["op"]


def op(
    kernel: Kernel,
    *,
    backward: Kernel | None = None,
    differentiable: Sequence[str] | None = None,
    saved: Sequence[str] = (),
    launch: Callable[..., Sequence[Any]] | None = None,
    backward_launch: Callable[..., Sequence[Any]] | None = None,
) -> Callable[..., Any]:
    """A function for `jit`, `vmap` and `grad`, with the options of `gpubuild.torch.op`.

    It returns the arrays after `->`, and then the new values of the arguments that it writes.
    """

    @functools.cache
    def define() -> Callable[..., Any]:
        from .._operators.backward import signatures
        from ._function import Function, backend

        parts = kernel, backward, differentiable, saved, launch, backward_launch
        return Function(*signatures(*parts, backend()))

    def function(*given: Any, **named: Any) -> Any:
        return define()(*given, **named)

    function.__name__ = function.__qualname__ = getattr(kernel, "__name__", "kernel")
    function.__doc__ = kernel.__doc__
    return function
