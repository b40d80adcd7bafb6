"""Tells whether floats differ from those of a build only as another machine's rounding makes them.

A table is too large to keep in a manifest, so a build keeps a sketch: sums of its chunks under
fixed pseudo-random weights. Up to `_CHUNKS` floats, each is a chunk of its own.
"""

from __future__ import annotations

import base64
from dataclasses import dataclass
from typing import Any

import numpy as np

_CHUNKS = 256
_TOLERANCES = {2: 2e-3, 4: 2e-6, 8: 1e-13}
"""The relative difference that rounding explains, by a float's bytes."""


@dataclass(frozen=True)
class Floats:
    """Some floats of one captured value."""

    values: np.ndarray[Any, Any]
    are_related: bool = True
    """Whether they share a scale, so that one near zero may carry the error of the largest."""

    def sketch(self) -> list[Any]:
        """JSON for `are_near`."""
        sums = self._chunks()[0].astype("<f8").tobytes()
        return [base64.b64encode(sums).decode(), self._tolerance(), self._are_whole()]

    def are_near(self, sketch: list[Any]) -> bool:
        text, tolerance, were_whole = sketch
        sums, scales = self._chunks()
        allowed = min(tolerance, self._tolerance()) * scales
        if self.are_related:
            allowed += 2 * np.finfo(self.values.dtype).eps * scales.max()
        if were_whole and self._are_whole():
            allowed = _TOLERANCES[8] * scales
        return bool((abs(sums - np.frombuffer(base64.b64decode(text), "<f8")) <= allowed).all())

    def _tolerance(self) -> float:
        """An f64 that fits an f32 was probably computed as one."""
        with np.errstate(over="ignore"):
            fits = np.array_equal(self.values, self.values.astype(np.float32), equal_nan=True)
        return _TOLERANCES[min(self.values.itemsize, 4 if fits else 8)]

    def _are_whole(self) -> bool:
        values = self.values[np.isfinite(self.values)]
        exact = 2.0 ** min(np.finfo(values.dtype).nmant, 23)
        return bool(((values == np.trunc(values)) & (abs(values) < exact)).all())

    def _chunks(self) -> np.ndarray[Any, Any]:
        """Each chunk's weighted mean, and what an error of one part in one would change it by."""
        chunks = np.array_split(self.values.ravel(), min(self.values.size, _CHUNKS))
        weights, rows = _weights(len(chunks[0])), []
        for chunk in chunks:
            finite = np.where(np.isfinite(chunk), chunk, 0).astype(np.float64)
            total = (finite * weights[: len(chunk)]).sum()
            rows.append((total, abs(finite).max() / len(weights) ** 0.5))
        return np.array(rows).T


def _weights(count: int) -> np.ndarray[Any, Any]:
    """Numbers of either sign, from a half to the whole of `1 / count`, alike on every machine."""
    bits = np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(48)
    fractions = bits / 65536 - 0.5
    weights: np.ndarray[Any, Any] = (fractions + np.copysign(0.5, fractions)) / count
    return weights
