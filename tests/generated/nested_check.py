"""Runs one generated nest of loops on devices, and in order in CPython, at several shapes."""

import runpy
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

from gpubuild import _forall, ir
from gpubuild.plugin import Target
from gpubuild.testing.emulation import emulate

_SHAPES = {
    "rows": [(0, 5), (3, 0), (37, 12), (9, 64), (5, 101), (3, 1024), (2, 1501), (1, 17_000)],
    "columns": [(3, 0), (0, 40), (5, 9), (33, 40), (3, 2100), (1, 5000)],
    "line": [(1, 0), (1, 3), (1, 700), (1, 4099), (1, 17_000)],
    "ragged": [(0, 1), (300, 3), (40, 40)],
    "product": [(3, 5), (40, 0), (36, 24), (70, 19)],
    "flat": [(0, 0), (3, 5), (16, 16), (72, 72), (13, 100), (65, 33)],
    "boxes": [(2, 0, 3, 3), (2, 3, 4, 8), (3, 13, 5, 7), (2, 16, 12, 20), (40, 2, 3, 33)],
}
_DTYPES = {"f16": np.float16, "f32": np.float32, "f64": np.float64, "i32": np.int32}


def _arguments(rng, program, *extents):
    n, m = max(extents[:-1]), extents[-1]
    lengths = rng.integers(0, 2 * m + 1, n)
    lengths[1:2] = 700
    starts = np.r_[0, lengths.cumsum()].astype(np.int32)
    if program.kind == "ragged":
        m = int(starts[-1])
    shapes = {"columns": (m, n), "ragged": (1, m), "flat": (max(n, m),) * 2}
    shapes["product"] = shapes["flat"]
    shape = shapes.get(program.kind, (n, m))
    sizes = {"x": shape, "y": shape, "w": max(n, m, 3), "out": n}
    if program.kind == "boxes":
        padding = m == 33  # Then the rows of `y` are longer than the loops.
        sizes |= {"x": extents, "y": [extents[k] + padding for k in program.order]}
    dtype = _DTYPES[program.scalar]
    arrays = {name: rng.integers(-4, 5, size).astype(dtype) for name, size in sizes.items()}
    return arrays | {"starts": starts}, {"n": n, "m": m}


def gpu_for(program):
    """One of the kinds of GPU whose strategies a CPU is given."""
    if program.round % 3 == 1:
        return Target()
    newest = {name for name in ir.OPTIONAL_OPERATIONS if "wgmma" in name or "16x8" in name}
    offered = ir.OPTIONAL_OPERATIONS - newest if program.round % 2 else ir.OPTIONAL_OPERATIONS
    return Target(blocks_may_wait=True, optional_operations=offered)


def disagreement(program, devices):
    """How the first device that differs from CPython does so, or an empty string.

    For most seeds a CPU is given a GPU's strategies.
    """
    rng, lower = np.random.default_rng(program.seed), _forall.lower

    def lower_as_for_gpu(kernel, target):
        if target.is_gpu or program.round % 3 == 2:
            return lower(kernel, target)
        lowered = lower(kernel, gpu_for(program))
        return replace(lowered, stages=tuple(map(emulate, lowered.stages)))

    with (
        tempfile.TemporaryDirectory() as folder,
        warnings.catch_warnings(action="ignore"),
        mock.patch.object(_forall, "lower", lower_as_for_gpu),
    ):
        (path := Path(folder, "nested_kernel.py")).write_text(program.text())
        kernel = runpy.run_path(str(path), run_name=path.stem)[f"kernel{program.seed}"]
        is_long = program.kind == "product" and program.seed % 5 == 0  # CPython takes seconds.
        for shape in _SHAPES[program.kind] + [(35, 1030)] * is_long:
            arrays, sizes = _arguments(rng, program, *shape)
            wanted = {name: array.copy() for name, array in arrays.items()}
            total = kernel.function(**wanted, **sizes)
            for device in devices:
                found = {name: device.to_device(array.copy()) for name, array in arrays.items()}
                if kernel(**found, **sizes) != total:
                    return f"difference on {device} at {shape}, in the result"
                for name, array in found.items():
                    if not np.array_equal(array.to_numpy(), wanted[name]):
                        return f"difference on {device} at {shape}, in {name}"
    return ""


def disagreements(programs, devices, versions=None):
    return [disagreement(program, devices) for program in programs]
