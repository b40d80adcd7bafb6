"""Decoding signatures into types, which still hold their generic parameters."""

from __future__ import annotations

from collections.abc import Callable

from .._limits import DEEPEST_TYPE
from .blob import Blob, Damaged
from .tables import Metadata, Table
from .types import ArrayType, Named, PointerType, Signature, Type, TypeParameter

# fmt: off
_PRIMITIVES = {code: Named(f"System.{name}") for code, name in {
    0x01: "Void", 0x02: "Boolean", 0x03: "Char", 0x04: "SByte", 0x05: "Byte", 0x06: "Int16",
    0x07: "UInt16", 0x08: "Int32", 0x09: "UInt32", 0x0A: "Int64", 0x0B: "UInt64", 0x0C: "Single",
    0x0D: "Double", 0x0E: "String", 0x16: "TypedReference", 0x18: "IntPtr", 0x19: "UIntPtr",
    0x1C: "Object",
}.items()}
# fmt: on
FUNCTION_POINTER = Named("System.Delegate")


class Signatures:
    """Reads the signatures of one assembly, each by its offset in the blob heap."""

    def __init__(self, metadata: Metadata, named: Callable[[int], Named]) -> None:
        self._metadata = metadata
        self._named = named
        self._methods: dict[int, Signature] = {}
        self._depth = 0

    def method(self, offset: int) -> Signature:
        if offset not in self._methods:
            self._methods[offset] = self._method(self._metadata.blob(offset))
        return self._methods[offset]

    def field(self, offset: int) -> Type:
        blob = self._metadata.blob(offset)
        if blob.byte() != 0x06:
            raise Damaged("a field has a signature of another kind")
        return self._type(blob)

    def type(self, offset: int) -> Type:
        return self._type(self._metadata.blob(offset))

    def types(self, offset: int) -> tuple[Type, ...]:
        """A method's locals, or the generic arguments of a call."""
        blob = self._metadata.blob(offset)
        blob.byte()
        return self._types(blob, blob.compressed())

    def _types(self, blob: Blob, count: int) -> tuple[Type, ...]:
        return tuple(self._type(blob) for _ in range(count))

    def _method(self, blob: Blob) -> Signature:
        convention = blob.byte()
        arity = blob.compressed() if convention & 0x10 else 0
        result, *parameters = self._types(blob, blob.compressed() + 1)
        return Signature(bool(convention & 0x20), arity, result, tuple(parameters))

    def _type(self, blob: Blob) -> Type:
        if self._depth == DEEPEST_TYPE:
            raise Damaged(f"a signature nests more than {DEEPEST_TYPE} deep")
        self._depth += 1
        try:
            return self._decode(blob)
        finally:
            self._depth -= 1

    def _decode(self, blob: Blob) -> Type:
        match code := blob.byte():
            case 0x0F | 0x10:
                return PointerType(self._type(blob))
            case 0x11 | 0x12:
                coded = blob.compressed()
                return self._named(
                    (Table.TYPE_REF if coded & 3 else Table.TYPE_DEF) << 24 | coded >> 2
                )
            case 0x13 | 0x1E:
                return TypeParameter(blob.compressed(), of_method=code == 0x1E)
            case 0x14:
                element, rank = self._type(blob), blob.compressed()
                if not 0 < rank <= 32:
                    raise Damaged(f"an array has {rank} dimensions")
                for _ in range(2):  # Its sizes, then its lower bounds.
                    for _ in range(blob.compressed()):
                        blob.compressed()
                return ArrayType(element, rank)
            case 0x15:
                generic = self._type(blob)
                arguments = self._types(blob, blob.compressed())
                if isinstance(generic, Named):
                    return Named(generic.name, arguments, generic.definition, generic.missing)
            case 0x1B:
                self._method(blob)
                return FUNCTION_POINTER
            case 0x1D:
                return ArrayType(self._type(blob))
            case 0x1F | 0x20:  # A modifier, such as the one that marks `in`.
                blob.compressed()
                return self._type(blob)
            case 0x41 | 0x45:  # The start of variable arguments, or a pinned local.
                return self._type(blob)
            case _ if code in _PRIMITIVES:
                return _PRIMITIVES[code]
        raise Damaged(f"a signature holds the unknown type code {code:#x}")
