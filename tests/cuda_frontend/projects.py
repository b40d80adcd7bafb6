"""Builds a small project with the command, as a user would."""

import subprocess
import sys

import numpy as np


def build(root, files, settings=""):
    (root / "pyproject.toml").write_text(
        f'[project]\nname = "pkg"\nversion = "1"\n[tool.gpubuild]\nbackends = ["cpu"]\n{settings}'
    )
    for name, text in {"pkg/__init__.py": "", **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    command = [sys.executable, "-m", "gpubuild", "build", root]
    done = subprocess.run(command, capture_output=True, text=True, cwd=root)
    assert "Traceback" not in done.stderr
    return done.returncode, done.stdout + done.stderr


def result(kernel, dtype=np.int32):
    kernel[1, 1](out := np.ones(1, dtype))
    return out[0]
