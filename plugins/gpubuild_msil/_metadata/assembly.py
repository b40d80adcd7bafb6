"""An assembly, the tokens in its code, and the other assemblies that they lead to."""

from __future__ import annotations

import bisect
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from .._limits import DEEPEST_TYPE, LARGEST_FILE
from .blob import Blob, Damaged
from .code import Instruction, stack_effect
from .definitions import Definition, MethodDefinition, TypeDefinition
from .image import Image
from .pdb import Pdb
from .signatures import Signatures
from .tables import Metadata, Table
from .types import VOID, Field, Generics, Method, Named, Type, arguments_of, definition_of

_D = TypeVar("_D", bound=Definition)
_NO_GENERICS = Generics()
_BUILT_IN = re.compile(r"(System|Microsoft\.VisualBasic)(\..*)?|mscorlib|netstandard")
"""The base library, whose methods are never read: kernels get ours."""
_DECLARED_BY_US = ("GpuBuild.", "CuSharp.Kernel.", "CuSharp.CudaCompiler.")


class Loader:
    """Opens each assembly once, and keeps a list of the files that it tried."""

    def __init__(self, references: Iterable[Path] = ()) -> None:
        self.tried: dict[Path, None] = {}
        self._references = {path.stem: path for path in references}
        self._opened: dict[Path, Assembly] = {}

    def read(self, path: Path) -> bytes | None:
        self.tried[path] = None
        if not os.path.isfile(path):
            return None
        if (size := path.stat().st_size) > LARGEST_FILE:
            raise Damaged(
                f"it has {size / 2**20:,.0f} MiB, and at most {LARGEST_FILE >> 20} are read"
            )
        return path.read_bytes()

    def open(self, path: Path) -> Assembly | None:
        if path not in self._opened and (data := self.read(path)) is not None:
            self._opened[path] = Assembly(path, data, self)
        return self._opened.get(path)

    def find(self, name: str, beside: Path) -> Assembly | None:
        """The assembly that another refers to."""
        if not re.fullmatch(r"[^/\\\0]{1,200}", name):
            raise Damaged("it refers to an assembly whose name no file can have")
        path = self._references.get(name, beside.with_name(f"{name}.dll"))
        try:
            return self.open(path)
        except Damaged as error:
            raise Damaged(f"it needs {path.name}, and {error}") from None


class Assembly:
    """One DLL."""

    def __init__(self, path: Path, data: bytes, loader: Loader) -> None:
        self.path = path
        self.image = Image(data)
        self.metadata = Metadata(self.image.metadata())
        self.signatures = Signatures(self.metadata, self._named)
        self._loader = loader
        self._definitions: dict[int, TypeDefinition] = {}
        self._names: dict[int, Named] = {}
        self._methods: dict[tuple[int, Generics], Method] = {}
        self._fields: dict[tuple[int, Generics], Field] = {}

    @property
    def identity(self) -> tuple[str, str]:
        """Its name, and the id of its module, which differs between any two builds that do."""
        rows = [self.metadata.row(token) for token in self.metadata.tokens(Table.ASSEMBLY)[:1]]
        number = self.metadata.row(1, Table.MODULE)[2]
        heap = self.metadata.streams.get("#GUID", b"")
        module = uuid.UUID(bytes_le=Blob(heap, 16 * (number - 1)).take(16) if number else bytes(16))
        return self.metadata.string(rows[0][7]) if rows else self.path.stem, str(module)

    @cached_property
    def pdb(self) -> Pdb | None:
        """Its PDB, unless that is from another build or in the Windows format."""
        try:
            data = self.image.embedded_pdb() or self._loader.read(self.path.with_suffix(".pdb"))
            pdb = Pdb(data) if data else None
            return pdb if pdb and pdb.identity == self.image.pdb_identity() else None
        except Damaged:
            return None

    def attributed(self, name: str) -> list[int]:
        """The tokens of everything that has a custom attribute of the class with this name."""
        tokens = self.metadata.tokens(Table.CUSTOM_ATTRIBUTE)
        rows = [self.metadata.row(token) for token in tokens]
        wanted = {c for c in {row[1] for row in rows} if self._class_of(c) == name}
        return [parent for parent, constructor, _ in rows if constructor in wanted]

    def _class_of(self, constructor: int) -> str:
        """The name of an attribute's class, found without opening the assembly that defines it."""
        if constructor >> 24 == Table.METHOD_DEF:
            return self._owner(constructor, 5).name
        parent = self.metadata.row(constructor, Table.MEMBER_REF)[0]
        return self._reference(parent)[0] if parent >> 24 == Table.TYPE_REF else ""

    def types(self) -> Iterator[TypeDefinition]:
        return map(self._definition, self.metadata.tokens(Table.TYPE_DEF))

    @cached_property
    def _types_by_name(self) -> dict[str, TypeDefinition]:
        return {definition.name: definition for definition in self.types()}

    def named(self, name: str, home: str | None = None) -> Named:
        """The type with a full name: in the assembly called `home`, or else in this one."""
        if name.startswith(_DECLARED_BY_US) or (home and _BUILT_IN.fullmatch(home)):
            return Named(name)
        assembly = self._loader.find(home, self.path) if home else self
        definition = assembly._types_by_name.get(name) if assembly else None
        return Named(name, (), definition, "" if definition else home or "")

    def type(self, token: int, generics: Generics = _NO_GENERICS) -> Type:
        if token >> 24 == Table.TYPE_SPEC:
            return generics.close(self.signatures.type(self.metadata.row(token)[0]))
        return self._named(token)

    def method(self, token: int, generics: Generics = _NO_GENERICS) -> Method:
        if (token, generics) not in self._methods:
            self._methods[token, generics] = self._method(token, generics)
        return self._methods[token, generics]

    def field(self, token: int, generics: Generics = _NO_GENERICS) -> Field:
        if (token, generics) not in self._fields:
            self._fields[token, generics] = self._field(token, generics)
        return self._fields[token, generics]

    def member(self, token: int, generics: Generics) -> Type | Field | None:
        """What `ldtoken` names, unless that is a method."""
        if token >> 24 in (Table.TYPE_DEF, Table.TYPE_REF, Table.TYPE_SPEC):
            return self.type(token, generics)
        return self.field(token, generics) if token >> 24 == Table.FIELD else None

    def locals(self, token: int, generics: Generics) -> tuple[Type, ...]:
        if not token:
            return ()
        types = self.signatures.types(self.metadata.row(token, Table.STANDALONE_SIG)[0])
        return tuple(map(generics.close, types))

    def stack_effect(self, instruction: Instruction) -> tuple[int, int]:
        """How many values an instruction pops, and how many it pushes."""
        name, token = instruction.name, instruction.operand
        if name == "calli":
            signature = self.signatures.method(self.metadata.row(token)[0])
        elif name in ("call", "callvirt", "newobj"):
            signature = self.method(token).declared
        else:
            return stack_effect(instruction)
        if name == "newobj":
            return len(signature.parameters), 1
        pops = len(signature.parameters) + (name == "calli" or signature.has_this)
        return pops, signature.result != VOID

    def method_definition(self, token: int) -> MethodDefinition:
        return self._member(self._owner(token, 5).methods, token)

    @staticmethod
    def _member(members: list[_D], token: int) -> _D:
        if not members or not 0 <= token - members[0].token < len(members):
            raise Damaged(f"no type has the member {token:#010x}")
        return members[token - members[0].token]

    def _definition(self, token: int) -> TypeDefinition:
        if token not in self._definitions:
            self._definitions[token] = TypeDefinition(self, token)
        return self._definitions[token]

    def _owner(self, token: int, column: int) -> TypeDefinition:
        """The type whose list of fields or of methods holds a token."""
        types = self.metadata.tokens(Table.TYPE_DEF)
        after = bisect.bisect_right(types, token, key=lambda t: self.metadata.row(t)[column])
        return self._definition(types.start + after - 1)

    def _reference(self, token: int, depth: int = 0) -> tuple[str, str | None]:
        """The full name in a TypeRef, and the name of the assembly, if that is another."""
        scope, name, namespace = self.metadata.row(token, Table.TYPE_REF)
        text = ".".join(filter(None, map(self.metadata.string, (namespace, name))))
        if scope >> 24 == Table.TYPE_REF:
            if depth == DEEPEST_TYPE:
                raise Damaged("a type is nested in itself")
            outer, home = self._reference(scope, depth + 1)
            return f"{outer}+{text}", home
        if scope >> 24 == Table.ASSEMBLY_REF:
            return text, self.metadata.string(self.metadata.row(scope)[6])
        return text, None

    def _named(self, token: int) -> Named:
        if token not in self._names:
            if token >> 24 == Table.TYPE_DEF:
                definition = self._definition(token)
                ours = definition.name.startswith(_DECLARED_BY_US)
                self._names[token] = Named(definition.name, (), None if ours else definition)
            else:
                self._names[token] = self.named(*self._reference(token))
        return self._names[token]

    def _method(self, token: int, generics: Generics) -> Method:
        arguments: tuple[Type, ...] = ()
        if token >> 24 == Table.METHOD_SPEC:
            token, instantiation = self.metadata.row(token)
            arguments = tuple(map(generics.close, self.signatures.types(instantiation)))
        if token >> 24 == Table.METHOD_DEF:
            definition = self.method_definition(token)
            owner: Type = self._named(definition.owner.token)
            name, declared = definition.name, definition.signature
        else:
            parent, text, signature = self.metadata.row(token, Table.MEMBER_REF)
            if parent >> 24 == Table.METHOD_DEF:  # A call with variable arguments.
                return self._method(parent, generics)
            owner = self.type(parent, generics)
            name, declared = self.metadata.string(text), self.signatures.method(signature)
        if len(arguments) not in (0, declared.arity):
            raise Damaged(f"a call of {name} has the wrong number of type arguments")
        home = definition_of(owner)
        if home and token >> 24 == Table.METHOD_DEF:
            return definition.bind(owner, arguments)
        for method in home.methods if home else ():
            if method.name == name and method.signature == declared:
                return method.bind(owner, arguments)
        return Method(owner, name, declared, arguments)

    def _field(self, token: int, generics: Generics) -> Field:
        if token >> 24 == Table.FIELD:
            own = self._member(self._owner(token, 4).fields, token)
            return Field(self._named(own.owner.token), own.name, own.type, own)
        parent, text, signature = self.metadata.row(token, Table.MEMBER_REF)
        owner, name = self.type(parent, generics), self.metadata.string(text)
        type_ = Generics(arguments_of(owner)).close(self.signatures.field(signature))
        home = definition_of(owner)
        found = next((f for f in home.fields if f.name == name), None) if home else None
        return Field(owner, name, type_, found)
