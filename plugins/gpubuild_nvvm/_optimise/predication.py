"""Brings every thread that has not returned to each barrier, and each such lane to each warp
operation.

The hardware promises nothing of which lanes are together, and a thread that waits anywhere but at
a barrier would hang those at it. It does not wait for threads that have returned.
"""

from __future__ import annotations

from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis.control_flow import EXIT, Destination, collective_effects
from gpubuild.transforms.jumps import retarget
from gpubuild.transforms.predication import predicate

from .warps import WarpCollectives


def lower_collectives(kernel: ir.Kernel, whole_warps: bool) -> tuple[ir.Kernel, bool]:
    """An equal kernel in the form that the emitter needs, and whether all lanes reach its barriers.

    `whole_warps` says that the block's size is a multiple of 32.
    """
    if not collective_effects(*kernel.body):
        return kernel, True
    builder = ir.Builder(kernel.location)
    collectives = WarpCollectives(builder, whole_warps, kernel.hints.is_scheduled)
    kernel = predicate(replace(kernel, body=_with_early_returns(kernel.body)), collectives)
    return kernel, collectives.whole_barriers


def _with_early_returns(body: ir.Body) -> ir.Body:
    """At the kernel's end, threads that skip the last such operation can simply return."""
    if body and isinstance(body[-1], ir.Return):
        return (*_with_early_returns(body[:-1]), body[-1])
    if not body or not collective_effects(last := body[-1]):
        return body
    leave = (ir.Return((), last.location),)
    if isinstance(last, ir.If):
        then, otherwise = map(_with_early_returns, (last.then, last.otherwise))
        if not collective_effects(*otherwise):
            skip = otherwise + leave * ir.falls_through(otherwise)
            return (*body[:-1], replace(last, then=(), otherwise=skip), *then)
        if not collective_effects(*then):
            skip = then + leave * ir.falls_through(then)
            return (*body[:-1], replace(last, then=skip, otherwise=()), *otherwise)
        return (*body[:-1], replace(last, then=then, otherwise=otherwise))
    if isinstance(last, ir.Block | ir.Loop):
        inner = retarget(last.body, Destination(last.label), EXIT)
        if isinstance(last, ir.Block):
            return (*body[:-1], *_with_early_returns(inner))
        return (*body[:-1], replace(last, body=inner))
    return body
