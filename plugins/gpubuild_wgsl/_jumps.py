"""Turns jumps out of several statements at once, which WGSL lacks, into flags and plain jumps."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from gpubuild import ir

_Place = tuple[type[ir.Break] | type[ir.Continue], ir.Label]


def with_plain_jumps(kernel: ir.Kernel) -> ir.Kernel:
    """The kernel with each jump naming the innermost `Block` or `Loop` around it."""
    flags: dict[_Place, ir.Variable] = defaultdict(lambda: ir.Variable(ir.BOOL, "leaving"))

    def lowered(body: ir.Body, innermost: ir.Label | None, passing: dict[_Place, None]) -> ir.Body:
        """`passing` collects the places beyond `innermost` that threads may be on their way to."""
        b = ir.Builder(kernel.location)
        for statement in body:
            b.location = statement.location
            match statement:
                case ir.Break(label) | ir.Continue(label) if innermost and label is not innermost:
                    place = type(statement), label
                    passing[place] = None
                    b.write(flags[place], ir.TRUE)
                    b.leave(innermost)
                case ir.Block(label, inner) | ir.Loop(label, inner):
                    arriving: dict[_Place, None] = {}
                    b.emit(replace(statement, body=lowered(inner, label, arriving)))
                    for kind, goal in arriving:
                        with b.when(b.read(flags[kind, goal])):
                            if goal is innermost:
                                b.write(flags[kind, goal], ir.FALSE)
                                b.emit(kind(goal, b.location))
                            elif innermost:
                                passing[kind, goal] = None
                                b.leave(innermost)
                case _:
                    b.emit(ir.map_bodies(statement, lambda arm: lowered(arm, innermost, passing)))
        return b.finish()

    body = lowered(kernel.body, None, {})
    cleared = (ir.Write(flag, ir.FALSE, kernel.location) for flag in flags.values())
    return replace(kernel, body=(*cleared, *body))
