"""Chooses a kernel's versions: the general one, and faster ones behind launch-time guards."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from gpubuild import ir

from ._emit import Entry
from ._lockstep import lower_collectives
from ._ranges import prove_no_wrap


@dataclass(frozen=True)
class Version:
    entry: Entry

    def to_json(self) -> dict[str, Any]:
        return {}


def general_version(kernel: ir.Kernel, symbol: str) -> Version:
    """The version that is right for every launch."""
    whole_warps = kernel.block is not None and math.prod(kernel.block) % ir.WARP_SIZE == 0
    kernel, whole_barriers = lower_collectives(prove_no_wrap(kernel), whole_warps)
    return Version(Entry(symbol, kernel, whole_barriers=whole_barriers))


def special_versions(kernel: ir.Kernel, symbol: str) -> list[Version]:
    return []
