"""The texts that `gpubuild inspect --show` prints: artifacts, the IR, and backends' own forms."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from gpubuild._host.errors import ConfigError
from gpubuild_runtime._loading.bundle import Bundle

if TYPE_CHECKING:
    from gpubuild._host.build.entries import Translated
    from gpubuild._host.build.pipeline import Build
    from gpubuild._host.lowering.lowering import Lowering

EACH_PASS = "<passes>"


@dataclass(frozen=True)
class Form:
    """One text, and what it is of."""

    kernel: str
    backend: str | None
    target: str | None
    text: str


def artifact_forms(bundles: Sequence[Bundle], form: str, wanted: str | None) -> list[Form]:
    """The artifacts whose format is `form`."""
    found = []
    for bundle in bundles:
        for stage in (stage for overload in bundle.entry.overloads for stage in overload.stages):
            for backend, files in stage.code.items():
                for file in (f for f in files if f.format == form and wanted in (None, backend)):
                    data = bundle.read(file)
                    if b"\0" in data.rstrip(b"\0"):
                        raise ConfigError(f"{form!r} is a binary format; the file is {file.file}")
                    text = data.rstrip(b"\0").decode(errors="replace")
                    found.append(Form(bundle.entry.name, backend, file.target, text))
    return found


def after_passes(forms: Sequence[Form], pattern: str) -> list[Form]:
    """Those of the forms of `EACH_PASS` whose pass's name matches a glob."""
    found = [form for form in forms if fnmatchcase(form.target or "", pattern)]
    if forms and not found:
        names = ", ".join(dict.fromkeys(form.target or "" for form in forms))
        raise ConfigError(f"no pass named {pattern!r} ran; these did, in order: {names}")
    return found


def intermediate_forms(work: Build, form: str, wanted: str | None) -> list[Form]:
    """The IR, or a backend's own form, of a build's kernels. Errors go into the build.

    The form `EACH_PASS` gives the IR after every pass, with the pass's name as its target.
    """
    from gpubuild._host.diagnostics import Failure
    from gpubuild._host.lowering.lowering import Lowering, deep_recursion
    from gpubuild._host.lowering.precompiled import is_precompiled

    backends = [found for found in work.toolchain.backends if wanted in (None, found.name)]
    kernels = [kernel for found in work.kernels.values() for kernel in found.values()]
    forms: list[Form] = []
    try:
        with deep_recursion():
            overloads = (overload for kernel in kernels for overload in kernel.overloads)
            for overload in (each for each in overloads if not is_precompiled(each.encoded)):
                for backend in backends[:1] if form == "ir" else backends:
                    lowering = Lowering(work.toolchain, backend)
                    forms += _forms(overload, lowering, form, for_backend=wanted is not None)
    except Failure as failure:
        work.diagnostics += failure.diagnostics
    return forms


def _forms(
    overload: Translated, lowering: Lowering, form: str, for_backend: bool
) -> Iterator[Form]:
    from gpubuild import ir
    from gpubuild._host.plugins.blame import blaming

    backend = lowering.backend
    if form == EACH_PASS:
        from gpubuild.transforms.pipeline import tracing

        with tracing() as trace, blaming(backend, f"showing {overload.name}", overload.location):
            for stage in lowering.stages(overload.encoded):
                backend.plugin.compile(stage, lowering.context)
        yield from (Form(k.name, backend.name, name, ir.format_kernel(k)) for name, k in trace)
        return
    if form == "ir" and not for_backend:
        yield Form(overload.name, None, None, ir.format_kernel(lowering.prepared(overload.encoded)))
        return
    lowered = lowering.recall(overload.encoded)
    for stage in () if lowered and lowered.refusals else lowering.stages(overload.encoded):
        text: str | None = ir.format_kernel(stage) if form == "ir" else None
        with blaming(backend, f"showing {overload.name}", overload.location):
            text = text or backend.plugin.show(stage, form, lowering.context)
        if text is not None:
            yield Form(stage.name, backend.name, None, text)
