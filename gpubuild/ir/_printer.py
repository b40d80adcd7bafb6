"""Shows the IR to people. Nothing reads this text back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from . import _nodes as n
from ._traversal import allocations, result, variables


def format_kernel(kernel: n.Kernel, lines: bool = False) -> str:
    """A kernel as text; with `lines`, each statement ends in its place in the source."""
    return "\n".join(_Printer(lines).kernel(kernel)) + "\n"


class _Printer:
    def __init__(self, lines: bool) -> None:
        self._lines = lines
        self._names: dict[object, str] = {}
        self._uses: Counter[str] = Counter()

    def _name(self, thing: n.Value | n.Variable | n.Label) -> str:
        if isinstance(thing, n.Const):
            return f"{thing.value!r}:{thing.type}"
        if thing not in self._names:
            sigil = {n.Temp: "%", n.Variable: "$", n.Allocation: "@", n.Label: "^"}[type(thing)]
            stem = sigil + thing.name
            count = self._uses[stem]
            self._uses[stem] += 1
            numbered = f"{stem}#{count}" if count else stem
            self._names[thing] = numbered if thing.name else f"{stem}{count}"
        return self._names[thing]

    def _list(self, values: Iterable[n.Value]) -> str:
        return ", ".join(map(self._name, values))

    def _address(self, address: n.Address) -> str:
        field = f"+{address.offset}" if address.offset else ""
        return f"{self._name(address.base)}[{self._name(address.index)}]{field}"

    def kernel(self, kernel: n.Kernel) -> Iterator[str]:
        slots = ", ".join(f"{self._name(slot)}: {slot.type}" for slot in kernel.slots)
        results = f" -> {', '.join(map(str, kernel.results))}" if kernel.results else ""
        block = f" block={kernel.block}" if kernel.block else ""
        yield f"kernel {kernel.name}({slots}){results}{block}{' exact' * kernel.exact}:"
        for allocation in allocations(kernel.body):
            count = "" if allocation.count is None else allocation.count
            kind = allocation.type.space.value if allocation.contents is None else "table"
            yield f"    {kind} {self._name(allocation)}: {allocation.type.element}[{count}]"
        for variable in variables(kernel.body):
            yield f"    var {self._name(variable)}: {variable.type}"
        yield from self._body(kernel.body, "    ")

    def _body(self, body: n.Body, indent: str) -> Iterator[str]:
        for statement in body:
            text = self._head(statement)
            if (temp := result(statement)) is not None:
                text = f"{self._name(temp)}: {temp.type} = {text}"
            yield f"{indent}{text}  # {statement.location}" if self._lines else indent + text
            if isinstance(statement, n.If):
                yield from self._body(statement.then or statement.otherwise, indent + "    ")
                if statement.then and statement.otherwise:
                    yield f"{indent}else:"
                    yield from self._body(statement.otherwise, indent + "    ")
            elif isinstance(statement, n.Block | n.Loop | n.Forall):
                yield from self._body(statement.body, indent + "    ")

    def _head(self, statement: n.Statement) -> str:
        match statement:
            case n.Apply(_, operation, values):
                return f"{operation}({self._list(values)})"
            case n.Read(_, variable):
                return self._name(variable)
            case n.Write(variable, value):
                return f"{self._name(variable)} = {self._name(value)}"
            case n.Load(_, address, _, volatile):
                return "volatile " * volatile + self._address(address)
            case n.Store(address, value, _, volatile):
                return f"{'volatile ' * volatile}{self._address(address)} = {self._name(value)}"
            case n.Atomic(_, operation, address, values):
                scope = "system " * statement.system + "exclusive " * statement.is_exclusive
                return f"{scope}atomic {operation}({self._address(address)}, {self._list(values)})"
            case n.If(condition, then):
                return f"{'if' if then else 'unless'} {self._name(condition)}:"
            case n.Block(label) | n.Loop(label):
                return f"{type(statement).__name__.lower()} {self._name(label)}:"
            case n.Forall(label, indices, extents):
                kind = "independent forall" if statement.independent else "forall"
                return f"{kind} {self._name(label)} {self._list(indices)} < {self._list(extents)}:"
            case n.Break(label) | n.Continue(label):
                return f"{type(statement).__name__.lower()} {self._name(label)}"
            case n.Return(values):
                return f"return {self._list(values)}".rstrip()
            case n.Check(condition, message, values):
                return f"check {self._name(condition)}, {message!r}({self._list(values)})"
            case n.Print(message, values):
                return f"print {message!r}({self._list(values)})"
