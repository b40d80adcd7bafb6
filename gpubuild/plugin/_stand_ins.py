"""Stand-ins for what a module takes from a library that the build cannot import.

A stand-in can be passed around, called and subclassed, so `import torch` does no harm. It answers
no question, since any answer might differ from the library's: it raises `Undecided` instead.
"""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any, NoReturn

INSTALL = "If the project does not define it, add its package to `requires` in [build-system]."

project_files: dict[str, None] = {}
"""The project's files that this process has imported."""


class Undecided(BaseException):
    """A branch, a key or a value depends on a stand-in.

    It is no `Exception`, so that the project's own handlers cannot choose a fallback.
    """

    def __init__(self, module: str) -> None:
        super().__init__(f"a value is needed from `{module}`, which the build cannot import")
        self.module = module
        self.is_fatal = False
        """Set once it has stopped a statement that makes kernels."""


def _is_asked_by_project() -> bool:
    """False where a library such as `typing` only keeps or shows the stand-in that it is given."""
    file = sys._getframe(2).f_code.co_filename
    return file in project_files or file == "<string>"  # A dataclass's methods have that name.


class Absent:
    """Stands for anything that comes from a missing module."""

    _stands_in = True
    """Tells the runtime's trace that this says nothing of the real value."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Absent:
        if name.startswith("__") and name != "__version__":
            raise AttributeError(name)
        return self._another()

    def __mro_entries__(self, bases: object) -> tuple[type, ...]:
        return (type("Absent", (), {"__init__": _ignore, "__init_subclass__": _ignore}),)

    def __repr__(self) -> str:
        return f"<from the missing module {self._module}>"

    def __format__(self, specification: str = "") -> str:
        return self._undecided() if _is_asked_by_project() else repr(self)

    def __hash__(self) -> int:
        return self._undecided() if _is_asked_by_project() else id(self)

    def __eq__(self, other: object) -> Any:
        return self._another() if _is_asked_by_project() else self is other

    def __ne__(self, other: object) -> Any:
        return self._another() if _is_asked_by_project() else self is not other

    def __exit__(self, *_: object) -> None:
        pass

    def _another(self, /, *_: object, **__: object) -> Absent:
        return Absent(self._module)

    def _undecided(self, *_: object) -> NoReturn:
        raise Undecided(self._module)

    __str__ = __format__
    __bool__ = __int__ = __float__ = __complex__ = __index__ = __fspath__ = _undecided
    __iter__ = __len__ = __contains__ = __instancecheck__ = __subclasscheck__ = _undecided
    __call__ = __getitem__ = __setitem__ = __enter__ = __lt__ = __le__ = __gt__ = __ge__ = _another
    __neg__ = __pos__ = __abs__ = __invert__ = __round__ = _another


for _name in "add sub mul matmul truediv floordiv mod pow and or xor lshift rshift".split():  # noqa: SIM905
    for _side in ("", "r"):
        setattr(Absent, f"__{_side}{_name}__", Absent._another)


def _ignore(*_: object, **__: object) -> None:
    pass


class AbsentModule(ModuleType, Absent):
    """Stands for the missing module itself, of which it is known that it is a module."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._module = name

    def __getattr__(self, name: str) -> Any:
        return getattr(Absent(self._module), name) if name != "__all__" else ()

    def __bool__(self) -> bool:  # type: ignore[override]
        return True

    __hash__, __eq__, __ne__ = object.__hash__, object.__eq__, object.__ne__
