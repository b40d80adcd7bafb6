"""Translates kernels without compiling them, for tests of the IR and of diagnostics."""

import importlib.util
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from gpubuild import ir
from gpubuild.plugin import Context
from gpubuild.plugin.python import held_kernels
from gpubuild.transforms import simplify
from gpubuild_python import PythonFrontend


def translate(kernel, root=Path("/"), checked=False):
    context = Context(root, {}, root / "cache", checked=checked)
    translation = PythonFrontend().translate_object(kernel, context)
    for variant in translation.kernels:
        ir.verify(variant)
    return translation


def simplified(kernel, **options):
    """The IR of a kernel that has one variant and draws no diagnostic."""
    translation = translate(kernel, **options)
    assert not translation.diagnostics
    (variant,) = translation.kernels
    return simplify(variant)


def operations(kernel):
    return [s.operation for s in ir.walk(kernel.body) if isinstance(s, ir.Apply)]


def types(kernel):
    return {result.type for s in ir.walk(kernel.body) if (result := ir.result(s))}


def load(path, text):
    """Write a module and import it, without entering it in `sys.modules`."""
    path.write_bytes(textwrap.dedent(text).encode())
    module = importlib.util.module_from_spec(
        importlib.util.spec_from_file_location(path.stem, path)
    )
    exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))
    return module


def diagnostics_of(module, root):
    kernels = held_kernels(module).values()
    return [found for kernel in kernels for found in translate(kernel, root).diagnostics]


class Project:
    """A project on disk with one package, `pkg`, that is built for the plainest CPU."""

    def __init__(self, root, settings=""):
        self.root = root
        (root / "pyproject.toml").write_text(
            '[project]\nname = "pkg"\nversion = "1"\n'
            f'[tool.gpubuild]\nbackends = ["cpu"]\ncpu.instruction_sets = []\n{settings}\n'
        )
        self.write("__init__.py", "")

    def write(self, name, text):
        path = self.root / "pkg" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), "utf-8")
        return path

    def python(self, *arguments, python=sys.executable, **variables):
        environment = {**os.environ, "GPUBUILD_DEVICE": "cpu", "PYTHONUTF8": "1", **variables}
        return subprocess.run(
            [python, *arguments],
            cwd=self.root,
            env=environment,
            capture_output=True,
            encoding="utf-8",
        )

    def build(self, *arguments, **options):
        return self.python("-m", "gpubuild", "build", *arguments, **options)
