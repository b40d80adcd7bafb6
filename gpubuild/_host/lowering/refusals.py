"""What is valid IR, and still cannot be compiled."""

from __future__ import annotations

from collections.abc import Iterator

from gpubuild import analysis, ir
from gpubuild.plugin import Backend, Diagnostic


def divergent_barriers(kernel: ir.Kernel) -> list[Diagnostic]:
    """A diagnostic for each barrier that only some threads reach, on their way to another."""
    return [
        Diagnostic(
            "warning" if kernel.lenient_barriers else "error",
            f"only some of a block's threads reach this barrier: the condition at {condition} "
            "depends on the thread, and those that skip the barrier go on to another",
            barrier,
            "Move the barrier out of the condition, so that every thread of the block reaches it.",
            ((condition, "this condition differs between the threads of a block"),),
        )
        for condition, barrier in analysis.divergent_barriers(kernel)
    ]


def beyond(plugin: Backend, kernel: ir.Kernel) -> Iterator[Diagnostic]:
    """An error for each thing that a kernel needs and a backend lacks."""
    remedy = (
        f"To build this kernel for the other backends alone, add {plugin.name!r} to "
        "`optional-backends` in [tool.gpubuild]."
    )
    for capability, place in ir.needs(kernel).items():
        if capability not in plugin.capabilities:
            message = f"the {plugin.name} backend does not support {capability.value}"
            yield Diagnostic("error", message, place, remedy)
    shared = ir.shared_layout(kernel)
    if (size := shared.static_bytes) > plugin.shared_bytes:
        largest = max(shared.offsets, key=lambda allocation: allocation.size)
        place = next(s.location for s in ir.walk(kernel.body) if largest in ir.operands(s))
        message = (
            f"the kernel needs {size:,} bytes of shared memory, and the {plugin.name} backend "
            f"allows {plugin.shared_bytes:,}; the array used here takes {largest.size:,}"
        )
        yield Diagnostic("error", message, place, "Use smaller shared arrays.")
