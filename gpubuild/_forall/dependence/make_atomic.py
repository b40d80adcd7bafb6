"""Makes updates that commute atomic, where two iterations may have the same element.

The code from an element's loads to its stores is read as if the element were a variable, and is
given to the recognisers of reductions. So the spelling makes no difference. A sum, say, then starts
from zero, and what it would have stored is added to the element:

    old = a[k]; a[k] = old + u - v    becomes    atomic_add(a[k], 0 + u - v)
"""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.affine import Polynomial, Subscripts
from gpubuild.analysis.alias import changes, value_at
from gpubuild.analysis.slices import ForwardSlice, backward_slice
from gpubuild.transforms.cloning import Cloner, substitute
from gpubuild.transforms.cse import equal_values
from gpubuild.transforms.dead_code import eliminate_dead_code

from ..arrays import KernelArrays
from ..reductions.accumulations import accumulation_kind, is_range_check
from ..reductions.kinds import identity
from ..reductions.min_max import Policy, find_policy
from . import atomics
from .races import Dependences


@dataclass
class Updates:
    """A loop with its updates made indivisible."""

    plain: ir.Forall
    """The loop before that, whose accesses `kinds` names."""
    atomic: ir.Forall
    kinds: dict[int, Hashable] = field(default_factory=dict)
    """By the `id` of an update's load or store, its kind. Updates of one kind commute."""
    checked: dict[ir.Location, ir.Value] = field(default_factory=dict)
    """The place and the array of each atomic addition that must not overflow."""


@dataclass(frozen=True)
class _Update:
    """The loads of one element, and the stores to it that depend on them."""

    loads: Sequence[ir.Load]
    stores: Sequence[ir.Store]
    region: ir.Body
    """The shortest run of statements that holds all that depends on the loads."""
    influence: ForwardSlice
    element: ir.Variable

    def owns(self, statement: ir.Statement) -> bool:
        return any(statement is access for access in (*self.loads, *self.stores))

    def on_variable(self, body: ir.Body) -> ir.Body:
        """Some of the region, with the variable for the element and with no other effect."""

        def change(statement: ir.Statement) -> Iterator[ir.Statement]:
            if isinstance(statement, ir.Load) and self.owns(statement):
                yield ir.Read(statement.result, self.element, statement.location)
            elif isinstance(statement, ir.Store) and self.owns(statement):
                yield ir.Write(self.element, statement.value, statement.location)
            elif not isinstance(statement, ir.Store | ir.Print):
                yield statement

        return ir.rewrite(body, change)


def make_atomic(
    loop: ir.Forall, memory: KernelArrays, read_outside: Collection[ir.Variable]
) -> Updates:
    """Each update whose element another iteration may write becomes indivisible."""
    loads = [access for access in ir.accesses(loop.body) if isinstance(access, ir.Load)]
    dependences = Dependences(loop, memory)
    shared = [
        store
        for store in changes(loop.body)
        if isinstance(store, ir.Store)
        and not store.volatile
        and any(memory.shares_array(store, load) for load in loads)
        and dependences.is_shared(store)
    ]
    if not shared:
        return Updates(loop, loop)
    finder = _Finder(loop, memory, read_outside, dependences.iteration.varying)
    finder.skip_overwritten(shared)
    updates = Updates(replace(loop, body=finder.body), loop)
    for store in shared:
        if id(store) not in updates.kinds and (update := finder.find(store)):
            finder.convert(update, updates)
    updates.atomic = replace(
        loop, body=eliminate_dead_code(finder.body, dataflow.writes(loop.body))
    )
    return updates


class _Finder:
    """Rewrites `body`, one update at a time. Loads and stores keep their identity."""

    def __init__(
        self,
        loop: ir.Forall,
        memory: KernelArrays,
        read_outside: Collection[ir.Variable],
        varying: Collection[dataflow.Holder],
    ) -> None:
        self.body, self._memory, self._varying = loop.body, memory, varying
        self._lasting = {*read_outside, *dataflow.upward_exposed(loop.body)}
        self._same = equal_values(loop.body, memory)
        self._definitions = memory.definitions | ir.definitions(loop.body)
        numbered = substitute(loop.body, self._same)
        self._subscripts = Subscripts(memory.definitions | ir.definitions(numbered))
        self._apart: set[tuple[int, Hashable]] = set()
        """The `id` of a write, and an element that it is made never to reach."""

    def _element(self, access: ir.Access) -> Hashable:
        base = self._same.get(access.address.base, access.address.base)
        return base, self._index(access), access.address.offset, ir.accessed_type(access)

    def _index(self, access: ir.Access) -> Polynomial:
        return self._subscripts.of(self._same.get(access.address.index, access.address.index))

    def _may_meet(self, a: ir.Access, b: ir.Access) -> bool:
        """Whether two accesses of one iteration may have the same element."""
        gap = self._index(a) - self._index(b)
        differ = a.address.base is b.address.base and gap.terms and not gap.atoms
        return self._memory.may_alias(a, b) and not differ

    def skip_overwritten(self, shared: Sequence[ir.Store]) -> None:
        """In `c[a], c[b] = c[a] + 1, c[b] - 1`, make the first store only where `a != b`.

        The second store would undo it there. Each is then an update by itself.
        """

        def visit(body: ir.Body) -> Iterator[ir.Statement]:
            for k, statement in enumerate(body):
                builder, differs = ir.Builder(statement.location), list[ir.Value]()
                if isinstance(statement, ir.Store) and any(statement is s for s in shared):
                    for load in self._pending(statement, body[:k], body[k + 1 :]):
                        indices = statement.address.index, load.address.index
                        differs.append(builder.apply("ne", *indices))
                        self._apart.add((id(statement), self._element(load)))
                made = ir.map_bodies(statement, lambda inner: tuple(visit(inner)))
                for condition in differs:
                    made = ir.If(condition, (made,), (), statement.location)
                yield from (*builder.finish(), made)

        self.body = tuple(visit(self.body))

    def _pending(self, store: ir.Store, earlier: ir.Body, later: ir.Body) -> Iterator[ir.Load]:
        """The earlier loads of other elements that are sure to be stored before any is read."""
        for statement in later:
            accesses = [a for a in ir.accesses((statement,)) if self._memory.may_alias(a, store)]
            if ir.escapes((statement,)) or not all(isinstance(a, ir.Store) for a in accesses):
                return
            if (
                isinstance(statement, ir.Store)
                and self._element(statement) != self._element(store)
                and statement.address.base is store.address.base
                and statement.address.offset == store.address.offset
                and statement.address.index.type is store.address.index.type
                and statement.value.type is store.value.type
                and self._may_meet(store, statement)
            ):
                element = self._element(statement)
                loads = (s for s in earlier if isinstance(s, ir.Load))
                yield from [load for load in loads if self._element(load) == element][-1:]

    def find(self, store: ir.Store) -> _Update | None:
        """The update that a store belongs to, if the element's old value serves nothing else."""
        element = self._element(store)
        accesses = [a for a in ir.accesses(self.body) if self._element(a) == element]
        slices = [
            (a, ForwardSlice(self.body, [a.result]))
            for a in accesses
            if isinstance(a, ir.Load) and not a.volatile
        ]
        loads, stores, size = list[ir.Load](), [store], 0
        while size != (size := len(stores)):
            feeding = [(a, s) for a, s in slices if any(_touches(s, each) for each in stores)]
            loads = [load for load, _ in feeding]
            stores = [
                a
                for a in accesses
                if isinstance(a, ir.Store)
                and (a is store or any(_touches(s, a) for _, s in feeding))
            ]
        influence = ForwardSlice(self.body, [load.result for load in loads])
        if not loads or not self._lasting.isdisjoint(influence.values):
            return None
        involved = [*loads, *(s for s in ir.walk(self.body) if influence.reaches(s)), *stores]
        region = _shortest_run(self.body, {*map(id, involved)})
        update = _Update(loads, stores, region, influence, ir.Variable(store.value.type, "element"))
        for statement in ir.walk(region):
            if update.owns(statement):
                if not influence.values.isdisjoint(ir.operands(statement)[:2]):
                    return None
            elif isinstance(statement, ir.Store | ir.Atomic | ir.Print):
                if _touches(influence, statement) or (
                    not isinstance(statement, ir.Print)
                    and self._may_meet(statement, store)
                    and not self._is_apart(statement, element)
                ):
                    return None
            elif isinstance(statement, ir.Load) and influence.reaches(statement):
                return None
        is_carried = not influence.values.isdisjoint(dataflow.upward_exposed(region))
        return None if is_carried or _stored_after(region, update, False) is None else update

    def _is_apart(self, write: ir.Access, element: Hashable) -> bool:
        return (id(write), element) in self._apart

    def convert(self, update: _Update, updates: Updates) -> None:
        """Make an update indivisible, if it commutes."""
        body, element = update.on_variable(update.region), update.element
        scalar, store = ir.scalar_type(element), update.stores[0]
        steps = [s for s in ir.walk(body) if update.influence.reaches(s)]
        checks = [s for s in steps if isinstance(s, ir.Check)]
        if not all(map(is_range_check, checks)):
            return
        kind: Hashable
        if name := accumulation_kind(body, element):
            kind, is_native = name, _is_native(name, scalar, steps, checks)
            if is_native or not self._retry(update):
                if checks and not is_native:
                    return
                # Unless it is one term, what is added to the element may itself overflow.
                is_term = len(checks) == 1 and not any(map(_subtracts, steps))
                self._from_identity(update, identity(name, scalar), name, not is_term)
                updates.checked |= {s.location: s.address.base for s in update.stores if checks}
        elif not checks and (policy := self._policy(body, element)):
            kind = atomics.kind_of(policy, scalar)
            self._from_identity(update, _worst(policy, scalar), policy)
        elif self._is_one_function(update) and self._retry(update):
            kind = id(store)
        else:
            return
        updates.kinds |= dict.fromkeys(map(id, (*update.loads, *update.stores)), kind)

    def _policy(self, body: ir.Body, element: ir.Variable) -> Policy | None:
        policy = find_policy(body, element, (), self._definitions, self._same)
        return policy if policy and policy.nan != "replaces" else None

    def _replace(self, store: ir.Store, made: ir.Body) -> ir.Body:
        for written, element in list(self._apart):
            if written == id(store):
                self._apart.update((id(write), element) for write in changes(made))
        return made

    def _from_identity(
        self, update: _Update, start: ir.Const, how: str | Policy, keeps_checks: bool = False
    ) -> None:
        def change(statement: ir.Statement) -> ir.Body:
            if isinstance(statement, ir.Store) and update.owns(statement):
                return self._replace(statement, atomics.indivisibly(statement, how))
            if isinstance(statement, ir.Load) and update.owns(statement):
                return (ir.Apply(statement.result, "convert", (start,), statement.location),)
            if not update.influence.reaches(statement):
                return (statement,)
            if isinstance(statement, ir.Apply):  # A part of a sum may overflow, if the whole fits.
                name = statement.operation.removesuffix("_nowrap")
                return (replace(statement, operation=name),)
            return () if isinstance(statement, ir.Check) and not keeps_checks else (statement,)

        self.body = ir.rewrite(self.body, change)

    def _steps(self, update: _Update) -> ir.Body:
        """The statements of the region itself that take part in the update."""
        return tuple(
            statement
            for statement in update.region
            if any(update.owns(s) or update.influence.reaches(s) for s in ir.walk((statement,)))
        )

    def _is_one_function(self, update: _Update) -> bool:
        """Whether every iteration does the same to its element, as `min(a[k] + 1, 1000)` does."""
        steps = update.on_variable(self._steps(update))
        tests = [s.condition for s in ir.walk(steps) if isinstance(s, ir.If)]
        inputs = backward_slice(steps, [update.element, *tests])
        given = [*dataflow.free_temps(steps), *(value_at(load) for load in ir.accesses(steps))]
        variables = set(dataflow.upward_exposed(steps)) - {update.element}
        return inputs.isdisjoint([*variables, *filter(self._varying.__contains__, given)])

    def _retry(self, update: _Update) -> bool:
        """Put the update's own steps in a compare-and-swap loop, if they can be repeated."""
        steps = self._steps(update)
        moved = {*map(id, steps)}
        rest = tuple(s for s in update.region if id(s) not in moved)
        load = next((s for s in steps if isinstance(s, ir.Load) and update.owns(s)), None)
        body = update.on_variable(steps)
        if (
            load is None
            or load.result.type is ir.BOOL
            or ir.escapes(update.region)
            or any(not update.owns(s) for s in changes(steps))
            or dataflow.holds(steps, ir.Print)
            or not update.influence.values.issuperset(dataflow.writes(steps))
            or not set(ir.variables(steps)).isdisjoint(dataflow.writes(rest))
            or any(self._memory.may_alias(a, w) for a in ir.accesses(body) for w in changes(rest))
            or any(isinstance(s, ir.Load) and self._may_meet(s, load) for s in _after(update, rest))
        ):
            return False
        builder = ir.Builder(update.stores[0].location)

        def apply(old: ir.Value) -> ir.Value:
            builder.write(update.element, old)
            builder.emit(*Cloner().body(body))
            return builder.read(update.element)

        atomics.compare_and_swap(builder, load.address, ir.accessed_type(load), apply)
        made = self._replace(update.stores[0], builder.finish())

        def visit(body: ir.Body) -> ir.Body:
            for k, statement in enumerate(body):
                if statement is update.region[0]:
                    return (*body[:k], *rest, *made, *body[k + len(update.region) :])
            return tuple(ir.map_bodies(statement, visit) for statement in body)

        self.body = visit(self.body)
        return True


def _after(update: _Update, rest: ir.Body) -> Iterator[ir.Statement]:
    """The statements of `rest` that come after one of the update's stores."""
    others, is_after = {*map(id, ir.walk(rest))}, False
    for statement in ir.walk(update.region):
        is_after |= isinstance(statement, ir.Store) and update.owns(statement)
        if is_after and id(statement) in others:
            yield statement


def _subtracts(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Apply) and statement.operation.startswith("sub")


def _touches(influence: ForwardSlice, statement: ir.Statement) -> bool:
    return influence.reaches(statement) or influence.controls(statement)


def _shortest_run(body: ir.Body, statements: Collection[int]) -> ir.Body:
    """Neighbouring statements that are or hold all those with these `id`s."""
    found = [k for k, s in enumerate(body) if any(id(each) in statements for each in ir.walk((s,)))]
    run = body[found[0] : found[-1] + 1]
    if len(run) == 1 and id(run[0]) not in statements:
        parts = [p for p in ir.bodies(run[0]) if any(id(s) in statements for s in ir.walk(p))]
        if len(parts) == 1:
            return _shortest_run(parts[0], statements)
    return run


def _stored_after(body: ir.Body, update: _Update, is_stored: bool) -> bool | None:
    """Whether the element may have been stored at the end; None if it may be used after that."""
    for statement in body:
        if update.owns(statement):
            if is_stored:
                return None
            is_stored = isinstance(statement, ir.Store)
        elif isinstance(statement, ir.Loop):
            if any(map(update.owns, ir.walk(statement.body))):
                return None
        elif parts := [_stored_after(inner, update, is_stored) for inner in ir.bodies(statement)]:
            if None in parts:
                return None
            is_stored = any(parts)
    return is_stored


def _is_native(
    name: str, scalar: ir.Scalar, steps: Sequence[ir.Statement], checks: Sequence[ir.Check]
) -> bool:
    """Whether one atomic instruction rounds as the source does, and can be checked as it is."""
    types = {s.result.type for s in steps if isinstance(s, ir.Apply) and s.result} - {ir.BOOL}
    if scalar is ir.BOOL:
        return True
    if scalar not in ir.ATOMICS.get(name, ()):
        return False
    if checks:
        return name == "add" and scalar in (ir.I32, ir.I64) and types == {scalar}
    return scalar.is_integer or types == {scalar}


def _worst(policy: Policy, scalar: ir.Scalar) -> ir.Const:
    """A value that every candidate beats or equals."""
    if scalar.is_float:
        worst = -math.inf if policy.greatest else math.inf
        return ir.const(scalar, math.nan if policy.nan == "loses" else worst)
    if scalar is ir.BOOL:
        return ir.const(scalar, not policy.greatest)
    return ir.const(scalar, scalar.minimum if policy.greatest else scalar.maximum)
