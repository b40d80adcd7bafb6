"""The backend as the host sees it. LLVM is imported only once there is something to compile."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import metadata

from gpubuild import ir
from gpubuild.plugin import Artifact, Backend, Context, Option, Tool, ToolMissing

from ._targets import (
    INSTRUCTION_SETS,
    PLATFORMS,
    InstructionSet,
    Platform,
    find_platform,
    runs_here,
)
from ._toolchain.linker import find_linker


class CpuBackend(Backend):
    """Compiles a kernel to a native library, with an entry point for each instruction set."""

    name = "cpu"
    interface_version = 1
    capabilities = frozenset(ir.Capability) - ir.OPTIONAL_CAPABILITIES
    runs_on_gpu = False
    compiles_on_demand = True
    options = (
        Option("platform", "native", "the system that the code is for", ("native", *PLATFORMS)),
        Option(
            "instruction_sets",
            INSTRUCTION_SETS,
            "the x86-64 levels to build, besides the baseline; the best is chosen at run time",
            INSTRUCTION_SETS,
        ),
        Option("optimise", True, "whether LLVM optimises the code"),
    )

    def version(self, context: Context) -> str:
        target, levels = _targets(context)
        names = " ".join(level.name for level in levels)
        try:
            return f"llvmlite {metadata.version('llvmlite')} {target.tag} {names}"
        except metadata.PackageNotFoundError:
            raise ToolMissing("the cpu backend needs llvmlite: install gpubuild[build]") from None

    def prepare(self, context: Context) -> None:
        from . import _library  # noqa: F401
        from ._toolchain import objects

        objects.pool_object(_targets(context)[0])

    def tools(self, context: Context) -> Sequence[Tool]:
        try:
            return [Tool("linker", True, find_linker(_targets(context)[0])[0])]
        except ToolMissing as error:
            return [Tool("linker", False, str(error))]

    def compile(self, kernel: ir.Kernel, context: Context) -> Sequence[Artifact]:
        from ._library import build_library

        target, levels = _targets(context)
        levels = levels[-2:] if kernel.hints.is_fallback else levels
        optimise = context.options["optimise"] and not context.may_be_slow
        return [build_library(kernel, target, levels, optimise)]

    def show(self, kernel: ir.Kernel, form: str, context: Context) -> str | None:
        if form != "llvm":
            return None
        from ._library import llvm_text

        target, levels = _targets(context)
        return llvm_text(kernel, target, levels[0], context.options["optimise"])


def _targets(context: Context) -> tuple[Platform, list[InstructionSet]]:
    """The platform to build for, and its instruction sets, best first."""
    target = find_platform("native" if context.draft else context.options["platform"])
    wanted = (*context.options["instruction_sets"], "baseline")
    levels = [level for level in target.levels if level.name in wanted]
    return target, [next(filter(runs_here, levels))] if context.draft else levels
