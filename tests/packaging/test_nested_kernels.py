"""A kernel that is defined in a function reaches the wheel, or the build says that it does not."""

import pytest

SOURCE = """\
import math
import gpubuild as gb

def plain(x):
    @gb.kernel
    def k(x: gb.Array[gb.f32]) -> None:
        x[0] *= math.sqrt(4)
    k[1, 1](x)

class Holder:
    def with_locals(self, x, unused=None):
        from gpubuild import kernel, f32
        BASE = 2
        FACTOR = BASE + 1
        def times(v):
            return v * FACTOR
        def k(x: gb.Array[f32]) -> None:
            x[0] = times(x[0])
        if len(x):
            kernel(k, block=1).over(1)(x)

def called_elsewhere(factor):
    @gb.kernel
    def k(x: gb.Array[gb.f32]) -> None:
        x[0] *= factor
    return k

def never_called(factor):
    @gb.kernel
    def uses_a_parameter(x: gb.Array[gb.f32]) -> None:
        x[0] *= factor
    step = 1
    step += 1
    @gb.kernel
    def uses_a_variable(x: gb.Array[gb.f32]) -> None:
        x[0] *= step
    @gb.kernel
    def faulty(x: gb.Array[gb.f32]) -> None:
        x[0] *= missing
    return uses_a_parameter
"""
USE = """\
import numpy as np, gpubuild as gb
from blur import kernels, other
x = np.ones(1, np.float32)
kernels.plain(x), kernels.Holder().with_locals(x), other.five[1, 1](x)
print(x)
try:
    kernels.never_called(7)[1, 1](x)
except gb.ArtifactError as error:
    print(error)
"""


@pytest.mark.parametrize(
    "header", ["", pytest.param("from __future__ import annotations; ", marks=pytest.mark.long)]
)
def test_those_that_never_vary_are_built_and_the_rest_draw_warnings(project, layered, header):
    project.write("src/blur/__init__.py")
    project.write("src/blur/kernels.py", header + SOURCE)
    project.write("src/blur/other.py", "from . import kernels\nfive = kernels.called_elsewhere(5)")
    site = project.root.with_name("site-packages")
    result = project.build_in_place(site)
    assert {(d.location.line, d.message.split()[-1]) for d in result.diagnostics} == {
        (30, "imported"),
        (35, "imported"),
        (39, "defined"),
    }
    for name, data in project.files("src").items():
        (site / name.removeprefix("src/")).write_bytes(data)
    output = layered.run(
        "python", "-c", USE, PYTHONPATH=site, GPUBUILD_JIT=0, GPUBUILD_DEVICE="cpu"
    )
    assert output.startswith("[30.]\n")
    assert output.endswith("To compile it now, install gpubuild[build]\n")
