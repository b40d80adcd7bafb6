"""Checks the fingerprints that gpubuild 0.1 stored in wheels, where later ones store a trace.

A fingerprint maps the way to each function and value, such as `blur > weights > RADIUS`, to a short
text, and is found from the kernel's AST. It must come out as it did then, so nothing here changes.
"""

from __future__ import annotations

import ast
import enum
import functools
import importlib.util
import sys
import typing
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from .._format.datatypes import Scalar
from .._language.layouts import datatype_of, is_named_tuple
from .reads import digest, is_library
from .source import annotations_of, enclosed, file_lines, segment, source_of

_STEP = " > "
_MISSING = object()
_SOURCE, _CODE, _TABLE = "source ", "code ", "a table "
_ABSENT = "from a missing module"
_COMPREHENSIONS = ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp


def difference(origin: Mapping[str, Any], function: FunctionType) -> str:
    """What has changed since a kernel was built, if anything has."""
    description = _Description(inside="inside" in origin)
    description.add("", function)
    description.add_attributes()
    recorded, current = origin.get("code"), description.entries
    if not isinstance(recorded, Mapping):
        return "its artifact does not say what it was built from"
    # Without the source files, as in a frozen program, only the values can be compared.
    unread = tuple(path for path, text in current.items() if text.startswith(f"{_CODE}alone"))
    # What the build could not import, it did not use.
    unused = tuple(path for path, text in recorded.items() if text == _ABSENT)
    for path in dict.fromkeys([*current, *recorded]):
        old, new = recorded.get(path), current.get(path)
        if old == new or path in unread or (None in (old, new) and path.startswith(unread)):
            continue
        if path in unused or (old is None and path.startswith(unused)):
            continue
        *callers, name = path.removeprefix(_STEP).split(_STEP)
        subject = f"`{name}`" + (f", which `{callers[-1]}` uses," if callers else "")
        if old is None or new is None:
            return f"{subject} is {'now' if old is None else 'no longer'} defined"
        if old.startswith(_SOURCE) and new.startswith(_CODE):
            return (
                f"{f'the file of {subject}' if path else 'its file'} changed after it was imported"
            )
        if old.startswith((_SOURCE, _CODE)) or new.startswith((_SOURCE, _CODE)):
            return f"the source of {subject} changed" if path else "its source changed"
        if not (old.startswith(_TABLE) and new.startswith(_TABLE)):
            return f"{subject} was {old} and is now {new}"
        # Another machine may round a table's values differently, so its definition decides.
        (old_form, old_bytes, old_from), (form, new_bytes, new_from) = (
            old.split(";"),
            new.split(";"),
        )
        is_excused = new_from and old_from == new_from
        if old_form != form or (old_bytes != new_bytes and not is_excused):
            return f"the table {subject} changed"
    return ""


class _Uses:
    """The dotted names that some syntax takes from the scopes around it, and all its attributes."""

    def __init__(self, *nodes: Any, parameters: ast.arguments | None = None) -> None:
        self.chains: set[tuple[str, ...]] = set()
        self.attributes: set[str] = set()
        own, outer, pending = set(), set(), [*nodes]
        if parameters:
            own = {node.arg for node in ast.iter_child_nodes(parameters) if type(node) is ast.arg}
        while pending:
            node = pending.pop()
            chain: tuple[str, ...] = ()
            while type(node) is ast.Attribute:
                self.attributes.add(node.attr)
                chain, node = (node.attr, *chain), node.value
            kind = type(node)
            if kind is ast.Name:
                self.chains.add((node.id, *chain))
                if parameters and type(node.ctx) is ast.Store:
                    own.add(node.id)
            elif kind is list:
                pending += node
            elif kind is ast.FunctionDef or kind is ast.Lambda:
                self._include(_Uses(node.body, parameters=node.args))
                own.add(getattr(node, "name", ""))
                pending += (
                    node.args,
                    getattr(node, "returns", 0),
                    getattr(node, "decorator_list", 0),
                )
            elif kind in _COMPREHENSIONS:
                inner = (getattr(node, field) for field in node._fields)
                self._include(
                    _Uses(*inner, parameters=ast.arguments([], [], None, [], [], None, []))
                )
                pending.append(node.generators[0].iter)
            elif kind is ast.Global or kind is ast.Nonlocal:
                outer.update(node.names)
            elif kind is not ast.Constant and isinstance(node, ast.AST):
                pending += [getattr(node, field, None) for field in node._fields]
                if kind is ast.MatchAs or kind is ast.MatchStar:
                    own.add(node.name)  # type: ignore[attr-defined]
        self.chains = {c for c in self.chains if c[0] not in own or c[0] in outer}

    def _include(self, inner: _Uses) -> None:
        self.chains |= inner.chains
        self.attributes |= inner.attributes


def _code_names(code: CodeType) -> set[str]:
    nested = (_code_names(c) for c in code.co_consts if isinstance(c, CodeType))
    return {*code.co_names, *code.co_freevars}.union(*nested)


def _code_text(code: CodeType) -> str:
    constants = [_code_text(c) if isinstance(c, CodeType) else repr(c) for c in code.co_consts]
    return repr((code.co_code, code.co_names, code.co_varnames, code.co_argcount, constants))


def _attribute(owner: object, name: str) -> Any:
    try:
        return getattr(owner, name)
    except Exception:
        return _MISSING


def _is_namespace(value: object) -> bool:
    """Whether a value matters only for its attributes."""
    if isinstance(value, ModuleType):
        return True
    if isinstance(value, type):
        return not (
            is_library(value.__module__) or is_named_tuple(value) or issubclass(value, enum.Enum)
        )
    plain = np.ndarray, np.generic, np.dtype, tuple, enum.Enum, FunctionType, MethodType
    return value is not None and not isinstance(value, (*plain, int, float, str, range))


def _may_differ(owner: object, name: str) -> bool:
    """Whether an attribute says more about its owner than the owner's own entry does."""
    if isinstance(owner, FunctionType):
        return name in vars(owner)
    if isinstance(owner, enum.Enum):
        kind = type(owner)
        return name not in kind.__members__ and (name in vars(owner) or name in vars(kind))
    return True


def _users_members(kind: type) -> Iterator[tuple[str, object]]:
    """The functions and the constants that a class's own source defines."""
    for name, member in () if is_library(kind.__module__) else sorted(vars(kind).items()):
        function = getattr(member, "fget", None) or getattr(member, "__func__", member)
        if isinstance(function, FunctionType):
            if not (is_library(function.__module__) or name.startswith(("__new__", "__annotate"))):
                yield name, function
        elif not name.startswith(("__", "_field")) and name not in getattr(kind, "_fields", ()):
            yield name, member


class _Description:
    """Collects the entries of one description."""

    def __init__(self, defining: tuple[object, ...] = (), inside: bool = False) -> None:
        """`defining` are the tables whose definitions this is part of."""
        self._defining, self._inside = defining, inside
        self.entries: dict[str, str] = {}
        self._paths: dict[int, tuple[str, object]] = {}
        self._attributes: set[str] = set()
        self._owners: list[tuple[str, object]] = []

    def add(self, path: str, value: Any, home: tuple[Mapping[str, Any], str] | None = None) -> None:
        """Describe a value. `home` is the module and the name that it was found under."""
        if path not in self.entries:
            self.entries[path] = ""  # A function comes before what it uses.
            text = self._text(path, value, home)
            self.entries[path] = text if len(text) < 120 else f"{text[:40]}... ({digest(text)})"

    def add_attributes(self) -> None:
        """Describe, of each object that is passed around, any attribute that the code names."""
        done = -1
        while done < len(self.entries):
            done = len(self.entries)
            for path, owner in self._owners[:]:
                for name in sorted(self._attributes) if path.count(".") < 8 else ():
                    if (
                        _may_differ(owner, name)
                        and (value := _attribute(owner, name)) is not _MISSING
                    ):
                        home = (vars(owner), name) if isinstance(owner, ModuleType) else None
                        self.add(f"{path}.{name}", value, home)

    def _text(self, path: str, value: Any, home: tuple[Mapping[str, Any], str] | None) -> str:
        if getattr(type(value), "_stands_in", False):
            return _ABSENT
        if isinstance(value, enum.Enum):
            self._own(path, value)
            self._add_operators(path, type(value))
            return f"{type(value).__name__}.{value.name} ({self._text(path, value.value, None)})"
        if isinstance(value, np.generic):
            return f"{value.dtype}({value.item()!r})"
        if isinstance(value, int) and value.bit_length() > 256:
            return hex(value)
        if isinstance(value, int | float | str | range | slice | np.dtype | None):
            return repr(value)
        if self._inside and isinstance(value, bytes | bytearray):
            return repr(bytes(value))
        if isinstance(value, np.ndarray):
            contents = "" if value.dtype.hasobject else _table_digest(value)
            definition = _definition(*home, self._defining) if home else ""
            return f"{_TABLE}{digest(f'{value.dtype}{value.shape}')};{contents};{definition}"
        if isinstance(value, tuple | frozenset):
            if is_named_tuple(type(value)):
                self.add(f"{path}.__class__", type(value))
            items = sorted(value, key=repr) if isinstance(value, frozenset) else value
            texts = [self._text(f"{path}[{k}]", item, None) for k, item in enumerate(items)]
            return f"({', '.join(texts)})"
        if isinstance(value, typing.TypeVar):
            return f"{value.__name__} of {self._text(path, value.__constraints__, None)}"
        if isinstance(value, functools.partial):
            parts = value.func, value.args, tuple(value.keywords.items())
            return f"partial{self._text(path, parts, None)}"
        if isinstance(value, MethodType):
            return f"method{self._text(path, (value.__func__, value.__self__), None)}"
        if isinstance(value, property):
            return self._text(path, value.fget, None)
        if type(value).__name__ == "TypeAliasType":
            return self._text(path, value.__value__, None)
        if origin := typing.get_origin(value):
            arguments = typing.get_args(value)
            is_used = origin in (tuple, typing.Annotated, typing.Final) or "Array" in str(origin)
            return self._text(path, (origin, *arguments), None) if is_used else "an annotation"
        return self._object_text(path, value)

    def _object_text(self, path: str, value: Any) -> str:
        if isinstance(value, ModuleType):
            if not is_library(value.__name__):
                self._own(path, value)
            return f"the module {value.__name__.rpartition('.')[2]}"
        if isinstance(value, np.ufunc):
            return f"numpy.{value.__name__}"
        if isinstance(value, type) and issubclass(value, np.number):
            return str(_attribute(value, "__name__"))
        module = _attribute(value, "__module__")
        if callable(value) and is_library(module):
            return f"{module.partition('.')[0]}.{_attribute(value, '__name__')}".split("<")[0]
        if isinstance(value, FunctionType):
            if id(value) in self._paths:
                return f"the function `{self._paths[id(value)][0].rpartition(_STEP)[2]}`"
            self._own(path, value)
            return self._function_text(path, value)
        if isinstance(value, enum.EnumType):
            return self._text(path, tuple(value.__members__.values()), None)
        if is_named_tuple(value):
            return self._record_text(path, value)
        if type(value).__module__ == "gpubuild_runtime._language.names":
            return repr(value)
        is_new = id(value) not in self._paths
        self._own(path, value)
        if self._inside and not is_new:
            return f"the object `{self._paths[id(value)][0].rpartition(_STEP)[2]}`"
        if self._inside and isinstance(value, list):
            return self._text(path, tuple(value), None)
        if self._inside and isinstance(call := _attribute(type(value), "__call__"), FunctionType):
            self.add(f"{path}.__call__", call)
        return "an object"

    def _own(self, path: str, owner: object) -> None:
        if id(owner) not in self._paths:
            self._paths[id(owner)] = path, owner
            self._owners.append((path, owner))

    def _add_operators(self, path: str, kind: type) -> None:
        """Describe an enum's special methods, which code calls without naming them."""
        if self._inside and id(kind) not in self._paths:
            self._paths[id(kind)] = path, kind
            for base in kind.__mro__:
                for name, member in _users_members(base):
                    if name.startswith("__") and name != "__init__":
                        self.add(f"{path}.{name}", member)

    def _record_text(self, path: str, kind: Any) -> str:
        if id(kind) not in self._paths:
            self._paths[id(kind)] = path, kind
            for name, member in sorted(vars(kind).items()):
                function = getattr(member, "fget", None) or getattr(member, "__func__", member)
                if (
                    isinstance(function, FunctionType)
                    and function.__module__ == kind.__module__
                    and not name.startswith("__annotate")
                ):
                    self.add(f"{path}.{name}", function)
                elif not name.startswith("_") and isinstance(member, int | float | tuple):
                    self.add(f"{path}.{name}", member)
            for base in kind.__mro__ if self._inside else ():
                for name, member in _users_members(base):
                    self.add(f"{path}.{name}", member)
            try:
                for name, hint in typing.get_type_hints(kind).items():
                    self.add(f"{path}.{name}", hint)
            except Exception:
                pass  # Then the compiler does not use them either.
        fields = kind._fields, tuple(kind._field_defaults.items())
        return f"{kind.__name__}{self._text(path, fields, None)}"

    def _function_text(self, path: str, function: FunctionType) -> str:
        code, namespace = function.__code__, function.__globals__
        if source := source_of(code, namespace):
            uses = _Uses(source.node.body, parameters=source.node.args)
            chains, attributes = uses.chains, uses.attributes
            text = _SOURCE + digest(source.text)
        else:
            attributes = _code_names(code)
            chains = {(name,) for name in attributes}
            has_file = file_lines(code.co_filename, namespace)
            text = f"{_CODE}{'' if has_file else 'alone '}{digest(_code_text(code))}"
        self._attributes |= attributes
        self.add_chains(path, chains, namespace, enclosed(function))
        for name, hint in annotations_of(function).items():
            if text_of_hint := self._hint_text(f"{path}{_STEP}the type of {name}", hint):
                self.entries[f"{path}{_STEP}the type of {name}"] = text_of_hint
        defaults = *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
        if defaults:
            self.add(f"{path}{_STEP}the defaults", defaults)
        return text

    def _hint_text(self, path: str, hint: Any) -> str:
        """Nothing for an annotation that the compiler ignores, which may name an absent library."""
        is_enum = self._inside and isinstance(hint, enum.EnumType)
        if is_enum or isinstance(hint, typing.TypeVar | np.dtype) or is_named_tuple(hint):
            return self._text(path, hint, None)
        if typing.get_origin(hint) or type(hint).__name__ == "TypeAliasType":
            text = self._text(path, hint, None)
            return "" if text == "an annotation" else text
        try:
            if not isinstance(datatype := datatype_of(hint), Scalar):
                return ""  # That release had no such type.
            return hint.__name__ if hint in (int, float) else str(datatype)
        except (TypeError, ValueError, NameError, RecursionError):
            return ""

    def add_chains(
        self,
        path: str,
        chains: Iterable[tuple[str, ...]],
        namespace: Mapping[str, Any],
        names: Mapping[str, Any],
    ) -> None:
        """Describe the values that some dotted names lead to."""
        for name, *rest in sorted(chains):
            value = names[name] if name in names else namespace.get(name, _MISSING)
            home = None if name in names else (namespace, name)
            while rest and value is not _MISSING and _is_namespace(value):
                if isinstance(value, ModuleType) and value.__name__ in (
                    "gpubuild",
                    "math",
                    "numpy",
                ):
                    self.entries[f"{path}{_STEP}{name}"] = f"the module {value.__name__}"
                    value = _MISSING
                    break
                attribute = rest.pop(0)
                home = (vars(value), attribute) if isinstance(value, ModuleType) else None
                name, value = f"{name}.{attribute}", _attribute(value, attribute)
            if value is not _MISSING:
                self.add(f"{path}{_STEP}{name}", value, home)


def _table_digest(table: np.ndarray[Any, Any]) -> str:
    if names := table.dtype.names:  # The padding between fields is arbitrary.
        return digest("".join(_table_digest(table[name]) for name in names))
    return digest(table.tobytes())


@functools.lru_cache(maxsize=8)
def _statements(text: str) -> list[tuple[ast.stmt, set[str], set[tuple[str, ...]]]]:
    """A module's statements, each with the names that it may change and those that it reads."""
    found = []
    for statement in ast.parse(text).body:
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) or (
            isinstance(statement, ast.If) and "__main__" in ast.dump(statement.test)
        ):
            continue
        changed: list[ast.AST] = []
        for node in ast.walk(statement):
            if isinstance(node, ast.Expr) or isinstance(getattr(node, "ctx", None), ast.Store):
                changed.append(node)
        names = {chain[0] for chain in _Uses(changed).chains}
        if isinstance(statement, ast.ImportFrom):
            names = {alias.asname or alias.name for alias in statement.names}
        found.append((statement, names, _Uses(statement).chains))
    return found


def _definition(namespace: Mapping[str, Any], name: str, defining: tuple[object, ...]) -> str:
    """A digest of the statements that make a module's global, and of all that they use."""
    lines = file_lines(namespace.get("__file__") or "", namespace)
    here = id(namespace), name
    try:
        statements = [s for s in _statements("".join(lines)) if name in s[1]]
    except SyntaxError:
        return ""
    if here in defining or not statements:
        return ""
    texts, used = [], _Description(defining := (*defining, here))
    for statement, _, chains in statements:
        if isinstance(statement, ast.ImportFrom):
            relative = "." * statement.level + (statement.module or "")
            module = importlib.util.resolve_name(relative, namespace.get("__package__"))
            alias = next(a for a in statement.names if (a.asname or a.name) == name)
            home = sys.modules.get(module)
            texts.append(_definition(vars(home), alias.name, defining) if home else "")
        else:
            texts.append(segment(lines, statement))
            used.add_chains("", (c for c in chains if c[0] != name), namespace, {})
            for other in sorted({chain[0] for chain in chains} - {name}):
                if isinstance(namespace.get(other), list | dict | set):
                    texts.append(_definition(namespace, other, defining))
    for text in used.entries.values():
        is_defined = text.startswith(_TABLE) and not text.endswith(";")
        texts.append(text.rpartition(";")[2] if is_defined else text)
    return digest("\n".join(texts)) if all(texts) else ""
