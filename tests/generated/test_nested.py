"""A seeded slice of the generated nests of loops."""

import inspect
import runpy

import pytest

from forall.building import translated
from generated import nested_check, nested_programs
from gpubuild import _forall
from gpubuild._forall.schedules.strategy import Strategy
from gpubuild.transforms import simplify


@pytest.mark.long
@pytest.mark.parametrize("seed", [*range(len(nested_programs.KINDS)), 38])
def test_nests_give_the_sequential_result(device, seed):
    assert not nested_check.disagreement(nested_programs.generate(seed), [device])


def descendants(kind):
    return {kind}.union(*map(descendants, kind.__subclasses__()))


@pytest.mark.long
def test_the_nests_are_given_every_strategy(tmp_path, monkeypatch):
    left = {kind for kind in descendants(Strategy) if not inspect.isabstract(kind)}
    for kind, plan in [(kind, kind.plan) for kind in left]:

        def noting(self, site, plan=plan):
            left.discard(type(self))
            return plan(self, site)

        monkeypatch.setattr(kind, "plan", noting)
    for program in map(nested_programs.generate, (0, 1, 3, 5, 6, 24, 38, 41, 76, 78, 105)):
        (path := tmp_path / f"nest{program.seed}.py").write_text(program.text())
        function = runpy.run_path(str(path))[f"kernel{program.seed}"].function
        _forall.lower(simplify(translated(function)[0]), nested_check.gpu_for(program))
    assert not left
