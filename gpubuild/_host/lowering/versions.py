"""A kernel's versions: one without the checks that a launch guard decides, and its fallback.

They are the same for every backend, and for a kernel that has only moved, so they are cached.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

from gpubuild import ir
from gpubuild.analysis import guards
from gpubuild.transforms.check_elimination import hoist_checks, remove_checks
from gpubuild.transforms.pipeline import traced

from ..cache import digests, identity
from ..cache.store import Entry
from ..project.toolchain import Toolchain
from . import relocation


class Versions(NamedTuple):
    usual: ir.Kernel
    guard: dict[str, Any] | None = None
    fallback: ir.Kernel | None = None
    """What a launch runs if it does not meet the guard."""


def make_versions(prepared: ir.Kernel) -> Versions:
    general = traced("remove-checks", remove_checks(prepared))
    # Bare pointers have no bounds to hoist, and the launches of a CUDA program test no guard.
    has_arrays = any(parameter.kind == "array" for parameter in prepared.parameters)
    if not has_arrays or (hoisted := hoist_checks(general)) is None:
        return Versions(general)
    fallback = replace(general, hints=replace(general.hints, is_fallback=True))
    return Versions(traced("hoist-checks", hoisted[0]), guards.stored(hoisted[1]), fallback)


def versions(toolchain: Toolchain, prepared: ir.Kernel) -> Versions:
    """As `make_versions`, through the cache. A watch's draft may keep all its checks."""
    key = digests.of_json("versions", relocation.unplaced(prepared), identity.code_digest())
    if entry := toolchain.recall(key):
        places, *stored = entry.record
        if (moves := relocation.moves(places, prepared)) is not None:
            return _restored(stored, moves)
    # Which loops may run in parallel depends on what has been proved of their indices.
    has_loops = any(isinstance(statement, ir.Forall) for statement in ir.walk(prepared.body))
    if toolchain.draft and not (toolchain.at_launch or has_loops):
        return Versions(prepared)
    made = usual, guard, fallback = make_versions(prepared)
    stored = [ir.kernel_to_json(usual), guard, fallback and ir.kernel_to_json(fallback)]
    toolchain.remember(key, Entry([relocation.stored_places(prepared), *stored], []))
    return made


def _restored(stored: list[Any], moves: relocation.Moves) -> Versions:
    usual, fallback = (
        each and relocation.moved(ir.kernel_from_json(each), moves) for each in stored[::2]
    )
    return Versions(usual, stored[1], fallback)
