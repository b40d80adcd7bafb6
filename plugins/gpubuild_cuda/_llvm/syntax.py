"""Reads the part of LLVM's text form that device code uses."""

from __future__ import annotations

import re
import struct
from dataclasses import dataclass, field
from functools import cached_property

from gpubuild import ir

from .refusals import Nesting, Unsupported, check_description
from .types import Array, Plain, Struct, Type, Wide, layout_of


@dataclass(frozen=True)
class Operand:
    """A name with its sigil, a number, the items of an aggregate, or a constant expression."""

    type: Type
    value: str | int | float | bytes | Plain | tuple[Operand, ...] | Instruction
    alignment: int = 1


@dataclass(eq=False)
class Instruction:
    opcode: str
    result: str = ""
    flags: list[str] = field(default_factory=list)
    """Such as `nsw`, `volatile`, or a comparison's predicate."""
    type: Type = Plain.VOID
    """The type that it states: of the result, or of what it allocates or steps over."""
    operands: list[Operand] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    indices: list[int] = field(default_factory=list)
    """The members that it names, or its alignment."""
    place: str = ""
    """The metadata node of its source location."""
    unroll: ir.Unroll = None
    """For a loop's branch back, what its `#pragma unroll` says."""


@dataclass(frozen=True)
class Global:
    space: int
    type: Type
    initial: Operand | None
    alignment: int
    is_fixed: bool
    """Whether neither kernels nor the host may write it."""
    description: str


NAME = r'(?:"[^"\n]*"|[\w.$-]+)'
"""The pattern of a name after its sigil. One that is not ASCII has quotes."""
_TOKEN = re.compile(r'[%@!c]?"[^"]*"|[%@!#]?[\w.$+-]+|<\{|\}>|\S')
_SCALARS = {"i1": ir.BOOL, "half": ir.F16, "float": ir.F32, "double": ir.F64}
_SCALARS |= {str(scalar): scalar for scalar in (ir.I8, ir.I16, ir.I32, ir.I64)}
_CONSTANTS: dict[str, int | Plain] = {"true": 1, "false": 0, "null": Plain.ZERO}
_CONSTANTS |= {"undef": Plain.UNDEFINED, "poison": Plain.UNDEFINED, "zeroinitializer": Plain.ZERO}
_CASTS = "trunc zext sext fptrunc fpext fptoui fptosi uitofp sitofp ptrtoint inttoptr bitcast"
CASTS = frozenset((*_CASTS.split(), "addrspacecast"))
_INTEGER_OPERATIONS = "add sub mul udiv sdiv urem srem shl lshr ashr and or xor icmp"
_BINARY = frozenset((*_INTEGER_OPERATIONS.split(), "fadd", "fsub", "fmul", "fdiv", "frem", "fcmp"))
_EXPRESSIONS = CASTS | {"getelementptr", "add", "sub"}
_TYPE_START = re.compile(r"i\d+$|(half|bfloat|float|double|fp128|ptr|void|label)$|[%[{<]")
_UNROLLING = re.compile(r'!\{!"llvm\.loop\.unroll\.(enable|full|disable|count)"(?:, i32 (\d+))?')
_CLOSERS = {"[": "]", "{": "}", "<{": "}>"}


def unescape(text: str) -> bytes:
    """The bytes of a string's body."""
    return re.sub(
        rb"\\(\\|[0-9A-Fa-f]{2})",
        lambda m: b"\\" if m[1] == b"\\" else bytes([int(m[1], 16)]),
        text.encode(),
    )


def symbol_name(symbol: str) -> str:
    """A symbol as a linker knows it, without its sigil and its quotes."""
    return unescape(symbol.removeprefix("@").strip('"')).decode(errors="replace")


def demangled(symbol: str) -> str:
    """The name in a symbol, with its scopes, and without its template arguments and types."""
    rest, names = unescape(symbol[1:].strip('"')).decode("latin-1"), list[str]()
    if start := re.match(r"_Z(N?)[^0-9]*", rest):
        at = start.end()
        while (length := re.match(r"[0-9]{1,4}", rest[at:])) and (start[1] or not names):
            at += length.end() + int(length[0])
            names.append(rest[at - int(length[0]) : at])
    return ("::".join(names) or rest).encode("latin-1").decode(errors="replace")


class Module:
    """A module's text, whose parts are read when they are needed."""

    def __init__(self, text: str) -> None:
        self._text, self.nesting = text, Nesting()
        self._types: dict[str, Type] = {}
        self.definitions = dict(re.findall(rf"^([%@!]{NAME}) = (.*)", text, re.M))

    @cached_property
    def kernels(self) -> dict[str, tuple[str, str]]:
        """Each kernel's header line and body, by its symbol."""
        found = re.findall(
            r"^(define .*?ptx_kernel void (\S+?)\(.*)\n((?:.*\n)*?)\}", self._text, re.M
        )
        return {symbol: (header, body) for header, symbol, body in found}

    @cached_property
    def functions(self) -> dict[str, tuple[str, str]]:
        """Likewise for every function."""
        found = re.findall(rf"^(define [^@\n]*(@{NAME})\(.*)\n((?:.*\n)*?)\}}", self._text, re.M)
        return {symbol: (header, body) for header, symbol, body in found}

    def named_type(self, name: str) -> Type:
        if name not in self._types:
            self._types[name] = _Cursor(self, self.definitions[name].removeprefix("type")).type()
        return self._types[name]

    def launch_bounds(self, header: str) -> ir.Hints:
        """What a kernel's `__launch_bounds__` say."""
        attributes = self._attributes.get(_search(r"\) [\w ]*(#\d+)", header), "")
        threads, blocks = (
            int(_search(rf'"nvvm.{name}"="(\d+)', attributes) or 0) or None
            for name in ("maxntid", "minctasm")
        )
        return ir.Hints(max_block=threads, min_blocks=blocks)

    @cached_property
    def _attributes(self) -> dict[str, str]:
        return dict(re.findall(r"\nattributes (#\d+) = (.*)", self._text))

    def _unrolling(self, loop: str) -> ir.Unroll:
        """The hint among the properties in a loop's metadata."""
        for node in re.findall(r"!\d+", self.definitions.get(loop, "")):
            if found := _UNROLLING.match(self.definitions.get(node, "")):
                return int(found[2]) if found[2] else 1 if found[1] == "disable" else "full"
        return None

    def parameters(self, header: str) -> list[str]:
        """The names of a function's parameters."""
        return re.findall(rf"(%{NAME})(?=, |\) (?!align|%))", re.sub(r"byval\([^)]*\)", "", header))

    def variable(self, name: str) -> Global:
        line = self.definitions[name]
        cursor, words = _Cursor(self, line), list[str]()
        while words[-1:] not in (["global"], ["constant"]):
            words.append(cursor.take())
        datatype = cursor.type()
        initial = None if "external" in words else cursor.value(datatype)
        return Global(
            int(_search(r"addrspace\((\d+)\)", " ".join(words).replace(" ", "")) or 0),
            datatype,
            initial,
            int(_search(r", align (\d+)", line[-200:]) or 1),
            words[-1] == "constant" and "externally_initialized" not in words,
            _search(r"!dbg (!\d+)", line[-200:]),
        )

    def blocks(self, body: str) -> dict[str, list[str]]:
        """The instructions of each basic block, by its label."""
        blocks: dict[str, list[str]] = {}
        current: list[str] = []
        for line in re.sub(r"\n    (?=i\d)|\n  (?=\])", " ", body).splitlines():
            if label := re.match(rf"({NAME}):", line):
                current = blocks[f"%{label[1]}"] = []
            elif line.strip() and not line.lstrip().startswith(("#dbg", ";")):
                if not blocks:
                    raise ValueError("the first block has no label")
                current.append(line)
        return blocks

    def instruction(self, line: str) -> Instruction:
        """Read one. What cannot be read becomes an `unsupported`, in case it is never reached."""
        cursor = _Cursor(self, re.sub(r", ![\w.]+ !\d+", "", line))
        name = cursor.take() if cursor.peek().startswith("%") else ""
        cursor.skip("=")
        try:
            instruction = cursor.instruction()
            moved = [instruction.type] * (instruction.opcode not in ("alloca", "getelementptr"))
            for datatype in (*moved, *(operand.type for operand in instruction.operands)):
                check_description(layout_of(datatype).scalars)
        except Unsupported as error:
            instruction = Instruction("unsupported", flags=list(error.args))
        instruction.result, instruction.place = name, _search(r", !dbg (!\d+)", line)
        if instruction.opcode == "br":
            instruction.unroll = self._unrolling(_search(r"!llvm.loop (!\d+)", line))
        return instruction


def _search(pattern: str, text: str) -> str:
    return found[1] if (found := re.search(pattern, text)) else ""


class _Cursor:
    def __init__(self, module: Module, text: str) -> None:
        self._module, self._tokens = module, _TOKEN.findall(text)[::-1]

    def peek(self) -> str:
        return str(self._tokens[-1]) if self._tokens else ""

    def take(self) -> str:
        if not self._tokens:
            raise Unsupported("a construct that gpubuild cannot read")
        return str(self._tokens.pop())

    def skip(self, token: str) -> bool:
        return self._tokens[-1:] == [token] and bool(self.take())

    def _word(self) -> str:
        """An attribute or a flag, with its bracketed or numeric argument left out."""
        word = self.take()
        if self.skip("("):
            while self.take() != ")":
                pass
        elif word == "align":
            return self.take()
        return word

    def type(self) -> Type:
        with self._module.nesting:
            datatype = self._type(self.take())
        check_description(layout_of(datatype).description)
        return datatype

    def _type(self, token: str) -> Type:
        if token in _SCALARS:
            return _SCALARS[token]
        if token in ("ptr", "void"):
            if self.peek() == "addrspace":
                self._word()
            return Plain(token)
        if token == "[":
            count, _, element, _ = abs(int(self.take())), self.take(), self.type(), self.take()
            return Array(count, element)
        if token in _CLOSERS:
            members = []
            while not self.skip(_CLOSERS[token]):
                members.append(self.type())
                self.skip(",")
            return Struct(tuple(members), token == "<{")
        if token in self._module.definitions:
            return self._module.named_type(token)
        if not re.fullmatch(r"i\d+", token):
            raise Unsupported("clang's own vector and float types", "Use float4 and its like.")
        if not 0 < int(token[1:]) <= 128:
            raise Unsupported(f"a {token[1:]}-bit integer", "Use at most 128 bits.")
        return Wide(int(token[1:]))

    def operand(self) -> Operand:
        return self.value(self.type())

    def value(self, datatype: Type) -> Operand:
        with self._module.nesting:
            return self._value(datatype)

    def _value(self, datatype: Type) -> Operand:
        alignment = 1
        while self.peek()[:1].isalpha() and not self.peek().startswith('c"'):
            if self.peek() in _CONSTANTS:
                return Operand(datatype, _CONSTANTS[self.take()])
            if self.peek() in _EXPRESSIONS:
                return Operand(datatype, self.instruction(), alignment)
            if (word := self._word()).isdecimal():
                alignment = int(word)
        token = self.take()
        if token in _CLOSERS:
            return Operand(datatype, tuple(self._operands(_CLOSERS[token])))
        if token[0] in "%@":
            return Operand(datatype, token, alignment)
        if token[0] == "c":
            return Operand(datatype, unescape(token[2:-1]))
        if token.startswith("0x"):
            code, digits = (">e", token[3:]) if token[2] == "H" else (">d", token[2:])
            data = int(digits, 16).to_bytes(struct.calcsize(code))
            return Operand(datatype, struct.unpack(code, data)[0])
        return Operand(datatype, float(token) if "." in token else int(token))

    def _operands(self, closer: str) -> list[Operand]:
        operands = []
        while not self.skip(closer):
            operands.append(self.operand())
            self.skip(",")
        return operands

    def instruction(self) -> Instruction:
        made = Instruction(self.take())
        if made.opcode in ("tail", "musttail", "notail"):
            made.opcode = self.take()
        while self.peek() not in ("", "(") and not _TYPE_START.match(self.peek()):
            # The bracket after one of these is the expression's own.
            is_plain = self.peek() in ("inbounds", "nusw", "nuw", "nsw")
            made.flags.append(self.take() if is_plain else self._word())
        bracketed = self.skip("(")
        if made.opcode == "call":
            self._call(made)
        elif made.opcode == "phi":
            made.type = self.type()
            while self.skip("["):
                made.operands.append(self.value(made.type))
                made.labels.append([self.take() for _ in range(3)][1])
                self.skip(",")
        else:
            if made.opcode in ("load", "alloca", "getelementptr"):
                made.type = self.type()
            self._arguments(made, ")" if bracketed else "")
        return made

    def _call(self, made: Instruction) -> None:
        made.type = self.type()
        if self.skip("("):  # The type of a variadic function.
            while self.take() != ")":
                pass
        if self.peek() == "asm":
            raise Unsupported(
                "inline PTX", "Write it in C++, or guard it with #ifndef __GPUBUILD__."
            )
        callee = self.value(Plain.POINTER)
        self.take()
        made.operands = [callee, *self._operands(")")]

    def _arguments(self, made: Instruction, closer: str) -> None:
        while self.peek() != closer:
            if self.peek() in (",", "[", "]") and not (
                self.peek() == "[" and made.opcode != "switch"
            ):
                self.take()
            elif self.skip("label"):
                made.labels.append(self.take())
            elif self.skip("to"):
                made.type = self.type()
            elif self.skip("align") or (self.peek().isdecimal() and made.opcode.endswith("value")):
                made.indices.append(int(self.take()))
            elif made.opcode == "ret" and self.skip("void"):
                break
            elif _TYPE_START.match(self.peek()) and not self._is_second(made):
                made.operands.append(self.operand())
            elif made.operands and self._is_second(made):
                made.operands.append(self.value(made.operands[0].type))
            else:
                raise Unsupported(
                    "C++'s atomic types or clang's builtins", "Use atomicAdd and its like."
                )
        self.skip(closer)

    def _is_second(self, made: Instruction) -> bool:
        """Whether the next operand is the one of a binary operation that repeats no type."""
        return (
            len(made.operands) == 1
            and made.opcode in _BINARY
            and not re.fullmatch(r"i\d+", self.peek())
        )
