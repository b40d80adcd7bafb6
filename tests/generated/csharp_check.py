"""Runs generated C# kernels on devices and under .NET, from Debug and Release assemblies."""

import tempfile
from pathlib import Path

import numpy as np

from msil import dotnet

from .csharp_programs import HEADER, SCALARS, SLOTS
from .inputs import first_difference, values_of

THREADS = 48


def _arguments(program):
    rng = np.random.default_rng(program.seed)
    columns = {field: values_of(field, THREADS, rng) for field in SCALARS.values()}
    rows = np.zeros(THREADS, np.dtype([(f, c.dtype) for f, c in columns.items()], align=True))
    for field, column in columns.items():
        rows[field] = column
    return {
        "rows": rows,
        "ints": np.zeros((THREADS, SLOTS), np.int64),
        "reals": np.zeros((THREADS, SLOTS)),
        "own": values_of("i16", 4 * THREADS, rng).reshape(THREADS, 4),
    }


def disagreements(programs, devices):
    """For each program, how the first device that differs from .NET does so, or an empty string."""
    problems = [""] * len(programs)
    for configuration in dotnet.CONFIGURATIONS:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "Generated.cs")
            source.write_text(HEADER + "".join(program.text() for program in programs))
            dll = dotnet.assembly("Generated", [source], configuration, [dotnet.declarations()])
        calls = [(program.name, "All", [], [*_arguments(program).values()]) for program in programs]
        kernels = dotnet.Kernels(dll)
        for k, (program, answer) in enumerate(
            zip(programs, dotnet.oracle(dll, calls), strict=True)
        ):
            for device in devices:
                arrays = {name: device.to_device(a) for name, a in _arguments(program).items()}
                kernels[f"{program.name}.Run"][1, THREADS](**arrays)
                found = {name: array.to_numpy() for name, array in arrays.items()}
                if difference := first_difference(found, dict(zip(found, answer, strict=False))):
                    problems[k] = problems[k] or f"on {device} from {configuration}, {difference}"
    return problems
