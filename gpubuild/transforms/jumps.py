"""Changes where jumps go."""

from __future__ import annotations

from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis.control_flow import Destination, exit_labels
from gpubuild.analysis.dataflow import Jump


def retarget(body: ir.Body, old: Destination, new: Destination) -> ir.Body:
    """A body whose jumps to one place go to another."""

    def change(statement: ir.Statement) -> ir.Body:
        moves = isinstance(statement, Jump) and Destination.of(statement) == old
        return (new.jump(statement.location) if moves else statement,)

    return ir.rewrite(body, change)


def narrow_block(statement: ir.Statement) -> ir.Body:
    """Take out of a `Block` what comes before its first jump, and so runs whatever that does."""
    if not isinstance(statement, ir.Block):
        return (statement,)
    for first, inner in enumerate(statement.body):
        if statement.label in exit_labels(inner):
            return (*statement.body[:first], replace(statement, body=statement.body[first:]))
    return statement.body
