"""Checks that a kernel keeps the IR's rules, so that a plugin's fault is found where it is made."""

from __future__ import annotations

import itertools
import re
import string

from gpubuild_runtime._format.datatypes import Scalar, leaves

from . import _nodes as n
from ._constants import const
from ._operations import ATOMICS, COUNTERS, OPERATIONS, SIGNED
from ._traversal import bodies, falls_through, operands, result


class InvalidIR(Exception):
    """A kernel breaks a rule of the IR. That is a fault of the plugin that made it."""

    def __init__(self, message: str, location: n.Location) -> None:
        super().__init__(f"{message} (at {location})")
        self.location = location


def verify(kernel: n.Kernel) -> None:
    """Raise `InvalidIR` at the first rule that the kernel breaks."""
    _Verifier(kernel).run()


class _Verifier:
    def __init__(self, kernel: n.Kernel) -> None:
        self._kernel = kernel
        self._location = kernel.location
        self._defined: set[n.Temp | n.Label] = set()
        self._visible: set[n.Temp] = set()
        self._labels: dict[n.Label, n.Statement] = {}

    def _require(self, condition: object, message: str) -> None:
        if not condition:
            raise InvalidIR(message, self._location)

    def run(self) -> None:
        kernel = self._kernel
        self._require(isinstance(kernel.location, n.Location), "the kernel has no location")
        self._require(kernel.name, "the kernel has no name")
        self._require(kernel.index in SIGNED, "the index type is neither i32 nor i64")
        self._require(
            kernel.block is None or (len(kernel.block) == 3 and min(kernel.block) > 0),
            "the block shape is not three positive numbers",
        )
        names = [parameter.name for parameter in kernel.parameters]
        self._require(len(set(names)) == len(names), "two parameters have one name")
        for parameter in kernel.parameters:
            self._parameter(parameter)
        self._body(kernel.body, kernel.slots)
        self._require(
            not (kernel.results and falls_through(kernel.body)),
            "the kernel may end without its results",
        )

    def _parameter(self, parameter: n.Parameter) -> None:
        found = [slot.type for slot in parameter.slots]
        wanted: list[n.Type] = [n.Pointer(parameter.type, n.Space.GLOBAL)]
        if parameter.kind == "value":
            wanted = [
                leaf.type for leaf in itertools.islice(leaves(parameter.type), len(found) + 1)
            ]
        elif parameter.kind == "array":
            wanted += [self._kernel.index] * max(len(found) - 1, 1)
        elif found[1:]:
            wanted.append(self._kernel.index)
        self._require(found == wanted, f"the slots of parameter {parameter.name} do not fit it")

    def _define(self, name: n.Temp | n.Label) -> None:
        self._require(name not in self._defined, f"{name} is defined twice")
        self._defined.add(name)

    def _body(self, body: n.Body, given: tuple[n.Temp, ...] = ()) -> None:
        self._require(isinstance(body, tuple), "a body is not a tuple")
        scope = list(given)
        for temp in given:
            self._define(temp)
        self._visible.update(given)
        for position, statement in enumerate(body, 1):
            if not isinstance(statement, n.Statement):
                raise InvalidIR(f"{statement!r} is not a statement", self._location)
            self._require(isinstance(statement.location, n.Location), "a location is missing")
            self._location = statement.location
            for value in operands(statement):
                self._use(value)
            self._statement(statement)
            if isinstance(statement, n.Break | n.Continue | n.Return):
                self._require(position == len(body), "a statement follows a jump")
            if (made := result(statement)) is not None:
                self._define(made)
                self._visible.add(made)
                scope.append(made)
        self._visible.difference_update(scope)

    def _use(self, value: n.Value) -> None:
        if isinstance(value, n.Temp):
            if value not in self._visible:
                raise InvalidIR(f"{value} is used where it is not visible", self._location)
        elif isinstance(value, n.Const):
            self._require(
                const(value.type, value.value) == value, "a constant does not fit its type"
            )
        elif isinstance(value, n.Allocation):
            space, name = value.type.space, value.name
            self._require(
                space is n.Space.SHARED if value.count is None else value.count >= 0,
                f"allocation {name} has no size",
            )
            self._require(
                value.contents is None
                or (space is n.Space.GLOBAL and len(value.contents) == value.size),
                f"table {name} is not global, or its contents do not fill it",
            )
        else:
            raise InvalidIR(f"{value!r} is not a value", self._location)

    def _statement(self, statement: n.Statement) -> None:
        match statement:
            case n.Apply():
                self._apply(statement)
            case n.Read(value, variable) | n.Write(variable, value):
                if value.type != variable.type:
                    raise InvalidIR(
                        f"{variable} meets a value of type {value.type}", self._location
                    )
            case n.Load(value, address) | n.Store(address, value):
                self._access(address, value.type)
            case n.Atomic(temp, name, address, values):
                allowed = {Scalar.U32} if name in COUNTERS else ATOMICS.get(name, ())
                self._require(temp.type in allowed, f"no atomic {name} of {temp.type}")
                wanted = [temp.type] * (2 if name == "cas" else 1)
                self._require(
                    [v.type for v in values] == wanted, f"wrong operands of atomic {name}"
                )
                self._access(address, temp.type)
            case n.If():
                self._require(statement.condition.type is Scalar.BOOL, "a condition is not a bool")
                for inner in bodies(statement):
                    self._body(inner)
            case n.Block() | n.Loop() | n.Forall():
                self._labelled(statement)
            case n.Break(label):
                self._require(label in self._labels, "a Break is outside its label's statement")
            case n.Continue(label):
                is_loop = isinstance(self._labels.get(label), n.Loop | n.Forall)
                self._require(is_loop, "a Continue does not name a loop around it")
            case n.Return(values):
                types = tuple(value.type for value in values)
                self._require(types == self._kernel.results, "a Return differs from the results")
            case n.Check() | n.Print():
                self._report(statement)

    def _labelled(self, statement: n.Block | n.Loop | n.Forall) -> None:
        indices: tuple[n.Temp, ...] = ()
        if isinstance(statement, n.Forall):
            indices, types = statement.indices, [extent.type for extent in statement.extents]
            are_counts = types and {*SIGNED, Scalar.U32}.issuperset(types)
            self._require(
                are_counts and [index.type for index in indices] == types,
                "a Forall's indices and extents are not matching i32 or i64 values",
            )
        self._define(statement.label)
        self._labels[statement.label] = statement
        self._body(statement.body, indices)
        del self._labels[statement.label]

    def _report(self, statement: n.Check | n.Print) -> None:
        if isinstance(statement, n.Check):
            self._require(statement.condition.type is Scalar.BOOL, "a condition is not a bool")
        types = [value.type for value in statement.values]
        self._require(all(isinstance(t, Scalar) for t in types), "a message shows a pointer")
        try:
            fields = list(string.Formatter().parse(statement.message))
            names = [name for _, name, _, _ in fields if name]
            is_wide = any(re.search(r"\d{7}|{", form or "") for _, _, form, _ in fields)
            self._require(not is_wide, "a message's field is too wide, or holds another")
            self._require(all(map(str.isdecimal, names)), "a message's field is not positional")
            statement.message.format(*(const(t, 0).value for t in types if isinstance(t, Scalar)))
        except (ValueError, IndexError) as error:
            raise InvalidIR(f"a message does not fit its values: {error}", self._location) from None

    def _access(self, address: n.Address, accessed: n.Type) -> None:
        pointer = address.base.type
        if not isinstance(pointer, n.Pointer) or not isinstance(accessed, Scalar):
            raise InvalidIR("an access needs a pointer and a scalar", self._location)
        self._require(address.index.type in SIGNED, "an index is neither i32 nor i64")
        self._require(
            0 <= address.offset <= pointer.element.size - accessed.size
            and (accessed is pointer.element or not isinstance(pointer.element, Scalar)),
            f"an element of type {pointer.element} has no {accessed} at byte {address.offset}",
        )

    def _apply(self, statement: n.Apply) -> None:
        name = statement.operation
        self._require(name in OPERATIONS, f"there is no operation {name}")
        operation = OPERATIONS[name]
        shapes = [*operation.operands, operation.result]
        types = [*(value.type for value in statement.operands)]
        given = statement.result.type if statement.result else None
        fits = len(types) + 1 == len(shapes)
        generic: set[n.Type | None] = set()
        for shape, found in zip(shapes, [*types, given], strict=False):
            if shape == "T":
                generic.add(found)
                fits &= found in operation.types or name == "select"
            elif shape == "pointer":
                generic.add(found)
                fits &= isinstance(found, n.Pointer)
            elif shape == "address":
                fits &= isinstance(found, n.Pointer)
            elif shape == "index":
                fits &= found in SIGNED
            elif shape == "R":
                fits = fits and _converts(name, types[0], found)
            else:
                fits &= found is shape
        if not fits or len(generic) > 1:
            signature = f"({', '.join(map(str, types))}) -> {given}"
            raise InvalidIR(f"{name} does not have the signature {signature}", self._location)


def _converts(operation: str, source: n.Type, target: n.Type | None) -> bool:
    if isinstance(source, n.Pointer):
        return isinstance(target, n.Pointer) and target.space is source.space
    if not isinstance(target, Scalar):
        return False
    return operation == "convert" or (target.bits == source.bits and target is not Scalar.BOOL)
