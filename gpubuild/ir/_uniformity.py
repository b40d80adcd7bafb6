"""Which values are the same in a block's threads, which are affine in their index, and which vary.

Only threads that are together, as `_nodes.py` defines it, are compared. So a counter is uniform
inside a loop that threads leave at different times, and varies after it; and threads that have
returned no longer count. A load from a uniform address is uniform.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from gpubuild_runtime._format.datatypes import Scalar

from . import _nodes as n
from ._operations import OPERATIONS, Effect
from ._traversal import walk


class Variation(NamedTuple):
    """How much a value grows with each step of `thread_idx` along each axis.

    0 means that it does not depend on that axis, and None that it does so in some other way. The
    strides of an integer hold modulo its width, and those of a pointer count bytes.
    """

    x: int | None
    y: int | None
    z: int | None

    @property
    def is_uniform(self) -> bool:
        """Whether all threads that are together have the same value."""
        return self == UNIFORM


UNIFORM = Variation(0, 0, 0)
VARYING = Variation(None, None, None)

Place: TypeAlias = tuple[n.Label, bool]
"""Where a jump goes: to the label's next iteration if the flag is set, and else past its end."""


class Absence(NamedTuple):
    """Threads that a condition has sent elsewhere: into an `If`'s arm, or to wait at a place."""

    condition: n.Location
    whereabouts: tuple[n.If, n.Body] | Place


@dataclass(frozen=True)
class Uniformity:
    """What `analyse_uniformity` found. Code that cannot be reached counts as uniform."""

    temps: Mapping[n.Temp, Variation]
    divergent_breaks: frozenset[n.Label]
    """The blocks and loops that threads may leave by different ways or at different times."""
    divergent_continues: frozenset[n.Label]
    """The loops whose next iteration threads may reach by different ways."""

    def of(self, value: n.Value) -> Variation:
        """A value's variation, wherever it is visible. Local arrays count as having one address."""
        return self.temps.get(value, UNIFORM) if isinstance(value, n.Temp) else UNIFORM


def analyse_uniformity(
    kernel: n.Kernel, known: Mapping[n.Temp, Variation] | None = None
) -> Uniformity:
    """Find the variation of every value in a kernel.

    `known` overrides the result for some temps. A backend that compares fewer threads than a whole
    block uses it to say so: within one row, `thread_idx.y` is uniform.
    """
    analysis = Analysis(kernel, known or {})
    parted = analysis.parted
    return Uniformity(
        analysis.temps,
        frozenset(label for label, repeats in parted if not repeats),
        frozenset(label for label, repeats in parted if repeats),
    )


def _mixed(variations: Iterable[Variation]) -> Variation:
    """The variation of an arbitrary function of some values."""
    varied = [variation for variation in variations if variation != UNIFORM]
    if not varied:
        return UNIFORM
    return Variation(*(0 if set(axis) == {0} else None for axis in zip(*varied, strict=True)))


def _either(a: Variation, b: Variation) -> Variation:
    """The variation of a value that is `a` in all threads or `b` in all threads."""
    return a if a == b else Variation(*(p if p == q else None for p, q in zip(a, b, strict=True)))


def _plus(a: Variation, b: Variation, factor: int = 1) -> Variation:
    """The variation of `a + b * factor`."""
    pairs = zip(a, b, strict=True)
    return Variation(*(None if p is None or q is None else p + q * factor for p, q in pairs))


def _wrapped(variation: Variation, bits: int) -> Variation:
    half = 1 << (bits - 1)
    return Variation(*(k and (k + half) % (2 * half) - half for k in variation))


class _Binding(NamedTuple):
    """What a variable holds. Equal `source`s on two paths mean one and the same value."""

    source: object
    variation: Variation


_Bindings: TypeAlias = dict[n.Variable, _Binding]
_Cause: TypeAlias = tuple[n.Value, n.Location]


@dataclass(eq=False)
class _Join:
    """A place where paths meet, while the statement that owns it is being visited."""

    place: Place | None
    written: Collection[n.Variable]
    is_loop_exit: bool = False
    edges: list[_Bindings] = field(default_factory=list)
    causes: frozenset[_Cause] = frozenset()
    """The conditions because of which some threads may already be waiting here."""
    spans_iterations: bool = False


class _Rival(NamedTuple):
    """The threads in the other arm of an enclosing `If` whose condition varies."""

    branch: n.If
    arm: n.Body
    depth: int
    """Of the innermost join that they may reach; negative if they all return."""


class Analysis:
    """An abstract interpretation of a kernel, which iterates each loop to a fixed point."""

    def __init__(self, kernel: n.Kernel, known: Mapping[n.Temp, Variation]) -> None:
        self.temps: dict[n.Temp, Variation] = {}
        self.parted: set[Place] = set()
        self.absences: dict[int, tuple[n.Apply, list[Absence]]] = {}
        """By the identity of each barrier, the threads that may be elsewhere when it is reached."""
        self._known = known
        self._block = kernel.block
        self._joins: list[_Join] = []
        self._rivals: list[_Rival] = []
        self._thread_indices: set[n.Value] = set()
        self._carried: dict[n.Label, dict[n.Variable, Variation | None]] = {}
        self._held_back: dict[n.Label, list[frozenset[_Cause]]] = {}
        """For each loop, the causes of the joins around it when it was last visited."""
        self._written: dict[int, set[n.Variable]] = {}
        self._exits: dict[int, frozenset[Place | None]] = {}
        # All local arrays count as one variable, which no store ever makes uniform again.
        self._local = UNIFORM
        while True:
            before = self._local
            self._body(kernel.body, {})
            if self._local == before:
                break

    def _of(self, value: n.Value) -> Variation:
        return self.temps.get(value, UNIFORM) if isinstance(value, n.Temp) else UNIFORM

    def _define(self, temp: n.Temp, variation: Variation) -> None:
        self.temps[temp] = self._known.get(temp, variation)

    def _body(self, body: n.Body, bindings: _Bindings) -> _Bindings | None:
        """Visit a body, changing `bindings`. Gives those at its end, if that can be reached."""
        state: _Bindings | None = bindings
        for statement in body:
            if state is None:
                break
            match statement:
                case n.Apply():
                    self._apply(statement)
                case n.Read():
                    held = state.get(statement.variable)
                    self._define(statement.result, held.variation if held else UNIFORM)
                case n.Write():
                    state[statement.variable] = _Binding(statement.value, self._of(statement.value))
                case n.Load() | n.Store() | n.Atomic():
                    self._access(statement)
                case n.If():
                    state = self._branch(statement, state)
                case n.Block():
                    join = _Join((statement.label, False), self._written_in(statement))
                    self._enter(join, statement.body, dict(state))
                    state = self._merge(join)
                case n.Loop() | n.Forall():
                    state = self._loop(statement, state)
                case n.Break() | n.Continue():
                    place = statement.label, isinstance(statement, n.Continue)
                    self._jump(self._depth(place), state)
                    state = None
                case n.Return():
                    state = None
        return state

    def _access(self, statement: n.Load | n.Store | n.Atomic) -> None:
        base = statement.address.base
        inputs = [self._of(base), self._of(statement.address.index)]
        is_local = isinstance(base.type, n.Pointer) and base.type.space is n.Space.LOCAL
        if isinstance(statement, n.Load):
            self._define(statement.result, _mixed([*inputs, self._local if is_local else UNIFORM]))
        elif isinstance(statement, n.Atomic):
            self._define(statement.result, VARYING)
            self._local = VARYING if is_local else self._local
        elif is_local:
            inputs += [self._of(condition) for condition, _ in self._causes(0)]
            self._local = _mixed([*inputs, self._of(statement.value), self._local])

    def _apply(self, statement: n.Apply) -> None:
        effect = OPERATIONS[statement.operation].effect
        if effect is Effect.BARRIER:
            self._note_absences(statement)
        result = statement.result
        if result is None:
            if effect is Effect.WARP and statement.operands:  # It writes to a local array.
                self._local = VARYING
            return
        if effect is Effect.BARRIER:
            variation = UNIFORM
        elif effect is Effect.WARP:
            variation = self._warp(statement)
        elif not statement.operands:
            variation = self._position(statement.operation, result)
        else:
            variation = self._arithmetic(statement.operation, statement.operands, result.type)
        self._define(result, variation)

    def _warp(self, statement: n.Apply) -> Variation:
        if statement.operation.startswith("shuffle"):
            return UNIFORM if self._of(statement.operands[0]).is_uniform else VARYING
        block = self._block
        return UNIFORM if block and block[0] * block[1] * block[2] <= n.WARP_SIZE else VARYING

    def _position(self, operation: str, result: n.Temp) -> Variation:
        if operation in ("lane", "clock"):
            return VARYING
        if not operation.startswith("thread_idx"):
            return UNIFORM
        self._thread_indices.add(result)
        axis = "xyz".index(operation[-1])
        if self._block and self._block[axis] == 1:
            return UNIFORM
        return Variation(*(int(k == axis) for k in range(3)))

    def _arithmetic(self, operation: str, operands: Sequence[n.Value], result: n.Type) -> Variation:
        inputs = [self._of(operand) for operand in operands]
        mixed = _mixed(inputs)
        if mixed.is_uniform or (isinstance(result, Scalar) and not result.is_integer):
            return mixed
        bits = result.bits if isinstance(result, Scalar) else 64
        first, last = operands[0], operands[-1]
        match operation.removesuffix("_nowrap"):
            case "add":
                linear = _plus(inputs[0], inputs[1])
            case "sub":
                linear = _plus(inputs[0], inputs[1], -1)
            case "neg" | "not":
                linear = _plus(UNIFORM, inputs[0], -1)
            case "mul":
                linear = self._product(first, last)
            case "flat_index":
                linear = _plus(self._product(first, operands[1]), inputs[2])
            case "shl" if isinstance(last, n.Const):
                linear = _plus(UNIFORM, inputs[0], 1 << int(last.value) % bits)
            case "select":
                linear = _plus(_either(inputs[1], inputs[2]), _mixed(inputs[:1]))
            case "convert" | "bitcast":
                linear = self._resized(first, bits)
            case "reinterpret" | "address_bits":
                linear = inputs[0]
            case "advance" if isinstance(result, n.Pointer):
                linear = _plus(inputs[0], self._resized(last, bits), result.element.size)
            case _:
                return mixed
        return _wrapped(linear, bits)

    def _product(self, a: n.Value, b: n.Value) -> Variation:
        for value, factor in ((a, b), (b, a)):
            if isinstance(factor, n.Const):
                return _plus(UNIFORM, self._of(value), int(factor.value))
        return _mixed([self._of(a), self._of(b)])

    def _resized(self, value: n.Value, bits: int) -> Variation:
        # A wider type shows where a narrower one wrapped, which only a bare index never does.
        scalar = value.type
        keeps = isinstance(scalar, Scalar) and scalar.is_integer and scalar.bits >= bits
        variation = self._of(value)
        return variation if keeps or value in self._thread_indices else _mixed([variation])

    def _branch(self, branch: n.If, bindings: _Bindings) -> _Bindings | None:
        join = _Join(None, self._written_in(branch))
        then, otherwise = branch.then, branch.otherwise
        if self._of(branch.condition).is_uniform:
            # Only one arm runs, so neither misses the threads that the other would send away.
            before = [outer.causes for outer in self._joins]
            self._enter(join, then, dict(bindings))
            after = [outer.causes for outer in self._joins]
            for outer, causes in zip(self._joins, before, strict=True):
                outer.causes = causes
            self._enter(join, otherwise, dict(bindings))
            for outer, causes in zip(self._joins, after, strict=True):
                outer.causes |= causes
            return self._merge(join)
        for arm, other in ((then, otherwise), (otherwise, then)):
            depth = max(map(self._depth, self._exits_of(other)), default=-1)
            self._rivals.append(_Rival(branch, other, depth))
            self._enter(join, arm, dict(bindings))
            self._rivals.pop()
        return self._merge(join)

    def _loop(self, loop: n.Loop | n.Forall, bindings: _Bindings) -> _Bindings | None:
        # What earlier visits found still holds, which keeps a nest from costing exponentially.
        written = self._written_in(loop)
        carried = self._carried.setdefault(loop.label, dict.fromkeys(written))
        end = _Join((loop.label, False), written, is_loop_exit=True)
        self._joins.append(end)
        _absorb(carried, bindings)
        for join, causes in zip(self._joins, self._held_back.get(loop.label, ()), strict=False):
            join.causes |= causes
        while True:
            head = bindings | {v: _Binding(object(), held) for v, held in carried.items() if held}
            waiting = [len(join.causes) for join in self._joins]
            end.edges.clear()
            if isinstance(loop, n.Forall):
                self.temps.update(dict.fromkeys(loop.indices, VARYING))
                end.edges.append(head)
            repeat = _Join((loop.label, True), written)
            self._enter(repeat, loop.body, dict(head))
            changed = _absorb(carried, self._merge(repeat) or {})
            if not changed and waiting == [len(join.causes) for join in self._joins]:
                break
        self._held_back[loop.label] = [join.causes for join in self._joins]
        self._joins.pop()
        return self._merge(end)

    def _enter(self, join: _Join, body: n.Body, bindings: _Bindings) -> None:
        """Visit a body whose end leads to a join."""
        self._joins.append(join)
        if (state := self._body(body, bindings)) is not None:
            self._jump(len(self._joins) - 1, state)
        self._joins.pop()

    def _depth(self, place: Place | None) -> int:
        if place is None:
            return len(self._joins)
        return next(k for k, join in enumerate(self._joins) if join.place == place)

    def _causes(self, depth: int) -> set[_Cause]:
        """The conditions that hold back other threads which may yet reach the join at a depth."""
        causes = {(r.branch.condition, r.branch.location) for r in self._rivals if r.depth >= depth}
        return causes.union(*(join.causes for join in self._joins[depth:] if join.place))

    def _jump(self, depth: int, bindings: _Bindings) -> None:
        join = self._joins[depth]
        join.edges.append(bindings)
        join.causes |= self._causes(depth)
        join.spans_iterations |= any(inner.is_loop_exit for inner in self._joins[depth:])
        if join.causes and join.place:
            self.parted.add(join.place)

    def _merge(self, join: _Join) -> _Bindings | None:
        if not join.edges:
            return None
        parting = _mixed(self._of(condition) for condition, _ in join.causes)
        merged = dict(join.edges[0])
        for variable in join.written:
            found = [edge[variable] for edge in join.edges if variable in edge]
            if not found:
                continue
            source = found[0].source
            # What one statement wrote in different iterations is not one value.
            may_repeat = join.spans_iterations and not isinstance(source, n.Const)
            if may_repeat or any(held.source != source for held in found):
                variation = functools.reduce(_either, (held.variation for held in found))
                merged[variable] = _Binding(object(), _plus(variation, parting))
            else:
                merged[variable] = found[0]
        return merged

    def _written_in(self, statement: n.Statement) -> Collection[n.Variable]:
        if id(statement) not in self._written:
            inside = walk((statement,))
            self._written[id(statement)] = {s.variable for s in inside if isinstance(s, n.Write)}
        return self._written[id(statement)]

    def _exits_of(self, body: n.Body) -> frozenset[Place | None]:
        """The places outside a body that it jumps to, and None if control may reach its end."""
        if id(body) in self._exits:
            return self._exits[id(body)]
        exits: set[Place | None] = {None}
        for statement in body:
            inner: set[Place | None]
            match statement:
                case n.If():
                    inner = {*self._exits_of(statement.then), *self._exits_of(statement.otherwise)}
                case n.Block() | n.Loop() | n.Forall():
                    inner = set(self._exits_of(statement.body))
                    if isinstance(statement, n.Loop):
                        inner.discard(None)
                    if (statement.label, False) in inner or isinstance(statement, n.Forall):
                        inner.add(None)
                    inner -= {(statement.label, False), (statement.label, True)}
                case n.Break() | n.Continue():
                    inner = {(statement.label, isinstance(statement, n.Continue))}
                case n.Return():
                    inner = set()
                case _:
                    continue
            exits = exits - {None} | inner
            if None not in exits:
                break
        self._exits[id(body)] = frozenset(exits)
        return self._exits[id(body)]

    def _note_absences(self, barrier: n.Apply) -> None:
        absences = [Absence(r.branch.location, (r.branch, r.arm)) for r in self._rivals]
        for join in self._joins:
            if join.place:
                absences += [Absence(location, join.place) for _, location in join.causes]
        self.absences[id(barrier)] = barrier, absences


def _absorb(carried: dict[n.Variable, Variation | None], bindings: _Bindings) -> bool:
    """Widen what a loop's variables may hold at its head. Tells whether that changed anything."""
    changed = False
    for variable, old in carried.items():
        if held := bindings.get(variable):
            carried[variable] = _either(old or held.variation, held.variation)
            changed |= carried[variable] != old
    return changed
