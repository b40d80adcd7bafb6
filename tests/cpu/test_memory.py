"""Every way to reach memory, with pages on both sides that would fault an inactive lane."""

import ctypes
import mmap
import sys

import numpy as np
import pytest

from cpu.harness import HERE
from gpubuild import ir

# Each gives thread i of n its own index, in NumPy and in IR. The spans are 3n at the most.
PATTERNS = {
    "shifted": (lambda i, n: i, lambda b, i, n: i),
    "reversed": (lambda i, n: n - 1 - i, lambda b, i, n: b.apply("sub", b.apply("sub", n, 1), i)),
    "strided": (lambda i, n: 3 * i, lambda b, i, n: b.apply("mul", i, 3)),
    "rotated": (lambda i, n: (i + 5) % n, lambda b, i, n: b.apply("rem", b.apply("add", i, 5), n)),
    "periodic": (lambda i, n: (i + 1) % n, lambda b, i, n: b.apply("rem", b.apply("add", i, 1), n)),
    "clamped": (
        lambda i, n: np.maximum(i, 1) - 1,
        lambda b, i, n: b.apply("max", b.apply("sub", i, 1), 0),
    ),
    "widened": (lambda i, n: i, lambda b, i, n: b.convert(b.convert(i, ir.U32), ir.I64)),
}


def guarded(values, at_end):
    """A copy of an array that starts or ends at a page which cannot be touched."""
    page = mmap.PAGESIZE
    whole = np.frombuffer(mmap.mmap(-1, 4 * page), np.uint8)
    for start in (0, 3 * page):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(whole.ctypes.data + start), page, 0) == 0
    start = 3 * page - values.nbytes if at_end else page
    array = whole[start : start + values.nbytes].view(values.dtype)
    array[:] = values
    return array


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("scalar", [ir.U8, ir.F32, ir.I64], ids=str)
def test_inactive_lanes_touch_nothing(load_natively, scalar):
    b = ir.Builder(HERE)
    arrays = [ir.pointer_parameter(f"{name}{k}", scalar) for name in PATTERNS for k in (0, 1)]
    parameters = (*arrays, ir.value_parameter("skip", ir.I32), ir.value_parameter("n", ir.I32))
    *pointers, skip, n = (parameter.slots[0] for parameter in parameters)
    i = b.apply("sub", b.global_idx("x"), skip)
    with b.when(b.apply("and", b.apply("ge", i, 0), b.apply("lt", i, n))):
        for k, (_, pattern) in enumerate(PATTERNS.values()):
            index = pattern(b, i, n)
            b.store(
                ir.Address(pointers[2 * k + 1], index), b.load(ir.Address(pointers[2 * k], index))
            )
    launch = load_natively(ir.Kernel("copy", parameters, b.finish(), HERE))
    for skip, n, at_end in [
        (0, 1, True),
        (3, 70, False),
        (0, 64, True),
        (5, 100, True),
        (32, 64, False),
    ]:
        indices = [pattern(np.arange(n), n) for pattern, _ in PATTERNS.values()]
        sources = [(1 + np.arange(at.max() + 1) % 200).astype(scalar.dtype) for at in indices]
        arrays = [guarded(x * keep, at_end) for x in sources for keep in (1, 0)]
        launch((3, 1, 1), (64, 1, 1), *arrays, skip, n)
        for name, at, source, found in zip(PATTERNS, indices, sources, arrays[1::2], strict=True):
            wanted = np.where(np.isin(np.arange(source.size), at), source, 0)
            np.testing.assert_array_equal(found, wanted, name)


def test_a_local_array_may_be_read_as_another_type(load):
    b = ir.Builder(HERE)
    out = ir.pointer_parameter("out", ir.U8)
    words = ir.Allocation("words", ir.Pointer(ir.I32, ir.Space.LOCAL), 2)
    i = b.global_idx("x")
    for k in range(2):
        b.store(ir.Address(words, ir.const(ir.I32, k)), b.apply("mul", i, 0x01030507 + k))
    pieces = b.apply("reinterpret", words, result=ir.Pointer(ir.U8, ir.Space.LOCAL))
    b.store(ir.Address(out.slots[0], i), b.load(ir.Address(pieces, b.apply("and", i, 7))))
    found, i = np.zeros(100, np.uint8), np.arange(100, dtype=np.int32)
    load(ir.Kernel("pun", (out,), b.finish(), HERE))((2, 1, 1), (50, 1, 1), found)
    wanted = (i[:, None] * np.array([0x01030507, 0x01030508], np.int32)).view(np.uint8)[i, i % 8]
    np.testing.assert_array_equal(found, wanted)


def test_atomics_on_one_address_hand_out_every_ticket(load):
    b = ir.Builder(HERE)
    types = {"counts": ir.I32, "total": ir.F32, "tickets": ir.I32}
    parameters = tuple(ir.pointer_parameter(*item) for item in types.items())
    counts, total, tickets = (parameter.slots[0] for parameter in parameters)
    i, (zero, one, two) = b.global_idx("x"), (ir.const(ir.I32, k) for k in range(3))
    with b.when(b.apply("ne", b.apply("rem", i, 3), 0)):
        b.store(ir.Address(tickets, b.atomic("add", ir.Address(counts, zero), one)), i)
        b.atomic("add", ir.Address(counts, one), i)
        b.atomic("max", ir.Address(counts, two), i)
        b.atomic("add", ir.Address(total, zero), ir.const(ir.F32, 0.5))
    takers = np.flatnonzero(np.arange(50_000) % 3)
    arrays = np.zeros(3, np.int32), np.zeros(1, np.float32), np.zeros(takers.size, np.int32)
    load(ir.Kernel("tickets", parameters, b.finish(), HERE))((1000, 1, 1), (50, 1, 1), *arrays)
    assert arrays[0].tolist() == [takers.size, takers.sum(), takers.max()]
    assert arrays[1][0] == takers.size / 2
    np.testing.assert_array_equal(np.sort(arrays[2]), takers)


def test_values_of_every_type_outlast_barriers_and_meet_at_joins(load):
    b = ir.Builder(HERE)
    scalars = [ir.BOOL, ir.I8, ir.U16, ir.F16, ir.F64]
    parameters = tuple(ir.pointer_parameter(str(scalar), scalar) for scalar in scalars)
    t, threads = b.apply("thread_idx.x"), 45
    for scalar, parameter in zip(scalars, parameters, strict=True):
        shared = ir.Allocation("shared", ir.Pointer(scalar, ir.Space.SHARED), threads)
        local = ir.Allocation("local", ir.Pointer(scalar, ir.Space.LOCAL), 2)
        place, odd = ir.Address(parameter.slots[0], t), b.apply("and", t, 1)
        own = b.load(place)
        value = b.variable(own)
        b.store(ir.Address(shared, t), own)
        b.store(ir.Address(local, odd), ir.const(scalar, 1))
        b.perform("barrier")
        with b.when(b.apply("lt", t, 20)):
            b.write(value, b.load(ir.Address(shared, b.apply("mul", t, 2))))
        with b.when(b.apply("gt", t, 35)):
            b.write(value, b.load(ir.Address(local, odd)))
        b.store(place, b.read(value))
    start = np.arange(threads) % 3 * np.arange(threads)
    arrays = [start.astype(scalar.dtype) for scalar in scalars]
    load(ir.Kernel("types", parameters, b.finish(), HERE))((1, 1, 1), (threads, 1, 1), *arrays)
    wanted = np.concatenate([start[:40:2], start[20:36], np.ones(9)])
    for found in arrays:
        np.testing.assert_array_equal(found, wanted.astype(found.dtype))


def test_volatile_shared_memory_keeps_a_warp_in_lockstep(load):
    b = ir.Builder(HERE)
    x = ir.pointer_parameter("x", ir.I32)
    parts = ir.Allocation("parts", ir.Pointer(ir.I32, ir.Space.SHARED), 64)
    t = b.apply("thread_idx.x")
    b.store(ir.Address(parts, t), b.load(ir.Address(x.slots[0], t)))
    b.perform("barrier")
    with b.when(b.apply("lt", t, 32)):
        for step in (32, 16, 8, 4, 2, 1):
            pair = ir.Temp(ir.I32), ir.Temp(ir.I32)
            for temp, index in zip(pair, (t, b.apply("add", t, step)), strict=True):
                b.emit(ir.Load(temp, ir.Address(parts, index), HERE, volatile=True))
            total = b.apply("add", *pair)
            b.emit(ir.Store(ir.Address(parts, t), total, HERE, volatile=True))
        b.emit(ir.Store(ir.Address(x.slots[0], t), total, HERE, volatile=True))
    values = np.arange(64, dtype=np.int32) ** 2
    found = values.copy()
    load(ir.Kernel("reduce", (x,), b.finish(), HERE))((1, 1, 1), (64, 1, 1), found)
    assert found[0] == values.sum()
