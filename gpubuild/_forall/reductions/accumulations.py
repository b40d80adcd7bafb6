"""Proves that some code only adds to a value, or only multiplies it, or the like."""

from __future__ import annotations

from collections.abc import Mapping

from gpubuild import ir
from gpubuild.analysis.slices import ForwardSlice, without_checks

# For each operation: the reduction that it belongs to, and the operands that may hold the total.
_STEPS: Mapping[str, tuple[str, tuple[int, ...]]] = {
    "add": ("add", (0, 1)),
    "sub": ("add", (0,)),
    "fma": ("add", (2,)),
    "mul": ("mul", (0, 1)),
    "div": ("mul", (0,)),
    "neg": ("mul", (0,)),
    "and": ("and", (0, 1)),
    "or": ("or", (0, 1)),
    "xor": ("xor", (0, 1)),
    "not": ("xor", (0,)),
}


def is_range_check(check: ir.Check) -> bool:
    """Whether a check is only that an integer fits its type."""
    return "overflow" in check.message or "does not fit" in check.message


def accumulation_kind(body: ir.Body, variable: ir.Variable) -> str | None:
    """The one operation by which a body takes other values into a variable, checks aside."""
    influence, essential = ForwardSlice(body, [variable]), without_checks(body)
    scalar = ir.scalar_type(variable)
    kinds = set()
    for statement in filter(influence.reaches, ir.walk(body)):
        held = [k for k, v in enumerate(ir.operands(statement)) if v in influence.values]
        match statement:
            case ir.Read() | ir.Check():
                continue
            case ir.Write() if held:
                continue
            case ir.Apply(temp) if temp not in essential:
                continue
            case ir.Apply(_, "select") if held == [1, 2]:
                continue
            case ir.Apply(ir.Temp(ir.Scalar() as target), "convert" | "bitcast" as name):
                if scalar.is_float:
                    keeps = name == "convert" and target.is_float
                else:
                    keeps = scalar.is_integer and target.is_integer
                if keeps and target.bits >= scalar.bits:
                    continue
            case ir.Apply(_, name) if len(held) == 1:
                name = "xor" if (name, scalar) == ("ne", ir.BOOL) else name
                kind, places = _STEPS.get(name.removesuffix("_nowrap"), ("", ()))
                if held[0] in places:
                    kinds.add(kind)
                    continue
        return None
    return kinds.pop() if len(kinds) == 1 else None
