"""Makes warp-synchronous code right on devices whose lanes do not run in lockstep.

Older CUDA code passes values between a warp's lanes through `volatile` memory, with no barrier.
Each store that such code may depend on gets a warp barrier on both sides:

    v[t] += v[t + 16];        x = v[t] + v[t + 16]; warp_barrier; v[t] = x; warp_barrier

Code that holds a spin lock is left alone, since the lanes at the barrier would include those that
are waiting for the lock.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gpubuild import ir


def synchronise_warps(kernel: ir.Kernel) -> ir.Kernel:
    """The kernel with warp barriers around the stores through which lanes may communicate."""
    stores = {id(store) for store in _communicating_stores(kernel)}
    if not stores:
        return kernel

    def bracket(body: ir.Body) -> ir.Body:
        made: list[ir.Statement] = []
        is_ordered = False  # Whether a barrier has come since the last access.
        for statement in body:
            if id(statement) in stores:
                barrier = [ir.Apply(None, "warp_barrier", (), statement.location) for _ in range(2)]
                made += [*barrier[:1] * (not is_ordered), statement, barrier[1]]
                is_ordered = True
            else:
                made.append(ir.map_bodies(statement, bracket))
                is_ordered &= isinstance(statement, ir.Apply | ir.Read | ir.Write)
        return tuple(made)

    return replace(kernel, body=bracket(kernel.body))


def _communicating_stores(kernel: ir.Kernel) -> Iterator[ir.Store]:
    statements = list(ir.walk(kernel.body))
    volatile = [s for s in statements if isinstance(s, ir.Load | ir.Store) and s.volatile]
    if not volatile:
        return
    roots = ir.pointer_roots(kernel)

    def reached(access: ir.Access) -> set[object]:
        # All arrays of dynamic shared memory start at one address.
        found = roots[access.address.base]
        return {None if isinstance(r, ir.Allocation) and r.count is None else r for r in found}

    watched = set[object]().union(*map(reached, volatile))
    loaded = set[object]().union(*(reached(s) for s in statements if isinstance(s, ir.Load)))
    in_loops = {
        id(s) for loop in statements if isinstance(loop, ir.Loop) for s in ir.walk(loop.body)
    }
    lock: set[object] = set()
    for statement in statements:
        if not isinstance(statement, ir.Store | ir.Atomic):
            continue
        space, own = ir.pointer_type(statement.address.base).space, reached(statement)
        if lock:
            lock = set() if lock & own else lock
        elif isinstance(statement, ir.Atomic):
            lock = own if id(statement) in in_loops and _acquires(statement) else lock
        elif own & watched & loaded and (
            space is ir.Space.SHARED or (space is ir.Space.GLOBAL and statement.volatile)
        ):
            yield statement


def _acquires(atomic: ir.Atomic) -> bool:
    """Whether it looks like `atomicCAS(lock, 0, id)` or `atomicExch(lock, 1)`."""
    return atomic.operation in ("cas", "exchange") and isinstance(atomic.operands[0], ir.Const)
