"""The whole interface for plugins, together with `gpubuild.ir`. docs/plugins.md is the guide.

A distribution names a module in the entry-point group `gpubuild`, and the module implements any of
the hooks in `Hooks`, marked with `hookimpl`. Drivers register in `gpubuild.drivers`.

A plugin that is written for this `INTERFACE_VERSION` keeps working in later releases.
"""

from collections.abc import Sequence

import pluggy

from gpubuild import ir
from gpubuild_runtime._format.manifest import Parameter
from gpubuild_runtime.driver import (
    INTERFACE_VERSION,
    Code,
    Driver,
    Executable,
    Limits,
    NoDevice,
    Processor,
    Program,
)

from ._diagnostics import Diagnostic, SourceError, ToolMissing
from ._interfaces import (
    Artifact,
    Backend,
    Choice,
    Context,
    Frontend,
    Option,
    Pass,
    Plugin,
    Precompiled,
    Tool,
    Translation,
    Unit,
)
from ._sources import read_source
from ._target import Target

__all__ = [
    "INTERFACE_VERSION",
    "Artifact",
    "Backend",
    "Choice",
    "Code",
    "Context",
    "Diagnostic",
    "Driver",
    "Executable",
    "Frontend",
    "Hooks",
    "Limits",
    "NoDevice",
    "Option",
    "Parameter",
    "Pass",
    "Plugin",
    "Precompiled",
    "Processor",
    "Program",
    "SourceError",
    "Target",
    "Tool",
    "ToolMissing",
    "Translation",
    "Unit",
    "hookimpl",
    "ir",
    "read_source",
]

hookimpl = pluggy.HookimplMarker("gpubuild")
_hookspec = pluggy.HookspecMarker("gpubuild")


class Hooks:
    """The hooks. Each only registers objects; the behaviour is in their classes."""

    @_hookspec
    def gpubuild_frontends(self) -> Sequence[Frontend]:
        """The frontends that the module offers."""
        return ()

    @_hookspec
    def gpubuild_passes(self) -> Sequence[Pass]:
        """The passes that the module offers."""
        return ()

    @_hookspec
    def gpubuild_backends(self) -> Sequence[Backend]:
        """The backends that the module offers."""
        return ()
