"""What a manifest says of a kernel's parameters, its stages and its artifacts."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping, Sequence

from gpubuild import ir
from gpubuild.analysis.shapes import filled_outputs
from gpubuild.plugin import Artifact
from gpubuild_runtime._format import manifest
from gpubuild_runtime._format.stripping import LOADED_DIGEST, loaded_digest
from gpubuild_runtime.driver import Slot

from ..cache import digests


def parameters(kernel: ir.Kernel) -> tuple[manifest.Parameter, ...]:
    written, filled = ir.written_parameters(kernel), filled_outputs(kernel)
    return tuple(
        manifest.Parameter(
            p.name,
            p.type,
            p.kind,
            len(p.slots) - 1 if p.kind != "value" else 0,
            p.name in written,
            1 if p.kind == "value" else max(p.alignment, p.type.alignment),
            p.state,
            p.optional,
            p.inside,
            default=p.default,
            passing=p.passing,
            filled=p.name in filled,
        )
        for p in kernel.parameters
    )


def stage(
    kernel: ir.Kernel,
    code: Mapping[str, tuple[manifest.CodeFile, ...]],
    messages: Sequence[manifest.Message],
) -> manifest.Stage:
    slots = tuple(
        Slot(slot.type) if isinstance(slot.type, ir.Scalar) else Slot(ir.U64, True)
        for slot in kernel.slots
    )
    shared = ir.shared_layout(kernel)
    uses_position = any(map(_tells_threads_apart, ir.walk(kernel.body)))
    sizes = kernel.block, shared.static_bytes, shared.dynamic
    return manifest.Stage(slots, code, *sizes, tuple(messages), uses_position)


def _tells_threads_apart(statement: ir.Statement) -> bool:
    if not isinstance(statement, ir.Apply):
        return False
    name, effect = statement.operation, ir.OPERATIONS[statement.operation].effect
    is_position = name == "lane" or name.endswith((".x", ".y", ".z"))
    return is_position or effect in (ir.Effect.WARP, ir.Effect.BARRIER)


def code_file(kernel: str, artifact: Artifact) -> manifest.CodeFile:
    digest = digests.of_bytes(artifact.data)
    parts = _ascii(kernel)[-64:].strip("._"), _ascii(artifact.target)[:32], digest[:12]
    loaded = loaded_digest(artifact.data)
    return manifest.CodeFile(
        f"{'-'.join(filter(None, parts))}.{artifact.format}",
        digest,
        artifact.format,
        artifact.target,
        artifact.symbol,
        artifact.platform,
        {**artifact.details, LOADED_DIGEST: loaded} if loaded else artifact.details,
    )


def _ascii(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"\.{2,}", ".", re.sub(r"[^\w.]+", "_", plain)).strip("._")
