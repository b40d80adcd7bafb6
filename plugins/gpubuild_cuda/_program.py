"""Translates one file of a whole program, whose host code knows kernels and variables by symbol."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gpubuild import ir
from gpubuild.plugin import Context, Diagnostic, SourceError

from ._clang.compiling import Compiled
from ._llvm.debug import DebugInformation
from ._llvm.link_and_inline import kernels_defined, link_and_inline
from ._llvm.refusals import EXCLUDE_IT, Pruned, Unsupported
from ._llvm.syntax import Module, demangled, symbol_name
from ._llvm.types import size_of
from ._lowering.kernels import read_kernel
from ._lowering.memory.pools import Pools
from ._lowering.memory.storage import Globals
from ._lowering.scalarise import Numbering

MANAGED = 'section "gb_managed"'
"""What marks a `__managed__` variable in LLVM's text."""
_STATIC_VARIABLE = re.compile(r"^@([\w.$]+) = internal addrspace\([14]\) ", re.MULTILINE)
_DEVICE_VARIABLE = re.compile(r"(?!external\b)[\w ]*addrspace\([14]\) ")


def translate_module(
    compiled: Compiled, others: Sequence[str], context: Context
) -> tuple[list[ir.Kernel], dict[str, Any], list[Diagnostic]]:
    """Its kernels, what the program's runtime needs to know besides, and its errors."""
    module = Module(link_and_inline(compiled.text, others))
    debug = DebugInformation(module, context, set(compiled.inputs), is_program=True)
    kernels: dict[str, ir.Kernel] = {}
    errors = []
    for symbol in kernels_defined(compiled.text, module):
        try:
            [kernel] = read_kernel(module, debug, symbol, compiled.inputs[0], context)
        except SourceError as error:
            remedy = error.diagnostic.remedy.removesuffix(EXCLUDE_IT).strip()
            errors.append(replace(error.diagnostic, remedy=remedy))
            continue
        except Pruned as pruned:
            message = f"{demangled(symbol)} calls a function that uses what only host code has"
            errors += compiled.omissions.functions.get(
                pruned.args[0], [Diagnostic("error", message)]
            )
            continue
        if any(other.name == kernel.name for other in kernels.values()):
            kernel = replace(kernel, name=f"{kernel.name} ({symbol_name(symbol)})")
        kernels[symbol_name(symbol)] = kernel
    names = {symbol: kernel.name for symbol, kernel in kernels.items()}
    record = {"kernels": names, "variables": dict(_variables(module, debug))}
    return list(kernels.values()), record, errors


def with_unique_statics(text: str, key: str) -> str:
    """A file's LLVM text, in which a static variable keeps one name wherever that is linked."""
    statics = set(_STATIC_VARIABLE.findall(text))
    return re.sub(r"@([\w.$]+)", lambda m: f"{m[0]}.{key}" if m[1] in statics else m[0], text)


def _variables(module: Module, debug: DebugInformation) -> Iterator[tuple[str, dict[str, Any]]]:
    variables = Globals(module, debug, Numbering(), Pools(debug))
    for symbol, definition in module.definitions.items():
        if symbol[0] == "@" and _DEVICE_VARIABLE.match(definition):
            with suppress(Unsupported):  # It is reported where a kernel uses the variable.
                contents, pointers = variables.initial_value(symbol)
                yield (
                    symbol_name(symbol),
                    {
                        "size": size_of(module.variable(symbol).type),
                        "contents": contents.hex(),
                        "pointers": pointers,
                        "managed": MANAGED in definition[-200:],
                    },
                )
