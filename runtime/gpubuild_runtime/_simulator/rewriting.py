"""Recompiles a function so that its operators and calls follow the language's rules.

    y[i] = a * f(x)    becomes    y[i] = _gb.binary("*", a, _gb.call(3, f, x))

The file, the lines and the variables stay the function's own, which is all that debuggers and
coverage tools go by. `_gb` is the module `evaluation`. Calls and loops are numbered in the order in
which they run, so that two threads can tell which of them is behind.
"""

from __future__ import annotations

import ast
import copy
import itertools
import weakref
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from .._errors import LaunchError
from .._loading.source import annotations_in, source_of

RULES = "_gb"

_SYMBOLS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.MatMult: "@",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.UAdd: "+",
    ast.USub: "-",
    ast.Invert: "~",
}
_FRAME_USERS = ("breakpoint", "set_trace", "super", "locals", "globals", "vars")
"""Functions that look at their caller's frame."""
_sites = itertools.count()
_made: weakref.WeakValueDictionary[int, CodeType] = weakref.WeakValueDictionary()


def is_rewritten(code: CodeType) -> bool:
    """Whether some code was made here, as that of a kernel's nested functions is."""
    return _made.get(id(code)) is code


def _register(code: CodeType) -> None:
    _made[id(code)] = code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            _register(inner)


def rewritten(function: FunctionType, rules: ModuleType) -> FunctionType:
    """The function with the same globals, closure and defaults, and new code."""
    code = function.__code__
    if (source := source_of(code, function.__globals__)) is None:
        raise LaunchError(
            f"the device `python` needs the source of {function.__qualname__}, and "
            f"{code.co_filename} is missing or has changed since it was imported"
        )
    node: Any = copy.deepcopy(source.node)
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    node.decorator_list = []
    node = _Rewriter().visit(node)
    # A class keeps private names mangled, and a function makes the closure's names free again.
    *_, owner, _ = ["_", *code.co_qualname.replace(".<locals>", "").split(".")]
    owner = owner if owner.isidentifier() else "_"
    module: Any = ast.parse(
        f"class {owner}:\n def _({', '.join((RULES, *code.co_freevars))}): pass"
    )
    module.body[0].body[0].body = [ast.Expr(node) if isinstance(node, ast.Lambda) else node]
    if not isinstance(node, ast.Lambda) and node.name not in code.co_freevars:
        module.body[0].body[0].body.insert(0, ast.Global([node.name]))
    new = compile(
        ast.fix_missing_locations(module), code.co_filename, "exec", dont_inherit=True, optimize=0
    )
    for _ in range(3):
        new = next(each for each in new.co_consts if isinstance(each, CodeType))
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    closure = tuple({**cells, RULES: CellType(rules)}[name] for name in new.co_freevars)
    _register(new := _renamed(new, new.co_qualname, code.co_qualname))
    made = FunctionType(new, function.__globals__, None, function.__defaults__, closure)
    made.__kwdefaults__ = function.__kwdefaults__
    return made


def _renamed(code: CodeType, old: str, new: str) -> CodeType:
    inner = tuple(_renamed(c, old, new) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.replace(co_qualname=code.co_qualname.replace(old, new, 1), co_consts=inner)


def _rule(name: str, at: ast.AST, *arguments: object) -> ast.Call:
    """A call of one of `evaluation`'s functions, at a node's place."""
    function = ast.Attribute(ast.Name(RULES, ast.Load()), name, ast.Load())
    given = [each if isinstance(each, ast.expr) else ast.Constant(each) for each in arguments]  # type: ignore[arg-type]
    return ast.copy_location(ast.Call(function, given, []), at)


def _naming(target: ast.expr, value: ast.expr) -> ast.expr:
    """An assignment's value, in which new arrays learn the names that they are given."""
    match target, value:
        case ast.Name(name), ast.Call(ast.Attribute(attr="call")):
            return _rule("named", value, value, name)
        case ast.Tuple(targets), ast.Tuple(values) if len(targets) == len(values):
            values[:] = map(_naming, targets, values)
    return value


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, ast.FunctionDef | ast.Lambda | ast.ClassDef):
            yield from _own_nodes(child)


class _Rewriter(ast.NodeTransformer):
    def __init__(self) -> None:
        self._types: dict[str, str] = {}
        """The annotation of each local, and of the result as "return"."""

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        outer, hints = self._types, {k: ast.unparse(v) for k, v in annotations_in(node).items()}
        own = list(_own_nodes(node))
        shared = {name for each in own if isinstance(each, ast.Nonlocal) for name in each.names}
        self._types = {name: outer[name] for name in shared & outer.keys()}
        for each in own:
            if isinstance(each, ast.AnnAssign) and isinstance(each.target, ast.Name):
                self._types.setdefault(each.target.id, ast.unparse(each.annotation))
            elif isinstance(each, ast.arg):
                each.annotation = None
        if node.returns:
            self._types["return"], node.returns = hints.pop("return"), None
        node.type_params = []  # type: ignore[attr-defined,unused-ignore]
        first = node.body[bool(ast.get_docstring(node) and node.body[1:])]
        self.generic_visit(node)
        node.body[:0] = [self._conforming(name, hint, False, first) for name, hint in hints.items()]
        self._types = outer
        return node

    def _conforming(self, name: str, hint: str, is_local: bool, at: ast.AST) -> ast.stmt:
        value = _rule("annotated", at, ast.Name(name, ast.Load()), hint, is_local)
        statement = ast.Assign([ast.Name(name, ast.Store())], value)
        for each in ast.walk(statement):  # On one line, so that a debugger stops there once.
            each.lineno = each.end_lineno = at.lineno  # type: ignore[attr-defined]
            each.col_offset = each.end_col_offset = at.col_offset  # type: ignore[attr-defined]
        return statement

    def _after_binding(self, target: ast.AST, at: ast.AST) -> list[ast.stmt]:
        names = (
            n.id for n in ast.walk(target) if isinstance(n, ast.Name) and type(n.ctx) is ast.Store
        )
        return [self._conforming(n, self._types[n], True, at) for n in names if n in self._types]

    def visit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        node.value = self.visit(node.value)
        node.targets = [self.visit(target) for target in node.targets]
        node.value = _naming(node.targets[0], node.value)
        return [node, *(each for t in node.targets for each in self._after_binding(t, node))]

    def visit_AnnAssign(self, node: ast.AnnAssign) -> list[ast.stmt]:
        if node.value is None:
            return [node]
        return self.visit_Assign(ast.copy_location(ast.Assign([node.target], node.value), node))

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        symbol = _SYMBOLS[type(node.op)]
        if not isinstance(node.target, ast.Name):
            reading = _rule("updating", node, self._reference(node.target), symbol)
            call = ast.copy_location(ast.Call(reading, [self.visit(node.value)], []), node)
            return [ast.copy_location(ast.Expr(call), node)]
        old = ast.copy_location(ast.Name(node.target.id, ast.Load()), node.target)
        value = _rule("in_place", node, symbol, old, self.visit(node.value))
        statement = ast.copy_location(ast.Assign([node.target], value), node)
        return [statement, *self._after_binding(node.target, node)]

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.AST:
        self.generic_visit(node)
        if hint := self._types.get(node.target.id):
            node.value = _rule("annotated", node, node.value, hint, True)
        return node

    def visit_Return(self, node: ast.Return) -> ast.AST:
        self.generic_visit(node)
        if node.value and (hint := self._types.get("return")):
            node.value = _rule("annotated", node.value, node.value, hint, False)
        return node

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        text = f"assert {ast.unparse(node.test)} failed"
        self.generic_visit(node)
        failure = ast.Expr(_rule("assertion_failed", node, text, node.msg))
        test = ast.BoolOp(ast.And(), [_rule("is_checked", node), ast.UnaryOp(ast.Not(), node.test)])
        return ast.copy_location(ast.If(test, [failure], []), node)

    def visit_For(self, node: ast.For | ast.While) -> ast.AST:
        """The thread's path names the loop and the iteration, until `else` or the loop's end."""
        if isinstance(node, ast.For):
            node.iter = self.visit(node.iter)
        site, orelse, node.orelse = next(_sites), node.orelse, []
        if isinstance(node, ast.For):
            iterable, node.iter = node.iter, ast.Constant(None)
            self.generic_visit(node)
            node.iter = _rule("iterations", iterable, iterable)
            node.body[:0] = self._after_binding(node.target, node)
        else:
            self.generic_visit(node)
            node.test = ast.BoolOp(ast.And(), [_rule("iteration", node.test), node.test])
            ast.copy_location(node.test, node.test.values[1])
        if orelse:
            leaving = ast.copy_location(ast.Expr(_rule("leave", orelse[0])), orelse[0])
            node.orelse = [leaving, *self.visit(ast.Module(orelse, [])).body]
        item = ast.withitem(_rule("Loop", node, site))
        return ast.copy_location(ast.With([item], [node]), node)

    visit_While = visit_For

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        return _rule("binary", node, _SYMBOLS[type(node.op)], node.left, node.right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Not) or isinstance(node.operand, ast.Constant):
            return node
        return _rule("unary", node, _SYMBOLS[type(node.op)], node.operand)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if not any(isinstance(each, ast.Is | ast.IsNot | ast.In | ast.NotIn) for each in node.ops):
            node.left = _rule("Compared", node.left, node.left)
            node.comparators = [_rule("Compared", each, each) for each in node.comparators]
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if getattr(node.func, "id", getattr(node.func, "attr", "")) in _FRAME_USERS:
            return node
        self.generic_visit(node)
        call = _rule("call", node, next(_sites), node.func, *node.args)
        call.keywords = node.keywords
        return call

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if node.attr.startswith("__"):
            return self.generic_visit(node)
        if isinstance(node.ctx, ast.Store) or isinstance(node.value, ast.Attribute | ast.Subscript):
            return ast.copy_location(ast.Attribute(self._reference(node), "value", node.ctx), node)
        return _rule("attribute", node, self.visit(node.value), node.attr)

    def _reference(self, node: ast.expr) -> ast.expr:
        """What `a[i].b.c` names, so that no more than that field is read or written."""
        if isinstance(node, ast.Attribute) and not node.attr.startswith("__"):
            return _rule("member", node, self._reference(node.value), node.attr)
        if isinstance(node, ast.Subscript):
            keys = ast.Attribute(ast.Name(RULES, ast.Load()), "KEY", ast.Load())
            owner, key = (
                self.visit(node.value),
                ast.Subscript(keys, self.visit(node.slice), ast.Load()),
            )
            return _rule("item", node, owner, key)
        return _rule("Known", node, self.visit(node))

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        pattern, node.pattern = node.pattern, ast.MatchAs()  # It can hold no expression.
        self.generic_visit(node)
        node.pattern = pattern
        return node
