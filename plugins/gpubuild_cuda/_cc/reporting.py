"""Prints diagnostics as compilers do, so that editors and build tools find their places."""

from __future__ import annotations

import sys
from collections.abc import Iterable

from gpubuild.plugin import Diagnostic


class Failed(Exception):
    """The sources have errors, which have been printed."""


def report(diagnostics: Iterable[Diagnostic]) -> None:
    """Raises `Failed` if one is an error."""
    found = list(dict.fromkeys(diagnostics))
    for each in found:
        remedy = "" if "[tool.gpubuild" in each.remedy else each.remedy
        text = ". ".join(filter(None, (each.message, remedy)))
        print(f"{each.location or 'gpubuild cc'}: {each.severity}: {text}", file=sys.stderr)
        calls = each.location.chain()[1:] if each.location else []
        for place, note in (*each.notes, *((call, "called from here") for call in calls)):
            print(f"{place}: note: {note}", file=sys.stderr)
    if any(each.severity == "error" for each in found):
        raise Failed
