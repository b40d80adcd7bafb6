"""Keeps a fused array expression to NumPy's answer, where memory that it reads is written.

NumPy computes an expression where it stands. Here it is computed where it is used, which is the
same only if its operands have not changed between, or while its result is being assigned.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Iterator

from gpubuild import ir

from .._library.arrays import size
from .._values.emitter import Emitter
from .._values.kinds import (
    Access,
    Array,
    Dict,
    Lazy,
    Maybe,
    Method,
    Refusal,
    Selection,
    Value,
    Vector,
    Watch,
    components,
)

_STALE = "an operand of this array expression may have been written since it was computed"
_COPY = "assign it to an array of its own first, or take a `.copy()`"


def nested(values: Iterable[Value], into_vectors: bool = True) -> Iterator[Value]:
    """Some values, and all that they hold."""
    for value in values:
        yield value
        match value:
            case Maybe(value=inner) | Method(owner=inner):
                yield from nested([inner], into_vectors)
            case Dict(pairs):
                yield from nested(pairs, into_vectors)
            case _ if into_vectors or not isinstance(value, Vector):
                held = value.items if isinstance(value, Selection) else components(value)
                yield from nested(held or (), into_vectors)


def watched(
    out: Emitter, value: Lazy, may_be_view: bool = False, is_sure_to_fit: bool = False
) -> Lazy:
    """Something that NumPy computes here, and a kernel where it is used."""
    operands, is_fresh = [access.array for access in value.reads], out.variable(ir.TRUE)
    watch = Watch(operands, is_fresh, value.identities, may_be_view, out.next_order())
    watch.is_sure_to_fit, out.has_expressions = is_sure_to_fit, True
    return dataclasses.replace(value, watches=(*value.watches, watch))


def _stale(out: Emitter, watch: Watch) -> Refusal:
    out.findings.move_to_memory(watch.identities)
    return Refusal(_STALE, f"{_COPY.capitalize()}.")


def note_store(out: Emitter, written: Array | None) -> None:
    """An array has been written, or with None any that other threads can see."""
    if not out.has_expressions:
        return
    held = (value for value in nested((*out.held(), *out.iterated)) if isinstance(value, Lazy))
    for watch in dict.fromkeys(watch for value in held for watch in value.watches):
        for array in (a for a in watch.operands if not a.is_table):
            if written is None:
                watch.is_spoiled |= array.pointer.space is not ir.Space.LOCAL
                continue
            if _are_other_fields(array, written):
                continue
            watch.is_spoiled |= array.parts[0] is written.parts[0]
            if out.checked and (apart := _disjoint(out, array, written)) != ir.TRUE:
                out.write(watch.is_fresh, out.apply("and", out.read(watch.is_fresh), apart))
        is_used_again = any(watch.made < start < watch.used for start in out.loops)
        if watch.is_spoiled and is_used_again and (watch.is_sure_to_fit or not out.checked):
            raise _stale(out, watch)


def require_fresh(out: Emitter, expression: Lazy) -> None:
    for watch in expression.watches:
        watch.used = out.next_order()
        if watch.is_spoiled:
            raise _stale(out, watch)
        if out.checked:
            out.check(out.read(watch.is_fresh), f"{_STALE}: {_COPY}")


def maybe_a_view(change: str) -> Refusal:
    return Refusal(
        f"{change} might or might not change the array that this was taken from",
        "Update that array itself, or start from a `.copy()`.",
    )


def _is_aligned(target: Access, access: Access) -> bool:
    return access.pattern is not None and access.pattern == target.pattern


def _is_plainly_harmless(target: Access, access: Access) -> bool:
    source, written = access.array, target.array
    is_same = _is_aligned(target, access) and source.parts == written.parts
    return is_same or _are_other_fields(source, written)


def is_likely_to_overlap(target: Access, access: Access) -> bool:
    """Whether an operand is from the very row that is assigned, or from an array around it."""
    source, written = access.array, target.array
    if source.parts[0] is not written.parts[0] or _is_plainly_harmless(target, access):
        return False
    if source.path == written.path and _is_aligned(target, access):
        return source.parts[2:] != written.parts[2:] and not source.path
    steps = zip(source.path, written.path, strict=False)
    return all(a == b or isinstance(a, tuple) or isinstance(b, tuple) for a, b in steps)


def are_harmless(out: Emitter, target: Access, reads: Iterable[Access]) -> ir.Value:
    """Whether each element that is assigned is read only to compute that element itself."""
    found: ir.Value = ir.TRUE
    for access in reads:
        source, written = access.array, target.array
        if source.parts == written.parts:
            return ir.FALSE
        safe = _disjoint(out, source, written)
        is_alike = _is_aligned(target, access) and source.pointer == written.pointer
        if safe != ir.TRUE and is_alike and not access.pattern:
            (start, _), (other, _) = _spans(out, source, written)
            is_same = out.apply("eq", start, other)
            safe = out.apply("or", safe, _unless_tangled(out, source, written, is_same))
        found = out.apply("and", found, safe)
    return found


def require_no_overlap(out: Emitter, target: Access, reads: Iterable[Access]) -> None:
    """Refuse, or have the launch fail, unless some reads `are_harmless`."""
    for access in reads:
        source, written, is_aligned = access.array, target.array, _is_aligned(target, access)
        if _is_plainly_harmless(target, access):
            continue
        message = f"`{written.name}` is assigned from memory that overlaps it"
        is_same_array = source.parts[0] is written.parts[0]
        if source.parts == written.parts or (is_same_array and not (out.checked or is_aligned)):
            raise Refusal(message, "Take a `.copy()` of the operand.")
        if out.checked and (safe := are_harmless(out, target, [access])) != ir.TRUE:
            out.check(safe, f"{message}: take a `.copy()` of the operand")


def _are_other_fields(a: Array, b: Array) -> bool:
    """Whether two views show different bytes of the elements of one array."""
    if a.parts[0] is not b.parts[0] or not (a.field and b.field):
        return False
    first, second = sorted((a.field, b.field), key=lambda field: field.offset)
    return first.offset + first.type.size * (first.count or 1) <= second.offset


def _disjoint(out: Emitter, a: Array, b: Array) -> ir.Value:
    first, second = a.parts[0], b.parts[0]
    if a.is_table or a.pointer.space is not b.pointer.space:
        return ir.TRUE
    is_made = min(a.makers) > 0 or min(b.makers) > 0
    if is_made and first is not second and {first, second} <= out.roots:
        return ir.TRUE
    own = [base for base in (first, second) if isinstance(base, ir.Allocation)]
    if len(own) == 2 and first is not second and any(base.count for base in own):
        return ir.TRUE
    (start, end), (other_start, other_end) = _spans(out, a, b)
    apart = out.apply("or", out.apply("le", end, other_start), out.apply("le", other_end, start))
    if out.overlaps and first is not second and a.pointer.space is ir.Space.GLOBAL:
        # Spans say nothing of two views, but those that the launch found apart start apart.
        addresses = (out.apply("address_bits", base) for base in (first, second))
        apart = out.apply("or", apart, out.apply("ne", *addresses))
    return _unless_tangled(out, a, b, apart)


def _unless_tangled(out: Emitter, a: Array, b: Array, condition: ir.Value) -> ir.Value:
    """A condition, and that the launch has not found two views to overlap in different orders."""
    if not out.overlaps or a.parts[0] is b.parts[0]:
        return condition
    is_clear: ir.Value = ir.FALSE
    for base in (a.parts[0], b.parts[0]):
        slots = [out.overlaps[base]] if base in out.overlaps else out.overlaps.values()
        either = functools.reduce(functools.partial(out.apply, "or"), slots)
        is_clear = out.apply("or", is_clear, out.apply("eq", either, 0))
    return out.apply("and", condition, is_clear)


def _spans(out: Emitter, *both: Array) -> list[tuple[ir.Value, ir.Value]]:
    """Where two arrays start and end: in elements if they have one base, and else in bytes."""
    spans = []
    for array in both:
        base, start = array.parts[:2]
        ends = [start, out.apply("add_nowrap", start, size(out, array.parts[2:]))]
        if both[0].parts[0] is not both[1].parts[0]:
            unit, address = array.pointer.element.size, out.apply("address_bits", base)
            ends = [
                out.apply("add", address, out.apply("mul", out.convert(n, ir.I64), unit))
                for n in ends
            ]
        spans.append((ends[0], ends[1]))
    return spans
