"""The installed plugins, each with the distribution that it came from, and those that failed."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass, field
from importlib import metadata
from typing import Any, Generic, TypeVar

import pluggy

from gpubuild.plugin import INTERFACE_VERSION, Backend, Frontend, Hooks, Option, Pass, Plugin

from ..errors import ConfigError, suggestion
from ..settings import SETTINGS

P = TypeVar("P", bound=Plugin, covariant=True)
Q = TypeVar("Q", bound=Plugin)

_HOOKS: dict[str, type[Plugin]] = {
    "gpubuild_frontends": Frontend,
    "gpubuild_passes": Pass,
    "gpubuild_backends": Backend,
}


@dataclass(frozen=True)
class Registered(Generic[P]):
    """A frontend, pass or backend, and where it came from."""

    plugin: P
    kind: str
    module: str
    entry_point: metadata.EntryPoint

    @property
    def name(self) -> str:
        return self.plugin.name

    @property
    def distribution(self) -> str:
        return distribution_of(self.entry_point)

    def __str__(self) -> str:
        return f"the {self.name} {self.kind} (from {self.distribution})"


@dataclass(frozen=True)
class Broken:
    """A plugin that cannot be used. If it did not import, its name is its entry point's."""

    name: str
    distribution: str
    reason: str
    may_be_frontend: bool

    def __str__(self) -> str:
        return f"the plugin {self.name!r} (from {self.distribution}) {self.reason}"


@dataclass
class Registry:
    """Every plugin of the environment. Frontends, passes and backends share one set of names."""

    usable: dict[str, Registered[Plugin]] = field(default_factory=dict)
    broken: list[Broken] = field(default_factory=list)
    disputed: list[Registered[Plugin]] = field(default_factory=list)
    """Those that work, but share a name. They are in `broken` too."""

    @property
    def frontends(self) -> list[Registered[Frontend]]:
        return [self.frontend(name) for name in self.names("frontend")]

    def names(self, kind: str) -> list[str]:
        """The usable plugins of one kind."""
        return sorted(name for name, found in self.usable.items() if found.kind == kind)

    def frontend(self, name: str) -> Registered[Frontend]:
        found: Registered[Frontend] = self._find(name, "frontend")
        return found

    def ir_pass(self, name: str) -> Registered[Pass]:
        found: Registered[Pass] = self._find(name, "pass")
        return found

    def backend(self, name: str) -> Registered[Backend]:
        found: Registered[Backend] = self._find(name, "backend")
        return found

    def refuse_if_broken(self, name: str) -> None:
        """Raise the reason why a plugin that the project asks for cannot be used."""
        if name not in self.usable:
            for broken in self.broken:
                if broken.name == name:
                    raise ConfigError(str(broken))

    def _find(self, name: str, kind: str) -> Any:
        self.refuse_if_broken(name)
        found = self.usable.get(name)
        if found is None:
            text = f"no {kind} is named {name!r}. {suggestion(name, self.names(kind))}"
            raise ConfigError("\n".join([text, *(f"Note that {b}" for b in self.broken)]))
        if found.kind != kind:
            raise ConfigError(f"{name!r} is a {found.kind}, not a {kind}")
        return found


def distribution_of(entry_point: metadata.EntryPoint) -> str:
    """The name and version of an entry point's distribution."""
    found = entry_point.dist
    return f"{found.name} {found.version}" if found else entry_point.module


@functools.cache
def installed() -> Registry:
    """Import every plugin. One that fails is noted, and stops only the builds that use it."""
    registry = Registry()
    offered: dict[str, list[Registered[Plugin]]] = {}
    seen = set()
    for entry_point in sorted(metadata.entry_points(group="gpubuild"), key=lambda e: e.value):
        if entry_point.value in seen:
            continue
        seen.add(entry_point.value)
        try:
            plugins = _load(entry_point)
        except (Exception, SystemExit) as error:
            reason = f"failed to load: {type(error).__name__}: {error}"
            origin = distribution_of(entry_point)
            registry.broken.append(Broken(entry_point.name, origin, reason, True))
            continue
        for found in plugins:
            if flaw := _flaw(found.plugin):
                name = str(getattr(found.plugin, "name", entry_point.name))
                is_frontend = found.kind == "frontend"
                registry.broken.append(Broken(name, found.distribution, flaw, is_frontend))
            else:
                offered.setdefault(found.name, []).append(found)
    for name, (first, *others) in sorted(offered.items()):
        if not others:
            registry.usable[name] = first
            continue
        rivals = " and ".join(other.distribution for other in others)
        reason = f"has the same name as a plugin from {rivals}; uninstall one of them"
        registry.broken.append(Broken(name, first.distribution, reason, False))
        registry.disputed += [first, *others]
    return registry


def _load(entry_point: metadata.EntryPoint) -> list[Registered[Plugin]]:
    # A manager for each module, so that whatever goes wrong is known to be that module's doing.
    hooks = pluggy.PluginManager("gpubuild")
    hooks.add_hookspecs(Hooks)
    hooks.register(entry_point.load(), entry_point.name)
    hooks.check_pending()
    found = []
    for hook, base in _HOOKS.items():
        for plugins in getattr(hooks.hook, hook)():
            for plugin in plugins:
                if not isinstance(plugin, base):
                    raise TypeError(f"{hook} gave {plugin!r}, not an instance of {base.__name__}")
                kind = base.__name__.lower()
                found.append(Registered(plugin, kind, entry_point.module, entry_point))
    if not any(getattr(hooks.hook, hook).get_hookimpls() for hook in _HOOKS):
        raise TypeError(f"{entry_point.value} has no function marked with `hookimpl`")
    return found


def _flaw(plugin: Plugin) -> str | None:
    version = getattr(plugin, "interface_version", None)
    if version not in range(INTERFACE_VERSION + 1):
        written = "states no" if version is None else f"was written for {version!r} as the"
        return f"{written} interface version, and this gpubuild has version {INTERFACE_VERSION}"
    name = getattr(plugin, "name", None)
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
        return "needs a `name` of lower-case letters, digits, '-' and '_'"
    if any(name == setting.name for setting in SETTINGS):
        return "has the name of one of gpubuild's own settings"
    options: object = plugin.options
    if not isinstance(options, tuple | list) or not all(isinstance(o, Option) for o in options):
        return "has `options` that are not a tuple of `Option`"
    if isinstance(plugin, Backend) and not hasattr(plugin, "capabilities"):
        return "states no `capabilities`"
    return None
