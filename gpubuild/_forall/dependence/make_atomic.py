"""Makes `a[k] += v` and its like atomic, where two iterations may have the same `k`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.alias import changes
from gpubuild.analysis.slices import ForwardSlice, backward_slice
from gpubuild.transforms.cloning import clone, with_bodies
from gpubuild.transforms.cse import equal_values
from gpubuild.transforms.dead_code import eliminate_dead_code

from ..arrays import KernelArrays, is_owned
from ..ownership import Ownership
from ..reductions.accumulations import accumulation_kind
from ..reductions.kinds import combine, identity, widened

_RELATIONS = {"gt": "max", "ge": "max", "lt": "min", "le": "min"}
_OPPOSITE = {"max": "min", "min": "max"}
_INVERSE_OF = {"sub": "add", "div": "mul"}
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


def make_atomic(loop: ir.Forall, memory: KernelArrays) -> tuple[ir.Forall, dict[ir.Temp, str]]:
    """The loop, with each update that it does not own made indivisible, and the updates' kinds.

    Those are found by the results of the new atomic operations. Updates of one kind commute.
    """
    kinds: dict[ir.Temp, str] = {}
    owners, written = Ownership(loop, memory.definitions), changes(loop.body)
    definitions = ir.definitions(loop.body)
    read = {access.address.base for access in ir.accesses(loop.body) if isinstance(access, ir.Load)}

    def visit(body: ir.Body, loads: list[ir.Load], earlier: ir.Body) -> Iterator[ir.Statement]:
        """`loads` are those of this pass through the body that no store has made stale.

        `earlier` is the way here from the start of that pass.
        """
        for statement in body:
            store, before, earlier = _lone_store(statement), earlier, (*earlier, statement)
            if (
                store
                and store.address.base in read
                and not is_owned(store, written, owners, memory)
            ):
                candidates = (_match(statement, store, load, definitions, loop) for load in loads)
                update = next(filter(None, candidates), None)
                if (
                    not update
                    and store is statement
                    and (found := _in_steps(store, before, memory))
                ):
                    yield from found[0]
                    update = found[1]
                if update:
                    loads = [load for load in loads if not memory.shares_array(load, store)]
                    made = _indivisibly(update, store.location)
                    kind = _INVERSE_OF.get(update.operation, update.operation)
                    kinds.update(
                        (s.result, kind) for s in ir.walk(made) if isinstance(s, ir.Atomic)
                    )
                    yield from made
                    continue
            if isinstance(statement, ir.Load) and not statement.volatile:
                loads = [*loads, statement]
            entry = ([], ()) if isinstance(statement, ir.Loop) else (loads, before)
            yield with_bodies(statement, [visit(part, *entry) for part in ir.bodies(statement)])
            for change in changes((statement,)):
                loads = [load for load in loads if not memory.shares_array(load, change)]

    body = tuple(visit(loop.body, [], ()))
    return replace(loop, body=eliminate_dead_code(body, dataflow.writes(body))), kinds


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
    derived = ForwardSlice(loop.body, [load.result]).values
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
        element = ir.accessed_type(store)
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
    if name in _COMMUTING or (name in _INVERSE_OF and plain(step.operands[0]) is load.result):
        operand = other(step.operands)
    elif name == "select" and isinstance(test := definitions.get(step.operands[0]), ir.Apply):
        sides, arms = [*map(plain, test.operands)], [*map(plain, step.operands[1:])]
        if test.operation in _RELATIONS and sides in (arms, arms[::-1]):
            name, operand = _RELATIONS[test.operation], other(test.operands)
            name = name if sides == arms else _OPPOSITE[name]
            # With a NaN, a comparison and a choice are neither `min` nor `max`.
            name = f"chosen {name}" if ir.accessed_type(store).is_float else name
    if operand is None:
        return None
    if ir.accessed_type(store) is plain(operand).type is ir.F16:
        operand = plain(operand)
    wanted = backward_slice((*loop.body, *extra), [new]) & derived
    steps = tuple(s for temp, s in definitions.items() if temp in wanted and ir.is_pure(s))
    return _Update(load, steps, new, name, operand)


def _in_steps(
    store: ir.Store, earlier: ir.Body, memory: KernelArrays
) -> tuple[ir.Body, _Update] | None:
    """An update such as `a[k] = a[k] + u - v` as one step, and the code for its operand."""
    element, same = ir.accessed_type(store), equal_values(earlier, memory)

    def place(access: ir.Access) -> tuple[object, ...]:
        parts = (same.get(value, value) for value in ir.operands(access)[:2])
        return *parts, access.address.offset, ir.accessed_type(access)

    stale = [
        k for k, s in enumerate(earlier) if any(memory.may_alias(store, w) for w in changes((s,)))
    ]
    recent = earlier[max(stale, default=-1) + 1 :]
    olds = [
        s.result for s in ir.accesses(recent) if isinstance(s, ir.Load) and place(s) == place(store)
    ]
    influence = ForwardSlice(recent, olds)
    if store.value not in influence.values or element is ir.BOOL:
        return None
    wanted, steps = set[dataflow.Holder]([store.value]), list[ir.Statement]()
    for statement in reversed(recent):
        made = {*ir.definitions((statement,)), *dataflow.writes((statement,))}
        if made & wanted & influence.values:
            steps.insert(0, statement)
            wanted.update(dataflow.free_temps((statement,)), ir.variables((statement,)))

    total = ir.Variable(element, "total")
    body = ir.rewrite(
        (*steps, ir.Write(total, store.value, store.location)),
        lambda s: (
            ir.Read(s.result, total, s.location)
            if isinstance(s, ir.Load) and s.result in olds
            else s,
        ),
    )
    written = changes(earlier)
    if (
        dataflow.holds(body, (ir.Store, ir.Atomic, ir.Print, ir.Loop))
        or ir.escapes(body)
        or list(dataflow.upward_exposed(body)) != [total]
        or any(memory.may_alias(load, w) for load in ir.accesses(body) for w in written)
        or not (kind := accumulation_kind(body, total))
    ):
        return None
    # The same steps, taken from the operation's identity, give what they would have taken in.
    own = {variable: replace(variable) for variable in ir.variables(body)}

    def renamed(statement: ir.Statement) -> Iterator[ir.Statement]:
        if isinstance(statement, ir.Read | ir.Write):
            yield replace(statement, variable=own[statement.variable])
        elif isinstance(statement, ir.Apply):
            yield replace(statement, operation=statement.operation.removesuffix("_nowrap"))
        elif not isinstance(statement, ir.Check):
            yield statement

    builder, step = ir.Builder(store.location), ir.Builder(store.location)
    builder.write(own[total], identity(kind, element))
    builder.emit(*clone(ir.rewrite(body, renamed), {}))
    operand, load = (
        builder.read(own[total]),
        ir.Load(ir.Temp(element), store.address, store.location),
    )
    new = combine(step, kind, load.result, operand)
    return builder.finish(), _Update(load, step.finish(), new, kind, operand)


def _indivisibly(update: _Update, location: ir.Location) -> ir.Body:
    builder, address = ir.Builder(location), update.load.address
    element, operand = ir.accessed_type(update.load), update.operand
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
    element, address = ir.accessed_type(update.load), update.load.address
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
        builder.emit(*clone(update.steps, copies))
        with builder.when(same(copies[update.new], old)):
            builder.leave(label)
        found = builder.atomic("cas", address, old, copies[update.new])
        with builder.when(same(found, old)):
            builder.leave(label)
        builder.write(seen, found)
