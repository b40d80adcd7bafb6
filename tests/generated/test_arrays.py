"""A seeded slice of the generated views and whole-array expressions."""

import pytest

import gpubuild as gb
from generated import arrays_check, arrays_programs
from gpubuild_python._values import complexes


@pytest.mark.long
@pytest.mark.parametrize("seed", [0, 1, 2, 100042])
def test_compiled_code_gives_numpys_result(device, seed):
    assert not arrays_check.disagreement(arrays_programs.generate(seed), [device])


@pytest.mark.parametrize("seed", range(12))
def test_the_simulator_gives_numpys_result(seed):
    program = arrays_programs.generate(seed)
    assert not arrays_check.disagreement(program, [gb.device("python")], [4])


@pytest.mark.long
def test_a_wrong_sign_is_found(cpu, monkeypatch, tmp_path):
    monkeypatch.setenv("GPUBUILD_CACHE", str(tmp_path))
    monkeypatch.setattr(complexes, "negated", lambda out, part: part)
    programs = (p for p in map(arrays_programs.generate, range(40)) if "np.conj" in p.text())
    assert any(arrays_check.disagreement(program, [cpu]) for program in programs)
