"""Dicts that are never changed. Their keys are known at build time, and a look-up compares each."""

from __future__ import annotations

import functools

from gpubuild import ir

from .._values.emitter import Emitter
from .._values.joins import pick
from .._values.kinds import Dict, Intrinsic, Number, Refusal, Value, describe, usable
from .._values.numbers import truth
from .comparisons import compare


def look_up(out: Emitter, owner: Dict, key: Value, default: Value = ..., /) -> Value:
    """`owner[key]`, or with a default `owner.get(key, default)`."""
    value = default
    matches = [(truth(out, compare(out, "==", key, own)), item) for own, item in owner.pairs]
    for is_it, item in matches:
        if is_it == ir.TRUE or (value is ... and is_it != ir.FALSE):
            value = item
        elif is_it != ir.FALSE:
            value = pick(out, is_it, (value, item))
    if value is ...:
        shown = repr(key) if isinstance(key, str | int) else describe(key)
        raise Refusal(f"this dict has no key {shown}")
    if default is ... and out.checked:
        is_present = functools.reduce(
            functools.partial(out.apply, "or"), (is_it for is_it, _ in matches)
        )
        if isinstance(key, Number):
            out.check(is_present, "the dict has no key {}", key.value)
        else:
            out.check(is_present, "the dict does not have this key")
    return usable(value)


def method(owner: Dict, name: str) -> Intrinsic:
    if name == "get":
        return Intrinsic(lambda out, key, default=None, /: look_up(out, owner, key, default), name)
    views = {"keys": owner.keys, "values": tuple(v for _, v in owner.pairs), "items": owner.pairs}
    if name not in views:
        raise Refusal(
            f"a dict in a kernel has no `{name}`, because it cannot be changed",
            "Keep values that change in an array.",
        )
    return Intrinsic(lambda out: views[name], name)
