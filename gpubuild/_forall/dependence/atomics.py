"""The code of indivisible updates."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping

from gpubuild import ir
from gpubuild.analysis import dataflow

from ..reductions.kinds import beats, combine, widened
from ..reductions.min_max import Policy


def kind_of(policy: Policy, scalar: ir.Scalar) -> Hashable:
    """Equal for the extremes that commute with each other."""
    if scalar is ir.BOOL:
        return "or" if policy.greatest else "and"
    name = "max" if policy.greatest else "min"
    return (name, policy.nan) if scalar.is_float and policy.nan != "loses" else name


def indivisibly(store: ir.Store, how: str | Policy) -> ir.Body:
    """Join a store's value into its element: by an operation, or by keeping the extreme."""
    builder, address, value = ir.Builder(store.location), store.address, store.value
    scalar = ir.accessed_type(store)
    if isinstance(how, Policy) and scalar.is_float and how.nan == "ignored":
        # A NaN that is there stays, since nothing is greater; and none can arrive.
        seen = ir.Temp(scalar)
        builder.emit(ir.Load(seen, address, builder.location, volatile=True))
        pair = (builder.convert(each, widened(scalar)) for each in (value, seen))
        with builder.when(builder.apply("gt" if how.greatest else "lt", *pair)):
            builder.atomic("max" if how.greatest else "min", address, value)
        return builder.finish()
    if isinstance(how, Policy) and scalar.is_float and how.nan == "wins":
        policy = how

        def keep_extreme(old: ir.Value) -> ir.Value:
            return builder.apply("select", beats(builder, policy, value, old), value, old)

        compare_and_swap(builder, address, scalar, keep_extreme)
        return builder.finish()
    name = how if isinstance(how, str) else str(kind_of(how, scalar))
    if scalar in ir.ATOMICS.get(name, ()):
        builder.atomic(name, address, value)
    elif scalar is not ir.BOOL:
        compare_and_swap(builder, address, scalar, lambda old: combine(builder, name, old, value))
    elif name == "xor":
        flags = builder.apply(
            "reinterpret", address.base, result=ir.Pointer(ir.U8, ir.Space.GLOBAL)
        )
        size = ir.pointer_type(address.base).element.size
        at = builder.apply("mul", builder.convert(address.index, ir.I64), size)
        byte = ir.Address(flags, builder.apply("add", at, address.offset))
        builder.atomic(name, byte, builder.convert(value, ir.U8))
    else:  # Only one value can change a flag that is being and-ed or or-ed, so a race is harmless.
        with builder.when(value if name == "or" else builder.apply("not", value)):
            builder.store(address, name == "or")
    return builder.finish()


def compare_and_swap(
    builder: ir.Builder,
    address: ir.Address,
    scalar: ir.Scalar,
    function: Callable[[ir.Value], ir.Value],
) -> None:
    """Replace an element by a function of it, trying again until no other thread interferes."""
    unsigned = ir.Scalar(f"u{scalar.bits}")

    def same(a: ir.Value, b: ir.Value) -> ir.Value:
        words = (builder.apply("bitcast", value, result=unsigned) for value in (a, b))
        return builder.apply("eq", *(builder.convert(word, widened(unsigned)) for word in words))

    guess = ir.Temp(scalar)
    builder.emit(ir.Load(guess, address, builder.location, volatile=True))
    seen = builder.variable(guess, "seen")
    with builder.loop() as label:
        new = function(old := builder.read(seen))
        with builder.when(same(new, old)):
            builder.leave(label)
        found = builder.atomic("cas", address, old, new)
        with builder.when(same(found, old)):
            builder.leave(label)
        builder.write(seen, found)


def with_overflow_checks(
    body: ir.Body, loop: ir.Forall, checked: Mapping[ir.Location, ir.Value]
) -> ir.Body:
    """Check the atomic additions at some places, and those of blocks' copies to their arrays.

    This comes after scheduling, which treats an addition best if its result is not used.
    """
    made, types = ir.definitions(body), [extent.type for extent in loop.extents]
    is_short = types == [ir.I32] and not dataflow.holds(loop.body, ir.Loop)

    def constant(value: ir.Value) -> ir.Const | None:
        match made.get(value):
            case ir.Apply(ir.Temp(ir.Scalar() as scalar), "convert" | "add" | "sub" as name, given):
                known = [*filter(None, map(constant, given))]
                return ir.fold(name, known, scalar) if len(known) == len(given) else None
        return value if isinstance(value, ir.Const) else None

    def change(statement: ir.Statement) -> ir.Body:
        if not isinstance(statement, ir.Atomic) or statement.operation != "add":
            return (statement,)
        base, (operand,), old = statement.address.base, statement.operands, statement.result
        places = [at for at, array in checked.items() if array is base]
        if statement.location in checked:
            places = [statement.location]
            # A block's copy starts from zero, and the block does not count as far as 2**31.
            is_copy = ir.pointer_type(base).space is ir.Space.SHARED
            if is_copy and is_short and (step := constant(operand)) and abs(step.value) <= 1:
                return (statement,)
        if not places or old.type not in (ir.I32, ir.I64):
            return (statement,)
        builder = ir.Builder(places[0])
        new = builder.apply("add", old, operand)
        signs = builder.apply("and", *(builder.apply("xor", new, v) for v in (old, operand)))
        message = f"{{}} + {{}} overflows an element of type {old.type}"
        builder.check(builder.apply("ge", signs, 0), message, old, operand)
        return (statement, *builder.finish())

    return ir.rewrite(body, change) if checked else body
