"""Which files a build imports, and how."""

import json
import os

import pytest

from gpubuild.plugin import Context
from gpubuild_python import PythonFrontend
from python_frontend.translating import Project

FACTORY = """
import gpubuild as gb

def make(value):
    @gb.kernel
    def fill(x: gb.Array[int]):
        x[0] = value
    return fill

def make_double(value):
    return make(2 * value)

def plain():
    return 1
"""


@pytest.mark.parametrize(
    ("text", "is_claimed"),
    [
        ("import gpubuild\n@gpubuild.kernel(exact=True)\ndef f(): ...", True),
        ("import os, gpubuild as g\nf = g.kernel(print)", True),
        ("from gpubuild import (\n  Array,\n  kernel as k,\n)\n@k\ndef f(): ...", True),
        ("from gpubuild import *\n@kernel\ndef f(:", True),
        ("from .factory import make\nthree = make(3)", True),
        ("from . import factory\nall = {n: factory.make_double(n) for n in (1, 2)}", True),
        ("import pkg\nclass Filters:\n    three = pkg.build(3)", True),
        ("from pkg import kernel\n@kernel\ndef f(): ...", True),
        ("from .factory import make\ndef mine():\n    return make(3)\nthree = mine()", True),
        (
            "from .factory import make, plain\none = plain()\ndef later():\n    return make(3)",
            False,
        ),
        ("import gpubuild as gb\n# @gb.kernel\n'''gb.kernel'''\nkernels = gb.load('pkg')", False),
        ("import warp as wp\n@wp.kernel\ndef f(): ...", False),
    ],
)
def test_only_files_that_make_kernels_are_claimed(tmp_path, text, is_claimed):
    project = Project(tmp_path)
    project.write("factory.py", FACTORY)
    project.write("__init__.py", "from gpubuild import kernel\nfrom .factory import make as build")
    context = Context(tmp_path, {}, tmp_path, (tmp_path,))
    assert PythonFrontend().claims(project.write("file.py", text), context) == is_claimed


def compiled(project):
    finished = project.build("--json", GPUBUILD_CACHE=str(project.root / ".cache"))
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return sorted(json.loads(finished.stdout)["compiled"])


def test_factories_helpers_and_missing_libraries(tmp_path):
    project = Project(tmp_path)
    project.write("factory.py", FACTORY)
    constants = project.write("constants.py", "SCALE = 3")
    project.write("scaling.py", "from . import constants\ndef scale(v): return v * constants.SCALE")
    project.write("made.py", "from .factory import make\nseven = make(7)")
    project.write("script.py", "raise SystemExit('this file has no kernels, so is not imported')")
    project.write("größe/__init__.py", "")
    project.write(
        "größe/核.py",
        """
        import importlib.util
        import not_installed.nn as nn
        from not_installed import jit

        import gpubuild as gb
        from ..scaling import scale

        try:
            import optional
        except ImportError:
            optional = None
        try:
            import needed
        except ImportError as error:
            raise RuntimeError("install it") from error
        EXTRA = 100 if optional or importlib.util.find_spec("absent") else 1

        class Model(nn.Module, frozen=True):
            @jit(fast=True)
            def forward(self, x: nn.Tensor | None = None): ...

        @gb.kernel
        def 核(local: gb.Array[int], half: int, größe: int):
            local[0] = scale(half) + größe + EXTRA
        """,
    )
    assert compiled(project) == ["pkg.größe.核.核", "pkg.made.seven"]

    # An edit that a `.pyc` would hide: the same size, and the same time.
    assert project.python("-c", "import pkg.scaling", PYTHONDONTWRITEBYTECODE="").returncode == 0
    status = constants.stat()
    constants.write_text("SCALE = 5")
    os.utime(constants, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert compiled(project) == ["pkg.größe.核.核"]

    os.utime(constants, (status.st_atime, status.st_mtime + 5))
    (tmp_path / "not_installed").mkdir()
    (tmp_path / "not_installed/__init__.py").write_text("jit = lambda **_: lambda f: f")
    (tmp_path / "not_installed/nn.py").write_text(
        "class Tensor: ...\nclass Module:\n    def __init_subclass__(cls, frozen): ..."
    )
    (tmp_path / "needed.py").touch()
    script = (
        "import numpy as np; from pkg.größe.核 import 核; from pkg.made import seven\n"
        "x = np.zeros(2, np.int32); 核[1, 1](x, 2, 30); seven[1, 1](x[1:]); print(x.tolist())"
    )
    finished = project.python("-c", script, GPUBUILD_JIT="0")
    assert finished.stdout == "[41, 7]\n", finished.stderr
