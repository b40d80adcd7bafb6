"""Small projects, which are built with the command or only translated."""

import subprocess
import sys

import numpy as np

from gpubuild.plugin import Context, Unit
from gpubuild_cuda import CudaFrontend


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def context_at(root):
    return Context(root, {option.name: option.default for option in CudaFrontend.options}, root)


def translate(root, files):
    write(root, files)
    unit = Unit(tuple(root / name for name in files if name.endswith(".cu")))
    return CudaFrontend().translate(unit, context_at(root))


def build(root, files, settings=""):
    (root / "pyproject.toml").write_text(
        f'[project]\nname = "pkg"\nversion = "1"\n[tool.gpubuild]\nbackends = ["cpu"]\n{settings}'
    )
    write(root, {"pkg/__init__.py": "", **files})
    command = [sys.executable, "-m", "gpubuild", "build", root]
    done = subprocess.run(command, capture_output=True, text=True, cwd=root)
    assert "Traceback" not in done.stderr
    return done.returncode, done.stdout + done.stderr


def result(kernel, dtype=np.int32):
    kernel[1, 1](out := np.ones(1, dtype))
    return out[0]
