"""What can be checked of a kernel's entry when its manifest has no digest.

Only the first release wrote such manifests, so this describes what that wrote, and never changes.
"""

from __future__ import annotations

import json
import re
import string
from collections.abc import Mapping, Sequence
from typing import Any

from .datatypes import DataType, Scalar, leaves
from .manifest import KernelEntry, Message, Overload, Stage
from .slots import Slot

_SIZE, _COUNT = range(2**63), range(1, 2**63)
_ADDRESS = Slot(Scalar.U64, True)
_SCALAR = frozenset(scalar.value for scalar in Scalar)
_MAX_SLOTS = 1 << 20


class _Either:
    def __init__(self, *shapes: object) -> None:
        self.shapes = shapes


# A shape is a class; a range or set of values; `[shape]`, a list of any length; a tuple,
# a list of just those; or a dict, in which `str` stands for any key and `?` ends an optional one.
_RECORD: dict[Any, Any] = {"name": str, "size": _SIZE, "alignment": _COUNT}
_TYPE = _Either(_SCALAR, _RECORD)
_RECORD["fields"] = [(str, _TYPE, _SIZE, _Either(None, _SIZE))]
_PARAMETER = {
    "name": str,
    "type": _TYPE,
    "kind": frozenset({"value", "array", "pointer"}),
    "rank": range(65),
    "written": bool,
    "alignment": _COUNT,
    "state": _Either(None, (str, [_SIZE], str)),
    "default?": _Either(None, str),
}
_FLAG = _Either(bool, range(2))
_GUARD = {
    "whole_warps?": _FLAG,
    "whole_grid?": _FLAG,
    "threads_per_unit?": _SIZE,
    "multiples?": [(_SIZE, _COUNT)],
    "lengths?": [(_SIZE, int, _FLAG)],
    "apart?": [(_SIZE, range(65), _SIZE, _FLAG)],
}
_BINDING = {"name": str, "kind": str, "slots?": [_SIZE], "element_bytes?": _SIZE}
_DETAILS = {
    "nvvm": {"variants?": [{"symbol": str, "guard": _GUARD, "merged": (_COUNT,) * 3}]},
    "cpu": {
        "entries": [{"symbol": str, "needs": [str], "width": range(1, 1025), "gang_bytes": _SIZE}],
        **dict.fromkeys(("block_bytes", "grid_bytes"), _SIZE),
        **dict.fromkeys(("suspends", "blocks_merge"), bool),
        "lane_axis": range(3),
        "cost": _Either(None, _SIZE),
    },
    "opencl": {
        **dict.fromkeys(("exact", "barriers", "dynamic_shared"), bool),
        "extensions": [str],
        "grid_bytes": _SIZE,
        "thread_bytes": [_SIZE],
    },
    "wgsl": {
        **dict.fromkeys(("shared_bytes", "thread_bytes", "grid_bytes"), _SIZE),
        "bindings": [_BINDING],
        "features": [str],
        "loops": bool,
    },
}
_FILE = {
    **dict.fromkeys(("file", "sha256", "format", "target", "symbol"), str),
    "platform": _Either(None, str),
    "details": dict,
}
_STAGE = {
    "slots": [_SCALAR | {"address"}],
    "code": {str: [_FILE]},
    "block": _Either(None, (range(1, 1025),) * 3),
    "shared_bytes": _SIZE,
    "dynamic_shared": bool,
    "messages": [{"is_error": bool, "template": str, "types": [_SCALAR], "places": [str]}],
}
_PROGRAM = {"buffers": [range(1, 2**40)], "registers": [_Either(int, str)], "steps": list}
_PLAN = {
    "version": int,
    "returns": _Either(None, _SCALAR, [_SCALAR]),
    "same": [(_SIZE, _SIZE)],
    **_PROGRAM,
    "overlapping?": {**_PROGRAM, "in_order": bool},
}
_OVERLOAD = {
    "parameters": [_PARAMETER],
    "index": frozenset({"i32", "i64"}),
    "stages": [_STAGE],
    "plans": {str: _PLAN},
    "omitted": {str: str},
}
_KERNEL = {
    **dict.fromkeys(("name", "frontend", "place", "doc"), str),
    "variants": [_OVERLOAD],
    "sources": {str: str},
    "origin": dict,
}
_PYTHON_ORIGIN = {"code?": {str: str}}


def checked_entry(data: Any) -> KernelEntry:
    """An entry in which each value is of its kind and the parts agree. Raises `ValueError`."""
    _match(data, _KERNEL, "a kernel")
    entry = KernelEntry.from_json(data)
    if entry.frontend == "python":
        _match(entry.origin, _PYTHON_ORIGIN, "origin")
    for overload in entry.overloads:
        _require(len(overload.declared) == len(entry.overloads[0].declared), "its overloads differ")
        _check_overload(overload)
    return entry


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _match(value: Any, shape: Any, what: str) -> None:
    if isinstance(shape, _Either):
        shape = next((s for s in shape.shapes if _is_alike(value, s)), shape.shapes[0])
    _require(_is_alike(value, shape), f"{what} cannot be {value!r:.40}")
    if isinstance(shape, dict):
        for key, inner in shape.items():
            for name in value if key is str else [key.removesuffix("?")]:
                if name in value or name == key:
                    _require(name in value, f"{what} has no {name}")
                    _match(value[name], inner, name)
    elif isinstance(shape, list | tuple):
        for number, item in enumerate(value):
            _match(item, shape[number % len(shape)], what)


def _is_alike(value: Any, shape: Any) -> bool:
    """Whether a value has a shape, whatever is inside it."""
    match shape:
        case range():
            return type(value) is int and value in shape
        case frozenset():
            return isinstance(value, str) and value in shape
        case tuple():
            return isinstance(value, list) and len(value) == len(shape)
        case list() | dict() | None:
            return type(value) is type(shape)
    return type(value) is shape


def _check_overload(overload: Overload) -> None:
    slots: list[Slot] = []
    for parameter in overload.parameters:
        count = _scalar_count(parameter.type)
        if parameter.kind == "value":
            _require(count < _MAX_SLOTS, f"{parameter.name} is too large")
            is_number = isinstance(json.loads(parameter.default or "0"), int | float)
            _require(is_number, f"the default of {parameter.name} is no number")
            slots += (Slot(leaf.type) for leaf in leaves(parameter.type))
        else:
            slots += [_ADDRESS, *[Slot(overload.index)] * parameter.rank]
    for stage in overload.stages:
        _check_stage(stage)
    if not overload.plans:
        _require(len(overload.stages) == 1, "it has no plan, so it needs one stage")
        given = list(overload.stages[0].slots)
        _require(given == slots + [_ADDRESS] * bool(overload.stages[0].messages), "wrong slots")
        return
    _require(overload.plans.keys() == overload.backends, "its plans and its code differ")
    for backend, plan in overload.plans.items():
        stages = [stage for stage in overload.stages if backend in stage.code]
        returned = plan["returns"]
        results = len(returned) if isinstance(returned, list) else int(returned is not None)
        if plan["version"] == 1:
            exits = _exits(plan["steps"], stages, results, 0)
            _require(exits or not results, "a plan gives no result")


def _scalar_count(datatype: DataType) -> int:
    if isinstance(datatype, Scalar):
        return 1
    total = 0
    for field in datatype.fields:
        count = 1 if field.count is None else field.count
        _require(field.offset + count * field.type.size <= datatype.size, "a field is misplaced")
        total += count * max(_scalar_count(field.type), 1)
    _require(datatype.dtype.itemsize == datatype.size, f"{datatype} has a wrong size")
    return total


def _check_stage(stage: Stage) -> None:
    _require(stage.code and all(stage.code.values()), "a stage has no code")
    for message in stage.messages:
        _check_message(message)
    for backend, files in stage.code.items():
        for file in (file for file in files if backend in _DETAILS and file.target != "tables"):
            _match(file.details, _DETAILS[backend], "details")
            _require(backend != "cpu" or file.details["entries"], "it has no entry point")
            _require(backend != "nvvm" or re.fullmatch(r"sm_\d+", file.target), "a wrong target")
            used = _slots_named(file.details)
            _require(max(used, default=-1) < len(stage.slots), "a slot is missing")


def _slots_named(details: Mapping[str, Any]) -> list[int]:
    used = [slot for binding in details.get("bindings", ()) for slot in binding.get("slots", ())]
    for guard in (version["guard"] for version in details.get("variants", ())):
        used += (slot for slot, *_ in (*guard.get("multiples", ()), *guard.get("lengths", ())))
        used += (slot + rank for slot, rank, *_ in guard.get("apart", ()))
    return used


def _check_message(message: Message) -> None:
    names = [name for _, name, _, _ in string.Formatter().parse(message.template) if name]
    _require(all(map(str.isdecimal, names)), "a message names more than its values")
    _require(message.places or not message.is_error, "a check has no place")
    message.template.format(*(scalar.dtype.type(0).item() for scalar in message.types))


def _exits(steps: Any, stages: Sequence[Stage], results: int, depth: int) -> set[int]:
    """Check a plan's steps. Gives the depth of each block that a jump leaves; 0 is the run."""
    _match(steps, list, "a plan's steps")
    found: set[int] = set()
    for step in steps:
        _match(step, list, "a step")
        _require(not any(isinstance(part, bool) for part in step), "a step holds no truth value")
        match step:
            case ["launch", int(number), [_, _, _] as grid, list(arguments)]:
                _match([number, *grid, *arguments], [_SIZE], "a launch")
                wanted = len(stages[number].slots) - bool(stages[number].messages)
                _require(len(arguments) == wanted, "a stage is given wrong slots")
            case ["if", _, first, second]:
                found |= _exits(first, stages, results, depth)
                found |= _exits(second, stages, results, depth)
            case ["block" | "loop" as kind, body]:
                inner = _exits(body, stages, results, depth + 1)
                _require(kind == "block" or inner, "a loop has no end")
                found |= {level for level in inner if level <= depth}
            case ["break" | "continue" as kind, int(out)] if 0 <= out < depth:
                if kind == "break" or out:
                    found.add(depth - out)
            case ["return", *sources] if len(sources) == results:
                found.add(0)
            case ["fetch", _, *fields]:
                _match(fields, [(_SIZE, _SCALAR, range(2**20))], "a fetch")
            case ["set", _, str(name), str(), *operands]:
                _require(len(operands) == _operand_count(name), f"{name} has wrong operands")
            case _:
                raise ValueError(f"a plan cannot have the step {step!r:.40}")
    return found


def _operand_count(operation: str) -> int:
    if operation in ("select", "flat_index"):
        return 3
    unary = ("copy", "convert", "neg", "abs", "not", "clz", "floor", "ceil", "trunc")
    return 1 if operation in unary else 2
