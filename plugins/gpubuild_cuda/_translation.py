"""Translates a package's `.cu` files: compiles them, finds their kernels, and names those."""

from __future__ import annotations

import fnmatch
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path, PurePosixPath

from gpubuild import ir
from gpubuild.plugin import Context, Diagnostic, SourceError, ToolMissing, Translation

from ._clang import MISSING, Clang, Compiled, compile_file, find_clang
from ._debug import DebugInformation
from ._flattening import flatten
from ._function import Function
from ._parameters import kernel_parameters
from ._syntax import Module, Unsupported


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
    diagnostics = [error for each in compiled.values() for error in each.errors]
    kernels: list[ir.Kernel] = []
    for file, each in compiled.items():
        if "ptx_kernel" not in each.text and '!"kernel"' not in each.text:
            continue
        try:
            others = [other.text for other in compiled.values() if other is not each]
            module = Module(flatten(each.text, others))
        except RuntimeError as error:
            message = f"this file's device code cannot be read or linked: {str(error).strip()}"
            diagnostics.append(Diagnostic("error", message, ir.Location(context.relative(file))))
            continue
        debug = DebugInformation(module, context, set(inputs))
        for symbol in module.kernels:
            if re.search(rf"^define .*{re.escape(symbol)}\(", each.text, re.MULTILINE):
                try:
                    kernels += _kernel(module, debug, symbol, context)
                except SourceError as error:
                    diagnostics.append(error.diagnostic)
    for name in context.options["instantiate"] if not diagnostics else ():
        if not any(_defines_template(each, name) for each in compiled.values()):
            message = f"no .cu file of the package defines the template {name}"
            remedy = "Correct `instantiate` in [tool.gpubuild.cuda]."
            diagnostics.append(Diagnostic("error", message, ir.Location("pyproject.toml"), remedy))
    return Translation(tuple(_named_apart(kernels)), tuple(dict.fromkeys(diagnostics)), inputs)


def _compile(clang: Clang, file: Path, context: Context) -> Compiled:
    """Compile a file, and again if it or its headers define a template that is asked for."""
    compiled = compile_file(clang, file, context, ())
    wanted = [
        re.sub(r"\.(?=[A-Za-z_])", "::", name)
        for name in context.options["instantiate"]
        if not compiled.errors and _defines_template(compiled, name)
    ]
    return compile_file(clang, file, context, wanted) if wanted else compiled


def _defines_template(compiled: Compiled, name: str) -> bool:
    stem = re.split(r"::|\.", name.partition("<")[0].strip())[-1]
    pattern = re.compile(rf"__global__[^;{{]*\b{re.escape(stem)}\s*\(")
    return any(pattern.search(path.read_text("utf-8", "replace")) for path in compiled.inputs)


def _kernel(
    module: Module, debug: DebugInformation, symbol: str, context: Context
) -> Iterator[ir.Kernel]:
    header, body = module.kernels[symbol]
    described = re.findall(r"!dbg (!\d+)", header)[-1]
    name, place = debug.full_name(described), debug.place_of(described)
    if any(
        fnmatch.fnmatchcase(name, glob.replace("::", ".")) for glob in context.options["exclude"]
    ):
        return
    try:
        parameters = kernel_parameters(debug, described, module.parameters(header))
    except Unsupported as error:
        raise error.at(place, f"{name} cannot take") from None
    function = Function(module, debug, parameters, body, place)
    translated = function.translate()
    yield ir.Kernel(
        name,
        function.parameters(),
        translated,
        place,
        index=ir.I64,
        exact=context.options["exact"],
        lenient_barriers=True,
    )


def _listed(kernel: ir.Kernel) -> list[ir.Parameter]:
    return [p for p in kernel.parameters if not p.state and not p.inside]


def _form(kernel: ir.Kernel) -> tuple[object, ...]:
    """What variants must share, since the runtime finds the arrays before it picks one."""
    holders = [kernel.parameters[p.inside[0]].type for p in kernel.parameters if p.inside]
    return (*((p.name, p.kind, p.inside) for p in kernel.parameters), *holders)


def _named_apart(kernels: Sequence[ir.Kernel]) -> Iterator[ir.Kernel]:
    """Overloads with parameters alike are variants. Other namesakes get longer names."""
    by_name: Mapping[str, dict[str, ir.Kernel]] = defaultdict(dict)
    for kernel in kernels:
        # A header's kernel is in every file that includes it.
        by_name[kernel.name].setdefault(ir.format_kernel(kernel), kernel)
    for namesakes in by_name.values():
        group = list(namesakes.values())
        in_one_file = len({kernel.location.path for kernel in group}) == 1
        forms = {_form(kernel) for kernel in group}
        signatures = [
            ", ".join(f"{p.type}{'*' * (p.kind == 'pointer')}" for p in _listed(k)) for k in group
        ]
        for kernel, signature in zip(group, signatures, strict=True):
            name, path = kernel.name, PurePosixPath(kernel.location.path)
            if not in_one_file:
                name = f"{'.'.join(path.with_suffix('').parts)}.{name}"
            elif signatures.count(signature) > 1:
                raise SourceError(
                    f"two different kernels are named {name}, and take the same arrays",
                    kernel.location,
                    "Rename one of them.",
                )
            elif len(forms) > 1:
                name = f"{name}({signature})"
            yield replace(kernel, name=name)
