"""One set of cases, through the Python runtime and the .NET one."""

import functools
import json
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dotnet import runtime
from formats import expansion, launches, sweeps

pytestmark = pytest.mark.long

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    sources = sorted(HERE.glob("sources/[kK]ernels.*"))
    runtime.compile_kernels(sources, folder := tmp_path_factory.mktemp("formats"))
    return folder


def start(language, where, text):
    if language == "dotnet":
        return runtime.start(runtime.program(), "cases", device=where, given=text)
    variables = os.environ | runtime.variables_for(where)
    command = [sys.executable, launches.__file__]
    return subprocess.run(command, env=variables, input=text, capture_output=True, text=True)


def same(got, expected):
    """To the bit, apart from which NaN it is. .NET has one element for an array of no axes."""
    shape = expected.shape or got.shape
    if (got.dtype, got.shape, got.size) != (expected.dtype, shape, expected.size):
        return False
    return repr(got.ravel().tolist()) == repr(expected.ravel().tolist())


def fault(case, outcome):
    """How an outcome differs from what its case says, if it does."""
    if "error" in case or "error" in outcome:
        (kind, pattern), got = case.get("error", "--"), outcome.get("error", ("no error", ""))
        return None if got[0] == kind and re.search(pattern, got[1]) else got
    results = [np.asarray(launches.decode(each)) for each in outcome["results"]]
    expected = [*map(expansion.array_of, case.get("results", ()))]
    if len(results) != len(expected):
        return results
    if wrong := [(k, a, b) for k, (a, b) in enumerate(zip(results, expected)) if not same(a, b)]:  # noqa: B905
        return wrong
    first = [2 - case["holds"]] if "holds" in case else case.get("ran")
    for position, values in ({0: first} if first else case.get("afterwards", {})).items():
        got = launches.decode(outcome["arguments"][int(position)])[: first and len(first)]
        if not same(got, np.array(values, got.dtype)):
            return got
    if "lines" in case:
        return None if (lines := outcome["printed"].count("\n")) == case["lines"] else lines
    if outcome["printed"] != case.get("printed", ""):
        return outcome["printed"]
    return None if re.search(case.get("warned", "^$"), outcome["warned"]) else [outcome["warned"]]


@pytest.mark.parametrize("where", runtime.DEVICES)
@pytest.mark.parametrize("language", ["python", "dotnet"])
def test_every_case(built, tmp_path, language, where):
    written = [json.loads(path.read_text("utf-8")) for path in sorted(HERE.glob("cases/*.json"))]
    cases = [case for groups in written for case in expansion.flattened(groups)] + sweeps.cases()
    device, folders = "cpu" if where == "cpu" else "cuda", expansion.Folders(built, tmp_path)
    is_native = device == "cuda" or (sys.platform, platform.machine()) == ("linux", "x86_64")
    pairs = [
        (case, launch)
        for case in cases
        if case.get("runtime", language) == language and case.get("device", device) == device
        if is_native or "wheel" not in case
        for launch in folders.add(case)
    ]
    folders.write()
    outcomes = launches.through(functools.partial(start, language, where), [p[1] for p in pairs])
    faults = [
        f"{found!r:.700}\n    for {case!r:.700}"
        for (case, _), outcome in zip(pairs, outcomes, strict=True)
        if (found := fault(case, outcome)) is not None
    ]
    assert not faults, "\n".join([f"{len(faults)} of {len(pairs)} launches:", *faults[:30]])
