"""A kernel's `shapes`, in the notation of NumPy's generalised ufuncs: `(...,n),(n)->(...,n)`."""

from __future__ import annotations

import functools
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple, Self

from .._errors import ArgumentError

FOLDED = "..."
_GROUPS = re.compile(r"(\([^()]*\)(,\([^()]*\))*)?")
_EXAMPLE = '"(m,n),(n)->(m)"'


class Group(NamedTuple):
    """The shape of one array. Each extent is a name or a number."""

    extents: tuple[str | int, ...]
    folds: bool = False
    """Whether any number of axes come before these, which the kernel sees as one."""

    @property
    def seen(self) -> tuple[str | int, ...]:
        """The extents as the kernel has them. An array of no dimensions has one element."""
        return (FOLDED, *self.extents) if self.folds else self.extents or (1,)

    def takes(self, rank: int) -> bool:
        """Whether an argument may have this many dimensions."""
        return rank >= len(self.extents) if self.folds else rank == len(self.extents)

    def folded(self, shape: Sequence[int]) -> tuple[int, ...]:
        """An argument's shape as the kernel sees it."""
        if not self.folds:
            return tuple(shape) or (1,)
        leading = len(shape) - len(self.extents)
        return math.prod(shape[:leading]), *shape[leading:]

    def __str__(self) -> str:
        return f"({','.join(map(str, self.to_json()))})"

    def to_json(self) -> list[str | int]:
        return [*[FOLDED] * self.folds, *self.extents]

    @classmethod
    def from_json(cls, data: Sequence[str | int]) -> Self:
        folds = list(data[:1]) == [FOLDED]
        return cls(tuple(data[folds:]), folds)


def parse(text: object) -> tuple[list[Group], list[Group]]:
    """The groups before and after `->`. Raises `ValueError` with what is wrong."""
    if not isinstance(text, str):
        raise ValueError(f"it is a string such as {_EXAMPLE}, and not {text!r:.80}")
    before, _, after = re.sub(r"\s*(->|[(),])\s*", r"\1", text).partition("->")
    if not (before or after) or not all(map(_GROUPS.fullmatch, (before, after))):
        raise ValueError(f"{text!r} is not groups in brackets, as in {_EXAMPLE}")
    inputs, outputs = ([*map(_group, re.findall(r"\((.*?)\)", side))] for side in (before, after))
    return inputs, outputs


def _group(text: str) -> Group:
    group = Group.from_json(text.removesuffix(",").split(",") if text else [])
    extents = [str(extent) for extent in group.extents]
    for extent in extents:
        if extent == FOLDED:
            raise ValueError(f"`...` can only start a group, unlike in ({text})")
        if not (extent.isidentifier() or (extent.isdecimal() and int(extent) < 2**31)):
            raise ValueError(f"an extent is a name or a number below 2**31, and not {extent!r}")
    return group._replace(extents=tuple(int(n) if n.isdecimal() else n for n in extents))


class _Known(NamedTuple):
    """The value of a name, or the axes of `...`, and the argument that gave it."""

    sizes: tuple[Any, ...]
    source: str


@dataclass(frozen=True)
class Shapes:
    """What a kernel's `shapes` says of its array parameters."""

    groups: Mapping[str, Group]
    """By the parameter's name, in order."""
    outputs: tuple[str, ...]
    """The parameters after `->`."""

    @classmethod
    def of(cls, text: object, arrays: Sequence[tuple[str, int]]) -> Self:
        """The shapes of some arrays, each a name and a rank. Raises `ValueError`."""
        inputs, outputs = parse(text)
        if (count := len(inputs + outputs)) != len(arrays):
            names = ", ".join(f"`{name}`" for name, _ in arrays) or "none"
            raise ValueError(
                f"it has {count} group{'s' * (count != 1)}, and needs one for each array: {names}"
            )
        groups = {}
        for (name, rank), group in zip(arrays, inputs + outputs, strict=True):
            if len(group.seen) != rank:
                note = ", since `...` counts as one" * group.folds
                raise ValueError(
                    f"`{name}` has the rank {rank}, and {group} is for {len(group.seen)}{note}"
                )
            groups[name] = group
        return cls(groups, tuple(groups)[len(inputs) :])

    @functools.cached_property
    def free(self) -> frozenset[str]:
        """The extents that only outputs have. An integer parameter of that name gives each."""
        names = {n for group in self.groups.values() for n in group.extents if isinstance(n, str)}
        inputs = (group for name, group in self.groups.items() if name not in self.outputs)
        return frozenset(names.difference(*(group.extents for group in inputs)))

    def __str__(self) -> str:
        before = ",".join(str(g) for name, g in self.groups.items() if name not in self.outputs)
        after = ",".join(str(self.groups[name]) for name in self.outputs)
        return f"{before}->{after}" if after else before

    def output_shapes(
        self,
        kernel: str,
        shapes: Mapping[str, Sequence[Any]],
        values: Mapping[str, Any] = MappingProxyType({}),
        equal: Callable[[Any, Any], Any] = operator.eq,
    ) -> tuple[tuple[Any, ...], ...]:
        """Check some arrays' shapes, and give the outputs'. Raises `ArgumentError`.

        `values` are the other arguments, which give the `free` extents. Sizes are only copied and
        given to `equal`, so they may be symbolic.
        """
        known = {name: _Known((values[name],), name) for name in self.free if name in values}

        def refuse(problem: str) -> ArgumentError:
            return ArgumentError(f'{kernel}: {problem}; its shapes are "{self}"')

        for name, group in self.groups.items():
            if name not in shapes:
                continue
            shape = tuple(shapes[name])
            if not group.takes(len(shape)):
                raise refuse(f"argument {name!r} has the shape {shape}, which is not {group}")
            leading = len(shape) - len(group.extents)
            parts = [(FOLDED, shape[:leading])] * group.folds
            for extent, sizes in (*parts, *zip(group.extents, zip(shape[leading:]), strict=True)):
                if isinstance(extent, int):
                    if not equal(sizes[0], extent):
                        problem = f"argument {name!r} has the shape {shape}, which is not {group}"
                        raise refuse(problem)
                    continue
                first = known.setdefault(extent, mine := _Known(sizes, name))
                if first is not mine and not (
                    len(first.sizes) == len(sizes) and all(map(equal, first.sizes, sizes))
                ):
                    a, b = (each if extent == FOLDED else each[0] for each in (first.sizes, sizes))
                    raise refuse(
                        f"`{extent}` is {a} in argument {first.source!r}, but {b} in argument "
                        f"{name!r}, whose shape is {shape}"
                    )

        def sizes_of(output: str, extent: str | int) -> tuple[Any, ...]:
            if isinstance(extent, int):
                return (extent,)
            if extent in known:
                return known[extent].sizes
            raise refuse(f"{output!r} must be given, since no other argument has `{extent}`")

        return tuple(
            tuple(size for extent in self.groups[name].to_json() for size in sizes_of(name, extent))
            for name in self.outputs
        )
