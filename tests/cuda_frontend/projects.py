"""Small projects, which are built with the command or only translated."""

import subprocess
import sys
import zlib

import numpy as np

import gpubuild as gb
from gpubuild.plugin import Context, Unit
from gpubuild_cuda import CudaFrontend

# The backends' own tests cover their other targets.
SETTINGS = """
[tool.gpubuild]
cpu.instruction_sets = []
nvvm.architectures = ["sm_90"]
"""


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


def output_folder(tmp_path_factory, source, backend, settings=""):
    """That of one file, which is built once for each backend."""
    root = tmp_path_factory.getbasetemp() / f"k{zlib.crc32(repr((source, settings)).encode())}"
    if not (root / backend).exists():
        write(root, {"pyproject.toml": SETTINGS + settings, "k.cu": source})
        command = ["compile", root / "k.cu", "-o", root / backend, "--backend", backend]
        subprocess.run([sys.executable, "-m", "gpubuild", *command], check=True)
    return root / backend


def compiled(tmp_path_factory, source, backend, settings=""):
    return gb.load(output_folder(tmp_path_factory, source, backend, settings))


def result(kernel, dtype=np.int32):
    kernel[1, 1](out := np.ones(1, dtype))
    return out[0]
