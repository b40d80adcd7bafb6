"""Making records, and what sets a dataclass apart from a NamedTuple."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any

from gpubuild.plugin.python import field_names

from .._values import prelude
from .._values.captures import as_record, capture
from .._values.emitter import Emitter
from .._values.kinds import Record, Refusal, Value, describe, plural
from .._values.methods import class_member, is_generated
from .annotations import make_record
from .attributes import replace_fields, suggestion


def _require_plain_construction(kind: Any) -> None:
    if not issubclass(kind, tuple):
        method, own = "__init__", class_member(kind, "__init__")
        is_plain = isinstance(own, FunctionType) and is_generated(own)
    else:
        method, bases = "__new__", map(vars, kind.__mro__[:-2])
        is_plain = not any("__new__" in base and "_fields" not in base for base in bases)
    if not is_plain:
        raise Refusal(
            f"a kernel cannot use the `{method}` of {kind.__name__}",
            "Make the record in a plain function.",
        )


def _default(out: Emitter, kind: Any, name: str) -> Value:
    if not dataclasses.is_dataclass(kind):
        if name in kind._field_defaults:
            return capture(out, kind._field_defaults[name], name)
    elif (field := kind.__dataclass_fields__[name]).default is not dataclasses.MISSING:
        return capture(out, field.default, name)
    elif field.default_factory is not dataclasses.MISSING:
        return out.inline(prelude.called, field.default_factory)
    raise Refusal(f"{kind.__name__} needs the field `{name}`")


def construct(
    out: Emitter, kind: Any, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Record:
    """A call of a record's class."""
    _require_plain_construction(kind)
    name, fields = kind.__name__, field_names(kind)
    ordered = fields
    if dataclasses.is_dataclass(kind):
        ordered = tuple(f.name for f in dataclasses.fields(kind) if f.init and not f.kw_only)
    if len(arguments) > len(ordered):
        raise Refusal(f"{name} has {plural(len(ordered), 'field')}, but is given {len(arguments)}")
    given = dict(zip(ordered, arguments, strict=False))
    for keyword in keywords:
        if keyword not in fields:
            raise Refusal(f"{name} has no field `{keyword}`", suggestion(keyword, fields))
        if keyword in given:
            raise Refusal(f"{name} is given `{keyword}` twice")
    given |= keywords
    items = tuple(given[f] if f in given else _default(out, kind, f) for f in fields)
    return _initialised(out, make_record(out, kind, items))


def _initialised(out: Emitter, record: Record) -> Record:
    is_dataclass = dataclasses.is_dataclass(record.kind)
    if is_dataclass and (method := class_member(record.kind, "__post_init__")):
        out.inline(method, record)
    return record


def _dataclass(out: Emitter, value: Value) -> Record:
    record = as_record(out, value)
    if not (isinstance(record, Record) and dataclasses.is_dataclass(record.kind)):
        raise Refusal(f"a dataclass is needed here, and this is {describe(value)}")
    return record


def _astuple(out: Emitter, value: Value, /) -> Value:
    items = (as_record(out, item) for item in _dataclass(out, value).items)
    return tuple(
        _astuple(out, item) if dataclasses.is_dataclass(getattr(item, "kind", None)) else item
        for item in items
    )


RECORDS: dict[Any, Any] = {
    dataclasses.replace: lambda out, old, /, **changes: _initialised(
        out, replace_fields(out, _dataclass(out, old), **changes)
    ),
    dataclasses.astuple: _astuple,
}
