"""Tuples, nullable values, `typeof`, and the other small parts of the base library."""

from __future__ import annotations

from gpubuild import ir

from .._machine import calls, layout
from .._machine.values import (
    NULL,
    Array,
    Boxed,
    Closure,
    Refusal,
    Struct,
    Text,
    Token,
    Value,
    misuse,
    number,
)
from .._metadata.types import (
    Field,
    Named,
    Type,
    arguments_of,
    definition_of,
    name_of,
)
from .numerics import complexes
from .registry import Call, provides

NULLABLE = "System.Nullable`1"
_REF_CELL, _OPERATORS = "Microsoft.FSharp.Core.FSharpRef`1", "Microsoft.FSharp.Core.Operators"
TUPLES = [f"System.ValueTuple`{count}" for count in range(1, 9)]


def static_field(field: Field) -> Value:
    """The value of a static field of the base library."""
    match name_of(field.owner), field.name:
        case "System.IntPtr" | "System.UIntPtr", "Zero":
            return ir.const(ir.I64, 0)
        case "System.BitConverter", "IsLittleEndian":
            return ir.TRUE
        case complexes.COMPLEX, name if value := complexes.constant(name):
            return value
        case layout.IMMUTABLE_ARRAY, "Empty":
            return Array.of(arguments_of(field.owner)[0], NULL, ir.const(ir.I32, 0))
        case "System.String", "Empty":
            return Text((), "")
    if isinstance(field.owner, Named) and field.owner.missing:
        raise layout.unusable(field.owner)
    raise Refusal(f"`{field}` is not available in a kernel", "use a constant of your own")


@provides(TUPLES, ".ctor")
@provides("System.ValueTuple", "Create")
def _tuple(c: Call) -> Value:
    parts = tuple(map(c.m.coerce, c.arguments, c.types))
    return Struct(parts, c.method.owner if c.name == ".ctor" else c.result)


@provides(NULLABLE, ".ctor")
def _nullable(c: Call) -> Value:
    return Struct((ir.TRUE, c.m.coerce(c.arguments[0], c.types[0])), c.method.owner)


@provides(NULLABLE, "get_HasValue get_Value GetValueOrDefault")
def _nullable_part(c: Call) -> Value:
    nullable = c.value(0)
    if not isinstance(nullable, Struct):
        raise misuse(nullable, "a nullable value")
    present, value = c.m.is_set(nullable.parts[0]), nullable.parts[1]
    if c.name == "get_Value" and c.m.checked:
        c.m.check(present, "a nullable value that is null was used")
    if len(c.arguments) > 1:
        return c.m.choose(present, lambda: value, lambda: c.m.coerce(c.arguments[1], c.result))
    return present if c.name == "get_HasValue" else value


@provides("System.Activator", "CreateInstance")
def _new_of_type_parameter(c: Call) -> Value | None:
    if not c.method.arguments:
        return None
    if not layout.is_value_type(c.result):
        raise layout.unusable(c.result)
    definition = definition_of(c.result)
    for method in definition.methods if definition else ():
        if method.name == ".ctor" and not method.signature.parameters:
            return calls.construct(c.m, method.bind(c.result), [])
    return layout.default_of(c.result)


@provides("System.Type", "GetTypeFromHandle")
def _type_of(c: Call) -> Value:
    return c.arguments[0]


def _token_type(value: Value) -> Type:
    if not isinstance(value, Token) or value.member is None or isinstance(value.member, Field):
        raise misuse(value, "a `typeof`")
    return value.member


@provides("System.Type", "op_Equality op_Inequality")
def _same_type(c: Call) -> Value:
    same = _token_type(c.arguments[0]) == _token_type(c.arguments[1])
    return ir.const(ir.BOOL, same == (c.name == "op_Equality"))


@provides("System.Type", "get_IsValueType")
def _is_value_type(c: Call) -> Value:
    return ir.const(ir.BOOL, layout.is_value_type(_token_type(c.arguments[0])))


@provides("System.Enum", "HasFlag")
def _has_flag(c: Call) -> Value | None:
    value, flag = c.arguments
    if not isinstance(value, Boxed) or not isinstance(flag, Boxed) or value.type != flag.type:
        return None
    bits = number(flag.parts[0])
    return c.m.op("eq", c.m.op("and", number(value.parts[0]), bits), bits)


@provides("System.Runtime.CompilerServices.RuntimeHelpers", "GetObjectValue")
def _identity(c: Call) -> Value:
    return c.arguments[0]


@provides(_REF_CELL, ".ctor")
@provides(_OPERATORS, "Ref")
def _new_ref_cell(c: Call) -> Value:
    """F#'s `ref`, which is how its lambdas share a variable."""
    place = c.m.new_place(c.types[0], c.arguments[0], "ref", escapes=True)
    return Closure((place,), Named(_REF_CELL, c.types), ("contents@",))


@provides(_REF_CELL, "get_Value get_contents set_Value set_contents")
@provides(_OPERATORS, "op_Dereference op_ColonEquals")
def _use_ref_cell(c: Call) -> Value:
    def use(cell: Value) -> Value:
        if not isinstance(cell, Closure):
            raise misuse(cell, "a `ref` cell")
        if c.arguments[1:]:
            return c.m.store(cell.parts[0], c.arguments[1], c.types[1])
        return c.m.load(cell.parts[0], c.result)

    return c.m.with_each(c.arguments[0], use)


@provides("System.GC", "KeepAlive")
def _nothing(c: Call) -> Value:
    return NULL


@provides("Microsoft.FSharp.Collections.ArrayModule", "ZeroCreate")
@provides("System.GC", "AllocateUninitializedArray")
def _new_array(c: Call) -> Value:
    return calls.new_array(c.m, c.method.arguments[0], c.arguments[:1])
