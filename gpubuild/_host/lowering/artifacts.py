"""Artifacts as plugins give them, and as the cache keeps them."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from gpubuild.plugin import Artifact


def checked_artifacts(artifacts: Sequence[Artifact]) -> list[Artifact]:
    """A plugin's artifacts as they would come back from the cache."""
    found = list(artifacts)
    if not found or not all(isinstance(a, Artifact) and isinstance(a.data, bytes) for a in found):
        raise TypeError("it must give at least one Artifact, whose `data` is bytes")
    for artifact in found:
        if not re.fullmatch(r"[A-Za-z0-9_.-]*[A-Za-z0-9]", artifact.format):
            raise ValueError(f"the format {artifact.format!r} cannot be a file's extension")
    return [replace(a, details=json.loads(json.dumps(dict(a.details)))) for a in found]


def to_records(artifacts: Sequence[Artifact]) -> list[dict[str, Any]]:
    """JSON for all but their bytes."""
    return [{k: v for k, v in vars(a).items() if k != "data"} for a in artifacts]


def from_records(records: Sequence[Mapping[str, Any]], blobs: Sequence[bytes]) -> list[Artifact]:
    """The inverse of `to_records`."""
    return [Artifact(data=data, **rest) for rest, data in zip(records, blobs, strict=True)]
