"""How a caller's arguments become those of compiled code, which takes only numbers and arrays."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from .datatypes import DataType, Record, Scalar
from .shapes import Group

NOTHING = Record("constant", (), 1, 1)
"""The type of a constant, which fills no slot."""


class Step(NamedTuple):
    """The way from a tuple or a class to one of its members."""

    position: int
    fields: int | tuple[str, ...]
    """The length of a tuple, or the names of a class's fields."""

    def __str__(self) -> str:
        is_tuple = isinstance(self.fields, int)
        return f"[{self.position}]" if is_tuple else f".{self.fields[self.position]}"  # type: ignore[index]


@dataclass(frozen=True)
class Passing:
    """What a parameter's argument must be beyond its type, and where in the call it is."""

    owner: str = ""
    """If it is a member of a bundle, the parameter that the caller gives that for."""
    path: tuple[Step, ...] = ()
    """The way from that argument to the member."""
    constant: str | None = None
    """The one argument that this overload is for, as JSON text. The type is then `NOTHING`."""
    shape: Group | None = None
    """An array's group in `shapes`. Every launch is checked against it, so code may rely on it."""
    output: bool = False
    """Whether the launch makes the array if it is left out, and returns it."""
    layout_of: int | None = None
    """If set, the runtime gives this value: the strides of the array at that position."""
    bits_of: str | None = None
    """The name of a float type, such as "bf16", whose bits its unsigned integers stand for."""

    def to_json(self) -> dict[str, Any]:
        """Only the keys that are set."""
        data = {
            **vars(self),
            "path": [[k, n if isinstance(n, int) else list(n)] for k, n in self.path],
            "shape": self.shape and self.shape.to_json(),
        }
        return {key: data[key] for key, usual in vars(PLAIN).items() if vars(self)[key] != usual}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(
            data.get("owner", ""),
            tuple(Step(k, n if isinstance(n, int) else tuple(n)) for k, n in data.get("path", ())),
            data.get("constant"),
            Group.from_json(data["shape"]) if "shape" in data else None,
            data.get("output", False),
            data.get("layout_of"),
            data.get("bits_of"),
        )


PLAIN = Passing()


def is_integer(datatype: DataType, passing: Passing) -> bool:
    """Whether a value is an integer, so that it can give an extent."""
    if passing.constant is not None:
        return type(decoded(passing.constant)) is int
    return isinstance(datatype, Scalar) and datatype.is_integer


@functools.cache
def decoded(text: str) -> Any:
    """A default or a constant, with tuples for lists and complex numbers for objects."""

    def tupled(value: Any) -> Any:
        return tuple(map(tupled, value)) if isinstance(value, list) else value

    return tupled(json.loads(text, object_hook=lambda parts: complex(**parts)))
