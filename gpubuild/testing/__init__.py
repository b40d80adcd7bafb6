"""Tools for testing kernels and backends: `from_ir`, the pytest fixtures, and `conformance`."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpubuild import Kernel, ir

__all__ = ["from_ir"]


def from_ir(*overloads: ir.Kernel) -> Kernel:
    """A kernel to launch, which is compiled from this IR for whichever device it runs on."""
    from ._ir_kernel import IRKernel  # pytest imports this package in every run.

    return IRKernel(overloads)
