"""Runs one generated Python kernel on devices and in the model."""

import importlib.util
import tempfile
import warnings
from pathlib import Path

import numpy as np

import gpubuild as gb

from . import python_model
from .inputs import first_difference, values_of
from .python_programs import SLOTS, STORED

BLOCKS = 2


def _imported(text, folder):
    path = Path(folder, "generated_kernel.py")
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    exec(compile(text, path, "exec"), vars(module))
    return module


def _arguments(program, row):
    rng, count = np.random.default_rng(program.seed), BLOCKS * program.threads
    rows = np.zeros(count + 1, row)
    for kind in STORED:
        rows[kind] = values_of(kind, count + 1, rng)
    return {
        "rows": rows[1:],
        "ints": np.zeros((count, SLOTS), np.int64),
        "reals": np.zeros((count, SLOTS)),
        "data": values_of("i32", 2 * count + 9, rng),
        "own": values_of("i16", 4 * count, rng).reshape(count, 4),
        "totals": np.zeros(3, np.uint32),
        "given": rows[0],
    }


def disagreement(program, devices):
    """How the first device that differs from the model does so, or an empty string."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        module = _imported(program.text(), folder)
        wanted = _arguments(program, gb.dtype(module.Row))
        python_model.run(program, wanted, BLOCKS)
        given = wanted.pop("given")
        for device in devices:
            start = _arguments(program, gb.dtype(module.Row))
            arrays = {name: device.to_device(start[name]) for name in wanted}
            module.kernel[BLOCKS, program.threads](**arrays, given=given)
            found = {name: array.to_numpy() for name, array in arrays.items()}
            if difference := first_difference(found, wanted):
                return f"on {device}, {difference}"
    return ""


def disagreements(programs, devices):
    return [disagreement(program, devices) for program in programs]
