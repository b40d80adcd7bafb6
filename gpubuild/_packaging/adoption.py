"""`gpubuild init` in an existing project: adds to its files what building kernels needs."""

from __future__ import annotations

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import tomlkit

from gpubuild._host.errors import ConfigError
from gpubuild._host.project.layout import WRAPPER, setting

from . import readiness, scaffold


def adopt(root: Path, csharp: bool = False) -> list[str]:
    """Edit a project, keeping its comments and order. Gives a line for each thing done or left."""
    path = root / "pyproject.toml"
    try:
        before = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
        document = tomlkit.parse(before)
    except ValueError as error:
        raise ConfigError(f"cannot read {path}: {error}") from None
    done: list[str] = []
    _require_for_building(document, "csharp" if csharp else "build", done)
    _require_for_running(document, done)
    _turn_on(document, done)
    if (after := tomlkit.dumps(document)) != before:
        path.write_bytes(after.encode())
    ignored = root / ".gitignore"
    if ignored.is_file() and b"_gpubuild" not in (text := ignored.read_bytes()):
        ignored.write_bytes(text.removesuffix(b"\n") + b"\n*_gpubuild/\n")
        done.append("Added the output folders to .gitignore")
    return done


def _table(document: Any, key: str) -> Any:
    """The table with a dotted name, which is added if it is missing."""
    setting(document, key, dict)
    *parents, last = key.split(".")
    for part in parents:
        document = document.setdefault(part, tomlkit.table(is_super_table=True))
    return document.setdefault(last, tomlkit.table())


def _require_for_building(document: Any, extra: str, done: list[str]) -> None:
    setting(document, "build-system.requires", list)
    requires = _table(document, "build-system").setdefault("requires", ["setuptools>=77"])
    if not readiness.names_gpubuild(requires):
        requires.append(f"gpubuild[{extra}] @ {scaffold.origin()}")
        done.append(f"Added gpubuild[{extra}] to [build-system] requires")


def _require_for_running(document: Any, done: list[str]) -> None:
    is_dynamic = "dependencies" in (setting(document, "project.dynamic", list) or ())
    listed = setting(document, "project.dependencies", list)
    poetry = setting(document, "tool.poetry.dependencies", dict)
    if readiness.names_gpubuild([*(listed or ()), *(poetry or ())]):
        return
    if poetry is not None and listed is None:
        poetry["gpubuild"] = _for_poetry(scaffold.origin())
    elif "project" in document and not is_dynamic:
        document["project"].setdefault("dependencies", []).append(f"gpubuild @ {scaffold.origin()}")
    else:
        done.append(f"Left for you: add `gpubuild @ {scaffold.origin()}` to the dependencies")
        return
    done.append("Added gpubuild to the dependencies")


def _for_poetry(url: str) -> Any:
    source = tomlkit.inline_table()
    url, _, inner = url.partition("#subdirectory=")
    if url.startswith("git+"):
        head, _, name = url.removeprefix("git+").rpartition("/")
        name, _, revision = name.partition("@")
        source.update({"git": f"{head}/{name}"} | ({"rev": revision} if revision else {}))
    elif url.startswith("file:"):
        source["path"] = url2pathname(urlsplit(url).path)
    else:
        source["url"] = url
    source.update({"subdirectory": inner} if inner else {})
    return source


def _turn_on(document: Any, done: list[str]) -> None:
    if setting(document, "tool.gpubuild", dict) is None:
        done.append("Added [tool.gpubuild]")
    ours, backend = _table(document, "tool.gpubuild"), readiness.backend_of(document)
    if backend.startswith("hatchling."):
        if not readiness.has_hatch_hook(document):
            _table(document, readiness.HATCH_HOOKS[0])
            _table(document, "tool.hatch.metadata")["allow-direct-references"] = True
            done.append(f"Added [{readiness.HATCH_HOOKS[0]}], and allowed direct references")
    elif backend == WRAPPER:
        if not ours.get("wraps"):
            done.append("Left for you: set `wraps` in [tool.gpubuild] to the project's own backend")
    elif "backend-path" in document["build-system"]:
        done.append(f"Left for you: {backend} is the project's own, so have it call {WRAPPER}")
    elif not backend.startswith("setuptools."):
        ours["wraps"], document["build-system"]["build-backend"] = str(backend), WRAPPER
        done.append(f"Wrapped {backend} in {WRAPPER}")
