"""Kernels that a frontend hands over as finished code, or as a recipe for it, in place of IR.

They travel through a build as IR does, encoded as bytes, and share its cache.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

from gpubuild import ir
from gpubuild.plugin import Artifact, Frontend, Precompiled
from gpubuild_runtime._format import manifest
from gpubuild_runtime._format.autotuned import code_digest
from gpubuild_runtime._format.datatypes import leaves
from gpubuild_runtime.driver import Slot

from .. import diagnostics
from ..cache import digests
from ..cache.store import Entry
from ..plugins.blame import blaming
from ..plugins.registry import Registered, installed
from ..project.toolchain import Toolchain
from ..project.tuning_file import Tuned
from . import describing
from .artifacts import checked_artifacts, from_records, to_records

_MARK = b"precompiled\n"


def is_precompiled(encoded: bytes) -> bool:
    """Whether an encoded kernel is one of these, and not IR."""
    return encoded.startswith(_MARK)


def encode(kernel: Precompiled, frontend: Registered[Frontend], toolchain: Toolchain) -> bytes:
    """A line of JSON and then the artifacts' bytes. Raises if the frontend's data is not valid."""
    if not isinstance(kernel, Precompiled):
        raise TypeError(f"it gave {kernel!r:.80} in place of a Precompiled")
    if kernel.artifacts and kernel.recipe is not None:
        raise ValueError(f"{kernel.name} has both artifacts and a recipe")
    if len({parameter.name for parameter in kernel.parameters}) < len(kernel.parameters):
        raise ValueError(f"two parameters of {kernel.name} have one name")
    artifacts = checked_artifacts(kernel.artifacts) if kernel.artifacts else []
    head = {
        **vars(replace(kernel, doc="", origin={})),
        "frontend": [frontend.name, toolchain.identity(frontend)],
        "parameters": [parameter.to_json() for parameter in kernel.parameters],
        "index": kernel.index.value,
        "location": diagnostics.location_to_json(kernel.location),
        "artifacts": [to_records(artifacts), [len(artifact.data) for artifact in artifacts]],
    }
    return b"".join([_MARK, json.dumps(head).encode(), b"\n", *(a.data for a in artifacts)])


def _decode(encoded: bytes) -> tuple[Precompiled, str]:
    """The kernel, and its frontend's name."""
    text, _, rest = encoded.removeprefix(_MARK).partition(b"\n")
    head = json.loads(text)
    (frontend, _), (records, sizes) = head.pop("frontend"), head["artifacts"]
    blobs = []
    for size in sizes:
        blobs.append(rest[:size])
        rest = rest[size:]
    head["artifacts"] = tuple(from_records(records, blobs))
    head["parameters"] = tuple(map(manifest.Parameter.from_json, head["parameters"]))
    head["location"] = diagnostics.location_from_json(head["location"])
    head["index"] = ir.Scalar(head["index"])
    head["block"] = head["block"] and tuple(head["block"])
    return Precompiled(**head), frontend


def lower(
    toolchain: Toolchain, backend: str, encoded: bytes
) -> tuple[manifest.Overload, Mapping[str, bytes], bool]:
    """What one backend has of a kernel, its files, and whether they were compiled just now."""
    kernel, frontend = _decode(encoded)
    overload = manifest.Overload(
        kernel.parameters,
        kernel.index,
        (),
        checked=toolchain.config.checked,
        constants=kernel.constants,
    )
    if backend != kernel.backend:
        reason = f"the {frontend} frontend makes code for the {kernel.backend} backend alone"
        return replace(overload, omitted={backend: reason}), {}, False
    artifacts: Sequence[Artifact] = kernel.artifacts
    is_new = True
    if kernel.recipe is not None:
        artifacts, is_new = _compiled(toolchain, installed().frontend(frontend), kernel)
    if not artifacts:
        reason = f"the {frontend} frontend could compile it for none of the targets"
        return replace(overload, omitted={backend: reason}), {}, False
    code = tuple(describing.code_file(kernel.name, artifact) for artifact in artifacts)
    stage = manifest.Stage(
        _slots(kernel), {backend: code}, kernel.block, kernel.shared_bytes, kernel.dynamic_shared
    )
    files = {file.file: artifact.data for file, artifact in zip(code, artifacts, strict=True)}
    return replace(overload, stages=(stage,)), files, is_new


def _compiled(
    toolchain: Toolchain, frontend: Registered[Frontend], kernel: Precompiled
) -> tuple[Sequence[Artifact], bool]:
    """The artifacts of a recipe, which are reused when the kernel has only moved."""
    key = digests.of_json("recipe", kernel.recipe, toolchain.identity(frontend))
    if entry := toolchain.recall(key):
        return from_records(entry.record, entry.blobs), False
    with blaming(frontend, f"compiling {kernel.name}", kernel.location):
        made = list(frontend.plugin.compile(kernel.recipe, toolchain.context(frontend)))
        artifacts = checked_artifacts(made) if made else []
    toolchain.remember(key, Entry(to_records(artifacts), [a.data for a in artifacts]))
    return artifacts, True


def with_choices(entry: manifest.KernelEntry, tuning: Sequence[Tuned]) -> manifest.KernelEntry:
    """An entry with the choices that `gpubuild tune` saw its launcher make, for each target."""
    for tuned in (each for each in tuning if each.kernel == entry.name):
        if tuned.ir == code_digest(entry, tuned.backend, tuned.target):
            data = entry.to_json()
            stages = (stage for overload in data["variants"] for stage in overload["stages"])
            files = (file for stage in stages for file in stage["code"].get(tuned.backend, ()))
            first = next(file for file in files if file["target"] == tuned.target)
            note = {"ir": tuned.ir, "choice": dict(tuned.choice)}
            first["details"] = {**first["details"], "tuned": note}
            entry = manifest.KernelEntry.from_json(data)
    return entry


def _slots(kernel: Precompiled) -> tuple[Slot, ...]:
    slots: list[Slot] = []
    for parameter in kernel.parameters:
        if parameter.kind == "value":
            slots += (Slot(leaf.type) for leaf in leaves(parameter.type))
        else:
            slots += [Slot(ir.U64, True), *[Slot(kernel.index)] * parameter.rank]
    return tuple(slots)
