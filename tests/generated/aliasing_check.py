"""Runs one generated kernel of shared arrays on devices, and its text in CPython with NumPy.

It may be refused, or fail because operands overlap. It may never give another answer.
"""

import runpy
import tempfile
import warnings
from pathlib import Path

import numpy as np

import gpubuild as gb

_EXCUSES = "overlaps it", "may have been written"


def outcome(program, devices):
    """ "agrees", "is refused", or else how a device differs from NumPy."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        (path := Path(folder, "kernel.py")).write_text(program.text())
        kernel = runpy.run_path(str(path), run_name="aliasing_kernel")["kernel"]
        (path := Path(folder, "oracle.py")).write_text(
            program.text().replace("gb.global_idx.x", "0")
        )
        oracle = runpy.run_path(str(path), run_name="oracle")["kernel"].definition
        launch = kernel[1, 1] if "global_idx" in program.opening else kernel
        for n, steps in ((5, 3), (4, 0), (40, 1), (3, 2)):
            cube = np.random.default_rng(program.seed).integers(0, 9, (3, n, n))
            arrays = cube, np.zeros((3, 4, n), np.int64)
            oracle(*(wanted := [array.copy() for array in arrays]), steps)
            for device in devices:
                found = [device.to_device(array.copy()) for array in arrays]
                try:
                    launch(*found, steps)
                    results = [array.to_numpy() for array in found]
                except gb.CompileError as error:
                    assert "bug" not in str(error), error
                    return "is refused"
                except gb.KernelError as error:
                    assert any(excuse in str(error) for excuse in _EXCUSES), error
                    return "is refused"
                if not all(map(np.array_equal, results, wanted)):
                    return f"difference on {device} at {n} and {steps}"
    return "agrees"


def disagreements(programs, devices, versions=None):
    outcomes = (outcome(program, devices) for program in programs)
    return ["" if found in ("agrees", "is refused") else found for found in outcomes]
