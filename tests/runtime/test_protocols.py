"""DLPack and `__cuda_array_interface__`, field by field, on arrays and capsules made by hand."""

import ctypes
import gc
import threading
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import gpubuild as gb
from gpubuild_runtime._device import array as _array
from gpubuild_runtime._device import dlpack

NUMPY_HAS_VERSIONS = np.lib.NumpyVersion(np.__version__) >= "2.1.0"
needs_versions = pytest.mark.skipif(not NUMPY_HAS_VERSIONS, reason="needs NumPy 2.1")


@gb.kernel
def add(x: gb.Array[int], y: gb.Array[int]) -> None:
    for i in range(len(y)):
        y[i] += x[i]


class Producer:
    """Hands over a NumPy array's capsule, with some of its fields changed."""

    def __init__(self, array, device=(1, 0), **fields):
        self.array, self.device, self.fields = array, device, fields

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, **asked):
        self.asked = asked
        capsule = self.array.__dlpack__(max_version=(1, 0))
        tensor, header = dlpack._open(capsule)
        for name, value in self.fields.items():
            setattr(tensor if hasattr(tensor, name) else header, name, value)
        return capsule


def numbers(count=4):
    return np.arange(count, dtype=np.int32)


@needs_versions
def test_a_capsule_with_an_offset_no_strides_and_a_later_minor_version(anywhere):
    whole = numbers(6)
    part = Producer(whole[:4], byte_offset=8, strides=None, minor=9)
    add[1, 1](numbers(), part)
    assert whole.tolist() == [0, 1, 2, 4, 6, 8]
    assert part.asked == {"stream": None, "max_version": (1, 0), "copy": False}
    add[1, 1](whole, Producer(whole[:0], data=0))


@needs_versions
@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"major": 2}, "DLPack 2"),
        ({"flags": 1}, "read-only"),
        ({"flags": 2}, "only as a copy"),
        ({"lanes": 4}, "no type for its dtype"),
        ({"code": 3, "bits": 16}, "no type for its dtype"),
        ({"device": (10, 0)}, "device type 10"),
        ({"device_type": 2}, "different devices"),
    ],
)
def test_a_capsule_that_cannot_be_written_is_refused_and_released(cpu, fields, message):
    array = numbers()
    with pytest.raises(gb.ArgumentError, match=f"'y'.*{message}"):
        add[1, 1](numbers(), Producer(array, **fields))
    assert array.tolist() == [0, 1, 2, 3]
    alive = weakref.ref(array)
    del array
    gc.collect()
    assert alive() is None


def test_a_producer_from_before_versions(cpu):
    array = numbers()
    old = SimpleNamespace(
        __dlpack__=lambda stream: array.__dlpack__(), __dlpack_device__=lambda: (1, 0)
    )
    add[1, 1](old, result := numbers())
    with pytest.raises(gb.ArgumentError, match=r"'y'.*no version"):
        add[1, 1](result, old)
    assert (result.tolist(), array.tolist()) == ([0, 2, 4, 6], [0, 1, 2, 3])


@needs_versions
def test_our_capsules(device):
    if (place := device._processor.dlpack_device) is None:
        with pytest.raises(BufferError):
            device.zeros(1, int).__dlpack__()
        return
    ours = device.to_device(numbers(12).reshape(3, 4))
    for asked in (None, (0, 8)):
        assert '"dltensor"' in repr(ours.__dlpack__(max_version=asked))

    def lent(array, **options):
        capsule = array.__dlpack__(max_version=(2, 0), **options)
        tensor, header = dlpack._open(capsule)
        assert (header.major, tensor.code, tensor.bits, tensor.lanes) == (1, 0, 32, 1)
        return {
            "start": tensor.data and tensor.data + tensor.byte_offset - ours._slots[0],
            "device": (tensor.device_type, tensor.device_id),
            "shape": tensor.shape[: tensor.ndim],
            "strides": tensor.strides[: tensor.ndim],
            "flags": header.flags,
        }

    view = {"start": 20, "device": place, "shape": [2, 2], "strides": [4, 2], "flags": 0}
    for options in ({}, {"copy": False}, {"dl_device": place}, {"stream": -1}):
        assert lent(ours[1:, 1::2], **options) == view
    copy = lent(ours[1:, 1::2], copy=True)
    assert (copy["flags"], copy["strides"], copy["device"]) == (2, [2, 1], place)
    assert not 0 <= copy["start"] < ours.nbytes
    assert dlpack._open(empty := ours[:0].__dlpack__())[0].data == 0, empty
    assert np.from_dlpack(ours[:0], device="cpu").shape == (0, 4)
    assert np.from_dlpack(ours.T, device="cpu").tolist() == numbers(12).reshape(3, 4).T.tolist()
    with pytest.raises(BufferError):
        ours.__dlpack__(dl_device=(10, 0))
    if device.kind == "cuda":
        assert lent(ours, dl_device=(1, 0))["flags"] == 2
        with pytest.raises(BufferError):
            ours.__dlpack__(dl_device=(1, 0), copy=False)


def test_a_capsule_holds_the_memory_until_it_is_dropped_or_its_consumer_is(cpu, monkeypatch):
    freed, free = [], cpu._processor.free
    gc.collect()
    monkeypatch.setattr(cpu._processor, "free", lambda at: (freed.append(at), free(at)))
    for take in (lambda array: array.__dlpack__(), np.from_dlpack):
        holder = take(cpu.zeros(4, int))
        assert not freed
        del holder
        assert len(freed) == 1
        freed.clear()


@pytest.fixture
def gpu(request, drivers, monkeypatch):
    """A real GPU if there is one, or else a stand-in under its name."""
    try:
        return gb.device("cuda")
    except gb.LaunchError:
        request.getfixturevalue("discrete")
    drivers["cuda"] = drivers["discrete"]
    monkeypatch.setattr("gpubuild_runtime._device.discovery._opened", {})
    return gb.device("cuda")


def described(array, **changes):
    interface = {**array.__cuda_array_interface__, **changes}
    return SimpleNamespace(array=array, __cuda_array_interface__=interface)


def test_our_cuda_array_interface(gpu):
    ours = gpu.zeros((3, 4), np.int32)
    address = ours._slots[0]
    assert ours.__cuda_array_interface__ == {
        "version": 3,
        "data": (address, False),
        "shape": (3, 4),
        "strides": None,
        "typestr": "<i4",
        "descr": [("", "<i4")],
        "stream": 1,
    }
    view = ours[::-1, 1].__cuda_array_interface__
    assert (view["data"][0], view["strides"]) == (address + 36, (-16,))
    assert ours[:0].__cuda_array_interface__["data"] == (0, False)
    assert not hasattr(gb.device("cpu").zeros(1, int), "__cuda_array_interface__")


def test_another_librarys_cuda_array_interface(gpu):
    x, y = gpu.to_device(numbers()), gpu.zeros(4, np.int32)
    side = gpu.stream()
    for stream in (None, 1, 2, side.handle):
        add[1, 1](described(x[::-1], stream=stream), described(y, strides=[4], mask=None))
    add[1, 1](x, described(y[:0]))
    assert y.to_numpy().tolist() == [12, 8, 4, 0]
    for changes, message in [
        ({"mask": described(x)}, "mask"),
        ({"data": (y._slots[0], True)}, "read-only"),
        ({"data": (0, False)}, "no address"),
        ({"data": (ctypes.addressof(on_host := ctypes.c_int()), False)}, "on no CUDA device"),
        ({"typestr": ">i4"}, "byte order"),
        ({"strides": (4, 4)}, "did not hand it over"),
        ({"stream": -1}, "not a stream"),
        ({"version": 4}, "version 4"),
    ]:
        with pytest.raises(gb.ArgumentError, match=f"'y'.*{message}"):
            add[1, 1](x, described(y, **changes))
    assert (y.to_numpy().tolist(), on_host.value) == ([12, 8, 4, 0], 0)


def test_records_come_by_the_interface_where_dlpack_cannot_carry_them(gpu):
    padded = np.dtype([("on", "?"), ("weight", "f8")], align=True)
    ours = gpu.to_device(np.array([(True, 2.5)], padded))
    both = described(ours)
    both.__dlpack__, both.__dlpack_device__ = ours.__dlpack__, lambda: (2, 0)
    assert gpu.to_device(both).to_numpy().tolist() == [(True, 2.5)]


@gb.kernel
def slowly_set(y: gb.Array[int], rounds: int) -> None:
    state = gb.u32(1)
    for _ in range(rounds):
        state = (state ^ (state >> 7)) * 1664525 + 1
    y[0] = 7 if state else 8


def test_work_on_one_threads_default_stream_is_seen_from_another_thread(cuda):
    y = cuda.zeros(1, np.int32)
    thread = threading.Thread(target=slowly_set[1, 1, 2], args=(y, 10_000_000))
    thread.start()
    thread.join()
    assert y.to_numpy(stream=2)[0] in (7, 8)


def test_a_writer_follows_every_reader_however_many_streams_they_had(discrete, monkeypatch):
    monkeypatch.setattr(_array, "_MAX_READERS", 3)
    table, waits = discrete.zeros(4, np.int32), discrete._processor.waits
    streams = [discrete.stream() for _ in range(10)]
    for stream in streams:
        add[1, 1, stream](table, discrete.zeros(4, np.int32))
    readers = {stream.handle for stream in streams}
    assert {awaited for waiter, awaited in waits if waiter in readers} == {0}
    table.fill(1)
    followed = {0}
    for waiter, awaited in reversed(waits):
        followed |= {awaited} if waiter in followed else set()
    assert readers <= followed
