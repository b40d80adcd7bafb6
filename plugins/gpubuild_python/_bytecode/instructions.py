"""Reduces the bytecode of CPython 3.11 to 3.14 to one small set of stack operations.

No other file knows an opcode or a Python version.

| Operation | Stack | Argument |
|---|---|---|
| const, load, global | → value | the value, or the name |
| save | → a local's value, which a comprehension is about to hide, or `UNSET` | the name |
| store, pop | value → | the name |
| cell | → the named variable, to be closed over | the name |
| copy, swap | as in CPython | the depth |
| unary, binary, compare | operands → result | the operator as written |
| attribute, set_attribute | [value] owner → [value] | the name |
| subscript, set_subscript | [value] owner index → [value] | whether it is that of `+=` |
| tuple, list, slice, join | items → value | |
| dict | keys and values in turn, or values and then keys → dict | whether it is the latter |
| append, extend, freeze | builds a list, or a tuple by way of one | |
| collect | item → ; a comprehension adds it to a list that is deeper down | the depth |
| unpack | sequence → items, the first on top | (count before a star, count after or None) |
| call | function, NULL in either order, arguments → result | the keywords |
| spread_call | function, NULL, a tuple → result | |
| function, equip | parts → function | which parts |
| format | value, specification → text | the conversion |
| is_sequence, length | value → answer | |
| match_class | subject, class, names → attributes or None | how many are positional |
| iterate | iterable → iterator | |
| next | iterator → iterator, item; or jumps, having popped it | |
| yield | value → None | |
| branch | condition → | |
| assertion, raise, return, end, nop | `end` returns None | |
| refuse | as the instruction that it stands for | (message, remedy) |
"""

from __future__ import annotations

import dis
import inspect
import itertools
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any, NamedTuple

VERSION = sys.version_info[:2]
NEWEST = (3, 14)

NULL = object()
"""What CPython pushes beside a function that is not a method."""

UNSET = object()
"""What `save` gives for a local that has no value. Storing it unsets the local."""


class Span(NamedTuple):
    """Where an instruction came from. Columns count bytes of UTF-8, from 0."""

    line: int
    column: int
    end_line: int
    end_column: int

    def is_within(self, outer: Span) -> bool:
        return outer[:2] <= self[:2] and self[2:] <= outer[2:]


@dataclass(slots=True, eq=False)
class Instruction:
    """One operation, with those that can follow it: for a `branch`, if true and if false."""

    operation: str
    argument: Any
    pops: int
    pushes: int
    span: Span
    index: int = 0
    successors: tuple[Instruction, ...] = ()


_Step = tuple[str, Any, int, int]

COMPREHENSION = (
    "a kernel cannot use a dict or set comprehension",
    "Make it a list comprehension, or write a `for` loop.",
)
_GLOBAL = (
    "a kernel cannot assign a global variable",
    "Pass an array, and store the value in an element of it.",
)
_IMPORT = "a kernel cannot import", "Move the import to the top of the module."
_DELETE = "a kernel cannot use `del`", "Remove it: nothing in a kernel needs to be freed."
_DOUBLE_STAR = "a kernel cannot unpack with `**`", "Name each argument."
_WITH = "a kernel cannot use `with`", "Write the body without it."
_PATTERN = "a kernel cannot match a dict", "Match a record, as in `case Point(x=0)`, or a tuple."
_TRY = (
    "a kernel cannot use `try`, because a failure ends the launch",
    "Test for the condition with `if`.",
)
_REFUSED = {
    **dict.fromkeys(("STORE_GLOBAL", "DELETE_GLOBAL"), _GLOBAL),
    **dict.fromkeys(("DELETE_FAST", "DELETE_DEREF", "DELETE_ATTR", "DELETE_SUBSCR"), _DELETE),
    "MATCH_MAPPING": _PATTERN,
    **dict.fromkeys(("DICT_MERGE", "DICT_UPDATE"), _DOUBLE_STAR),
    "IMPORT_NAME": _IMPORT,
    "MAP_ADD": COMPREHENSION,
    "BUILD_SET": ("a kernel cannot make a set", "Use a tuple."),
    "LOAD_BUILD_CLASS": ("a kernel cannot define a class", "Move it to the top of the module."),
}
_UNKNOWN = "a kernel cannot use this part of Python", "Write it with simpler statements."
# These only ever follow an instruction that has been refused.
_AFTER_REFUSAL = {"IMPORT_FROM", "SET_ADD", "SET_UPDATE"}

_IGNORED = {
    *("RESUME", "PRECALL", "EXTENDED_ARG", "TO_BOOL", "NOT_TAKEN", "MAKE_CELL", "COPY_FREE_VARS"),
    *("KW_NAMES", "CONVERT_VALUE"),  # Read by the instruction that follows.
}
_PLAIN: dict[str, _Step] = {
    "NOP": ("nop", None, 0, 0),
    "POP_TOP": ("pop", None, 1, 0),
    "POP_ITER": ("pop", None, 1, 0),
    "PUSH_NULL": ("const", NULL, 0, 1),
    "UNARY_NEGATIVE": ("unary", "-", 1, 1),
    "UNARY_POSITIVE": ("unary", "+", 1, 1),
    "INTRINSIC_UNARY_POSITIVE": ("unary", "+", 1, 1),
    "UNARY_INVERT": ("unary", "~", 1, 1),
    "UNARY_NOT": ("unary", "not", 1, 1),
    "STORE_SUBSCR": ("set_subscript", None, 3, 0),
    "LIST_TO_TUPLE": ("freeze", None, 1, 1),
    "INTRINSIC_LIST_TO_TUPLE": ("freeze", None, 1, 1),
    "GET_ITER": ("iterate", None, 1, 1),
    "FOR_ITER": ("next", None, 0, 0),
    "LOAD_ASSERTION_ERROR": ("assertion", None, 0, 1),
    "RETURN_VALUE": ("return", None, 1, 0),
    "RETURN_GENERATOR": ("const", None, 0, 1),
    "YIELD_VALUE": ("yield", None, 1, 1),
    "BEFORE_WITH": ("refuse", _WITH, 1, 2),
    "LOAD_SPECIAL": ("refuse", _WITH, 1, 2),
    "RERAISE": ("raise", None, 0, 0),
}
_FUNCTION_PARTS = {1: "defaults", 2: "keyword_defaults", 4: "annotations", 8: "cells"}
_NULL: _Step = ("const", NULL, 0, 1)
_NONE: _Step = ("const", None, 0, 1)
_BRANCH: _Step = ("branch", None, 1, 0)


def is_generator(code: CodeType) -> bool:
    """Whether calling the code makes a generator or a coroutine."""
    flags = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
    return bool(code.co_flags & flags)


def _variable(name: str, code: CodeType) -> _Step:
    # From 3.13 a closure's cells are loaded like any other local.
    return "cell" if name in code.co_cellvars or name in code.co_freevars else "load", name, 0, 1


def _steps(raw: list[dis.Instruction], at: int, code: CodeType) -> Iterator[_Step]:
    """The operations for one instruction that is not an unconditional jump."""
    instruction = raw[at]
    name, value, number = instruction.opname, instruction.argval, instruction.arg or 0
    name = name.replace("_BORROW", "").replace("_FORWARD", "").replace("_BACKWARD", "")
    if name == "CALL_INTRINSIC_1":
        name = instruction.argrepr
    elif name == "BINARY_OP" and instruction.argrepr == "[]":
        name = "BINARY_SUBSCR"
    if name in _PLAIN:
        yield _PLAIN[name]
        return
    match name:
        case "LOAD_FAST" | "LOAD_FAST_CHECK" | "LOAD_CLOSURE":
            yield _variable(value, code)
        case "LOAD_CONST" | "LOAD_SMALL_INT":
            yield "const", value, 0, 1
        case "STORE_FAST" | "STORE_DEREF":
            yield "store", value, 1, 0
        case "BINARY_OP":
            yield "binary", instruction.argrepr, 2, 1
        case "LOAD_GLOBAL":
            steps = [_NULL] * (number & 1) + [("global", value, 0, 1)]
            yield from steps if VERSION < (3, 13) else reversed(steps)
        case "LOAD_ATTR" | "LOAD_METHOD":
            yield "attribute", value, 1, 1
            if name == "LOAD_METHOD" or (VERSION >= (3, 12) and number & 1):
                yield _NULL
        case "BINARY_SUBSCR":
            updated = all(i.opname == "COPY" and i.arg == 2 for i in raw[at - 2 : at])
            yield "subscript", updated, 2, 1
        case "COMPARE_OP":
            yield "compare", value, 2, 1
        case "IS_OP":
            yield "compare", "is not" if number else "is", 2, 1
        case "CONTAINS_OP":
            yield "compare", "not in" if number else "in", 2, 1
        case "CALL":
            before = _previous(raw, at)
            keywords = code.co_consts[before.arg or 0] if before.opname == "KW_NAMES" else ()
            yield "call", keywords, number + 2, 1
        case "CALL_KW":
            yield "pop", None, 1, 0
            yield "call", _previous(raw, at).argval, number + 2, 1
        case "CALL_FUNCTION_EX":
            yield "spread_call", None, 4 if VERSION >= (3, 14) else 3 + (number & 1), 1
        case "POP_JUMP_IF_TRUE" | "POP_JUMP_IF_FALSE":
            yield _BRANCH
        case "POP_JUMP_IF_NONE" | "POP_JUMP_IF_NOT_NONE":
            yield from (_NONE, ("compare", "is", 2, 1), _BRANCH)
        case "JUMP_IF_TRUE_OR_POP" | "JUMP_IF_FALSE_OR_POP":
            yield from (("copy", 1, 0, 0), _BRANCH, _PLAIN["POP_TOP"])
        case "COPY" | "SWAP":
            yield name.lower(), number, 0, 0
        case "LOAD_DEREF":
            yield "load", value, 0, 1
        case "LOAD_FAST_LOAD_FAST":
            yield from (_variable(part, code) for part in value)
        case "STORE_FAST_LOAD_FAST":
            yield from (("store", value[0], 1, 0), _variable(value[1], code))
        case "STORE_FAST_STORE_FAST":
            yield from (("store", part, 1, 0) for part in value)
        case "RETURN_CONST":
            yield from (("const", value, 0, 1), _PLAIN["RETURN_VALUE"])
        case "STORE_ATTR":
            yield "set_attribute", value, 2, 0
        case "BUILD_TUPLE" | "BUILD_LIST" | "BUILD_SLICE":
            yield name.removeprefix("BUILD_").lower(), None, number, 1
        case "BUILD_MAP":
            yield "dict", False, 2 * number, 1
        case "BUILD_CONST_KEY_MAP":
            yield "dict", True, number + 1, 1
        case "BINARY_SLICE":
            yield from (("slice", None, 2, 1), ("subscript", False, 2, 1))
        case "STORE_SLICE":
            yield from (("slice", None, 2, 1), _PLAIN["STORE_SUBSCR"])
        case "LIST_APPEND" | "LIST_EXTEND" if number == 1:
            yield name.removeprefix("LIST_").lower(), None, 2, 1
        case "LIST_APPEND":
            yield "collect", number, 1, 0
        case "LOAD_FAST_AND_CLEAR":
            yield "save", value, 0, 1
        case "UNPACK_SEQUENCE":
            yield "unpack", (number, None), 1, number
        case "UNPACK_EX":
            yield "unpack", (number & 255, number >> 8), 1, (number & 255) + 1 + (number >> 8)
        case "MAKE_FUNCTION":
            parts = tuple(part for bit, part in _FUNCTION_PARTS.items() if number & bit)
            yield "function", parts, len(parts) + 1, 1
        case "SET_FUNCTION_ATTRIBUTE":
            yield "equip", _FUNCTION_PARTS.get(number, "annotations"), 2, 1
        case "FORMAT_VALUE":
            yield "format", " sra"[number & 3].strip(), 2 if number & 4 else 1, 1
        case "FORMAT_SIMPLE" | "FORMAT_WITH_SPEC":
            yield "format", "", 1 if name == "FORMAT_SIMPLE" else 2, 1
        case "MATCH_SEQUENCE" | "GET_LEN":
            yield "copy", 1, 0, 0
            yield "length" if name == "GET_LEN" else "is_sequence", None, 1, 1
        case "MATCH_CLASS":
            yield "match_class", number, 3, 1
        case "BUILD_STRING":
            yield "join", None, number, 1
        case "LOAD_COMMON_CONSTANT" if number == 0:
            yield _PLAIN["LOAD_ASSERTION_ERROR"]
        case "RAISE_VARARGS":
            yield "raise", None, number, 0
        case _:
            reason = None if name in _AFTER_REFUSAL else _UNKNOWN
            effect = dis.stack_effect(instruction.opcode, instruction.arg, jump=False)
            pushes = 0 if name.startswith(("STORE", "DELETE", "MAP_ADD")) or reason is None else 1
            pushes = max(pushes, effect)
            yield "refuse", _REFUSED.get(name, reason), pushes - effect, pushes


def _previous(raw: list[dis.Instruction], at: int) -> dis.Instruction:
    while raw[at - 1].opname in ("EXTENDED_ARG", "PRECALL"):
        at -= 1
    return raw[at - 1]


def decode(code: CodeType) -> list[Instruction]:
    """The code's operations in bytecode order, linked to each other. The first is the entry."""
    raw = list(dis.get_instructions(code))
    decoded: list[Instruction] = []
    starts: dict[int, int] = {}
    targets: dict[Instruction, tuple[int, bool]] = {}
    span = Span(code.co_firstlineno, 0, code.co_firstlineno, 0)
    tries = _try_starts(code, raw)
    skipped = 0
    for at, instruction in enumerate(raw):
        name = instruction.opname
        starts[instruction.offset] = len(decoded)
        if name == "END_FOR":  # `next` has already popped the iterator.
            skipped = 1 if VERSION < (3, 13) else 2
        if skipped or name in _IGNORED:
            skipped = max(skipped - 1, 0)
            continue
        place = instruction.positions
        # Only some versions give a branch the place of its condition, and a `for` or a `with` that
        # of its operand. But the second of two fused instructions has lost its own.
        inherits = "_IF_" in name or name in ("GET_ITER", "FOR_ITER", "BEFORE_WITH")
        if place and place.lineno and (not inherits or raw[at - 1].opname.count("_FAST") == 2):
            line = place.lineno
            span = Span(
                line, place.col_offset or 0, place.end_lineno or line, place.end_col_offset or 0
            )
        if instruction.offset in tries:
            keyword = decoded[-1].span if decoded and decoded[-1].operation == "nop" else span
            start = Span(keyword.line, keyword.column, keyword.line, keyword.column + 3)
            decoded.append(Instruction("refuse", _TRY, 0, 0, start))
        if name == "LOAD_COMMON_CONSTANT" and raw[at + 1].opname == "IS_OP":
            # 3.14 has a second copy of `any(...)`, `all(...)` or `tuple(...)`, with the loop
            # written out. Jump to the plain call.
            decoded.append(Instruction("pop", None, 1, 0, span))
            instruction, name = next(i for i in raw[at:] if "_IF_" in i.opname), "JUMP"
        jumps = name.startswith("JUMP") and "_IF_" not in name
        for step in [("jump", None, 0, 0)] if jumps else _steps(raw, at, code):
            decoded.append(Instruction(step[0], step[1], step[2], step[3], span))
            if step[0] in ("jump", "branch", "next"):
                if_true = "TRUE" in name or name.endswith("IF_NONE")
                targets[decoded[-1]] = instruction.argval, if_true
    for index, one in enumerate(decoded):
        one.index = index
        following = tuple(decoded[index + 1 : index + 2])
        if one in targets:
            offset, if_true = targets[one]
            target = decoded[starts[offset]]
            if one.operation == "jump":
                one.successors = (target,)
            else:
                one.successors = (target, *following) if if_true else (*following, target)
        elif one.operation == "const" and one.argument is None:
            if following[0].operation == "return":
                one.operation, one.pushes = "end", 0
            else:
                one.successors = following
        elif one.operation not in ("return", "raise"):
            one.successors = following
    return decoded


def _try_starts(code: CodeType, raw: list[dis.Instruction]) -> set[int]:
    """The offsets at which the bodies of `try` statements begin."""
    if not code.co_exceptiontable:
        return set()
    handlers = {
        first.offset
        for first, second in itertools.pairwise(raw)
        if first.opname == "PUSH_EXC_INFO" and second.opname != "WITH_EXCEPT_START"
    }
    firsts: dict[int, int] = {}
    for entry in dis.Bytecode(code).exception_entries:  # type: ignore[attr-defined]
        if entry.target in handlers:
            firsts.setdefault(entry.target, entry.start)
    return set(firsts.values())
