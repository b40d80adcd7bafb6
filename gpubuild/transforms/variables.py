"""Untangles variables, so that each write says no more than the source did."""

from __future__ import annotations

from collections import defaultdict

from gpubuild import ir
from gpubuild.analysis.dataflow import writes


def lift_writes(body: ir.Body) -> ir.Body:
    """An equal body in which a write that every way through a branch makes comes before it.

    A frontend may put off a write until paths meet, where it would seem to depend on the branch.
    """

    def lift(statement: ir.Statement) -> ir.Body:
        if not isinstance(statement, ir.If | ir.Block):
            return (statement,)
        inner, defined = list(ir.walk((statement,))), ir.definitions((statement,))
        first = writes((statement,))
        unfit = {
            s.variable
            for s in inner
            if isinstance(s, ir.Read)
            or (
                isinstance(s, ir.Write)
                and (s.value in defined or s.value != first[s.variable].value)
            )
        }
        lifted = {
            v: w for v, w in first.items() if v not in unfit and not _bypasses((statement,), v)
        }
        if not lifted:
            return (statement,)
        rest = ir.rewrite(
            (statement,), lambda s: () if isinstance(s, ir.Write) and s.variable in lifted else (s,)
        )
        return (*lifted.values(), *rest)

    return ir.rewrite(body, lift)


def _bypasses(body: ir.Body, variable: ir.Variable) -> set[ir.Statement | None]:
    """The jumps by which control may leave without writing a variable, and None for the end."""
    ways: set[ir.Statement | None] = set()
    for statement in body:
        if isinstance(statement, ir.Write) and statement.variable is variable:
            return ways
        if isinstance(statement, ir.Break | ir.Continue | ir.Return):
            return ways | {statement}
        if parts := ir.bodies(statement):
            found = {way for part in parts for way in _bypasses(part, variable)}
            if isinstance(statement, ir.Block | ir.Loop | ir.Forall):
                own = {
                    w
                    for w in found
                    if isinstance(w, ir.Break | ir.Continue) and w.label is statement.label
                }
                if own or not isinstance(statement, ir.Block):
                    found = found - own | {None}
            ways |= found - {None}
            if None not in found:
                return ways
    return ways | {None}


def narrow_variables(body: ir.Body) -> ir.Body:
    """An equal body in which a variable that only ever holds widened integers has their type.

    A sum that wraps at 8 bits is then one of its variable's own width.
    """
    defined, written = ir.definitions(body), defaultdict(list)
    for statement in ir.walk(body):
        if isinstance(statement, ir.Write) and statement.variable.type is ir.I32:
            written[statement.variable].append(statement.value)

    def source(value: ir.Value) -> ir.Value:
        step = defined.get(value)
        return (
            step.operands[0]
            if isinstance(step, ir.Apply) and step.operation == "convert"
            else value
        )

    narrow: dict[ir.Variable, ir.Variable] = {}
    for variable, values in written.items():
        types = {ir.scalar_type(source(v)) for v in values if not isinstance(v, ir.Const)}
        if len(types) == 1 and (scalar := types.pop()).is_integer and scalar.bits < 32:
            constants = (value.value for value in values if isinstance(value, ir.Const))
            if all(scalar.minimum <= constant <= scalar.maximum for constant in constants):
                narrow[variable] = ir.Variable(scalar, variable.name)

    def retype(statement: ir.Statement) -> ir.Body:
        if not isinstance(statement, ir.Read | ir.Write) or statement.variable not in narrow:
            return (statement,)
        builder, variable = ir.Builder(statement.location), narrow[statement.variable]
        if isinstance(statement, ir.Read):
            held = builder.read(variable)
            builder.emit(ir.Apply(statement.result, "convert", (held,), statement.location))
        else:
            builder.write(
                variable, builder.convert(source(statement.value), ir.scalar_type(variable))
            )
        return builder.finish()

    return ir.rewrite(body, retype)
