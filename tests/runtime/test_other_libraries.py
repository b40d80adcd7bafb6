"""Arrays of PyTorch, CuPy, JAX and anything with DLPack are used in place, in stream order."""

import array
import gc
import weakref

import numpy as np
import pytest

import gpubuild as gb


@gb.kernel
def add(x: gb.Array[gb.f32], y: gb.Array[gb.f32]) -> None:
    i = gb.global_idx.x
    if i < len(y):
        y[i] += x[i]


@gb.kernel
def slow_copy(x: gb.Array[gb.f32], y: gb.Array[gb.f32], rounds: int) -> None:
    state = gb.u32(1)
    for _ in range(rounds):
        state = (state ^ (state >> 7)) * 1664525 + 1
    for i in range(gb.thread_idx.x, len(y), gb.block_dim.x):
        y[i] = x[i] if state or rounds else 0


SLOW = 3_000_000


class OnlyDLPack:
    def __init__(self, inner):
        self.__dlpack__, self.__dlpack_device__ = inner.__dlpack__, inner.__dlpack_device__


class OnlyInterface:
    def __init__(self, inner):
        self.inner, self.__cuda_array_interface__ = inner, inner.__cuda_array_interface__


@pytest.fixture
def torch(cuda):
    return pytest.importorskip("torch")


@pytest.fixture
def cupy(cuda):
    return pytest.importorskip("cupy")


def test_host_memory_through_dlpack_and_buffers(anywhere):
    x, y = np.arange(8, dtype=np.float32), np.zeros(8, np.float32)
    x.flags.writeable = False
    add.over(4)(OnlyDLPack(x[4:]), OnlyDLPack(y[::-2]))
    assert y.tolist() == [0, 7, 0, 6, 0, 5, 0, 4]
    with pytest.raises(gb.ArgumentError, match=r"'y'.*read-only"):
        add.over(8)(y, OnlyDLPack(x))
    plain = array.array("f", [1, 1])
    add.over(2)(x, plain)
    assert plain.tolist() == [1, 2]


def test_an_exported_array_outlives_its_owner(cpu):
    ours = cpu.to_device(np.arange(6, dtype=np.float32))
    theirs = np.from_dlpack(ours[::2])
    ours.fill(3)
    del ours
    gc.collect()
    cpu.zeros(6, np.float32)
    assert theirs.tolist() == [3, 3, 3]


def test_torch_tensors_in_place(torch):
    x, y = torch.arange(8.0, device="cuda"), torch.zeros(8, device="cuda")
    launch = add.over(8)
    for _ in range(4):
        launch(x, y)
    launch(x[:4], y[::2])
    on_host = torch.ones(8)
    launch(x, on_host)
    assert y.tolist() == [0, 4, 9, 12, 18, 20, 27, 28]
    assert on_host.tolist() == list(range(1, 9))
    leaf = torch.ones(8, device="cuda", requires_grad=True)
    launch(leaf.detach(), x)
    assert x.tolist() == list(range(1, 9))
    for wrong, message in [
        (leaf, "requires grad"),
        (y.double(), "float64"),
        (y.bfloat16(), "bfloat16"),
        (y.to_sparse(), "not stored plainly"),
    ]:
        with pytest.raises(gb.ArgumentError, match=f"'y'.*{message}"):
            launch(x, wrong)
    with pytest.raises(gb.ArgumentError, match="not stored plainly"):
        gb.device("cuda").to_device(torch.tensor([1j]).conj())


def test_torch_streams_order_the_launch(torch, cuda):
    side, launch = torch.cuda.Stream(), add.over(64)
    x, y = torch.zeros(64, device="cuda"), torch.zeros(64, device="cuda")
    for _ in range(3):
        launch(x, y)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        for value, stream in enumerate([None, None, None, cuda.stream(), torch.cuda.Stream()], 1):
            torch.cuda._sleep(20_000_000)
            x.fill_(value)
            (launch if stream is None else add.over(64, stream=stream))(x, y)
            torch.cuda.synchronize()
    assert y.tolist() == [15] * 64


def test_a_temporary_dropped_during_a_launch(torch, cupy, cuda):
    stream = cuda.stream()
    for full in (
        lambda value: torch.full((4096,), value, device="cuda"),
        lambda value: cupy.full(4096, value, np.float32),
        lambda value: cuda.to_device(np.full(4096, value, np.float32)),
    ):
        y = cuda.zeros(4096, np.float32)
        slow_copy[1, 32, stream](full(7.0), y, SLOW)
        others = [full(-1.0) for _ in range(4)]
        assert set(y.to_numpy().tolist()) == {7}, others
    kept = weakref.ref(x := torch.ones(4096, device="cuda"))
    slow_copy[1, 32, stream](x, y, 1)
    del x
    cuda.synchronize()
    assert kept() is None


def test_our_arrays_are_ready_for_other_libraries(torch, cupy, cuda):
    x = cuda.to_device(np.arange(64, dtype=np.float32))
    busy = torch.cuda.Stream()
    for borrow in (torch.from_dlpack, cupy.from_dlpack, cupy.asarray):
        y = cuda.zeros(64, np.float32)
        slow_copy[1, 32, busy](x, y, SLOW)
        theirs = borrow(y[::2])
        assert theirs.tolist() == list(range(0, 64, 2))
        theirs += 1
        assert y.to_numpy()[:4].tolist() == [1, 1, 3, 3]


def test_cupy_arrays_and_streams(cupy, cuda):
    x, y = cupy.arange(8, dtype=np.float32), cupy.zeros(8, np.float32)
    cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as side:
        slow_copy[1, 32](x[::-1], y, SLOW)
        y *= 2
        described = OnlyInterface(y)
    add.over(8)(OnlyDLPack(x), described)
    add.over(8, stream=side)(x, y)
    cuda.synchronize()
    assert y.tolist() == [14] * 8


def test_jax_arrays_are_read_but_not_written(cuda):
    jnp = pytest.importorskip("jax.numpy")
    x, y = jnp.arange(8.0) * 2, cuda.zeros(8, np.float32)
    add.over(8)(x, y)
    assert jnp.from_dlpack(y).tolist() == x.tolist()
    with pytest.raises(gb.ArgumentError, match=r"'y'.*JAX array"):
        add.over(8)(y, x)
