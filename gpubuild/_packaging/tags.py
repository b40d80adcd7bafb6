"""The one platform tag of a wheel whose native code comes from several backends."""

from __future__ import annotations

import re
from collections.abc import Collection

_VERSIONED = re.compile(r"(manylinux|musllinux|macosx)_(\d+)_(\d+)_(.+)")


def platform_tag(platforms: Collection[str]) -> str | None:
    """The tag of the machines that run code of all these tags, or None if there are none."""
    if not platforms:
        return "any"
    fitting = (tag for tag in sorted(platforms) if all(_implies(tag, other) for other in platforms))
    return next(fitting, None)


def _modern(tag: str) -> str:
    family, _, machine = tag.partition("_")
    glibc = {"manylinux1": "2_5", "manylinux2010": "2_12", "manylinux2014": "2_17"}.get(family)
    return f"manylinux_{glibc}_{machine}" if glibc else tag


def _implies(tag: str, other: str) -> bool:
    """Whether a machine that takes `tag` runs code for `other`."""
    if tag == other:
        return True
    first, second = (_VERSIONED.fullmatch(_modern(each)) for each in (tag, other))
    if first and second:
        same_kind = first[1] == second[1] and second[4] in (first[4], "universal2")
        return same_kind and (int(first[2]), int(first[3])) >= (int(second[2]), int(second[3]))
    # A plain Linux tag means "like the build machine", on which all of the code was made.
    return second is not None and second[1] != "macosx" and tag == f"linux_{second[4]}"
