"""Arrays as a simulated kernel sees them: every access is checked, converted and recorded."""

from __future__ import annotations

import contextlib
import enum
import functools
import operator
import typing
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from .._errors import ArgumentError
from .._language.layouts import field_names, is_record_class, is_structured
from .numbers import KINDS, integer, is_float, is_number, number, settled, stored
from .races import READ, WRITE, Shadow
from .threads import Fault, current

field_types: Callable[[Any], dict[str, Any]] = functools.cache(typing.get_type_hints)


def record_of(kind: Any, items: Iterable[Any]) -> Any:
    """A record with some fields, made without running its class's own code."""
    if issubclass(kind, tuple):
        return tuple.__new__(kind, items)
    record = object.__new__(kind)
    for name, item in zip(field_names(kind), items, strict=True):
        object.__setattr__(record, name, item)
    return record


def items_of(value: Any) -> list[Any] | None:
    """The items of a tuple, or the fields of any sort of record."""
    if issubclass(type(value), tuple | np.void | Struct):
        return [*value]
    return [getattr(value, name) for name in field_names(type(value))] or None


def _field_kind(kind: Any, name: str) -> Any:
    if not isinstance(kind, np.dtype):
        return field_types(kind)[name]
    return kind[name].base if kind[name].base.names else kind[name].base.type


def as_declared(value: Any, kind: Any) -> Any:
    """A NumPy scalar or record as the type that the kernel declares for it."""
    if is_record_class(kind):
        types = field_types(kind)
        return record_of(
            kind, [as_declared(value[name], types[name]) for name in field_names(kind)]
        )
    if isinstance(kind, enum.EnumType):
        with contextlib.suppress(ValueError):  # Memory can hold any number.
            return kind(int(value))
    if kind is int and value.itemsize == 8:
        return integer(value)
    if is_float(value) and kind is not type(value) and kind in KINDS and kind is not float:
        return stored(value, kind)  # An emulated float, which is passed as an f32.
    return bool(value) if type(value) is np.bool_ else value


def is_array(value: object) -> bool:
    return type(value) is Array or isinstance(value, np.ndarray)


class Array:
    """An array, or a view of one."""

    def __init__(self, data: Any, kind: Any, name: str, shadow: Shadow | None) -> None:
        self.data, self.kind, self.name, self.shadow = data, kind, name, shadow
        self.address: int = data.ctypes.data

    def __repr__(self) -> str:
        return repr(self.data)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        for index in np.ndindex(self.data.shape) if self.shadow else ():
            self._element(index).load()
        return np.array(self.data, dtype)

    def viewing(self, data: Any) -> Array:
        return Array(data, self.kind, self.name, self.shadow)

    def __len__(self) -> int:
        return len(self.data)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(integer, self.data.shape))

    @property
    def size(self) -> int:
        return integer(self.data.size)

    @property
    def ndim(self) -> int:
        return int(self.data.ndim)

    @property
    def dtype(self) -> Any:
        return self.kind if is_record_class(self.kind) else self.data.dtype

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        found = self.select(key)
        return found if isinstance(found, Array) else found.load()

    def __setitem__(self, key: Any, value: Any) -> None:
        self.select(key).store(value)

    def store(self, values: Any) -> None:
        """Fill it from a tuple, from an array that can be broadcast, or with one value."""
        if is_array(values):
            values = np.broadcast_to(np.asarray(values), self.data.shape)
        elif type(values) is not list and (type(values) is not tuple or self.data.dtype.names):
            values = [values] * len(self)
        if len(values) != len(self):
            problem = f"{len(values)} values do not fill `{self.name}`, whose length is {len(self)}"
            raise Fault(problem)
        for k, value in enumerate(values):
            self[k] = value

    def select(self, key: Any) -> Array | Element | Picked:
        """What a subscript names, without reading it."""
        if isinstance(key, str):
            kind = _field_kind(self.kind, key)
            return Array(self.data[key], kind, f"{self.name}[{key!r}]", self.shadow)
        parts = key if isinstance(key, tuple) else (key,)
        if any(is_array(part) or isinstance(part, list) for part in parts):
            return Picked(self, parts)
        if any(part is None or part is ... for part in parts):
            return self.viewing(self.data[parts])
        if len(parts) > self.data.ndim:
            raise Fault(f"`{self.name}` has {self.data.ndim} dimensions, and not {len(parts)}")
        index = tuple(map(self._checked, parts, self.data.shape))
        if len(index) == self.data.ndim and slice not in map(type, index):
            return self._element(index)
        return Array(self.data[index], self.kind, _subscripted(self.name, index), self.shadow)

    def _element(self, index: tuple[int, ...]) -> Element:
        offset = sum(map(operator.mul, index, self.data.strides))
        return Element(self, self.data, index, self.kind, self.address + offset)

    def _checked(self, part: Any, extent: int) -> Any:
        if isinstance(part, slice):
            bounds = (part.start, part.stop, part.step)
            return slice(*(each if each is None else int(settled(each)) for each in bounds))
        if is_float(part):
            raise Fault(f"an index must be an integer, and this is {part}")
        index = int(settled(number(part)))
        if not -extent <= index < extent:
            raise Fault(
                f"index {index} is out of bounds for `{self.name}`, whose length is {extent}"
            )
        return index % extent


class Picked:
    """The elements of an array that a mask or some arrays of positions pick."""

    def __init__(self, array: Array, parts: tuple[Any, ...]) -> None:
        index = tuple(np.asarray(part) if is_array(part) else part for part in parts)
        try:
            axes = [axis[index] for axis in np.indices(array.data.shape)]
        except IndexError as error:
            raise Fault(str(error)) from None
        self.shape, self._dtype = axes[0].shape, array.data.dtype
        self.elements = [*map(array._element, zip(*(axis.flat for axis in axes), strict=True))]

    def load(self) -> Any:
        return np.array([each.load() for each in self.elements], self._dtype).reshape(self.shape)

    def store(self, values: Any) -> None:
        spread = np.broadcast_to(np.asarray(values), self.shape).flat
        for element, value in zip(self.elements, spread, strict=True):
            element.store(value)


def _subscripted(name: str, index: tuple[Any, ...]) -> str:
    def text(part: Any) -> str:
        return f"{part.start or ''}:{part.stop or ''}" if isinstance(part, slice) else str(part)

    return f"{name}[{', '.join(map(text, index))}]"


class Element:
    """An element of an array, or a field of one."""

    __slots__ = ("address", "array", "data", "fields", "index", "kind")

    def __init__(
        self,
        array: Array,
        data: Any,
        index: tuple[int, ...],
        kind: Any,
        address: int,
        fields: str = "",
    ) -> None:
        self.array, self.data, self.index, self.kind = array, data, index, kind
        self.address, self.fields = address, fields

    def name(self) -> str:
        return _subscripted(self.array.name, self.index) + self.fields

    def has_field(self, name: str) -> bool:
        return name in (self.data.dtype.names or ())

    def field(self, name: str) -> Element | Array:
        kind, address = _field_kind(self.kind, name), self.address + self.data.dtype.fields[name][1]
        if self.data.dtype[name].shape:
            return Array(
                self.data[name][self.index], kind, f"{self.name()}.{name}", self.array.shadow
            )
        return Element(
            self.array, self.data[name], self.index, kind, address, f"{self.fields}.{name}"
        )

    def load(self) -> Any:
        shadow = self.array.shadow
        if is_structured(self.kind):
            return Struct(self)
        if not self.data.dtype.names:
            self._note(READ)
        elif shadow and shadow.made_at:  # An argument's record is often copied for one field.
            return record_of(self.kind, [*Struct(self)])
        return as_declared(self.data[self.index], self.kind)

    def store(self, value: Any) -> None:
        if names := self.data.dtype.names:
            is_spread = is_structured(self.kind) and is_number(value)
            items = [value] * len(names) if is_spread else items_of(value)
            if items is None or len(items) != len(names):
                kind = getattr(self.kind, "__name__", "record")
                raise Fault(f"`{self.name()}` is a {kind}, and is given {value!r}")
            for name, item in zip(names, items, strict=True):
                self.field(name).store(item)
        else:
            self.update(WRITE, lambda old: stored(value, self.data.dtype.type))

    def update(self, access: str, change: Callable[[Any], Any]) -> Any:
        """Replace a number by a function of it, and give the old one."""
        if not self.data.flags.writeable:
            kernel = current().block.grid.name
            raise ArgumentError(f"{kernel}: the kernel writes `{self.name()}`, which is read-only")
        old = self.data[self.index]
        new = self.data.dtype.type(change(old))
        self._note(access, access != WRITE or old.tobytes() != new.tobytes())
        self.data[self.index] = new
        return old

    def _note(self, access: str, changes: bool = True) -> None:
        if shadow := self.array.shadow:
            size = self.data.real.itemsize  # A view may show one part of a complex number.
            for address in range(self.address, self.address + self.data.itemsize, size):
                shadow.note(access, address, size, self.name, changes)


class Struct:
    """An element of a structured array, which is a view of it, as `np.void` is."""

    def __init__(self, element: Element) -> None:
        self._element, self.dtype = element, element.data.dtype

    def __repr__(self) -> str:
        return repr(self._element.data[self._element.index])

    def __len__(self) -> int:
        return len(self.dtype.names)

    def __iter__(self) -> Iterator[Any]:
        return (self[name] for name in self.dtype.names)

    def select(self, key: Any) -> Array | Element:
        return self._element.field(key if isinstance(key, str) else self.dtype.names[key])

    def __getitem__(self, key: Any) -> Any:
        found = self.select(key)
        return found.load() if isinstance(found, Element) else found

    def __setitem__(self, key: Any, value: Any) -> None:
        self.select(key).store(value)

    def copy(self) -> Any:
        array = Array(np.zeros(1, self.dtype), self.dtype, "copy", None)
        array[0] = self
        return array[0]
