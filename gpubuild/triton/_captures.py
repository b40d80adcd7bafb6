"""The constants that a kernel and its helpers read from their modules, and so have compiled in."""

from __future__ import annotations

import contextlib
import dis
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ._types import function_of, spelled


def captured(function: FunctionType) -> dict[str, Any]:
    """Each such constant, by a dotted name. It is the same with Triton and with its stand-ins."""
    found: dict[str, Any] = {}
    pending, seen = [function], {function}
    while pending:
        user = pending.pop()
        for name, value in _names_read(user):
            if (helper := function_of(value)) is not None:
                if _is_tritons(helper.__module__):
                    continue
                pending += {helper} - seen
                seen.add(helper)
            with contextlib.suppress(TypeError):
                found[f"{user.__qualname__}: {name}"] = spelled(value)
    return found


def _is_tritons(module: str) -> bool:
    return module.partition(".")[0] == "triton"


def _names_read(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """Its globals and its closure, and the attributes that it takes from modules among those."""
    names = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It is not set yet.
            names[name] = cell.cell_contents
    path, value = "", None
    for step in _instructions(function.__code__):
        is_free = step.opname == "LOAD_DEREF" and step.argval in function.__code__.co_freevars
        if (step.opname == "LOAD_GLOBAL" or is_free) and step.argval in names:
            path, value = step.argval, names[step.argval]
        elif (
            step.opname in ("LOAD_ATTR", "LOAD_METHOD")
            and isinstance(value, ModuleType)
            and not _is_tritons(value.__name__)
            and step.argval in vars(value)
        ):
            path, value = f"{path}.{step.argval}", vars(value)[step.argval]
        else:
            value = value if step.opname == "EXTENDED_ARG" else None
            continue
        yield path, value


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
