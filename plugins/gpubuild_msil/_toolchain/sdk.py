"""Finding a .NET SDK, or fetching a pinned one into the user's cache."""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from gpubuild.plugin import ToolMissing

PINNED_VERSION = "10.0.401"
_OLDEST = 8
MISSING = (
    f'C# needs a .NET SDK, {_OLDEST} or later: install one, or "gpubuild[csharp]", which fetches it'
)
DECLARATIONS = Path(__file__).parent.parent / "csharp"
_LANGUAGES = ("DOTNET_CLI_UI_LANGUAGE", "VSLANG", "PreferredUILang")
_PROGRAM = "dotnet.exe" if os.name == "nt" else "dotnet"


@dataclass(frozen=True)
class Sdk:
    """One version of the SDK in one installation."""

    root: Path
    version: str

    @property
    def dotnet(self) -> str:
        return str(self.root / _PROGRAM)

    def roslyn(self, program: str) -> list[str]:
        """The command for "csc" or for "VBCSCompiler", its server."""
        folder = self.root / "sdk" / self.version / "Roslyn" / "bincore"
        return [self.dotnet, "exec", str(folder / f"{program}.dll")]

    def framework(self) -> list[Path]:
        """The assemblies of the base library to compile against."""
        major = self.version.partition(".")[0]
        if pack := _newest(self.root.glob(f"packs/Microsoft.NETCore.App.Ref/{major}.*")):
            return sorted(pack.glob("ref/*/*.dll"))
        # Some distributions ship the reference pack apart, and the runtime serves as well.
        runtime = _newest(self.root.glob("shared/Microsoft.NETCore.App/*")) or self.root
        found = [*runtime.glob("System*.dll"), *runtime.glob("netstandard.dll")]
        return sorted(path for path in found if ".Native" not in path.name)

    def environment(self) -> dict[str, str]:
        """The environment in which its tools are quick, speak English and leave nothing running."""
        return {
            "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
            **{name: value for name, value in os.environ.items() if name not in _LANGUAGES},
            "DOTNET_ROOT": str(self.root),
            "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",  # So that ICU need not be installed.
            "DOTNET_SYSTEM_GLOBALIZATION_PREDEFINED_CULTURES_ONLY": "0",
            "DOTNET_CLI_USE_MSBUILD_SERVER": "0",
            "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": "1",
            "DOTNET_GENERATE_ASPNET_CERTIFICATE": "0",
            "DOTNET_NOLOGO": "1",
            "DOTNET_EnableDiagnostics": "0",
            "DOTNET_gcServer": "0",
            "DOTNET_TieredPGO": "0",
        }


def _numbers(version: str) -> tuple[int, ...]:
    release = version.partition("-")[0]
    return *map(int, re.findall(r"\d+", release)), release == version


def _newest(folders: Iterable[Path]) -> Path | None:
    return max(folders, key=lambda folder: _numbers(folder.name), default=None)


def _in(root: Path) -> Sdk | None:
    found = _newest(path.parents[2] for path in root.glob("sdk/*/Roslyn/bincore/csc.dll"))
    usable = found and _numbers(found.name)[0] >= _OLDEST and (root / _PROGRAM).is_file()
    return Sdk(root, found.name) if found and usable else None


def _fetched(cache: Path) -> Path:
    return cache / f"dotnet-{PINNED_VERSION}"


def _roots(cache: Path) -> Iterator[Path]:
    if given := os.environ.get("DOTNET_ROOT"):
        yield Path(os.path.abspath(given))
    if program := shutil.which("dotnet"):
        yield Path(program).resolve().parent
    if (_fetched(cache) / "complete").is_file():
        yield from (_fetched(cache) / folder for folder in ("lib/dotnet", "dotnet"))


def find(cache: Path) -> Sdk | None:
    """The SDK in DOTNET_ROOT, else the one on PATH, else one fetched earlier. It runs nothing."""
    return next(filter(None, map(_in, _roots(cache))), None)


def can_fetch() -> bool:
    return importlib.util.find_spec("rattler") is not None


def require(cache: Path) -> Sdk:
    """An SDK, which is fetched if there is none and the `csharp` extra is installed."""
    if not find(cache) and can_fetch():
        _fetch(cache)
    if found := find(cache):
        return found
    raise ToolMissing(MISSING)


def _fetch(cache: Path) -> None:
    import asyncio

    import filelock
    import rattler

    prefix = _fetched(cache)
    packages = prefix.with_name(f"{prefix.name}-packages")

    async def install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            [f"dotnet-sdk =={PINNED_VERSION}"],
            gateway=rattler.Gateway(cache_dir=packages / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=packages, show_progress=False)

    cache.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(cache / "dotnet.lock"):
        if find(cache):  # Another build fetched it meanwhile.
            return
        shutil.rmtree(prefix, ignore_errors=True)
        try:
            asyncio.run(install())
        except Exception as error:  # py-rattler's errors share no base class.
            reason = " ".join(str(error).split())[:300]
            raise ToolMissing(
                f"the .NET SDK {PINNED_VERSION} could not be fetched from conda-forge ({reason}): "
                "try again, or install an SDK and put `dotnet` on PATH"
            ) from error
        (prefix / "complete").touch()
        shutil.rmtree(packages, ignore_errors=True)
