"""Joining what each backend made of each overload into a kernel's manifest entry."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gpubuild import ir
from gpubuild.plugin import Diagnostic, Frontend, Plugin, Precompiled
from gpubuild_runtime._format.manifest import KernelEntry, Overload, Stage

from ..cache import digests
from ..diagnostics import Failure
from ..lowering import lowering, path_remapping, precompiled
from ..lowering.lowering import Lowered
from ..plugins.blame import blaming
from ..plugins.registry import Registered
from ..project.toolchain import Toolchain

DEEPEST_NESTING = 256
"""Passes recurse, and CPython 3.12 allows only so much of that, whatever its limit is set to."""


@dataclass(frozen=True)
class Translated:
    """One verified overload. A build that finds its code in the cache never decodes its IR."""

    name: str
    location: ir.Location
    doc: str
    origin: Mapping[str, Any]
    encoded: bytes

    @classmethod
    def of(
        cls, kernel: ir.Kernel, frontend: Registered[Plugin] | str, verified: Collection[str] = ()
    ) -> Translated:
        """Verify a kernel, unless its `code_digest` is among `verified`."""
        encoded, too_deep = b"", None
        with contextlib.suppress(Exception):  # The verifier says better what is wrong.
            if (too_deep := _too_deep(kernel.body)) is None:
                encoded = lowering.encode(kernel)
        if too_deep:
            message = f"branches and loops are nested more than {DEEPEST_NESTING} deep here"
            remedy = "Flatten them, as with an early `return` in place of an `if` around the rest."
            raise Failure(Diagnostic("error", message, too_deep.location, remedy))
        if code_digest(encoded) not in verified:
            lowering.verify(kernel, frontend)
        with blaming(frontend, f"making {kernel.name}", kernel.location):
            origin = json.loads(json.dumps(dict(kernel.origin)))
            encoded = encoded or lowering.encode(kernel)
            return cls(kernel.name, kernel.location, kernel.doc, origin, encoded)

    @classmethod
    def finished(
        cls, kernel: Precompiled, frontend: Registered[Frontend], toolchain: Toolchain
    ) -> Translated:
        """A kernel that comes as finished code."""
        encoded = precompiled.encode(kernel, frontend, toolchain)
        origin = json.loads(json.dumps(dict(kernel.origin)))
        return cls(kernel.name, kernel.location, kernel.doc, origin, encoded)


def _too_deep(body: ir.Body) -> ir.Statement | None:
    """A statement that is nested past the limit, if there is one."""
    level: Sequence[ir.Statement] = body
    for _ in range(DEEPEST_NESTING + 1):
        level = [s for outer in level for inner in ir.bodies(outer) for s in inner]
    return level[0] if level else None


def join(
    overloads: Sequence[tuple[Translated, Mapping[str, Lowered]]],
    frontend: str,
    optional: Sequence[str] = (),
    sources: Mapping[str, str] | None = None,
) -> KernelEntry:
    """The entry of a kernel. Raises `Failure` if a backend that is not optional refused it."""
    errors: list[Diagnostic] = []
    for _, by_backend in overloads:
        refusing = [name for name, lowered in by_backend.items() if lowered.refusals]
        for name in refusing:
            if name not in optional or len(refusing) == len(by_backend):
                errors += by_backend[name].refusals
    errors += _ambiguities(overloads)
    if errors:
        raise Failure(*errors)
    first = overloads[0][0]
    merged = tuple(_merge(by_backend) for _, by_backend in overloads)
    place = path_remapping.shown(first.location)
    return KernelEntry(first.name, frontend, place, merged, first.doc, sources or {}, first.origin)


def _ambiguities(overloads: Sequence[tuple[Translated, Mapping[str, Lowered]]]) -> list[Diagnostic]:
    """Errors for definitions that share a name and that no launch could tell apart."""
    seen: dict[object, ir.Location] = {}
    errors = []
    for source, by_backend in overloads if len(overloads) > 1 else ():
        overload = next(iter(by_backend.values())).overload
        signature = overload.index, *((p.type, p.kind, p.rank) for p in overload.parameters)
        signature += (json.dumps(overload.constants),)
        if (first := seen.setdefault(signature, source.location)) != source.location:
            message = f"two kernels are named {source.name}, and take the same types"
            notes = ((first, "the other is here"),)
            errors.append(Diagnostic("error", message, source.location, "Rename one.", notes))
    return errors


def _merge(by_backend: Mapping[str, Lowered]) -> Overload:
    stages: list[Stage] = []
    plans: dict[str, Any] = {}
    omitted = {}
    for name, lowered in by_backend.items():
        if lowered.refusals:
            omitted[name] = "; ".join(
                f"{d.message} ({path_remapping.shown(d.location)})" if d.location else d.message
                for d in lowered.refusals
            )
        elif lowered.overload.omitted:
            omitted.update(lowered.overload.omitted)
        elif lowered.overload.plans or not stages:
            # A plan counts only the stages that have code for its backend.
            stages += lowered.overload.stages
            plans.update(lowered.overload.plans)
        else:
            stages[0] = replace(
                stages[0], code={**stages[0].code, **lowered.overload.stages[0].code}
            )
    built = {name: each.overload for name, each in by_backend.items() if each.overload.stages}
    first = next(iter(built.values() or (each.overload for each in by_backend.values())))
    fallbacks = {name: Lowered(each.fallback) for name, each in built.items() if each.fallback}
    fallback = _merge(fallbacks) if fallbacks else None
    return replace(first, stages=tuple(stages), plans=plans, omitted=omitted, fallback=fallback)


def code_digest(encoded: bytes) -> str:
    """The same for a kernel wherever it is in its file, since its places follow its code."""
    return digests.of_bytes(encoded.partition(b', "places": [')[0])
