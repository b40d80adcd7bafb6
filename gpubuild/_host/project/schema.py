"""The JSON schema of `[tool.gpubuild]`, for validate-pyproject and for editors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Sequence

    from gpubuild.plugin import Option


def tool_schema(tool: str = "gpubuild") -> dict[str, Any]:
    """The settings, and a table for each installed plugin. Other tables are let through."""
    schema: dict[str, Any] = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$id": "urn:gpubuild:tool-table",
        "title": "gpubuild",
        "type": "object",
    }
    try:
        from ..plugins.registry import installed
        from ..settings import SETTINGS
    except ModuleNotFoundError:  # Without the `build` extra, other tools' tables must still check.
        return schema
    properties = _properties(SETTINGS)
    properties["backends"]["minItems"] = 1
    properties["checked"] |= {"type": ["boolean", "string"], "enum": ["deferred", True, False]}
    properties["timeout"]["minimum"] = 1
    for name, found in installed().usable.items():
        properties[name] = {
            "type": "object",
            "description": f"The options of the {name} {found.kind}.",
            "properties": _properties(found.plugin.options),
            "additionalProperties": False,
        }
    return {**schema, "properties": properties, "additionalProperties": {"type": "object"}}


def _properties(options: Sequence[Option]) -> dict[str, Any]:
    properties = {}
    for option in options:
        text: dict[str, Any] = {"type": "string"}
        if option.choices:
            text["enum"] = list(option.choices)
        match option.default:
            case bool():
                shape: dict[str, Any] = {"type": "boolean"}
            case int():
                shape = {"type": "integer"}
            case str():
                shape = text
            case _:
                shape = {"type": "array", "items": text}
        default = list(option.default) if isinstance(option.default, tuple) else option.default
        properties[option.name] = {**shape, "default": default, "description": option.help}
    return properties
