"""A seeded slice of the generated programs, and proof that they notice a faulty compiler."""

from dataclasses import replace

import pytest

from generated import csharp_check, csharp_programs, python_check, python_programs
from generated.tree import shrink
from gpubuild import ir
from gpubuild.transforms import simplify
from msil import dotnet

REGRESSIONS = {
    841: "abs of the least integer, on NVIDIA GPUs",
    5294: "a subnormal that a branch chooses, on NVIDIA's Vulkan",
    5601: "a barrier opposite an arm that parts threads",
}


@pytest.mark.parametrize("seed", [*range(14), *REGRESSIONS])
def test_python_kernels_agree_with_cpython(device, seed):
    assert not python_check.disagreement(python_programs.generate(seed), [device])


FAILURES = {
    244: "assert",
    65: "conversion",
    122: "division",
    194: "shift",
    63: "index",
    313: "overflow",
}


@pytest.mark.parametrize("seed", FAILURES, ids=FAILURES.get)
def test_python_kernels_fail_where_cpython_does(device, seed):
    before = python_check.ENDINGS["failure"]
    assert not python_check.disagreement(python_programs.generate(seed), [device])
    assert python_check.ENDINGS["failure"] == before + 1


@pytest.mark.parametrize("seed", [244, 122])
def test_a_missing_check_is_found(cpu, monkeypatch, tmp_path, seed):
    monkeypatch.setenv("GPUBUILD_CACHE", str(tmp_path))
    monkeypatch.setattr("gpubuild_python._values.emitter.Emitter.check", lambda *_: None)
    assert python_check.disagreement(python_programs.generate(seed), [cpu])


@pytest.mark.parametrize("configuration", dotnet.DEBUG_IF_LONG)
def test_csharp_kernels_agree_with_dotnet(device, monkeypatch, configuration):
    monkeypatch.setattr(dotnet, "CONFIGURATIONS", [configuration])
    seeds = [0, 1, 3, 4, 40, 46, 793]  # The last meets a fault of .NET's optimiser.
    programs = [*map(csharp_programs.generate, seeds)]
    assert csharp_check.disagreements(programs, [device]) == [""] * len(programs)
    assert csharp_check.ENDINGS.keys() == {0, 1, 2, 3}


@pytest.fixture
def plant(monkeypatch, tmp_path):
    """Makes the compiler turn one operation into another."""
    monkeypatch.setenv("GPUBUILD_CACHE", str(tmp_path))

    def plant(right, wrong):
        def spoil(statement):
            is_it = isinstance(statement, ir.Apply) and statement.operation == right
            return [replace(statement, operation=wrong) if is_it else statement]

        monkeypatch.setattr(
            "gpubuild._host.lowering.lowering.simplify",
            lambda k: simplify(replace(k, body=ir.rewrite(k.body, spoil))),
        )

    return plant


@pytest.mark.parametrize(
    ("sign", "right", "wrong"),
    [("^", "xor", "or"), ("<<", "shl", "shr"), ("shuffle_up", "shuffle_up", "shuffle_down")],
)
def test_a_planted_fault_is_found(cpu, plant, sign, right, wrong):
    plant(right, wrong)
    programs = map(python_programs.generate, range(1000))
    suspects = sorted((p for p in programs if sign in p.text()), key=lambda p: len(p.text()))
    assert any(python_check.disagreement(program, [cpu]) for program in suspects)


@pytest.mark.long
def test_a_planted_fault_is_found_in_csharp(cpu, plant):
    plant("xor", "or")
    programs = (p for p in map(csharp_programs.generate, range(300)) if " ^ " in p.text())
    assert any(csharp_check.disagreements(sorted(programs, key=lambda p: len(p.text()))[:4], [cpu]))


def test_shrinking_keeps_only_what_fails():
    program = next(p for p in map(python_programs.generate, range(500)) if "warp_sum" in p.text())
    small = shrink(program, lambda less: "warp_sum" in less.text())
    assert [node.kind for node in small.body if node.kind != "needed"] == ["collective"]
