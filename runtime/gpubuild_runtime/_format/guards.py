"""Launch guards: the conditions under which a launch may run a specialised version of a kernel.

A guard is a run of a plan's `set` steps, over a launch's arguments and its geometry. The format is
in docs/contributing/guards.md. It is compiled to Python; only numbers and our own names go into
that source.
"""

from __future__ import annotations

import functools
import operator
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from .._errors import ArtifactError
from . import plan_arithmetic
from .slots import Dim3

UNBOUNDED = "int"
"""The type of the steps that compute with whole numbers of any size."""
_MAX_CHOICES = 512
Launch: TypeAlias = Callable[..., None]

_INFIX = {
    ("and", "bool"): "and",
    ("or", "bool"): "or",
    ("le", UNBOUNDED): "<=",
    ("eq", UNBOUNDED): "==",
    ("add", UNBOUNDED): "+",
    ("sub", UNBOUNDED): "-",
    ("mul", UNBOUNDED): "*",
}
_GEOMETRY = {"grid": "g[0][{}]", "block": "g[1][{}]", "shared_bytes": "g[2]", "units": "g[3]"}


class Geometry(NamedTuple):
    """What a guard can ask about a launch, apart from its arguments."""

    grid: Dim3
    block: Dim3
    shared_bytes: int
    compute_units: int


class Condition(Protocol):
    """A guard, in whichever format it was stored."""

    slots: frozenset[int]
    """The positions of the values that `allows_values` looks at."""

    def allows_shape(self, geometry: Geometry) -> bool:
        """Whether the part of it that needs no argument holds."""

    def allows_values(self, values: Sequence[Any], geometry: Geometry) -> bool:
        """Whether the rest holds."""


def are_apart(*numbers: int) -> bool:
    """Whether no written span overlaps another. Each is an address, bytes, and 1 if written."""
    end_of_any = end_of_written = 0
    for start, length, written in sorted(zip(*[iter(numbers)] * 3, strict=True)):
        if length:
            if start < (end_of_any if written else end_of_written):
                return False
            end_of_any = max(end_of_any, start + length)
            if written:
                end_of_written = start + length
    return True


_FUNCTIONS: dict[tuple[str, str], Callable[..., Any]] = {
    ("apart", UNBOUNDED): are_apart,
    ("floor_div", UNBOUNDED): lambda a, b: b and a // b,
    ("mod", UNBOUNDED): lambda a, b: b and a % b,
}


def sized_slots(guard: Mapping[str, Any]) -> list[int]:
    """The slots of the pointers whose arrays' sizes a stored guard asks for."""
    asked = [slot for kind, slot in guard.get("inputs", ()) if kind == "bytes"]
    return asked + [slot for slot, _ in guard.get("pointers_apart", ())]


class Guard:
    """`sizes` says where, among a launch's values, the bytes of each pointer's array are."""

    def __init__(self, stored: Mapping[str, Any], sizes: Mapping[int, int] | None = None) -> None:
        self._texts: list[str] = []
        """The Python expression of each register."""
        self._names: dict[str, Any] = {}
        self._shared: list[tuple[bool, str]] = []
        """The assignments of what is used twice, each with whether it needs the arguments."""
        try:
            self._tests = self._translate(stored, sizes or {})
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise ArtifactError(f"a launch guard is damaged ({error!r}): build it again") from None

    def _translate(
        self, stored: Mapping[str, Any], sizes: Mapping[int, int]
    ) -> list[tuple[bool, str]]:
        texts, slots, on_values = self._texts, set(), set()
        for kind, number in stored["inputs"]:
            if kind in _GEOMETRY:
                texts.append(_GEOMETRY[kind].format(range(3)[number]))
                continue
            slots.add(slot := {"slot": operator.index, "bytes": sizes.__getitem__}[kind](number))
            on_values.add(len(texts))
            texts.append(f"v[{slot:d}]")
        self.slots = frozenset(slots)
        texts += (f"({number:d})" for number in stored["registers"])
        uses = Counter(register for step in stored["steps"] for register in step[4:])
        for _, target, name, kind, *operands in stored["steps"]:
            if target != len(texts):
                raise ValueError("its steps are out of order")
            text = self._call(name, kind, [texts[register] for register in operands])
            if not on_values.isdisjoint(operands):
                on_values.add(target)
            if uses[target] > 1:
                self._shared.append((target in on_values, f"r{len(texts)} = {text}"))
                text = f"r{len(texts)}"
            texts.append(text)
        return [(register in on_values, texts[register]) for register in stored["holds"]]

    def _call(self, name: str, kind: str, operands: Sequence[str]) -> str:
        if (name, kind) in _INFIX:
            return "(" + f" {_INFIX[name, kind]} ".join(operands) + ")"
        function = f"f{len(self._names)}"
        self._names[function] = _FUNCTIONS.get((name, kind)) or plan_arithmetic.find(name, kind)
        return f"{function}({', '.join(operands)})"

    def _compile(self, with_values: bool) -> Callable[[Sequence[Any], Geometry | None], Any]:
        lines = [line for on_values, line in self._shared if with_values or not on_values]
        tests = [text for on_values, text in self._tests if on_values == with_values]
        source = f"def test(v, g): {'; '.join([*lines, 'return '])}{' and '.join(tests) or True}"
        names = dict(self._names)
        exec(compile(source, "<gpubuild guard>", "exec"), names)
        return names["test"]  # type: ignore[no-any-return]

    @functools.cached_property
    def _on_shape(self) -> Callable[[Sequence[Any], Geometry | None], Any]:
        return self._compile(with_values=False)

    @functools.cached_property
    def _on_values(self) -> Callable[[Sequence[Any], Geometry | None], Any]:
        return self._compile(with_values=True)

    def allows_shape(self, geometry: Geometry) -> bool:
        return bool(self._on_shape((), geometry))

    def allows_values(self, values: Sequence[Any], geometry: Geometry | None = None) -> bool:
        return bool(self._on_values(values, geometry))

    def allows(self, values: Sequence[Any], geometry: Geometry | None) -> bool:
        """Whether all of it holds. A kernel with a plan is launched with no geometry."""
        return bool(self._on_shape((), geometry) and self._on_values(values, geometry))


class Verdicts(dict[tuple[int, ...], bool]):
    """What a guard says of launches of one geometry, by the values of its slots in order."""

    def __init__(self, guard: Guard, geometry: Geometry | None) -> None:
        self._guard, self._geometry, self.slots = guard, geometry, sorted(guard.slots)

    def __missing__(self, key: tuple[int, ...]) -> bool:
        if len(self) >= _MAX_CHOICES:
            self.clear()
        values = [0] * (max(self.slots, default=0) + 1)
        for slot, value in zip(self.slots, key, strict=True):
            values[slot] = value
        holds = self[key] = self._guard.allows(values, self._geometry)
        return holds


def choosing(
    guarded: Sequence[tuple[Condition, Launch]], otherwise: Launch, geometry: Geometry
) -> Launch:
    """A launch that runs the first version whose guard allows its values, and remembers which.

    A version may itself be such a launch. The choice then still takes one look-up.
    """
    if not guarded:
        return otherwise
    versions = [*(version for _, version in guarded), otherwise]
    slots = {slot for guard, _ in guarded for slot in guard.slots}
    slots.update(*(getattr(version, "guarded_slots", ()) for version in versions))
    key_of = operator.itemgetter(*(slot + 1 for slot in slots))
    chosen: dict[Any, Launch] = {}

    def pick(values: Sequence[Any]) -> Launch:
        holding = (each for guard, each in guarded if guard.allows_values(values, geometry))
        version = next(holding, otherwise)
        return version.pick(values) if hasattr(version, "pick") else version

    def launch(*stream_and_values: Any) -> None:
        version = chosen.get(key := key_of(stream_and_values))
        if version is None:
            if len(chosen) >= _MAX_CHOICES:
                chosen.clear()
            version = chosen[key] = pick(stream_and_values[1:])
        version(*stream_and_values)

    vars(launch).update(guarded_slots=slots, pick=pick)
    return launch
