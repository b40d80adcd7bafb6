"""Turns the choices that kernels made by timing themselves into entries of the tuning file."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from gpubuild_runtime._format.autotuned import Timed

from ..project.tuning_file import Tuned
from .tuner import Outcome


def autotuned_outcomes(
    folder: Path, names: Collection[str], earlier: Sequence[Tuned]
) -> Iterator[Outcome]:
    """One for each kernel and target. Keys that were not timed this time keep their choices."""
    groups: dict[tuple[str, str, str, str], list[Timed]] = {}
    for timed in (each for each in Timed.all_in(folder) if each.kernel in names):
        groups.setdefault((timed.kernel, timed.backend, timed.target, timed.code), []).append(timed)
    for key, group in sorted(groups.items()):
        choice = {k: v for entry in earlier if entry.key == key for k, v in entry.choice.items()}
        choice |= {timed.key: timed.configuration for timed in group}
        entry = Tuned(*key, f"autotuned on {group[0].device}", dict(sorted(choice.items())))
        lines = "".join(f"\n  for {timed.key}: {timed.configuration}" for timed in group)
        yield Outcome(key[0], f"is autotuned{lines}", keys=[key], entry=entry)
