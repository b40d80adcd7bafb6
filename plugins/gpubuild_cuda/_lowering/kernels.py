"""Reads one kernel from a module whose calls have been inlined."""

from __future__ import annotations

import fnmatch
import re
from pathlib import Path

from gpubuild import ir
from gpubuild.plugin import Context, SourceError
from gpubuild.transforms import recursion

from .._llvm.debug import DebugInformation
from .._llvm.refusals import Unsupported
from .._llvm.syntax import Module, demangled
from .._passes.bounds import check_bounds
from .._passes.reconvergence import reconverge
from .._passes.warp_synchronous import synchronise_warps
from .function import Function
from .memory.pools import Pools
from .parameters import kernel_parameters

_MISREADINGS = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)
"""How the reading fails when the text is not what any clang that it knows would write."""


def is_wanted(name: str, context: Context) -> bool:
    """Whether the settings select a kernel. A glob may leave out scopes and template arguments."""
    plain = name.partition("<")[0]
    forms = {name, plain, plain.rpartition(".")[2], name[plain.rfind(".") + 1 :]}

    def matches(key: str) -> bool:
        globs = [glob.replace("::", ".") for glob in context.options[key]]
        return any(fnmatch.fnmatchcase(form, glob) for form in forms for glob in globs)

    return (matches("kernels") or not context.options["kernels"]) and not matches("exclude")


def _depth(context: Context, place: ir.Location) -> int:
    depth: int = context.options["recursion-depth"]
    if not 0 < depth <= recursion.MAX_DEPTH:
        message = f"`recursion-depth` must be from 1 to {recursion.MAX_DEPTH:,}, not {depth}"
        raise SourceError(message, place, "Change it in [tool.gpubuild.cuda].")
    return depth


def read_kernel(
    module: Module, debug: DebugInformation, symbol: str, file: Path, context: Context
) -> list[ir.Kernel]:
    """A kernel, unless it is excluded. Raises `SourceError` or `Pruned`."""
    header, body = module.kernels[symbol]
    name, place = demangled(symbol), ir.Location(context.relative(file))
    try:
        described = re.findall(r"!dbg (!\d+)", header)[-1]
        name, place = debug.full_name(described), debug.place_of(described)
        if not is_wanted(name, context):
            return []
        pools = Pools(debug)
        try:
            parameters = kernel_parameters(module, debug, described, symbol, pools)
        except Unsupported as error:
            raise error.at(place, f"{name} cannot take") from None
        function = Function(module, debug, parameters, pools, body, place, _depth(context, place))
        translated = function.translate()
        kernel = ir.Kernel(
            name,
            function.parameters(),
            translated,
            place,
            index=ir.I64,
            exact=context.options["exact"],
            lenient_barriers=True,
            hints=module.launch_bounds(header),
        )
    except Unsupported as error:
        raise error.at(place) from None
    except _MISREADINGS as error:
        message = f"gpubuild cannot read what this clang has made of {name} ({error!r:.200})"
        remedy = "Install gpubuild[clang]. If that is the clang in use, please report this."
        raise SourceError(message, place, remedy) from error
    kernel = synchronise_warps(reconverge(kernel))
    return [check_bounds(kernel) if context.debug else kernel]
