"""The language and the library against .NET: each case of `sources/language`, on many inputs."""

import functools
import re
from unittest import mock

import numpy as np
import pytest

from gpubuild import ir
from gpubuild_msil import _generics
from msil import dotnet

FILES = sorted((dotnet.SOURCES / "language").glob("*.cs"))
CASES = {
    name: path.name
    for path in FILES
    for name in re.findall(r"struct (\w+) : ICase\b", path.read_text(encoding="utf-8"))
}
QUICK = ("Branches", "Loops", "Structs", "References", "Lambdas", "Generics")
EACH = [pytest.param(case, marks=[pytest.mark.long] * (case not in QUICK)) for case in CASES]
WIDTH = 320
EXACT, DOUBLE, NEAR_SINGLE, NEAR_DOUBLE = range(4)


def make_inputs():
    rng = np.random.default_rng(5)
    edges = [0, 1, -1, 2, 3, -3, 5, 7, 9, 31, 32, 33, 64, 127, 128, 250, 255, 256, 456, -11, 65535]
    edges += [2**31 - 1, -(2**31), 2**31, 2**32 - 1, 2**63 - 1, -(2**63), -(2**39) + 2**15 + 1]
    edges += [-(2**63) + 2**39 + 1]  # As a ulong, it rounds differently by way of a double.
    reals = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 1.5, 2.5, -2.5, 0.49999999999999994, 3.0, 300.0]
    reals += [-300.7, 65536.5, 3e9, -3e9, 1e20, -1e20, 1e-42, 5e-324, np.inf, -np.inf, np.nan]
    integers = [*edges, *rng.integers(-(2**63), 2**63, 8), *rng.integers(-40, 40, 11)]
    reals += [*rng.normal(0, 4, len(integers) - len(reals))]
    inputs = np.zeros(4 * len(integers), [("A", "i8"), ("B", "i8"), ("X", "f8"), ("Y", "f8")])
    for first, second, values in (("A", "B", integers), ("X", "Y", reals)):
        inputs[first] = values * 4
        inputs[second] = [*values, *values[1:], values[0], *rng.permutation(values * 2)]
    return inputs


INPUTS = make_inputs()


@functools.cache
def built(configuration):
    dll = dotnet.assembly("Language", FILES, configuration, [dotnet.declarations()])
    blank = [np.zeros((len(INPUTS), WIDTH), kind) for kind in (np.int64, np.int32)]
    calls = [("Cases", "Explain", [case], [INPUTS, *blank]) for case in CASES]
    calls += [("Cases", "Initialised", [case], [blank[0][0]]) for case in CASES]
    answers = dotnet.oracle(dll, calls)
    explained = {case: answer[1:3] for case, answer in zip(CASES, answers, strict=False)}
    folded = {case: answer[0] for case, answer in zip(CASES, answers[len(CASES) :], strict=True)}
    return dll, explained, folded


def kernel_of(dll, name, **settings):
    """Translates one instance of a generic kernel, where a build would translate them all."""
    instances = _generics.instances

    def wanted(method, types):
        return [each for each in instances(method, types) if method.name + each[0] == name]

    with mock.patch.object(_generics, "instances", wanted):
        return dotnet.Kernels(dll, **settings)


def disagreements(case, inputs, got, expected, tags):
    """The first wrong result of each line of the source."""
    kinds, ours, theirs = tags & 3, got.view(np.float64), expected.view(np.float64)
    with np.errstate(all="ignore"):
        tolerance = np.where(kinds == NEAR_SINGLE, 1e-6, 4e-15) * np.abs(theirs)
        tolerance += np.where(kinds == NEAR_SINGLE, 1e-44, 2e-323)
        near = (kinds >= NEAR_SINGLE) & np.isfinite(theirs) & (np.abs(ours - theirs) <= tolerance)
    right = (got == expected) | near | ((kinds != EXACT) & np.isnan(ours) & np.isnan(theirs))
    found = {}
    for row, slot in np.argwhere(~right):
        pair = [
            (a if kinds[row, slot] == EXACT else a.view(np.float64))[row, slot]
            for a in (got, expected)
        ]
        place = f"{CASES[case]}:{tags[row, slot] >> 2}"
        found.setdefault(place, f"{place}: {pair[0]}, and .NET gives {pair[1]}, for {inputs[row]}")
    return "\n".join(found.values())


@pytest.mark.parametrize("configuration", dotnet.DEBUG_IF_LONG)
@pytest.mark.parametrize("case", EACH)
def test_a_kernel_gives_what_dotnet_does(device, case, configuration):
    dll, explained, _ = built(configuration)
    kernels = kernel_of(dll, f"Run<{case}>", checked=configuration == "Release")
    expected, tags = explained[case]
    assert tags[:, 0].all() and not tags[:, -1].any()
    got = np.zeros_like(expected)
    dotnet.launch(kernels[f"Run<{case}>"][3, 32], INPUTS, got)
    assert not (wrong := disagreements(case, INPUTS, got, expected, tags)), wrong


@pytest.mark.parametrize("case", EACH)
def test_a_static_initialiser_gives_what_dotnet_does(case):
    """The same code at build time, where every value is a constant."""
    dll, explained, folded = built("Release")
    (kernel,) = kernel_of(dll, f"Initialised<{case}>").overloads(f"Initialised<{case}>")
    (table,) = ir.allocations(kernel.body)
    row = np.flatnonzero(INPUTS["A"] == 7)[:1]
    got, tags = np.frombuffer(table.contents, np.int64)[None], explained[case][1][row]
    assert not (wrong := disagreements(case, ["the table"], got, folded[case][None], tags)), wrong
