"""Reading and checking `[tool.gpubuild]`. docs/configuration.md describes the settings."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from gpubuild.plugin import Option
from gpubuild_runtime._loading.settings import digest_of

from ..errors import ConfigError, suggestion
from ..plugins.registry import installed
from ..settings import SETTINGS
from . import tuning_file


@dataclass(frozen=True)
class Config:
    """A project's settings, once they are known to be valid."""

    root: Path
    backends: tuple[str, ...]
    optional_backends: tuple[str, ...]
    passes: tuple[str, ...]
    checked: bool | Literal["deferred"]
    include: tuple[str, ...]
    exclude: tuple[str, ...]
    warnings: str
    timeout: int
    wraps: str = ""
    tables: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The options that the project sets, by plugin."""
    document: Mapping[str, Any] = field(default_factory=dict)
    """All of pyproject.toml."""
    tuning: tuple[tuning_file.Tuned, ...] = ()
    forces_checks: bool = False
    """Whether `GPUBUILD_CHECKED` is set."""

    @property
    def digest(self) -> str:
        """What a first launch knows the table by."""
        return digest_of(_table(self.document))

    def options(self, name: str, declared: Sequence[Option]) -> dict[str, Any]:
        """A value for each of a plugin's options."""
        return {option.name: option.default for option in declared} | {**self.tables.get(name, {})}


def find_project(start: Path) -> Path | None:
    """The folder of the nearest pyproject.toml, from `start` upwards, if it has our table."""
    for folder in (start, *start.parents):
        path = folder / "pyproject.toml"
        try:
            is_ours = b"gpubuild" in path.read_bytes() and _table(_read(path)) is not None
        except OSError:
            continue
        return folder if is_ours else None
    return None


def load(root: Path, backends: Sequence[str] | None = None) -> Config:
    """The settings of the project at `root`, perhaps with other backends than it lists."""
    path = root / "pyproject.toml"
    document = _read(path)
    table = _table(document)
    if table is None:
        raise ConfigError(f"{path} has no [tool.gpubuild] table. `gpubuild init` adds one.")
    try:
        settings = parse(root, table, backends, document)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    return replace(settings, tuning=tuning_file.read(root))


def bare(root: Path) -> Config:
    """Settings that name no plugin, for commands that must work while those are broken."""
    return Config(root, (), (), (), False, (), (), "show", 1)


def load_layout(root: Path) -> Config:
    """Enough to find a project's packages, whatever is wrong with its settings."""
    return replace(bare(root), document=_read(root / "pyproject.toml"))


def load_enclosing(folder: Path, backends: Sequence[str] | None = None) -> Config:
    """The settings for loose files in a folder: its project's, or else the defaults."""
    root = find_project(folder)
    return load(root, backends) if root else parse(folder, {}, backends)


def parse(
    root: Path,
    table: object,
    backends: Sequence[str] | None = None,
    document: Mapping[str, Any] | None = None,
) -> Config:
    """Check a `[tool.gpubuild]` table against the settings and the installed plugins' options."""
    if not isinstance(table, dict):
        raise ConfigError("tool.gpubuild must be a table")
    registry = installed()
    settings = {setting.name: setting for setting in SETTINGS}
    values: dict[str, Any] = {name: setting.default for name, setting in settings.items()}
    tables = {}
    for key, value in table.items():
        if key == "checked":
            if not isinstance(value, bool) and value != "deferred":
                wanted = 'true, false or "deferred"'
                raise ConfigError(f"tool.gpubuild.checked must be {wanted}, not {value!r}")
            values[key] = value
        elif key in settings:
            values[key] = _checked(settings[key], value, "tool.gpubuild")
        elif key in registry.usable:
            tables[key] = _plugin_table(key, value, registry.usable[key].plugin.options)
        else:
            registry.refuse_if_broken(key)
            raise ConfigError(f"[tool.gpubuild] has no key {key!r}. {_where_else(key)}")
    for name in values["optional-backends"]:
        if name not in values["backends"]:
            raise ConfigError(f"`optional-backends` has {name!r}, which `backends` does not list")
    values["backends"] = tuple(dict.fromkeys(backends or values["backends"]))
    if not values["backends"]:
        raise ConfigError("tool.gpubuild.backends must name at least one backend")
    if values["timeout"] < 1:
        raise ConfigError("tool.gpubuild.timeout must be at least 1 second")
    for pattern in (*values["include"], *values["exclude"]):
        if not pattern or os.path.isabs(pattern) or ".." in pattern.split("/"):
            raise ConfigError(f"the glob {pattern!r} must be a path inside the project's root")
    for name in values["backends"]:
        registry.backend(name)
    for name in values["passes"]:
        registry.ir_pass(name)
    if _checked_by_environment():
        values |= {"checked": True, "forces-checks": True}
    fields = {name.replace("-", "_"): value for name, value in values.items()}
    return Config(root, **fields, tables=tables, document=document or {})


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_bytes().decode("utf-8-sig"))
    except FileNotFoundError:
        raise ConfigError(f"{path} does not exist. `gpubuild init` starts a project.") from None
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot read {path}: {error}") from None


def _table(document: Mapping[str, Any]) -> object:
    tools = document.get("tool")
    return tools.get("gpubuild") if isinstance(tools, dict) else None


def _checked_by_environment() -> bool:
    value = os.environ.get("GPUBUILD_CHECKED", "")
    if value not in ("", "0", "1"):
        raise ConfigError(f"GPUBUILD_CHECKED must be 0 or 1, not {value!r}")
    return value == "1"


def _where_else(key: str) -> str:
    plugins = installed().usable
    for name, found in plugins.items():
        if any(option.name == key for option in found.plugin.options):
            return f"It belongs in [tool.gpubuild.{name}]."
    return suggestion(key, [*(setting.name for setting in SETTINGS), *plugins])


def _plugin_table(name: str, table: object, declared: Sequence[Option]) -> dict[str, Any]:
    where = f"tool.gpubuild.{name}"
    if not isinstance(table, dict):
        raise ConfigError(f"{where} must be a table")
    options = {option.name: option for option in declared}
    for key in table.keys() - options.keys():
        is_setting = any(setting.name == key for setting in SETTINGS)
        advice = "It belongs in [tool.gpubuild]." if is_setting else suggestion(key, options)
        raise ConfigError(f"[{where}] has no key {key!r}. {advice}")
    return {key: _checked(options[key], value, where) for key, value in table.items()}


def _checked(option: Option, value: object, where: str) -> object:
    key = f"{where}.{option.name}"
    if isinstance(option.default, tuple):
        if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            advice = f'. Write ["{value}"].' if isinstance(value, str) else ""
            raise ConfigError(f"{key} must be a list of strings, not {value!r}{advice}")
        value = tuple(value)
    elif type(value) is not type(option.default):
        kinds = {bool: "true or false", int: "an integer"}
        wanted = kinds.get(type(option.default), "a string")
        raise ConfigError(f"{key} must be {wanted}, not {value!r}")
    for item in value if isinstance(value, tuple) else (value,):
        if option.choices and item not in option.choices:
            raise ConfigError(f"{key} cannot be {item!r}. {suggestion(str(item), option.choices)}")
    return value
