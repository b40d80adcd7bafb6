"""The arithmetic, comparison and conversion instructions, with .NET's rules."""

from __future__ import annotations

import operator

from gpubuild import ir

from .emitter import Emitter
from .memory import References
from .values import (
    NULL,
    Alternatives,
    Array,
    CellRef,
    Compound,
    MemoryRef,
    Null,
    Refusal,
    Token,
    Value,
    misuse,
    number,
)

_OVERFLOW = "arithmetic overflowed in a `checked` context"
_OPPOSITE = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}
_REFERENCES = (MemoryRef, CellRef, Alternatives, Null)
UNSIGNED = {ir.I8: ir.U8, ir.I16: ir.U16, ir.I32: ir.U32, ir.I64: ir.U64}


def _unify(
    e: Emitter, a: ir.Value, b: ir.Value, unsigned: bool = False
) -> tuple[ir.Value, ir.Value]:
    """Two values from the stack in the one type that an instruction computes in."""
    left, right = ir.scalar_type(a), ir.scalar_type(b)
    if left.is_float != right.is_float or ir.F16 in (left, right):
        raise misuse(a, "a number of the other operand's type")
    common = max(ir.I32, left, right, key=lambda scalar: (scalar.is_float, scalar.bits))
    if unsigned:
        common = UNSIGNED.get(common, common)
    return e.convert(a, common), e.convert(b, common)


def _as_bools(a: ir.Value, b: ir.Value) -> tuple[ir.Value, ir.Value] | None:
    """Both as bools, if one is and the other is 0 or 1."""
    if ir.BOOL not in (a.type, b.type):
        return None
    a, b = (
        ir.const(ir.BOOL, v.value) if isinstance(v, ir.Const) and v.value in (0, 1) else v
        for v in (a, b)
    )
    return (a, b) if a.type is b.type else None


def binary(m: References, name: str, suffix: str, left: Value, right: Value) -> Value:
    """`add`, `sub`, `mul`, `div`, `rem`, `and`, `or`, `xor`, `shl` or `shr`."""
    if type(left) is ir.Const and type(right) is ir.Const and left.type is right.type is ir.I32:
        is_plain = not suffix and name not in ("div", "rem")  # Static initialisers are mostly this.
        if is_plain and (folded := ir.fold(name, (left, right), ir.I32)):
            return folded
    if name in ("add", "sub") and (isinstance(left, _REFERENCES) or isinstance(right, _REFERENCES)):
        return _pointer_arithmetic(m, name, left, right)
    a, b, unsigned = number(left), number(right), suffix.endswith("un")
    if name in ("and", "or", "xor") and (bools := _as_bools(a, b)):
        return m.op(name, *bools)
    if name in ("shl", "shr"):
        a = _unify(m, a, ir.const(ir.I32, 0), unsigned)[0]
        return m.widen(shift(m, name, a, b))
    a, b = _unify(m, a, b, unsigned)
    if name in ("and", "or", "xor") and ir.scalar_type(a).is_float:
        raise misuse(a, "an integer")
    if name in ("div", "rem"):
        return m.widen(divide(m, name, a, b))
    if suffix.startswith("ovf"):
        return m.widen(checked(m, name, a, b))
    return m.op(f"{name}_nowrap" if _cannot_wrap(m, name, a, b) else name, a, b)


def _cannot_wrap(m: References, name: str, a: ir.Value, b: ir.Value) -> bool:
    """Whether a result is sure to fit: a loop's `i++`, or a thread's position in the grid."""
    if name == "add" and isinstance(b, ir.Const) and b.value == 1:
        return a in m.not_greatest
    first, second = sorted((m.definition(a), m.definition(b)), key=lambda made: made[0])
    axis = second[0][-2:]
    if name == "mul":
        return first[0] == f"block_dim{axis}" and second[0] in (
            f"block_idx{axis}",
            f"grid_dim{axis}",
        )
    if name == "add" and first[0] == "mul_nowrap" and second[0] == f"thread_idx{axis}":
        return {m.definition(v)[0] for v in first[1]} == {f"block_idx{axis}", f"block_dim{axis}"}
    return False


def shift(e: Emitter, name: str, value: ir.Value, count: ir.Value) -> ir.Value:
    """A shift, without the mask that C# puts on the count, since the operation has its own."""
    scalar = ir.scalar_type(value)
    operation, operands = e.definition(count)
    if operation == "and" and operands[1] == ir.const(ir.I32, scalar.bits - 1):
        count = operands[0]
    return e.op(name, value, e.convert(count, scalar))


def divide(e: Emitter, name: str, a: ir.Value, b: ir.Value) -> ir.Value:
    """`div` or `rem`, of two values of one type."""
    scalar = ir.scalar_type(a)
    if scalar.is_float:
        return e.op("div" if name == "div" else "fmod", a, b)
    if e.checked:
        e.check(e.op("ne", b, 0), "an integer was divided by zero")
        if scalar.is_signed:
            fits = e.op("or", e.op("ne", b, -1), e.op("ne", a, scalar.minimum))
            e.check(fits, "the least integer was divided by -1")
    return e.op("quot" if name == "div" else "rem", a, b)


def checked(e: Emitter, name: str, a: ir.Value, b: ir.Value) -> ir.Value:
    """`add`, `sub` or `mul` in a `checked` context, which wraps unless the build is checked."""
    result, scalar = e.op(name, a, b), ir.scalar_type(a)
    if not e.checked or scalar.is_float:
        return result
    if name == "mul":
        sign = e.op("shr", result, scalar.bits - 1) if scalar.is_signed else 0
        fits = e.op("eq", e.op("mul_high", a, b), sign)
    elif not scalar.is_signed:
        fits = e.op("ge", result, a) if name == "add" else e.op("ge", a, b)
    else:
        other = e.op("xor", b, result if name == "add" else a)
        fits = e.op("ge", e.op("and", e.op("xor", a, result), other), 0)
    e.check(fits, _OVERFLOW)
    return result


def unary(e: Emitter, name: str, value: Value) -> ir.Value:
    """`neg` or `not`."""
    a = number(value)
    return e.op(name, _unify(e, a, a if name == "neg" else ir.const(ir.I32, 0))[0])


def compare(m: References, name: str, unsigned: bool, left: Value, right: Value) -> ir.Value:
    """A comparison. For floats, `unsigned` means that it also holds if they are unordered."""
    if isinstance(left, Compound | Alternatives) or isinstance(right, Compound | Alternatives):
        return _compare_references(m, name, left, right)
    a, b = number(left), number(right)
    is_float = ir.scalar_type(a).is_float
    if unsigned and name == "gt" and not is_float and isinstance(b, ir.Const) and not b.value:
        name = "ne"
    if name in ("eq", "ne"):
        if not (bools := _as_bools(a, b)):
            return m.op(name, *_unify(m, a, b))
        if not isinstance(bools[1], ir.Const):
            return m.op(name, *bools)
        return bools[0] if (name == "eq") == bools[1].value else m.negate(bools[0])
    if is_float and unsigned:
        return m.negate(m.op(_OPPOSITE[name], *_unify(m, a, b)))
    return m.op(name, *_unify(m, a, b, unsigned))


def _compare_references(m: References, name: str, left: Value, right: Value) -> ir.Value:
    left, right = (NULL if isinstance(v, ir.Const) and not v.value else v for v in (left, right))
    if NULL in (left, right):
        is_set = m.is_set(left if right == NULL else right)
        return m.negate(is_set) if name == "eq" else is_set
    if isinstance(left, Alternatives):
        return number(m.by_kind(left, lambda a: _compare_references(m, name, a, right)))
    if isinstance(right, Alternatives):
        return number(m.by_kind(right, lambda b: _compare_references(m, name, left, b)))
    if isinstance(left, MemoryRef) and isinstance(right, MemoryRef):
        if may_overlap(left, right):
            return m.op(name, _distance(m, left, right), 0)
    elif name not in ("eq", "ne"):
        raise misuse(left, "a number")
    elif isinstance(left, Array) and isinstance(right, Array) and left.rank == right.rank:
        same = _compare_references(m, "eq", left.start, right.start)
        for extents in zip(left.shape, right.shape, strict=True):
            same = m.op("and", same, m.op("eq", *extents))
        return same if name == "eq" else m.negate(same)
    elif not all(isinstance(side, CellRef | MemoryRef | Token) for side in (left, right)):
        raise Refusal("a kernel cannot compare objects by identity", "compare numbers")
    elif isinstance(left, CellRef) and isinstance(right, CellRef) and _are_nested(left, right):
        raise m.needs_address(left, "for its address")
    return ir.const(ir.BOOL, (left == right) == (name == "eq"))


def _are_nested(a: CellRef, b: CellRef) -> bool:
    """Whether one is a member of the other, and so may have its address."""
    return a.cell is b.cell and a.path != b.path and all(map(operator.eq, a.path, b.path))


def may_overlap(a: MemoryRef, b: MemoryRef) -> bool:
    """Whether two references may lead into one piece of memory."""

    def pieces(reference: MemoryRef) -> set[object]:
        # Arguments may overlap, and all shared memory that the launch sizes is one piece.
        return {
            root if isinstance(root, ir.Allocation) and root.count else reference.pointer.space
            for root in reference.roots
        }

    return not pieces(a).isdisjoint(pieces(b))


def _distance(m: References, a: MemoryRef, b: MemoryRef) -> ir.Value:
    """The bytes from `b` to `a`."""
    if a.base is b.base:
        steps = m.op("sub_nowrap", m.convert(a.index, ir.I64), m.convert(b.index, ir.I64))
        distance = m.op("mul_nowrap", steps, ir.const(ir.I64, a.pointer.element.size))
    else:
        distance = m.op(
            "sub", *(m.op("address_bits", m.op("advance", r.base, r.index)) for r in (a, b))
        )
    return m.op("add_nowrap", distance, a.offset - b.offset)


def _pointer_arithmetic(m: References, name: str, left: Value, right: Value) -> Value:
    if isinstance(left, Alternatives | Null):
        return m.with_each(left, lambda option: _pointer_arithmetic(m, name, option, right))
    if isinstance(right, Alternatives | Null):
        return m.with_each(right, lambda option: _pointer_arithmetic(m, name, left, option))
    if name == "sub" and isinstance(left, MemoryRef) and isinstance(right, MemoryRef):
        return _distance(m, left, right)
    if name == "add" and isinstance(right, _REFERENCES):
        left, right = right, left
    count = _unify(m, number(right), ir.const(ir.I32, 0))[0]
    unit: ir.DataType = ir.U8
    operation, factors = m.definition(count)
    # C# scales the index to bytes, which is undone to keep the memory's own element type.
    if (
        operation == "mul"
        and isinstance(size := factors[1], ir.Const)
        and isinstance(left, MemoryRef)
    ):
        units = (left.pointer.element, *UNSIGNED.values())
        unit = next((unit for unit in units if unit.size == size.value), ir.U8)
        if unit.size == size.value:
            count = factors[0]
            operation, source = m.definition(count)
            count = source[0] if operation == "convert" and source[0].type is ir.I32 else count
    return m.advance(left, count if name == "add" else m.op("neg", count), unit)


def convert(e: Emitter, value: ir.Value, target: ir.Scalar, overflows: bool = False) -> ir.Value:
    """A cast of a value that has its own exact type. With `overflows`, it is a `checked` one."""
    source = ir.scalar_type(value)
    if overflows and e.checked and target.is_integer:
        e.check(fits(e, value, target), _OVERFLOW)
    if source.is_float and target.is_integer and target.bits < 32:
        value = e.convert(value, ir.I32)  # .NET saturates at the limits of `int`, and then wraps.
    return e.convert(value, target)


def fits(e: Emitter, value: ir.Value, target: ir.Scalar) -> ir.Value:
    """Whether a value, once truncated, is one of an integer type's."""
    source = ir.scalar_type(value)
    if source.is_float:
        # Both limits are powers of two, which an f32 holds exactly.
        whole = e.op("trunc", value if source.bits >= 32 else e.convert(value, ir.F32))
        return e.op("and", e.op("ge", whole, target.minimum), e.op("lt", whole, target.maximum + 1))
    value = value if source.bits >= 32 else e.convert(value, ir.I32)
    above = e.op("ge", value, target.minimum) if target.minimum > source.minimum else ir.TRUE
    below = e.op("le", value, target.maximum) if target.maximum < source.maximum else ir.TRUE
    return e.op("and", above, below)
