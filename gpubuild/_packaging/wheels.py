"""Unpacking another backend's wheel, and writing it again with more files and another tag."""

from __future__ import annotations

import base64
import csv
import hashlib
import io
import re
import shutil
import stat
import zipfile
from collections.abc import Iterable
from pathlib import Path

from gpubuild._host.project.outputs import is_in_output, outputs_under

from . import building
from .tags import platform_tag

_LIBRARY = re.compile(r"[^/]+\.data/(?:purelib|platlib)/")


class Wheel:
    """A wheel whose importable files are laid out in `folder`, as they will be installed.

    Artifacts that the backend took from the project are dropped: they may be stale, or drafts.
    """

    def __init__(self, path: Path, folder: Path) -> None:
        self.path, self.folder = path, folder
        self.distribution = path.name.partition("-")[0]
        self._entries: dict[str, zipfile.ZipInfo] = {}
        """By their paths in `folder`."""
        with zipfile.ZipFile(path) as archive:
            for entry in archive.infolist():
                place = (
                    name[found.end() :]
                    if (found := _LIBRARY.match(name := entry.filename))
                    else name
                )
                if not entry.is_dir():
                    self._entries[place] = entry
                    (folder / place).parent.mkdir(parents=True, exist_ok=True)
                    (folder / place).write_bytes(archive.read(entry))
        self._entries = {p: e for p, e in self._entries.items() if not is_in_output(folder, p)}
        for stale in outputs_under(folder):
            shutil.rmtree(stale)
        (self._info,) = {p[:-6] for p in self._entries if re.fullmatch(r"[^/]+-info/WHEEL", p)}

    def packages_in(self, root: Path) -> building.Packages:
        """Where in the project each of its packages and top-level modules comes from."""
        tops: dict[str, list[Path]] = {}
        for path in map(Path, self._entries):
            if (top := path.parts[0].removesuffix(".py")).isidentifier() and path != Path(top):
                tops.setdefault(path.parts[0], []).append(path)
        found: dict[str, Path] = {}
        for files in tops.values():
            if not any(file.suffix == ".py" for file in files):  # Such as CMake's `include`.
                continue
            origin = building.origin_of(root, self.folder, files)
            for file in files:
                places = file.parents[:-1] or [file]
                found |= {".".join(p.parts).removesuffix(".py"): origin / p for p in places}
        return found

    def write(self, directory: Path, added: Iterable[Path], platform: str) -> str:
        """Write the wheel with more files of `folder`, for a platform. Gives its file's name."""
        stem, _, own_platforms = self.path.stem.rpartition("-")
        platforms = _narrowed(own_platforms.split("."), platform)
        wheel_file, record = f"{self._info}/WHEEL", f"{self._info}/RECORD"
        if platform != "any":
            _retag(self.folder / wheel_file, platforms)
        # The date is the backend's, so that a wheel is as reproducible as the backend makes it.
        date = self._entries[wheel_file].date_time
        entries = {p: e for p, e in self._entries.items() if not p.startswith(record)}
        for place in sorted(path.relative_to(self.folder).as_posix() for path in added):
            entries[place] = _new_entry(self._scheme_of(place) + place, date)

        name, rows = f"{stem}-{'.'.join(platforms)}.whl", io.StringIO()
        table = csv.writer(rows, lineterminator="\n")
        directory.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(directory / name, "w") as archive:
            for place in sorted(entries, key=lambda p: p.startswith(self._info)):
                data = (self.folder / place).read_bytes()
                archive.writestr(entries[place], data)
                digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
                table.writerow([entries[place].filename, f"sha256={digest.decode()}", len(data)])
            table.writerow([record, "", ""])
            archive.writestr(_new_entry(record, date), rows.getvalue())
        return name

    def _scheme_of(self, place: str) -> str:
        """The `.data` folder, if any, that an artifact's package or module is installed from."""
        top = place.partition("/")[0]
        owners = f"{top}/", f"{top.removesuffix('_gpubuild')}.py"
        beside = (
            e.filename.removesuffix(p) for p, e in self._entries.items() if p.startswith(owners)
        )
        return next(beside, "")


def _narrowed(own: list[str], kernels: str) -> list[str]:
    """The platform tags of the machines that run both a wheel's own code and its kernels."""
    if "any" in (kernels, *own):
        return own if kernels == "any" else [kernels]
    if both := sorted({tag for each in own if (tag := platform_tag({each, kernels}))}):
        return both
    raise building.BuildFailed(
        f"the wheel is for {'.'.join(own)}, and its kernels for {kernels}: "
        "set `platform` in [tool.gpubuild.cpu] to match"
    )


def _retag(path: Path, platforms: list[str]) -> None:
    lines = path.read_text("utf-8").strip().splitlines()
    pythons = dict.fromkeys(line.rpartition("-")[0] for line in lines if line.startswith("Tag:"))
    lines = [line for line in lines if not line.startswith(("Tag:", "Root-Is-Purelib:"))]
    lines += ["Root-Is-Purelib: false", *(f"{each}-{p}" for each in pythons for p in platforms)]
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())


def _new_entry(name: str, date: tuple[int, int, int, int, int, int]) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name, date)
    entry.compress_type = zipfile.ZIP_DEFLATED
    entry.create_system, entry.external_attr = 3, (stat.S_IFREG | 0o644) << 16  # 3 is Unix.
    return entry
