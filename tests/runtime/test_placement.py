"""Views, overlaps and copies: a kernel's effect is NumPy's, wherever the arrays are."""

import pickle
import threading

import numpy as np
import pytest

import gpubuild as gb


@gb.kernel
def add(x: gb.Array2D[int], y: gb.Array2D[int]) -> None:
    i, j = gb.global_idx.y, gb.global_idx.x
    if i < y.shape[0] and j < y.shape[1]:
        y[i, j] += 100 * x[i, j] + j


@gb.kernel
def in_order(x: gb.Array[int], y: gb.Array[int]) -> None:
    for i in range(len(y)):
        y[i] = x[i] + 1


VIEWS = {
    "transposed": lambda a: a[:4, :3].T,
    "reversed": lambda a: a[::-2, ::-2],
    "window": lambda a: a[1:4, 2:6],
    "rows": lambda a: a.reshape(12, 4)[2:5],
}


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views_as_input_and_output(anywhere, view, on_device):
    x = np.arange(48, dtype=np.int32).reshape(6, 8)
    y, wanted = -x, -x
    view(wanted)[...] += 100 * view(x) + np.arange(4)
    if on_device:
        x, y = anywhere.to_device(x), anywhere.to_device(y)
    add.over(4, 3)(view(x), view(y))
    np.testing.assert_array_equal(y, wanted)


def test_broadcast_and_unaligned_arrays(anywhere):
    y = np.zeros(49, np.uint8)[1:].view(np.int32).reshape(3, 4)
    add.over(4, 3)(np.broadcast_to(np.int32(2), (3, 4)), y)
    assert y.tolist() == [[200, 201, 202, 203]] * 3


@pytest.mark.parametrize("on_device", [False, True])
def test_overlapping_arguments(anywhere, on_device):
    def fresh():
        return (anywhere.to_device if on_device else np.array)(np.zeros(8, np.int32))

    for source, target, wanted in [
        (np.s_[:-1], np.s_[1:], range(8)),
        (np.s_[:], np.s_[:], [1] * 8),
        (np.s_[::2], np.s_[::2], [1, 0] * 4),
        (np.s_[::2], np.s_[1::2], [0, 1] * 4),
    ]:
        a = fresh()
        in_order[1, 1](a[source], a[target])
        assert np.asarray(a).tolist() == list(wanted)
    for source, target in [(np.s_[::-1], np.s_[:]), (np.s_[:4], np.s_[::2])]:
        a = fresh()
        with pytest.raises(gb.ArgumentError, match="'x' and 'y' overlap"):
            in_order[1, 1](a[source], a[target])
        assert not np.asarray(a).any()


def test_host_and_device_arrays_mix(anywhere):
    x, y = anywhere.to_device(np.arange(4, dtype=np.int32)), np.zeros(4, np.int32)
    in_order[1, 1](x, y)
    in_order[1, 1](y, x)
    assert x.to_numpy().tolist() == [2, 3, 4, 5]


def test_arrays_on_two_devices_are_refused_but_can_be_copied(discrete):
    other = gb.device("discrete:1")
    x, y = discrete.to_device(np.arange(4, dtype=np.int32)), other.zeros(4, np.int32)
    with pytest.raises(gb.ArgumentError, match="'x' is on discrete:0, but 'y' is on discrete:1"):
        in_order[1, 1](x, y)
    with pytest.raises(gb.ArgumentError, match="the stream is on discrete:1"):
        in_order[1, 1, other.stream()](x, x)
    y.copy_from(x[::-1])
    assert y.to_numpy().tolist() == [3, 2, 1, 0]


def test_nothing_stays_allocated(discrete):
    a = np.zeros(8, np.int32)
    for _ in range(20):
        in_order[1, 1](a[::2], a[1::2])
        in_order[1, 1](discrete.to_device(a), a)
    assert not discrete._processor.live


def test_streams_wait_for_writers_and_not_for_other_readers(discrete):
    x, y, z = (discrete.zeros(4, np.int32) for _ in range(3))
    first, second, waits = discrete.stream(), discrete.stream(), discrete._processor.waits
    for _ in range(4):
        in_order[1, 1, first](x, y)
        in_order[1, 1, second](x, z)
    assert set(waits) == {(1, 0), (2, 0)}
    waits.clear()
    in_order[1, 1, first](z, x)
    assert set(waits) == {(1, 2)}


def test_launches_from_eight_threads(anywhere):
    arrays = [np.full(50, k, np.int32) for k in range(8)]

    def work(array):
        for _ in range(100):
            in_order[1, 1](array, array)

    threads = [threading.Thread(target=work, args=(array,)) for array in arrays]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [set(array.tolist()) for array in arrays] == [{k + 100} for k in range(8)]


def test_a_command_list_takes_device_arrays_only(anywhere):
    x = anywhere.zeros(4, np.int32)
    with anywhere.record() as steps:
        in_order[1, 1](x[::2], x[1::2])
        with pytest.raises(gb.ArgumentError, match="'y': a command list takes only device arrays"):
            in_order[1, 1](x, np.zeros(4, np.int32))
        with pytest.raises(gb.LaunchError, match="cannot be read"):
            x.to_numpy()
        with pytest.raises(gb.LaunchError, match="only after"):
            steps.run()
    x.fill(6)
    steps.run()
    assert x.to_numpy().tolist() == [6, 7, 6, 7]


def test_device_arrays_refuse_what_would_lose_data(anywhere):
    x = anywhere.zeros(4, np.uint8)
    for attempt in (
        lambda: x.fill(256),
        lambda: x.fill(1.5),
        lambda: x.fill([1, 2]),
        lambda: x.copy_from([1, 2, 3, 4.5]),
        lambda: x.copy_from([1, 2, 3, np.int64(256)]),
        lambda: x.copy_from([1, 2, 3, "four"]),
        lambda: anywhere.zeros(1, np.float32).copy_from([1e39]),
        lambda: x.copy_from(np.ones(4)),
        lambda: x.copy_from(np.ones(3, np.uint8)),
        lambda: x[[0, 1]],
        lambda: x[::2].reshape(2, 1),
        lambda: anywhere.empty(-1, np.uint8),
        lambda: anywhere.to_device(np.array([None])),
    ):
        with pytest.raises(gb.ArgumentError):
            attempt()
    assert not x.to_numpy().any()
    x.copy_from([0, True, 2.0, 255])
    (wide := anywhere.zeros(2, np.int64)).copy_from([2**53 + 1, 1.0])
    assert (x.to_numpy().tolist(), wide.to_numpy().tolist()) == ([0, 1, 2, 255], [2**53 + 1, 1])


def test_a_flag_on_the_device_is_tested_by_its_value(anywhere):
    flag = anywhere.zeros(1, np.int32)
    assert (bool(flag), flag[0] == 0, flag[0] != 0) == (False, True, False)
    flag.fill(2)
    assert (bool(flag[0]), (flag == 2).tolist(), flag in {flag}) == (True, [True], True)


def test_overlapping_copies_and_pickling(device):
    x = device.to_device(np.arange(6.0))
    x[1:].copy_from(x[:-1])
    copy = pickle.loads(pickle.dumps(x))
    assert (copy.device, copy.to_numpy().tolist()) == (device, [0, 0, 1, 2, 3, 4])
