"""The values of custom attributes, as far as the attributes that kernels use need."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .blob import Blob, Damaged
from .types import Signature, name_of

_NUMBERS = dict(enumerate("?HbBhHiIqQfd", start=0x02))
_INT32, _STRING, _ARRAY, _TYPE = 0x08, 0x0E, 0x1D, 0x50


@dataclass(frozen=True)
class Attribute:
    """An attribute's arguments. A `typeof` is its type's name, and an array is a tuple."""

    positional: tuple[Any, ...]
    named: dict[str, Any]


def read_attribute(blob: Blob, constructor: Signature) -> Attribute:
    """Decode an attribute whose constructor takes only types, strings, ints and enums."""
    blob.take(2)
    positional = tuple(
        _value(blob, _STRING if name_of(parameter) in ("System.Type", "System.String") else _INT32)
        for parameter in constructor.parameters
    )
    named = {}
    for _ in range(blob.integer(2)):
        blob.byte()  # A field or a property.
        kind = blob.byte()
        element = blob.byte() if kind == _ARRAY else kind
        name = blob.text() or ""
        if kind != _ARRAY:
            named[name] = _value(blob, kind)
        elif (count := blob.unpack("i")[0]) >= 0:
            named[name] = tuple(_value(blob, element) for _ in range(count))
    return Attribute(positional, named)


def _value(blob: Blob, kind: int) -> Any:
    if kind in (_STRING, _TYPE):
        return blob.text()
    if kind not in _NUMBERS:
        raise Damaged("an attribute has an argument of an unknown kind")
    return blob.unpack(_NUMBERS[kind])[0]
