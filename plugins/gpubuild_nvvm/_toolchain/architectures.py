"""Which GPUs have the IR's optional operations."""

from __future__ import annotations

from collections.abc import Iterable

from gpubuild import ir

FIRST_WITH = {
    **dict.fromkeys(ir.OPTIONAL_OPERATIONS, "sm_80"),
    "mma_f64_16x8": "sm_90",
    **dict.fromkeys(("wgmma_f16", "wgmma_bf16", "await_wgmma", "fence_async"), "sm_90a"),
}
"""No later GPU has what came with an architecture whose name ends in "a"."""
PTX_VERSIONS = {"sm_80": "7.0", "sm_90": "7.8", "sm_90a": "8.0"}


def needed_architecture(kernel: ir.Kernel) -> str | None:
    """The first architecture that can run a kernel, unless all can."""
    names = {s.operation for s in ir.walk(kernel.body) if isinstance(s, ir.Apply)}
    return max((FIRST_WITH[name] for name in names & FIRST_WITH.keys()), default=None)


def able_to_run(needed: str | None, architectures: Iterable[str]) -> list[str]:
    """Of some architectures those that have what is needed, each by the name that includes it."""
    if needed is None:
        return [*architectures]
    if needed.endswith("a"):
        return [needed for name in architectures if f"{name}a" == needed]
    return [name for name in architectures if int(name[3:]) >= int(needed[3:])]
