"""Builds formulas with the `gpubuild` command, and runs them on every device."""

import subprocess
import sys

import numpy as np
import pytest

import gpubuild as gb


def compile_formulas(folder, text):
    (folder / "shapes.formula").write_text(text, "utf-8")
    command = [sys.executable, "-m", "gpubuild", "compile", "shapes.formula", "-o", "out"]
    return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formulas")
    text = "length(x, y) = sqrt(x*x + y*y)\n\nbell(x) = exp(-x**2 / 2)  # Gauss's curve\n"
    result = compile_formulas(folder, text)
    assert result.returncode == 0, result.stderr
    return gb.load(folder / "out")


def test_formulas_agree_with_numpy(kernels, device):
    if device.kind not in ("cuda", "cpu"):
        pytest.skip("the formulas are built for the default backends")
    x, y = np.random.default_rng(0).uniform(-3, 3, (2, 1000)).astype(np.float32)
    out = np.zeros_like(x)
    kernels["shapes.length"].over(len(out))(x, y, out)
    np.testing.assert_allclose(out, np.hypot(x, y), rtol=1e-6)
    kernels["bell"].over(len(out))(x, out)
    np.testing.assert_allclose(out, np.exp(-(x**2) / 2), rtol=1e-5)
    assert kernels["bell"].__doc__ == "Gauss's curve"


def test_every_mistake_is_shown_at_its_place(tmp_path):
    lines = {
        "größe(x) = x + y": "1:16: error: y is not an input",
        "b(x) = x % 2": "2:8: error: a formula cannot hold this",
        "c(x, x) = x": "3:6: error: an input needs a name of its own",
        "d(x) = min(x)": "4:8: error: min takes 2 argument(s)",
        "e(x) = (x": "5:8: error: '(' was never closed",
        "f(x) < x": "6:6: error: invalid syntax",
        "just + this": "error: this is not a formula",
    }
    result = compile_formulas(tmp_path, "\n".join(lines))
    assert result.returncode == 1
    for message in lines.values():
        assert message in result.stderr
