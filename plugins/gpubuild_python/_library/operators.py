"""Python's arithmetic and bitwise operators, on any values."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from types import UnionType
from typing import Any

from gpubuild import ir

from .._limits import MAX_BITS
from .._values import complex_prelude, complexes, integers, prelude, widening
from .._values.conversions import check_range, wrapped
from .._values.emitter import Emitter
from .._values.enums import as_member, enum_of, is_flag, shared_enum
from .._values.kinds import (
    LIST_REMEDY,
    Complex,
    List,
    Number,
    PickedConstant,
    Record,
    Refusal,
    Text,
    Value,
    describe,
    is_array,
    items_of,
    require_items,
)
from .._values.methods import class_of, overrides, special_method
from .._values.numbers import (
    BOOL,
    LONG,
    Kind,
    Numeric,
    arithmetic_kind,
    cast,
    common,
    extreme_factor,
    float_kind,
    float_operation,
    is_numeric,
    kind_of,
    known,
    numeric,
    one_of,
    operands,
    outcome,
    own_value,
    stored_type,
    truth,
    wrap,
)

_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
_FLOAT = {"+": "add", "-": "sub", "*": "mul", "/": "div"}
_INTEGER = {
    **dict.fromkeys(("+", "-", "*"), integers.ring),
    **dict.fromkeys(("//", "%"), integers.divide),
    **dict.fromkeys(("<<", ">>"), integers.shift),
    **dict.fromkeys(("&", "|", "^"), integers.bitwise),
}
_MODULAR = ("+", "-", "*", "&", "|", "^")
_METHODS = {symbol: f.__name__.rstrip("_") for symbol, f in _BINARY.items()} | {"@": "matmul"}
_UNARY_METHODS = {"-": "__neg__", "+": "__pos__", "~": "__invert__"}


def fold(function: Callable[..., Any], values: Sequence[Numeric]) -> Value | None:
    """What Python gives for weak constants, or None if it must be left to the device's rules.

    A float that depends on one choice between constants stays such a choice, so needs no f64.
    So does an integer that would wrap as an `int`.
    """
    if any(isinstance(value, Number) for value in values):
        return None
    choices = {value for value in values if isinstance(value, PickedConstant)}
    try:
        if not choices:
            result = function(*values)
            return None if isinstance(result, complex) else result
        if len(choices) == 1:
            (choice,) = choices
            results = tuple(
                function(*(constant if value is choice else value for value in values))
                for constant in choice.constants
            )
            if all(isinstance(result, float) for result in results) or (
                all(type(result) is int for result in results)
                and not ir.I32.minimum <= min(results) <= max(results) <= ir.I32.maximum
            ):
                return PickedConstant(results, choice.build)
    except (ArithmeticError, ValueError, TypeError):
        pass
    return None


def _as_choice(out: Emitter, value: Numeric) -> Numeric:
    if not isinstance(value, Number) or value.type is not ir.BOOL:
        return value
    return PickedConstant((1, 0), lambda constants: out.apply("select", value.value, *constants))


def require_bits(count: float) -> None:
    """Refuse a constant that Python would take too long to compute."""
    if count > MAX_BITS:
        raise Refusal(
            f"this constant would have more than {MAX_BITS:,} bits",
            "If it is meant to wrap, give it a type, as in `gb.u64(3)`.",
        )


def _fold_binary(symbol: str, a: Any, b: Any) -> Any:
    if isinstance(a, int) and isinstance(b, int) and a:
        if symbol == "*":
            require_bits(a.bit_length() + b.bit_length())
        elif symbol == "**":
            require_bits((abs(a).bit_length() - 1) * b)
        elif symbol == "<<" and b > MAX_BITS:
            raise OverflowError  # It is left to the check at run time.
    return _BINARY[symbol](a, b)


def binary(out: Emitter, symbol: str, left: Value, right: Value) -> Value:
    if class_of(left) or class_of(right):
        name = _METHODS[symbol]
        result = by_methods(out, left, f"__{name}__", right, f"__r{name}__")
        if result is not NotImplemented:
            return result
    if symbol != "@" and (is_array(left) or is_array(right)):
        return out.elementwise(functools.partial(binary, out, symbol), left, right)
    if complexes.has_complex((left, right)) and symbol != "@":
        return _on_complex(out, symbol, left, right)
    if not (is_numeric(left) and is_numeric(right)) or symbol == "@":
        return _binary_of_others(symbol, left, right)
    result = _binary_of_numbers(out, symbol, numeric(left), numeric(right))
    if symbol in ("&", "|", "^") and is_flag(flags := shared_enum((left, right))):
        return as_member(result, flags)
    return result


def _binary_of_numbers(out: Emitter, symbol: str, a: Numeric, b: Numeric) -> Value:
    pair = a, b
    kinds = kind_of(out, a), kind_of(out, b)
    is_float = kinds[0].type.is_float or kinds[1].type.is_float
    if is_float and symbol in ("<<", ">>", "&", "|", "^"):
        culprit = a if kinds[0].type.is_float else b
        raise Refusal(
            f"`{symbol}` needs integers, and this is {describe(culprit)}",
            "For a power, write `**`."
            if symbol == "^"
            else "Convert it with `int(...)`, or take its bits with `gb.bitcast`.",
        )
    if not isinstance(a, Number) or not isinstance(b, Number):
        choices = [_as_choice(out, value) for value in pair] if is_float else pair
        if (result := fold(functools.partial(_fold_binary, symbol), choices)) is not None:
            return result
    if symbol == "**":
        return power(out, a, b)
    if is_float or symbol == "/":
        return _on_floats(out, symbol, pair)
    if kinds == (BOOL, BOOL) and symbol in "&|^":
        return wrap(integers.bitwise(out, symbol, truth(out, a), truth(out, b)))
    kind = arithmetic_kind(out, pair)
    if symbol in ("//", "%"):
        kind = keeping_signs(out, kind, pair)
        if known(b) == 0:
            out.warn("this divides by zero", "Test the divisor first.")
    elif symbol in ("<<", ">>"):
        _check_count(out, b)
    operation = _INTEGER[symbol]
    return on_integers(out, symbol, pair, kind, lambda x, y: operation(out, symbol, x, y))


def _on_complex(out: Emitter, symbol: str, left: Value, right: Value) -> Value:
    if isinstance(left, Record) or isinstance(right, Record):
        return _binary_of_others(symbol, left, right)
    if symbol not in (*_FLOAT, "**"):
        raise Refusal(f"there is no `{symbol}` for complex numbers", "Use `.real` and `.imag`.")
    if (result := complexes.folded(_BINARY[symbol], (left, right))) is not None:
        return result
    if symbol == "**":
        exponent = None if isinstance(right, Number) else known(right)
        if exponent is None or not 0 < abs(exponent) < 100 or exponent % 1:
            return complexes.inlined(out, complex_prelude.power, left, right)
        result = _multiply_out(out, left, int(abs(exponent)))
        return result if exponent > 0 else binary(out, "/", 1, result)
    if symbol in "*/":  # A constant is lost to an f32 only if both its parts are.
        largest = [
            max(p, key=lambda n: abs(known(n) or 0)) for p in map(complexes.parts, (left, right))
        ]
        _require_factors(out, largest)
    if symbol == "/":
        return complexes.inlined(out, complex_prelude.divide, left, right)
    return complexes.ring(out, symbol, left, right)


def _on_floats(out: Emitter, symbol: str, pair: tuple[Numeric, Numeric]) -> Numeric:
    def compute(x: ir.Value, y: ir.Value) -> ir.Value:
        if symbol in _FLOAT:
            return out.apply(_FLOAT[symbol], x, y)
        function = prelude.float_floor_divide if symbol == "//" else prelude.float_modulo
        return own_value(out, out.inline(function, wrap(x), wrap(y)))

    factor = None if symbol in ("+", "-") else _require_factors(out, pair)
    result = float_operation(out, pair, compute)
    if factor and isinstance(result, Number) and result.weak:
        result.origin = widening.Origin([result.origin] if result.origin else [], extreme=factor)
    return result


def _require_factors(out: Emitter, values: Sequence[Numeric]) -> float | None:
    """Refuse a factor that would become zero as an f32, and give one that has not met one yet."""
    factor = extreme_factor(values)
    if factor and float_kind(out, values).type is ir.F32:
        raise Refusal(
            f"{factor} does not fit in f32",
            "Convert the other operand with `gb.f64(...)`, or put the constants together first.",
        )
    return factor


def _check_count(out: Emitter, count: Numeric) -> None:
    if (known(count) or 0) < 0 and not isinstance(count, Number):
        raise Refusal(f"the count of a shift cannot be negative, and this is {count}")
    if out.checked and out.bounds(value := own_value(out, count))[0] < 0:
        out.check(out.apply("ge", value, 0), "a shift has the negative count {}", value)


def _widens_for(
    out: Emitter, symbol: str, values: Sequence[ir.Value], is_weak: bool
) -> frozenset[ir.Scalar]:
    """The types that an operation on i32, which may overflow, is given 64 bits for."""
    spans = [out.bounds(value) for value in values]
    if symbol in ("+", "-") and any(low >= -1024 and high <= 1024 for low, high in spans):
        return widening.STEP
    # Wide bounds show nothing: they come from the type, as those of `i // 32` do.
    varying = (span for span in spans if span[0] != span[1])
    is_vague = any(max(map(abs, span)) >> (30 if is_weak else 16) for span in varying)
    if symbol not in ("*", "<<", "**") or is_vague:
        return widening.ARITHMETIC
    seconds = spans[1] if symbol == "*" else [min(max(n, 0), 32) for n in spans[1]]
    corners = [_BINARY[symbol](first, second) for first in spans[0] for second in seconds]
    # The slack is for rounding down, as in `n // 100_000 * 100_000`.
    is_outgrown = max(corners) > ir.I32.maximum or min(corners) < 1.5 * ir.I32.minimum
    return widening.OUTGROWN if is_outgrown else widening.ARITHMETIC


def on_integers(
    out: Emitter,
    symbol: str,
    numbers: Sequence[Numeric],
    kind: Kind,
    compute: Callable[..., ir.Value],
) -> Numeric:
    """An operator, or a function if `symbol` is empty. It has 64 bits if its result needs them."""
    site, unproved, was_unbounded = out.site, out.unproved, out.is_unbounded
    if kind.type is ir.I32 and site in out.findings.widened:
        kind = Kind(ir.I64, True) if kind.weak else LONG
    wraps = symbol in _MODULAR and not (kind.type.is_signed or kind.weak)
    ready = [
        wrapped(out, n, kind.type)
        if wraps and isinstance(n, Number) and n.weak
        else cast(out, n, kind.type)
        for n in numbers
    ]
    out.is_unbounded |= kind.weak or kind.is_long
    try:
        result = outcome(out, compute(*ready), kind, numbers)
    finally:
        out.is_unbounded = was_unbounded
    if not isinstance(result, Number):
        return result
    if kind.type is ir.I32 and out.unproved > unproved:
        result.origin = result.origin or widening.Origin()
        result.origin.site = site
        result.origin.widens_for = _widens_for(out, symbol, ready, kind.weak)
    elif result.origin:
        result.origin.shrinks = symbol in ("%", "&", "//", ">>")
    if symbol in ("&", "|", "^", ">>", "//", "%") and (narrow := stored_type(numbers)):
        result.stored = None if narrow.is_signed and symbol == "//" else narrow
    return result


def keeping_signs(out: Emitter, kind: Kind, values: Sequence[Numeric]) -> Kind:
    """The type for an operation that a wrapped operand would spoil.

    A weak integer that is seen to go below zero, as in `range(-1, 2)`, cannot become unsigned. Any
    other is checked.
    """
    if kind.type in (ir.U32, ir.U64):
        numbers = [value for value in values if isinstance(value, Number)]
        for number in numbers:
            if number.type.minimum < out.bounds(number.value)[0] < 0:
                return common([kind, Kind(number.type)])
        for number in numbers:
            check_range(out, number.value, kind.type, "convert the other operand with gb.i64(...)")
    return kind


def written_binary(out: Emitter, symbol: str, left: Value, right: Value) -> Value:
    """An operator as the source has it, which may be one such as `+=`."""
    plain = symbol.removesuffix("=")
    if isinstance(left, List) and symbol != plain:
        raise Refusal(f"`{symbol}` would change a list, which a kernel cannot do", LIST_REMEDY)
    method = special_method(left, f"__i{_METHODS[plain]}__") if symbol != plain else None
    if method and (result := out.inline(method, left, right)) is not NotImplemented:
        return result
    return binary(out, plain, left, right)


def by_methods(out: Emitter, left: Value, name: str, right: Value, reflected: str) -> Value:
    """What the operands' own methods give for an operator, or else `NotImplemented`."""
    attempts = [(left, name, right), (right, reflected, left)]
    if overrides(right, left, reflected):
        attempts.reverse()
    for owner, method, other in attempts:
        function = special_method(owner, method)
        if function and (result := out.inline(function, owner, other)) is not NotImplemented:
            return result
    return NotImplemented


def _binary_of_others(symbol: str, left: Value, right: Value) -> Value:
    first, second = items_of(left), items_of(right)
    has_tuple = isinstance(left, tuple) or isinstance(
        right, tuple
    )  # To join two records would be a slip.
    if symbol == "+" and has_tuple and first is not None and second is not None:
        return List(first + second) if isinstance(left, List) else first + second
    if symbol == "|" and all(isinstance(side, type | UnionType | None) for side in (left, right)):
        return (left or type(None)) | right
    items, count = (left, right) if isinstance(left, tuple) else (right, left)
    if symbol == "*" and isinstance(items, tuple) and type(count) is int:
        require_items(len(items) * count)
        return type(items)(items * count)
    if isinstance(left, str | Text) and (symbol == "%" or isinstance(right, str | Text)):
        raise Refusal(f"a kernel cannot apply `{symbol}` to strings", "Write one f-string.")
    if isinstance(record := left if isinstance(left, Record) else right, Record):
        method = f"__{'' if record is left else 'r'}{_METHODS[symbol]}__"
        raise Refusal(
            f"there is no `{symbol}` for {describe(left)} and {describe(right)}",
            f"Work on the fields, or give {record.kind.__name__} a method `{method}` for it.",
        )
    numeric(left), numeric(right)
    raise Refusal("`@` needs arrays", "For numbers, write `*`.")


def _multiply_out(out: Emitter, base: Value, exponent: int) -> Value:
    result: Value = base
    for digit in bin(exponent)[3:]:
        result = binary(out, "*", result, result)
        if digit == "1":
            result = binary(out, "*", result, base)
    return result


def _integer_power(out: Emitter, base: ir.Value, exponent: ir.Value) -> ir.Value:
    if isinstance(exponent, ir.Const):
        result = _multiply_out(out, wrap(base), int(exponent.value)) if exponent.value else 1
    else:
        if out.checked and out.bounds(exponent)[0] < 0:
            message = "an integer has the negative power {}: make the base a float"
            out.check(out.apply("ge", exponent, 0), message, exponent)
        if known(wrap(base)) == 2:
            result = binary(out, "<<", 1, wrap(exponent))
        else:
            result = out.inline(prelude.integer_power, wrap(base), wrap(exponent))
    return cast(out, result, ir.scalar_type(base))


def power(out: Emitter, base: Numeric, exponent: Numeric, as_float: bool = False) -> Value:
    """`**`. Integers give an integer, unless the exponent is known not to be positive."""
    pair, constant = (base, exponent), known(exponent)
    if not as_float and not any(kind_of(out, value).type.is_float for value in pair):
        low, high = out.bounds(own_value(out, exponent))
        if not low < 0 >= high:
            compute = functools.partial(_integer_power, out)
            return on_integers(out, "**", pair, arithmetic_kind(out, pair), compute)

    def of_floats(x: ir.Value, y: ir.Value) -> ir.Value:
        if constant in (1, 2, 3, 4):
            return own_value(out, _multiply_out(out, wrap(x), int(constant)))
        if constant == -1:
            return out.apply("div", 1.0, x)
        return out.apply("sqrt", x) if constant == 0.5 else out.apply("pow", x, y)

    _require_factors(out, [base, *(v for v in [exponent] if isinstance(v, Number))])
    return float_operation(out, pair, of_floats)


def _not(out: Emitter, value: Value) -> Value:
    result = wrap(out.apply("not", truth(out, value)))
    if isinstance(result, Number) and isinstance(value, Number) and value in out.none_tests:
        subject, is_negated = out.none_tests[value]
        out.none_tests[result] = subject, not is_negated
    return result


def unary(out: Emitter, symbol: str, value: Value) -> Value:
    if symbol == "not":
        return _not(out, value)
    if is_array(value):
        return out.elementwise(functools.partial(unary, out, symbol), value)
    if method := special_method(value, _UNARY_METHODS[symbol]):
        return out.inline(method, value)
    if isinstance(value, Complex) and symbol != "~":
        opposite = (complexes.negated(out, part) for part in complexes.parts(value))
        return value if symbol == "+" else Complex(tuple(opposite))
    if symbol == "~" and is_flag(flags := enum_of(value)):
        others = unary(out, "~", as_member(numeric(value), None))
        return as_member(binary(out, "&", others, (~flags(0)).value), flags)
    number = as_member(numeric(value), None)
    kind = arithmetic_kind(out, [number])
    if symbol == "~":
        if kind.type.is_float:
            raise Refusal(f"`~` needs an integer, and this is {describe(number)}")
        if kind_of(out, number) == BOOL:
            return unary(out, "not", number)
        if isinstance(number, int):
            return ~number
        if (narrow := stored_type([number])) and not narrow.is_signed:
            return binary(out, "^", number, narrow.maximum)
        return one_of(out.apply("not", cast(out, number, kind.type)), kind, [number])
    if (result := fold(operator.neg if symbol == "-" else operator.pos, [number])) is not None:
        return result
    if symbol == "+" or not kind.type.is_float:
        return number if kind.type.is_float else binary(out, symbol, 0, number)
    return outcome(out, out.apply("neg", *operands(out, [number], kind)), kind, [number])
