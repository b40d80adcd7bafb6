"""A Python module that names a package's .NET kernels, so that editors can complete them."""

from __future__ import annotations

import keyword
import re
import unicodedata
from collections.abc import Container, Iterator, Sequence
from typing import TypeAlias

from gpubuild import ir

FILE_NAME = "csharp.py"
_OWN_NAMES = frozenset({"_os", "_t", "_gb", "_kernels", "_Launch", "_Kernel", "_self"})
_Tree: TypeAlias = "dict[str, _Tree | list[ir.Kernel]]"

_HEAD = '''"""The C# kernels of this package, with their parameters. gpubuild writes this file."""

# mypy: disable-error-code="override, overload-overlap, overload-cannot-match, no-overload-impl"
# pyright: reportIncompatibleMethodOverride=false, reportOverlappingOverload=false
# pyright: reportNoOverloadImplementation=false

from __future__ import annotations

import os as _os
import typing as _t

import gpubuild as _gb

_kernels: _t.Any = _gb.load(_os.path.dirname(_os.path.abspath(__file__)))

if _t.TYPE_CHECKING:
    _Launch = _t.TypeVar("_Launch")

    class _Kernel(_gb.Kernel, _t.Generic[_Launch]):
        def __getitem__(self, shape: _t.Any) -> _Launch: ...
        def over(
            self, nx: int, ny: int = 1, nz: int = 1, *, stream: _t.Any = None, shared_bytes: int = 0
        ) -> _Launch: ...
'''


def write(kernels: Sequence[ir.Kernel]) -> str:
    """The module's text. Namespaces and classes become nested classes."""
    overloads: dict[str, list[ir.Kernel]] = {}
    for kernel in sorted(kernels, key=lambda kernel: kernel.name):
        overloads.setdefault(kernel.name, []).append(kernel)
    tree: _Tree = {}
    lines = [_HEAD]
    for name, each in overloads.items():
        path, bracket, arguments = name.partition("<")
        *owners, last = path.split(".")
        level = tree
        for owner in map(_identifier, owners):
            held = [key for key, member in level.items() if isinstance(member, list)]
            inner = level.setdefault(_unique(owner, held), {})
            assert isinstance(inner, dict)
            level = inner
        level[_unique(_identifier(last + bracket + arguments.removesuffix(">")), level)] = each
        lines += _signatures(each)
    return "\n".join([*lines, *_members(tree, ""), ""])


def _identifier(name: str) -> str:
    name = unicodedata.normalize("NFKC", name)  # As Python does when it reads one.
    cleaned = "".join(c if f"_{c}".isidentifier() else "_" for c in name)
    cleaned = re.sub("^_+", "_", cleaned if cleaned.isidentifier() else f"_{cleaned}")
    return f"{cleaned}_" if keyword.iskeyword(cleaned) or cleaned in _OWN_NAMES else cleaned


def _unique(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _class_name(kernel: ir.Kernel) -> str:
    return f"_{_identifier(kernel.name.replace('.', '__'))}_"


def _is_called(kernel: ir.Kernel) -> bool:
    return bool(kernel.results) or any(isinstance(s, ir.Forall) for s in ir.walk(kernel.body))


def _annotation(datatype: ir.DataType) -> str:
    if isinstance(datatype, ir.Record):
        return "complex" if isinstance(datatype, ir.Complex) else "_t.Any"
    return "bool" if datatype is ir.BOOL else "float" if datatype.is_float else "int"


def _signatures(overloads: list[ir.Kernel]) -> Iterator[str]:
    """A class with a `__call__` for each list of parameters' names."""
    groups: dict[object, list[ir.Kernel]] = {}
    for kernel in overloads:
        groups.setdefault(tuple(p.name for p in kernel.parameters), []).append(kernel)
    called = _is_called(overloads[0])
    yield f"    class {_class_name(overloads[0])}({'_gb.Kernel' if called else '_t.Protocol'}):"
    for group in groups.values():
        yield from ["        @_t.overload"] * (len(groups) > 1)
        yield from _signature(group)


def _signature(overloads: list[ir.Kernel]) -> Iterator[str]:
    first = overloads[0]
    names = [parameter.name for parameter in first.parameters]
    spelt: list[str] = []
    is_optional = False
    for name in names:
        spelt.append(_unique(_identifier(name), spelt))
    listed = ["_self"]
    for position, name in enumerate(spelt):
        same = [kernel.parameters[position] for kernel in overloads]
        hints = {"_t.Any" if p.kind != "value" else _annotation(p.type) for p in same}
        # Whatever follows a parameter that may be left out needs a default too.
        is_optional |= any(parameter.passing.output or parameter.default for parameter in same)
        listed.append(f"{name}: {' | '.join(sorted(hints))}{' = ...' * is_optional}")
    renamed = [position for position, name in enumerate(names) if spelt[position] != name]
    listed.insert(max(renamed, default=-1) + 2, "/")
    results = {_result(kernel) for kernel in overloads}
    # Annotations cannot give an array's type without shutting out PyTorch's, CuPy's and JAX's.
    shown = [", ".join(map(_describe, kernel.parameters)) for kernel in overloads]
    doc = "\n\n".join(filter(None, [first.doc, *shown]))
    yield f"        def __call__({', '.join(listed)}) -> {' | '.join(sorted(results))}:"
    yield f"            {doc!r}"
    yield "            ...\n"


def _describe(parameter: ir.Parameter) -> str:
    rank = f"[{',' * (len(parameter.slots) - 2)}]" if parameter.kind == "array" else ""
    return f"{parameter.type}{rank} {parameter.name}"


def _result(kernel: ir.Kernel) -> str:
    outputs = ["_t.Any" for parameter in kernel.parameters if parameter.passing.output]
    listed = ", ".join([*outputs, *map(_annotation, kernel.returned)])
    if outputs and "," in listed:
        return f"tuple[{listed}]"
    return f"tuple[{listed or '()'}]" if kernel.returns_tuple else listed or "None"


def _members(tree: _Tree, indent: str) -> Iterator[str]:
    for name, member in tree.items():
        if isinstance(member, dict):
            yield f"\n{indent}class {name}:"
            yield from _members(member, indent + "    ")
            continue
        kernel = member[0]
        hint = _class_name(kernel) if _is_called(kernel) else f"_Kernel[{_class_name(kernel)}]"
        hint = hint if len({*map(_is_called, member)}) == 1 else "_gb.Kernel"
        yield f"{indent}{name}: {hint} = _kernels[{kernel.name!r}]"
        if kernel.doc:
            yield f"{indent}{kernel.doc!r}"
