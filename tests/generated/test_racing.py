"""A seeded slice of the generated racing loops, and proof that they notice a missing test."""

import pytest

from generated import racing_check, racing_programs
from gpubuild._forall.dependence import races

SHORT = [seed for seed in range(16) if len(racing_programs.generate(seed).text()) < 600][:8]


@pytest.mark.parametrize("seed", SHORT)
def test_racing_loops_give_the_sequential_result(device, seed):
    assert not racing_check.disagreement(racing_programs.generate(seed), [device])


def test_a_loop_that_is_wrongly_run_in_parallel_is_found(cpu, monkeypatch, tmp_path):
    monkeypatch.setenv("GPUBUILD_CACHE", str(tmp_path))
    monkeypatch.setattr(races.Dependences, "tests", lambda *_: races.Tests())
    programs = map(racing_programs.generate, SHORT)
    assert any(racing_check.disagreement(program, [cpu]) for program in programs)
