"""What the host sees of the frontend. The work is imported only when there is some to do."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from pathlib import Path

from gpubuild.plugin import Context, Frontend, Option, Tool, Translation, Unit

from ._metadata.image import is_native
from ._toolchain import sdk
from ._toolchain.server import CompilerServer

PROJECTS = (".csproj", ".fsproj", ".vbproj")


class MsilFrontend(Frontend):
    """Translates C# files, .NET projects and assemblies."""

    name = "msil"
    interface_version = 1
    options = (
        Option("kernels", (), "globs for static methods that are kernels without the attribute"),
        Option("references", (), "other assemblies that kernels may call, from the project's root"),
        Option(
            "configuration",
            "auto",
            'how C# is compiled; "auto" is Debug if `checked = true`, and otherwise Release',
            ("auto", "Debug", "Release"),
        ),
    )

    def __init__(self) -> None:
        self._server = CompilerServer()
        self._is_prepared = False
        self._has_sources = False

    def version(self, context: Context) -> str:
        found = sdk.find(context.cache)
        return found.version if found else sdk.PINNED_VERSION

    def tools(self, context: Context) -> Sequence[Tool]:
        if found := sdk.find(context.cache):
            return [Tool(".NET SDK", True, f"{found.version} in {found.root}")]
        if sdk.can_fetch():
            return [Tool(".NET SDK", False, f"{sdk.PINNED_VERSION} is fetched when it is needed")]
        return [Tool(".NET SDK", False, sdk.MISSING)]

    def claims(self, path: Path, context: Context) -> bool:
        suffix = path.suffix.lower()
        return suffix in (".cs", *PROJECTS) or (suffix == ".dll" and not is_native(path))

    def units(self, paths: Sequence[Path], context: Context) -> Sequence[Unit]:
        self._has_sources |= any(path.suffix.lower() == ".cs" for path in paths)
        self._keep_server(context)
        return [Unit(tuple(paths))]

    def prepare(self, context: Context) -> None:
        importlib.import_module("._translation", __package__)
        self._is_prepared = True
        self._keep_server(context)

    def _keep_server(self, context: Context) -> None:
        """A compiler server pays only in a process that will build C# again and again."""
        wanted = context.draft and self._is_prepared and self._has_sources
        if wanted and (found := sdk.find(context.cache)):
            self._server.start(found)

    def close(self, context: Context) -> None:
        self._is_prepared = self._has_sources = False
        self._server.stop()

    def translate(self, unit: Unit, context: Context) -> Translation:
        from ._translation import translate

        return translate(unit.files, context, self._server.pipe)
