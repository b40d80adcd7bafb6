"""The manifest: what a build tells the runtime. See docs/contributing/formats.md.

Format 1 is released, and stays readable. A new
key must have a default here, under which an older manifest means what
it always did; a key that an older runtime must not ignore needs a new format number.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from .datatypes import Complex, DataType, Scalar, datatype_from_json, datatype_to_json, leaves
from .passing import PLAIN, Passing, decoded, is_integer
from .shapes import Shapes
from .slots import Dim3, Slot

FORMAT = 2
FOLDER = "_gpubuild"
FILE_NAME = "manifest.json"


class State(NamedTuple):
    """An array that outlasts launches, such as a `__device__` variable. Each device has its own."""

    key: str
    """The kernels of a package that give one key share one array."""
    shape: tuple[int, ...]
    contents: bytes
    """What it starts as, or nothing for zeros."""

    def to_json(self) -> list[Any]:
        return [self.key, list(self.shape), self.contents.hex()]

    @classmethod
    def from_json(cls, data: Sequence[Any]) -> Self:
        return cls(data[0], tuple(data[1]), bytes.fromhex(data[2]))


@dataclass(frozen=True)
class Parameter:
    """A kernel's parameter.

    A `value` fills one slot for each of its scalars. An `array` fills an address and then one
    extent for each dimension. A `pointer` takes a contiguous array of any shape, and fills an
    address and, with the rank 1, its number of elements.
    """

    name: str
    type: DataType
    kind: Literal["value", "array", "pointer"]
    rank: int = 0
    written: bool = False
    alignment: int = 1
    """What the address must be a multiple of."""
    state: State | None = None
    """If set, the runtime gives the argument, and not the caller. Such parameters come last."""
    optional: bool = False
    """Whether this `pointer` takes None, which is the address 0."""
    inside: tuple[int, int] | None = None
    """If set, this `pointer` takes its array from a member of a `value`: these are that parameter's
    position and the member's offset. Such parameters follow those that the caller lists."""
    in_place: bool = False
    """Whether this `pointer` takes any view of a device array as it is, never a packed copy,
    because the caller gives the kernel its strides."""
    default: str | None = None
    """What the caller's argument is if it is left out. It is JSON text, as it may be infinite."""
    passing: Passing = PLAIN
    filled: bool = False
    """Whether it is proved that the kernel writes every element of this output, before any read."""

    @property
    def given_as(self) -> str:
        """The name of the parameter that the caller gives it for, itself or as a member."""
        return self.passing.owner or self.name

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype of the value, or of the array's elements."""
        return self.type.dtype

    def extents(self, shape: Sequence[int]) -> Sequence[int]:
        """The values of the slots that follow the address of an array of this shape."""
        if group := self.passing.shape:
            return group.folded(shape)
        return shape if self.kind == "array" else [math.prod(shape)] * self.rank

    def takes_view_of(self, dtype: np.dtype[Any]) -> bool:
        """Whether its elements can be seen in an array of another dtype.

        A pair of floats is a complex number, and a record of one scalar type is a row of those.
        """
        if self.passing.bits_of:
            return str(Scalar.of(dtype)) == self.passing.bits_of
        if isinstance(self.type, Scalar):  # A vector type, such as `float2`, has more alignment.
            is_vector = self.kind == "pointer" and self.alignment > self.type.size
            twin = Complex.of(dtype)
            return is_vector and twin is not None and twin.part is self.type
        if isinstance(self.type, Complex) or dtype.names:
            return False
        if twin := Complex.of(dtype):
            return twin == self.type.complex_twin
        places = [(leaf.type, leaf.offset) for leaf in leaves(self.type)]
        row = [(Scalar.of(dtype), k) for k in range(0, self.type.size, dtype.itemsize or 1)]
        return len(row) > 1 and places == row

    def takes_rank(self, rank: int) -> bool:
        """Whether its argument may have this many dimensions."""
        if group := self.passing.shape:
            return group.takes(rank)
        return self.kind == "pointer" or rank == self.rank

    def __str__(self) -> str:
        if self.passing.constant is not None:
            value = decoded(self.passing.constant)
            return f"{self.name}: {'None' if value is None else f'Literal[{value!r}]'}"
        if self.kind == "array":
            return f"{self.name}: Array{f'{self.rank}D' if self.rank > 1 else ''}[{self.type}]"
        return f"{self.name}: {self.type}{'*' if self.kind == 'pointer' else ''}"

    def to_json(self) -> dict[str, Any]:
        state = self.state and self.state.to_json()
        data = {**vars(self), "type": datatype_to_json(self.type), "state": state}
        del data["passing"], data["filled"]
        return data | self.passing.to_json() | ({"filled": True} if self.filled else {})

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(
            data["name"],
            datatype_from_json(data["type"]),
            data["kind"],
            data["rank"],
            data["written"],
            data["alignment"],
            State.from_json(data["state"]) if data.get("state") else None,
            data.get("optional", False),
            tuple(data["inside"]) if data.get("inside") else None,
            data.get("in_place", False),
            data.get("default"),
            Passing.from_json(data),
            data.get("filled", False),
        )


@dataclass(frozen=True)
class CodeFile:
    """One artifact: a file beside the manifest."""

    file: str
    sha256: str
    format: str
    target: str
    symbol: str
    platform: str | None = None
    details: Mapping[str, Any] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(*(data[key] for key in cls.__dataclass_fields__))


@dataclass(frozen=True)
class Message:
    """A text that running code can report: a failed check, or something to print."""

    is_error: bool
    template: str
    """For `str.format`, with one positional field for each value."""
    types: tuple[Scalar, ...]
    places: tuple[str, ...]
    """Where it is in the source, as `path:line`, and then the calls that lead there."""

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "types": [scalar.value for scalar in self.types]}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        types = tuple(map(Scalar, data["types"]))
        return cls(data["is_error"], data["template"], types, tuple(data["places"]))


@dataclass(frozen=True)
class Stage:
    """One launchable piece of a kernel, with its code for each backend.

    With `messages`, the last slot is the address of the buffer through which they are reported.
    """

    slots: tuple[Slot, ...]
    code: Mapping[str, tuple[CodeFile, ...]]
    block: Dim3 | None = None
    """The block shape, if the kernel fixes it."""
    shared_bytes: int = 0
    dynamic_shared: bool = False
    messages: tuple[Message, ...] = ()
    uses_position: bool = True
    """False if its threads can tell neither where they are nor that there are others."""

    def to_json(self) -> dict[str, Any]:
        return {
            **vars(self),
            "slots": ["address" if slot.is_address else slot.type.value for slot in self.slots],
            "code": {name: [f.to_json() for f in files] for name, files in self.code.items()},
            "messages": [message.to_json() for message in self.messages],
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(
            tuple(
                Slot(Scalar.U64, True) if name == "address" else Slot(Scalar(name))
                for name in data["slots"]
            ),
            {name: tuple(map(CodeFile.from_json, files)) for name, files in data["code"].items()},
            data["block"] and tuple(data["block"]),
            data["shared_bytes"],
            data["dynamic_shared"],
            tuple(map(Message.from_json, data["messages"])),
            data.get("uses_position", True),
        )


@dataclass(frozen=True)
class Overload:
    """A kernel for one set of parameter types.

    Without `plans` it has one stage, which the caller launches with a grid. A kernel with `forall`
    loops has, for each backend, a plan that says how to run its stages.
    """

    parameters: tuple[Parameter, ...]
    index: Scalar
    """The type of extents and positions: `I32` or `I64`."""
    stages: tuple[Stage, ...]
    plans: Mapping[str, Any] = field(default_factory=dict)
    omitted: Mapping[str, str] = field(default_factory=dict)
    """For each backend that the build left out for this kernel, the reason."""
    checked: bool | Literal["deferred"] = False
    """The `checked` setting that it was built with. Only with "deferred" may launches not wait."""
    constants: Mapping[str, Any] = field(default_factory=dict)
    """What else precompiled code was made for, by which its own launcher picks an overload."""
    guard: Mapping[str, Any] | None = None
    """If set, its code lacks checks that no launch which meets this guard can fail."""
    fallback: Overload | None = None
    """What other launches run. Where a first launch compiles, it is compiled when first needed."""

    @property
    def all_stages(self) -> tuple[Stage, ...]:
        """Its own, and then those of its fallback."""
        return self.stages + (self.fallback.stages if self.fallback else ())

    @functools.cached_property
    def declared(self) -> tuple[Parameter, ...]:
        """The parameters whose arguments the caller gives, also as members of others."""
        return tuple(p for p in self.parameters if not p.state and p.passing.layout_of is None)

    @functools.cached_property
    def is_strided(self) -> bool:
        """Whether it is for launches of the overload before it that are given views."""
        return any(parameter.passing.layout_of is not None for parameter in self.parameters)

    @functools.cached_property
    def shapes(self) -> Shapes | None:
        """What its arrays' shapes must be, if it says."""
        groups = {p.name: p.passing.shape for p in self.parameters if p.passing.shape}
        outputs = tuple(p.name for p in self.parameters if p.passing.output)
        return Shapes(groups, outputs) if groups else None

    @functools.cached_property
    def sizes(self) -> tuple[int, ...]:
        """The positions of the integer parameters that give an extent of an output."""
        free = self.shapes.free if self.shapes else ()
        return tuple(
            k
            for k, p in enumerate(self.parameters)
            if p.name in free and p.kind == "value" and is_integer(p.type, p.passing)
        )

    @property
    def backends(self) -> frozenset[str]:
        """The backends that it has code for."""
        return frozenset(backend for stage in self.stages for backend in stage.code)

    def to_json(self) -> dict[str, Any]:
        return {
            "parameters": [parameter.to_json() for parameter in self.parameters],
            "index": self.index.value,
            "stages": [stage.to_json() for stage in self.stages],
            "plans": dict(self.plans),
            "omitted": dict(self.omitted),
            "checked": self.checked,
            **({"guard": self.guard} if self.guard else {}),
            **({"fallback": self.fallback.to_json()} if self.fallback else {}),
            **({"constants": dict(self.constants)} if self.constants else {}),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        stages = tuple(map(Stage.from_json, data["stages"]))
        return cls(
            tuple(map(Parameter.from_json, data["parameters"])),
            Scalar(data["index"]),
            stages,
            data["plans"],
            data["omitted"],
            # Manifests did not always say how a kernel was built, and then its messages show it.
            data.get("checked", any(m.is_error for stage in stages for m in stage.messages)),
            data.get("constants", {}),
            data.get("guard"),
            cls.from_json(data["fallback"]) if "fallback" in data else None,
        )


@dataclass(frozen=True)
class KernelEntry:
    """All that a manifest says of one kernel."""

    name: str
    frontend: str
    place: str
    """Where it is defined, as `path:line` from the project's root."""
    overloads: tuple[Overload, ...]
    doc: str = ""
    sources: Mapping[str, str] = field(default_factory=dict)
    """The SHA-256 of each project file that its translation read, by path from the root."""
    origin: Mapping[str, Any] = field(default_factory=dict)
    """What its frontend needs to tell whether it is stale."""

    def to_json(self) -> dict[str, Any]:
        data = {"variants" if key == "overloads" else key: v for key, v in vars(self).items()}
        return data | {"variants": [overload.to_json() for overload in self.overloads]}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(
            data["name"],
            data["frontend"],
            data["place"],
            tuple(map(Overload.from_json, data["variants"])),
            data["doc"],
            data["sources"],
            data["origin"],
        )


def manifest_json(kernels: list[dict[str, Any]], project: str | None) -> dict[str, Any]:
    """A whole manifest, from `KernelEntry.to_json` results.

    `project` is the path from the manifest's folder to the project's root in a build made in
    place. It is None in a wheel and in the output of `gpubuild compile`, which never compile.
    """
    ordered = sorted(kernels, key=lambda kernel: str(kernel["name"]))
    return {"format": FORMAT, "project": project, "kernels": ordered}
