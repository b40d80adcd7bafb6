"""Inspector loops, which find out on the device whether a loop's iterations really conflict.

Each runs only the loop's index computations, beside a shadow array with a word for each element:

1. every element that is read is marked as nobody's,
2. every iteration marks the elements that it writes as its own, and any of them may win,
3. a conflict is an element that an iteration finds marked as another's.

They see memory as it is before the loop. Up to the first conflict, that is also what the loop
itself would see, so that conflict is found.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from gpubuild import ir
from gpubuild.transforms.cloning import drop_no_wrap
from gpubuild.transforms.dead_code import eliminate_dead_code

from ..arrays import KernelArrays, is_within
from ..formulas.iteration import Iteration
from ..nests import before_loop, fresh
from .guards import raise_flag
from .races import Conflict
from .slicing import executable_slice

_NOBODY = -1
_SHADOW = ir.Pointer(ir.I32, ir.Space.GLOBAL)


@dataclass(frozen=True)
class Inspector:
    """The last of the loops sets the flag."""

    loops: tuple[ir.Forall, ...]
    shadows: tuple[tuple[ir.Temp, ir.Value], ...]
    """The address of each, which the plan provides, and its bytes."""


def inspector(
    before: ir.Builder,
    loop: ir.Forall,
    pairs: Sequence[tuple[ir.Access, ir.Access]],
    updates: Collection[int],
    model: Iteration,
    memory: KernelArrays,
    found: ir.Variable,
) -> Inspector:
    """Raises `Conflict` if the elements cannot be known without running the loop itself.

    `updates` has the `id` of each access of an update that commutes.
    """
    watched = {id(access): access for pair in pairs for access in pair}
    body = executable_slice(loop, memory, watched, (), updates)
    lengths: dict[ir.Value, ir.Value] = {}
    for base in dict.fromkeys(access.address.base for access in ir.accesses(body or ())):
        known = None if base in model.inside else before_loop(before, loop, base)
        if known is None or (length := memory.length(before, base, known)) is None:
            raise Conflict(*pairs[0])
        lengths[base] = length
    if body is None:
        raise Conflict(*pairs[0])

    groups: list[list[ir.Value]] = []
    for pair in pairs:
        bases = [access.address.base for access in pair]
        joined = [base for group in groups if set(group) & set(bases) for base in group]
        groups = [*(g for g in groups if g[0] not in joined), list(dict.fromkeys(joined + bases))]
    shadows, sizes = dict[ir.Value, ir.Temp](), []
    for group in groups:
        memory.add_buffer(shadow := ir.Temp(_SHADOW, "shadow"))
        shadows |= dict.fromkeys(group, shadow)
        words: ir.Value = ir.const(ir.I64, 1)
        for base in group:
            words = before.apply("max", words, before.convert(lengths[base], ir.I64))
        sizes.append((shadow, before.apply("mul", words, ir.I32.size)))
    raise_flag(before, found, _has_too_many(before, loop))

    def each_pass(mark: Callable[[ir.Builder, ir.Access, ir.Address, ir.Value], None]) -> ir.Forall:
        builder = ir.Builder(loop.location)
        me = builder.convert(loop.indices[0], ir.I32)
        for index, extent in zip(loop.indices[1:], loop.extents[1:], strict=True):
            me = builder.apply("mul", me, builder.convert(extent, ir.I32))
            me = builder.apply("add", me, builder.convert(index, ir.I32))

        def require(inner: ir.Builder, condition: ir.Value) -> None:
            """What would fail is left to the loop itself, which then runs in order."""
            with inner.when(inner.apply("not", condition)):
                if mark is verify:
                    raise_flag(inner, found, ir.TRUE)
                inner.leave(end)

        def change(statement: ir.Statement) -> ir.Body:
            inner = ir.Builder(statement.location)
            if isinstance(statement, ir.Check):
                require(inner, statement.condition)
            elif isinstance(statement, ir.Access):
                base, index = statement.address.base, statement.address.index
                require(inner, is_within(inner, index, lengths[base]))
                if id(statement) in watched:
                    mark(inner, statement, ir.Address(shadows[base], index), me)
                if isinstance(statement, ir.Load):
                    inner.emit(statement)
            else:
                return drop_no_wrap(statement)
            return inner.finish()

        with builder.block("iteration") as end:
            builder.emit(*ir.rewrite(body, change))
        return fresh(replace(loop, body=eliminate_dead_code(builder.finish(), [found])))

    def clear(builder: ir.Builder, access: ir.Access, word: ir.Address, me: ir.Value) -> None:
        if isinstance(access, ir.Load):
            builder.store(word, _NOBODY)

    def claim(builder: ir.Builder, access: ir.Access, word: ir.Address, me: ir.Value) -> None:
        if not isinstance(access, ir.Load):
            builder.store(word, me)

    def verify(builder: ir.Builder, access: ir.Access, word: ir.Address, me: ir.Value) -> None:
        owner = builder.load(word)
        is_taken = builder.apply("ne", owner, _NOBODY)
        raise_flag(builder, found, builder.apply("and", is_taken, builder.apply("ne", owner, me)))

    passes = (claim, verify) if _writes_what_it_reads(body, watched) else (clear, claim, verify)
    return Inspector(tuple(map(each_pass, passes)), tuple(sizes))


def _has_too_many(builder: ir.Builder, loop: ir.Forall) -> ir.Value:
    """Whether a word cannot tell the iterations apart."""
    if [extent.type for extent in loop.extents] == [ir.I32]:
        return ir.FALSE
    total: ir.Value = ir.const(ir.I64, 1)
    for extent in loop.extents:
        count = builder.apply(
            "min", builder.apply("max", builder.convert(extent, ir.I64), 0), 1 << 31
        )
        total = builder.apply("min", builder.apply("mul", total, count), 1 << 31)
    return builder.apply("eq", total, 1 << 31)


def _writes_what_it_reads(body: ir.Body, watched: Collection[int]) -> bool:
    """Whether every watched load is followed by a store to its element, as in `a[k] = f(a[k])`."""
    for k, statement in enumerate(body):
        if isinstance(statement, ir.Load) and id(statement) in watched:
            for later in body[k:]:
                is_store = isinstance(later, ir.Store) and id(later) in watched
                if is_store and ir.operands(later)[:2] == ir.operands(statement):
                    break
                if ir.escapes((later,)):
                    return False
            else:
                return False
        if not all(_writes_what_it_reads(inner, watched) for inner in ir.bodies(statement)):
            return False
    return True
