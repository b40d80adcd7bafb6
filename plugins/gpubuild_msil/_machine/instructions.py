"""The instructions that do not jump. Each handler gives the value to push, if there is one."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

from gpubuild import ir

from .._metadata.code import Instruction
from .._metadata.tail_calls import TAIL
from .._metadata.types import (
    BYTE,
    OBJECT,
    VOID,
    ArrayType,
    Field,
    Named,
    PointerType,
    Type,
    arguments_of,
    definition_of,
    name_of,
)
from . import arithmetic, calls, layout
from .frame import Frame
from .values import (
    NULL,
    Alternatives,
    Array,
    Boxed,
    CellRef,
    Closure,
    Delegate,
    MemoryRef,
    Null,
    Receiver,
    Refusal,
    Struct,
    Text,
    Token,
    Value,
    inside,
    known_integer,
    misuse,
    number,
)

if TYPE_CHECKING:
    from .machine import Machine

_Handler = Callable[["Machine", Frame, Instruction], Value | None]
_HANDLERS: dict[str, _Handler] = {}

# fmt: off
_SUFFIX_TYPES = {suffix: Named(f"System.{name}") for suffix, name in {
    "i1": "SByte", "u1": "Byte", "i2": "Int16", "u2": "UInt16", "i4": "Int32", "u4": "UInt32",
    "i8": "Int64", "u8": "UInt64", "i": "IntPtr", "u": "UIntPtr", "r4": "Single", "r8": "Double",
    "r": "Double",
}.items()}
# fmt: on
_CACHE_HOLDER = re.compile(r".*\+(<>[cO](__.*)?|_Closure\$__.*)|<PrivateImplementationDetails>")


def execute(m: Machine, frame: Frame, instruction: Instruction) -> None:
    """Interpret one instruction."""
    handler = _HANDLERS.get(instruction.name)
    if handler is None:
        raise Refusal(
            f"this compiles to the instruction `{instruction.name}`, which a kernel cannot use",
            "move it to the host's code",
        )
    if (value := handler(m, frame, instruction)) is not None:
        frame.stack.append(value)


def _handles(names: str) -> Callable[[_Handler], _Handler]:
    def register(handler: _Handler) -> _Handler:
        _HANDLERS.update(dict.fromkeys(names.split(), handler))
        return handler

    return register


def _operand_type(f: Frame, i: Instruction) -> Type | None:
    """The type in an instruction's name or operand, or None for its `.ref` form."""
    return _SUFFIX_TYPES.get(i.suffix) if i.suffix else f.type(i.operand)


@_handles("nop break constrained readonly tail volatile no")
def _nothing(m: Machine, f: Frame, i: Instruction) -> None:
    pass


@_handles("unaligned")
def _unaligned(m: Machine, f: Frame, i: Instruction) -> None:
    if not any(following.name.endswith("blk") for following in f.following()[:1]):
        raise Refusal("a GPU cannot read or write a value that is not aligned", "use its bytes")


@_handles("dup")
def _dup(m: Machine, f: Frame, i: Instruction) -> Value:
    f.stack.append(value := f.pop())
    return value


@_handles("pop")
def _pop(m: Machine, f: Frame, i: Instruction) -> None:
    f.pop()


@_handles("ldc")
def _ldc(m: Machine, f: Frame, i: Instruction) -> Value:
    return ir.Const(layout.PRIMITIVES[_SUFFIX_TYPES[i.suffix].name], i.operand)


@_handles("ldnull")
def _ldnull(m: Machine, f: Frame, i: Instruction) -> Value:
    return NULL


@_handles("ldstr")
def _ldstr(m: Machine, f: Frame, i: Instruction) -> Value:
    return Text.of(f.definition.assembly.metadata.literal(i.operand))


@_handles("ldtoken")
def _ldtoken(m: Machine, f: Frame, i: Instruction) -> Value:
    return Token((), f.definition.assembly.member(i.operand, f.method.generics))


@_handles("sizeof")
def _sizeof(m: Machine, f: Frame, i: Instruction) -> Value:
    type_ = f.type(i.operand)
    return ir.const(ir.I32, 8 if isinstance(type_, PointerType) else layout.datatype_of(type_).size)


@_handles("ldloc ldarg")
def _load_local(m: Machine, f: Frame, i: Instruction) -> Value:
    local = f.local(i)
    if isinstance(local.reference, CellRef):  # The commonest instruction takes the short way.
        return m.read(local.reference.cell)
    return m.load(local.reference, local.type)


@_handles("ldloca ldarga")
def _local_address(m: Machine, f: Frame, i: Instruction) -> Value:
    return f.local(i).reference


def _refers_to_frame(value: Value, f: Frame) -> bool:
    def places(whole: Value) -> set[object]:
        cells: set[object] = {part.cell for part in inside(whole) if isinstance(part, CellRef)}
        return cells.union(*(part.roots for part in inside(whole) if isinstance(part, MemoryRef)))

    return any(places(value) & places(local.reference) for local in (*f.arguments, *f.locals))


@_handles("stloc starg")
def _store_local(m: Machine, f: Frame, i: Instruction) -> None:
    local, value = f.local(i), f.pop()
    if i.suffix == TAIL and _refers_to_frame(value, f):
        raise Refusal(
            "a method that ends by calling itself becomes a loop, which cannot pass on a reference "
            "to a local",
            "write the `ref`, `in` or `out` of the local in the call itself",
        )
    if isinstance(value, ir.Temp) and isinstance(local.reference, CellRef):
        ir.suggest_name(value, local.reference.cell.name)
    m.store(local.reference, value, local.type)


@_handles("add sub mul div rem and or xor shl shr")
def _binary(m: Machine, f: Frame, i: Instruction) -> Value:
    right = f.pop()
    return arithmetic.binary(m, i.name, i.suffix, f.pop(), right)


@_handles("neg not")
def _unary(m: Machine, f: Frame, i: Instruction) -> Value:
    return arithmetic.unary(m, i.name, f.pop())


@_handles("ceq cgt clt")
def _compare(m: Machine, f: Frame, i: Instruction) -> Value:
    right = f.pop()
    return arithmetic.compare(m, i.name[1:], i.suffix == "un", f.pop(), right)


@_handles("conv")
def _convert(m: Machine, f: Frame, i: Instruction) -> Value:
    words, given = i.suffix.split("."), f.pop()
    overflows = words[0] == "ovf"
    target = layout.PRIMITIVES[_SUFFIX_TYPES[words[overflows]].name]
    if isinstance(given, MemoryRef | CellRef | Alternatives | Null) and target.bits == 64:
        return given  # A pointer, as `fixed` makes one.
    value = number(given)
    if "un" in words or (target is ir.U64 and not overflows):
        source = ir.scalar_type(value)
        value = m.convert(value, arithmetic.UNSIGNED.get(source, source))
    if i.suffix == "r.un" and [(n.name, n.suffix) for n in f.following()[:1]] == [("conv", "r4")]:
        target = ir.F32  # The pair rounds once.
    if not overflows and ir.scalar_type(value).is_integer and target.is_integer:
        return m.fit(value, target)
    return m.widen(arithmetic.convert(m, value, target, overflows))


@_handles("ldind ldobj")
def _load_indirect(m: Machine, f: Frame, i: Instruction) -> Value:
    return m.load(f.pop(), _operand_type(f, i), volatile=bool(f.prefix("volatile")))


@_handles("stind stobj")
def _store_indirect(m: Machine, f: Frame, i: Instruction) -> None:
    reference, value = f.pop_many(2)
    m.store(reference, value, _operand_type(f, i), volatile=bool(f.prefix("volatile")))


@_handles("initobj")
def _initobj(m: Machine, f: Frame, i: Instruction) -> None:
    type_ = f.type(i.operand)
    m.store(f.pop(), layout.default_of(type_), type_)


@_handles("cpobj")
def _cpobj(m: Machine, f: Frame, i: Instruction) -> None:
    target, source = f.pop_many(2)
    m.store(target, m.load(source, f.type(i.operand)), f.type(i.operand))


@_handles("newarr")
def _newarr(m: Machine, f: Frame, i: Instruction) -> Value:
    return calls.new_array(m, f.type(i.operand), [f.pop()])


@_handles("ldlen")
def _ldlen(m: Machine, f: Frame, i: Instruction) -> Value:
    return m.length(m.array(f.pop()))


@_handles("ldelem ldelema")
def _load_element(m: Machine, f: Frame, i: Instruction) -> Value:
    index = f.pop()
    array = m.array(f.pop())
    reference = m.element(array, [index])
    return reference if i.name == "ldelema" else m.load(reference, array.element)


@_handles("stelem")
def _store_element(m: Machine, f: Frame, i: Instruction) -> None:
    given, index, value = f.pop_many(3)
    array = m.array(given)
    m.store(m.element(array, [index]), value, array.element)


@_handles("localloc")
def _localloc(m: Machine, f: Frame, i: Instruction) -> Value:
    size = known_integer(f.pop(), "the length of this `stackalloc`")
    element = _stack_element(f)
    if size % layout.datatype_of(element).size:
        element = BYTE
    start = m.allocate("stack", element, size // layout.datatype_of(element).size, ir.Space.LOCAL)
    m.clear(start)
    return start


def _stack_element(f: Frame) -> Type:
    """Guess what untyped stack memory will hold. A wrong guess is only slower."""
    for _, name, _, operand in f.following():
        if name == "newobj" and name_of(owner := f.callee(operand).owner) in layout.SPANS:
            return (*arguments_of(owner), BYTE)[0]
        if name == "stloc" and operand < len(f.locals):
            type_ = f.locals[operand].type
            if isinstance(type_, PointerType) and layout.is_value_type(type_.target):
                return type_.target
    return BYTE


@_handles("cpblk initblk")
def _block_operation(m: Machine, f: Frame, i: Instruction) -> None:
    target, source, count = f.pop_many(3)
    size = known_integer(count, "the size of this block of memory")
    if i.name == "initblk":
        data = bytes([known_integer(source, "the byte to fill with") & 255]) * min(size, 1 << 20)
    else:
        data = (isinstance(source, MemoryRef) and m.known_bytes(source, size)) or b""
    if not isinstance(target, MemoryRef) or len(data) != size:
        raise Refusal("a kernel cannot copy untyped blocks of memory", "use `Span<T>.CopyTo`")
    m.initialise(target, data)


def _is_cache(field: Field) -> bool:
    """Whether a field only saves making a delegate or an array again, and may always be empty."""
    if field.definition is None or field.definition.is_readonly:
        return False
    if field.definition.is_static:
        return bool(_CACHE_HOLDER.fullmatch(name_of(field.owner)))
    return field.name.startswith(("<>9__", "$I"))


def _field_address(m: Machine, holder: Value, field: Field) -> Value:
    if isinstance(holder, Closure) and field.name in holder.names:
        return holder.parts[holder.names.index(field.name)]
    if isinstance(holder, Alternatives | Null):
        return m.with_each(holder, lambda option: _field_address(m, option, field))
    return m.member(holder, field.owner, field.name)


@_handles("ldfld")
def _ldfld(m: Machine, f: Frame, i: Instruction) -> Value:
    field, holder = f.field(i.operand), f.pop()
    if _is_cache(field):
        return NULL
    if isinstance(holder, CellRef) and holder.type != field.owner:
        holder = m.load(holder, field.owner)
    if isinstance(holder, Struct):
        if holder.type != field.owner:
            raise misuse(holder, f"a `{field.owner}`")
        return holder.parts[layout.member_index(field.owner, field.name)]
    return m.load(_field_address(m, holder, field), field.type, volatile=bool(f.prefix("volatile")))


@_handles("ldflda")
def _ldflda(m: Machine, f: Frame, i: Instruction) -> Value:
    return _field_address(m, f.pop(), f.field(i.operand))


@_handles("stfld")
def _stfld(m: Machine, f: Frame, i: Instruction) -> None:
    field, (holder, value) = f.field(i.operand), f.pop_many(2)
    if not _is_cache(field):
        reference = _field_address(m, holder, field)
        m.store(reference, value, field.type, volatile=bool(f.prefix("volatile")))


@_handles("ldsfld")
def _ldsfld(m: Machine, f: Frame, i: Instruction) -> Value:
    field = f.field(i.operand)
    return NULL if _is_cache(field) else m.load(m.static(field), field.type)


@_handles("ldsflda")
def _ldsflda(m: Machine, f: Frame, i: Instruction) -> Value:
    return m.static(f.field(i.operand))


@_handles("stsfld")
def _stsfld(m: Machine, f: Frame, i: Instruction) -> None:
    field, value = f.field(i.operand), f.pop()
    if not _is_cache(field):
        m.store(m.static(field, to_write=True), value, field.type)


@_handles("box")
def _box(m: Machine, f: Frame, i: Instruction) -> Value:
    type_, value = f.type(i.operand), f.pop()
    if name_of(type_) == "System.Nullable`1" and isinstance(value, Struct):
        boxed = Boxed(value.parts[1:], arguments_of(type_)[0])
        return m.choose(m.is_set(value.parts[0]), lambda: boxed, lambda: NULL)
    return Boxed((m.coerce(value, type_),), type_) if layout.is_value_type(type_) else value


@_handles("isinst")
def _isinst(m: Machine, f: Frame, i: Instruction) -> Value:
    type_ = f.type(i.operand)
    return m.by_kind(f.pop(), lambda value: value if _is_instance(value, type_) else NULL)


@_handles("unbox castclass")
def _cast(m: Machine, f: Frame, i: Instruction) -> Value:
    type_ = f.type(i.operand)

    def fail(subject: str) -> NoReturn:
        m.fail(Text.of(f"{subject} is no {type_}").template)

    def cast(value: Value) -> Value:
        if not layout.is_value_type(type_):
            if isinstance(value, Array) and isinstance(type_, ArrayType):
                return value if _is_instance(value, type_) else fail("an array")
            return value
        if not isinstance(value, Boxed | Null) or name_of(type_) == "System.Nullable`1":
            raise Refusal(f"a kernel cannot cast this to `{type_}`", "test for it with `is`")
        # An enum unboxes as its integer type, and that as the enum.
        if not isinstance(value, Boxed) or _plain(value.type) != _plain(type_):
            fail("an object")
        return value.parts[0] if i.suffix else m.new_place(type_, value.parts[0])

    return m.by_kind(f.pop(), cast)


def _plain(type_: Type) -> Type | ir.Scalar:
    return layout.scalar_of(type_) or type_


def _is_instance(value: Value, type_: Type) -> bool:
    if value == NULL or type_ == OBJECT:
        return value != NULL
    definition = definition_of(type_)
    if isinstance(value, Boxed) and definition and definition.is_interface:
        return type_ in calls.interfaces_of(value.type)
    if isinstance(value, Boxed | Array) and layout.is_value_type(type_):
        return isinstance(value, Boxed) and value.type == type_
    if isinstance(value, Array) and isinstance(type_, ArrayType):
        a, b = layout.scalar_of(value.element), layout.scalar_of(type_.element)
        # .NET also lets an array of integers pass for one of another sign.
        is_alike = a and b and a.is_integer and b.is_integer and a.size == b.size
        if value.element == type_.element or not is_alike:
            return ArrayType(value.element, value.rank) == type_
    raise Refusal(f"a kernel cannot tell whether this is a `{type_}`", "compare with `typeof`")


@_handles("throw")
def _throw(m: Machine, f: Frame, i: Instruction) -> None:
    def throw(thrown: Value) -> Value:
        text = thrown if isinstance(thrown, Text) else Text((), "an exception was thrown")
        m.fail(text.template, *map(number, text.parts))

    m.by_kind(f.pop(), throw)


@_handles("ldftn")
def _ldftn(m: Machine, f: Frame, i: Instruction) -> Value:
    method = f.callee(i.operand)
    if constraint := f.prefix("constrained"):
        method = calls.implementation(f.type(constraint.operand), method)
    return Delegate((), method)


@_handles("ldvirtftn")
def _ldvirtftn(m: Machine, f: Frame, i: Instruction) -> Value:
    method = f.callee(i.operand)
    if method.name != "Invoke":
        raise calls.virtual_call(method)
    f.pop()
    return Delegate((), method)


@_handles("call callvirt")
def _call(m: Machine, f: Frame, i: Instruction) -> Value | None:
    method = f.callee(i.operand)
    signature = method.signature
    arguments = f.pop_many(len(signature.parameters) + signature.has_this)
    if constraint := f.prefix("constrained"):
        receiver = f.type(constraint.operand)
        if signature.has_this and not layout.is_value_type(receiver):
            arguments[0] = m.load(arguments[0], None)
        else:
            method = calls.implementation(receiver, method)
            if signature.has_this and calls.is_default_method(method):
                copy = m.new_place(receiver, m.load(arguments[0], receiver))
                arguments[0] = Receiver((copy,), receiver)
    result = m.call(method, arguments)
    return None if signature.result == VOID else result


@_handles("calli")
def _calli(m: Machine, f: Frame, i: Instruction) -> Value | None:
    signature, target = f.signature(i.operand), f.pop()
    result = m.invoke(target, *f.pop_many(len(signature.parameters)))
    return None if signature.result == VOID else result


@_handles("newobj")
def _newobj(m: Machine, f: Frame, i: Instruction) -> Value:
    method = f.callee(i.operand)
    return calls.construct(m, method, f.pop_many(len(method.signature.parameters)))
