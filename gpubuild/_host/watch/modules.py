"""Follows the Python files that no build reads, such as tests, for `watch --run`."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from ..cache import digests
from ..project import discovery
from .changes import status


@dataclass
class Modules:
    """Every Python file of a project, as it was at the last look."""

    root: Path
    places: discovery.Sources = field(default_factory=discovery.Sources)
    """The folders in which another could appear."""
    files: dict[str, tuple[object, str]] = field(default_factory=dict)
    """Each file's status and digest."""

    def have_changed(self) -> bool:
        """Look again, and say whether any has appeared, vanished or has other content."""
        before, self.files = self.files, {}
        paths, self.places = discovery.python_files(self.root)
        for path in map(str, paths):
            now, known = status(path), before.get(path)
            self.files[path] = known if known and known[0] == now else (now, digests.of_path(path))
        old, new = ({path: digest for path, (_, digest) in f.items()} for f in (before, self.files))
        return old != new
