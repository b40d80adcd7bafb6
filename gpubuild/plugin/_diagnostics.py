"""How a plugin tells a user about the sources or the machine."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from gpubuild.ir import Location

NEVER_MADE = "this kernel will not be in the wheel, because no module holds it once it is imported"
"""The host drops this warning if another unit gives a kernel from the same line."""


@dataclass(frozen=True)
class Diagnostic:
    """An error or a warning, in the user's terms. The host adds the line, a caret and the calls."""

    severity: Literal["error", "warning"]
    message: str
    location: Location | None = None
    remedy: str = ""
    """What to write or do instead."""
    notes: tuple[tuple[Location, str], ...] = ()
    """Other places that bear on it."""


class SourceError(Exception):
    """Raised by a plugin that cannot go on with a unit or a kernel, through no fault of its own.

    Any other exception is reported as a bug in the plugin.
    """

    def __init__(self, message: str, location: Location | None = None, remedy: str = "") -> None:
        super().__init__(message)
        self.diagnostic = Diagnostic("error", message, location, remedy)


class ToolMissing(Exception):
    """A tool or an extra that the plugin needs is missing. One line says how to get it."""
