"""Atomics, records, tables, local arrays, pointers, and what a driver does with memory."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest

import gpubuild as gb
from gpubuild import ir
from gpubuild.testing import from_ir

from ._support import HERE, NATIVE, case, tests_in

_REDUCTIONS = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
_CELLS = 5


def _atomics(scalar: ir.Scalar, names: list[str], in_shared: bool) -> gb.Kernel:
    """Thread i applies each operation, with x[i], to cell i % 5 of that operation's row."""
    b = ir.Builder(HERE)
    x, cells = ir.array_parameter("x", scalar), ir.array_parameter("cells", scalar)
    old = ir.array_parameter("old", scalar, 2)
    memory: ir.Value = cells.slots[0]
    i = b.global_idx("x")

    def copy(target: ir.Value, source: ir.Value) -> None:
        b.perform("barrier")
        with b.when(b.apply("lt", i, _CELLS * len(names))):
            b.store(ir.Address(target, i), b.load(ir.Address(source, i)))
        b.perform("barrier")

    if in_shared:
        memory = ir.Allocation("cells", ir.Pointer(scalar, ir.Space.SHARED), _CELLS * len(names))
        copy(memory, cells.slots[0])
    value = b.load(ir.Address(x.slots[0], i))
    for row, name in enumerate(names):
        cell = ir.Address(memory, b.apply("add", b.apply("rem", i, _CELLS), row * _CELLS))
        before = b.atomic(name, cell, *[ir.const(scalar, 3)] * (name == "cas"), value)
        b.store(b.element(ir.View.of(old), [ir.const(ir.I32, row), i]), before)
    if in_shared:
        copy(cells.slots[0], memory)
    return from_ir(ir.Kernel("atomics", (x, cells, old), b.finish(), HERE))


@pytest.mark.parametrize("in_shared", [False, True], ids=["global", "shared"])
@pytest.mark.parametrize("scalar", [s for s in NATIVE if s is not ir.BOOL], ids=str)
@case
def test_atomics(scalar: ir.Scalar, in_shared: bool) -> None:
    names = [name for name, types in ir.ATOMICS.items() if scalar in types]
    # Few enough that the sums of the narrowest float are exact.
    blocks = 1 if in_shared else 3 if scalar is ir.F16 else 40
    x = np.random.default_rng(0).choice([-9, -2, 4, 5, 8], blocks * 100).astype(scalar.dtype)
    cells = np.full((len(names), _CELLS), 3, scalar.dtype)
    old = np.zeros((len(names), len(x)), scalar.dtype)
    _atomics(scalar, names, in_shared)[blocks, 100](x, cells.ravel(), old)
    for row, name in enumerate(names):
        for cell in range(_CELLS):
            given, before, after = x[cell::_CELLS], old[row, cell::_CELLS], cells[row, cell]
            if name == "cas":
                assert (before == 3).sum() == 1
                assert after == given[before == 3][0]
                assert (before[before != 3] == after).all()
                continue
            # Each value that the cell held was seen once: by the next thread, or at the end.
            written = _REDUCTIONS[name](before, given) if name in _REDUCTIONS else given
            assert sorted([*before, after]) == sorted([3, *written]), name
            if name in _REDUCTIONS:
                assert after == _REDUCTIONS[name].reduce(given, dtype=x.dtype, initial=3), name


@pytest.mark.parametrize("scalar", [ir.F32, ir.F64], ids=str)
@case
def test_atomic_extremes_at_the_edges(scalar: ir.Scalar) -> None:
    values = np.array([-np.inf, -2, -0.0, 0, 3, np.inf, np.nan, -np.nan], scalar.dtype)
    starts, given = (grid.ravel() for grid in np.meshgrid(values, values))
    b = ir.Builder(HERE)
    arrays = [ir.array_parameter(name, scalar) for name in ("x", "min", "max", "old")]
    x, low, high, old = (ir.Address(each.slots[0], b.global_idx("x")) for each in arrays)
    b.atomic("min", low, b.load(x))
    b.store(old, b.atomic("max", high, b.load(x)))
    found = np.array([starts, starts, given])
    from_ir(ir.Kernel("extremes", tuple(arrays), b.finish(), HERE))[1, len(given)](given, *found)
    np.testing.assert_array_equal(found, [np.fmin(starts, given), np.fmax(starts, given), starts])


class _Pair(NamedTuple):
    x: gb.f32
    y: gb.f32


class _Body(NamedTuple):
    alive: bool
    mass: gb.f64
    tag: gb.i16
    at: _Pair


@gb.kernel
def _stepping(bodies: gb.Array[_Body], step: _Pair, out: gb.Array[_Pair]) -> None:
    i = gb.global_idx.x
    if i < len(bodies) and bodies[i].alive:
        body = bodies[i]
        out[i] = _Pair(body.at.x + step.x, body.at.y + step.y)
        bodies[i] = _Body(False, 2 * body.mass, gb.i16(body.tag - 1), body.at)


@case
def test_records() -> None:
    rows = [(k % 3 > 0, k / 7, -k, (k, -k)) for k in range(70)]
    bodies, out = np.array(rows, gb.dtype(_Body)), np.zeros(70, gb.dtype(_Pair))
    _stepping.over(70)(bodies, (0.5, 2), out)
    assert out.tolist() == [(k + 0.5, 2 - k) if k % 3 else (0, 0) for k in range(70)]
    assert bodies.tolist() == [(False, m * (1 + on), tag - on, at) for on, m, tag, at in rows]


@gb.kernel
def _neighbours(narrow: gb.Array[gb.u8], half: gb.Array[gb.i16]) -> None:
    i = gb.global_idx.x
    if i < len(narrow) and i % 3:
        narrow[i] += 200
        half[i] = gb.i16(half[i] * 1000)


@case
def test_narrow_stores_leave_their_neighbours_alone(gpubuild_device: gb.Device) -> None:
    values = np.arange(203)
    narrow, half = (gpubuild_device.to_device(values.astype(t)) for t in (np.uint8, np.int16))
    _neighbours.over(201)(narrow[1:-1], half[1:-1])
    changed = ((values - 1) % 3 > 0) & (values > 0) & (values < 202)
    np.testing.assert_array_equal(narrow, np.where(changed, values + 200, values).astype(np.uint8))
    np.testing.assert_array_equal(half, np.where(changed, values * 1000, values).astype(np.int16))


_SQUARES = np.arange(50, dtype=np.int32) ** 2


@gb.kernel
def _looking_up(x: gb.Array[int], out: gb.Array[int]) -> None:
    i = gb.global_idx.x
    out[i] = _SQUARES[x[i]]


@gb.kernel
def _sorting(rows: gb.Array2D[int]) -> None:
    row, counts = rows[gb.global_idx.x], gb.local(int, 10)
    for value in row:
        counts[value] += 1
    at = 0
    for value in range(10):
        for _ in range(counts[value]):
            row[at] = value
            at += 1


@case
def test_tables() -> None:
    x, out = np.random.default_rng(0).integers(0, 50, 90, np.int32), np.zeros(90, np.int32)
    _looking_up[2, 45](x, out)
    np.testing.assert_array_equal(out, x**2)


@case
def test_each_thread_has_its_own_local_array() -> None:
    rows = np.random.default_rng(0).integers(0, 10, (150, 12), np.int32)
    wanted = np.sort(rows)
    _sorting[3, 50](rows)
    np.testing.assert_array_equal(rows, wanted)


@gb.kernel
def _swapping(a: gb.Array[int], b: gb.Array[int]) -> None:
    i = gb.global_idx.x
    for _ in range(i % 4):
        b[i] = a[i] * 2
        a, b = b, a


@case
def test_threads_may_choose_between_arrays() -> None:
    a, b = np.ones(64, np.int32), np.zeros(64, np.int32)
    _swapping[1, 64](a, b)
    assert (a.tolist(), b.tolist()) == ([1, 1, 4, 4] * 16, [0, 2, 2, 8] * 16)


@case
def test_pointer_arithmetic() -> None:
    b = ir.Builder(HERE)
    data, out = ir.pointer_parameter("data", ir.I32), ir.pointer_parameter("out", ir.I32)
    i = b.global_idx("x")
    moved = b.apply("advance", data.slots[0], b.apply("add", i, 1))
    as_bytes = b.apply("reinterpret", moved, result=ir.Pointer(ir.U8, ir.Space.GLOBAL))
    byte = b.convert(b.load(ir.Address(as_bytes, ir.const(ir.I32, -3))), ir.I32)
    apart = b.apply("sub", b.apply("address_bits", moved), b.apply("address_bits", data.slots[0]))
    b.store(ir.Address(out.slots[0], i), b.apply("add", byte, b.convert(apart, ir.I32)))
    x, found = np.arange(40, dtype=np.int32) * 777, np.zeros(40, np.int32)
    from_ir(ir.Kernel("pointers", (data, out), b.finish(), HERE))[1, 40](x, found)
    np.testing.assert_array_equal(found, (x >> 8 & 255) + 4 * np.arange(1, 41))


@case
def test_memory_of_the_whole_grid() -> None:
    b = ir.Builder(HERE)
    out = ir.array_parameter("out", ir.I32)
    scratch = ir.Allocation("scratch", ir.Pointer(ir.I32, ir.Space.GLOBAL), 128)
    i = b.global_idx("x")
    b.store(ir.Address(scratch, i), b.apply("mul", i, 3))
    b.perform("barrier")
    b.store(ir.Address(out.slots[0], i), b.load(ir.Address(scratch, b.apply("xor", i, 63))))
    found = np.zeros(128, np.int32)
    from_ir(ir.Kernel("scratch", (out,), b.finish(), HERE))[2, 64](found)
    np.testing.assert_array_equal(found, 3 * (np.arange(128) ^ 63))


@case
def test_checks_and_prints_reach_the_host(capsys: pytest.CaptureFixture[str]) -> None:
    b = ir.Builder(replace(HERE, line=7))
    x = ir.array_parameter("x", ir.F32)
    i = b.global_idx("x")
    value = b.load(ir.Address(x.slots[0], i))
    b.check(b.apply("ge", value, 0), "{} is negative", value)
    b.emit(ir.Print("{}:{}\n", (i, value), HERE))
    kernel = from_ir(ir.Kernel("reports", (x,), b.finish(), HERE))
    values = np.arange(80, dtype=np.float32) / 10
    kernel[2, 40](values)
    assert sorted(capsys.readouterr().out.split()) == sorted(f"{k}:{k / 10}" for k in range(80))
    values[45] = -0.1
    wanted = r"conformance:7: -0.1 is negative .* thread \(5, 0, 0\) of block \(1, 0, 0\)"
    with pytest.raises(gb.KernelError, match=wanted):
        kernel[2, 40](values)


@case
def test_copies_fills_and_views(gpubuild_device: gb.Device) -> None:
    host = np.arange(60, dtype=np.int16).reshape(6, 10)
    array = gpubuild_device.to_device(host)
    array[1].fill(-1)
    array[::2, 1::3].fill(7)
    array[4:].copy_from(array[:2])
    array[:, 0].copy_from(array[::-1, 9])
    array[3, 1:4].copy_from(np.array([5, 6, 7], np.int16))
    host[1], host[::2, 1::3] = -1, 7
    host[4:] = host[:2]
    host[:, 0] = host[::-1, 9]
    host[3, 1:4] = 5, 6, 7
    np.testing.assert_array_equal(array.to_numpy(), host)
    np.testing.assert_array_equal(array.T.to_numpy(), host.T)
    assert not gpubuild_device.zeros((3, 5), np.uint8).to_numpy().any()


@gb.kernel
def _doubling(x: gb.Array[int], extra: int) -> None:
    x[gb.global_idx.x] = 2 * x[gb.global_idx.x] + extra


@case
def test_streams_events_and_command_lists(gpubuild_device: gb.Device) -> None:
    x, saved = gpubuild_device.zeros(64, np.int32), gpubuild_device.zeros(64, np.int32)
    first, second = gpubuild_device.stream(), gpubuild_device.stream()
    start = gpubuild_device.event(first)
    _doubling[2, 32, first](x, 1)
    _doubling[2, 32, second](x, 3)
    assert gpubuild_device.event(second).seconds_since(start) >= 0
    with gpubuild_device.record() as steps:
        saved.copy_from(x)
        _doubling[2, 32](x, 1)
        x[:3].fill(0)
        _doubling[2, 32](x, 2)
    assert x.to_numpy().tolist() == [5] * 64
    for value in (5, 100):
        x.fill(value)
        steps.run()
        assert saved.to_numpy().tolist() == [value] * 64
        assert x.to_numpy().tolist() == [2] * 3 + [4 * value + 4] * 61


__all__ = tests_in(globals())
