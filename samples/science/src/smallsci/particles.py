"""Lennard-Jones forces in a periodic cube, with cell lists, in reduced units."""

from typing import Any

import numpy as np

import gpubuild as gb


def _cell_of(point: Any, box: float, cells: int) -> Any:
    return np.minimum((point * (cells / box)).astype(np.int32), cells - 1)


@gb.kernel(shapes="(n,3),(c,c,c)->(n),(n,3)")
def _sort_into_cells(
    positions: gb.Array2D[float],
    box: float,
    ends: gb.Array3D[int],
    order: gb.Array[int],
    ordered: gb.Array2D[float],
) -> None:
    """A counting sort. The particles of a cell end where `ends` says, and the next cell's start."""
    for i in gb.forall(len(positions)):
        x, y, z = _cell_of(positions[i], box, len(ends))
        ends[x, y, z] += 1
    counts, total = ends.ravel(), 0
    for cell in gb.forall(len(counts)):
        counts[cell], total = total, total + counts[cell]
    for i in gb.forall(len(positions), independent=True):
        x, y, z = _cell_of(positions[i], box, len(ends))
        slot = gb.atomic_add(ends, (x, y, z), 1)
        order[slot], ordered[slot] = i, positions[i]


@gb.kernel(shapes="(n,3),(n),(c,c,c)->(n,3)")
def _forces(
    ordered: gb.Array2D[float],
    order: gb.Array[int],
    ends: gb.Array3D[int],
    box: float,
    cutoff: float,
    forces: gb.Array2D[float],
) -> float:
    cells, energy = len(ends), 0.0
    for i in gb.forall(len(ordered)):
        centre, force = _cell_of(ordered[i], box, cells), np.zeros(3)
        for step in np.ndindex(3, 3, 3):
            near = centre + step - 1
            x, y, z = near % cells
            cell = (x * cells + y) * cells + z
            image = ordered[i] - box * (near // cells)
            for j in range(ends.ravel()[cell - 1] if cell else 0, ends[x, y, z]):
                d = image - ordered[j]
                r2 = d @ d
                if r2 < cutoff**2 and j != i:
                    inverse = 1 / r2
                    s6 = inverse**3
                    force += 24 * s6 * (2 * s6 - 1) * inverse * d
                    energy += 2 * s6 * (s6 - 1)
        forces[order[i]] = force
    return energy


def lennard_jones(positions: Any, box: float, cutoff: float = 2.5) -> tuple[Any, float]:
    """The force on each particle, and the potential energy."""
    cells = int(box // cutoff)
    if cells < 3:
        raise ValueError("the box must be at least three times the cutoff")
    ends = np.zeros((cells, cells, cells), np.int32)
    order, ordered = _sort_into_cells(positions - box * np.floor(positions / box), box, ends)
    forces, energy = _forces(ordered, order, ends, box, cutoff)
    return forces, energy
