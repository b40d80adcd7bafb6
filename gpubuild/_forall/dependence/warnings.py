"""The warnings that say why a parallel loop runs in order."""

from __future__ import annotations

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.plugin import Diagnostic

from ..arrays import KernelArrays
from ..reductions.recognition import Carried, NeedsOrder
from .races import Conflict

_IF_MEANT = "If the order is meant, write an ordinary loop."


def _named(variable: ir.Variable) -> str:
    return f"`{variable.name}`" if variable.name else "a variable"


def _warning(
    reason: str, location: ir.Location, remedy: str, *notes: tuple[ir.Location, str]
) -> Diagnostic:
    message = f"this parallel loop runs in order, because {reason}"
    others = tuple(note for note in notes if note[0] != location)
    return Diagnostic("warning", message, location, f"{remedy} {_IF_MEANT}", others)


def leaves_early(jump: dataflow.Jump, body: ir.Body) -> Diagnostic:
    # Bytecode keeps the place of a condition, but often not that of a jump.
    guards = [
        s for s in ir.walk(body) if isinstance(s, ir.If) and any(j is jump for j in ir.walk((s,)))
    ]
    remedy = "Let every iteration run, and keep a flag or the least matching index in a variable."
    return _warning(
        "a `break` or `return` leaves it early", (guards[-1] if guards else jump).location, remedy
    )


def carries(carried: Carried) -> Diagnostic:
    name = _named(carried.variable)
    if not carried.is_read:
        reason = f"{name} keeps an array from one iteration for use after the loop"
        return _warning(reason, carried.location, "Keep the iteration's index instead.")
    remedy = (
        "Set it before each use, or make it a reduction (a sum, product, minimum, maximum, and, "
        "or, xor, or `combine`) that no other carried value feeds. For the position of an extreme, "
        "set it and the value together, under a test such as `v > best`."
    )
    reason = f"{name} carries a value from one iteration to the next"
    return _warning(reason, carried.location, remedy)


def is_checked(checked: NeedsOrder) -> Diagnostic:
    reason = f"each step of {_named(checked.variable)} is checked for overflow"
    remedy = "Only a sum or a product of signed integers can be checked as a whole."
    return _warning(reason, checked.location, remedy)


def restarts(variable: ir.Variable, loop: ir.Forall) -> Diagnostic:
    reason = f"a NaN makes {_named(variable)} forget the values before it"
    remedy = "Replace it only under a test such as `v > best`, which passes over a NaN."
    return _warning(reason, dataflow.writes(loop.body)[variable].location, remedy)


def conflicts(conflict: Conflict, memory: KernelArrays) -> Diagnostic:
    base = conflict.write.address.base
    names = [v.name for v in (base, *memory.roots(base)) if not isinstance(v, ir.Const) and v.name]
    array = f"`{names[0]}`" if names else "an array"
    if conflict.are_updates:
        reason = f"iterations update an element of {array} in two ways, whose order matters"
        remedy, note = "Keep to one operation for each element.", "it is also updated here"
    elif isinstance(conflict.other, ir.Load):
        reason = f"one iteration writes an element of {array} that another reads"
        remedy, note = "Write the results to a second array.", "it is read here"
    else:
        reason = f"several iterations write the same element of {array}"
        remedy = "Give each iteration its own element, or use `+=`."
        note = "it is also written here"
    return _warning(reason, conflict.write.location, remedy, (conflict.other.location, note))
