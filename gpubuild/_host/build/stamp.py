"""Knowing that the output folders already hold what a build would publish.

A build in which nothing has changed would otherwise read every artifact twice, to no effect.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gpubuild.plugin import Diagnostic

from .. import diagnostics
from ..cache.store import Cache, Entry
from . import publishing
from .publishing import Stamps


@dataclass(frozen=True)
class BuildStamp:
    """What a build published, and the state that it left each folder in."""

    files: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The names of the published files, by folder."""
    stamps: Mapping[str, Stamps] = field(default_factory=dict)
    """The state that each folder was left in."""
    omitted: Sequence[Sequence[str]] = ()
    """Pairs of a kernel and a backend that left it out."""
    platforms: Sequence[str] = ()
    warnings: Sequence[Diagnostic] = ()

    @classmethod
    def recall(cls, cache: Cache, key: str) -> BuildStamp | None:
        """The stamp of a build with this key, if nothing has touched its folders since."""
        if (entry := cache.get(key)) is None:
            return None
        warnings = [diagnostics.from_json(each) for each in entry.record["warnings"]]
        found = cls(**{**entry.record, "warnings": warnings})
        is_intact = all(publishing.stamps(Path(f)) == left for f, left in found.stamps.items())
        return found if is_intact else None

    def remember(self, cache: Cache, key: str) -> None:
        warnings = [diagnostics.to_json(each) for each in self.warnings]
        cache.put(key, Entry({**vars(self), "warnings": warnings}))
