"""Gives the views of a launch to a `strided` overload as they lie, each with its layout."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from .._device.array import INDEX_LIMIT
from .._device.device import Device
from .._device.operands import Operand, c_strides
from .._format.layouts import Layout, layout_of
from .._format.manifest import Overload

_REMEMBERED = 256


def _layout(overload: Overload, k: int, array: Operand, is_packed: bool = False) -> Layout | None:
    strides = (not is_packed and array.strides) or c_strides(array.shape, array.itemsize)
    group = overload.parameters[k].passing.shape
    return layout_of(array.shape, strides, array.itemsize, group, overload.index)


def usable_in_place(
    overload: Overload, operands: Sequence[Operand | None], device: Device
) -> frozenset[int]:
    """The positions of the arrays that are not contiguous, and that need no packing."""
    views = {k: o for k, o in enumerate(operands) if o is not None and o.strides is not None}
    packed = [
        view
        for k, view in views.items()
        if (view.device is None and not device._processor.uses_host_memory)
        or view.address % overload.parameters[k].alignment
        or not overload.parameters[k].takes_rank(len(view.shape))
        or _layout(overload, k, view) is None
    ]
    return frozenset(k for k, view in views.items() if not any(map(view.same_view, packed)))


class Views:
    """The layouts of one launch's arrays. Those that are not `kept` in place get packed."""

    def __init__(
        self, overload: Overload, operands: Sequence[Operand | None], kept: Collection[int]
    ) -> None:
        self.kept, parameters = kept, overload.parameters
        self.arrays = {k: operand for k, operand in enumerate(operands) if operand is not None}
        layouts = {k: _layout(overload, k, a, k not in kept) for k, a in self.arrays.items()}
        self.layouts = {k: layout for k, layout in layouts.items() if layout}
        self.pairs = [
            (j, k)
            for j, k in itertools.combinations(self.arrays, 2)
            if parameters[j].written or parameters[k].written
        ]

    def overlaps_among(self, arrays: Mapping[int, Operand]) -> dict[int, int]:
        """The field `overlaps` of each array's layout."""
        found = dict.fromkeys(arrays, 0)
        for j, k in self.pairs:
            if not arrays[j].same_view(arrays[k]) and arrays[j].overlaps(arrays[k]):
                found[j], found[k] = 1 + k, 1 + j
        return found

    def slots(self) -> list[list[int]]:
        """Those of each array's layout."""
        overlaps = self.overlaps_among(self.arrays)
        return [[overlaps[k], *self.layouts[k].values] for k in self.arrays]


class RepeatedViews:
    """For the fast path: the slots of arrays that are like one launch's but for their layouts.

    `units` has the bytes in which each array's library counts its strides.
    """

    def __init__(self, overload: Overload, first: Views, units: Mapping[int, int]) -> None:
        self._overload, self._units = overload, [units[k] for k in first.arrays]
        self._dtypes = {k: array.dtype for k, array in first.arrays.items()}
        self._known: dict[Any, tuple[Views, dict[Any, dict[int, int]]] | None] = {}

    def slots(self, forms: tuple[Any, ...], *addresses: int) -> dict[int, tuple[int, ...]] | None:
        """For each array, given its shape and strides: its address, its span and its layout."""
        if forms not in self._known:
            if len(self._known) >= _REMEMBERED:
                self._known.clear()
            views = self._views(forms, addresses)
            self._known[forms] = (views, {}) if views else None
        if not (found := self._known.get(forms)):
            return None
        views, by_distances = found
        slots = {
            k: (address - lead, span, 0, *values)
            for address, (k, (lead, span, values)) in zip(
                addresses, views.layouts.items(), strict=True
            )
        }
        distances = tuple(
            (j, k, distance)
            for j, k in views.pairs
            if -slots[k][1] < (distance := slots[k][0] - slots[j][0]) < slots[j][1]
        )
        if not distances:
            return slots
        if (overlaps := by_distances.get(distances)) is None:
            if len(by_distances) >= _REMEMBERED:
                by_distances.clear()
            moved = zip(views.arrays.items(), addresses, strict=True)
            arrays = {k: dataclasses.replace(array, address=at) for (k, array), at in moved}
            overlaps = by_distances[distances] = views.overlaps_among(arrays)
        return {k: (*own[:2], overlaps[k], *own[3:]) for k, own in slots.items()}

    def _views(self, forms: tuple[Any, ...], addresses: Sequence[int]) -> Views | None:
        """None if the general path has to pack or refuse an array, or has a faster overload."""
        parameters = self._overload.parameters
        operands: list[Operand | None] = [None] * len(parameters)
        for (k, dtype), (shape, strides), unit, address in zip(
            self._dtypes.items(), forms, self._units, addresses, strict=True
        ):
            in_bytes = strides and tuple(unit * stride for stride in strides)
            operands[k] = array = Operand(address, shape, in_bytes, dtype, None, None)
            is_refused = parameters[k].written and array.overlaps_itself()
            if is_refused or not 0 < math.prod(shape) < INDEX_LIMIT:
                return None
        views = Views(self._overload, operands, self._dtypes)
        is_needed = any(array.strides for array in views.arrays.values())
        return views if is_needed and len(views.layouts) == len(views.arrays) else None
