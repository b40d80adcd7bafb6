"""Prints gpubuild's public interface, a line for each name, as released.txt holds it."""

import argparse
import enum
import importlib
import inspect

from gpubuild._cli.arguments import parser
from gpubuild._host.config import SETTINGS
from gpubuild._host.registry import installed

MODULES = (
    "gpubuild",
    "gpubuild.ir",
    "gpubuild.plugin",
    "gpubuild.plugin.python",
    "gpubuild.testing",
    "gpubuild_runtime.driver",
    "gpubuild_clike",
    "gpubuild_llvm",
    "gpubuild_maths",
)
SPECIAL = ("__init__", "__call__", "__getitem__", "__len__", "__enter__", "__dlpack__")
MARKS = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}


def parameters(function):
    """Each as `name`, with `=` after one that has a default and `:` before one given by name."""
    return [
        MARKS.get(p.kind, ":" * (p.kind is p.KEYWORD_ONLY))
        + p.name
        + "=" * (p.default is not p.empty)
        for p in inspect.signature(function).parameters.values()
    ]


def members(name, value):
    yield name, parameters(value) if inspect.isfunction(value) else []
    if not (isinstance(value, type) and value.__module__.startswith("gpubuild")):
        return
    if issubclass(value, enum.Enum):
        yield from ((f"{name}.{member}", []) for member in value.__members__)
        return
    own = (base for base in value.__mro__ if base.__module__.startswith("gpubuild"))
    names = {key for base in own for key in (*vars(base), *inspect.get_annotations(base))}
    for key in sorted(key for key in names if not key.startswith("_") or key in SPECIAL):
        member = getattr(value, key, None)
        is_callable = inspect.isfunction(member) or inspect.ismethod(member)
        yield f"{name}.{key}", parameters(member) if is_callable else []
    if abstract := [key for key in getattr(value, "__abstractmethods__", ()) if key[0] != "_"]:
        yield f"{name}:abstract", sorted(abstract)


def interface():
    """Every public name, flag and setting, with its parameters if it is a function."""
    found, seen = {}, set()
    for module in map(importlib.import_module, MODULES):
        for name in sorted(module.__all__):
            listed = list(members(f"{module.__name__}.{name}", value := getattr(module, name)))
            found.update(listed[:1] if id(value) in seen else listed)
            seen.add(id(value))
    [commands] = (a for a in parser()._actions if isinstance(a, argparse._SubParsersAction))
    for name, command in commands.choices.items():
        flags = (flag for action in command._actions for flag in action.option_strings)
        found.update((f"command:{name}:{flag}", []) for flag in flags)
    found.update((f"setting:{setting.name}", []) for setting in SETTINGS)
    for name, each in installed().usable.items():
        found.update((f"setting:{name}.{option.name}", []) for option in each.plugin.options)
    return found


if __name__ == "__main__":
    for name, listed in interface().items():
        print(name, *listed)
