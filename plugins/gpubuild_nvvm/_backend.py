"""The backend: from IR, through NVVM IR and PTX, to a cubin for each architecture."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from gpubuild import ir
from gpubuild.plugin import (
    Artifact,
    Backend,
    Choice,
    Context,
    Limits,
    Option,
    Target,
    Tool,
    ToolMissing,
)

from ._toolchain import ptx
from ._toolchain.architectures import FIRST_WITH
from ._toolchain.tools import Toolchain, find_toolchain

if TYPE_CHECKING:
    from ._compilation import Compilation

_ARCHITECTURES = ("sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120")


def _toolchain(context: Context) -> Toolchain:
    toolkit = context.options["toolkit"]
    return find_toolchain(context.root.absolute() / toolkit if toolkit else None)


def _architectures(context: Context) -> Sequence[str]:
    """Those that cubins are made for. An older toolkit leaves the newest defaults to the PTX."""
    toolchain, asked = _toolchain(context), tuple(context.options["architectures"])
    offered = [a for a in toolchain.architectures() if int(a[3:]) >= toolchain.lowest_architecture]
    if asked != _ARCHITECTURES and (unknown := [name for name in asked if name not in offered]):
        raise ToolMissing(
            f"ptxas {toolchain.release()} cannot build for {unknown[0]!r}, one of the "
            f"`architectures` of [tool.gpubuild.nvvm]; choose from {', '.join(offered)}"
        )
    return () if context.draft else [name for name in offered if name in asked]


def _with_specialisations(context: Context) -> bool:
    return context.options["optimise"] and context.options["variants"] and not context.may_be_slow


def _symbol(name: str) -> str:
    """A name that PTX accepts, that no library function has, and that a profiler's user knows."""
    plain = re.sub(r"[^\x00-\x7f]", lambda match: f"u{ord(match[0]):x}", name)
    return "gb_" + re.sub(r"\W+", "_", plain).strip("_")


class NvvmBackend(Backend):
    """Compiles for NVIDIA GPUs, with no GPU and no CUDA toolkit."""

    name = "nvvm"
    interface_version = 1
    capabilities = frozenset(ir.Capability)
    embeds_lines = True
    keeps_conversions = True
    keeps_checks = True
    compiles_on_demand = True
    keeps_approximations = True
    options = (
        Option(
            "architectures",
            _ARCHITECTURES,
            "The GPUs to make cubins for. Any other compiles the PTX at its first launch.",
        ),
        Option("optimise", True, "Whether to optimise. False keeps each line's code together."),
        Option("variants", True, "Whether to add faster versions behind checks at launch."),
        Option("toolkit", "", "A CUDA toolkit's folder, to use in place of NVIDIA's wheel."),
    )

    def target(self, context: Context) -> Target:
        target = Target(
            max_block=1024, shared_bytes=self.shared_bytes, registers=48, blocks_may_wait=True
        )
        if not context.options["optimise"]:  # Fragments would stay in memory.
            return target
        has = _toolchain(context).has_architecture
        offered = frozenset(name for name, first in FIRST_WITH.items() if has(first))
        return replace(target, optional_operations=offered)

    def version(self, context: Context) -> str:
        return _toolchain(context).fingerprint

    def prepare(self, context: Context) -> None:
        from . import _compilation  # noqa: F401

        toolchain = _toolchain(context)
        toolchain.load()
        toolchain.architectures()

    def tools(self, context: Context) -> Sequence[Tool]:
        try:
            toolchain = _toolchain(context)
        except ToolMissing as error:
            return [Tool("libNVVM", False, str(error))]
        release = f"CUDA {toolchain.release()}"
        return [
            Tool("libNVVM", True, f"{release}, {toolchain.library}"),
            Tool("ptxas", True, f"{release}, {toolchain.ptxas}"),
        ]

    def _compilation(self, kernel: ir.Kernel, context: Context) -> Compilation:
        from ._compilation import Compilation

        optimise, symbol = context.options["optimise"], _symbol(kernel.name)
        toolchain, specialises = _toolchain(context), _with_specialisations(context)
        return Compilation(
            kernel, symbol, toolchain, optimise, specialises, may_be_slow=context.may_be_slow
        )

    def compile(self, kernel: ir.Kernel, context: Context) -> Sequence[Artifact]:
        return self._compilation(kernel, context).artifacts(_architectures(context))

    def choices(
        self,
        kernel: ir.Kernel,
        grid: tuple[int, int, int],
        block: tuple[int, int, int],
        limits: Limits,
        context: Context,
    ) -> Sequence[Choice]:
        from ._choices import choices
        from ._optimise.multiversioning import prepared

        if not _with_specialisations(context):
            return ()
        return list(choices(prepared(kernel), grid, block, limits.compute_units))

    def compile_choice(
        self, kernel: ir.Kernel, choice: Choice, target: str, context: Context
    ) -> Sequence[Artifact]:
        compilation = replace(self._compilation(kernel, context), choice=choice)
        artifacts = compilation.artifacts([a for a in _architectures(context) if a == target])
        return [artifact for artifact in artifacts if artifact.target == target]

    def relocate(
        self,
        kernel: ir.Kernel,
        artifacts: Sequence[Artifact],
        moves: Mapping[ir.Location, ir.Location],
        context: Context,
    ) -> Sequence[Artifact]:
        pairs = {(ptx.place_of(old), ptx.place_of(new)) for old, new in moves.items()}
        if len(places := dict(pairs)) < len(pairs):  # What was one place in the PTX is now two.
            return self.compile(kernel, context)
        [text] = (artifact.data.decode() for artifact in artifacts if artifact.format == "ptx")
        text = ptx.with_moved_lines(text, places)
        if context.draft:
            artifacts = [artifact for artifact in artifacts if artifact.format == "ptx"]
        targets = [artifact.target for artifact in artifacts if artifact.format == "cubin"]
        cubins = self._compilation(kernel, context).assemble(text, targets)
        return [
            replace(old, data=text.encode() if old.format == "ptx" else cubins[old.target][0])
            for old in artifacts
        ]

    def show(self, kernel: ir.Kernel, form: str, context: Context) -> str | None:
        return self._compilation(kernel, context).llvm() if form == "llvm" else None
