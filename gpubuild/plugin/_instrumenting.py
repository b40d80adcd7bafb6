"""Instruments a project's modules, so that what a stand-in would decide becomes a stand-in too.

    W = 64 if hip is not None else 32         try:
                                                  W = 64 if known(hip) is not None else 32
                                              except Undecided:
                                                  W = abandon(...)

A kernel that reads `W` is then an error, and one that does not is built. `known` is there for the
questions that Python answers without asking the object: `is`, `match`, `isinstance` and their like.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import dis
import gc
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FrameType, FunctionType
from typing import Any

import numpy as np

from ._stand_ins import Absent, AbsentModule, Undecided, project_files

MakesKernels = Callable[[Path, str], bool]
"""Whether running a statement of a file, given as text, may make a kernel."""

_NAME = "__gpubuild__"
_INSPECTORS = frozenset({"callable", "hasattr", "isinstance", "issubclass", "repr", "type"})
_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_SCOPES = _DEFINITIONS | ast.Lambda | ast.GeneratorExp | ast.ListComp | ast.SetComp | ast.DictComp
_CONTAINERS = list, dict, set, bytearray, np.ndarray


class Instrumenter:
    """Compiles instrumented modules, and is what they call."""

    Undecided = Undecided

    def __init__(self, makes_kernels: MakesKernels) -> None:
        self._makes_kernels = makes_kernels
        self._statements: list[ast.stmt] = []
        self._plain: dict[int, tuple[CodeType, CodeType]] = {}
        """Each instrumented function's code, and its code as written."""
        setattr(builtins, _NAME, self)

    def compile(self, source: bytes, plain: CodeType) -> CodeType:
        """A module's instrumented code, given its source and the code that that compiles to."""
        try:
            tree = _Transformer(self._statements).visit(ast.parse(source))
            code: CodeType = compile(tree, plain.co_filename, "exec", dont_inherit=True, optimize=0)
        except (SyntaxError, RecursionError):  # It was near Python's limits on nesting.
            return plain
        self._pair(code, plain)
        return code

    def _pair(self, code: CodeType, plain: CodeType) -> None:
        namesakes = defaultdict[object, list[CodeType]](list)
        for each in _inner_code(plain):
            namesakes[each.co_name, each.co_firstlineno].append(each)
        for each in _inner_code(code):
            if others := namesakes[each.co_name, each.co_firstlineno]:
                self._pair(each, other := others.pop(0))
                if each.co_freevars == other.co_freevars and each.co_name != "__annotate__":
                    self._plain[id(each)] = each, other

    def restore(self) -> None:
        """Give functions their code as written, which is what a frontend must read."""
        for holder in gc.get_referrers(*(code for code, _ in self._plain.values())):
            if type(holder) is FunctionType and id(holder.__code__) in self._plain:
                holder.__code__ = self._plain[id(holder.__code__)][1]

    @staticmethod
    def known(value: object, is_about_identity: bool) -> object:
        """A value that is about to be inspected."""
        kind = type(value)
        if kind is Absent or (kind is AbsentModule and not is_about_identity):
            raise Undecided(vars(value)["_module"])
        return value

    def abandon(self, number: int) -> Absent:
        """While handling `Undecided` for a statement: the stand-in for all that it may set."""
        error, frame, statement = sys.exception(), sys._getframe(1), self._statements[number]
        assert isinstance(error, Undecided)
        file = Path(frame.f_code.co_filename)
        error.is_fatal = error.is_fatal or self._makes_kernels(file, ast.unparse(statement))
        stand_in = Absent(error.module)
        if error.is_fatal or not _replace_changed(statement, frame, stand_in):
            raise error
        return stand_in


def _inner_code(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def _replace_changed(statement: ast.stmt, frame: FrameType, stand_in: Absent) -> bool:
    """Replace the attributes, containers and globals that a statement may change, if it can."""
    own = frame.f_locals
    for node in _own_nodes(statement):
        match node:
            case ast.Attribute(ast.Name(name), attribute, ast.Store()):
                with contextlib.suppress(AttributeError, KeyError, TypeError):
                    setattr(
                        own[name] if name in own else frame.f_globals[name], attribute, stand_in
                    )
            case ast.Subscript(ast.Name(name), _, ast.Store()) | ast.Expr(
                ast.Call(ast.Attribute(ast.Name(name)))
            ):
                if own is not frame.f_globals and name in own:
                    if isinstance(own[name], _CONTAINERS):
                        return False
                elif isinstance(frame.f_globals.get(name), _CONTAINERS):
                    frame.f_globals[name] = stand_in
            case ast.Call(ast.Name(name)):
                called = frame.f_globals.get(name)
                if type(called) is FunctionType and called.__code__.co_filename in project_files:
                    for each in dis.get_instructions(called):
                        if each.opname == "STORE_GLOBAL":
                            called.__globals__[each.argval] = stand_in
    return True


def _own_nodes(statement: ast.stmt) -> Iterator[ast.AST]:
    """A statement's nodes, without those inside the functions and classes that it defines."""
    pending: list[ast.AST] = [statement]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, _SCOPES):
            pending += ast.iter_child_nodes(node)


def _bound_names(statement: ast.stmt) -> list[str]:
    names: list[str | None] = []
    for node in _own_nodes(statement):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.append(node.id)
        elif isinstance(node, _DEFINITIONS | ast.MatchAs | ast.MatchStar):
            names.append(node.name)
        elif isinstance(node, ast.alias):
            names.append(node.asname or node.name.partition(".")[0])
    return sorted({name for name in names if name and name != "*"})


def _can_be_skipped(statement: ast.stmt) -> bool:
    """Whether it may ask a stand-in something, and what follows it runs whatever the answer."""
    jumps: Any = ast.Return | ast.Yield | ast.YieldFrom
    if not isinstance(statement, ast.For | ast.While):
        jumps |= ast.Break | ast.Continue
    nodes = list(_own_nodes(statement))
    return any(isinstance(node, ast.Name | _SCOPES) for node in nodes) and not any(
        isinstance(node, jumps) for node in nodes
    )


class _Transformer(ast.NodeTransformer):
    def __init__(self, statements: list[ast.stmt]) -> None:
        self._statements = statements
        self._elifs: set[ast.stmt] = set()

    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.AnnAssign(ast.Name(name), _, ast.expr() as value, 1):
                # A dataclass keeps its field even if the default is abandoned.
                node.value = None
                assignment = _at(node, ast.Assign([ast.Name(name, ast.Store())], value))
                return [node, self.visit(assignment)]
            case ast.If(orelse=[ast.If() as following]):
                self._elifs.add(following)
            case ast.Compare(ops=operators) if any(
                isinstance(operator, ast.Is | ast.IsNot) for operator in operators
            ):
                node.left = _known(node.left, True)
                node.comparators = [_known(operand, True) for operand in node.comparators]
            case ast.Match(subject):
                node.subject = _known(subject, False)
            case ast.Call(ast.Name(name), [first, *_]) if name in _INSPECTORS:
                node.args[0] = first if isinstance(first, ast.Starred) else _known(first, False)
        if not isinstance(node, ast.stmt) or node in self._elifs or not _can_be_skipped(node):
            return self.generic_visit(node)
        targets = "".join(f"{name} = " for name in _bound_names(node))
        self._statements.append(node)
        call = f"{_NAME}.abandon({len(self._statements) - 1})"
        text = f"try: pass\nexcept {_NAME}.Undecided: {targets}{call}"
        wrapper: Any = _at(node, ast.parse(text).body[0], everywhere=True)
        wrapper.body = [self.generic_visit(node)]
        return wrapper


def _known(value: ast.expr, is_about_identity: bool) -> ast.expr:
    if isinstance(value, ast.Constant):
        return value
    function = ast.Attribute(ast.Name(_NAME, ast.Load()), "known", ast.Load())
    call: ast.expr = _at(value, ast.Call(function, [value, ast.Constant(is_about_identity)], []))
    return call


def _at(place: ast.AST, node: Any, everywhere: bool = False) -> Any:
    """A new node, with the place of an old one."""
    for each in ast.walk(node) if everywhere else [node]:
        ast.copy_location(each, place)
    return ast.fix_missing_locations(node)
