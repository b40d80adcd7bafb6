"""Scalar replacement: splits aggregates and pointers into scalars, for phis and for memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from gpubuild import ir

from .._llvm.refusals import Unsupported
from .._llvm.types import Plain, Type, Wide, parts
from .memory.addresses import Addresses
from .memory.pointers import IN_MEMORY, NULL, Mixed, Pointer, PointerAccess, index_type
from .memory.provenance import UNKNOWN, Provenance

_OFFSET_BITS = 52
"""In memory, a pointer is its root's number above these bits, plus its offset. Null is 0.

A real address has the number 0.
"""


@dataclass(frozen=True)
class Scalarised:
    """The scalars of one value. `split` gives None for those that do not matter."""

    types: Sequence[ir.Type]
    split: Callable[[Any], Sequence[ir.Value | None]]
    join: Callable[[Iterator[ir.Value]], Any]

    def variables(self, name: str) -> list[ir.Variable]:
        return [ir.Variable(each, name) for each in self.types]

    def write(self, b: ir.Builder, variables: Sequence[ir.Variable], value: Any) -> None:
        for variable, scalar in zip(variables, self.split(value), strict=True):
            if scalar is not None:
                b.write(variable, scalar)

    def read(self, b: ir.Builder, variables: Sequence[ir.Variable]) -> Any:
        return self.join(map(b.read, variables))


class Numbering:
    """Numbers the roots of the pointers that one kernel keeps in memory."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def number(self, root: str) -> int:
        return self._numbers.setdefault(root, len(self._numbers) + 1)

    def bits(self, root: str) -> int:
        """How a pointer to a root's start lies in memory."""
        return self.number(root) << _OFFSET_BITS


class Scalariser:
    """`array_of` gives a root's array, and the roots in `optional` may themselves be null."""

    def __init__(
        self,
        builder: ir.Builder,
        memory: PointerAccess,
        numbering: Numbering,
        array_of: Callable[[str], ir.Value],
        optional: Collection[str],
        addresses: Addresses | None,
    ) -> None:
        self._addresses = addresses
        self._builder, self._memory, self._numbering = builder, memory, numbering
        self._array_of, self._optional = array_of, optional

    def of_type(self, datatype: Type) -> Scalarised:
        """For a value that holds no pointer."""
        if isinstance(datatype, ir.Scalar):
            return Scalarised([datatype], lambda value: [value], next)
        if isinstance(datatype, Wide):
            return Scalarised([ir.U64] * 2, list, lambda values: (next(values), next(values)))
        if isinstance(datatype, Plain):
            raise Unsupported(*IN_MEMORY)
        members = [self.of_type(member) for member, _ in parts(datatype)]
        return Scalarised(
            [each for member in members for each in member.types],
            lambda items: [
                v for m, item in zip(members, items, strict=True) for v in m.split(item)
            ],
            lambda values: tuple(member.join(values) for member in members),
        )

    def _by_space(self, provenance: Provenance) -> dict[ir.Space, dict[str, ir.Value]]:
        groups: dict[ir.Space, dict[str, ir.Value]] = {}
        for root in sorted(provenance.roots):
            array = self._array_of(root)
            groups.setdefault(ir.pointer_type(array).space, {})[root] = array
        return groups

    def of_pointer(self, provenance: Provenance) -> Scalarised:
        """A pointer into several kinds of memory goes as a tag, and a pointer for each kind."""
        groups = self._by_space(provenance)
        per_space = [self._in_one_space([*group.values()], provenance) for group in groups.values()]
        if len(per_space) < 2:
            return per_space[0] if per_space else Scalarised([], lambda _: [], lambda _: NULL)
        b, spaces = self._builder, list(groups)

        def split(given: Pointer | Mixed) -> list[ir.Value | None]:
            mixed = given if isinstance(given, Mixed) else Mixed(ir.const(ir.I32, 0), (given,))
            tag: ir.Value = ir.const(ir.I32, 0)
            values: list[Sequence[ir.Value | None]] = [[None] * len(c.types) for c in per_space]
            for k, option in enumerate(mixed.options):
                own = spaces.index(ir.pointer_type(option.base).space) if option.base else 0
                tag = b.apply("select", b.apply("eq", mixed.tag, k), ir.const(ir.I32, own), tag)
                values[own] = per_space[own].split(option)
            return [tag, *(value for group in values for value in group)]

        return Scalarised(
            [ir.I32, *(each for each_space in per_space for each in each_space.types)],
            split,
            lambda values: Mixed(
                next(values), tuple(each_space.join(values) for each_space in per_space)
            ),
        )

    def _in_one_space(self, bases: Sequence[ir.Value], provenance: Provenance) -> Scalarised:
        """A pointer goes as its offset, whether it is null, and its array if that can vary."""
        b, common = self._builder, ir.pointer_type(bases[0])
        unit = math.gcd(provenance.step, common.element.size)
        scalar = max(map(index_type, bases), key=lambda each: each.bits)
        varies = len(bases) > 1
        may_be_null = provenance.may_be_null or not provenance.roots.isdisjoint(self._optional)

        def split(pointer: Pointer) -> list[ir.Value | None]:
            if pointer.base is None:
                return [None, pointer.is_null, *[None] * varies]
            array = [b.apply("reinterpret", pointer.base, result=common)] if varies else []
            return [self._memory.count(pointer, unit, scalar), pointer.is_null, *array]

        def join(values: Iterator[ir.Value]) -> Pointer:
            offset, is_null = next(values), next(values)
            base = next(values) if varies else bases[0]
            return Pointer(base, is_null=is_null if may_be_null else ir.FALSE).moved(offset, unit)

        return Scalarised([scalar, ir.BOOL, *[common] * varies], split, join)

    def to_bits(self, pointer: Pointer | Mixed, provenance: Provenance) -> ir.Value:
        """A pointer as it lies in memory."""
        b = self._builder
        if isinstance(pointer, Mixed):
            bits, *others = (self.to_bits(option, provenance) for option in pointer.options)
            for k, other in enumerate(others, 1):
                bits = b.apply("select", b.apply("eq", pointer.tag, k), other, bits)
            return bits
        if pointer.base is None:
            return ir.const(ir.I64, 0)
        group = self._by_space(provenance)[ir.pointer_type(pointer.base).space]
        first, *rest = [root for root, array in group.items() if array is pointer.base] or group
        bits = self._start_bits(first, group[first])
        for root in rest:
            addresses = (b.apply("address_bits", each) for each in (pointer.base, group[root]))
            start = self._start_bits(root, group[root])
            bits = b.apply("select", b.apply("eq", *addresses), start, bits)
        bits = b.apply("add", bits, self._memory.count(pointer, 1, ir.I64))
        return b.apply("select", pointer.is_null, 0, bits)

    def _start_bits(self, root: str, array: ir.Value) -> ir.Value:
        if self._addresses and isinstance(array, ir.Temp):
            return self._addresses.of(array)
        return ir.const(ir.I64, self._numbering.bits(root))

    def from_bits(self, bits: ir.Value, provenance: Provenance) -> Pointer | Mixed:
        """The inverse of `to_bits`."""
        b, groups = self._builder, self._by_space(provenance)
        is_null = b.apply("eq", bits, 0)
        number = b.apply("shr", b.apply("add", bits, 1 << _OFFSET_BITS - 1), _OFFSET_BITS)
        offset = b.apply("sub", bits, b.apply("shl", number, _OFFSET_BITS))
        numbers = {root: self._numbering.number(root) for root in sorted(provenance.roots)}
        in_global = groups.get(ir.Space.GLOBAL, {})
        if self._addresses and (
            real := [r for r, a in in_global.items() if isinstance(a, ir.Temp)]
        ):
            root = UNKNOWN if UNKNOWN in real else real[0]
            groups[ir.Space.GLOBAL] = {
                r: a for r, a in in_global.items() if r == root or r not in real
            }
            from_start = b.apply("sub", bits, self._start_bits(root, in_global[root]))
            is_real = ir.TRUE if len(real) == len(numbers) else b.apply("eq", number, 0)
            offset, numbers[root] = b.apply("select", is_real, from_start, offset), 0
        if not provenance.span.stride:
            offset = ir.const(ir.I64, provenance.span.first)
        tag: ir.Value = ir.const(ir.I32, 0)
        options = []
        for k, group in enumerate(groups.values()):
            base = next(iter(group.values()))
            common = ir.pointer_type(base)
            for root, array in group.items():
                is_this = b.apply("eq", number, numbers[root])
                tag = b.apply("select", is_this, k, tag) if k else tag
                if array is not base:
                    array = b.apply("reinterpret", array, result=common)
                    base = b.apply("select", is_this, array, base)
            unit = math.gcd(provenance.step, common.element.size)
            options.append(
                Pointer(base, is_null=is_null).moved(b.apply("quot", offset, unit), unit)
            )
        if len(options) > 1:
            return Mixed(tag, tuple(options))
        return options[0] if options else Pointer(None, is_null=is_null)
