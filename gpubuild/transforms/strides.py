"""Rewrites the addresses of a `strided` overload, for arrays that are views with any strides.

Up to here every pass takes the arrays for contiguous. That is sound, since a launch makes sure that
different elements of a written array are different memory, and tells a plan when arrays overlap.

    x[flat_index(i, n, j)]      into      x[start + i * stride0 + j * stride1]
    x[k]                                  x[start + k // n * stride0 + k % n * stride1]

Where a pointer may be to one of several arrays, a number that says which goes everywhere with it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gpubuild import ir
from gpubuild.analysis.dataflow import Holder
from gpubuild.analysis.shapes import known_shapes
from gpubuild_runtime._format.layouts import axis_count

from .cleanup import simplify

_OTHER = ir.const(ir.I32, -1)
_BYTES = ir.Pointer(ir.U8, ir.Space.GLOBAL)


class _Layout:
    """Finds the elements of one array, from the slots of its layout."""

    def __init__(
        self, array: ir.Parameter, layout: ir.Parameter, shape: tuple[ir.Value, ...]
    ) -> None:
        assert isinstance(layout.type, ir.Record)
        self.size, self._index = array.type.size, ir.scalar_type(shape[0])
        self._slots = {f.name: s for f, s in zip(layout.type.fields, layout.slots, strict=True)}
        folded = range(1, axis_count(len(shape), array.passing.shape) - len(shape) + 1)
        self._extents = [*(self._slots[f"extent{axis}"] for axis in folded), *shape[1:]]
        """Those of every axis but the first."""

    def position(
        self, builder: ir.Builder, number: ir.Value, made: Mapping[ir.Value, ir.Statement]
    ) -> ir.Value:
        """How far past the lowest address the element with some number is."""
        rest, indices = builder.convert(number, self._index), list[ir.Value]()
        for axis, extent in reversed([*enumerate(self._extents, 1)]):
            match made.get(rest):
                case ir.Apply(_, "flat_index", (row, length, column)) if length == extent:
                    pass
                case _:
                    row = self._quotient(builder, rest, axis, extent)
                    column = builder.apply(
                        "sub_nowrap", rest, builder.apply("mul_nowrap", row, extent)
                    )
            rest, indices = row, [column, *indices]
        total: ir.Value = self._slots["start"]
        for axis, index in enumerate([rest, *indices]):
            step = builder.apply("mul_nowrap", index, self._slots[f"stride{axis}"])
            total = builder.apply("add_nowrap", total, step)
        return total

    def _quotient(
        self, builder: ir.Builder, number: ir.Value, axis: int, extent: ir.Value
    ) -> ir.Value:
        if isinstance(extent, ir.Const) or self._index is ir.I64:
            return builder.apply("quot", number, extent)
        doubled = builder.apply("shl", builder.convert(number, ir.U32), 1)
        high = builder.apply("mul_high", doubled, self._slots[f"multiplier{axis}"])
        return builder.convert(builder.apply("shr", high, self._slots[f"shift{axis}"]), ir.I32)


def is_strided(kernel: ir.Kernel) -> bool:
    return any(parameter.passing.layout_of is not None for parameter in kernel.parameters)


def _is_global(thing: object) -> bool:
    kind = thing.type if isinstance(thing, Holder) else None
    return isinstance(kind, ir.Pointer) and kind.space is ir.Space.GLOBAL


class Strides:
    """Rewrites a kernel's body, or the plan and then the stages that were made of it."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self._kernel, shapes = kernel, known_shapes(kernel.parameters)
        self._layouts: dict[Holder, _Layout] = {}
        self._numbers: dict[Holder, Any] = {}
        """For each pointer, what holds the position of the array that it is to."""
        self._sources: defaultdict[Holder, list[Holder]] = defaultdict(list)
        for layout in kernel.parameters:
            if (position := layout.passing.layout_of) is not None:
                base = (array := kernel.parameters[position]).slots[0]
                self._layouts[base] = _Layout(array, layout, shapes[base])
                self._numbers[base] = ir.const(ir.I32, position)

    def _note(self, target: Holder, *operands: Holder) -> None:
        """Record where a pointer comes from."""
        self._sources[target] += filter(_is_global, operands)
        self._numbers.setdefault(target, type(target)(ir.I32, "array"))  # type: ignore[call-arg,arg-type]

    def _number(self, thing: Any) -> Any:
        return self._numbers.get(thing, _OTHER) if _is_global(thing) else thing

    def _roots(self, pointer: Holder) -> list[Holder]:
        reached = [pointer]
        for each in reached:
            reached += (source for source in self._sources.get(each, ()) if source not in reached)
        return [each for each in reached if each not in self._sources]

    def follow(self, steps: list[Any]) -> None:
        """Add the steps by which a plan keeps track of which array each of its pointers is to."""
        lists, sets = [steps], []
        for own in lists:
            for step in own:
                if step[:1] == ["set"] and _is_global(step[1]):
                    self._note(step[1], *step[4:])
                    sets.append((own, step))
                elif step[:1] in (["if"], ["block"], ["loop"]):
                    lists += (part for part in step if isinstance(part, list))
        for own, step in sets:
            numbered = [*map(self._number, step)]
            if step[2] not in ("copy", "select"):
                self._require_contiguous(step[1], step[2])
                numbered[2:] = "copy", "", _OTHER
            own.insert(next(k for k, each in enumerate(own, 1) if each is step), numbered)

    def rewrite(self, body: ir.Body) -> ir.Body:
        """A body that reaches each element of a view where it lies."""
        for statement in ir.walk(body):
            match statement:
                case ir.Write(target, source) | ir.Read(target, source) if _is_global(target):
                    self._note(target, source)
                case ir.Apply(ir.Temp() as target, _, operands) if _is_global(target):
                    self._note(target, *operands)
        made = ir.definitions(body)

        def change(statement: ir.Statement) -> ir.Body:
            builder, number = ir.Builder(statement.location), self._number
            match statement:
                case ir.Load() | ir.Store() | ir.Atomic() if _is_global(statement.address.base):
                    address = self._address(builder, statement.address, made)
                    builder.emit(replace(statement, address=address))
                case ir.Write(variable, value) if _is_global(variable):
                    builder.emit(
                        statement, ir.Write(number(variable), number(value), builder.location)
                    )
                case ir.Read(temp, variable) if _is_global(temp):
                    builder.emit(
                        statement, ir.Read(number(temp), number(variable), builder.location)
                    )
                case ir.Apply(ir.Temp() as temp, name, operands) if _is_global(temp):
                    given = tuple(map(number, operands if name == "select" else operands[:1]))
                    operation = "select" if name == "select" else "convert"
                    builder.emit(
                        statement, ir.Apply(number(temp), operation, given, builder.location)
                    )
                case _:
                    builder.emit(statement)
            return builder.finish()

        for statement in ir.walk(body):
            self._require_plain_use(statement)
        return simplify(replace(self._kernel, body=ir.rewrite(body, change), results=())).body

    def _require_plain_use(self, statement: ir.Statement) -> None:
        """Only an access knows which element it means, so nothing else may look past a pointer."""
        if not isinstance(statement, ir.Apply) or statement.operation in ("select", "address_bits"):
            return
        result = statement.result and statement.result.type
        is_to_bytes = statement.operation == "reinterpret" and result == _BYTES
        for pointer in filter(_is_global, () if is_to_bytes else statement.operands):
            self._require_contiguous(pointer, statement.operation)

    def _require_contiguous(self, pointer: Holder, operation: str) -> None:
        if not self._layouts.keys().isdisjoint(self._roots(pointer)):
            raise ValueError(f"`{operation}` cannot take the pointer of a strided array")

    def _address(
        self, builder: ir.Builder, address: ir.Address, made: Mapping[ir.Value, ir.Statement]
    ) -> ir.Address:
        roots, size = self._roots(address.base), ir.pointer_type(address.base).element.size
        views = [root for root in roots if root in self._layouts]
        scalar = self._kernel.index if {self._layouts[v].size for v in views} <= {size} else ir.I64
        found = None if len(views) == len(roots) else address.index
        for view in views:
            layout = self._layouts[view]
            if layout.size == size:
                own = layout.position(builder, address.index, made)
            else:  # The index counts bytes.
                number, within = (
                    builder.apply(name, builder.convert(address.index, scalar), layout.size)
                    for name in ("quot", "rem")
                )
                element = builder.convert(layout.position(builder, number, made), scalar)
                own = builder.apply("add", builder.apply("mul", element, layout.size), within)
            if found is not None:
                is_it = builder.apply("eq", self._number(address.base), self._numbers[view])
                both = (builder.convert(each, scalar) for each in (own, found))
                own = builder.apply("select", is_it, *both)
            found = own
        return replace(address, index=found or address.index)


def with_strides(kernel: ir.Kernel) -> ir.Kernel:
    """A kernel with a grid, as a backend takes it. Its extents no longer bound its memory."""
    if not is_strided(kernel):
        return kernel
    parameters = []
    for each in kernel.parameters:
        if each.kind == "array":
            parameters.append(ir.Parameter(each.name, each.type, "pointer", each.slots[:1]))
            parameters += (ir.Parameter(n.name, kernel.index, "value", (n,)) for n in each.extents)
        else:
            parameters.append(replace(each, passing=ir.Passing()))
    return replace(kernel, parameters=tuple(parameters), body=Strides(kernel).rewrite(kernel.body))
