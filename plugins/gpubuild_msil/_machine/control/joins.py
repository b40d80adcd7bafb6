"""What a cell holds where paths meet.

A value stays known for as long as every path agrees on it. Only the parts that differ move into the
cell's variables, written at the end of each path. That is safe even if the path also leads
elsewhere, since a variable is only ever given the present value of its cell.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace

from gpubuild import ir

from ..values import NULL, Alternatives, Cell, Compound, Held, Opaque, Roots, Struct, Value

_Path = tuple[int, ...]
_LEAVES = (ir.Temp, ir.Const, ir.Allocation, ir.Variable)
_MIXED = Opaque(
    "this holds a number on one path and a reference on another", "use a variable for each"
)


class Joiner:
    """Joins values, and numbers the kinds that a `Choice` chooses between."""

    def __init__(self) -> None:
        self.arguments: set[ir.Temp] = set()
        """The kernel's own, which are visible on every path."""
        self._kinds: dict[Hashable, int] = {}

    def kind_number(self, value: Compound) -> int:
        return self._kinds.setdefault(value.kind, len(self._kinds))

    def selector(self, value: Compound | Alternatives) -> Value:
        if isinstance(value, Alternatives):
            return value.selector
        return ir.const(ir.I32, self.kind_number(value))

    def _options(self, value: Compound | Alternatives) -> dict[int, Compound]:
        options = value.options if isinstance(value, Alternatives) else (value,)
        return {self.kind_number(option): option for option in options}

    def join(self, a: Value, b: Value, cell: Cell, path: _Path = ()) -> Value:
        """A value that stands for either of two."""
        if a is b or isinstance(a, Opaque) or a == b:
            return a
        if isinstance(b, Opaque):
            return b
        a, b = (v.variable if isinstance(v, Held) else v for v in (a, b))
        if isinstance(a, _LEAVES) and isinstance(b, _LEAVES):
            common = _common_type(a, b)
            return cell.variable(path, common) if common else _MIXED
        if isinstance(a, Roots) and isinstance(b, Roots):
            return Roots(a.members | b.members)
        a, b = _null_for_zero(a), _null_for_zero(b)
        if not isinstance(a, Compound | Alternatives) or not isinstance(b, Compound | Alternatives):
            return _MIXED
        left, right = self._options(a), self._options(b)
        options = []
        for kind in sorted(left | right):
            if kind in left and kind in right:
                pairs = enumerate(zip(left[kind].parts, right[kind].parts, strict=True))
                parts = tuple(self.join(p, q, cell, (*path, kind, k)) for k, (p, q) in pairs)
                options.append(replace(left[kind], parts=parts))
            else:
                options.append(self._detach_parts(left.get(kind) or right[kind], cell, path))
        if len(options) == 1:
            return options[0]
        if any(isinstance(option, Struct) for option in options):
            return _MIXED
        return Alternatives(
            self.join(self.selector(a), self.selector(b), cell, path), tuple(options)
        )

    def detach(self, value: Value, cell: Cell, path: _Path = ()) -> Value:
        """A value that only some paths have, without the temps that the others cannot see."""
        match value:
            case Held(variable):
                return variable
            case ir.Temp() if value not in self.arguments:
                return cell.variable(path, value.type)
            case Compound():
                return self._detach_parts(value, cell, path)
            case Alternatives(selector, options):
                detached = tuple(self._detach_parts(option, cell, path) for option in options)
                return Alternatives(self.detach(selector, cell, path), detached)
            case _:
                return value

    def _detach_parts(self, value: Compound, cell: Cell, path: _Path) -> Compound:
        kind = self.kind_number(value)
        parts = (self.detach(part, cell, (*path, kind, k)) for k, part in enumerate(value.parts))
        return replace(value, parts=tuple(parts))

    def conform(self, joined: Value, value: Value, builder: ir.Builder) -> None:
        """Write the variables of a joined value, at the end of a path that holds `value`."""
        if joined is value:
            return
        if isinstance(joined, ir.Variable):
            if isinstance(value, Held):
                value = value.variable
            if isinstance(value, _LEAVES) and value is not joined:
                present = builder.read(value) if isinstance(value, ir.Variable) else value
                if isinstance(joined.type, ir.Scalar):
                    present = builder.convert(present, joined.type)
                builder.write(joined, present)
            return
        value = _null_for_zero(value)
        if isinstance(joined, Compound | Alternatives) and isinstance(
            value, Compound | Alternatives
        ):
            if isinstance(joined, Alternatives):
                self.conform(joined.selector, self.selector(value), builder)
            options = self._options(joined)
            for kind, option in self._options(value).items():
                for whole, part in zip(options[kind].parts, option.parts, strict=True):
                    self.conform(whole, part, builder)


def _null_for_zero(value: Value) -> Value:
    """A null pointer starts out as the integer 0."""
    return NULL if isinstance(value, ir.Const) and not value.value else value


def _common_type(a: ir.Value | ir.Variable, b: ir.Value | ir.Variable) -> ir.Type | None:
    if a.type == b.type:
        return a.type
    if not isinstance(a.type, ir.Scalar) or not isinstance(b.type, ir.Scalar):
        return None
    # The stack has no bool: `p && q` is q on one path and the integer 0 on the other.
    if all(v.type is ir.BOOL or (isinstance(v, ir.Const) and v.value in (0, 1)) for v in (a, b)):
        return ir.BOOL if ir.BOOL in (a.type, b.type) else max(a.type, b.type, key=lambda t: t.bits)
    return max(a.type, b.type, key=lambda scalar: scalar.bits)


def transform(value: Value, change: Callable[[Value], Value | None]) -> Value:
    """Rebuild a value, outside in. `change` gives a part's replacement, or None to look inside."""
    if (changed := change(value)) is not None:
        return changed
    if isinstance(value, Compound):
        parts = tuple(transform(part, change) for part in value.parts)
        same = all(new is old for new, old in zip(parts, value.parts, strict=True))
        return value if same else replace(value, parts=parts)
    if isinstance(value, Alternatives):
        options = []
        for option in value.options:
            if not isinstance(new := transform(option, change), Compound):
                return new
            options.append(new)
        return Alternatives(transform(value.selector, change), tuple(options))
    return value
