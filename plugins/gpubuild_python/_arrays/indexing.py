"""NumPy's advanced indexing: by arrays of positions, and by masks."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Sequence

from gpubuild import ir

from .._library import arrays
from .._values import prelude
from .._values.emitter import Emitter
from .._values.kinds import (
    POISON,
    Indices,
    Intrinsic,
    Lazy,
    List,
    Refusal,
    Selection,
    Value,
    is_array,
)
from . import counting, routines
from .elementwise import (
    assign,
    broadcast_shape,
    element_type,
    elementwise,
    equal_extent,
    expression,
    over,
    stretched,
)
from .hazards import note_store, require_no_overlap
from .storage import lack_of_room
from .views import lazy, made, mapped, select


def is_advanced(parts: Sequence[Value]) -> bool:
    return any(is_array(part) or isinstance(part, List | Selection) for part in parts)


def _is_mask(out: Emitter, part: Value) -> bool:
    return is_advanced([part]) and element_type(out, part) is ir.BOOL


def _mask_for(
    out: Emitter, source: Lazy, parts: Sequence[Value], ranks: Iterable[int] = ()
) -> Lazy | None:
    """The mask, if it is the only index, and has the array's rank or one of `ranks`."""
    if not _is_mask(out, parts[0]) or not all(p is ... or p == slice(None) for p in parts[1:]):
        return None
    if (rank := len((mask := lazy(out, parts[0])).shape)) not in (len(source.shape), *ranks):
        return None
    for pair in zip(source.shape, mask.shape, strict=False):
        equal_extent(out, *pair)
    if rank == len(source.shape):
        return mask
    return mapped(mask, source.shape, None, lambda at: at[:rank])


def _without_masks(out: Emitter, source: Lazy, parts: Sequence[Value]) -> list[Value]:
    """An index with the positions that each mask selects in its place."""
    shapes = [lazy(out, part).shape if _is_mask(out, part) else () for part in parts]
    spare = len(source.shape) - sum(max(len(shape), 1) for shape in shapes)
    found: list[Value] = []
    for part, shape in zip(parts, shapes, strict=True):
        axis = len(found) + spare * any(each is ... for each in found)
        for pair in zip(source.shape[axis:], shape, strict=False):
            equal_extent(out, *pair)
        if (own := out.inline(counting.nonzero, part) if shape else (part,)) is POISON:
            raise Refusal("")
        found += own
    return found


def _selection(out: Emitter, site: Hashable, values: Value, mask: Value, index: Value) -> Value:
    """It is packed into an array if an earlier attempt found a use that needs one."""
    if (site := (site, "selection")) in out.findings.in_memory:
        return out.inline(counting.packed, values, mask)
    has_room = not lack_of_room(out, lazy(out, values).shape)
    return Selection((values, mask), index, frozenset([(site, object())] * has_room))


def _gathered(out: Emitter, source: Lazy, parts: Sequence[Value]) -> tuple[Lazy, list[Lazy]]:
    """The elements that an index picks, with their addresses, and the arrays of positions."""
    if any(part is None for part in parts):
        raise Refusal("a kernel cannot index with both `None` and an array", "Use two subscripts.")
    parts = _without_masks(out, source, parts)
    is_basic = [isinstance(part, slice) or part is ... for part in parts]
    numbers = [k for k, basic in enumerate(is_basic) if not basic]
    positions = [lazy(out, parts[k]) for k in numbers]
    sliced = select(out, source, [p if is_basic[k] else slice(None) for k, p in enumerate(parts)])
    skipped, rank = len(source.shape) - len(parts), len(sliced.shape)
    axes = [k + skipped * any(part is ... for part in parts[:k]) for k in numbers]
    shape = broadcast_shape(out, [each.shape for each in positions])
    spread = [stretched(out, each, shape) for each in positions]
    others = [axis for axis in range(rank) if axis not in axes]
    # The new axes go where the arrays stood, if those stood together, and else first.
    start = axes[0] if numbers[-1] - numbers[0] < len(numbers) else 0
    end = start + len(shape)

    def to(indices: Indices) -> Indices:
        found = dict(zip(others, indices[:start] + indices[end:], strict=True))
        for axis, each in zip(axes, spread, strict=True):
            position = each.at(indices[start:end])
            found[axis] = arrays.position_in(out, position, sliced.shape[axis], "this array")
        return tuple(found[axis] for axis in range(rank))

    kept, address = tuple(sliced.shape[axis] for axis in others), sliced.address
    picked = made(out, (*kept[:start], *shape, *kept[start:]), lambda at: sliced.at(to(at)))
    reads = tuple(access.after(None) for access in source.reads)
    return dataclasses.replace(
        picked, reads=reads, address=address and (lambda at: address(to(at)))
    ), positions


def read(out: Emitter, owner: Value, parts: Sequence[Value]) -> Value:
    """`owner[parts]`, which is a copy."""
    site, source = out.site, lazy(out, owner)
    if mask := _mask_for(out, source, parts):
        values, flags = (elementwise(out, lambda item: item, each) for each in (source, mask))
        return _selection(out, site, values, flags, parts[0])
    picked, positions = _gathered(out, source, parts)
    return expression(out, picked.shape, picked.at, [picked, *positions])


def write(out: Emitter, owner: Value, parts: Sequence[Value], value: Value) -> None:
    """`owner[parts] = value`."""
    target, is_selection = lazy(out, owner), isinstance(value, Selection)
    if target.address is None:
        assign(out, owner, value)
    elif not (is_array(value) or isinstance(value, tuple)) and (
        mask := _mask_for(out, target, parts, () if is_selection else range(len(target.shape)))
    ):
        if isinstance(value, Selection):
            _require_mask(out, value, parts[0], parts[0])
            value, mask = value.values, lazy(out, value.mask)
        assign(out, target, value, mask)
    else:
        picked, positions = _gathered(out, target, parts)
        for each in positions:
            require_no_overlap(out, picked.reads[0], each.reads)
        assign(out, picked, value)


def _require_mask(out: Emitter, selection: Selection, index: Value, mask: Value) -> None:
    if selection.index is index:
        return
    if not out.checked:
        raise Refusal(
            "without checks, two selections that meet must have one mask",
            "Compute the mask once, and give it a name.",
        )
    out.inline(routines.require_one_mask, selection.mask, mask)


def combined(out: Emitter, operate: Callable[..., Value], *operands: Value) -> Value:
    """A function of selections and numbers. It is applied only to what is selected."""
    site, own = out.site, next(each for each in operands if isinstance(each, Selection))
    for each in operands:
        if isinstance(each, Selection):
            _require_mask(out, each, own.index, own.mask)
    sides = [each.values if isinstance(each, Selection) else each for each in operands]
    if any(map(is_array, operands)):
        raise Selection.refusal()

    def on_numbers(is_selected: Value, *numbers: Value) -> Value:
        compute = Intrinsic(lambda _: operate(*numbers), "")
        return out.inline(prelude.unless_empty, is_selected, compute, 0)

    values = elementwise(out, on_numbers, own.mask, *sides)
    return _selection(out, site, values, own.mask, own.index)


def update_at(
    operate: Callable[..., Value], out: Emitter, a: Value, index: Value, b: Value
) -> None:
    """`np.add.at` and its like, for which a position that is repeated counts each time."""
    picked, positions = _gathered(out, lazy(out, a), arrays.parts_of(index))
    if (address := picked.address) is None:
        return assign(out, a, b)
    (place,), source = picked.reads, lazy(out, b)
    arrays.require_writable(out, place.array)
    source = stretched(out, source, broadcast_shape(out, [picked.shape, source.shape]))
    for each in (*positions, source):
        require_no_overlap(out, place, each.reads)

    def step(_: None, at: Indices) -> None:
        spot, operand = address(at), source.at(at)
        old = arrays.element_at(out, place.array, spot)
        arrays.store_at(out, place.array, spot, operate(out, old, operand))

    over(out, picked.shape, None, step)
    return note_store(out, place.array)
