"""The choices of a kernel whose launcher times its own overloads, as Triton's `autotune` does.

Under `gpubuild tune` the launcher leaves each choice in a folder. The tuning file then keeps them,
and a build puts them among the `details` of an artifact for that target.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .manifest import CodeFile, KernelEntry


def files_of(entry: KernelEntry, backend: str) -> Iterator[CodeFile]:
    """All of a kernel's artifacts for a backend."""
    for overload in entry.overloads:
        for stage in overload.stages:
            yield from stage.code.get(backend, ())


def code_digest(entry: KernelEntry, backend: str, target: str) -> str:
    """What choices are kept under. It changes with any of the code that was timed."""
    digests = sorted(file.sha256 for file in files_of(entry, backend) if file.target == target)
    return hashlib.sha256("".join(digests).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Timed:
    """The configuration that was fastest for one key."""

    kernel: str
    backend: str
    target: str
    code: str
    """The `code_digest` of what was timed."""
    device: str
    """The hardware's name."""
    key: str
    configuration: str

    def save(self, folder: Path) -> None:
        name = hashlib.sha256(f"{self.kernel} {self.target} {self.key}".encode()).hexdigest()[:16]
        unfinished = folder / f"{name}.{os.getpid()}"
        unfinished.write_text(json.dumps(vars(self)))
        unfinished.replace(folder / f"{name}.timed")

    @classmethod
    def all_in(cls, folder: Path) -> list[Timed]:
        return [cls(**json.loads(path.read_bytes())) for path in sorted(folder.glob("*.timed"))]
