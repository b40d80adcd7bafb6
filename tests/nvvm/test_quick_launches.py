"""A repeated launch on CuPy's or JAX's arrays skips the general path, and none of its checks."""

import weakref

import numpy as np
import pytest

import gpubuild as gb
from gpubuild_runtime._kernels import kernel

SLOW = 3_000_000


@gb.kernel
def copy(x: gb.Array[gb.f32], y: gb.Array[gb.f32], rounds: int) -> None:
    state = gb.u32(1)
    for _ in range(rounds):
        state = (state ^ (state >> 7)) * 1664525 + 1
    for i in range(gb.thread_idx.x, min(len(x), len(y)), gb.block_dim.x):
        y[i] = x[i] if state or rounds else 0


@pytest.fixture
def cupy(cuda):
    return pytest.importorskip("cupy")


@pytest.fixture
def quick(monkeypatch):
    """Gives a launch that has its shortcut, and a list that grows at each general launch."""

    def quick(x, y):
        copy._launchers.clear()
        for _ in range(2):
            copy[1, 32](x, y, 0)
        general, call = [], kernel.Call
        monkeypatch.setattr(kernel, "Call", lambda *given: general.append(1) or call(*given))
        return copy[1, 32], general

    return quick


def test_cupy_arrays_keep_every_check(cupy, quick):
    x, y = cupy.arange(64, dtype=np.float32), cupy.zeros(64, np.float32)
    launch, general = quick(x, y)
    launch(x[3:9] * 2, y[1:], 0)
    assert (y[:9].tolist(), general) == ([0, 6, 8, 10, 12, 14, 16, 7, 8], [])
    launch(x[::-1], y, 0)
    assert (y.tolist(), general) == (x[::-1].tolist(), [1])
    for wrong in (x.astype(np.int32), x.reshape(8, 8)):
        with pytest.raises(gb.ArgumentError, match="'x'"):
            launch(wrong, y, 0)
    with cupy.cuda.Stream(non_blocking=True):
        launch(x, y, SLOW)
        assert y.tolist() == x.tolist()


def test_cupy_cannot_reuse_memory_that_a_quick_launch_still_reads(cuda, cupy, quick):
    y = cupy.zeros((80, 4096), np.float32)
    sources = [cupy.full(4096, k, np.float32) for k in range(80)]
    last = weakref.ref(sources[-1])
    cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        launch, general = quick(y[0], y[1])
        for k in range(80):
            launch(sources.pop(0), y[k], 10 * SLOW * (k == 0))
    others = [cupy.full(4096, -1, np.float32) for _ in range(80)]
    cuda.synchronize()
    assert (y.min(1).tolist(), general) == (list(range(80)), []), others
    assert last() is None


def test_jax_arrays_keep_every_check(cuda, quick):
    jnp = pytest.importorskip("jax.numpy")
    x, y = jnp.arange(8.0), cuda.zeros(8, np.float32)
    launch, general = quick(x, y)
    launch(x[2:] * 3, y, SLOW)
    others = [x[2:] * -1 for _ in range(4)]
    assert (y.to_numpy().tolist(), general) == ([6, 9, 12, 15, 18, 21, 6, 7], []), others
    (deleted := x + 1).delete()
    for wrong in (x.astype(np.int32), x.reshape(2, 4), deleted):
        with pytest.raises(gb.ArgumentError, match="'x'"):
            launch(wrong, y, 0)
    with pytest.raises(gb.ArgumentError, match="JAX array"):
        launch(x, x, 0)
