"""Structured dtypes beside NumPy, and dataclasses beside CPython."""

import dataclasses
import warnings
from dataclasses import dataclass, field

import numpy as np
import pytest

import gpubuild as gb
from python_frontend.translating import translate

FIELDS = [
    ("alive", "?"),
    ("pos", "f4", 3),
    ("charge", "i2"),
    ("spin", [("tag", "u1"), ("phase", "c8")], 2),
    ("stress", "f4", (2, 3)),
    ("history", "i4", 40),
    ("mass", "f4"),
]
PACKED, ALIGNED = np.dtype(FIELDS), np.dtype(FIELDS, align=True)
SCATTERED = np.dtype(
    {
        "names": PACKED.names,
        "formats": [PACKED[name] for name in PACKED.names],
        "offsets": [301, 2, 298, 270, 16, 44, 210],
        "itemsize": 306,
    }
)


def columns(array):
    if not array.dtype.names:
        return [array]
    return [column for name in array.dtype.names for column in columns(array[name])]


def filled(dtype, count):
    array, random = np.zeros(count, dtype), np.random.default_rng(1)
    for column in columns(array):
        column[...] = random.integers(0, 9, column.shape)
    return array


def like_numpy(kernel, *arguments):
    """Compare a kernel's result and its writes with those of its function on record arrays."""
    copies = [a.copy().view(np.recarray) if isinstance(a, np.ndarray) else a for a in arguments]
    with warnings.catch_warnings(action="error"):
        assert kernel(*arguments) == kernel.definition(*copies)
    for found, wanted in zip(arguments, copies, strict=True):
        for pair in zip(columns(np.asarray(found)), columns(np.asarray(wanted)), strict=True):
            np.testing.assert_array_equal(*pair)


def stepping(dtype):
    def kick(particle, dt):
        particle.pos += dt * particle["stress"][1]

    @gb.kernel
    def step(p: gb.Array[dtype], dt: gb.f32) -> gb.f32:
        total = 0.0
        for i in gb.forall(len(p)):
            q = p[i]
            kick(q, dt)
            q["charge"] -= 300
            for k in range(3):
                p[i]["pos"][k] += q["stress"][i % 2, k] * q.mass
            q["spin"][i & 1]["phase"] *= 1j
            q["history"][i % 40] = q["history"][:20].sum() + q[2] + q["alive"]
            total += p["pos"][i, i % 3]
        p["pos"] -= p["stress"][:, 0] * p.mass[:, None]
        return total

    return step


@pytest.mark.long
def test_fields_and_sub_arrays_are_views(anywhere):
    like_numpy(stepping(ALIGNED), filled(ALIGNED, 70), 0.5)


@pytest.mark.parametrize("dtype", [PACKED, SCATTERED], ids=["packed", "offsets"])
def test_the_simulator_takes_any_layout(monkeypatch, dtype):
    monkeypatch.setenv("GPUBUILD_DEVICE", "python")
    like_numpy(stepping(dtype), filled(dtype, 5), 0.5)


@pytest.mark.parametrize(
    "dtype", [PACKED, pytest.param(SCATTERED, marks=pytest.mark.long)], ids=["packed", "offsets"]
)
def test_misaligned_fields_on_every_backend(every_device, dtype):
    @gb.kernel
    def nudge(p: gb.Array[dtype]):
        for i in gb.forall(len(p)):
            p[i]["history"][i % 40] -= p[i]["charge"]
            p[i]["mass"] = p[i]["pos"][i % 3] + 0.1

    like_numpy(nudge, filled(dtype, 70))


PAIR = np.dtype([("key", "u1"), ("value", "f4", 2)])
TABLE = filled(PAIR, 5)


@gb.kernel
def shuffle(p: gb.Array[PAIR], extra: PAIR) -> None:
    best = p[0]
    for q in p:
        if q["key"] > best["key"]:
            best = q
    best["value"] = -1, extra["value"][1]
    kept = p[1].copy()
    p[1] = p[2]
    p[2] = kept
    p[3], p[4] = p[4], p[3]  # As in NumPy, both become the second.
    own = np.zeros(2, PAIR)
    key, value = TABLE[p[5]["key"] % 5]
    own[key & 1] = key + extra["key"], value * 2
    p[5], p[6], p[7] = own[0], own[1], 3
    p[8:] = extra


def test_elements_are_copied_and_chosen_as_in_numpy(anywhere):
    like_numpy(shuffle, filled(PAIR, 11), np.array((7, (1.5, 2.5)), PAIR)[()])


@pytest.mark.long
def test_scatters_and_atomics_on_fields(anywhere):
    @gb.kernel
    def deposit(cells: gb.Array[ALIGNED], keys: gb.Array[int]):
        for i in gb.forall(len(keys)):
            cells[keys[i]]["pos"] += 1
            cells[keys[i]].mass += i
        for i in gb.forall(len(keys)):
            gb.atomic_add(cells["history"], (keys[i], i % 40), 2)
        for i in gb.forall(len(keys)):
            cells[keys[i]]["history"][i % 7] += 1
        for i in gb.forall(len(keys)):
            for k in range(3):
                cells[keys[i]]["pos"][k] += k
        cells["history"] += 1

    like_numpy(deposit, filled(ALIGNED, 3), np.arange(200, dtype=np.int32) ** 2 % 3)


@dataclass(frozen=True, order=True)
class Vector:
    x: gb.f32
    y: gb.f32 = 0.0

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    @property
    def size(self):
        return abs(self.x) + abs(self.y)


@dataclass(slots=True)
class Body:
    at: Vector
    kind: gb.u8 = field(default=1, compare=False)
    wave: gb.c64 = field(default_factory=lambda: 2j, kw_only=True)

    def __post_init__(self):
        assert self.kind < 200, "no such kind"


START, WINDS = Vector(1, 1), (Vector(0.5), Vector(0, -2))


@gb.kernel
def drift(bodies: gb.Array[Body], push: Vector, kind: int) -> Vector:
    for i in gb.forall(len(bodies)):
        old = bodies[i]
        bodies[i] = dataclasses.replace(old, at=old.at + push + WINDS[i & 1])
        bodies[i].kind += (old == Body(START, kind)) + 2 * (old.at != (1, 1))
    least = START
    for body in bodies:
        match body:
            case (_, _, _):
                least = push
            case Body(at, kind=3):
                least = min(least, at)
    bodies[0] = Body(Vector(y=least.size, x=sum(dataclasses.astuple(push))))
    return least


@pytest.mark.long
def test_dataclasses_are_records(anywhere):
    for _ in range(3):  # A repeated launch takes the fast path.
        bodies = np.array([((1, 1), 0, 2j), ((-3, 4), 1, 1), ((-9, 0), 7, 0)], gb.dtype(Body))
        assert drift(bodies, Vector(2, 3), 5) == (-1, 5)
        assert bodies.tolist() == [((5, 6), 1, 2j), ((-1, 5), 3, 1), ((-6.5, 3), 9, 0)]
    with pytest.raises(gb.KernelError, match="no such kind"):
        drift(bodies, (0, 0), 250)


def assign_field(p):
    body = Body(START)
    body.kind = 2


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (lambda p: p[0]["mas"], "no field `mas` Did you mean `mass`?"),
        (lambda p: gb.atomic_add(p["mass"], 0, 1), "not aligned"),
        (lambda p: p[0]["pos"][3], "index 3 is out of bounds"),
        (lambda p: Body(START) < Body(START), "`@dataclass(order=True)`"),
        (assign_field, "`dataclasses.replace(p, kind=...)`"),
    ],
)
def test_refusals(function, text):
    @gb.kernel
    def wrong(p: gb.Array[PACKED]):
        function(p)

    (error,) = translate(wrong).diagnostics
    assert text in f"{error.message} {error.remedy}"


@pytest.mark.parametrize(
    ("layout", "text"),
    [
        ([("name", "S4")], "the field `name` has the dtype |S4"),
        ([("x", ">f4")], "the field `x` has the dtype >f4"),
        ({"names": ["a", "b"], "formats": ["i4", "f4"], "offsets": [0, 2]}, "`a` and `b` overlap"),
    ],
)
def test_dtypes_that_a_kernel_cannot_take(layout, text):
    dtype = np.dtype(layout)

    @gb.kernel
    def wrong(p: gb.Array[dtype]):
        pass

    assert text in translate(wrong).diagnostics[0].message
