"""Inside `shard_map`, a value's type says along which axes of the mesh it differs.

A custom call's results have to be told theirs. JAX 0.10 renamed both of the things used here.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax


def varying_axes(value: Any) -> frozenset[Any]:
    kind = jax.typeof(value)
    return frozenset(kind.vma if hasattr(kind, "vma") else kind.manual_axis_type.varying)


def vary_alike(operands: Sequence[Any]) -> list[Any]:
    """Make each vary as any does. In reverse, that sums a shared weight's gradient over shards."""
    own = {k: varying_axes(value) for k, value in enumerate(operands) if value is not None}
    axes, found = frozenset[Any]().union(*own.values()), list(operands)
    has_pcast = hasattr(jax.lax, "pcast")
    vary = functools.partial(jax.lax.pcast, to="varying") if has_pcast else jax.lax.pvary
    for k in (k for k in own if own[k] != axes):
        found[k] = vary(operands[k], tuple(axes - own[k]))
    return found
