"""Arguments that share memory, buffers at odd places, pinned and unified memory, command lists."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpubuild as gb
from gpubuild import ir
from gpubuild.testing import from_ir

HERE = ir.Location("memory")


@gb.kernel
def _adding(source: gb.Array[int], target: gb.Array[int]) -> None:
    i = gb.global_idx.x
    if i < len(target):
        target[i] += source[i]


@gb.kernel
def _punning(words: gb.Array[int], floats: gb.Array[gb.f32], pieces: gb.Array[gb.u8]) -> None:
    i = gb.global_idx.x
    words[i] = 1
    floats[i] = 2.0
    pieces[4 * i] = 7
    words[i] += 1


def test_arguments_of_different_types_may_be_one_memory(vendor):
    words = np.zeros(50, np.int32)
    _punning[1, 50](words, words.view(np.float32), words.view(np.uint8))
    assert words.tolist() == [0x40000008] * 50


def test_views_of_one_array_at_any_offsets(vendor):
    host = np.arange(1000, dtype=np.int32)
    array = vendor.to_device(host)
    for source, target in [(1, 900), (701, 3), (65, 65)]:
        _adding[1, 128](array[source : source + 100], array[target : target + 100])
        host[target : target + 100] += host[source : source + 100]
    _adding[1, 128](array[1000:], array[:0])
    np.testing.assert_array_equal(array, host)


def test_a_union_and_a_narrow_field_beside_a_wide_atomic_one(each_backend):
    fields = [("count", ir.U64, 0), ("real", ir.F32, 8), ("bits", ir.I32, 8), ("tag", ir.I8, 13)]
    record = ir.Record("union", tuple(ir.Field(*field) for field in fields), 16, 8)
    b = ir.Builder(HERE)
    cells = ir.array_parameter("cells", record)
    i, base = b.global_idx("x"), cells.slots[0]
    b.atomic("add", ir.Address(base, b.apply("and", i, 1)), ir.const(ir.U64, 2**33 + 1))
    b.store(ir.Address(base, i, 8), b.convert(i, ir.F32))
    high = b.apply("shr", b.load(ir.Address(base, i, 8), ir.I32), 23)
    b.store(ir.Address(base, i, 13), b.convert(high, ir.I8))
    found = np.zeros(40, record.dtype)
    from_ir(ir.Kernel("fields", (cells,), b.finish(), HERE))[1, 40](found)
    assert found["count"].tolist() == [20 * (2**33 + 1)] * 2 + [0] * 38
    np.testing.assert_array_equal(found["real"], np.arange(40))
    np.testing.assert_array_equal(found["tag"], (found["bits"] >> 23).astype(np.int8))


@gb.kernel
def _numbering(out: gb.Array[int]) -> None:
    out[gb.block_idx.x] = gb.grid_dim.x - gb.block_idx.x


def test_more_blocks_than_one_dispatch_takes(each_backend):
    out = np.zeros(140_000, np.int32)
    _numbering[len(out), 1](out)
    np.testing.assert_array_equal(out, np.arange(len(out), 0, -1))


def test_copies_and_fills_of_single_bytes(vendor):
    rng = np.random.default_rng(0)
    host = rng.integers(0, 256, 64, np.uint8)
    array = vendor.to_device(host)
    for start, size, other in rng.integers(0, 16, (30, 3)).tolist():
        mine, theirs = slice(start, start + size), slice(32 + other, 32 + other + size)
        host[mine] = fresh = rng.integers(0, 256, size, np.uint8)
        array[mine].copy_from(fresh)
        array[theirs].copy_from(array[mine])
        array[mine].fill(other % 3)
        host[theirs], host[mine] = fresh, other % 3
        np.testing.assert_array_equal(array[start:], host[start:])


def test_a_command_list_sees_new_contents_at_every_kind_of_step(vendor):
    x, y = vendor.zeros(8, np.int32), vendor.zeros(8, np.int32)
    pieces = vendor.zeros(9, np.uint8)
    with vendor.record() as steps:
        y.fill(5)
        _adding[1, 8](x[::-1], y)
        y[:4].copy_from(y[4:])
        pieces[1:4].copy_from(pieces[5:8])
    assert not y.to_numpy().any()
    for scale in (1, 10):
        x.copy_from(scale * np.arange(8, dtype=np.int32))
        pieces.copy_from(scale * np.arange(9, dtype=np.uint8))
        steps.run()
        assert y.to_numpy().tolist() == [5 + scale * k for k in (3, 2, 1, 0)] * 2
        assert pieces.to_numpy().tolist() == [scale * k for k in (0, 5, 6, 7, 4, 5, 6, 7, 8)]


def test_launches_from_eight_threads_on_streams_of_their_own(vendor):
    def work(number):
        stream, total = vendor.stream(), vendor.zeros(64, np.int32)
        for _ in range(10):
            _adding[1, 64, stream](vendor.to_device(np.full(64, number, np.int32)), total)
        return set(total.to_numpy().tolist())

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [{10 * number} for number in range(8)]


def test_copies_between_the_devices_of_three_drivers(opencl, vulkan):
    host = np.arange(24, dtype=np.int32).reshape(4, 6)
    first = opencl.to_device(gb.device("cpu").to_device(host))
    second = vulkan.empty((6, 4), np.int32)
    second.copy_from(first.T)
    np.testing.assert_array_equal(second, host.T)
    with pytest.raises(gb.ArgumentError, match=r"'source' is on opencl.*'target' is on wgpu"):
        _adding[1, 4](first[0], second[0])


@pytest.mark.parametrize("name", ["cpu", "cuda", "opencl", "vulkan"])
def test_pinned_memory(name, request):
    device = request.getfixturevalue(name)
    host = device.pinned((3, 50), np.int32)
    host[...] = np.arange(3)[:, None]
    row = host[1]
    _adding[1, 50](host[2], row)
    np.testing.assert_array_equal(device.to_device(host), np.repeat([[0], [3], [2]], 50, 1))
    del host
    gc.collect()
    assert row.tolist() == [3] * 50
    assert device.pinned(0, np.float32).shape == (0,)


@pytest.mark.parametrize("name", ["cpu", "cuda", "opencl", "vulkan"])
def test_unified_memory(name, request):
    device = request.getfixturevalue(name)
    if name == "vulkan" or (name == "opencl" and "NVIDIA" in device.description):
        with pytest.raises(gb.LaunchError, match="has no unified memory"):
            device.unified(4, np.int32)
        return
    array = device.unified((2, 50), np.int32)
    view = array.host_view()
    view[0], view[1] = np.arange(50), 100
    _adding[1, 50](array[0], array[1])
    assert array[1, ::2].host_view().tolist() == list(range(100, 150, 2))
    del array
    gc.collect()
    assert view[1].tolist() == list(range(100, 150))
    if name != "cpu":
        with pytest.raises(gb.ArgumentError, match=r"device\.unified"):
            device.empty(4, np.int32).host_view()
