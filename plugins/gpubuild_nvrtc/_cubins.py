"""Compiles one kernel's recipe for each of the project's architectures that can take it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from gpubuild.plugin import Artifact, SourceError

from ._nvrtc import Nvrtc
from ._ptx import Module

FIRST_SPECIFIC = 90
"""From this architecture on, a target such as "sm_90a" adds instructions for that GPU alone."""
_UNNAMED_NAMESPACE = re.compile(r"\d+_(?:GLOBAL__N|INTERNAL)_\w*?_cu_[0-9a-f]{8}(?:_\d+)?")


def artifacts(nvrtc: Nvrtc, recipe: Mapping[str, Any]) -> list[Artifact]:
    """The cubins, and PTX for later GPUs. An architecture that lacks an instruction is left out."""
    made, built, reason = [], [], ""
    for number in recipe["architectures"]:
        try:
            pair = _compiled(nvrtc, recipe, f"sm_{number}" + "a" * (number >= FIRST_SPECIFIC))
        except SourceError as error:
            reason = str(error)
            continue
        made.append(pair[0])
        built.append((number, pair[1]))
    if not made:
        remedy = "It was tried for each of the `architectures` of [tool.gpubuild.nvvm]."
        raise SourceError(reason, remedy=remedy)
    # The GPUs after Hopper form no single line, so the PTX is for one that they all follow.
    number, ptx = max(
        (b for b in built if b[0] <= FIRST_SPECIFIC), key=lambda b: b[0], default=built[0]
    )
    if number >= FIRST_SPECIFIC:
        try:
            _, ptx = _compiled(nvrtc, recipe, f"sm_{number}")
        except SourceError:
            return made
    return [*made, ptx]


def _compiled(nvrtc: Nvrtc, recipe: Mapping[str, Any], target: str) -> tuple[Artifact, Artifact]:
    options = [*recipe["options"], f"-arch={target}", "--ptxas-options=-v"]
    output = nvrtc.compile(dict(recipe["files"]), options, recipe["names"])
    if errors := output.errors:
        raise SourceError(f"NVRTC cannot compile this kernel for {target}: {errors[0].text}")
    module, wanted = Module(output.ptx), _UNNAMED_NAMESPACE.sub("", recipe["symbol"])
    symbol = next((k for k in module.kernels if _UNNAMED_NAMESPACE.sub("", k) == wanted), None)
    if symbol is None:
        raise SourceError(f"this kernel is not defined when compiling for {target}")
    details = {"arguments": recipe["arguments"], "cuda": nvrtc.release()}
    details |= {"cooperative": True} if module.has_grid_barrier(symbol) else {}
    report = output.log.partition(f"entry function '{symbol}'")[2].partition("Compiling entry")[0]
    patterns = {
        "registers": r"Used (\d+) registers",
        "shared_bytes": r"(\d+) bytes smem",
        "spills": r"(\d+) bytes spill stores",
    }
    used = {key: int(sum(map(int, re.findall(p, report)[:1]))) for key, p in patterns.items()}
    return (
        Artifact("cubin", target, output.cubin, symbol, details=details | used),
        Artifact("ptx", target, output.ptx.encode(), symbol, details=details),
    )
