"""Runs one generated Python kernel on devices and in the model."""

import collections
import functools
import importlib.util
import re
import tempfile
import warnings
from pathlib import Path

import numpy as np

import gpubuild as gb
from nvvm.building import translate

from . import inputs, python_model
from .python_expressions import STORED
from .python_programs import ATOMICS, SLOTS
from .running import outcomes

_MAX_STEPS = 19
ENDINGS = collections.Counter()
"""How many launches have ended in a result, in a failure, and in a refusal to build."""


def _imported(text, folder):
    path = Path(folder, "generated_kernel.py")
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    exec(compile(text, path, "exec"), vars(module))
    return module


def _arguments(program, row):
    rng, (width, height) = np.random.default_rng(program.seed), program.extents
    count = width * height

    def values_of(kind, count, rng):
        if "small inputs" not in program.uses:
            return inputs.values_of(kind, count, rng)
        return rng.integers(-9, 40, count).astype(python_model.DTYPES[kind])

    rows = np.zeros(count + 1, row)
    for kind in STORED:
        rows[kind] = values_of(kind, count + 1, rng)
    everything = {
        "rows": rows[1:],
        **{f"column_{kind}": rows[kind][1:].copy() for kind in STORED},
        "ints": np.zeros((SLOTS + 4, count), np.int64),
        "words": np.zeros((SLOTS, count), np.int32),
        "reals": np.zeros((SLOTS, count)),
        "data": values_of("i32", (_MAX_STEPS + 2) * max(width, height) + 2 * count + 40, rng),
        "own": values_of("i16", 4 * count, rng).reshape(count, 4),
        "totals": values_of("u32", 3 * len(ATOMICS), rng).reshape(-1, 3),
        "given": rows[0],
        "count": max(count - int(rng.choice([0, 1, 3])), 1),
        "steps": int(rng.choice([0, 3, 8, 16, _MAX_STEPS])),
        "width": width,
        "height": height,
    }
    return {name: everything[name] for name in program.parameters()}


def disagreement(program, devices, versions=None):
    """How the first device that differs from the model does so, or an empty string."""
    try:
        return _disagreement(program, devices, versions)
    except gb.CompileError as error:
        # An unguarded index may turn out a constant, which the build refuses wherever it stands.
        errors = re.findall(r" error: (.*)", str(error))
        if "faults" in program.uses and errors and all("is out of bounds" in e for e in errors):
            ENDINGS["refusal"] += 1
            return ""
        raise


def _disagreement(program, devices, versions):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        module = _imported(program.text(), folder)
        given, wanted = (_arguments(program, gb.dtype(module.Row)) for _ in range(2))
        faults = python_model.run(program, wanted)
        allowed = set(faults)
        if python_model.overflows and "overflow" in program.uses:
            allowed |= {"overflow", "does not fit in i32"}
        shape = None if program.is_forall else (program.grid, program.block)
        kernel, its_ir = module.kernel, functools.partial(translate, module.kernel, checked=True)
        for where, found in outcomes(kernel, its_ir, shape, given, devices, versions, True):
            is_failure = isinstance(found, gb.KernelError)
            ENDINGS["failure" if is_failure else "result"] += 1
            if is_failure:
                if not any(fault in str(found) for fault in allowed):
                    return f"{where}, it fails with {found}, and not with one of {allowed}"
            elif faults:
                return f"{where}, it does not fail with one of {faults}"
            elif difference := inputs.first_difference(found, wanted):
                return f"{where}, {difference}"
    return ""


def disagreements(programs, devices, versions=None):
    return [disagreement(program, devices, versions) for program in programs]
