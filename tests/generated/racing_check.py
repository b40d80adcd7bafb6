"""Runs one generated racing loop on devices, and in order in CPython, on several inputs."""

import runpy
import tempfile
import warnings
from pathlib import Path

import numpy as np

import gpubuild as gb

_INPUTS = 8
_LENGTH = 1000


def _arguments(rng, number):
    n = int(rng.choice([0, 1, 2, 5])) if number == 0 else int(rng.choice([33, 64, 70]))
    x = rng.integers(-9, 10, _LENGTH).astype(np.float32)
    if number % 3 == 2:
        x[rng.integers(0, n + 1, 3)] = np.nan
    offsets = np.cumsum(rng.integers(0, 4, _LENGTH))
    if number % 4 == 3:
        offsets[rng.integers(0, n + 1)] //= 2
    shuffled = np.r_[rng.permutation(n + 9), np.arange(n + 9, _LENGTH)] % (_LENGTH - 9)
    if number % 2:
        shuffled[rng.integers(0, n + 1, 2)] = rng.integers(0, 9)
    integers = {
        "a": rng.integers(-9, 10, _LENGTH),
        "b": rng.integers(-9, 10, _LENGTH),
        "g": rng.integers(-9, 10, (180, 9)),
        "p": shuffled,
        "q": rng.integers(0, rng.choice([3, 8, 500]), _LENGTH),
        "offsets": offsets,
    }
    return {
        **{name: array.astype(np.int32) for name, array in integers.items()},
        "x": x,
        "f": rng.choice([-3, 1, 2, np.nan], _LENGTH, p=[0.3, 0.3, 0.3, 0.1]).astype(np.float32),
        "seen": rng.random(_LENGTH) < 0.5,
        "n": n,
        "m": int(rng.choice([0, 1, 2, 3, 4, 7])),
        "k": int(rng.choice([0, 1, 1, 2, 3, 7, -1, -3, n])),
    }


def _run(function, given, place, number):
    """The result and the arrays afterwards. In the last inputs, `b` is `a` or overlaps it."""
    arrays = {k: place(v.copy()) for k, v in given.items() if isinstance(v, np.ndarray)}
    passed = given | arrays
    if number >= _INPUTS - 2:
        passed["b"] = passed["a"][_INPUTS - 1 - number :]
    result = function(**passed)
    return {"the result": np.array(result, float), **arrays}


def disagreement(program, devices):
    """How the first device that differs from CPython does so, or an empty string."""
    rng = np.random.default_rng(program.seed)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, "racing_kernel.py")
        path.write_text(program.text())
        kernel = runpy.run_path(str(path), run_name=path.stem)["kernel"]
        for number in range(_INPUTS):
            given = _arguments(rng, number)
            try:
                wanted = _run(kernel.function, given, np.asarray, number)
            except IndexError:
                wanted = None
            for device in devices if wanted or program.checked else ():
                where = f"on {device}, input {number} ({[given[name] for name in 'nmk']})"
                try:
                    found = _run(kernel, given, device.to_device, number)
                except gb.KernelError as error:
                    if wanted:
                        return f"failure {where}: {error}"
                    continue
                if not wanted:
                    return f"no failure {where}"
                for name, array in found.items():
                    values = array if isinstance(array, np.ndarray) else array.to_numpy()
                    if not np.array_equal(values, wanted[name], equal_nan=True):
                        return f"difference {where}, in {name}"
    return ""


def disagreements(programs, devices, versions=None):
    return [disagreement(program, devices) for program in programs]
