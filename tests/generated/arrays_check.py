"""Runs one generated kernel of whole arrays on devices, and its text in CPython with NumPy.

NumPy is given widened copies of the narrow arrays, which are rounded again after each store.
"""

import runpy
import tempfile
import typing
import warnings
from pathlib import Path

import numpy as np

import gpubuild as gb

_SIZES = 3, 6, 37


def _columns(array):
    """The arrays of numbers in one that may be structured."""
    if not array.dtype.names:
        return [array]
    return [column for name in array.dtype.names for column in _columns(array[name])]


def _widened(dtype):
    if dtype.names:
        return np.dtype(
            [(name, _widened(dtype[name].base), dtype[name].shape) for name in dtype.names]
        )
    return dtype if dtype.itemsize >= 4 else np.dtype("i4" if dtype.kind in "iub" else "f4")


def _arguments(rng, hints, n):
    arrays = {}
    for name in "abchtyzs":
        dtype = np.dtype(typing.get_args(hints[name])[0])
        shape = (2, n, 1, n, 2) if name == "h" else n if dtype.names else (n, n)
        arrays[name] = np.zeros(shape, dtype)
        for column in _columns(arrays[name]):
            real, imag = rng.integers(-3 * (column.dtype.kind != "u"), 4, (2, *column.shape))
            column[...] = real + 1j * imag if column.dtype.kind == "c" else real
    return arrays


def _load(folder, name, text, seed, **names):
    (path := Path(folder, f"{name}.py")).write_text(text)
    return runpy.run_path(str(path), names, run_name=name)[f"kernel{seed}"]


def disagreement(program, devices, sizes=_SIZES):
    """How the first device that differs from NumPy does so, or an empty string."""
    rng, pairs = np.random.default_rng(program.seed), []

    def settle():
        for narrow, wide in pairs:
            is_saturated = narrow.dtype == gb.f8e4m3
            wide[...] = (np.clip(wide, -448, 448) if is_saturated else wide).astype(narrow.dtype)

    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        kernel = _load(folder, "arrays_kernel", program.text(), program.seed)
        oracle = _load(folder, "oracle", program.text("; settle()"), program.seed, settle=settle)
        for n in sizes:
            arrays = _arguments(rng, kernel.definition.__annotations__, n)
            wanted = {name: array.astype(_widened(array.dtype)) for name, array in arrays.items()}
            pairs[:] = [
                pair
                for name in "ys"
                for pair in zip(_columns(arrays[name]), _columns(wanted[name]), strict=True)
            ]
            total = oracle.definition(**wanted, n=n)
            for device in devices:
                found = {name: device.to_device(array.copy()) for name, array in arrays.items()}
                if kernel(**found, n=n) != total:
                    return f"difference on {device} at {n}, in the result"
                for name, array in found.items():
                    columns = _columns(array.to_numpy().astype(wanted[name].dtype))
                    for one, other in zip(columns, _columns(wanted[name]), strict=True):
                        if not np.array_equal(one, other, equal_nan=True):
                            return f"difference on {device} at {n}, in {name}"
    return ""


def disagreements(programs, devices, versions=None):
    return [disagreement(program, devices) for program in programs]
