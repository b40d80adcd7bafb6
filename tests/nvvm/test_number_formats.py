"""How NVIDIA GPUs load and convert narrow floats and complex numbers."""

import re
from dataclasses import replace

import numpy as np
import pytest

import gpubuild as gb
from gpubuild import ir
from gpubuild._forall import lower
from gpubuild.transforms import widen_narrow_floats
from gpubuild_nvvm._compilation import Compilation
from gpubuild_nvvm._toolchain.conversions import with_conversions
from nvvm.building import BACKEND, context, translate, usual
from python_frontend.test_narrow_floats import KINDS, assert_same, every_value, nearest


@gb.kernel
def narrow(
    x: gb.Array[gb.f32], a: gb.Array[gb.bf16], b: gb.Array[gb.f8e4m3], c: gb.Array[gb.f8e5m2]
):
    x[0] = a[1] + b[1] + c[1]
    a[0], b[0], c[0] = x[1], x[1], x[1]


def test_each_architecture_gets_the_instructions_that_it_has():
    kernel = widen_narrow_floats(translate(narrow), marks=True)
    options = context(architectures=("sm_75", "sm_86", "sm_90"), variants=False)
    ptx, *cubins = BACKEND.compile(kernel, options)
    assert len(cubins) == 3

    def left(architecture):
        text = with_conversions(ptx.data.decode(), architecture)
        return {name for name in ir.CONVERSIONS if f".b32 {name};" in text}

    assert left("sm_70") == set(ir.CONVERSIONS)
    assert left("sm_86") == {"encode_f8e4m3", "encode_f8e5m2", "decode_f8e4m3"}
    assert left("sm_90a") == left("sm_120") == set()


@pytest.mark.parametrize("kind", KINDS)
def test_the_instructions_convert_as_ml_dtypes_does(cuda, kind, monkeypatch, tmp_path):
    """They are put into the PTX itself, which is all that the emulated GPU takes."""
    if int(re.search(r"sm_(\d+)", repr(cuda))[1]) < 90:
        pytest.skip("the GPU lacks some of the instructions")
    portable, texts = Compilation.artifacts, []

    def for_hopper(*arguments):
        ptx, *cubins = portable(*arguments)
        texts.append(with_conversions(ptx.data.decode(), "sm_90"))
        return [replace(ptx, data=texts[-1].encode()), *cubins]

    monkeypatch.setattr(Compilation, "artifacts", for_hopper)
    monkeypatch.setenv("GPUBUILD_CACHE", str(tmp_path))

    @gb.kernel
    def convert(x: gb.Array[kind], wide: gb.Array2D[gb.f32], out: gb.Array2D[kind]):
        for k, i in gb.forall(len(out), len(x)):
            out[k, i] = wide[k + 1, i]
        for i in gb.forall(len(x)):
            wide[0, i] = x[i]

    x = every_value(kind)
    with np.errstate(all="ignore"):
        exact = x.astype(np.float32)
        halves = exact / 2 + np.roll(exact, 1) / 2
        around = [np.nextafter(halves, np.float32(side)) for side in (-np.inf, np.inf)]
        tie = np.float32(61440)
        edges = np.resize(np.float32([tie, np.nextafter(tie, 0), -tie, np.inf, -np.inf]), len(x))
        wide = np.stack([exact * 0, exact, halves, *around, exact * 4, edges])
    convert(x, wide, out := np.zeros(wide[1:].shape, kind))
    assert any("x2.f32" in text for text in texts)
    assert_same(wide[0], exact)
    assert_same(out, nearest(wide[1:], kind))


@pytest.mark.parametrize(
    "kind, load", [(gb.bf16, "v4"), (gb.f8e4m3, "v[24]"), (gb.c64, "v4.f32"), (gb.c128, "v2.f64")]
)
def test_a_loop_loads_several_numbers_at_once(kind, load):
    @gb.kernel
    def square(x: gb.Array[kind], out: gb.Array[kind]):
        for i in gb.forall(len(x)):
            out[i] = x[i] * x[i]

    stage = lower(translate(square), BACKEND.target(context())).stages[0]
    [ptx] = BACKEND.compile(widen_narrow_floats(usual(stage), marks=True), context(draft=True))
    assert re.search(rf"ld\.global(\.nc)?\.{load}", ptx.data.decode())
