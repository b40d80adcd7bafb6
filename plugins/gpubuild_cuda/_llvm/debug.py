"""Reads the debug information: places in the source, names, and the types of C++."""

from __future__ import annotations

import itertools
import math
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from gpubuild import ir
from gpubuild.plugin import Context

from .refusals import Nesting, Unsupported, check_description
from .syntax import Module, unescape

_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,)]*)')
_VECTOR = re.compile(r"(u?(char|short|int|long|longlong)|float|double|__half|__nv_bfloat16)[1-4]")
_WRAPPED = "__x"
"""The only member of `__half` and its like, which count as that number."""
_BITS_OF = dict.fromkeys(("__nv_bfloat16", "__nv_bfloat162", "BFloat16"), "bf16")
UNION = "<union>"
"""In a program, the name of a union's only field, which is its bytes as whole words."""
# A type without a name is known by its place, of which the path depends on the machine.
_UNNAMED = re.compile(r"\((lambda|unnamed \w+) at .*?:(\d+:\d+)\)")
_REFERENCE = re.compile("(texture|surface)<")
_MAX_CALLS_SHOWN = 32
_ALIASES = ("typedef", "const_type", "volatile_type", "restrict_type", "enumeration_type")


@dataclass(frozen=True)
class CType:
    """A type, with its typedefs and qualifiers resolved."""

    element: ir.DataType | None
    """None for `void`."""
    shape: tuple[int, ...] = ()
    is_const: bool = False
    is_restrict: bool = False
    points_to: str | None = None
    """For a pointer, whose element is its 64 bits: the node of the type that it points to."""
    target: CType | None = None
    """That type, for a kernel's parameter."""
    members: tuple[tuple[str, int, CType], ...] = ()
    """The name, the offset and the type of each of a struct's members that holds a pointer."""
    description: int = 1
    """How many types it takes to spell it out."""
    bits_of: str | None = None
    """The float type that its integers stand for, as those of a `__nv_bfloat16` do."""

    @cached_property
    def pointer_count(self) -> int:
        own = (self.points_to is not None) + sum(each.pointer_count for _, _, each in self.members)
        return own * math.prod(self.shape)

    def pointers(self, path: str, offset: int = 0) -> Iterator[tuple[str, int, str]]:
        """The path, the offset and the `points_to` of each pointer in a value."""
        if self.element is None or not self.pointer_count:
            return
        for k in range(math.prod(self.shape)):
            item, at = f"{path}[{k}]" if self.shape else path, offset + k * self.element.size
            if self.points_to is not None:
                yield item, at, self.points_to
            for name, start, member in self.members:
                yield from member.pointers(f"{item}.{name}" if name else item, at + start)

    def texture_object(self) -> CType | None:
        """If it is a texture or a surface reference, the type of the object that starts it."""
        if not isinstance(self.element, ir.Record) or not _REFERENCE.match(self.element.name):
            return None
        return self.members[0][2].members[0][2] if self.members else CType(ir.U64)

    def as_numbers(self) -> CType:
        """With a vector type, such as `float4`, as one more dimension."""
        element = self.element
        if isinstance(element, ir.Record) and _VECTOR.fullmatch(element.name):
            return CType(element.fields[0].type, (*self.shape, len(element.fields)), self.is_const)
        return self


class DebugInformation:
    """A module's metadata nodes, which are named as `!12`."""

    def __init__(
        self,
        module: Module,
        context: Context,
        own_files: Collection[Path],
        is_program: bool = False,
    ) -> None:
        self.is_program = is_program
        """Whether C++ gives the kernels' arguments, as bytes and real addresses, and not Python."""
        self._definitions, self._context, self._own_files = module.definitions, context, own_files
        self._nodes: dict[str, dict[str, str]] = {}
        self._places: dict[str, ir.Location | None] = {}
        self._types: dict[tuple[str, str], CType] = {}
        self._paths: dict[str, Path] = {}
        self._nesting = Nesting()

    def node(self, name: str) -> dict[str, str]:
        """A node's fields. A missing node has none."""
        if name not in self._nodes:
            self._nodes[name] = {
                key: os.fsdecode(unescape(value[1:-1])) if value.startswith('"') else value
                for key, value in _FIELD.findall(self._definitions.get(name, ""))
            }
        return self._nodes[name]

    def items(self, name: str) -> list[str]:
        """The nodes of a list."""
        return re.findall(r"!\d+|null", self._definitions.get(name, ""))

    def _path(self, node: dict[str, str]) -> Path:
        if (name := node.get("file", "")) not in self._paths:
            parts = (self.node(name).get(key, "") for key in ("directory", "filename"))
            self._paths[name] = Path(os.path.abspath(Path(*parts)))
        return self._paths[name]

    def place_of(self, name: str) -> ir.Location:
        """Where a function or a variable is declared."""
        node = self.node(name)
        return ir.Location(self._context.relative(self._path(node)), int(node.get("line", 0)))

    def _chain(self, name: str, link: str) -> Iterator[tuple[str, dict[str, str]]]:
        """A node, the one that its field `link` names, and so on."""
        seen = set()
        while name not in seen and (node := self.node(name)):
            yield name, node
            seen.add(name)
            name = node.get(link, "")

    def location(self, name: str) -> ir.Location | None:
        """A statement's place and its calls. Those inside the system's headers are left out."""
        chain = self._chain(name, "inlinedAt")
        new = list(itertools.takewhile(lambda pair: pair[0] not in self._places, chain))
        for each, node in reversed(new):
            place = caller = self._places.get(node.get("inlinedAt", ""))
            path, line = self._path(self.node(node["scope"])), int(node["line"])
            if path in self._own_files and line:
                scopes = (scope for _, scope in self._chain(node["scope"], "scope"))
                function = next((s.get("name", "") for s in scopes if "spFlags" in s), "")
                if caller and len(caller.chain()) == _MAX_CALLS_SHOWN:
                    caller = caller.caller
                column = int(node.get("column", 0))
                place = ir.Location(self._context.relative(path), line, column, 0, function, caller)
            self._places[each] = place
        return self._places.get(name)

    def full_name(self, name: str) -> str:
        """A function's or a variable's name, after those of the scopes around it."""
        names = [node["name"] for _, node in self._chain(name, "scope") if "name" in node]
        # A template's argument is as people write it: `256`, and not `256U`.
        whole = re.sub(r"\b(\d+)U?L{0,2}\b", r"\1", ".".join(reversed(names)))
        return _UNNAMED.sub(r"\1 \2", whole)

    def shares_its_name(self, variable: str) -> bool:
        """Whether another variable may have this full name: a template's, or a static local."""
        name = self.full_name(variable)
        return "templateParams" in self.node(variable) or any(
            other != variable and "DIGlobalVariable(" in text and self.full_name(other) == name
            for other, text in self._definitions.items()
        )

    def described_variable(self, description: str) -> str:
        """The node of the variable that a global's `!dbg` stands for."""
        return self.node(description).get("var", "")

    def parameter_names(self, function: str) -> dict[int, str]:
        """By position. LLVM's own names are escaped, and changed where they clash."""
        names = {
            int(node["arg"]) - 1: node["name"]
            for node in self._arguments
            if node["scope"] == function and "name" in node
        }
        counts = Counter(names.values())  # The members of a pack have one name.
        return {k: f"{name}{k}" if counts[name] > 1 else name for k, name in names.items()}

    @cached_property
    def _arguments(self) -> list[dict[str, str]]:
        return [self.node(name) for name, text in self._definitions.items() if ", arg: " in text]

    def parameter_types(self, function: str) -> list[CType]:
        signature = self.node(self.node(function)["type"])
        return [
            own if own.points_to is None else replace(own, target=self.type(own.points_to))
            for own in map(self.type, self.items(signature["types"])[1:])
        ]

    def type(self, name: str, alias: str = "") -> CType:
        """A type. Pointers are not followed, since they may lead back to it."""
        if (name, alias) not in self._types:
            with self._nesting:
                self._types[name, alias] = self._type(self.node(name), alias)
        return self._types[name, alias]

    def _type(self, node: dict[str, str], alias: str) -> CType:
        tag, base = node.get("tag", "").removeprefix("DW_TAG_"), node.get("baseType", "")
        if not tag and "encoding" not in node:  # Or the type of a function.
            return CType(None)
        if "encoding" in node:
            return CType(_scalar(node))
        if tag in _ALIASES:
            inner = self.type(base, node.get("name", alias))
            return replace(
                inner,
                is_const=inner.is_const or tag == "const_type",
                is_restrict=inner.is_restrict or tag == "restrict_type",
            )
        if tag == "array_type":
            inner = self.type(base, alias)
            counts = [int(self.node(e).get("count", 0)) for e in self.items(node["elements"])]
            return replace(inner, shape=(*(max(count, 0) for count in counts), *inner.shape))
        if tag == "union_type" and self.is_program:
            size = max(int(node.get("size", 0)) // 8, 1)
            word = ir.Scalar(f"u{8 * math.gcd(size, 8)}")
            field = ir.Field(UNION, word, 0, size // word.size)
            return CType(ir.Record(node.get("name", "union"), (field,), size, word.size))
        if tag in ("structure_type", "class_type", "union_type"):
            return self._record(node, node.get("name", alias or "struct"))
        return CType(ir.U64, points_to=base)

    def _record(self, node: dict[str, str], name: str) -> CType:
        fields: list[ir.Field] = []
        holders, end, description = [], 0, 1
        for member in map(self.node, self.items(node.get("elements", ""))):
            flags, bit = member.get("flags", ""), int(member.get("offset", 0))
            if (
                member.get("tag") not in ("DW_TAG_member", "DW_TAG_inheritance")
                or "Static" in flags
            ):
                continue
            inner, offset = self.type(member["baseType"]), bit // 8
            if "BitField" in flags:  # It is seen as the bytes that it is the first to use.
                offset = max(offset, end)
                size = -(-(bit + int(member["size"])) // 8) - offset
                inner = CType(ir.U8 if size > 0 else None, (size,) * (size > 1))
            # A union is seen as its first member.
            if inner.element is None or offset < end or 0 in inner.shape:
                continue
            check_description(description := description + inner.description)
            if inner.pointer_count:
                holders.append((member.get("name", ""), offset, inner))
            if isinstance(inner.element, ir.Record) and "name" not in member:
                fields += [replace(f, offset=offset + f.offset) for f in inner.element.fields]
            else:
                count = math.prod(inner.shape) if inner.shape else None
                fields.append(ir.Field(member.get("name", "this"), inner.element, offset, count))
            end = max((f.offset + f.type.size * (f.count or 1) for f in fields[-1:]), default=0)
        if [field.name for field in fields] == [_WRAPPED] and fields[0].count is None:
            return CType(fields[0].type, bits_of=_BITS_OF.get(name))
        size = max(int(node.get("size", 0)) // 8, 1)
        if end > size:
            raise ValueError(f"a member lies outside the struct {name}")
        natural = [f.type.alignment for f in fields]
        is_packed = any(size % a or f.offset % a for f, a in zip(fields, natural, strict=True))
        alignment = max([int(node.get("align", 8)) // 8, *([] if is_packed else natural)])
        record = ir.Record(name, tuple(_with_unique_names(fields)), size, alignment)
        return CType(
            record, members=tuple(holders), description=description, bits_of=_BITS_OF.get(name)
        )


def _with_unique_names(fields: list[ir.Field]) -> Iterator[ir.Field]:
    """A class may have a member of the same name as its base has."""
    seen: Counter[str] = Counter()
    for field in fields:
        seen[field.name] += 1
        yield (
            replace(field, name=f"{field.name}#{seen[field.name]}")
            if seen[field.name] > 1
            else field
        )


def _scalar(node: dict[str, str]) -> ir.Scalar:
    encoding = node["encoding"].removeprefix("DW_ATE_")
    if encoding == "boolean":
        return ir.BOOL
    kind = "f" if encoding == "float" else "i" if encoding.startswith("signed") else "u"
    try:
        return ir.Scalar(kind + node["size"])
    except ValueError:
        raise Unsupported(f"the type {node['name']}") from None
