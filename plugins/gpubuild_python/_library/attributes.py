"""Attributes of arrays, records, numbers and captured objects."""

from __future__ import annotations

import difflib
import enum
from collections.abc import Iterable
from types import FunctionType, ModuleType

import numpy as np

import gpubuild as gb
from gpubuild import ir
from gpubuild.plugin.python import Position, field_names, is_record_class

from .._values import complexes, prelude
from .._values.captures import capture
from .._values.emitter import Emitter
from .._values.enums import as_member
from .._values.joins import pick
from .._values.kinds import (
    LIST_REMEDY,
    Array,
    Complex,
    Described,
    Dict,
    Intrinsic,
    List,
    Method,
    Number,
    PickedConstant,
    Range,
    Record,
    Refusal,
    Text,
    Value,
    describe,
)
from .._values.methods import class_member
from .._values.numbers import Numeric, kind_of, own_value, wrap
from .._values.reads import read
from . import dicts
from .annotations import make_record
from .arrays import as_array, extent_value, size

_CUDA_NAMES = {
    "syncthreads": "barrier",
    "threadfence": "fence",
    "grid": "global_idx",
    "gridsize": "global_dim",
    "threadIdx": "thread_idx",
    "blockIdx": "block_idx",
    "blockDim": "block_dim",
    "gridDim": "grid_dim",
    "shared": "shared",
    "local": "local",
    "atomic": "atomic_add",
    "laneid": "lane",
    "shfl_sync": "shuffle",
    "shfl_down_sync": "shuffle_down",
}
_METHODS_OF_NUMBERS = {
    "astype": prelude.astype,
    "conj": np.conjugate,
    "conjugate": np.conjugate,
    "view": gb.bitcast,
    "bit_count": np.bitwise_count,
    "bit_length": prelude.bit_length,
    "is_integer": prelude.is_integer,
}
_METHODS_OF_TUPLES = {"index": prelude.position_in, "count": prelude.count_in}
_POSITION_BOUNDS = {"thread_idx": (0, 1023), "block_dim": (1, 1024)}


def suggestion(name: str, names: Iterable[str]) -> str:
    """A remedy for a name that may be mistyped."""
    close = difflib.get_close_matches(name, sorted(n for n in names if not n.startswith("_")), 1)
    return f"Did you mean `{close[0]}`?" if close else ""


def position(out: Emitter, name: str, axis: str) -> ir.Value:
    if name in ("global_idx", "global_dim"):
        value = (out.global_idx if name == "global_idx" else out.global_dim)(axis, out.integer)
        high = out.integer.maximum
    else:
        value, high = out.convert(out.apply(f"{name}.{axis}"), out.integer), ir.I32.maximum
    out.positions[value] = f"{name}.{axis}"
    bounds = (0, high - 1) if name.endswith("idx") else (1, high)
    return out.within(value, *_POSITION_BOUNDS.get(name, bounds))


def attribute(out: Emitter, owner: Value, name: str) -> Value:
    if isinstance(owner, Position) and name in ("x", "y", "z"):
        return wrap(position(out, owner.name, name))
    if isinstance(owner, ModuleType) and owner.__name__ == "numba.cuda":
        own = _CUDA_NAMES.get(name)
        remedy = f"Write `gb.{own}`." if own else suggestion(name, dir(gb))
        raise Refusal(f"a kernel cannot use `cuda.{name}`", remedy)
    if isinstance(owner, Record):
        return _of_record(out, owner, name)
    if isinstance(owner, np.ndarray) and name == "T":
        return owner.T
    if array := as_array(out, owner):
        return _of_array(out, array, name)
    if isinstance(owner, Number | PickedConstant) and owner.enum and name not in ("dtype", "value"):
        return _of_member(out, owner, name)
    if isinstance(owner, Complex):
        return _of_complex(out, owner, name)
    if isinstance(owner, Number | PickedConstant | int | float) and not isinstance(
        owner, enum.Enum
    ):
        return _of_number(out, owner, name)
    if isinstance(owner, Dict):
        return dicts.method(owner, name)
    if isinstance(owner, List) and name not in _METHODS_OF_TUPLES and hasattr(list, name):
        raise Refusal(
            f"a list in a kernel has no `{name}`, because it cannot be changed", LIST_REMEDY
        )
    if isinstance(owner, tuple) and name in _METHODS_OF_TUPLES:
        return Method(_METHODS_OF_TUPLES[name], owner)
    if name == "_make" and is_record_class(owner):
        return Method(prelude.made, owner)
    if isinstance(owner, Range) and name in ("start", "stop", "step"):
        return getattr(owner, name)
    if isinstance(owner, Described | Text | tuple | str | None):
        remedy = "Write an f-string." if name == "format" else ""
        raise Refusal(f"{describe(owner)} has no attribute `{name}` in a kernel", remedy)
    if name == "type" and isinstance(owner, type) and not hasattr(owner, name):
        return owner  # The `dtype` of an array of records.
    try:
        value = read("attribute", owner, name)
    except Refusal:
        raise
    except AttributeError:
        what = f"`{owner!r}`" if isinstance(owner, Position) else describe(owner)
        remedy = suggestion(_CUDA_NAMES.get(name, name) if owner is gb else name, dir(owner))
        raise Refusal(f"{what} has no attribute `{name}`", remedy) from None
    except Exception as error:
        raise Refusal(f"reading `{name}` raised {type(error).__name__}: {error}") from None
    prefix = f"{owner.__name__.rpartition('.')[2]}." if isinstance(owner, ModuleType) else ""
    return capture(out, value, prefix + name)


def _of_complex(out: Emitter, number: Complex, name: str) -> Value:
    if name == "dtype":
        return complexes.type_of(out, number).dtype
    if name in ("real", "imag"):
        return complexes.part_of(out, number, name)
    if name in ("conj", "conjugate", "astype"):
        return Method(_METHODS_OF_NUMBERS[name], number)
    remedy = suggestion(name, ("real", "imag", "conjugate"))
    raise Refusal(f"{describe(number)} has no attribute `{name}` in a kernel", remedy)


def _of_number(out: Emitter, number: Numeric, name: str) -> Value:
    scalar = getattr(number, "stored", None) or kind_of(out, number).type
    if name == "dtype":
        return scalar.dtype
    if name == "real" or (name == "value" and scalar.is_integer):
        return as_member(number, None)
    if name == "imag":
        return complexes.part_of(out, number, name)
    if name in _METHODS_OF_NUMBERS:
        if isinstance(number, int) and name.startswith("bit_"):  # It may have any width.
            return Intrinsic(lambda out: getattr(number, name)(), name)
        return Method(_METHODS_OF_NUMBERS[name], number)
    if name == "item":
        return Method(float if scalar.is_float else bool if scalar is ir.BOOL else int, number)
    raise Refusal(f"{describe(number)} has no attribute `{name}` in a kernel")


def _of_member(out: Emitter, member: Number | PickedConstant, name: str) -> Value:
    """An attribute of an enum's member that is picked at run time."""
    kind = member.enum
    defined = class_member(kind, name)
    if isinstance(defined, property | FunctionType):
        return _bound(out, defined, member)
    members = list(kind.__members__.values())
    if name == "name" or not all(hasattr(each, name) for each in members):
        raise Refusal(f"{describe(member)} that is picked at run time has no `{name}`")
    value = capture(out, read("attribute", members[0], name), name)
    for each in members[1:]:
        is_it = out.apply("eq", own_value(out, member), each.value)
        value = pick(out, is_it, (value, capture(out, read("attribute", each, name), name)))
    return value


def _bound(out: Emitter, defined: property | FunctionType, owner: Value) -> Value:
    if isinstance(defined, property):
        return out.inline(defined.fget, owner)
    return Method(defined, owner)


def _of_array(out: Emitter, array: Array, name: str) -> Value:
    element = array.pointer.element
    match name:
        case "shape":
            return tuple(map(extent_value, array.parts[2:]))
        case "size":
            return extent_value(size(out, array.parts[2:]))
        case "ndim":
            return array.rank
        case "itemsize":
            return element.size
        case "dtype":
            return array.record or element.dtype
    remedy = suggestion(name, ("shape", "size", "ndim", "dtype"))
    if array.is_table and hasattr(np.ndarray, name):
        remedy = "Compute it outside the kernel, and keep it in a constant."
    elif hasattr(np.ndarray, name):
        remedy = "Write it as a loop, or compute it outside the kernel."
    raise Refusal(f"an array in a kernel has no `{name}`", remedy)


def replace_fields(out: Emitter, record: Record, /, **changes: Value) -> Record:
    fields = field_names(record.kind)
    if unknown := [name for name in changes if name not in fields]:
        message = f"{record.kind.__name__} has no field `{unknown[0]}`"
        raise Refusal(message, suggestion(unknown[0], fields))
    items = (changes.get(name, item) for name, item in zip(fields, record.items, strict=True))
    return make_record(out, record.kind, tuple(items))


def _of_record(out: Emitter, record: Record, name: str) -> Value:
    kind = record.kind
    if name in field_names(kind):
        return record.items[field_names(kind).index(name)]
    if name == "_replace":
        return Method(Intrinsic(replace_fields, name), record)
    if name == "__class__":
        return kind
    if (defined := class_member(kind, name)) is None:
        if name in _METHODS_OF_TUPLES:
            return Method(_METHODS_OF_TUPLES[name], record.items)
        raise Refusal(f"{kind.__name__} has no field `{name}`", suggestion(name, dir(kind)))
    if isinstance(defined, property | FunctionType):
        return _bound(out, defined, record)
    if hasattr(defined, "__get__") and not isinstance(defined, classmethod | staticmethod | type):
        raise Refusal(
            f"a kernel cannot use `{name}`, which is {describe(defined)}",
            "Make it a plain method or a `property`.",
        )
    return attribute(out, kind, name)
