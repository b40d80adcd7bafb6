"""The way from a kernel to its library."""

from __future__ import annotations

import re
from collections.abc import Sequence

from gpubuild import ir
from gpubuild.plugin import Artifact

from ._codegen.entry import emit_entry_point
from ._codegen.layout import Layout
from ._passes.axes import choose_axis
from ._passes.pipeline import prepare
from ._passes.survey import Survey
from ._targets import InstructionSet, Platform
from ._toolchain.linker import link
from ._toolchain.objects import fma_object, object_code, optimised, pool_object

# The driver refuses any other. It covers `_codegen/entry.py`, pool.ll and the artifact's details.
_ABI = 1


def build_library(
    kernel: ir.Kernel, target: Platform, levels: Sequence[InstructionSet], optimise: bool
) -> Artifact:
    """A library with an entry point for each instruction set. They are given best first."""
    axis = choose_axis(kernel)
    survey, layout = _surveyed(kernel, axis)
    objects, entries = [pool_object(target)], []
    for level in levels:
        symbol = _symbol(kernel, level)
        entry = emit_entry_point(survey, layout, level, symbol)
        objects.append(object_code(entry.text, target, level, optimise))
        if not level.rounds and "llvm.fma." in entry.text:
            objects.append(fma_object(target))
        entries.append(
            {
                "symbol": symbol,
                "needs": list(level.needs),
                "width": entry.width,
                "gang_bytes": entry.gang_bytes,
            }
        )
    details = {
        "abi": _ABI,
        "entries": entries,
        "shared_bytes": survey.shared.static_bytes,
        "block_bytes": layout.block_bytes,
        "grid_bytes": layout.grid_bytes,
        "lane_axis": axis,
        "suspends": survey.suspends,
        "blocks_merge": survey.blocks_merge,
        "cost": survey.cost,
    }
    return Artifact(target.format, target.name, link(objects, target), symbol, target.tag, details)


def llvm_text(kernel: ir.Kernel, target: Platform, level: InstructionSet, optimise: bool) -> str:
    """What code generation is given for one instruction set."""
    survey, layout = _surveyed(kernel, choose_axis(kernel))
    entry = emit_entry_point(survey, layout, level, _symbol(kernel, level))
    return str(optimised(entry.text, target, level, optimise))


def _surveyed(kernel: ir.Kernel, axis: int) -> tuple[Survey, Layout]:
    survey = Survey(prepare(kernel, axis))
    return survey, Layout(survey.kernel, survey.shared)


def _symbol(kernel: ir.Kernel, level: InstructionSet) -> str:
    return f"{level.name}_{re.sub('[^0-9A-Za-z]+', '_', kernel.name)}"
