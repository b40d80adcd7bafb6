"""A seeded slice of the generated views and whole-array expressions."""

import pytest

import gpubuild as gb
from generated import aliasing_check, aliasing_programs, arrays_check, arrays_programs
from generated.tree import Node
from gpubuild_python._interpreter import rebinding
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


@pytest.mark.long
@pytest.mark.parametrize("seed", [0, 1, 3, 4, 5, 6, 9, 8, 10])
def test_names_share_arrays_as_in_numpy(device, seed):
    assert aliasing_check.outcome(aliasing_programs.generate(seed), [device]) == "agrees"


@pytest.mark.long
def test_a_copy_of_a_shared_array_is_found(cpu, monkeypatch, tmp_path):
    monkeypatch.setenv("GPUBUILD_CACHE", str(tmp_path))
    monkeypatch.setattr(rebinding, "_holders", lambda value, among: 1)
    lines = "u = v = a[0].copy()", "for _ in range(steps): u += 1; u = 2 * u", "out[b, 0] = v"
    program = aliasing_programs.Program(0, "if not (b := 0)", tuple(Node("", x) for x in lines))
    assert aliasing_check.outcome(program, [cpu]).startswith("difference")
