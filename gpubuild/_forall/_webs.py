"""Untangles variables, so that each write says no more than the source did."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from gpubuild import ir

from ._flow import writes


@dataclass(eq=False)
class _Version:
    """What one write puts in a variable, or, with `sources`, a merge of several versions."""

    sources: list[_Version] = field(default_factory=list)
    web: _Version | None = None

    def find(self) -> _Version:
        version = self
        while version.web:
            version = version.web
        return version


_State = dict[ir.Variable, _Version]


def split_variables(body: ir.Body) -> ir.Body:
    """An equal body in which two writes share a variable only if a read connects them."""
    versions: dict[int, _Version] = {}
    jumps: dict[tuple[type, ir.Label], list[_State]] = defaultdict(list)

    def merge(states: list[_State]) -> list[_State]:
        if len(states) < 2:
            return states
        reaching: dict[ir.Variable, dict[_Version, None]] = defaultdict(dict)
        for state in states:
            for variable, version in state.items():
                reaching[variable][version] = None
        return [{v: _Version([*r]) if len(r) > 1 else next(iter(r)) for v, r in reaching.items()}]

    def loop(statement: ir.Loop | ir.Forall, state: _State) -> list[_State]:
        heads = {v: _Version([state[v]] if v in state else []) for v in writes(statement.body)}
        for end in visit(statement.body, state | heads) + jumps[ir.Continue, statement.label]:
            for variable, head in heads.items():
                head.sources.append(end[variable])
        done = [state | heads] if isinstance(statement, ir.Forall) else []
        return done + jumps[ir.Break, statement.label]

    def visit(body: ir.Body, state: _State) -> list[_State]:
        for statement in body:
            ends = [state]
            match statement:
                case ir.Write(variable):
                    state[variable] = versions.setdefault(id(statement), _Version())
                case ir.Read(_, variable) if variable in state:
                    versions[id(statement)] = state[variable]
                case ir.If(_, then, otherwise):
                    ends = visit(then, dict(state)) + visit(otherwise, dict(state))
                case ir.Block(label, inner):
                    ends = visit(inner, state) + jumps[ir.Break, label]
                case ir.Loop() | ir.Forall():
                    ends = loop(statement, state)
                case ir.Break(label) | ir.Continue(label):
                    jumps[type(statement), label].append(state)
                    return []
                case ir.Return():
                    return []
            if not ends:
                return []
            (state,) = merge(ends)
        return [state]

    visit(body, {})
    pending = list(versions.values())
    while pending:
        version = pending.pop()
        while version.sources:
            pending.append(source := version.sources.pop())
            if source.find() is not version.find():
                source.find().web = version.find()

    variables: dict[_Version, ir.Variable] = {}

    def rename(statement: ir.Statement) -> Iterator[ir.Statement]:
        if isinstance(statement, ir.Read | ir.Write) and id(statement) in versions:
            web = versions[id(statement)].find()
            variable = variables.setdefault(web, replace(statement.variable))
            statement = replace(statement, variable=variable)
        yield statement

    return ir.rewrite(body, rename)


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
