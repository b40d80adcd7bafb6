"""Subscripts, attributes and augmented assignments, for arrays of every form and for the rest."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from gpubuild import ir

from .._library import arrays, attributes, dicts, operators
from .._values.emitter import Emitter
from .._values.kinds import (
    Array,
    Dict,
    Intrinsic,
    Lazy,
    Method,
    Number,
    Record,
    Refusal,
    Selection,
    Struct,
    Value,
    Vector,
    is_array,
)
from .._values.numbers import known
from . import fields, indexing, products, reductions, views
from .creation import astype
from .elementwise import assign, element_type, elementwise
from .functions import FUNCTIONS, METHODS, complex_part
from .hazards import maybe_a_view, nested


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


def _is_field(owner: Value, index: Value) -> bool:
    return isinstance(owner, Struct) or (isinstance(index, str) and is_array(owner))


def subscript(out: Emitter, owner: Value, index: Value) -> tuple[Value, object]:
    """`owner[index]`, and what stands for the index if the result is then assigned back."""
    if isinstance(owner, Dict):
        return dicts.look_up(out, owner, index), None
    if isinstance(owner, Selection):
        raise Selection.refusal()
    if _is_field(owner, index):
        value = fields.get(out, owner, index)
        return value, _Part(value) if is_array(value) else None
    if not is_array(owner):
        return arrays.subscript(out, owner, index)
    if indexing.is_advanced(parts := arrays.parts_of(index)):
        return indexing.read(out, owner, parts), None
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
                out.findings.move_to_memory(owner.identities)
        return picked, _Part(picked)
    if picked.address is None:
        return picked.at(()), None
    address = picked.address(())
    return arrays.element_at(out, picked.reads[0].array, address), arrays.Element(address)


def set_subscript(out: Emitter, value: Value, owner: Value, index: Value) -> None:
    if isinstance(index, _Part):
        if value is not index.value:
            assign(out, index.value, value)
        return None
    if _is_field(owner, index):
        return fields.put(out, owner, index, value)
    if isinstance(index, arrays.Element):
        array = owner.reads[0].array if isinstance(owner, Lazy) else owner
        return arrays.set_subscript(out, value, array, index)
    parts = arrays.parts_of(index)
    if not is_array(owner):
        return arrays.set_subscript(out, value, owner, index)
    if indexing.is_advanced(parts):
        return indexing.write(out, owner, parts, value)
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
    if isinstance(owner, Struct) or fields.is_attribute(out, owner, name):
        return fields.put(out, owner, name, value)
    if not (is_array(owner) and name in ("real", "imag")):
        return arrays.set_attribute(out, name, value, owner)
    return assign(out, complex_part(name, out, owner), value)


def binary(out: Emitter, symbol: str, left: Value, right: Value) -> Value:
    """An operator as the source has it. One such as `+=` changes an array in place."""
    plain = symbol.removesuffix("=")
    if isinstance(left, Selection) or isinstance(right, Selection):
        is_shared = symbol != plain and sum(value is left for value in nested(out.held())) > 1
        if is_shared or plain == "@":
            raise Selection.refusal()
        return indexing.combined(out, functools.partial(operators.binary, out, plain), left, right)
    if plain == "@" and (is_array(left) or is_array(right)):
        result = products.matmul(out, left, right)
    elif symbol == plain or not is_array(left):
        return operators.written_binary(out, symbol, left, right)
    else:
        result = operators.binary(out, plain, left, right)
    if symbol == plain:
        return result
    if isinstance(left, Vector) or (isinstance(left, Lazy) and left.address is None):
        _require_one_name(out, symbol, left)
        return _in_place_of(out, left, result)
    assign(out, left, result)
    return left


def _in_place_of(out: Emitter, old: Vector | Lazy, new: Value) -> Value:
    """An update keeps an array's type, which a weak element has yet to get."""
    with out.rehearsal():
        source = views.lazy(out, old)
        item = source.at(tuple(ir.Temp(out.integer) for _ in source.shape))
    if isinstance(item, Number) and not item.weak and item.type.is_float:
        kind, found = element_type(out, old), element_type(out, new)
        new = (
            astype(out, new, kind.dtype) if isinstance(found, ir.Scalar) and found != kind else new
        )
    if isinstance(new, Vector | Lazy):
        new.identities = old.identities
    return new


def _require_one_name(out: Emitter, symbol: str, value: Vector | Lazy) -> None:
    """A result that is in no memory is replaced, which no other variable would see."""
    watches = set(getattr(value, "watches", ()))
    if any(watch.may_be_view for watch in watches):
        raise maybe_a_view(f"`{symbol}`")

    def is_shared(other: Value) -> bool:
        return isinstance(other, Vector | Lazy) and bool(
            watches & set(getattr(other, "watches", ())) or value.identities & other.identities
        )

    if sum(map(is_shared, nested(out.held(), into_vectors=False))) > 1:
        out.findings.move_to_memory(value.identities)
        raise Refusal(
            f"`{symbol}` would also change another variable that holds this array",
            f"Write `x = x {symbol[:-1]} ...`, or keep it in an array from `np.zeros`.",
        )


def attribute(out: Emitter, owner: Value, name: str) -> Value:
    if isinstance(owner, Struct):
        return fields.attribute(out, owner, name)
    if fields.is_attribute(out, owner, name):
        return fields.get(out, owner, name)
    if isinstance(owner, Selection):
        if name == "size":
            return FUNCTIONS[np.count_nonzero](out, owner.mask)
        if name not in reductions.METHODS:
            raise Selection.refusal()
    elif not is_array(owner):
        return attributes.attribute(out, owner, name)
    if name in ("clip", "round"):
        return Method(getattr(np, name), owner)
    if name == "flat":
        return views.flat(out, owner)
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
    if hasattr(np.ndarray, name):
        remedy = "Write it as a loop, or compute it outside the kernel."
    raise Refusal(f"an array in a kernel has no `{name}`", remedy)
