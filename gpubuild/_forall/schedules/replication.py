"""Writes several iterations for one thread, so that all their loads are under way together.

An iteration past the loop's end repeats the last real one with its effects masked. So the loads
need no branch, and can be wide.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from gpubuild import ir
from gpubuild.analysis.alias import Aliases, changes
from gpubuild.analysis.slices import ForwardSlice
from gpubuild.plugin import Target
from gpubuild.transforms import simplify
from gpubuild.transforms.cloning import Cloner
from gpubuild.transforms.cse import share_loads
from gpubuild.transforms.loops.unroll_and_jam import Copy, jam

_MAX_STATEMENTS = 768
Place: TypeAlias = tuple[Mapping[ir.Value, ir.Value], ir.Value, Mapping[ir.Variable, ir.Variable]]


def copies_that_fit(bodies: Sequence[ir.Body], most: int, target: Target) -> int:
    """How many iterations a thread can take at once, for its registers and the code's size."""
    loads = {
        access.address.base: ir.accessed_type(access).size
        for body in bodies
        for access in ir.accesses(body)
        if not isinstance(access, ir.Store)
    }
    words = sum(max(size // 4, 1) for size in loads.values())
    size = max(sum(1 for _ in ir.walk(body)) for body in bodies)
    room = max(min(most, target.registers // max(words, 3), _MAX_STATEMENTS // max(size, 1)), 1)
    return 1 << room.bit_length() - 1


def loading_once(body: ir.Body, aliases: Aliases) -> ir.Body:
    """A stage's body in which later passes over the same iterations keep the first one's loads."""
    body = simplify(ir.Kernel("", (), body, body[0].location)).body
    return share_loads(body, aliases, across_barriers=True)


def can_repeat(body: ir.Body, aliases: Aliases) -> bool:
    """Whether an iteration without its effects is harmless, even while the real one runs."""
    written = changes(body)
    racing = [
        access.result
        for access in ir.accesses(body)
        if isinstance(access, ir.Atomic)
        or (isinstance(access, ir.Load) and any(aliases.may_alias(access, w) for w in written))
    ]
    used = {value for statement in ir.walk(body) for value in ir.operands(statement)}
    if any(isinstance(s, ir.Atomic) and s.result in used for s in written):
        return False
    influence = ForwardSlice(body, racing)
    return not influence.labels and not any(
        isinstance(s, ir.Load | ir.Check) and (influence.reaches(s) or influence.controls(s))
        for s in ir.walk(body)
    )


def _updates_last(body: ir.Body, state: Sequence[ir.Variable]) -> tuple[ir.Body, ir.Body]:
    """The statements that do not touch the reductions' state, and those that do."""
    influence = ForwardSlice(body, state)
    is_late = [any(map(influence.reaches, ir.walk((statement,)))) for statement in body]
    late = tuple(itertools.compress(body, is_late))
    early = tuple(statement for statement, flag in zip(body, is_late, strict=True) if not flag)
    shares_variables = not set(ir.variables(early)).isdisjoint(ir.variables(late))
    # An iteration's accesses keep their order, unless they only load.
    flags = [flag for s, flag in zip(body, is_late, strict=True) if ir.accesses((s,))]
    is_reordered = flags != sorted(flags) and changes(body)
    return ((), body) if shares_variables or is_reordered else (early, late)


def _with_joined_masks(body: ir.Body, masks: set[ir.Value]) -> ir.Body:
    """Neighbouring statements that have the same mask go under one branch."""
    joined: list[ir.Statement] = []
    for statement in body:
        match joined[-1:], statement:
            case [ir.If(mask, first, ())], ir.If(same, second, ()) if (
                mask is same and mask in masks
            ):
                joined[-1] = replace(statement, then=first + second)
            case _:
                joined.append(statement)
    return tuple(joined)


def replicate(
    body: ir.Body,
    places: Sequence[tuple[Mapping[ir.Value, ir.Value], ir.Value]],
    state: Mapping[ir.Variable, ir.Variable],
    aliases: Aliases,
) -> ir.Body:
    """A body for each place: the values of its indices, and whether it is real.

    The copies update `state`, which stands for the reductions' variables, one after another.
    """
    return replicate_apart(body, [(*place, state) for place in places], aliases)


def replicate_apart(body: ir.Body, places: Sequence[Place], aliases: Aliases) -> ir.Body:
    """As `replicate`, where each place also says which state it updates."""
    masks = {is_real for _, is_real, _ in places} - {ir.TRUE}
    is_safe = not masks or can_repeat(body, aliases)
    early, late = _updates_last(body, [*places[0][2]]) if is_safe else ((), body)
    copies = [Copy(dict(values), {}, is_real) for values, is_real, _ in places]
    made = list(jam(early, [*places[0][0]], copies))
    for copy, (_, _, state) in zip(copies, places, strict=True) if late else ():
        own = Cloner({**copy.values, **state}).body(late)
        made += own if copy.is_real == ir.TRUE else [ir.If(copy.is_real, own, (), own[0].location)]
    return _with_joined_masks(tuple(made), masks)


def is_idempotent(body: ir.Body, memory: Aliases) -> bool:
    """Whether running an iteration twice leaves memory as running it once does."""
    readers = [access for access in ir.accesses(body) if not isinstance(access, ir.Store)]
    return not any(memory.may_alias(change, other) for change in changes(body) for other in readers)
