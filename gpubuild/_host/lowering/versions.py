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

from ..project.toolchain import Toolchain
from .relocation import Derived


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


def cached_versions(toolchain: Toolchain, prepared: ir.Kernel) -> Versions:
    """`make_versions`, through the cache."""
    cached = Derived(toolchain, prepared, "versions")
    if found := cached.recall():
        (usual, *others), guard = found
        return Versions(usual, guard, *others)
    made = usual, guard, fallback = make_versions(prepared)
    cached.keep([usual, fallback] if fallback else [usual], guard)
    return made
