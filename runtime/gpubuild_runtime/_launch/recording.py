"""Saves launches, with their arguments' contents, for `gpubuild tune` to run again.

The command names a folder in the environment of the program that it runs. Each distinct launch
gets a folder in that, and all the program's processes share them.
"""

from __future__ import annotations

import hashlib
import json
import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._device.device import Device
from .._format.manifest import Overload
from ..driver import Dim3, Launch

_FIRST_FEW = 4
"""After so many launches of a kernel, one is saved only if it is over twice the largest so far."""

_saved_sizes: dict[str, list[int]] = {}


@dataclass(frozen=True)
class Observation:
    """One launch. Arrays that overlap are parts of one span of memory, so that they still do."""

    folder: Path
    kernel: str
    signature: list[Any]
    device: str
    backend: str
    grid: Dim3
    block: Dim3
    shared_bytes: int
    values: list[Any]
    """For each slot, as they were given."""
    arrays: list[tuple[int, int]]
    """The slot of each array's address, and its bytes."""
    spans: list[tuple[int, int, bool]]
    """Where each started, its bytes, and whether the kernel may write it."""

    @classmethod
    def all_in(cls, folder: Path) -> list[Observation]:
        found = []
        for path in sorted(folder.glob("*/launch.json")):
            data = json.loads(path.read_bytes())
            shape = {key: tuple(data[key]) for key in ("grid", "block")}
            found.append(cls(path.parent, **data | shape))
        return found

    @property
    def threads(self) -> int:
        return math.prod(self.grid + self.block)

    @property
    def count(self) -> int:
        """How many launches had this shape, and arrays of these sizes."""
        return (self.folder / "count").stat().st_size

    def contents(self, span: int) -> np.ndarray[Any, Any]:
        """A span's bytes before the launch."""
        return np.fromfile(self.folder / str(span), np.uint8)


def signature(overload: Overload) -> list[Any]:
    """What tells a generic kernel's overloads apart, as JSON."""
    return [overload.index.value, *map(str, overload.parameters)]


def observed(
    launch: Launch,
    into: Path,
    kernel: str,
    overload: Overload,
    device: Device,
    shape: tuple[Dim3, Dim3, int],
    sizes: Mapping[int, int],
    written: Sequence[bool],
) -> Launch:
    """A launch that first saves itself. `sizes` and `written` are of its arrays, in order."""
    identity = [kernel, signature(overload), device.name, device._backend, *shape]
    name = hashlib.sha256(json.dumps([identity, sizes]).encode()).hexdigest()[:16]
    folder = into / name
    size = sum(sizes.values()) + math.prod(shape[0] + shape[1])

    def save(stream: int, values: Sequence[Any]) -> None:
        ranges = zip((values[slot] for slot in sizes), sizes.values(), written, strict=True)
        spans = _joined(sorted(ranges))
        for number, (start, length, _) in enumerate(spans):
            device._processor.download(contents := np.empty(length, np.uint8), start, stream)
            contents.tofile(folder / str(number))
        fields = list(Observation.__dataclass_fields__)[1:]
        record = dict(zip(fields, [*identity, values, [*sizes.items()], spans], strict=True))
        (folder / "unfinished").write_text(json.dumps(record))
        (folder / "unfinished").replace(folder / "launch.json")

    def save_and_launch(stream: int, *values: Any) -> None:
        earlier = _saved_sizes.setdefault(kernel, [])
        try:
            is_wanted = len(earlier) < _FIRST_FEW or size > 2 * max(earlier)
            is_first = is_wanted and _claims(folder)
            if folder.is_dir():
                with open(folder / "count", "ab") as count:
                    count.write(b".")
            if is_first:
                earlier.append(size)
                save(stream, values)
        except (OSError, MemoryError) as error:
            warnings.warn(f"a launch of {kernel} was not saved for tuning: {error}", stacklevel=2)
        launch(stream, *values)

    return launch if 0 in shape[0] else save_and_launch


def _claims(folder: Path) -> bool:
    try:
        folder.mkdir()
    except FileExistsError:
        return False
    return True


def _joined(ranges: Sequence[tuple[int, int, bool]]) -> list[tuple[int, int, bool]]:
    spans: list[tuple[int, int, bool]] = []
    for start, length, written in ranges:
        if spans and start < spans[-1][0] + spans[-1][1]:
            first, so_far, was_written = spans[-1]
            spans[-1] = first, max(so_far, start + length - first), was_written or written
        elif length:
            spans.append((start, length, written))
    return spans
