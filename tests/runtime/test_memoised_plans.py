"""A plan that remembers its launches makes just those that it would work out afresh."""

import itertools
from types import SimpleNamespace

import pytest

import gpubuild as gb
from forall.building import lowered, translated
from gpubuild._host.lowering.describing import parameters
from gpubuild.ir import I32
from gpubuild_runtime._format.manifest import Overload
from gpubuild_runtime._launch.memoised_plan import MemoisedPlan
from gpubuild_runtime._launch.plan import Plan
from gpubuild_runtime.driver import Limits

Matrix = gb.Array2D[gb.f32]


def centre(x: Matrix, y: Matrix, gain: gb.f32, limit: gb.f32):
    for i in gb.forall(len(x) if limit > 0 else 1):
        total = 0.0
        for j in gb.forall(x.shape[1]):
            total += x[i, j]
        for j in gb.forall(x.shape[1]):
            y[i, j] = x[i, j] - gain * total


def shift(x: Matrix, y: Matrix, gain: gb.f32, limit: gb.f32):
    source, target = (x, y[1:]) if limit > 0 else (y, x)
    for i, j in gb.forall(2, x.shape[1], independent=True):
        target[i, j] = gain * source[i, j]


def load(kind, function, launches):
    def stage(number, kernel):
        def bind(*shape):
            return lambda *values: launches.append((number, shape, values))

        usual = {"max_threads": 1024, "resident_blocks": lambda threads: 4, "defers": number % 2}
        return SimpleNamespace(stage=kernel, bind=bind, is_compiled=True, **usual)

    addresses, found = itertools.count(1 << 50, 1 << 30), lowered(function)
    limits = Limits(compute_units=100, grid=(5000, 65535, 65535))
    processor = SimpleNamespace(limits=limits, allocate=lambda size: next(addresses), free=id)
    overload = Overload(parameters(translated(function)[0]), I32, ())
    stages = [*itertools.starmap(stage, enumerate(found.stages))]
    return kind("example", overload, found.plan, processor, stages)


@pytest.mark.filterwarnings("ignore:.*overlap")
@pytest.mark.parametrize("function", [centre, shift])
def test_the_launches_are_the_same(function):
    ours, usual = [], []
    plans = load(MemoisedPlan, function, ours), load(Plan, function, usual)
    shapes = [(4, 1024), (4, 1023), (9, 8), (2, 1 << 20), (20000, 1024), (0, 5)]
    cases = itertools.product(shapes, (1.0, -1.0), (1 << 40, 0, 4, 1024, 1 << 41, (1 << 41) + 8))
    for count, (shape, limit, distance) in enumerate([*cases] * 2, 1):
        x, gain, report = count << 12, count / 4, count << 44
        for plan in plans:
            plan.run(count % 3, x, *shape, x + distance, *shape, gain, limit, report)
        assert ours == usual
    assert len(usual) > 100
    if function is centre:  # Neither an address nor a number that is only passed on is in a key.
        assert len(plans[0]._memos) == 2 * len(shapes)
