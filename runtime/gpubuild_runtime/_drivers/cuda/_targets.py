"""Which of a program's cubins and PTX a GPU can run."""

from __future__ import annotations

from collections.abc import Collection


def target_number(target: str) -> int:
    return int(target.removeprefix("sm_").removesuffix("a"))


def best_targets(files: Collection[tuple[str, str]], capability: int) -> list[tuple[str, str]]:
    """Of some pairs of a format and a target, those that a GPU can run, best first."""

    def runs(form: str, target: str) -> bool:
        number = target_number(target)
        if target.endswith("a"):  # It uses instructions that later GPUs need not have.
            return number == capability
        return number <= capability and (form == "ptx" or number // 10 == capability // 10)

    usable = {pair for pair in files if runs(*pair)}
    return sorted(usable, key=lambda pair: (pair[0] == "ptx", -target_number(pair[1])))
