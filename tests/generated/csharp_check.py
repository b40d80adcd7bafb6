"""Runs generated C# kernels on devices and under .NET, from Debug and Release assemblies."""

import collections
import re
import tempfile
from pathlib import Path

import numpy as np

from gpubuild.transforms import simplify
from msil import dotnet

from .csharp_programs import BLOCKS, SCALARS, SLOTS, THREADS
from .inputs import first_difference, values_of
from .running import outcomes

_COMMON = Path(__file__).with_name("Common.cs")
_MAX_STEPS = 19
_FAILURES = {1: "out of bounds", 2: "divided by zero", 3: "overflow|divided by -1"}
"""What a kernel says for each of the exceptions that Common.cs numbers."""

ENDINGS = collections.Counter()
"""How many runs under .NET ended with each of those numbers, or with 0."""


def _arguments(program):
    rng, count = np.random.default_rng(program.seed), BLOCKS * THREADS
    columns = {field: values_of(field, count, rng) for field in SCALARS.values()}
    rows = np.zeros(count, np.dtype([(f, c.dtype) for f, c in columns.items()], align=True))
    for field, column in columns.items():
        rows[field] = column
    everything = {
        "rows": rows,
        **{f"column_{field}": column for field, column in columns.items()},
        "ints": np.zeros((SLOTS, count), np.int64),
        "reals": np.zeros((SLOTS, count)),
        "own": values_of("i16", 4 * count, rng).reshape(count, 4),
        "data": values_of("i32", (_MAX_STEPS + 1) * THREADS, rng),
        "steps": np.int32(rng.choice([0, 3, 8, 16, _MAX_STEPS])),
    }
    return {name: everything[name] for name in program.parameters()}


def _disagreement(program, answer, kernels, devices, versions):
    name, given = f"{program.name}.Run", _arguments(program)
    wanted = dict(zip(given, answer, strict=False))

    def translate():
        return simplify(*kernels.overloads(name))

    shape, failure = (BLOCKS, THREADS), int.from_bytes(answer[-1], "little")
    ENDINGS[failure] += 1
    for where, found in outcomes(kernels[name], translate, shape, given, devices, versions, True):
        if isinstance(found, Exception):
            if not (failure and re.search(_FAILURES[failure], str(found))):
                return f"{where}, {found}, where .NET has {_FAILURES.get(failure, 'no failure')}"
        elif failure:
            return f"{where}, there is no failure, where .NET has {_FAILURES[failure]}"
        elif difference := first_difference(found, wanted):
            return f"{where}, {difference}"
    return ""


def disagreements(programs, devices, versions=None):
    """For each program, how the first device that differs from .NET does so, or an empty string."""
    problems = [""] * len(programs)
    for configuration in dotnet.CONFIGURATIONS:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "Generated.cs")
            source.write_text(_COMMON.read_text() + "".join(each.text() for each in programs))
            dll = dotnet.assembly("Generated", [source], configuration, [dotnet.declarations()])
        calls = [(program.name, "All", [], [*_arguments(program).values()]) for program in programs]
        kernels, answers = dotnet.Kernels(dll, checked=True), dotnet.oracle(dll, calls)
        for k, (program, answer) in enumerate(zip(programs, answers, strict=True)):
            problem = problems[k] or _disagreement(program, answer, kernels, devices, versions)
            problems[k] = problems[k] or (problem and f"{problem}, from {configuration}")
    return problems
