"""From one overload's IR to one backend's code, through the cache."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from gpubuild import ir
from gpubuild.analysis.waiting import dependent_stages
from gpubuild.plugin import Artifact, Backend, Choice, Diagnostic, Pass, Plugin
from gpubuild.transforms import lower_checks, number_reports, simplify, widen_narrow_floats
from gpubuild.transforms.approximations import without_approximations
from gpubuild.transforms.marks import is_mark, without_marks
from gpubuild.transforms.pipeline import on_body, traced
from gpubuild.transforms.strides import with_strides
from gpubuild_runtime._format import manifest

from .. import diagnostics
from ..cache import digests
from ..cache.store import Entry
from ..diagnostics import Failure
from ..plugins.blame import blaming, bug
from ..plugins.registry import Registered
from ..project.toolchain import Toolchain
from . import describing, path_remapping, precompiled, refusals, relocation, tuning_keys
from .artifacts import checked_artifacts, from_records, to_records
from .versions import cached_versions, make_versions


@dataclass(frozen=True)
class Lowered:
    """One overload, for one backend."""

    overload: manifest.Overload
    files: Mapping[str, bytes] = field(default_factory=dict)
    warnings: tuple[Diagnostic, ...] = ()
    refusals: tuple[Diagnostic, ...] = ()
    """Why the backend cannot take it. It then has no stages."""
    is_new: bool = False
    """Whether the backend compiled any of it just now."""


class _Staged(NamedTuple):
    """One version of a kernel, ready for the backend."""

    stages: Sequence[ir.Kernel]
    messages: Sequence[tuple[manifest.Message, ...]]
    """The texts of each stage's checks and prints."""
    plan: Any
    refusals: tuple[Diagnostic, ...] = ()
    """What the stages need and the backend lacks."""


def encode(kernel: ir.Kernel) -> bytes:
    """A kernel's IR as the cache keeps it, without what only the manifest needs."""
    return json.dumps(ir.kernel_to_json(replace(kernel, origin={}, doc=""))).encode()


def decode(data: bytes) -> ir.Kernel:
    return ir.kernel_from_json(json.loads(data))


def verify(kernel: ir.Kernel, culprit: Registered[Plugin] | str) -> None:
    """Refuse invalid IR, as the fault of whoever made it."""
    if not isinstance(kernel, ir.Kernel):
        raise Failure(bug(culprit, f"gave {kernel!r:.80} in place of a kernel", None))
    with blaming(culprit, f"making {kernel.name}", kernel.location):
        try:
            ir.verify(kernel)
        except ir.InvalidIR as error:
            what = f"gave invalid IR for {kernel.name}: {error}"
            raise Failure(bug(culprit, what, kernel.location)) from None


@contextlib.contextmanager
def deep_recursion() -> Iterator[None]:
    """Passes recurse once or more for each level of nesting, and a long `elif` chain is deep."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, 10_000))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


class Lowering:
    """Lowers verified kernels for one backend, through the cache. Its methods raise `Failure`."""

    def __init__(
        self, toolchain: Toolchain, backend: Registered[Backend], with_fallbacks: bool = True
    ) -> None:
        self.toolchain, self._with_fallbacks = toolchain, with_fallbacks
        self.backend = backend
        self.context = toolchain.context(backend)
        self.identity = toolchain.identity(backend)
        self.pass_identities = [toolchain.identity(found) for found in toolchain.passes]
        self.tuning = [entry for entry in toolchain.config.tuning if entry.backend == backend.name]
        self._tuning_digest = digests.of_json([(*e.key, e.choice) for e in self.tuning])

    def recall(self, encoded: bytes) -> Lowered | None:
        """The result for exactly this IR, locations included, if the cache has it."""
        entry = self.toolchain.recall(self.key(encoded))
        if entry is None:
            return None
        overload, names, *reported = entry.record
        warnings, refused = (tuple(map(diagnostics.from_json, each)) for each in reported)
        files = dict(zip(names, entry.blobs, strict=True))
        return Lowered(manifest.Overload.from_json(overload), files, warnings, refused)

    def lower(self, encoded: bytes) -> Lowered:
        """Lower a kernel that `recall` does not know. Code that has only moved is reused."""
        if precompiled.is_precompiled(encoded):
            overload, files, is_new = precompiled.lower(self.toolchain, self.backend.name, encoded)
            return self._remembered(encoded, Lowered(overload, files, is_new=is_new))
        with deep_recursion():
            kernel, originals = path_remapping.make_portable(decode(encoded))

            def restored(found: Sequence[Diagnostic]) -> tuple[Diagnostic, ...]:
                return tuple(path_remapping.restore(each, originals) for each in found)

            try:
                with blaming("gpubuild", f"lowering {kernel.name}", kernel.location):
                    lowered = self._lower(kernel)
            except Failure as failure:
                raise Failure(*restored(failure.diagnostics)) from failure.__cause__
        lowered = replace(
            lowered, warnings=restored(lowered.warnings), refusals=restored(lowered.refusals)
        )
        return self._remembered(encoded, lowered)

    def _remembered(self, encoded: bytes, lowered: Lowered) -> Lowered:
        reported = [[*map(diagnostics.to_json, d)] for d in (lowered.warnings, lowered.refusals)]
        record = [lowered.overload.to_json(), list(lowered.files), *reported]
        self.toolchain.remember(self.key(encoded), Entry(record, list(lowered.files.values())))
        return lowered

    def prepared(self, encoded: bytes) -> ir.Kernel:
        """A kernel's IR after the project's passes, which is the same for every backend."""
        with deep_recursion():
            return self._prepare(path_remapping.make_portable(decode(encoded))[0], [])

    def stages(self, encoded: bytes) -> list[ir.Kernel]:
        """The IR that the backend is given for a kernel, in launches that meet its guard."""
        with deep_recursion():
            kernel = make_versions(self.prepared(encoded)).usual
            return list(self._staged(kernel, []).stages)

    def key(self, encoded: bytes) -> str:
        """The cache key of the result for this IR."""
        content = digests.of_bytes(encoded)
        tools = self.identity, self.pass_identities, self._tuning_digest, self._with_fallbacks
        return digests.of_json("lowered", content, *tools)

    def _lower(self, kernel: ir.Kernel) -> Lowered:
        if self.context.may_be_slow and (draft := self._draft(kernel)):
            return draft
        warnings: list[Diagnostic] = []
        prepared = self._prepare(kernel, warnings)
        usual, guard, general = cached_versions(self.toolchain, prepared)
        # Once no index may count from the end, more outputs are seen to be filled.
        blank = self._blank(general or usual)
        staged = self._staged(usual, warnings)
        first = self._compile(staged, replace(blank, guard=guard), warnings, prepared)
        if first.refusals or general is None or not self._with_fallbacks:
            return first
        # Its warnings are about launches that most programs never make.
        second = self._compile(self._staged(general, []), blank, [], None)
        if second.refusals:
            return replace(second, warnings=first.warnings)
        overload, files = (
            replace(first.overload, fallback=second.overload),
            {**first.files, **second.files},
        )
        return replace(first, overload=overload, files=files, is_new=first.is_new or second.is_new)

    def _draft(self, kernel: ir.Kernel) -> Lowered | None:
        """One version with all its checks. None if they may keep a loop from running in parallel.

        In a watch, one new line moves all the kernels below it, so its stages are cached.
        """
        cached = relocation.Derived(self.toolchain, kernel, "draft", self.identity)
        warnings: list[Diagnostic] = []
        if not self.toolchain.passes and (found := cached.recall()):  # A pass may read places.
            stages, (stored, texts, plan) = found
            messages = [tuple(map(manifest.Message.from_json, each)) for each in texts]
            blank, staged = manifest.Overload.from_json(stored), _Staged(stages, messages, plan)
        else:
            prepared = self._prepare(kernel, warnings)
            blank, staged = self._blank(prepared), self._staged(prepared, warnings)
            if warnings or staged.refusals:
                return None
            texts = [[message.to_json() for message in each] for each in staged.messages]
            if not self.toolchain.passes:
                cached.keep(staged.stages, [blank.to_json(), texts, staged.plan])
        draft = self._compile(staged, blank, [], None)
        return None if draft.refusals else draft

    def _blank(self, kernel: ir.Kernel) -> manifest.Overload:
        checked = kernel.checked and self.toolchain.config.checked
        return manifest.Overload(describing.parameters(kernel), kernel.index, (), checked=checked)

    def _compile(
        self,
        staged: _Staged,
        overload: manifest.Overload,
        warnings: list[Diagnostic],
        tuned_as: ir.Kernel | None,
    ) -> Lowered:
        """One version of a kernel: its stages and their code, in an overload that has none yet."""
        if staged.refusals:
            return Lowered(overload, {}, tuple(warnings), staged.refusals)
        stages, files, any_new = [], dict[str, bytes](), False
        for piece, messages in zip(staged.stages, staged.messages, strict=True):
            try:
                artifacts, is_new = self.code(piece)
            except Failure as failure:
                if not failure.is_about_source:
                    raise
                return Lowered(overload, {}, tuple(warnings), failure.diagnostics)
            if tuned_as is not None:
                artifacts, is_newly_tuned = self._tuned(tuned_as, piece, artifacts)
                is_new |= is_newly_tuned
            any_new |= is_new
            code = tuple(describing.code_file(piece.name, artifact) for artifact in artifacts)
            files.update((f.file, a.data) for f, a in zip(code, artifacts, strict=True))
            stages.append(describing.stage(piece, {self.backend.name: code}, messages))
        plan = json.loads(json.dumps(staged.plan))
        plans = {} if plan is None else {self.backend.name: plan}
        overload = replace(overload, stages=tuple(stages), plans=plans)
        return Lowered(overload, files, tuple(warnings), is_new=any_new)

    def _prepare(self, kernel: ir.Kernel, warnings: list[Diagnostic]) -> ir.Kernel:
        for found in self.toolchain.passes:
            kernel = traced(found.name, self._run(found, kernel))
        kernel = traced("simplify", simplify(kernel))
        _report(refusals.divergent_barriers(kernel), warnings)
        return kernel

    def _run(self, found: Registered[Pass], kernel: ir.Kernel) -> ir.Kernel:
        with blaming(found, f"running on {kernel.name}", kernel.location):
            changed = found.plugin.run(kernel, self.toolchain.context(found))
        verify(changed, found)
        return changed

    def _split(
        self, kernel: ir.Kernel, warnings: list[Diagnostic]
    ) -> tuple[Sequence[ir.Kernel], Any]:
        has_loops = any(isinstance(s, ir.Forall) for s in ir.walk(kernel.body))
        if not (has_loops or kernel.results or ir.reservations(kernel.body)):
            is_marked = any(map(is_mark, ir.walk(kernel.body)))
            plain = simplify(on_body(without_marks)(kernel)) if is_marked else kernel
            return [with_strides(plain)], None
        from gpubuild._forall import lower

        lowered = lower(kernel, self.backend.plugin.target(self.context))
        _report(lowered.diagnostics, warnings)
        for stage in lowered.stages:
            verify(stage, "gpubuild's lowering of forall loops")
        return lowered.stages, lowered.plan

    def _staged(self, kernel: ir.Kernel, warnings: list[Diagnostic]) -> _Staged:
        """A version's stages, with their checks and prints as the backend takes them."""
        plugin, (stages, plan) = self.backend.plugin, self._split(kernel, warnings)
        atomics = ir.Capability.ATOMICS in plugin.capabilities
        own = stages if plugin.keeps_approximations else map(without_approximations, stages)
        widened = [widen_narrow_floats(stage, plugin.keeps_conversions) for stage in own]
        numbered = number_reports(widened, dependent_stages(kernel, stages))
        ready = [s if plugin.keeps_checks else lower_checks(s, atomics) for s, _ in numbered]
        lacks = dict.fromkeys(each for stage in ready for each in refusals.beyond(plugin, stage))
        return _Staged(ready, [messages for _, messages in numbered], plan, tuple(lacks))

    def _tuned(
        self, prepared: ir.Kernel, kernel: ir.Kernel, artifacts: Sequence[Artifact]
    ) -> tuple[Sequence[Artifact], bool]:
        """The artifacts with measured choices in their places, and whether any was compiled."""
        any_new = False
        for entry in () if self.toolchain.draft else self.tuning:
            others = [artifact for artifact in artifacts if artifact.target != entry.target]
            applies = entry.kernel == kernel.name and len(others) < len(artifacts)
            if not applies or entry.ir not in tuning_keys.keys_of(prepared):
                continue
            try:
                chosen, is_new = self.chosen_code(kernel, entry.choice, entry.target)
            except Failure as failure:
                if not failure.is_about_source:
                    raise
                raise Failure(entry.refused(failure.diagnostics[0].message)) from None
            note = {"tuned": {"ir": entry.ir, "choice": dict(entry.choice)}}
            place = [artifact.target for artifact in artifacts].index(entry.target)
            others[place:place] = [replace(a, details={**a.details, **note}) for a in chosen]
            artifacts, any_new = others, any_new or is_new
        return artifacts, any_new

    def chosen_code(
        self, kernel: ir.Kernel, choice: Choice, target: str
    ) -> tuple[Sequence[Artifact], bool]:
        """As `code`, for one of the backend's choices and one target."""
        plugin = self.backend.plugin
        content = ir.kernel_to_json(kernel) if plugin.embeds_lines else relocation.unplaced(kernel)
        key = digests.of_json("chosen", content, self.identity, choice, target)
        if entry := self.toolchain.recall(key):
            return from_records(entry.record, entry.blobs), False
        with blaming(self.backend, f"compiling {kernel.name}", kernel.location):
            artifacts = checked_artifacts(
                plugin.compile_choice(kernel, choice, target, self.context)
            )
        self.toolchain.remember(key, Entry(to_records(artifacts), [a.data for a in artifacts]))
        return artifacts, True

    def code(self, kernel: ir.Kernel) -> tuple[Sequence[Artifact], bool]:
        """A stage's artifacts without tuning, and whether they had to be compiled."""
        plugin = self.backend.plugin
        key = digests.of_json("code", relocation.unplaced(kernel), self.identity)
        if entry := self.toolchain.recall(key):
            described, kept = entry.record
            artifacts = from_records(described, entry.blobs)
            if not plugin.embeds_lines:
                return artifacts, False
            if (moves := relocation.moves(kept, kernel)) is not None:
                if relocation.is_still(moves):
                    return artifacts, False
                with blaming(self.backend, f"relocating {kernel.name}", kernel.location):
                    return checked_artifacts(
                        plugin.relocate(kernel, artifacts, moves, self.context)
                    ), False
        with blaming(self.backend, f"compiling {kernel.name}", kernel.location):
            artifacts = checked_artifacts(plugin.compile(kernel, self.context))
        described = to_records(artifacts)
        kept = relocation.stored_places(kernel) if plugin.embeds_lines else []
        self.toolchain.remember(key, Entry([described, kept], [a.data for a in artifacts]))
        return artifacts, True


def _report(found: Sequence[Diagnostic], warnings: list[Diagnostic]) -> None:
    warnings += found
    if diagnostics.has_errors(found):
        raise Failure(*warnings)
