"""Has LLVM link what a file's kernels call, inline it, and put their locals into registers.

Nothing else runs, so loops and branches stay as they were written. The text that comes out is in
llvmlite's dialect, whichever clang made the input.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from llvmlite import binding as llvm

from .refusals import MAX_INSTRUCTIONS
from .syntax import NAME, Module, symbol_name

_SYMBOL = re.compile(rf"@({NAME})")
_FUNCTION = re.compile(
    rf"^(?P<header>define [^@\n]*@(?P<name>{NAME}).*\n)(?P<body>(?:(?!\}}).*\n)*+)\}}", re.M
)
_ATTRIBUTES = re.compile(r"^attributes #\d+ = \{.*", re.MULTILINE)
# The passes need no target, and run with the host's.
_UNWANTED = re.compile(r' (noinline|optnone|"target-(cpu|features)"="[^"]*")')
_KEEPS = re.compile(r"^@llvm\.(?:compiler\.)?used = .*", re.MULTILINE)
# clang takes a `static __constant__` for fixed, unless the file's own host code sets it.
_STATIC_CONSTANT = re.compile(r"^(@\S+ = internal addrspace\(4\)) constant(?=.*!dbg)", re.M)
_NEEDED = re.compile(
    rf"^(?:declare .*?@({NAME})\(|@({NAME}) = external (?!.*addrspace\(3\)))", re.M
)


def _parsed(text: str) -> Any:
    text = _ATTRIBUTES.sub(lambda found: _UNWANTED.sub("", found[0]), text)
    text = _STATIC_CONSTANT.sub(r"\1 externally_initialized constant", text)
    return llvm.parse_assembly(_KEEPS.sub("", text))


def _defines(text: str, name: str) -> bool:
    name = re.escape(name)
    pattern = rf"^(?:define (?!internal).*?@{name}\(|@{name} = (?!external|internal|private))"
    return bool(re.search(pattern, text, re.MULTILINE))


def _inlined_sizes(text: str) -> dict[str, int]:
    """The instructions of each function, with those of its calls. The recursive ones have none."""
    bodies = {symbol_name(found["name"]): found["body"] for found in _FUNCTION.finditer(text)}
    calls = {
        name: [callee for callee in map(symbol_name, _SYMBOL.findall(body)) if callee in bodies]
        for name, body in bodies.items()
    }
    sizes: dict[str, int] = {}
    recursive: set[str] = set()
    opened: dict[str, Iterator[str]] = {"": iter(bodies)}
    while opened:
        name = next(reversed(opened))
        if (callee := next(opened[name], None)) is None:
            del opened[name]
            if name and name not in recursive:
                own = bodies[name].count("\n  ") - bodies[name].count("\n    ")
                sizes[name] = own + sum(sizes.get(each, 0) for each in calls[name])
        elif callee in opened:
            recursive.add(callee)  # Every cycle of calls has one that is reached in this way.
        elif callee not in sizes and callee not in recursive:
            opened[callee] = iter(calls[callee])
    return sizes


def _emptied(text: str, sizes: Mapping[str, int]) -> str:
    """The module in which each function that would grow too large only says so."""

    def change(function: re.Match[str]) -> str:
        if sizes.get(symbol_name(function["name"]), 0) <= MAX_INSTRUCTIONS:
            return function[0]
        return f"{function['header']}entry:\n  call void @__gb_too_large()\n  unreachable\n}}"

    return _FUNCTION.sub(change, text) + "\ndeclare void @__gb_too_large()\n"


def kernels_defined(text: str, linked: Module) -> list[str]:
    """The symbols of a linked module's kernels that are one file's own."""
    defined = set(re.findall(r"^define [^@\n]*(@\S+?)\(", text, re.MULTILINE))
    return [symbol for symbol in linked.kernels if symbol in defined]


def link_and_inline(text: str, others: Sequence[str]) -> str:
    """A file's module, linked with those of the others that define something that it lacks.

    Raises `RuntimeError` if LLVM cannot read or link them.
    """
    module, pending, unused = _parsed(text), [text], list(others)
    while pending and unused:
        for function, variable in _NEEDED.findall(pending.pop()):
            if other := next((t for t in unused if _defines(t, function or variable)), None):
                unused.remove(other)
                pending.append(other)
                module.link_in(_parsed(other))
    linked = str(module) if len(unused) < len(others) else text
    sizes = _inlined_sizes(linked)
    if any(size > MAX_INSTRUCTIONS for size in sizes.values()):
        module = _parsed(_emptied(linked, sizes))
    for function in module.functions:
        if function.name in sizes:
            function.add_function_attribute("alwaysinline")
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine()
    passes = llvm.create_new_module_pass_manager()
    for _ in range(2):  # The first round may find where a function pointer points.
        passes.add_sroa_pass()
        passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return str(module)
