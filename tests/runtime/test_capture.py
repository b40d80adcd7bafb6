"""Launches go into a CUDA graph that someone else is capturing, here through the driver itself."""

import contextlib

import numpy as np
import pytest

import gpubuild as gb
from gpubuild_runtime._device.operands import FrameworkBuffer

Ints = gb.Array[gb.i32]


@gb.kernel
def running(x: Ints, keys: Ints, sums: Ints) -> None:
    """A checked gather, a reduction and a scan."""
    least = so_far = 0
    for i in gb.forall(len(keys)):
        least = min(least, x[keys[i]])
    for i in gb.forall(len(sums)):
        so_far += x[i] - least
        sums[i] = so_far


@gb.kernel
def mix(keys: Ints, short: Ints, long: Ints) -> None:
    """Each loop is tested on the device, and the second needs more scratch memory for that."""
    for i in gb.forall(len(keys)):
        short[keys[i]] = short[keys[i]] * 3 % 101 + i
    for i in gb.forall(len(keys)):
        long[keys[i]] = long[keys[i]] * 3 % 101 + i


@gb.kernel
def total(x: Ints) -> int:
    return x.sum()


@contextlib.contextmanager
def captured(gpu, stream):
    """Gives a function that replays the work of its block."""
    call, graphs = gpu._processor._call, []
    call("cuStreamBeginCapture", stream.handle, 0)
    yield lambda: (call("cuGraphLaunch", graphs[0], stream.handle), stream.synchronize())
    graphs.append(call("cuGraphInstantiate", call("cuStreamEndCapture", stream.handle), 0))


def test_a_replay_runs_each_kind_of_launch_on_new_contents(cuda, monkeypatch):
    stream, numbers = cuda.stream(), np.random.default_rng(0)
    host = [np.zeros(n, np.int32) for n in (3000, 500, 3000, 600, 2000)]
    arrays = [cuda.to_device(each) for each in host]
    x, keys, sums, short, long = (
        FrameworkBuffer(stream, each.dtype, each.shape, each._operand.address) for each in arrays
    )
    odd = FrameworkBuffer(stream, x.dtype, (1500,), sums.address + 4, (8,))
    cuda.synchronize()
    for _ in range(3):  # So that it has its fast path.
        running(x, keys, sums)
    with monkeypatch.context() as patch, captured(cuda, stream) as replay:
        patch.setattr(cuda._processor, "free", (freed := []).append)
        running(x, keys, sums)
        with pytest.raises(gb.LaunchError, match="graph is being captured"):
            total(x)
        running(x, keys, odd)
        mix(keys, short, long)
    assert not freed
    for _ in range(2):
        for array, values in zip(arrays, host, strict=True):
            values[:] = numbers.integers(-9, 99, len(values))
            if array is arrays[1]:
                values[:] = numbers.permutation(600)[:500]
            array.copy_from(values)
        cuda.synchronize()
        replay()
        running.function(*host[:3])
        running.function(*host[:2], host[2][1::2])
        mix.function(host[1], *host[3:])
        for array, values in zip(arrays, host, strict=True):
            np.testing.assert_array_equal(array.to_numpy(), values)
