import pytest

from gpubuild.analysis.loops import bounds, counted_loop, inductions
from ir.text import Parsed


def loop(test, step, stepping="$k = %next"):
    parsed = Parsed(f"""
        kernel k(%c: bool):
            var $k: i32
            loop ^0:
                %k: i32 = $k
                %stop: bool = {test}
                if %stop:
                    break ^0
                %next: i32 = add({step}:i32, %k)
                {stepping}
    """)
    return parsed, parsed.body[0]


@pytest.mark.parametrize(
    ("test", "step", "values"),
    [
        ("ge(%k, 10:i32)", 1, range(1, 10)),
        ("gt(%k, 10:i32)", 3, range(1, 11, 3)),
        ("le(10:i32, %k)", 3, range(1, 10, 3)),
        ("ge(%k, -5:i32)", 2, range(0)),
    ],
)
def test_trip_counts(test, step, values):
    parsed, statement = loop(test, step)
    [bound] = bounds(statement)
    assert bound.variable is parsed["$k"]
    assert bound.trip_count(parsed["1:i32"]) == len(values)


def test_a_counted_loop_steps_by_one():
    parsed, statement = loop("ge(%k, 10:i32)", 1)
    found = counted_loop(statement)
    assert (found.counter, found.bound) == (parsed["%k"], parsed["10:i32"])
    assert found.step is statement.body[-1]
    assert counted_loop(loop("ge(%k, 10:i32)", 2)[1]).step is None


def test_a_conditional_step_bounds_nothing():
    _, statement = loop("ge(%k, 10:i32)", 1, "if %c:\n                    $k = %next")
    assert len(list(inductions(statement))) == 1
    assert (bounds(statement), counted_loop(statement).step) == ([], None)
