"""The functions of _floats.wgsl and _integers.wgsl, made for the types that they are used with."""

from __future__ import annotations

import pkgutil
import re
from collections.abc import Iterable
from functools import cache
from string import Template

from gpubuild import ir

_DEFINITION = re.compile(r"^(?:fn|struct) ([\w${}]+).*?^}", re.MULTILINE | re.DOTALL)
_NAME = re.compile(r"\bgb_\w+")
_INTEGERS = ir.I32, ir.U32, ir.I64, ir.U64


def integer_literal(scalar: ir.Scalar, value: int) -> str:
    """A literal of a 32- or 64-bit type."""
    suffix = "l" * (scalar.bits == 64) + scalar.value[0]
    if scalar.is_signed and value == scalar.minimum:
        return f"({value + 1}{suffix} - 1{suffix})"
    return f"{value}{suffix}" if value < 2**24 else f"{value:#x}{suffix}"


def _float_words(scalar: ir.Scalar) -> dict[str, object]:
    unsigned, fraction = (ir.U32, 23) if scalar is ir.F32 else (ir.U64, 52)
    sign = 1 << (scalar.bits - 1)
    infinity = sign - (1 << fraction)
    masks = {
        "SIGN": sign,
        "INFINITY": infinity,
        "NAN": infinity | 1 << (fraction - 1),
        "FRACTION": (1 << fraction) - 1,
    }
    return {
        "F": scalar,
        "U": unsigned,
        "I": f"i{scalar.bits}",
        "BITS": scalar.bits,
        "M": fraction,
        "BIAS": infinity >> (fraction + 1),
        **{name: integer_literal(unsigned, mask) for name, mask in masks.items()},
    }


def _integer_words(scalar: ir.Scalar) -> dict[str, object]:
    return {
        "T": scalar,
        "W": f"u{scalar.bits}",
        "N": scalar.bits,
        "DIGITS": scalar.bits - scalar.is_signed,
        "LEAST": integer_literal(scalar, scalar.minimum),
        "MOST": integer_literal(scalar, scalar.maximum),
    }


@cache
def _instances() -> dict[str, str]:
    instances: dict[str, str] = {}
    for file in ("_integers.wgsl", "_floats.wgsl"):
        source = (pkgutil.get_data(__name__, file) or b"").decode().replace("\r\n", "\n")
        for real in (ir.F32, ir.F64):
            for integer in _INTEGERS:
                text = Template(source).substitute(_float_words(real) | _integer_words(integer))
                instances |= {match[1]: match[0] for match in _DEFINITION.finditer(text)}
    return instances


def definitions(lines: Iterable[str]) -> list[str]:
    """The definitions that some code needs, directly or through one another."""
    instances, found = _instances(), {}
    pending = _NAME.findall("\n".join(lines))
    while pending:
        name = pending.pop()
        if name in instances and name not in found:
            found[name] = instances[name]
            pending += _NAME.findall(instances[name])
    return [found[name] for name in sorted(found)]
