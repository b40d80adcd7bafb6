"""Warp operations and float atomics, on the hardware where a device has them."""

import numpy as np
import pytest

import gpubuild as gb
from gpubuild.testing import from_ir
from gpubuild.transforms import simplify
from gpubuild_runtime._drivers.opencl import _executable
from gpubuild_runtime._drivers.wgpu import _queue
from gpubuild_wgsl._shader import artifacts
from nvvm.building import translate


@gb.kernel
def _passing(x: gb.Array[gb.i64], out: gb.Array2D[gb.i64]) -> None:
    t = gb.thread_idx.y * gb.block_dim.x + gb.thread_idx.x
    if t % 7 == 3:
        return
    out[0, t] = gb.shuffle_down(x[t], 1) if t % 5 else -1
    out[1, t] = gb.warp_sum(x[t])
    out[2, t] = gb.ballot(x[t] % 2 == 0)


def _check(block):
    count = int(np.prod(block))
    x = np.random.default_rng(0).integers(-(2**50), 2**50, count)
    from_ir(translate(_passing))[1, block](x, found := np.zeros((3, count), np.int64))
    for t in (present := [t for t in range(count) if t % 7 != 3]):
        warp = [k for k in present if k // 32 == t // 32]
        source = t + (t + 1 in warp and (t + 1) % 5 != 0)
        votes = sum(1 << k % 32 for k in warp if x[k] % 2 == 0)
        assert found[:, t].tolist() == [x[source] if t % 5 else -1, x[warp].sum(), votes], t


@pytest.mark.parametrize("block", [64, 45, (5, 9)])
def test_whichever_way_a_device_takes(each_backend, block):
    _check(block)


def test_on_opencl_subgroups(opencl, monkeypatch):
    """PoCL has Intel's extensions, though as it is no GPU it gains nothing from them."""
    chosen, choose = [], _executable.OpenclExecutable._version

    def noting(self, block):
        chosen.append(choose(self, block))
        return chosen[-1]

    monkeypatch.setattr(_executable, "_subgroups_are_warps", lambda *_: True)
    monkeypatch.setattr(_executable.OpenclExecutable, "_version", noting)
    _check(64)
    assert [details["thread_bytes"] for _, details in chosen] == [[]]


def test_the_probe_tells_subgroups_of_32_from_others(vulkan, monkeypatch):
    monkeypatch.setattr(_queue, "_ONE_SUBGROUP_SIZE", _queue.re.compile(""))
    with (queue := vulkan._processor._queue):
        assert queue._has_warps((64, 1, 1)) == ("llvmpipe" not in queue.name)
        [shader] = (a for a in artifacts(simplify(translate(_passing))) if a.target == "subgroups")
        assert shader.details["thread_bytes"] == 0
        queue.pipeline(shader.data.decode())


@gb.kernel
def _totalling(x: gb.Array[gb.f32], total: gb.Array[gb.f32]) -> None:
    gb.atomic_add(total, 0, gb.warp_sum(x[gb.global_idx.x]))


@pytest.mark.parametrize("api", ["vulkan", "gl"])
def test_float_atomics_with_and_without_the_devices_own(api, request):
    queue = request.getfixturevalue(api)._processor._queue
    assert ("shader-float32-atomic" in queue.adapter.features) == (api == "vulkan")
    _totalling[4, 64](np.arange(256, dtype=np.float32), total := np.ones(1, np.float32))
    assert total[0] == 1 + 32 * sum(range(256))
