"""The manual's example builds without either framework, and then runs without compiling."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

SETTINGS = """\
[project]
name = "mylib"
version = "1.0"
[tool.gpubuild]
backends = ["cpu"]
cpu.instruction_sets = []
"""


@pytest.mark.long
def test_the_manuals_example(tmp_path):
    pytest.importorskip("torch")
    pytest.importorskip("jax")
    page = (Path(__file__).parents[2] / "docs/operators.md").read_text("utf-8")
    library, program = re.findall(r"^```python\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)
    for name, text in {
        "project/pyproject.toml": SETTINGS,
        "project/mylib/__init__.py": library,
        "blocked/torch.py": "raise SystemExit('the build imported PyTorch')",
        "blocked/jax.py": "raise SystemExit('the build imported JAX')",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    def run(*arguments, **variables):
        command, environment = [sys.executable, *arguments], os.environ | variables
        subprocess.run(command, cwd=tmp_path / "project", env=environment, check=True)

    run("-m", "gpubuild", "build", PYTHONPATH=str(tmp_path / "blocked"))
    run("-c", f"from mylib import *\n{program}", GPUBUILD_JIT="0", JAX_PLATFORMS="cpu")
