"""Finds the kernels that are defined inside functions, and that no module holds after its import.

One that is the same at every call is made here, from its definition and the statements that it
needs. At run time it is matched with its artifact by its fingerprint. Any other draws a warning.
"""

from __future__ import annotations
import __future__

import ast
import copy
import re
from collections.abc import Collection, Iterator
from types import ModuleType
from typing import Any

import gpubuild as gb
from gpubuild.ir import Location
from gpubuild.plugin import Diagnostic
from gpubuild.plugin.python import NEVER_MADE, file_lines

_INDENTED_USE = re.compile(r"^[ \t]+@.*kernel|^[ \t]+.*\bkernel\(", re.MULTILINE)
_REMEDY = (
    "Call the function at the top level of a module, once for each kernel that is needed, and keep "
    "the results in variables. Otherwise the wheel's users need gpubuild[build] to launch it."
)
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def nested_kernels(
    module: ModuleType, path: str, held: Collection[gb.PythonKernel]
) -> tuple[dict[str, gb.PythonKernel], list[Diagnostic]]:
    """The kernels to build beside those `held`, by name, and a warning for each that cannot be."""
    file = str(module.__file__)
    text = "".join(file_lines(file, vars(module)))
    kernels: dict[str, gb.PythonKernel] = {}
    warnings = []
    codes = {
        (k.definition.__code__.co_filename, k.definition.__code__.co_firstlineno) for k in held
    }
    for scopes, node, maker in (
        _definitions(ast.parse(text), ()) if _INDENTED_USE.search(text) else ()
    ):
        if (file, min([node.lineno, *(each.lineno for each in node.decorator_list)])) in codes:
            continue
        if made := _make(module, scopes, node, maker):
            # With no dot before its own name, so that `gb.load` never mistakes it for a namesake.
            name = f"{module.__name__}.{':'.join(each.name for each in (*scopes, node))}"
            kernels[f"{name}_{node.lineno}" if name in kernels else name] = made
        else:
            place = Location(path, node.lineno, node.col_offset + len("def ") + 1)
            warnings.append(Diagnostic("warning", NEVER_MADE, place, _REMEDY))
    return kernels, warnings


def _definitions(
    parent: ast.AST, scopes: tuple[_Function, ...]
) -> Iterator[tuple[tuple[_Function, ...], ast.FunctionDef, ast.expr]]:
    """Each kernel's enclosing functions, its definition, and the expression that gives it."""
    for node in ast.iter_child_nodes(parent):
        if scopes and isinstance(node, ast.FunctionDef):
            calls = (each for each in ast.walk(scopes[-1]) if isinstance(each, ast.Call))
            if any(map(_is_decorator, node.decorator_list)):
                yield scopes, node, ast.Name(node.name, ast.Load())
            for call in calls:
                if _is_decorator(call.func) and [*map(ast.unparse, call.args)] == [node.name]:
                    yield scopes, node, call
        yield from _definitions(node, (*scopes, node) if isinstance(node, _Function) else scopes)


def _is_decorator(node: ast.expr) -> bool:
    name = ast.unparse(node.func if isinstance(node, ast.Call) else node)
    return name in ("gb.kernel", "gpubuild.kernel", "kernel")


def _make(
    module: ModuleType, scopes: tuple[_Function, ...], node: ast.FunctionDef, maker: ast.expr
) -> gb.PythonKernel | None:
    """Run a definition outside its function, if nothing in it depends on the call."""
    needed: list[ast.stmt] = [node]
    for statement in needed:
        for name in _free_names(statement) | _free_names(ast.Expr(maker)):
            binders = next(filter(None, (_binders(s, name) for s in reversed(scopes))), [])
            if len(binders) > 1 or not all(
                each is node or _is_fixed(each, scopes) for each in binders
            ):
                return None
            needed += [b for b in binders if isinstance(b, ast.stmt) and b not in needed]
    outer = ast.parse(f"def {scopes[-1].name}(): pass")
    body = [*sorted(needed, key=lambda statement: statement.lineno), ast.Return(copy.copy(maker))]
    outer.body[0].body = body  # type: ignore[attr-defined]
    # CPython compiles a call differently if the module imports the name before the dot.
    imports = (name for name, value in vars(module).items() if isinstance(value, ModuleType))
    outer.body.append(
        ast.If(
            ast.Constant(False), [ast.Import([ast.alias(n)]) for n in imports] or [ast.Pass()], []
        )
    )
    is_lazy = vars(module).get("annotations") is __future__.annotations
    flags, found = __future__.annotations.compiler_flag * is_lazy, dict[str, Any]()
    try:
        code = compile(ast.fix_missing_locations(outer), str(module.__file__), "exec", flags, True)
        exec(code, vars(module), found)
        made = found[scopes[-1].name]()
    except Exception:  # It needs something that only a later call sets up.
        return None
    return made if isinstance(made, gb.PythonKernel) else None


def _free_names(statement: ast.stmt) -> set[str]:
    """The names that a statement may take from the function around it."""
    names = {each.id for each in ast.walk(statement) if isinstance(each, ast.Name)}
    if isinstance(statement, ast.FunctionDef):
        outside = [*statement.decorator_list, statement.args, *filter(None, [statement.returns])]
        seen = {n.id for part in outside for n in ast.walk(part) if isinstance(n, ast.Name)}
        return {name for name in names if name in seen or not _binders(statement, name)}
    return names


def _binders(scope: _Function, name: str) -> list[ast.AST]:
    """The parameters and statements of a function that give a name its value."""
    found: list[ast.AST] = [
        a for a in ast.walk(scope.args) if isinstance(a, ast.arg) and a.arg == name
    ]
    pending: list[tuple[ast.AST, ast.AST]] = [(statement, statement) for statement in scope.body]
    while pending:
        node, statement = pending.pop()
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                inner = (each for each in ast.walk(node) if isinstance(each, ast.Nonlocal))
                found += [statement] * (
                    (node.name == name) + any(name in each.names for each in inner)
                )
                continue
            case ast.Name(bound, ast.Store()) | ast.MatchAs(name=bound) if bound == name:
                found.append(statement)
            case ast.alias(imported, alias) if (alias or imported.partition(".")[0]) == name:
                found.append(statement)
        pending += (
            (c, c if isinstance(c, ast.stmt) else statement) for c in ast.iter_child_nodes(node)
        )
    return found


def _is_fixed(statement: ast.AST, scopes: tuple[_Function, ...]) -> bool:
    """Whether a statement runs at every call, and does no more than name something."""
    if not any(statement in scope.body for scope in scopes):
        return False
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        return not any(isinstance(each, ast.Call | ast.List) for each in ast.walk(statement))
    return isinstance(statement, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef)
