"""Translates a package's `.cu` files: compiles them, finds their kernels, and names those."""

from __future__ import annotations

import fnmatch
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path, PurePosixPath

from gpubuild import ir
from gpubuild.plugin import Context, Diagnostic, SourceError, ToolMissing, Translation

from ._clang import MISSING, Clang, find_clang
from ._compiling import Compiled, compile_file
from ._debug import DebugInformation
from ._flattening import flatten
from ._function import Function
from ._parameters import kernel_parameters
from ._pools import Pools
from ._refusals import Pruned, Unsupported
from ._stand_ins import source_text
from ._syntax import Module, demangled

_MISREADINGS = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)
"""How the reading fails when the text is not what any clang that it knows would write."""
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
        kernels += (kernel for kernel in found if isinstance(kernel, ir.Kernel))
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
    return Translation(tuple(_named_apart(kernels)), tuple(dict.fromkeys(diagnostics)), inputs)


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
    for name, error in compiled.omissions.kernels:
        if not any(fnmatch.fnmatchcase(name, _stem(glob)) for glob in context.options["exclude"]):
            yield error
    if "ptx_kernel" not in compiled.text and '!"kernel"' not in compiled.text:
        return
    try:
        module = Module(flatten(compiled.text, [other.text for other in others]))
    except RuntimeError as error:
        message = f"this file's device code cannot be read or linked: {str(error).strip()}"
        yield Diagnostic("error", message, ir.Location(context.relative(file)))
        return
    debug = DebugInformation(module, context, own_files)
    defined = set(re.findall(r"^define [^@\n]*(@\S+?)\(", compiled.text, re.MULTILINE))
    for symbol in (symbol for symbol in module.kernels if symbol in defined):
        try:
            yield from read_kernel(module, debug, symbol, file, context)
        except SourceError as error:
            yield error.diagnostic
        except Pruned as pruned:
            for each in (compiled, *others):
                errors = each.omissions.functions.get(pruned.args[0], [])
                # Those that clang did not find in the whole file only follow from the others.
                yield from [error for error in errors if error in each.errors] or errors[:1]


def read_kernel(
    module: Module, debug: DebugInformation, symbol: str, file: Path, context: Context
) -> list[ir.Kernel]:
    """A kernel, unless it is excluded. Raises `SourceError` or `Pruned`."""
    header, body = module.kernels[symbol]
    name, place = demangled(symbol), ir.Location(context.relative(file))
    try:
        described = re.findall(r"!dbg (!\d+)", header)[-1]
        name, place = debug.full_name(described), debug.place_of(described)
        globs = (glob.replace("::", ".") for glob in context.options["exclude"])
        if any(fnmatch.fnmatchcase(name, glob) for glob in globs):
            return []
        pools = Pools(debug)
        try:
            parameters = kernel_parameters(debug, described, module.parameters(header), pools)
        except Unsupported as error:
            raise error.at(place, f"{name} cannot take") from None
        function = Function(module, debug, parameters, pools, body, place)
        translated = function.translate()
        kernel = ir.Kernel(
            name,
            function.parameters(),
            translated,
            place,
            index=ir.I64,
            exact=context.options["exact"],
            lenient_barriers=True,
        )
    except Unsupported as error:
        raise error.at(place) from None
    except _MISREADINGS as error:
        message = f"gpubuild cannot read what this clang has made of {name} ({error!r:.200})"
        remedy = "Install gpubuild[clang]. If that is the clang in use, please report this."
        raise SourceError(message, place, remedy) from error
    return [kernel]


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
