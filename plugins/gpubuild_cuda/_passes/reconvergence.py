"""Joins threads that synchronise with each other from the two arms of a branch.

In CUDA a mask names the lanes that take part, wherever they are. In the IR, only the lanes that
reach one statement together do. So matching operations are merged, by splitting the branch:

    if (c) { a; sync; b } else { d; sync; e }        if (c) a else d; sync; if (c) b else e

Those that lie deeper in both arms cannot be merged. They get a run-time check, which fails if a
thread does wait for one in the other arm.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gpubuild import ir

_MARK = "<waits for lanes> "
_OTHER_BRANCH = (
    "threads meet at this {} from different branches, which gpubuild cannot join here: "
    "move it out of the branch"
)
_BLOCK = "barrier"


def mask_marker(kind: int, lanes: ir.Value, location: ir.Location) -> ir.Statement:
    """Says which lanes the next warp operation needs. Only operations of one kind can meet."""
    return ir.Check(ir.TRUE, f"{_MARK}{kind}", (lanes,), location)


def reconverge(kernel: ir.Kernel) -> ir.Kernel:
    """The kernel with such operations merged or checked, and with no marker left."""
    body = kernel.body
    if sum(_kind(statement) is not None for statement in ir.walk(body)) > 1:
        joiner = _Joiner(kernel)
        joined = joiner.body(body)
        body = ir.repair_scopes(joined) if joiner.changed else body
    return replace(kernel, body=ir.rewrite(body, lambda s: () if _is_marker(s) else (s,)))


def _is_marker(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Check) and statement.message.startswith(_MARK)


def _effect(statement: ir.Statement) -> ir.Effect | None:
    return ir.OPERATIONS[statement.operation].effect if isinstance(statement, ir.Apply) else None


def _kind(statement: ir.Statement) -> str | None:
    if isinstance(statement, ir.Check) and _is_marker(statement):
        return statement.message
    return _BLOCK if _effect(statement) is ir.Effect.BARRIER else None


def _kinds(body: ir.Body) -> set[str]:
    return set(filter(None, map(_kind, ir.walk(body))))


def _first_meeting(body: ir.Body) -> tuple[ir.Body, ir.Apply, ir.Body] | None:
    """What is before an arm's first operation, that, and the rest; if all its threads reach it."""
    for k, statement in enumerate(body):
        if isinstance(statement, ir.Apply) and _kind(statement):
            return body[:k], statement, body[k + 1 :]
        if isinstance(statement, ir.Check) and _is_marker(statement):
            if statement.message == f"{_MARK}0":  # It is made of several operations.
                return None
            for j, operation in enumerate(body[k:], k):
                if isinstance(operation, ir.Apply) and _effect(operation) is ir.Effect.WARP:
                    return body[:k] + body[k + 1 : j], operation, body[j + 1 :]
        if _kinds((statement,)):
            return None
    return None


def _signature(operation: ir.Apply) -> object:
    return operation.operation, [operand.type for operand in operation.operands]


class _Joiner:
    def __init__(self, kernel: ir.Kernel) -> None:
        self._uniformity = ir.analyse_uniformity(kernel)
        self.changed = False

    def body(self, body: ir.Body) -> ir.Body:
        made: list[ir.Statement] = []
        pending = list(reversed(body))
        while pending:
            statement = ir.map_bodies(pending.pop(), self.body)
            if (
                not isinstance(statement, ir.If)
                or self._uniformity.of(statement.condition).is_uniform
            ):
                made.append(statement)
                continue
            # After an arm that jumps away, the rest of the body belongs to the other arm.
            for arm, other in (("then", "otherwise"), ("otherwise", "then")):
                leaving, staying = getattr(statement, arm), getattr(statement, other)
                kinds = set() if ir.falls_through(leaving) else _kinds(leaving)
                if kinds and ir.falls_through(staying) and kinds & _kinds(tuple(pending)):
                    rest, pending = self.body(tuple(reversed(pending))), []
                    statement = replace(statement, **{other: staying + rest})
            made += self._branch(statement)
        return tuple(made)

    def _branch(self, branch: ir.If) -> ir.Body:
        b = ir.Builder(branch.location)
        while (first := _first_meeting(branch.then)) and (
            second := _first_meeting(branch.otherwise)
        ):
            ours, theirs = first[1], second[1]
            if _signature(ours) != _signature(theirs):
                break
            self.changed = True
            b.emit(*self._checked(replace(branch, then=first[0], otherwise=second[0])))
            pairs = zip(ours.operands, theirs.operands, strict=True)
            operands = tuple(b.apply("select", branch.condition, x, y) for x, y in pairs)
            b.emit(replace(ours, operands=operands))
            if ours.result and theirs.result:
                b.emit(ir.Apply(theirs.result, "convert", (ours.result,), theirs.location))
            branch = replace(branch, then=first[2], otherwise=second[2])
        return b.finish() + self._checked(branch)

    def _checked(self, branch: ir.If) -> ir.Body:
        both = _kinds(branch.then) & _kinds(branch.otherwise)
        if not both:
            return (branch,)
        self.changed = True
        b = ir.Builder(branch.location)

        def checked(arm: ir.Body, is_elsewhere: ir.Value) -> ir.Body:
            lanes = b.apply("ballot", is_elsewhere) if both - {_BLOCK} else None
            threads = (
                b.apply("block_sum", b.convert(is_elsewhere, ir.I32)) if _BLOCK in both else None
            )

            def check(statement: ir.Statement) -> Iterator[ir.Statement]:
                inner = ir.Builder(statement.location)
                if threads and _kind(statement) == _BLOCK:
                    inner.check(inner.apply("eq", threads, 0), _OTHER_BRANCH.format("barrier"))
                elif lanes and isinstance(statement, ir.Check) and _kind(statement) in both:
                    awaited = inner.apply("and", statement.values[0], lanes)
                    inner.check(
                        inner.apply("eq", awaited, 0), _OTHER_BRANCH.format("warp operation")
                    )
                yield from (*inner.finish(), statement)

            return ir.rewrite(arm, check)

        then = checked(branch.then, b.apply("not", branch.condition))
        otherwise = checked(branch.otherwise, branch.condition)
        return (*b.finish(), replace(branch, then=then, otherwise=otherwise))
