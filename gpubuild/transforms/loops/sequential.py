"""Turns a `Forall` into the ordinary loops that mean the same."""

from __future__ import annotations

from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis.control_flow import Destination, exits

from ..cloning import substitute
from ..jumps import retarget


def in_order(body: ir.Body) -> ir.Body:
    """A body with ordinary loops in place of every `Forall`."""
    return ir.rewrite(body, lambda s: ordinary(s) if isinstance(s, ir.Forall) else (s,))


def ordinary(loop: ir.Forall) -> ir.Body:
    body = iteration(loop)
    for index, extent in zip(loop.indices[::-1], loop.extents[::-1], strict=True):
        builder = ir.Builder(loop.location)
        with builder.count(extent, index.name) as counter:
            builder.emit(*substitute(body, {index: counter}))
        *start, made = builder.finish()
        assert isinstance(made, ir.Loop)
        body = (*start, replace(made, unordered=True))
    if Destination(loop.label) in exits(*body):
        return (ir.Block(loop.label, body, loop.location),)
    return body


def iteration(loop: ir.Forall) -> ir.Body:
    """A loop's body, with its end in place of `Continue`."""
    end = ir.Label("iteration")
    body = retarget(loop.body, Destination(loop.label, repeats=True), Destination(end))
    if Destination(end) in exits(*body):
        return (ir.Block(end, body, loop.location),)
    return body
