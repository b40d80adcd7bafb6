"""What the kernels of one build share: settings, source locations and static fields."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Protocol

from gpubuild import ir

from .._metadata.assembly import Assembly
from .._metadata.blob import Damaged
from .._metadata.code import Block
from .._metadata.definitions import FieldDefinition, MethodDefinition
from .._metadata.pdb import SequencePoint
from .._metadata.types import Field, Method, Type
from .control.schedule import Cycle, schedule
from .machine import Machine
from .statics import StaticInitialiser
from .values import Array, MemoryRef, Opaque, Refusal, Value, inside


class Library(Protocol):
    """The base library's methods and fields, as kernels have them."""

    def call(self, m: Machine, method: Method, arguments: Sequence[Value]) -> Value | None: ...
    def refusal(self, method: Method) -> Refusal: ...
    def static_field(self, field: Field) -> Value: ...


class Program:
    """Remembers what is worked out about methods and types."""

    def __init__(
        self,
        checked: bool,
        library: Library,
        source_path: Callable[[Assembly, str | None], str],
        find_write: Callable[[Sequence[FieldDefinition]], tuple[MethodDefinition, int] | None],
    ) -> None:
        """`find_write` gives an instruction of the host's that may write some fields' array."""
        self.library, self._find_write = library, find_write
        self._rewritten: dict[Field, Opaque | None] = {}
        self.rows: dict[ir.Value, Array] = {}
        """For each jagged table, the items of all its rows."""
        self.copied: dict[ir.Value, set[ir.Value]] = {}
        """For each jagged table, the tables that those items were copied from."""
        self.assemblies: set[Assembly] = set()
        """Those whose code has been interpreted."""
        self.checked = checked
        """Whether the kernel that is being translated gets its checks."""
        self._source_path = source_path
        """The path to show for a document of an assembly, or for the assembly itself."""
        self._points: dict[MethodDefinition, list[SequencePoint]] = {}
        self._names: dict[MethodDefinition, dict[int, str]] = {}
        self._schedules: dict[MethodDefinition, tuple[Block | Cycle, ...]] = {}
        self._statics: dict[Type, dict[str, Value] | None] = {}

    def _read_pdb(self, method: MethodDefinition) -> None:
        if method in self._points:
            return
        assembly, pdb = method.assembly, method.assembly.pdb
        try:
            points = pdb.sequence_points(method.token) if pdb else []
            self._names[method] = pdb.local_names(method.token) if pdb else {}
        except Damaged:
            points, self._names[method] = [], {}
        self._points[method] = [
            point._replace(document=self._source_path(assembly, point.document)) for point in points
        ]

    def locations(self, method: Method, caller: ir.Location | None) -> dict[int, ir.Location]:
        """Where a method's code was written, by offset. Without that, it is where it was called."""
        definition, function = method.definition, str(method)
        assert definition is not None
        self._read_pdb(definition)
        found = {
            offset: ir.Location(document, line, column, end, function, caller)
            for offset, document, line, column, end in self._points[definition]
        }
        if found:
            return found
        if caller and caller.line:
            return {0: caller}
        path = self._source_path(definition.assembly, None)
        return {0: ir.Location(path, function=function, caller=caller)}

    def local_names(self, method: MethodDefinition) -> dict[int, str]:
        self._read_pdb(method)
        return self._names[method]

    def schedule(self, method: MethodDefinition) -> tuple[Block | Cycle, ...]:
        if method not in self._schedules:
            self._schedules[method] = schedule(method.code.blocks[0])
        return self._schedules[method]

    def _initialise(self, owner: Type, location: ir.Location) -> dict[str, Value]:
        """Run a type's initialisers, and again if more variables prove to need an address."""
        addressed: set[Hashable] = set()
        while True:
            initialiser, known = StaticInitialiser(self, owner, location), len(addressed)
            initialiser.addressed = addressed
            values = initialiser.values()
            if len(addressed) == known:
                return values

    def static_value(self, field: Field, location: ir.Location) -> Value:
        """What a `static readonly` field holds once its type is initialised."""
        if field.owner not in self._statics:
            self._statics[field.owner] = None
            try:
                self._statics[field.owner] = self._initialise(field.owner, location)
            except BaseException:
                del self._statics[field.owner]
                raise
        values = self._statics[field.owner]
        if values is None:
            return Opaque(
                f"`{field}` is needed while `{field.owner}` is still being initialised",
                "remove the cycle between the static fields of the two types",
            )
        if field not in self._rewritten:
            self._rewritten[field] = self._refusal_if_written(field, values)
        return self._rewritten[field] or values[field.name]

    def _refusal_if_written(self, field: Field, values: Mapping[str, Value]) -> Opaque | None:
        if not (tables := self._tables_in(values[field.name])) or field.definition is None:
            return None
        fields = (each for each in field.definition.owner.fields if each.is_static)
        write = self._find_write(
            [each for each in fields if tables & self._tables_in(values[each.name])]
        )
        if write is None:
            return None
        method, places = write[0].bind(), self.locations(write[0].bind(), None)
        place = places[max((start for start in places if start <= write[1]), default=min(places))]
        return Opaque(
            f"`{method}` may write `{field}` at {place.path}:{place.line}, and a kernel would keep "
            "the contents that it has when it is built",
            "fill it only in its initialiser or its static constructor, and give other code a "
            "`ReadOnlySpan<T>` of it; or pass it to the kernel as an argument",
        )

    def _tables_in(self, value: Value) -> set[ir.Value]:
        own = {part.base for part in inside(value) if isinstance(part, MemoryRef)}
        return own.union(*(self.copied.get(table, ()) for table in own))
