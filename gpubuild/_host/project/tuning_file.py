"""The file of measured choices: what `gpubuild tune` writes, and every build reads."""

from __future__ import annotations

import json
import os
import re
import tomllib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpubuild.ir import Location
from gpubuild.plugin import Choice, Diagnostic
from gpubuild_runtime._format.manifest import KernelEntry

from ..errors import ConfigError

FILE_NAME = "gpubuild-tuning.toml"
_HEADER = "# Written by `gpubuild tune`. Check it in: builds use these choices, and need no GPU.\n"
_TEXTS = ("kernel", "backend", "target", "ir", "measured")


@dataclass(frozen=True)
class Tuned:
    """A backend's choice for one kernel on one target, for as long as the kernel's IR stays."""

    kernel: str
    backend: str
    target: str
    ir: str
    """The digest of the IR that was timed, without its places in the sources."""
    measured: str
    """For the reader: what was gained, and where."""
    choice: Choice

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.kernel, self.backend, self.target, self.ir

    def refused(self, reason: str) -> Diagnostic:
        message = f"the choice for {self.kernel} on {self.target} cannot be used: {reason}"
        remedy = "Correct that entry, or delete it."
        return Diagnostic("error", message, Location(FILE_NAME), remedy)

    def is_unused_by(self, kernel: KernelEntry) -> bool:
        """Whether a kernel has code for this target, and none of it was made with this entry."""
        stages = [stage for overload in kernel.overloads for stage in overload.stages]
        files = [f for s in stages for f in s.code.get(self.backend, ()) if f.target == self.target]
        return bool(files) and all(f.details.get("tuned", {}).get("ir") != self.ir for f in files)


def stale(
    entries: Iterable[Tuned], built: Iterable[KernelEntry], names: Collection[str] | None
) -> list[tuple[Tuned, Diagnostic]]:
    """The entries that a build ignored, with warnings. `names` are all the project's kernels."""
    kernels, found = {kernel.name: kernel for kernel in built}, []
    for entry in entries:
        if entry.kernel in kernels and entry.is_unused_by(kernels[entry.kernel]):
            reason = "the kernel has changed since it was timed"
        elif names is not None and entry.kernel not in names:
            reason = "there is no such kernel"
        else:
            continue
        message = f"the tuning of {entry.kernel} for {entry.target} is ignored: {reason}"
        remedy = "Run `gpubuild tune` again, or delete that entry."
        found.append((entry, Diagnostic("warning", message, Location(FILE_NAME), remedy)))
    return found


def read(root: Path) -> tuple[Tuned, ...]:
    """A project's entries. It need not have the file."""
    path = root / FILE_NAME
    try:
        document = tomllib.loads(path.read_bytes().decode("utf-8-sig"))
        tables = document.pop("tuned", [])
        if document or not isinstance(tables, list):
            raise ValueError("it may hold only [[tuned]] tables")
        entries = tuple(_entry(number, table) for number, table in enumerate(tables, 1))
        seen: dict[object, int] = {}
        for number, entry in enumerate(entries, 1):
            if (first := seen.setdefault(entry.key, number)) != number:
                raise ValueError(f"entries {first} and {number} are both for {entry.kernel}")
    except FileNotFoundError:
        return ()
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        remedy = "Repair it, or delete it and run `gpubuild tune` again."
        raise ConfigError(f"{path} is damaged: {error}. {remedy}") from None
    return entries


def _entry(number: int, table: Any) -> Tuned:
    if not isinstance(table, dict):
        raise ValueError(f"entry {number} is not a table")
    table = {"measured": "", **table}
    for key in sorted(table.keys() - {*_TEXTS, "choice"}):
        raise ValueError(f"entry {number} has an unknown key, {key!r}")
    for key in _TEXTS:
        if not isinstance(table.get(key), str):
            raise ValueError(f"entry {number} needs a string for {key!r}")
    if not is_choice(table.get("choice")):
        raise ValueError(f"entry {number} needs a 'choice' table of integers, booleans or strings")
    return Tuned(**table)


def is_choice(value: object) -> bool:
    return isinstance(value, Mapping) and all(
        isinstance(key, str) and isinstance(item, int | str) for key, item in value.items()
    )


def write(root: Path, entries: Iterable[Tuned]) -> None:
    """Replace the file in one step, or remove it if there are no entries."""
    tables = [
        "\n[[tuned]]\n"
        + "".join(f"{key} = {_literal(getattr(entry, key))}\n" for key in _TEXTS)
        + f"choice = {spelled(entry.choice)}\n"
        for entry in sorted(entries, key=lambda entry: entry.key)
    ]
    if not tables:
        (root / FILE_NAME).unlink(missing_ok=True)
        return
    unfinished = root / f".{FILE_NAME}.{os.getpid()}"
    try:
        unfinished.write_bytes((_HEADER + "".join(tables)).encode())
        unfinished.replace(root / FILE_NAME)
    finally:
        unfinished.unlink(missing_ok=True)


def spelled(choice: Choice) -> str:
    """A choice as a TOML table."""
    keys = (key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _literal(key) for key in choice)
    pairs = (f"{key} = {_literal(value)}" for key, value in zip(keys, choice.values(), strict=True))
    return f"{{ {', '.join(pairs)} }}"


def _literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
