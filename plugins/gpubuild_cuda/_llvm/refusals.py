"""What stops the translation of a kernel, and the limits on what is read."""

from __future__ import annotations

from gpubuild import ir
from gpubuild.plugin import SourceError

MAX_INSTRUCTIONS = 300_000
"""Of clang's, in a kernel with all its calls. About four make one of the IR's statements."""
MAX_NESTING = 100
MAX_MEMBERS = 65536
"""In a type, with those of its members; and in a value, with the elements of its arrays too."""

EXCLUDE_IT = "To build the other kernels, add this one to `exclude` in [tool.gpubuild.cuda]."


class Unsupported(Exception):
    """The source does something that kernels cannot. The arguments are what, and the remedy."""

    def at(self, place: ir.Location, subject: str = "a kernel cannot use") -> SourceError:
        what, *remedy = self.args
        remedy.append(EXCLUDE_IT)
        return SourceError(f"{subject} {what}", place, " ".join(remedy))


class Pruned(Exception):
    """The kernel reaches a function in which clang found errors. The argument is its number."""


def check_description(members: int) -> None:
    if members > MAX_MEMBERS:
        raise Unsupported(f"a struct that has more than {MAX_MEMBERS:,} members in all")


class Nesting:
    """Counts the levels of a recursive reading, which a `with` block enters."""

    def __init__(self) -> None:
        self._depth = 0

    def __enter__(self) -> None:
        if self._depth == MAX_NESTING:
            raise Unsupported(f"a type or a constant that is nested more than {MAX_NESTING} deep")
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
