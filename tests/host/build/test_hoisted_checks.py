"""A kernel whose checks are hoisted: its two versions, `inspect`, and its tuning key."""

import json

import numpy as np
import pytest

import gpubuild as gb
from gpubuild import ir
from gpubuild._cli import main
from gpubuild._host.lowering.tuning_keys import keys_of
from gpubuild.testing import from_ir
from python_frontend.translating import load, simplified

SOURCE = """\
import gpubuild as gb

@gb.kernel
def gather(x: gb.Array[int], at: gb.Array[int], y: gb.Array[int], first: int) -> None:
    for k in range(len(y)):
        place = at[first + k]
        y[k] = x[place]
"""


def test_a_built_folder_has_both_versions_and_inspect_tells_them_apart(tmp_path, cpu, capsys):
    (tmp_path / "pyproject.toml").write_text("[tool.gpubuild]\ncpu.instruction_sets = []\n")
    (source := tmp_path / "k.py").write_text(SOURCE)
    out = tmp_path / "out"
    assert main(["compile", str(source), "-o", str(out), "--backend", "cpu"]) == 0
    capsys.readouterr()
    assert main(["inspect", str(out), "--json"]) == 0
    [variant] = json.loads(capsys.readouterr().out)["kernels"][0]["variants"]
    places = [{check["place"] for check in variant[key]} for key in ("hoisted_checks", "checks")]
    assert places == [{"k.py:6"}, {"k.py:7"}]
    assert main(["inspect", str(out)]) == 0
    assert "checked as it runs: k.py:7: index {} is out of bounds" in capsys.readouterr().out

    gather, y = gb.load(out)["gather"][1, 1], np.zeros(2, np.int32)
    x, at = np.array([[5, 6, 7], [2, 0, 1]], np.int32)
    for first in (1, -3):
        gather(x, at, y, first)
        np.testing.assert_array_equal(y, x[at[first + np.arange(2)]])
    with pytest.raises(gb.KernelError, match=r"k\.py:6.*index 3 is out of bounds for `at`"):
        gather(x, at, y, 2)


def test_a_kernel_of_bare_pointers_has_no_guard(cpu):
    out, n = ir.pointer_parameter("out", ir.I32), ir.value_parameter("n", ir.I32)
    b = ir.Builder(ir.Location("periodic.cu"))
    with b.count(n.slots[0]) as k:
        b.check(b.apply("lt", k, 4), "too long")
        b.store(ir.Address(out.slots[0], k), 1)
    kernel = from_ir(ir.Kernel("k", (out, n), b.finish(), b.location))
    [variant] = kernel._bundle_for(cpu).entry.overloads
    assert variant.guard is None
    assert variant.stages[0].messages


def test_a_tuning_key_follows_what_is_computed_and_nothing_else(tmp_path):
    def key(text, checked=True):
        return keys_of(simplified(load(tmp_path / "k.py", text).gather, checked=checked))[0]

    original = key(SOURCE)
    assert key(SOURCE.replace("place", "where").replace("first", "start")) == original
    assert key("\n\n" + SOURCE, checked=False) == original
    assert key(SOURCE.replace("first + k", "first - k")) != original
    assert key(SOURCE.replace("x[place]", "y[place]")) != original
