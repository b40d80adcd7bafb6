"""Writing another backend's sdist again, with the kernels' inputs and without their artifacts."""

from __future__ import annotations

import gzip
import io
import tarfile
from collections.abc import Iterable
from pathlib import Path

from gpubuild._host.project.outputs import is_in_output


def rewrite(source: Path, target: Path, root: Path, inputs: Iterable[str]) -> None:
    """Copy an sdist of the project at `root`, and add those inputs that it lacks."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with (
        tarfile.open(source) as old,
        gzip.GzipFile(target, "wb", mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w", format=tarfile.PAX_FORMAT) as new,
    ):
        members = {member.name.partition("/")[2]: member for member in old}
        for path, member in members.items():
            if not is_in_output(root, f"{path}/inside"):
                new.addfile(member, old.extractfile(member) if member.isreg() else None)
        metadata = members["PKG-INFO"]
        for path in sorted(set(inputs) - members.keys()):
            data = (root / path).read_bytes()
            member = tarfile.TarInfo(metadata.name.removesuffix("PKG-INFO") + path)
            member.size, member.mtime = len(data), metadata.mtime
            new.addfile(member, io.BytesIO(data))
