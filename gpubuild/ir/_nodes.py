"""The IR's values, statements and kernels. These docstrings are its specification.

A kernel is a tree of statements that every thread of a grid runs. Calls are already inlined, and
records and tuples are already split into their scalars, so a value is a scalar or a pointer.

The tree also says where threads reconverge. Threads that enter an `If`, a `Block` or a `Loop`
together, and leave it by its end or by a `Break` that names it, go on together after it. Those that
start an iteration together and do not leave the loop start the next one together. Warp operations
act on the lanes that are together in this sense.
"""

from __future__ import annotations

import enum
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from gpubuild_runtime._format.datatypes import Complex, DataType, Scalar
from gpubuild_runtime._format.manifest import State
from gpubuild_runtime._format.passing import PLAIN, Passing

WARP_SIZE = 32


@dataclass(frozen=True, slots=True)
class Location:
    """A place in a source file. Lines and columns count from 1, and 0 means unknown."""

    path: str
    """As `Context.relative` gives it, so that no artifact holds an absolute path."""
    line: int = 0
    column: int = 0
    end_column: int = 0
    """Just past the last character, if that is on the same line."""
    function: str = ""
    caller: Location | None = None
    """The call that `function` was inlined at."""

    def __str__(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path

    def chain(self) -> list[Location]:
        """This place, then each call that leads to it, ending in the kernel."""
        places = [self]
        while (caller := places[-1].caller) is not None:
            places.append(caller)
        return places


class Space(enum.Enum):
    """Who can see a piece of memory."""

    GLOBAL = "global"
    """Every thread of the grid."""
    SHARED = "shared"
    """The threads of one block."""
    LOCAL = "local"
    """One thread."""


@dataclass(frozen=True, slots=True)
class Pointer:
    """The type of the address of some elements."""

    element: DataType
    space: Space

    def __str__(self) -> str:
        return f"{self.space.value} {self.element}*"


Type: TypeAlias = Scalar | Pointer


@dataclass(frozen=True, slots=True, eq=False)
class Temp:
    """A value that is defined once: by a statement, or as an argument of the kernel.

    It is visible in the rest of the body that holds its definition, nested bodies included.
    """

    type: Type
    name: str = ""
    """A hint for readers, which need be neither unique nor an identifier."""


@dataclass(frozen=True, slots=True, eq=False)
class Const:
    """A scalar that is known at build time. Make one with `const`, which fits it to its type."""

    type: Scalar
    value: int | float

    def _bits(self) -> tuple[Scalar, int | float | bytes]:
        # By bits, so that 0.0 and -0.0 differ and a NaN equals itself.
        return self.type, struct.pack("d", self.value) if self.type.is_float else self.value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Const) and self._bits() == other._bits()

    def __hash__(self) -> int:
        return hash(self._bits())


@dataclass(frozen=True, slots=True, eq=False)
class Allocation:
    """Memory that lasts for the whole kernel. As a value, it is the address of its first element.

    There is one for each thread, block or grid, as its space says. It starts undefined, unless it
    has `contents`: then it is a table, which is global and is never written.
    """

    name: str
    type: Pointer
    count: int | None
    """None for the shared memory whose size the launch gives. All such start at one address."""
    contents: bytes | None = None
    alignment: int = 1
    """Asks for more alignment than the element type has."""

    @property
    def size(self) -> int:
        """Its bytes, or 0 if the launch gives them."""
        return (self.count or 0) * self.type.element.size


Value: TypeAlias = Temp | Const | Allocation


@dataclass(frozen=True, slots=True, eq=False)
class Variable:
    """A mutable local of one thread, visible in the whole kernel.

    Reading it before any write gives an arbitrary value, and is otherwise harmless.
    """

    type: Type
    name: str = ""


@dataclass(frozen=True, slots=True, eq=False)
class Label:
    """Names one `Block`, `Loop` or `Forall` to the `Break` and `Continue` statements inside it."""

    name: str = ""


@dataclass(frozen=True, slots=True)
class Address:
    """The byte at `base + index * (the size of base's element) + offset`.

    `index` is an `I32` or an `I64`, and that product does not wrap. `offset` picks a field of a
    record. The scalar there must be aligned, and lie in the argument or allocation that `base` came
    from; otherwise the kernel's behaviour is undefined.
    """

    base: Value
    index: Value
    offset: int = 0


@dataclass(frozen=True, slots=True)
class Apply:
    """Apply one entry of `OPERATIONS`."""

    result: Temp | None
    operation: str
    operands: tuple[Value, ...]
    location: Location


@dataclass(frozen=True, slots=True)
class Read:
    """Take a variable's present value."""

    result: Temp
    variable: Variable
    location: Location


@dataclass(frozen=True, slots=True)
class Write:
    """Set a variable."""

    variable: Variable
    value: Value
    location: Location


@dataclass(frozen=True, slots=True)
class Load:
    """Read a scalar from memory. A volatile access is never removed, merged or reordered."""

    result: Temp
    address: Address
    location: Location
    volatile: bool = False


@dataclass(frozen=True, slots=True)
class Store:
    """Write a scalar to memory. Arguments may overlap, so a store may change what any reads."""

    address: Address
    value: Value
    location: Location
    volatile: bool = False


@dataclass(frozen=True, slots=True)
class Atomic:
    """Update a number in memory indivisibly, and give its old value. It orders no other access.

    `operation` is a key of `ATOMICS`, or one of `COUNTERS`.
    """

    result: Temp
    operation: str
    address: Address
    operands: tuple[Value, ...]
    location: Location
    system: bool = False
    """Whether it is indivisible for the host and other devices too, where they share the memory."""
    is_exclusive: bool = False
    """Whether only the threads of this block reach the number, so that a CPU needs no lock."""


@dataclass(frozen=True, slots=True)
class If:
    """Run one of two bodies. The location is the condition's."""

    condition: Value
    then: Body
    otherwise: Body
    location: Location


@dataclass(frozen=True, slots=True)
class Block:
    """Run a body once. A `Break` leaves it early, as a `return` leaves an inlined function."""

    label: Label
    body: Body
    location: Location


Unroll: TypeAlias = int | Literal["full"] | None
"""The author's hint of how many iterations to write out as one. None leaves it to the backend."""


@dataclass(frozen=True, slots=True)
class Loop:
    """Run a body again and again, until a jump leaves it."""

    label: Label
    body: Body
    location: Location
    unordered: bool = False
    """A hint that it was a `Forall`, whose author allowed its float sums any order."""
    unroll: Unroll = None


@dataclass(frozen=True, slots=True)
class Forall:
    """A nest of loops, the last index fastest, that runs in parallel if the result is the same.

    Each index counts from 0 to below its extent, and has its extent's type. A kernel that holds one
    is sequential code, called without a grid. The host turns it into stages, so no backend sees it.

    An extent is an I32 or an I64, or else a U32: the count of a range between two I32. If that is
    2**31 or more and the loop runs in parallel, the call fails.
    """

    label: Label
    indices: tuple[Temp, ...]
    extents: tuple[Value, ...]
    body: Body
    location: Location
    independent: bool = False
    """The author's promise that iterations may race, so that nothing has to be proved."""


@dataclass(frozen=True, slots=True)
class Break:
    """Go on after the enclosing statement with this label, however deep inside it this is."""

    label: Label
    location: Location


@dataclass(frozen=True, slots=True)
class Continue:
    """Start the next iteration of the enclosing loop with this label."""

    label: Label
    location: Location


@dataclass(frozen=True, slots=True)
class Return:
    """End the thread, which takes no part in later barriers. Only `forall` kernels give values."""

    values: tuple[Value, ...]
    location: Location


@dataclass(frozen=True, slots=True)
class Check:
    """If the condition is false, end the thread and make the launch raise `KernelError`.

    `message` is for `str.format`, with a field for each value. Frontends emit checks if
    `Context.checked`. The host turns them into stores, unless the backend `keeps_checks`.
    """

    condition: Value
    message: str
    values: tuple[Value, ...]
    location: Location


@dataclass(frozen=True, slots=True)
class Print:
    """Write `message`, formatted as for `Check`, to the host's output. No backend sees one.

    The message holds its own newline.
    """

    message: str
    values: tuple[Value, ...]
    location: Location


Statement: TypeAlias = (
    Apply
    | Read
    | Write
    | Load
    | Store
    | Atomic
    | If
    | Block
    | Loop
    | Forall
    | Break
    | Continue
    | Return
    | Check
    | Print
)

Body: TypeAlias = tuple[Statement, ...]
"""Statements in order. A `Break`, `Continue` or `Return` can only be the last."""


@dataclass(frozen=True, slots=True)
class Parameter:
    """One of a kernel's parameters. Make one with `value_parameter` or its two siblings.

    The `slots` of a `value` are its scalars, in the order of `leaves`. Those of an `array` are a
    global pointer and then the extents. A `pointer` has the pointer, and may have its length.
    """

    name: str
    type: DataType
    kind: Literal["value", "array", "pointer"]
    slots: tuple[Temp, ...]
    alignment: int = 1
    """Asks the launch to check for more alignment than the element type has."""
    state: State | None = None
    """For a `pointer` after all the others: the runtime keeps its array, and passes it."""
    restrict: bool = False
    """The author's promise that no memory is reached both through this pointer and otherwise,
    unless it is only read. A backend need not use it."""
    optional: bool = False
    """For a `pointer`: the caller may give None, and its `address_bits` are then 0."""
    inside: tuple[int, int] | None = None
    """For a `pointer` after those that the caller lists: the caller gives its array as a member of
    a `value`. These are that parameter's position, and the offset of the member, a `U64` that is
    passed as 0."""
    default: str | None = None
    """If the caller may leave its argument out: that argument, as JSON text."""
    passing: Passing = PLAIN

    @property
    def extents(self) -> tuple[Temp, ...]:
        """An array's length along each axis."""
        return self.slots[1:] if self.kind == "array" else ()


@dataclass(frozen=True, slots=True)
class NonTemporal:
    """Arrays that the kernel only fills, and that are best written past the caches."""

    condition: int
    """The position among the kernel's slots of a `BOOL` that says if they are large enough."""
    arrays: tuple[int, ...]
    """The positions of their pointers."""


@dataclass(frozen=True, slots=True)
class Hints:
    """What a backend may use to make better code. None of it changes what a kernel means."""

    is_scheduled: bool = False
    """It is a stage of a parallel loop, whose work for each thread has been chosen already.

    It shuffles by less than a warp, and uses nothing that it takes from an absent lane.
    """
    non_temporal: NonTemporal | None = None
    is_fallback: bool = False
    """It runs only in launches that fail a guard, so small code counts for more than fast code."""
    max_block: int | None = None
    """The most threads that a launch gives a block. The code must not need too many registers."""
    min_blocks: int | None = None
    """How many blocks of `max_block` threads should fit a multiprocessor at once."""


@dataclass(frozen=True, slots=True)
class Kernel:
    """A kernel for one set of parameter types. Kernels of one name are overloads."""

    name: str
    parameters: tuple[Parameter, ...]
    body: Body
    location: Location
    results: tuple[Scalar, ...] = ()
    returns_tuple: bool = False
    """Whether the caller gets the results as a tuple, even if there is only one."""
    index: Scalar = Scalar.I32
    """The type of extents. With `I32`, no launch has 2**31 elements or threads along an axis."""
    block: tuple[int, int, int] | None = None
    """The block shape of every launch, if it is fixed."""
    exact: bool = False
    """If false, a backend may fuse a float `mul` into an `add` or a `sub`, and no more."""
    lenient_barriers: bool = False
    """Makes a divergent barrier a warning, for languages whose own compilers accept one."""
    doc: str = ""
    origin: Mapping[str, Any] = field(default_factory=dict)
    """JSON that the manifest keeps for the frontend. It does not affect the code."""
    checked: bool = True
    """False if the frontend left the checks out although `Context.checked` asked for them."""
    hints: Hints = Hints()
    complex_results: tuple[int, ...] = ()
    """The positions among the results of real parts. The caller gets each with the next, as one."""

    @property
    def returned(self) -> list[DataType]:
        """The types of the results as the caller gets them."""
        return [
            Complex.of_part(scalar) if k in self.complex_results else scalar
            for k, scalar in enumerate(self.results)
            if k - 1 not in self.complex_results
        ]

    @property
    def slots(self) -> tuple[Temp, ...]:
        """The arguments of the compiled code, in order."""
        return tuple(slot for parameter in self.parameters for slot in parameter.slots)
