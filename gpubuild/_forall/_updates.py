"""Makes `a[k] += v` and its like atomic, where two iterations may have the same `k`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from gpubuild import ir

from . import _flow
from ._memory import Access, Memory, accessed_type, changes
from ._reductions import combine, identity, widened
from ._subscripts import Ownership
from ._tallies import is_blind

_RELATIONS = {"gt": "max", "ge": "max", "lt": "min", "le": "min"}
_OPPOSITE = {"max": "min", "min": "max"}
_COMMUTING = ("add", "mul", "and", "or", "xor", "min", "max")


@dataclass(frozen=True)
class _Update:
    """A store of a function of the element's old value, in which order makes no difference."""

    load: ir.Load
    steps: ir.Body
    """The operations from the old value to `new`."""
    new: ir.Value
    operation: str
    operand: ir.Value


def is_private(access: Access) -> bool:
    """Whether an access is to an array that each iteration makes for itself."""
    return ir.pointer_type(access.address.base).space is ir.Space.LOCAL


def is_owned(access: Access, others: Sequence[Access], owners: Ownership, memory: Memory) -> bool:
    """Whether it is proved that no other iteration reaches this element by one of `others`."""
    base, region = access.address.base, owners.region(access.address.index)
    return is_private(access) or (
        region is not None
        and base not in owners.varying
        and all(
            other.address.base is base and owners.region(other.address.index) == region
            for other in others
            if memory.shares_array(access, other)
        )
    )


def make_atomic(loop: ir.Forall, memory: Memory) -> ir.Body:
    """The loop's body, with each update that it does not own made indivisible."""
    owners, written = Ownership(loop, memory.definitions), changes(loop.body)
    definitions = ir.definitions(loop.body)

    def visit(body: ir.Body, loads: list[ir.Load]) -> Iterator[ir.Statement]:
        """`loads` are those of this pass through the body that no store has made stale."""
        for statement in body:
            store = _lone_store(statement)
            if store and not is_owned(store, written, owners, memory):
                candidates = (_match(statement, store, load, definitions, loop) for load in loads)
                if update := next(filter(None, candidates), None):
                    loads = [load for load in loads if not memory.shares_array(load, store)]
                    yield from _indivisibly(update, store.location)
                    continue
            if isinstance(statement, ir.Load) and not statement.volatile:
                loads = [*loads, statement]
            entry = [] if isinstance(statement, ir.Loop) else loads
            yield _flow.with_bodies(
                statement, [visit(part, entry) for part in ir.bodies(statement)]
            )
            for change in changes((statement,)):
                loads = [load for load in loads if not memory.shares_array(load, change)]

    return _without_unused(tuple(visit(loop.body, [])))


def _lone_store(statement: ir.Statement) -> ir.Store | None:
    """The statement if it is a store, or the store that is all that an `If` does."""
    if isinstance(statement, ir.If) and len(statement.then + statement.otherwise) == 1:
        (statement,) = statement.then + statement.otherwise
    return statement if isinstance(statement, ir.Store) and not statement.volatile else None


def _match(
    statement: ir.Statement,
    store: ir.Store,
    load: ir.Load,
    definitions: Mapping[ir.Value, ir.Statement],
    loop: ir.Forall,
) -> _Update | None:
    if load.address != store.address or load.result.type is not store.value.type:
        return None
    derived = _flow.Influence(loop.body, [load.result]).values
    new, extra = store.value, list[ir.Statement]()
    if isinstance(statement, ir.If):
        if new in derived or statement.condition not in derived:
            return None
        choices = (new, load.result) if statement.then else (load.result, new)
        new = ir.Temp(new.type)
        extra = [ir.Apply(new, "select", (statement.condition, *choices), store.location)]
        definitions, derived = {**definitions, new: extra[0]}, derived | {new}

    def plain(value: ir.Value) -> ir.Value:
        """A value without the conversions that arithmetic on a narrow element takes."""
        element = accessed_type(store)
        while isinstance(step := definitions.get(value), ir.Apply) and step.operation == "convert":
            types = ir.scalar_type(value), ir.scalar_type(step.operands[0])
            if any(t.is_float != element.is_float or t.bits < element.bits for t in types):
                break
            value = step.operands[0]
        return value

    def other(values: Sequence[ir.Value]) -> ir.Value | None:
        """Of two values, the one that is not the old value, if it is independent of that."""
        rest = [value for value in values if plain(value) is not load.result]
        return rest[0] if len(rest) == 1 and rest[0] not in derived else None

    step = definitions.get(plain(new))
    if not isinstance(step, ir.Apply):
        return None
    name, operand = step.operation.removesuffix("_nowrap"), None
    if name in _COMMUTING or (name in ("sub", "div") and plain(step.operands[0]) is load.result):
        operand = other(step.operands)
    elif name == "select" and isinstance(test := definitions.get(step.operands[0]), ir.Apply):
        sides, arms = [*map(plain, test.operands)], [*map(plain, step.operands[1:])]
        if test.operation in _RELATIONS and sides in (arms, arms[::-1]):
            name, operand = _RELATIONS[test.operation], other(test.operands)
            # With a NaN, a comparison and a choice are neither `min` nor `max`.
            name = name if sides == arms else _OPPOSITE[name]
            name = "select" if accessed_type(store).is_float else name
    if operand is None:
        return None
    if accessed_type(store) is plain(operand).type is ir.F16:
        operand = plain(operand)
    wanted = _flow.needed((*loop.body, *extra), [new]) & derived
    steps = tuple(s for temp, s in definitions.items() if temp in wanted and _flow.is_pure(s))
    return _Update(load, steps, new, name, operand)


def _indivisibly(update: _Update, location: ir.Location) -> ir.Body:
    builder, address = ir.Builder(location), update.load.address
    element, operand = accessed_type(update.load), update.operand
    name = "add" if update.operation == "sub" else update.operation
    fits = operand.type is element or (element.is_integer and name not in ("min", "max"))
    if fits and element in ir.ATOMICS.get(name, ()):
        if update.operation == "sub":
            operand = builder.convert(operand, widened(ir.scalar_type(operand)))
            operand = (
                builder.apply("neg", operand)
                if element.is_float
                else builder.apply("sub", 0, operand)
            )
        builder.atomic(name, address, builder.convert(operand, element))
    elif element is ir.BOOL:
        # Only one value can change a flag that is being and-ed or or-ed, so a race is harmless.
        if name == "xor":
            flags = builder.apply(
                "reinterpret", address.base, result=ir.Pointer(ir.U8, ir.Space.GLOBAL)
            )
            size = ir.pointer_type(address.base).element.size
            at = builder.apply("mul", builder.convert(address.index, ir.I64), size)
            byte = ir.Address(flags, builder.apply("add", at, address.offset))
            builder.atomic(name, byte, builder.convert(operand, ir.U8))
        else:
            with builder.when(operand if name == "or" else builder.apply("not", operand)):
                builder.store(address, operand)
    else:
        _compare_and_swap(builder, update)
    return builder.finish()


def _compare_and_swap(builder: ir.Builder, update: _Update) -> None:
    element, address = accessed_type(update.load), update.load.address
    unsigned = ir.Scalar(f"u{element.bits}")

    def same(a: ir.Value, b: ir.Value) -> ir.Value:
        words = (builder.apply("bitcast", value, result=unsigned) for value in (a, b))
        return builder.apply("eq", *(builder.convert(word, widened(unsigned)) for word in words))

    guess = ir.Temp(element)
    builder.emit(ir.Load(guess, address, builder.location, volatile=True))
    seen = builder.variable(guess, "seen")
    with builder.loop() as label:
        old = builder.read(seen)
        copies: dict[ir.Value, ir.Value] = {update.load.result: old}
        builder.emit(*_flow.clone(update.steps, copies))
        with builder.when(same(copies[update.new], old)):
            builder.leave(label)
        found = builder.atomic("cas", address, old, copies[update.new])
        with builder.when(same(found, old)):
            builder.leave(label)
        builder.write(seen, found)


def _without_unused(body: ir.Body) -> ir.Body:
    def is_idle(statement: ir.Statement) -> bool:
        is_load = isinstance(statement, ir.Load) and not statement.volatile
        return is_load or _flow.is_pure(statement)

    used = _flow.needed(body, (v for s in ir.walk(body) if not is_idle(s) for v in ir.operands(s)))
    return ir.rewrite(body, lambda s: () if is_idle(s) and ir.result(s) not in used else (s,))


def gather_totals(loop: ir.Forall, memory: Memory) -> tuple[ir.Body, ir.Forall, ir.Body]:
    """Turn the updates of one fixed element into a reduction, with the code before and after."""
    owners = Ownership(loop, memory.definitions)
    before, after = ir.Builder(loop.location), ir.Builder(loop.location)

    def gather(statement: ir.Statement) -> ir.Body:
        if (
            not isinstance(statement, ir.Atomic)
            or not owners.varying.isdisjoint(ir.operands(statement)[:2])
            or is_private(statement)
            or not is_blind(statement, loop.body, memory)
        ):
            return (statement,)
        name, element = statement.operation, accessed_type(statement)
        nothing = identity(name, widened(element))
        total = before.variable(nothing, "total")
        inside = ir.Builder(statement.location)
        operand = inside.convert(statement.operands[0], widened(element))
        inside.write(total, combine(inside, name, inside.read(total), operand))

        after.location, value = statement.location, after.read(total)
        # The element need not exist if no iteration came to it.
        with after.when(after.apply("ne", value, nothing)):
            wanted = _flow.needed(loop.body, ir.operands(statement)[:2])
            addressing = tuple(s for s in ir.walk(loop.body) if ir.result(s) in wanted)
            last = replace(statement, operands=(after.convert(value, element),))
            after.emit(*_flow.clone((*addressing, last), {}))
        return inside.finish()

    body = ir.rewrite(loop.body, gather)
    return before.finish(), replace(loop, body=body), after.finish()
