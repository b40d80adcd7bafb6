"""Damaged JSON of a kernel is `InvalidIR`, or else a kernel that the passes can take."""

import functools
import json
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpubuild as gb
from fuzz.effort import effort
from gpubuild import ir
from gpubuild.analysis import divergent_barriers
from gpubuild.transforms import simplify
from python_frontend.translating import translate

TABLE = np.arange(3, dtype=np.float32)


class Point(NamedTuple):
    x: gb.f32
    tag: gb.u8


@gb.kernel(block=32)
def seed(points: gb.Array[Point], origin: Point, counts: gb.Array[int]):
    tile = gb.shared(gb.f32, 32)
    for i in gb.forall(len(points)):
        while tile[0] < 2.5:
            tile[0] += TABLE[origin.tag]
        gb.atomic_add(counts, 0, 1)
        print(f"{points[i].x:8.2f}")


@functools.cache
def text():
    return json.dumps(ir.kernel_to_json(translate(seed, checked=True).kernels[0]))


def places(data):
    """Every item of some JSON, as its container and its key."""
    for key in list(data) if isinstance(data, dict) else range(len(data)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from places(data[key])


REMOVED = object()
WORDS = ["i32", "f32", "bool", "Temp", "Const", "Label", "If", "Loop", "add", "shared", "array"]
REPLACEMENTS = (
    st.integers(-2, 60)
    | st.sampled_from([REMOVED, None, True, 2**31, 2**70, 1.5, [], {}, [[]], "", "{:9999999999}"])
    | st.sampled_from(WORDS)
)


def damaged(changes):
    data = json.loads(text())
    data["origin"] = {}
    for position, new in changes:
        found = list(places(data))
        container, key = found[position * 104_729 % len(found)]
        if new is REMOVED:
            del container[key]
        else:
            container[key] = json.loads(json.dumps(new))
    return data


def test_damage():
    outcomes = set()

    @effort(200)
    @given(st.lists(st.tuples(st.integers(0, 1 << 20), REPLACEMENTS), min_size=1, max_size=2))
    def damage(changes):
        try:
            ir.verify(kernel := ir.kernel_from_json(damaged(changes)))
        except ir.InvalidIR as error:
            outcomes.add("form" if "JSON is damaged" in str(error) else "rule")
            return
        outcomes.add("valid")
        kernel = simplify(kernel)
        divergent_barriers(kernel), ir.shared_layout(kernel), ir.needs(kernel)
        assert ir.format_kernel(ir.kernel_from_json(ir.kernel_to_json(kernel)), lines=True)

    damage()
    assert outcomes == {"form", "rule", "valid"}


def test_a_round_trip_changes_nothing():
    data = json.loads(text())
    assert ir.kernel_to_json(ir.kernel_from_json(data)) == data


def test_a_record_of_countless_fields_is_not_spelled_out():
    data = json.loads(text())
    data["code"]["parameters"][1][1]["fields"][0][3] = 2**40
    with pytest.raises(ir.InvalidIR, match="the slots of parameter origin do not fit it"):
        ir.verify(ir.kernel_from_json(data))
