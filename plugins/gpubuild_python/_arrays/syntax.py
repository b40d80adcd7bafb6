"""Subscripts, attributes and augmented assignments, for arrays of every form and for the rest."""

from __future__ import annotations

from dataclasses import dataclass

from .._library import arrays, attributes, dicts, operators
from .._values.emitter import Emitter
from .._values.kinds import (
    Array,
    Dict,
    Indices,
    Intrinsic,
    Lazy,
    Method,
    Record,
    Refusal,
    Value,
    Vector,
    is_array,
)
from .._values.numbers import known
from . import views
from .elementwise import assign, elementwise, expression, move_to_memory
from .functions import METHODS, complex_part, element_type
from .hazards import nested


@dataclass(eq=False)
class _Part:
    """An index whose row or view has been found, on its way to the store of `a[i] += v`."""

    value: Value


def _is_plain(owner: Value, parts: tuple[Value, ...]) -> bool:
    """Whether an index picks an element, or elements that lie together in memory."""
    if isinstance(owner, Vector):
        return len(parts) == 1 and parts[0] is not None and parts[0] is not ...
    if isinstance(owner, Lazy) or any(part is None for part in parts):
        return False
    while parts and (parts[-1] is ... or parts[-1] == slice(None)):
        parts = parts[:-1]
    if parts and isinstance(cut := parts[-1], slice) and (cut.step is None or known(cut.step) == 1):
        parts = parts[:-1]
    return not any(isinstance(part, slice) or part is ... for part in parts)


def subscript(out: Emitter, owner: Value, index: Value) -> tuple[Value, object]:
    """`owner[index]`, and what stands for the index if the result is then assigned back."""
    if isinstance(owner, Dict):
        return dicts.look_up(out, owner, index), None
    if not is_array(owner):
        return arrays.subscript(out, owner, index)
    if is_array(index):
        return _gathered(out, owner, index), None
    parts = arrays.parts_of(index)
    if isinstance(owner, Vector) and len(parts) == 1:
        index = parts[0]
    if _is_plain(owner, parts) or arrays.constant_part(owner, parts) is not None:
        value, element = arrays.subscript(out, owner, index)
        return value, element or (_Part(value) if isinstance(value, Array) else None)
    picked = views.select(out, views.lazy(out, owner), parts)
    if picked.shape:
        if isinstance(owner, Vector):
            picked = elementwise(out, lambda item: item, picked)
            if isinstance(picked, Vector):
                picked.identities = owner.identities
            else:  # It is a view in NumPy, so the whole must be in memory too.
                move_to_memory(out, owner)
        return picked, _Part(picked)
    if picked.address is None:
        return picked.at(()), None
    address = picked.address(())
    return arrays.element_at(out, picked.reads[0].array, address), arrays.Element(address)


def _gathered(out: Emitter, owner: Value, index: Value) -> Value:
    """`x[columns]`, for an array of positions."""
    source, positions = views.lazy(out, owner), views.lazy(out, index)
    rank = len(positions.shape)

    def at(indices: Indices) -> Value:
        first = arrays.position_in(out, positions.at(indices[:rank]), source.shape[0], "this array")
        return source.at((first, *indices[rank:]))

    return expression(out, (*positions.shape, *source.shape[1:]), at, [source, positions])


def set_subscript(out: Emitter, value: Value, owner: Value, index: Value) -> None:
    if isinstance(index, _Part):
        if value is not index.value:
            assign(out, index.value, value)
        return None
    if isinstance(index, arrays.Element):
        array = owner.reads[0].array if isinstance(owner, Lazy) else owner
        return arrays.set_subscript(out, value, array, index)
    parts = arrays.parts_of(index)
    if not is_array(owner) or any(map(is_array, parts)):
        return arrays.set_subscript(out, value, owner, index)
    if isinstance(owner, Vector) or (isinstance(owner, Lazy) and owner.address is None):
        return assign(out, owner, value)
    if _is_plain(owner, parts) and (array := arrays.as_array(out, owner)):
        is_row_of_items = (type(value) is tuple or isinstance(value, Record)) and not array.record
        if is_row_of_items or arrays.is_element(array, parts):
            return arrays.set_subscript(out, value, owner, index)
        return assign(out, arrays.subscript(out, array, index)[0], value)
    picked = views.select(out, views.lazy(out, owner), parts)
    if picked.shape or picked.address is None:
        return assign(out, picked, value)
    return arrays.set_subscript(
        out, value, picked.reads[0].array, arrays.Element(picked.address(()))
    )


def set_attribute(out: Emitter, name: str, value: Value, owner: Value) -> None:
    if not (is_array(owner) and name in ("real", "imag")):
        return arrays.set_attribute(out, name, value, owner)
    return assign(out, complex_part(name, out, owner), value)


def binary(out: Emitter, symbol: str, left: Value, right: Value) -> Value:
    """An operator as the source has it. One such as `+=` changes an array in place."""
    plain = symbol.removesuffix("=")
    if plain == "@" and (is_array(left) or is_array(right)):
        result = METHODS["dot"](out, left, right)
    elif symbol == plain or not is_array(left):
        return operators.written_binary(out, symbol, left, right)
    else:
        result = operators.binary(out, plain, left, right)
    if symbol == plain:
        return result
    if isinstance(left, Vector) and isinstance(result, Vector):
        result.identities = left.identities
    if isinstance(left, Vector) or (isinstance(left, Lazy) and left.address is None):
        _require_one_name(out, symbol, left)
        return result
    assign(out, left, result)
    return left


def _require_one_name(out: Emitter, symbol: str, value: Vector | Lazy) -> None:
    """A result that is in no memory is replaced, which no other variable would see."""

    def is_shared(other: Value) -> bool:
        if not isinstance(other, Vector | Lazy):
            return False
        watches = set(getattr(value, "watches", ())) & set(getattr(other, "watches", ()))
        return bool(watches or value.identities & other.identities)

    if sum(map(is_shared, nested(out.held()))) > 1:
        move_to_memory(out, value)
        raise Refusal(
            f"`{symbol}` would also change another variable that holds this array",
            f"Write `x = x {symbol[:-1]} ...`, or keep it in an array from `np.zeros`.",
        )


def attribute(out: Emitter, owner: Value, name: str) -> Value:
    if not is_array(owner):
        return attributes.attribute(out, owner, name)
    if name in METHODS:
        return Method(Intrinsic(METHODS[name], name), owner)
    if name in ("real", "imag"):
        return complex_part(name, out, owner)
    if name == "T" and isinstance(owner, Array | Lazy | Vector):
        return views.transposed(views.lazy(out, owner))
    if not isinstance(owner, Lazy | Vector):
        return attributes.attribute(out, owner, name)
    shape = views.lazy(out, owner).shape
    match name:
        case "shape":
            return tuple(map(arrays.extent_value, shape))
        case "size":
            return arrays.extent_value(arrays.size(out, shape))
        case "ndim":
            return len(shape)
        case "dtype":
            return element_type(out, owner).dtype
    remedy = attributes.suggestion(name, ("shape", "size", "ndim", "dtype", *METHODS))
    raise Refusal(f"an array in a kernel has no `{name}`", remedy)
