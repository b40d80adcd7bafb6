"""Turning an exception or a worker's end into a diagnostic that says whose fault it is."""

from __future__ import annotations

import contextlib
import errno
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from gpubuild.ir import Location
from gpubuild.plugin import Diagnostic, Plugin, SourceError, ToolMissing

from ..diagnostics import Failure
from ..errors import ConfigError
from .registry import Registered

if TYPE_CHECKING:
    from .workers import Died

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MAKE_ROOM = "Free some disk space, or point TMPDIR and GPUBUILD_CACHE at another disk."
_EXTRAS = {
    **dict.fromkeys(("pluggy", "llvmlite", "dncil", "watchdog", "filelock"), "build"),
    "rattler": "csharp",
    "ziglang": "clang",
}


@contextlib.contextmanager
def blaming(
    culprit: Registered[Plugin] | str, doing: str, location: Location | None = None
) -> Iterator[None]:
    """Turn whatever a plugin, or a named part of gpubuild, raises into a `Failure`."""
    try:
        yield
    except (Failure, ConfigError):
        raise
    except SourceError as error:
        where = error.diagnostic.location or location
        raise Failure(replace(error.diagnostic, location=where), is_about_source=True) from None
    except ToolMissing as error:
        raise Failure(Diagnostic("error", str(error))) from None
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and (extra := _EXTRAS.get(error.name or "")):
            message = f"{culprit} needs {error.name}: install gpubuild[{extra}]"
            raise Failure(Diagnostic("error", message)) from None
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            message = f"{culprit} ran out of room while {doing}: {error}"
            raise Failure(Diagnostic("error", message, None, _MAKE_ROOM)) from None
        if os.environ.get("GPUBUILD_TRACEBACK") == "1":
            import traceback

            detail = "\n" + "".join(traceback.format_exception(error)).rstrip()
        else:
            detail = " GPUBUILD_TRACEBACK=1 shows where."
        what = f"failed while {doing}: {type(error).__name__}: {error}"
        raise Failure(bug(culprit, what, location, detail)) from error


def bug(
    culprit: Registered[Plugin] | str, what: str, location: Location | None, detail: str = ""
) -> Diagnostic:
    """An error that is not the user's fault."""
    owner = "gpubuild" if isinstance(culprit, str) else culprit.distribution
    remedy = f"This is a bug in {owner}, not in your code; please report it.{detail}"
    return Diagnostic("error", f"{culprit} {what}", location, remedy)


def death(
    died: Died,
    plugin: Registered[Plugin],
    doing: str,
    place: Location | None,
    in_project: Callable[[str], str | None],
) -> Diagnostic:
    """The error for a worker's end: the project's, if its code was running.

    `in_project` gives a file's path from the project's root, if it is one of the project's.
    """
    lines = died.output.splitlines()
    ours = [k for k, line in enumerate(lines) if f"gpubuild{os.sep}_host{os.sep}" in line]
    lines = lines[: ours[0] if ours and "most recent call first" in died.output else None]
    detail = "".join(f"\n{line}" for line in lines[-20:] if line.strip())
    if "did not finish" in died.how:
        detail = f" If it only needs longer, raise `timeout` in [tool.gpubuild].{detail}"
    for path, line in re.findall(r'File "(.+)", line (\d+) in <module>', "\n".join(lines)):
        # The stack is printed in ASCII, with escapes.
        if module := in_project(
            path.encode("ascii", "replace").decode("unicode_escape", "replace")
        ):
            message = f"importing this module {died.how}"
            remedy = "A module that holds kernels is imported when they are built."
            return Diagnostic("error", message, Location(module, int(line)), remedy + detail)
    return bug(plugin, f"{died.how} while {doing}", place, detail)
