"""LLVM's arithmetic in the IR's terms. An integer is held as the signed type of its width."""

from __future__ import annotations

from collections.abc import Sequence

from gpubuild import ir

from .._llvm.refusals import Unsupported

_SIGNED = {8: ir.I8, 16: ir.I16, 32: ir.I32, 64: ir.I64}
_UNSIGNED = {8: ir.U8, 16: ir.U16, 32: ir.U32, 64: ir.U64}

# The operation, and whether it reads its operands as unsigned.
_OPERATIONS = {
    **{name: (name, False) for name in ("add", "sub", "mul", "and", "or", "xor", "shl")},
    **{f"f{name}": (name, False) for name in ("add", "sub", "mul", "div", "neg")},
    "frem": ("fmod", False),
    "sdiv": ("quot", False),
    "udiv": ("quot", True),
    "srem": ("rem", False),
    "urem": ("rem", True),
    "ashr": ("shr", False),
    "lshr": ("shr", True),
}
_OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}


def register_type(scalar: ir.Scalar) -> ir.Scalar:
    """The type in which a value of this one is held."""
    return _SIGNED[scalar.bits] if scalar.is_integer else scalar


def _widened(b: ir.Builder, value: ir.Value, unsigned: bool) -> ir.Value:
    scalar = ir.scalar_type(value)
    if scalar.is_float:
        return b.convert(value, ir.F32) if scalar is ir.F16 else value
    if scalar is ir.BOOL:
        return b.convert(value, ir.I32) if unsigned else b.apply("neg", b.convert(value, ir.I32))
    types = _UNSIGNED if unsigned else _SIGNED
    return b.convert(b.convert(value, types[scalar.bits]), types[max(scalar.bits, 32)])


def operate(
    b: ir.Builder, opcode: str, flags: Sequence[str], values: Sequence[ir.Value]
) -> ir.Value:
    """An instruction whose result has its operands' type."""
    if opcode not in _OPERATIONS:
        raise Unsupported("this construct, which has no meaning on a GPU that gpubuild knows")
    (name, unsigned), scalar = _OPERATIONS[opcode], ir.scalar_type(values[0])
    if scalar is ir.BOOL:
        if name == "xor" and values[1] == ir.TRUE:
            return b.apply("not", values[0])
        return b.apply({"add": "xor", "sub": "xor", "mul": "and"}.get(name, name), *values)
    if "nsw" in flags and name in ("add", "sub", "mul"):
        name += "_nowrap"
    operands = [_widened(b, value, unsigned) for value in values]
    if name in ("shl", "shr"):
        return b.convert(_shifted(b, opcode, *operands), scalar)
    return b.convert(b.apply(name, *operands), scalar)


def _shifted(b: ir.Builder, opcode: str, value: ir.Value, count: ir.Value) -> ir.Value:
    """As on NVIDIA's GPUs, a count past the width shifts all bits out. Programs rely on that."""
    scalar = ir.scalar_type(value)
    fits = b.apply("lt", b.convert(count, _UNSIGNED[scalar.bits]), scalar.bits)
    if opcode == "ashr":
        return b.apply("shr", value, b.apply("select", fits, count, scalar.bits - 1))
    return b.apply("select", fits, b.apply(_OPERATIONS[opcode][0], value, count), 0)


def compare_integers(b: ir.Builder, predicate: str, x: ir.Value, y: ir.Value) -> ir.Value:
    """`icmp`."""
    unsigned = predicate[0] == "u"
    return b.apply(predicate[-2:], _widened(b, x, unsigned), _widened(b, y, unsigned))


def compare_floats(b: ir.Builder, predicate: str, x: ir.Value, y: ir.Value) -> ir.Value:
    """`fcmp`, whose predicates that start with `u` hold for a NaN."""
    x, y, relation = _widened(b, x, False), _widened(b, y, False), predicate[1:]
    if predicate in ("true", "false"):
        return ir.const(ir.BOOL, predicate == "true")
    if predicate == "ord":
        return b.apply("and", b.apply("eq", x, x), b.apply("eq", y, y))
    if predicate == "one":
        return b.apply("or", b.apply("lt", x, y), b.apply("gt", x, y))
    if predicate[0] == "o" or predicate == "une":
        return b.apply(relation, x, y)
    opposite = "ord" if predicate == "uno" else f"o{_OPPOSITES[relation]}"
    return b.apply("not", compare_floats(b, opposite, x, y))


def cast(b: ir.Builder, opcode: str, value: ir.Value, target: ir.Scalar) -> ir.Value:
    """A conversion between scalars."""
    if opcode == "bitcast":
        return b.apply("bitcast", value, result=target)
    if opcode == "trunc" and target is ir.BOOL:
        value = b.apply("and", b.convert(value, ir.I32), 1)
    elif opcode in ("zext", "uitofp") and value.type is not ir.BOOL:
        value = b.convert(value, _UNSIGNED[ir.scalar_type(value).bits])
    elif value.type is ir.BOOL:
        value = _widened(b, value, unsigned=opcode in ("zext", "uitofp"))
    elif opcode in ("fptoui", "fptosi") and target is not ir.BOOL:
        # As on NVIDIA's GPUs, a narrow result is the low bits of a 32-bit one.
        types = _UNSIGNED if opcode == "fptoui" else _SIGNED
        value = b.convert(value, types[max(target.bits, 32)])
    return b.convert(value, target)
