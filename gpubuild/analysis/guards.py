"""Writes launch guards: conditions on a launch's arguments and geometry, which the host tests.

    stored([at_most(times(slot(3), 4), slot(1)), divides(16, slot(0))])

gives the JSON that the runtime reads, for every device. Arithmetic here is on whole numbers of any
size, except in an `operation` of the IR.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from gpubuild import ir
from gpubuild_runtime._format.guards import UNBOUNDED


class Input(NamedTuple):
    """Something that a launch is given."""

    kind: Literal["slot", "bytes", "grid", "block", "shared_bytes", "units"]
    number: int = 0
    """The slot, whose value or whose array's size it is; or the axis."""


class Step(NamedTuple):
    """An operation on terms."""

    name: str
    type: str
    operands: tuple[Term, ...]
    size: int
    """How many steps it takes, with none shared."""


Term: TypeAlias = int | Input | Step


def size(term: Term) -> int:
    return term.size if isinstance(term, Step) else 0


def _step(name: str, kind: str, *operands: Term) -> Step:
    return Step(name, kind, operands, 1 + sum(map(size, operands)))


def _joined(name: str, kind: str, terms: Iterable[Term], identity: int) -> Term:
    """A balanced tree, so that the runtime's expression is shallow."""
    kept = [term for term in terms if term != identity]
    if len(kept) < 2:
        return kept[0] if kept else identity
    halves = kept[: len(kept) // 2], kept[len(kept) // 2 :]
    return _step(name, kind, *(_joined(name, kind, half, identity) for half in halves))


def slot(number: int) -> Term:
    """An argument: an integer, an extent or an address."""
    return Input("slot", number)


def operation(name: str, result: ir.Scalar, *operands: Term) -> Term:
    """An operation of the IR on integers or truth values, with the IR's meaning."""
    return _step(name.removesuffix("_nowrap"), result.value, *operands)


def plus(*terms: Term) -> Term:
    return _joined("add", UNBOUNDED, terms, 0)


def minus(a: Term, b: Term) -> Term:
    return a if b == 0 else _step("sub", UNBOUNDED, a, b)


def times(*terms: Term) -> Term:
    return _joined("mul", UNBOUNDED, terms, 1)


def floor_div(a: Term, b: Term) -> Term:
    """It is 0 for a divisor of 0."""
    return _step("floor_div", UNBOUNDED, a, b)


def at_most(a: Term, b: Term) -> Term:
    return _step("le", UNBOUNDED, a, b)


def equal(a: Term, b: Term) -> Term:
    return _step("eq", UNBOUNDED, a, b)


def divides(divisor: int, term: Term) -> Term:
    return equal(_step("mod", UNBOUNDED, term, divisor), 0)


def apart(spans: Iterable[tuple[Term, Term, bool]]) -> Term:
    """No span that is written overlaps another. Each is an address, bytes, and whether it is."""
    numbers = (n for start, length, written in spans for n in (start, length, int(written)))
    return _step("apart", UNBOUNDED, *numbers)


def all_of(conditions: Iterable[Term]) -> Term:
    return _joined("and", "bool", conditions, 1)


def any_of(conditions: Iterable[Term]) -> Term:
    return _joined("or", "bool", conditions, 0)


def stored(conditions: Sequence[Term]) -> dict[str, Any]:
    """The guard that holds if all the conditions do, as JSON."""
    inputs: dict[Term, None] = {}
    constants: dict[Term, None] = {}
    steps: dict[Step, None] = {}

    def collect(term: Term) -> None:
        if not isinstance(term, Step):
            (inputs if isinstance(term, Input) else constants)[term] = None
        elif term not in steps:
            for operand in term.operands:
                collect(operand)
            steps[term] = None

    for condition in conditions:
        collect(condition)
    numbers = {term: k for k, term in enumerate([*inputs, *constants, *steps])}
    return {
        "inputs": [list(term) for term in inputs if isinstance(term, Input)],
        "registers": list(constants),
        "steps": [
            ["set", numbers[s], s.name, s.type, *(numbers[o] for o in s.operands)] for s in steps
        ],
        "holds": [numbers[condition] for condition in dict.fromkeys(conditions)],
    }
