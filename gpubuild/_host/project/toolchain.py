"""The plugins as one build uses them: the context that each is given, and its cache keys."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gpubuild.plugin import Backend, Context, Frontend, Pass, Plugin

from ..cache import digests, identity
from ..cache.store import Cache, Entry
from ..plugins.blame import blaming
from ..plugins.registry import Registered, installed
from .config import Config


@dataclass(frozen=True)
class Toolchain:
    """What every step of one build needs to know. It can be sent to a worker."""

    config: Config
    import_roots: tuple[Path, ...] = ()
    draft: bool = False
    cache: Cache = field(default_factory=Cache.default)
    is_final: bool = False
    """Whether its output, such as a wheel, can never be rebuilt where it runs."""
    at_launch: bool = False
    """Whether a draft is for a kernel's first launch."""
    _identities: dict[str, str] = field(default_factory=dict, init=False)

    @property
    def backends(self) -> list[Registered[Backend]]:
        return [installed().backend(name) for name in self.config.backends]

    @property
    def passes(self) -> list[Registered[Pass]]:
        return [installed().ir_pass(name) for name in self.config.passes]

    def context(self, found: Registered[Plugin]) -> Context:
        return Context(
            self.config.root,
            self.config.options(found.name, found.plugin.options),
            self.cache.plugin_folder(found.name),
            self.import_roots,
            bool(self.config.checked),
            self.draft,
            self.config.checked is True,
            self.config.forces_checks,
            {
                name: self.config.options(name, other.plugin.options)
                for name in found.plugin.reads_options_of
                if (other := installed().usable.get(name))
                and (other.kind != "backend" or name in self.config.backends)
            },
            self.at_launch,
        )

    def fallbacks(self, found: Registered[Plugin]) -> list[Registered[Frontend]]:
        """The frontends that try again what this one fails to translate."""
        return [each for each in installed().frontends if each.plugin.fallback_for == found.name]

    def identity(self, found: Registered[Plugin]) -> str:
        """A digest of all that a plugin's results depend on, apart from what it is given."""
        if found.name not in self._identities:
            context = self.context(found)
            with blaming(found, "giving its version"):
                version = str(found.plugin.version(context))
            code = identity.code_digest(found.module, type(found.plugin).__module__)
            checks = self.config.checked, self.config.forces_checks
            others = context.other_options, [*map(self.identity, self.fallbacks(found))]
            self._identities[found.name] = digests.of_json(
                found.name, version, code, context.options, checks, others
            )
        return self._identities[found.name]

    def recall(self, key: str) -> Entry | None:
        """A cached result. A draft build prefers a full one, and a full build takes no draft."""
        return next(self.recall_all(key), None)

    def recall_all(self, key: str) -> Iterator[Entry]:
        keys = (key, self._draft_key(key)) if self.draft else (key,)
        return filter(None, map(self.cache.get, keys))

    def remember(self, key: str, entry: Entry) -> None:
        self.cache.put(self._draft_key(key) if self.draft else key, entry)

    def _draft_key(self, key: str) -> str:
        return digests.of_json("launch" if self.at_launch else "draft", key)

    def prepare(self, found: Registered[Plugin]) -> None:
        # It is only a hint: the work itself reports what is wrong, if the plugin is needed.
        with contextlib.suppress(Exception, SystemExit):
            found.plugin.prepare(self.context(found))

    def close(self) -> None:
        """Have every plugin stop what it has left running."""
        for found in installed().usable.values():
            with contextlib.suppress(Exception, SystemExit):
                found.plugin.close(self.context(found))

    def tool_files(self) -> dict[str, str]:
        """The files of gpubuild and its plugins that can be edited in place, with their digests."""
        return identity.editable_files(*(found.module for found in installed().usable.values()))
