"""Gives a kernel contiguous arrays on its device, and writes back what it changed."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Collection, Sequence

import numpy as np

from .._device.array import allocate, copy_elements, packed
from .._device.operands import Operand
from .._device.streams import Stream
from .._errors import ArgumentError
from .._format.manifest import Parameter

_ALIGNMENT = 64


class Placement:
    """The arrays that a kernel sees in place of a launch's arguments."""

    def __init__(
        self,
        name: str,
        parameters: Sequence[Parameter],
        operands: Sequence[Operand | None],
        stream: Stream,
        kept: Collection[int] = (),
    ) -> None:
        """The arrays at the positions `kept` stay as they are, whatever their strides."""
        self.operands = list(operands)
        self._stream = stream
        self._copied_back: list[tuple[Operand, Operand]] = []
        uses_host = stream.device._processor.uses_host_memory
        arrays = {k: operand for k, operand in enumerate(operands) if operand is not None}
        irregular = {k for k in arrays if k not in kept and _is_irregular(parameters[k], arrays[k])}
        uploaded = [k for k, o in arrays.items() if o.device is None and not uses_host]
        if not irregular and not uploaded:
            return

        for first, second in itertools.combinations(arrays, 2):
            a, b = arrays[first], arrays[second]
            if a.same_view(b):
                if first in irregular or second in irregular:
                    irregular |= {first, second}
            elif (
                (first in irregular or second in irregular)
                and (parameters[first].written or parameters[second].written)
                and a.overlaps(b)
            ):
                raise ArgumentError(
                    f"{name}: arguments {parameters[first].name!r} and {parameters[second].name!r} "
                    "overlap, one is written, and they are not both contiguous; pass a copy"
                )

        for k in sorted(irregular):
            twins = (
                self.operands[j] for j in irregular if j < k and arrays[j].same_view(arrays[k])
            )
            self.operands[k] = next(twins, None) or packed(arrays[k], stream)._operand
        self._upload({k: arrays[k] for k in uploaded if k not in irregular})
        for k, original in arrays.items():
            copy = self.operands[k]
            if copy is None or copy is original or not parameters[k].written:
                continue
            if not any(original.same_view(done) for done, _ in self._copied_back):
                self._copied_back.append((original, copy))

    def _upload(self, arrays: dict[int, Operand]) -> None:
        """Copy contiguous host arrays in, keeping those that overlap in one piece."""
        pieces: list[list[int]] = []
        end = 0
        for k in sorted(arrays, key=lambda k: arrays[k].address):
            if not pieces or arrays[k].address >= end:
                pieces.append([])
            pieces[-1].append(k)
            end = max(end, arrays[k].address + arrays[k].nbytes)
        for piece in pieces:
            start = arrays[piece[0]].address
            size = max(arrays[k].address + arrays[k].nbytes for k in piece) - start
            # Each keeps its alignment. An array by itself gets the allocation's, which is faster.
            lead = start % _ALIGNMENT if any(arrays[k].address != start for k in piece) else 0
            device = self._stream.device
            copy = allocate(device, (lead + size,), np.dtype(np.uint8), self._stream)[
                lead:
            ]._operand
            if size:
                owners = [arrays[k].owner for k in piece]
                whole = Operand(start, (size,), None, copy.dtype, None, owners).outline()
                copy_elements(copy, Operand.of_host(whole), self._stream)
            for k in piece:
                address = copy.address + arrays[k].address - start
                self.operands[k] = dataclasses.replace(
                    copy, address=address, shape=arrays[k].shape, dtype=arrays[k].dtype
                )

    def write_back(self) -> None:
        """Copy the written arrays to where they came from. Host arrays are then ready."""
        for original, copy in self._copied_back:
            copy_elements(original, copy, self._stream)


def _is_irregular(parameter: Parameter, operand: Operand) -> bool:
    """Whether an array has to be packed, wherever it is."""
    if parameter.in_place and operand.strides is not None:
        return False
    alignment = max(parameter.alignment, parameter.type.alignment)
    return operand.strides is not None or operand.address % alignment != 0
