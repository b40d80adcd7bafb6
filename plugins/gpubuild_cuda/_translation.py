"""Translates a package's `.cu` files: compiles them, and gathers their kernels and errors."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from gpubuild import ir
from gpubuild.plugin import Context, Diagnostic, SourceError, ToolMissing, Translation

from ._clang.compiling import Compiled, compile_file
from ._clang.locating import MISSING, Clang, find_clang
from ._clang.stand_ins import source_text
from ._llvm.debug import DebugInformation
from ._llvm.link_and_inline import kernels_defined, link_and_inline
from ._llvm.refusals import Pruned
from ._llvm.syntax import Module
from ._lowering.kernels import is_wanted, read_kernel
from ._naming import disambiguate

_LEFT_OUT = (
    "No kernel that is built needs this code, so it and its like are left out. "
    "Name in `instantiate` any template kernel that only such code launches."
)


def translate(files: Sequence[Path], context: Context) -> Translation:
    if (clang := find_clang()) is None:
        raise ToolMissing(MISSING)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        compiled = dict(
            zip(files, pool.map(lambda f: _compile(clang, f, context), files), strict=True)
        )
    inputs = tuple(dict.fromkeys(path for each in compiled.values() for path in each.inputs))
    # A file that another includes is a header, and may not compile alone.
    included = {path for each in compiled.values() for path in each.inputs[1:]}
    compiled = {file: each for file, each in compiled.items() if file not in included}
    diagnostics: list[Diagnostic] = []
    kernels: list[ir.Kernel] = []
    for file, each in compiled.items():
        others = [other for other in compiled.values() if other is not each]
        found = list(_contents(file, each, others, context, set(inputs)))
        kernels += (replace(k, checked=context.debug) for k in found if isinstance(k, ir.Kernel))
        diagnostics += (error for error in found if isinstance(error, Diagnostic))
    for name in context.options["instantiate"] if not diagnostics else ():
        if not any(_defines_template(each, name) for each in compiled.values()):
            message = f"no .cu file of the package defines the template {name}"
            remedy = "Correct `instantiate` in [tool.gpubuild.cuda]."
            diagnostics.append(Diagnostic("error", message, ir.Location("pyproject.toml"), remedy))
    if not diagnostics:
        diagnostics = [each.errors[0] for each in compiled.values() if each.errors]
        if kernels:
            diagnostics = [replace(d, severity="warning", remedy=_LEFT_OUT) for d in diagnostics]
    return Translation(tuple(disambiguate(kernels)), tuple(dict.fromkeys(diagnostics)), inputs)


def _compile(clang: Clang, file: Path, context: Context) -> Compiled:
    """Compile a file, and again if it or its headers define a template that is asked for."""
    compiled = compile_file(clang, file, context, ())
    wanted = [
        re.sub(r"\.(?=[A-Za-z_])", "::", name)
        for name in context.options["instantiate"]
        if compiled.text and _defines_template(compiled, name)
    ]
    return compile_file(clang, file, context, wanted) if wanted else compiled


def _stem(name: str) -> str:
    """A kernel's name without its scopes and its template arguments."""
    return re.split(r"::|\.", name.partition("<")[0].strip())[-1]


def _defines_template(compiled: Compiled, name: str) -> bool:
    pattern = re.compile(rf"__global__[^;{{]*\b{re.escape(_stem(name))}\s*\(")
    return any(pattern.search(source_text(path)) for path in compiled.inputs)


def _contents(
    file: Path,
    compiled: Compiled,
    others: Sequence[Compiled],
    context: Context,
    own_files: Collection[Path],
) -> Iterator[ir.Kernel | Diagnostic]:
    """A file's kernels, and the errors of those that are wanted."""
    if not compiled.text:
        yield from compiled.errors
    # Of a kernel whose declaration has errors, only the stem of its name is known.
    stems = {key: tuple(map(_stem, context.options[key])) for key in ("kernels", "exclude")}
    by_stem = replace(context, options=stems)
    for name, error in compiled.omissions.kernels:
        if is_wanted(name, by_stem):
            yield error
    if "ptx_kernel" not in compiled.text and '!"kernel"' not in compiled.text:
        return
    try:
        module = Module(link_and_inline(compiled.text, [other.text for other in others]))
    except RuntimeError as error:
        message = f"this file's device code cannot be read or linked: {str(error).strip()}"
        yield Diagnostic("error", message, ir.Location(context.relative(file)))
        return
    debug = DebugInformation(module, context, own_files)
    for symbol in kernels_defined(compiled.text, module):
        try:
            yield from read_kernel(module, debug, symbol, file, context)
        except SourceError as error:
            yield error.diagnostic
        except Pruned as pruned:
            for each in (compiled, *others):
                errors = each.omissions.functions.get(pruned.args[0], [])
                # Those that clang did not find in the whole file only follow from the others.
                yield from [error for error in errors if error in each.errors] or errors[:1]
