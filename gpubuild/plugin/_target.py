"""What the scheduling of parallel loops knows of the hardware behind a backend."""

from __future__ import annotations

from dataclasses import dataclass

from gpubuild.ir import WARP_SIZE


@dataclass(frozen=True)
class Target:
    """A kind of processor. The defaults describe the least that any GPU offers."""

    is_gpu: bool = True
    """Whether it hides latency with many light threads. If not, it has a few cores with caches."""
    warp_size: int = WARP_SIZE
    max_block: int = 256
    """The most threads that a block may be given."""
    shared_bytes: int = 16 * 1024
    """The shared memory that a block may be given; on a CPU, what its first cache holds."""
    registers: int = 16
    """The words that a thread can hold for loads that are under way, before it slows others."""
    vector_bytes: int = 16
    """The widest access that one thread can make."""
    cooperates: bool = True
    """Whether threads have warps, barriers and shared memory. If not, loops get plain schedules."""
    blocks_may_wait: bool = False
    """Whether a block that has started keeps running, so that a later one may spin on its store."""
    optional_operations: frozenset[str] = frozenset()
    """Those of `ir.OPTIONAL_OPERATIONS` that some of its devices have."""


GPU = Target()
CPU = Target(is_gpu=False, max_block=WARP_SIZE, shared_bytes=32 * 1024)
