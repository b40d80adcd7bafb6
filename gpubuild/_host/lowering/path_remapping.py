"""Keeping the paths of the machine that builds out of what is published.

A helper from another package has a path such as /tmp/build-env-x7/site-packages/noise/perlin.py,
which would reach line tables and the messages of checks. Those get `noise/perlin.py`.
"""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from gpubuild import ir
from gpubuild.plugin import Diagnostic

_INSTALLED = re.compile(r"(?:.*/)?(?:site|dist)-packages/(.+)")


def portable(path: str) -> str:
    """A location's path, as every machine would have it."""
    if found := _INSTALLED.fullmatch(path):
        return found[1]
    if not os.path.isabs(path):
        return path
    whole = Path(path)
    top = next((f for f in whole.parents if not os.path.isfile(f / "__init__.py")), whole.parent)
    return whole.relative_to(top).as_posix()


def shown(location: ir.Location) -> str:
    """A place as `path:line`, for the manifest."""
    return str(replace(location, path=portable(location.path)))


def make_portable(kernel: ir.Kernel) -> tuple[ir.Kernel, dict[str, str]]:
    """A kernel with portable paths, and the path that each changed one stands for."""
    locations = [kernel.location, *(statement.location for statement in ir.walk(kernel.body))]
    paths = {place.path for location in locations for place in location.chain()}
    changes = {path: new for path in sorted(paths) if (new := portable(path)) != path}
    if not changes:
        return kernel, {}
    move = _mover(changes)
    body = ir.rewrite(kernel.body, lambda s: (replace(s, location=move(s.location)),))
    originals = {new: old for old, new in changes.items() if new not in paths}
    return replace(kernel, body=body, location=move(kernel.location)), originals


def restore(diagnostic: Diagnostic, originals: Mapping[str, str]) -> Diagnostic:
    """A diagnostic with the real paths again, so that its lines can be shown."""
    move = _mover(originals)
    notes = tuple((move(place), text) for place, text in diagnostic.notes)
    location = diagnostic.location and move(diagnostic.location)
    return replace(diagnostic, location=location, notes=notes)


def _mover(paths: Mapping[str, str]) -> Callable[[ir.Location], ir.Location]:
    @functools.cache
    def move(place: ir.Location) -> ir.Location:
        caller = place.caller and move(place.caller)
        return replace(place, path=paths.get(place.path, place.path), caller=caller)

    return move
