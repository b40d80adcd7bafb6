"""Building a .NET project with MSBuild, in the cache, and learning which files it depends on."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import shutil
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import filelock

from gpubuild.plugin import Context, Diagnostic

from . import roslyn, sdk
from .roslyn import Compiled

SHORT_LIVED = {"DOTNET_TC_CallCountThreshold": "1000"}
"""Keeps .NET from optimising methods of MSBuild that will not run for long enough to repay it."""

_FOUND_ABOVE = (
    *("Directory.Build.props", "Directory.Build.targets", "Directory.Build.rsp"),
    *("Directory.Packages.props", "global.json", "nuget.config", "NuGet.Config", "NuGet.config"),
)
"""The files that the SDK looks for in a project's folder and in those above it."""
_IMPORT = re.compile(r'Importing project "(.+?)" into project "(.+?)"')
_PACKAGE_NOT_FOUND = re.compile(r"\[NU1(10[0-3]|60[13])\]")


@dataclass(frozen=True)
class _Record:
    """What a good build read and made, and how to repeat the compile alone."""

    assembly: str
    references: list[str]
    sources: list[str]
    """The project's own, a change to which needs only the compiler."""
    arguments: list[str]
    claimed: list[str]
    digests: dict[str, str]


@contextlib.contextmanager
def build(
    project: Path, claimed: Sequence[Path], configuration: str, context: Context, pipe: str | None
) -> Iterator[Compiled]:
    """Build a project. No other build touches the output until the block ends."""
    tools = sdk.require(context.cache)
    key = _digest(
        json.dumps([str(project), configuration, str(tools.root), tools.version]).encode()
    )
    folder = context.cache / "projects" / key[:16]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder.with_suffix(".lock")):
        builder = _Builder(tools, project, claimed, configuration, context, folder)
        yield (context.draft and builder.repeat(pipe)) or builder.build()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _digests(paths: Iterable[str]) -> dict[str, str]:
    def of(path: str) -> str:
        if os.path.isdir(path):
            return _digest(repr(sorted(p.name for p in Path(path).glob("*.[cv][sb]"))).encode())
        return _digest(Path(path).read_bytes()) if os.path.isfile(path) else ""

    return {path: of(path) for path in paths}


def _is_newer(path: str, moment: float) -> bool:
    return os.path.isfile(path) and max(os.path.getmtime(path), os.path.getctime(path)) >= moment


def _escape(value: object) -> str:
    """A property's value, as MSBuild's command line needs it."""
    return re.sub(r"[%;,$@'\"?*]", lambda found: f"%{ord(found[0]):02X}", str(value))


@dataclass(frozen=True)
class _Builder:
    tools: sdk.Sdk
    project: Path
    claimed: Sequence[Path]
    configuration: str
    context: Context
    folder: Path

    def repeat(self, pipe: str | None) -> Compiled | None:
        """Run only the compiler, if only the text of the project's own sources has changed."""
        try:
            record = _Record(**json.loads((self.folder / "record.json").read_bytes()))
        except (OSError, ValueError, TypeError):
            return None
        now = _digests(record.digests)
        changed = {path for path in now if now[path] != record.digests[path]}
        same_files = record.claimed == [*map(str, self.claimed)] and all(
            map(now.get, record.sources)
        )
        if not record.arguments or not same_files or not changed <= {*record.sources}:
            return None
        compiled = roslyn.run(
            self.tools, record.arguments, self.folder, self.context, pipe, self.project.parent
        )
        return replace(
            compiled, references=[*map(Path, record.references)], inputs=[*map(Path, now)]
        )

    def build(self) -> Compiled:
        """Build from nothing, since MSBuild goes by times, and would miss some changes."""
        empty, started = self.folder / "no-packages", time.time()
        # Most projects need no feed, and asking one that cannot be reached is slow and fails.
        ok, diagnostics = self._run(RestoreSources=empty)
        if not ok and any(_PACKAGE_NOT_FOUND.search(each.message) for each in diagnostics):
            ok, diagnostics = self._run()
        reports = [_read_report(path) for path in sorted(self.folder.glob("reports/*.txt"))]
        inputs = self._inputs(reports)
        own = [r for r in reports if any(os.path.samefile(p, self.project) for p in r["project"])]
        if not ok or not own:
            if ok:
                message = f"{self.project.name} compiled nothing"
                diagnostics.append(Diagnostic("error", message, remedy="use an SDK-style project"))
            return Compiled(None, diagnostics, inputs=inputs)
        report = own[-1]
        known = {*map(str, inputs)}
        record = _Record(
            report["assembly"][0],
            [path for path in report["reference"] if not self._is_framework(Path(path))],
            [path for path in report["source"] if path in known],
            report["argument"],
            [*map(str, self.claimed)],
            # A file that was saved meanwhile may have been read first, so it counts as changed.
            _digests(sorted(known)) | {p: "?" for p in known if _is_newer(p, started)},
        )
        (self.folder / "record.json").write_text(json.dumps(asdict(record)))
        return Compiled(Path(record.assembly), diagnostics, [*map(Path, record.references)], inputs)

    def _run(self, **extra: object) -> tuple[bool, list[Diagnostic]]:
        shutil.rmtree(self.folder, ignore_errors=True)
        (self.folder / "no-packages").mkdir(parents=True)
        sources = [path for path in self.project.parent.rglob("*.cs") if path.is_file()]
        properties = {
            "Configuration": self.configuration,
            "ArtifactsPath": self.folder / "artifacts",
            "OutDir": f"{self.folder / 'out'}{os.sep}",
            "CustomAfterMicrosoftCommonTargets": sdk.DECLARATIONS / "Hosted.targets",
            "GpuBuildProject": self.project,
            "GpuBuildReports": self.folder / "reports",
            "GpuBuildNeedsCuSharp": "CuSharp" in roslyn.missing_declarations(sources, ()),
            "DebugType": "portable",
            **dict.fromkeys(("ProvideCommandLineArgs", "ErrorEndLocation"), "true"),
            **dict.fromkeys(("UseSharedCompilation", "UseAppHost", "NuGetAudit"), "false"),
            **dict.fromkeys(("GeneratePackageOnBuild", "RunAnalyzers"), "false"),
            **extra,
        }
        command = [
            *(self.tools.dotnet, "msbuild", str(self.project), "-restore", "-nologo", "-tl:off"),
            *("-nodeReuse:false", "-maxCpuCount:1", "-verbosity:quiet", "-clp:NoSummary"),
            "-warnAsMessage:NETSDK1187;NETSDK1188",  # About locales, of which it knows none here.
            f'-flp:LogFile="{self.folder / "build.log"}";Verbosity=detailed;Encoding=UTF-8',
            *(f"-p:{name}={_escape(value)}" for name, value in properties.items()),
        ]
        environment = self.tools.environment() | SHORT_LIVED | {"MSBUILDLOGIMPORTS": "1"}
        return roslyn.report(command, self.project.parent, environment, self.context)

    def _is_framework(self, path: Path) -> bool:
        return path.is_relative_to(self.tools.root / "packs")

    def _inputs(self, reports: Sequence[dict[str, list[str]]]) -> list[Path]:
        """The user's files that the build read or looked for, those of other projects included."""
        log = self.folder / "build.log"
        text = log.read_text(encoding="utf-8", errors="replace") if log.is_file() else ""
        named = {path for pair in _IMPORT.findall(text) for path in pair}
        named.update(
            p
            for r in reports
            for kind in ("project", "source", "reference", "file")
            for p in r[kind]
        )
        paths = {self.project, *(Path(os.path.normpath(path)) for path in named)}
        for project in [path for path in paths if path.suffix.lower().endswith("proj")]:
            above = [f for f in project.parents if f.is_relative_to(self.context.root)]
            paths.update(f / name for f in above or [project.parent] for name in _FOUND_ABOVE)
        # The host notices a new file among those that it offers. Elsewhere, its folder shows one.
        sources = (Path(path) for report in reports for path in report["source"])
        paths.update(
            p.parent for p in sources if p.suffix in (".cs", ".vb") and p not in self.claimed
        )
        foreign = (self.tools.root, self.context.cache, sdk.DECLARATIONS)
        return sorted(path for path in paths if not any(map(path.is_relative_to, foreign)))


def _read_report(path: Path) -> dict[str, list[str]]:
    """The `kind=value` lines that Hosted.targets wrote for one project."""
    report = defaultdict(list)
    for line in path.read_text(encoding="utf-8-sig").splitlines():
        kind, _, value = line.partition("=")
        report[kind].append(value)
    return report
