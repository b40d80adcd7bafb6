"""Builds the tests' functions, with either kind of schedule."""

import functools
import json
import re
import warnings
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

import gpubuild as gb
from gpubuild import _forall
from gpubuild.plugin import Context
from gpubuild.plugin._target import CPU, GPU
from gpubuild.testing import from_ir
from gpubuild.transforms import simplify
from gpubuild.transforms.check_elimination import hoist_checks, remove_checks
from gpubuild_python import gpubuild_frontends

WAITING_GPU = replace(GPU, blocks_may_wait=True)


@functools.cache
def translated(function, checked=False, index=int):
    (frontend,) = gpubuild_frontends()
    here = Path(__file__).parent
    options = {option.name: option.default for option in frontend.options}
    context = Context(here, options, here, checked=checked)
    translation = frontend.translate_object(gb.kernel(index=index)(function), context)
    assert not translation.diagnostics, translation.diagnostics
    return translation.kernels


@functools.cache
def lowered(function, on_gpu=True, **options):
    """The version that launches usually run."""
    general = remove_checks(simplify(translated(function, **options)[0]))
    usual, _ = hoist_checks(general) or (general, None)
    return _forall.lower(usual, GPU if on_gpu else CPU)


def main_stages(function, on_gpu=True, **options):
    """The stages for arguments that do not overlap."""
    found = lowered(function, **options) if on_gpu else lowered(function, False, **options)
    others = re.findall(r'"launch", (\d+)', json.dumps(found.plan.get("overlapping")))
    return found.stages[: min(map(int, others), default=None)]


def reasons(function, **options):
    """The messages of a function's diagnostics, each with the text of its line."""
    lines = Path(function.__code__.co_filename).read_text(encoding="utf-8").splitlines()
    found = lowered(function, **options).diagnostics
    return [(each.message, lines[each.location.line - 1].strip()) for each in found]


@functools.cache
def built(function, as_for_gpu, **options):
    """A callable kernel. `as_for_gpu` gives it a GPU's schedules on any device.

    It may be the `Target` whose schedules those are.
    """
    # The name keeps the two kinds apart in the cache.
    gpu = GPU if as_for_gpu is True else as_for_gpu
    suffix, lower = f"_as_for_gpu{gpu.blocks_may_wait:d}" if gpu else "", _forall.lower
    kernel = from_ir(*(replace(k, name=k.name + suffix) for k in translated(function, **options)))

    def call(*arguments):
        def chosen(variant, target):
            return lower(variant, gpu if gpu and not target.is_gpu else target)

        with mock.patch.object(_forall, "lower", chosen), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*(runs in order|runs in one thread)")
            return kernel(*arguments)

    return call


def assert_same(found, expected):
    assert isinstance(found, tuple) == isinstance(expected, tuple)
    for a, b in zip(*(v if isinstance(v, tuple) else (v,) for v in (found, expected)), strict=True):
        np.testing.assert_array_equal(a, b)


def assert_as_in_python(build, function, *arguments, **options):
    """Compare the results, and the arrays afterwards, with those of the function run by CPython."""
    mine, theirs = ([a.copy() if isinstance(a, np.ndarray) else a for a in arguments] for _ in "12")
    with np.errstate(all="ignore"):
        expected = function(*theirs)
    assert_same(build(function, **options)(*mine), expected)
    assert_same(tuple(mine), tuple(theirs))


def whole(shape, dtype=np.float32, low=-9, high=10, seed=0):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)
