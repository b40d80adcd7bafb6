"""Complex numbers, bf16 and the 8-bit floats, in the arrays of PyTorch, CuPy and JAX."""

from typing import TypeVar

import numpy as np
import pytest

import gpubuild as gb

KINDS = gb.c64, gb.bf16, gb.f8e4m3, gb.f8e5m2
T = TypeVar("T", *KINDS)


@gb.kernel(shapes="(n)->(n)")
def scaled(x: gb.Array[T], gain: T, y: gb.Array[T]) -> None:
    for i in gb.forall(len(x)):
        y[i] = gain * x[i]


def numbers(kind):
    return ([1 + 2j, -0.5j], 2j, [-4 + 2j, 1]) if kind is gb.c64 else ([1.5, -0.5], 2.0, [3, -1])


@pytest.mark.long
@pytest.mark.parametrize("kind", KINDS)
def test_pytorch(device, kind):
    torch = pytest.importorskip("torch")
    given, gain, wanted = numbers(kind)
    where = "cuda" if device.kind == "cuda" else "cpu"
    x = torch.tensor(given, device=where).to(getattr(torch, np.dtype(kind).name))
    for factor in (gain, gain, gain, torch.tensor(gain)):
        y = scaled(x, factor)
        assert (y.dtype, y.tolist()) == (x.dtype, wanted)
    assert torch.from_dlpack(scaled(device.to_device(x), gain)).tolist() == wanted
    if kind is gb.c64:
        with pytest.raises(gb.ArgumentError, match="resolve_conj"):
            scaled(x.conj(), gain)


@pytest.mark.long
@pytest.mark.parametrize("kind", KINDS)
def test_jax(device, kind):
    jax = pytest.importorskip("jax")
    given, gain, wanted = numbers(kind)
    place = jax.devices("gpu" if device.kind == "cuda" else "cpu")[0]
    y = scaled(jax.device_put(np.array(given, kind), place), gain)
    assert isinstance(y, jax.Array)
    assert (y.dtype, np.asarray(y).tolist()) == (kind, wanted)


@pytest.mark.parametrize("kind", [gb.c64, gb.bf16])
def test_cupy(cuda, kind):
    cupy = pytest.importorskip("cupy")
    if kind is gb.bf16 and int(cupy.__version__.partition(".")[0]) < 14:
        pytest.skip("needs an NVIDIA GPU with CuPy 14, the first to have bf16")
    given, gain, wanted = numbers(kind)
    for _ in range(3):
        assert scaled(cupy.asarray(np.array(given, kind)), gain).get().tolist() == wanted
