"""The table of library methods, and what their implementations are given."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpubuild import ir

from .._machine import layout
from .._machine.values import Refusal, Value, number
from .._metadata.types import Method, PointerType, Signature, Type, definition_of, name_of

if TYPE_CHECKING:
    from .._machine.machine import Machine


@dataclass(frozen=True)
class Call:
    """A call of a library method. A constructor is not given `this`, and gives the new value."""

    m: Machine
    method: Method
    arguments: Sequence[Value]

    @property
    def name(self) -> str:
        return self.method.name

    @property
    def result(self) -> Type:
        return self.method.signature.result

    @property
    def types(self) -> tuple[Type, ...]:
        """The type of each argument, `this` included."""
        signature, owner = self.method.signature, self.method.owner
        if not signature.has_this or self.name == ".ctor":
            return signature.parameters
        return (PointerType(owner) if layout.is_value_type(owner) else owner), *signature.parameters

    def type(self, position: int) -> Type:
        """An argument's type, without its `ref`."""
        type_ = self.types[position]
        return type_.target if isinstance(type_, PointerType) else type_

    def value(self, position: int) -> Value:
        """An argument, read if it is passed by reference."""
        if isinstance(self.types[position], PointerType):
            return self.m.load(self.arguments[position], self.type(position))
        return self.arguments[position]

    def scalar(self, position: int) -> ir.Value:
        """A numeric argument, in the type that it is declared with."""
        return self.m.convert(number(self.value(position)), scalar_type(self.type(position)))

    def give(self, value: ir.Value) -> ir.Value:
        """A number as the method's result."""
        return self.m.fit(value, scalar_type(self.result))


Implementation = Callable[[Call], Value | None]
"""Gives the result, null if there is none, or None for an overload that it does not have."""

_TABLE: dict[tuple[str, str], list[Implementation]] = {}


def provides(owners: str | Iterable[str], names: str) -> Callable[[Implementation], Implementation]:
    """Register the methods with some names, separated by spaces, of one type or of several."""

    def register(implementation: Implementation) -> Implementation:
        for owner in [owners] if isinstance(owners, str) else owners:
            for name in names.split():
                _TABLE.setdefault((owner, name), []).append(implementation)
        return implementation

    return register


def call(m: Machine, method: Method, arguments: Sequence[Value]) -> Value | None:
    """The result of a method, or None if it is not one of the library's."""
    owner = name_of(method.owner)
    if method.definition is None and (scalar := layout.scalar_of(method.owner)):
        owner = owner if owner in layout.PRIMITIVES else f"enum {scalar}"
    elif method.definition is None and definition_of(method.owner):
        owner = "System.ValueType"
    for implementation in _TABLE.get((owner, method.name), ()):
        steps = m.steps
        try:
            result = implementation(Call(m, method, arguments))
        except (LookupError, ValueError):
            if m.steps != steps:  # It came from a lambda's code.
                raise
            # It lacks an argument or a type argument that every known overload has.
            raise refusal(method) from None
        if result is not None:
            return result
    return None


def static_method(owner: Type, name: str, result: Type, *parameters: Type) -> Method:
    """A method of the library, for one implementation to call another."""
    return Method(owner, name, Signature(False, 0, result, parameters))


def scalar_type(type_: Type) -> ir.Scalar:
    """The scalar of a type that must be a number."""
    if scalar := layout.scalar_of(type_):
        return scalar
    if name_of(type_) == "System.Decimal":
        raise layout.unusable(type_)
    raise Refusal(f"this works on numbers, and `{type_}` is not one", "apply it to each field")


_ADVICE = {
    r"System\.(String|Text\..*)": (
        "a kernel cannot compute with strings",
        "use numbers or an enum; text can only be thrown, asserted or written to Console",
    ),
    r"System\.Collections\.(Generic\.)?I[A-Z].*": (
        "it is a virtual call",
        "use an array or a span",
    ),
    r"System\.HashCode": (
        "a kernel has no hash codes",
        "mix the bits of the fields with a function of your own",
    ),
    r"System\.Collections\.Generic\.KeyValuePair.*": ("it belongs to collections", "use a tuple"),
    r"System\.(ReadOnly)?Memory`1|System\.ArraySegment`1": (
        "it refers to the heap",
        "use a `Span<T>`, or an array and an offset",
    ),
    r"System\.Delegate": ("a delegate has one target in a kernel", "call each from one lambda"),
    r"System\.Char": ("a kernel has no Unicode tables", "use `char.IsAsciiDigit` and the like"),
    r"System\.(Numerics\.Vector`1|Runtime\.Intrinsics\..*)": (
        "it stands for a CPU's SIMD instructions",
        "give each thread one element, or use `Vector2` to `Vector4`",
    ),
    r"System\.(U?Int128|Numerics\.BigInteger)": (
        "a kernel's integers have at most 64 bits",
        "`Math.BigMul(a, b, out low)` gives both halves of a product",
    ),
    r"System\.Collections\..*": (
        "a kernel has no heap for a collection",
        "use `stackalloc`, `new T[n]` with a constant length, or a `static readonly` list",
    ),
    r"System\.Linq\..*": (
        "this would make a collection, or is not fused into a loop",
        "use `Where`, `Select`, `Sum`, `Min`, `Max`, `Count`, `Any` or `All`, or write the loop",
    ),
    r"System\.Decimal": ("a GPU has no `decimal`", "use `double`, or `long` with a fixed scale"),
    r"System\.Random": (
        "it is a class that lives on the host",
        "pass in an array of random numbers, or hash the thread's index",
    ),
    r"System\.(Object|ValueType|Enum)": (
        "it is a virtual call",
        "compare fields, or give the struct a method of its own",
    ),
}


def refusal(method: Method) -> Refusal:
    """The error for a method of the base library that kernels do not have."""
    parameters = ", ".join(map(str, method.signature.parameters))
    shown = (
        f"`{method}`" if method.name.startswith(("get_", "set_")) else f"`{method}({parameters})`"
    )
    owner = "System.HashCode" if method.name == "GetHashCode" else name_of(method.owner)
    for pattern, (reason, remedy) in _ADVICE.items():
        if re.fullmatch(pattern, owner):
            return Refusal(f"{shown} is not available: {reason}", remedy)
    return Refusal(
        f"{shown} is not available in a kernel",
        "compute it on the host, or write it as a static method of your own",
    )
