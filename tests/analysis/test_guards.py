"""Guards, from the terms that a compiler writes to the answers that the runtime gives."""

import json

import pytest

from gpubuild import ir
from gpubuild.analysis import guards as g
from gpubuild_runtime import ArtifactError
from gpubuild_runtime._format.guards import Geometry, Guard, choosing, sized_slots

GEOMETRY = Geometry((5, 2, 1), (32, 4, 1), 64, 8)


def read(*conditions, sizes=None):
    return Guard(json.loads(json.dumps(g.stored(conditions))), sizes)


def test_arithmetic_is_unbounded_unless_it_is_the_irs():
    n = g.slot(0)
    cube = read(g.at_most(g.times(n, n, n), g.slot(1)))
    assert [cube.allows_values([2**30, 2**90 - k]) for k in (0, 1)] == [True, False]
    wrapped = read(g.equal(g.operation("mul", ir.I32, n, n), g.floor_div(-3, g.slot(1))))
    assert [wrapped.allows_values([2**16, k]) for k in (0, 2, -4)] == [True, False, True]


def test_what_needs_no_argument_is_decided_from_the_shape():
    threads = g.times(g.Input("grid", 0), g.Input("block", 0))
    guard = read(g.divides(32, threads), g.any_of([g.at_most(threads, g.slot(2)), g.slot(0)]))
    assert guard.slots == {0, 2}
    assert guard.allows_shape(GEOMETRY)
    assert not guard.allows_shape(GEOMETRY._replace(block=(33, 1, 1)))
    values = [0, 0, 160], [0, 0, 159], [1, 0, 159]
    assert [guard.allows_values(v, GEOMETRY) for v in values] == [True, False, True]


def test_a_written_array_must_overlap_no_other():
    spans = [(g.slot(k), g.Input("bytes", k), k == 2) for k in range(3)]
    assert sized_slots(g.stored([g.apart(spans)])) == [0, 1, 2]
    guard = read(g.apart(spans), sizes={0: 3, 1: 4, 2: 5})
    cases = [0, 8, 40, 40, 9, 8], [0, 8, 32, 40, 9, 8], [0, 8, 32, 40, 9, 0]
    assert [guard.allows_values(v) for v in cases] == [True, False, True]


def test_a_choice_within_a_choice_follows_both_guards():
    ran = []
    a, b, c = (lambda *_, name=name: ran.append(name) for name in "abc")
    inner = choosing([(read(g.slot(0)), a)], b, GEOMETRY)
    outer = choosing([(read(g.slot(1)), inner)], c, GEOMETRY)
    for values in [(1, 1), (0, 1), (1, 0), (0, 0)] * 2:
        outer("stream", *values)
    assert "".join(ran) == "abcc" * 2


@pytest.mark.parametrize(
    "damage", [{"registers": ["exit()"]}, {"inputs": [["slot", "0]; exit(); v[0"]]}, {"holds": [9]}]
)
def test_a_damaged_guard_is_refused(damage):
    with pytest.raises(ArtifactError, match="guard is damaged"):
        Guard(g.stored([g.at_most(g.slot(0), 3)]) | damage)
