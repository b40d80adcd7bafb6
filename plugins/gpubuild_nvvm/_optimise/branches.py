"""Joins the exits that `while a and b` makes: testing both costs less than branching twice."""

from __future__ import annotations

from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis.control_flow import exit_test
from gpubuild.transforms.cloning import drop_no_wrap

_CHEAP = {"add", "sub", "mul", "neg", "abs", "min", "max", "convert", "and", "or", "not"}
_CHEAP |= {"eq", "ne", "lt", "le", "gt", "ge", "add_nowrap", "sub_nowrap", "mul_nowrap"}
_MAX_SPECULATED = 8


def join_exits(kernel: ir.Kernel) -> ir.Kernel:
    """Make one test of two that leave a loop for the same place, with only arithmetic between."""

    def change(statement: ir.Statement) -> ir.Body:
        if isinstance(statement, ir.Loop):
            statement = replace(statement, body=_joined(statement.body))
        return (statement,)

    return replace(kernel, body=ir.rewrite(kernel.body, change))


def _goal(statement: ir.Statement) -> ir.Label | None:
    """Where a test goes, if all that it does is break."""
    arms = (
        [inner for body in ir.bodies(statement) for inner in body] if exit_test(statement) else []
    )
    return arms[0].label if arms and isinstance(arms[0], ir.Break) else None


def _is_cheap(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Read) or (
        isinstance(statement, ir.Apply) and statement.operation in _CHEAP
    )


def _joined(body: ir.Body) -> ir.Body:
    done: list[ir.Statement] = []
    for second in body:
        count = 0
        while (goal := _goal(second)) and count < len(done) and _is_cheap(done[-1 - count]):
            count += 1
        if (
            not goal
            or count > min(_MAX_SPECULATED, len(done) - 1)
            or _goal(done[-1 - count]) is not goal
        ):
            done.append(second)
            continue
        first, *between = done[-1 - count :]
        b = ir.Builder(second.location)
        b.emit(*(each for statement in between for each in drop_no_wrap(statement)))
        stays: ir.Value = ir.TRUE
        for condition, wanted in filter(None, map(exit_test, (first, second))):
            stays = b.apply("and", stays, condition if wanted else b.apply("not", condition))
        b.emit(ir.If(stays, (), (ir.Break(goal, second.location),), second.location))
        done[-1 - count :] = b.finish()
    return tuple(done)
