"""Finds the methods that name a field or a method, without decoding every body of an assembly."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

from .assembly import Assembly
from .blob import Damaged
from .code import instruction_bytes
from .definitions import FieldDefinition, MethodDefinition
from .tables import Table

_NAME_COLUMNS = {Table.FIELD: 1, Table.METHOD_DEF: 3, Table.MEMBER_REF: 1}
FIELD_INSTRUCTIONS = frozenset({"ldfld", "ldflda", "stfld", "ldsfld", "ldsflda", "stsfld"})
_METHOD_INSTRUCTIONS = frozenset({"call", "callvirt", "newobj", "ldftn", "ldvirtftn", "jmp"})


class _Index:
    """One assembly's tokens by name, and its methods' bodies as bytes."""

    def __init__(self, assembly: Assembly) -> None:
        metadata = assembly.metadata
        names = {
            token: metadata.string(metadata.row(token)[column])
            for table, column in _NAME_COLUMNS.items()
            for token in metadata.tokens(table)
        }
        names |= {t: names.get(metadata.row(t)[0], "") for t in metadata.tokens(Table.METHOD_SPEC)}
        self.tokens = defaultdict[str, set[int]](set)
        for token, name in names.items():
            self.tokens[name].add(token)
        self.bodies: dict[MethodDefinition, bytes] = {}
        for method in (m for type_ in assembly.types() for m in type_.methods if m.has_body):
            with contextlib.suppress(Damaged):
                self.bodies[method] = instruction_bytes(method.body)


class References:
    """Who uses what, among some assemblies. A damaged method uses nothing."""

    def __init__(self, assemblies: Sequence[Assembly]) -> None:
        self._indices = [_Index(assembly) for assembly in assemblies]
        self._users: dict[object, list[MethodDefinition]] = {}

    def users(self, member: FieldDefinition | MethodDefinition) -> list[MethodDefinition]:
        """The methods that name a member. Any call of its name may reach a virtual method."""
        if member not in self._users:
            self._users[member] = [*self._search(member)]
        return self._users[member]

    def _search(self, member: FieldDefinition | MethodDefinition) -> Iterator[MethodDefinition]:
        for index in self._indices:
            tokens = index.tokens[member.name]
            spelt = [token.to_bytes(4, "little") for token in tokens]
            for method, body in index.bodies.items() if tokens else ():
                if any(each in body for each in spelt) and _names(method, member, tokens):
                    yield method

    def overrides(self, name: str) -> list[MethodDefinition]:
        """The virtual methods that a call of this name may reach."""
        methods = (method for index in self._indices for method in index.bodies)
        return [m for m in methods if m.is_virtual and m.name.rpartition(".")[2] == name]


def _names(
    method: MethodDefinition, member: FieldDefinition | MethodDefinition, tokens: set[int]
) -> bool:
    with contextlib.suppress(Damaged):
        for block in method.code.blocks:
            for _, name, _, token in block.instructions:
                if name in FIELD_INSTRUCTIONS and token in tokens:
                    if method.assembly.field(token).definition is member:
                        return True
                elif name in _METHOD_INSTRUCTIONS and token in tokens:
                    is_virtual = isinstance(member, MethodDefinition) and member.is_virtual
                    if is_virtual or method.assembly.method(token).definition is member:
                        return True
    return False
