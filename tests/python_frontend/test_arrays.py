"""Arrays, records, tables and factories."""

import enum
from typing import NamedTuple

import numpy as np
import pytest

import gpubuild as gb
from gpubuild import ir
from python_frontend.oracle import compare, pairs
from python_frontend.translating import simplified, translate


def last_of(row):
    return row[-1]


def test_elements_rows_and_slices(device):
    @gb.kernel
    def views(a: gb.Array4D[int], bounds: gb.Array2D[int], out: gb.Array2D[int]):
        t = gb.global_idx.x
        low, high = bounds[t, 0], bounds[t][1]
        i, j = t % a.shape[0], t % a.shape[1]
        cut, rows = a[i, j, 1, low:high], a[i, j][low:high]
        out[t, 0] = a[i, j, 2, 3] + a[i][j, -1][-2] + last_of(a[-1, j, 0, :])
        out[t, 1] = len(cut) * 1000 + sum(cut)
        out[t, 2] = rows.size + (rows[-1, 1] if len(rows) else 0)
        out[t, 3] = a.size + a.ndim + a.shape[t % 4] + len(a[gb.u32(t) :]) + len(a[: gb.i64(2**40)])

    a = np.arange(2 * 3 * 4 * 5, dtype=np.int32).reshape(2, 3, 4, 5)
    bounds = np.mgrid[-7:8, -7:8].reshape(2, -1).T.astype(np.int32)
    out, wanted = np.zeros((2, len(bounds), 4), np.int32)
    views[1, len(bounds)](a, bounds, out)
    for t, (low, high) in enumerate(bounds):
        i, j = t % 2, t % 3
        cut, rows = a[i, j, 1, low:high], a[i, j][low:high]
        wanted[t] = (
            a[i, j, 2, 3] + a[i, j, -1, -2] + a[-1, j, 0, -1],
            len(cut) * 1000 + cut.sum(),
            rows.size + (rows[-1, 1] if len(rows) else 0),
            a.size + 4 + a.shape[t % 4] + len(a[t:]) + 2,
        )
    np.testing.assert_array_equal(out, wanted)


def test_arrays_are_swapped_and_chosen_at_run_time(device):
    @gb.kernel
    def relay(old: gb.Array[int], new: gb.Array[int], steps: int):
        for _ in range(steps):
            new[0] = old[0] + len(old)
            old, new = new, old
        (old if steps > 9 else new)[1] = -1
        (old, new)[steps % 2][1] -= 5

    a, b = np.zeros(2, np.int32), np.zeros(3, np.int32)
    wanted = a.copy(), b.copy()
    relay.function(*wanted, 3)
    relay[1, 1](a, b, 3)
    assert [a.tolist(), b.tolist()] == [array.tolist() for array in wanted]


class Vector(NamedTuple):
    x: gb.f32
    y: gb.f32


class Phase(enum.IntEnum):
    SOLID = 0
    GAS = 2


class Particle(NamedTuple):
    alive: bool
    mass: float
    position: Vector
    hits: gb.i16
    phase: Phase


def test_records_in_arrays_and_as_parameters(device):
    @gb.kernel
    def step(particles: gb.Array[Particle], wind: Vector, phase: Phase):
        i = gb.global_idx.x
        before = particles[i]
        tile = gb.shared(Vector, 3)
        tile[i] = before.position
        gb.barrier()
        if before.alive:
            particles[i].position.x += wind.x * tile[2 - i].y
            particles[i].hits += 1
            particles[i].mass = before.position.x
        else:
            particles[i] = Particle(True, 0.5, Vector(y=wind.y, x=-1), before.hits, phase)

    layout = gb.dtype(Particle)
    assert [offset for _, offset in layout.fields.values()] == [0, 8, 16, 24, 28]
    rows = [(True, 1, (1, 2), 32767, 0), (False, 2, (3, 4), 7, 0), (True, 3, (5, 6), 0, 0)]
    particles = np.array(rows, layout)
    step[1, 3](particles, Vector(10, 20), Phase.GAS)
    assert particles.tolist() == [
        (True, 1, (61, 2), -32768, 0),
        (True, 0.5, (-1, 20), 7, 2),
        (True, 5, (25, 6), 1, 0),
    ]


GAMMA = (np.arange(256) ** 0.5 * 16).astype(np.uint8)
ROTATION = np.array([[0, -1], [1, 0]], ">f4").T


def test_tables(device):
    @gb.kernel
    def look_up(pixels: gb.Array[gb.u8], out: gb.Array[gb.f32]):
        i = gb.global_idx.x
        out[i] = GAMMA[pixels[i]] + GAMMA[-1] + ROTATION[i % 2, 1] + ROTATION[1][i % 2] + len(GAMMA)

    pixels, out = np.array([0, 9, 200, 255], np.uint8), np.zeros(4, np.float32)
    look_up[1, 4](pixels, out)
    parity = np.arange(4) % 2
    wanted = GAMMA[pixels].astype(int) + 255 + ROTATION[parity, 1] + ROTATION[1][parity] + 256
    np.testing.assert_array_equal(out, wanted)


WINDS = np.array([(1, 2), (3, 4), (5, 6)], gb.dtype(Vector))


def test_a_table_of_records(device):
    def along(v: Vector):
        return v.x - v.y

    @gb.kernel
    def blow(out: gb.Array[Vector]):
        i = gb.global_idx.x
        out[i] = WINDS[2 - i]
        out[i].x += WINDS[0].y * along(WINDS[i]) + WINDS[i]["y"]

    out = np.zeros_like(WINDS)
    blow[1, 3](out)
    assert out.tolist() == [(5, 6), (5, 4), (5, 2)]


def make_stencil(kind, weights, combine=None):
    @gb.kernel
    def stencil(x: "gb.Array[kind]", out: "gb.Array[kind]"):
        for i in gb.forall(len(out)):
            total = sum(weight * x[i + k] for k, weight in enumerate(weights))
            out[i] = total if combine is None else combine(total, x[i])

    return stencil


def test_factories_capture_types_numbers_and_functions(device):
    x = np.arange(8) ** 2
    floats, integers = np.zeros(7, np.float32), np.zeros(6, np.int16)
    make_stencil(gb.f32, (0.5, 0.25))(x.astype(np.float32), floats)
    make_stencil(np.int16, (1, -2, 1), max)(x.astype(np.int16), integers)
    np.testing.assert_array_equal(floats, 0.5 * x[:-1] + 0.25 * x[1:])
    np.testing.assert_array_equal(integers, np.maximum(2, x[:6]))


def test_forall_runs_over_ranges_and_returns_values(device):
    @gb.kernel
    def visit(seen: gb.Array2D[int], low: int, step: int) -> tuple[int, gb.f32]:
        count, largest = 0, gb.f32(-1)
        for i, j in gb.forall(range(low, len(seen) - 1), range(seen.shape[1] - 1, -1, step)):
            if i == 2:
                continue
            seen[i, j] += 1
            count += 1
            largest = max(largest, gb.f32(i * j))
        return count, largest

    for low, step in ((1, -2), (0, -1), (9, -1), (0, 1)):
        seen, wanted = np.zeros((2, 6, 7), np.int32)
        assert visit(seen, low, step) == visit.function(wanted, low, step)
        np.testing.assert_array_equal(seen, wanted)


def test_an_update_in_place_has_one_address():
    @gb.kernel
    def scatter(out: gb.Array2D[int], index: gb.Array[int]):
        out[index[0], index[1]] += 1

    *_, load, _, store = ir.walk(simplified(scatter).body)
    assert load.address == store.address


class Span(NamedTuple):
    low: int
    high: int

    def __lt__(self, other):
        return self.high < other.high

    def __eq__(self, other):
        return self.low == other.low

    def __ge__(self, number):
        return self.low >= number

    def __len__(self):
        return max(self.high - self.low, 0)

    def __getitem__(self, k):
        return self.low + k

    def __contains__(self, number):
        return self.low <= number < self.high

    def __add__(self, number):
        return Span(self.low + number, self.high + number)

    def __iadd__(self, number):
        return Span(self.low, self.high + number)


class LongSpan(Span):
    pass


def uses_of_spans(a, b):
    p, q = Span(a, b), Span(b, 3)
    grown = p
    grown += 2
    tests = p < q, p > q, p == Span(a, 9), 2 <= p, not p, 3 in p  # noqa: SIM300
    return *tests, len(p), p[1], (p + 2).low, grown.low, grown.high, len(LongSpan(b, a))


def test_a_record_s_special_methods_replace_those_of_a_tuple(device):
    compare([uses_of_spans], *pairs(range(6), range(6), np.int32))


class Backwards(NamedTuple):
    a: int
    b: int

    def __iter__(self):
        return iter((self.b, self.a))


class Doubled(Backwards):
    def __new__(cls, a, b):
        return super().__new__(cls, 2 * a, 2 * b)


def test_special_methods_that_a_kernel_cannot_follow_are_refused():
    @gb.kernel
    def faulty(n: int, out: gb.Array[int]):
        out[0], out[1] = Backwards(n, 1)
        out[2] = Doubled(n, 1).a

    assert [found.message for found in translate(faulty).diagnostics] == [
        "a kernel cannot use the `__iter__` of Backwards",
        "a kernel cannot use the `__new__` of Doubled",
    ]


def from_the_end(u, grid, i):
    k = i - 1
    return (
        u[k],
        u[~i],
        u[1:][-i],
        grid[-1 - i % 2, k % 3 - 3],
        grid[k // 9][-1],
        (1, 2, 3)[k % 5 - 3],
    )


@pytest.mark.parametrize("checked", ["0", "1"])
@pytest.mark.parametrize("index", [gb.i32, gb.i64])
def test_a_computed_negative_index_counts_from_the_end(device, monkeypatch, checked, index):
    monkeypatch.setenv("GPUBUILD_CHECKED", checked)

    @gb.kernel(index=index)
    def kernel(u: gb.Array[gb.i32], grid: gb.Array2D[gb.i32], out: gb.Array2D[gb.i32]):
        i = gb.global_idx.x
        out[gb.i64(i) - len(out)] = from_the_end(u, grid, i)

    u, grid = np.arange(10, 15, dtype=np.int32), np.arange(6, dtype=np.int32).reshape(2, 3)
    kernel[1, 5](u, grid, out := np.zeros((5, 6), np.int32))
    assert out.tolist() == [list(from_the_end(u, grid, i)) for i in range(5)]
