"""Compiling C# by calling Roslyn directly, and reading what .NET's compilers report."""

from __future__ import annotations

import os
import re
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gpubuild import ir
from gpubuild.plugin import Context, Diagnostic, SourceError, read_source

from . import server
from .sdk import DECLARATIONS, Sdk

_ASSEMBLY = "gpubuild.kernels.dll"
_IMPLICIT_USINGS = ("", ".Collections.Generic", ".IO", ".Linq", ".Threading", ".Threading.Tasks")
_MESSAGE = re.compile(
    r"\s*(?:(?P<path>.+?)(?:\((?P<place>[\d,]+)\))?\s*:\s*)??(?:[a-z]+ )?"
    r"(?P<severity>error|warning) ?(?P<code>[A-Z]+\d+)?\s*:\s*(?P<text>.*?)"
    r"(?: \[[^\[\]]*proj[^\[\]]*\])?"
)
_SERVER_START_SECONDS = 3


@dataclass(frozen=True)
class Compiled:
    """The outcome of compiling sources."""

    assembly: Path | None
    """None if there were errors."""
    diagnostics: Sequence[Diagnostic] = ()
    references: Sequence[Path] = ()
    """The assemblies, other than the base library's, that it may need."""
    inputs: Sequence[Path] = ()


def missing_declarations(sources: Sequence[Path], libraries: Sequence[Path]) -> list[str]:
    """Which of GpuBuild's and CuSharp's declarations some sources use, and do not bring."""
    text = "\n".join(map(read_source, sources))
    names = [library.name for library in libraries]
    return [
        name
        for name, namespace in (("GpuBuild", "GpuBuild"), ("CuSharp", r"CuSharp\.Kernel"))
        if name in text
        and not re.search(rf"\bnamespace\s+{namespace}\s*[;{{]", text)
        and f"{name}.dll" not in names
        and f"{name}.Kernel.dll" not in names
    ]


def loose_arguments(
    sdk: Sdk, sources: Sequence[Path], libraries: Sequence[Path], configuration: str, folder: Path
) -> list[str]:
    """The compiler's arguments for files without a project, with the defaults of a new one."""
    usings = folder / "ImplicitUsings.cs"
    usings.write_text("".join(f"global using System{name};\n" for name in _IMPLICIT_USINGS))
    declarations = [
        DECLARATIONS / f"{name}.cs" for name in missing_declarations(sources, libraries)
    ]
    return [
        *("/nostdlib", "/target:library", "/unsafe", "/deterministic", "/debug:portable"),
        *(
            "/nullable:annotations",
            "/nowarn:436,649,1701,1702",
            f"/out:{_quoted(folder / _ASSEMBLY)}",
        ),
        f"/optimize{'+' if configuration == 'Release' else '-'}",
        f"/define:{configuration.upper()};TRACE;NET;GPUBUILD",
        *(f"/reference:{_quoted(path)}" for path in (*sdk.framework(), *libraries)),
        *map(_quoted, (usings, *declarations, *sources)),
    ]


def _quoted(path: Path) -> str:
    """A path for a response file, in which nothing can escape these characters."""
    if found := re.search(r'["|\x00-\x1f\x85\u2028\u2029]', str(path)):
        message = (
            f"the C# compiler cannot take the path {str(path)!r}, which has {found[0]!r} in it"
        )
        raise SourceError(message, remedy="Rename that file or folder.")
    return f'"{path}"'


def run(
    sdk: Sdk,
    arguments: Sequence[str],
    folder: Path,
    context: Context,
    pipe: str | None,
    cwd: Path | None = None,
) -> Compiled:
    """Run the compiler. The arguments are quoted for a response file, which goes in `folder`."""
    response = folder / "csc.rsp"
    lines = [*arguments, "/fullpaths", "/errorendlocation"]
    response.write_text("\n".join(line for line in lines if line != "/noconfig"), encoding="utf-8")
    shared = server_arguments(pipe)
    command = [*sdk.roslyn("csc"), *shared, "-noconfig", "-nologo", "-utf8output", f"@{response}"]
    ok, diagnostics = report(command, cwd or folder, sdk.environment(), context)
    output = next(line for line in arguments if line.startswith("/out:"))[5:].strip('"')
    return Compiled((cwd or folder) / output if ok else None, diagnostics)


def server_arguments(pipe: str | None) -> list[str]:
    """Those that use a server once it listens: a client that finds none starts its own."""
    if pipe is None:
        return []
    deadline = time.monotonic() + _SERVER_START_SECONDS
    while not (found := server.socket_path(pipe).exists()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return server.client_arguments(pipe) if found else []


def report(
    command: Sequence[str], cwd: Path, environment: dict[str, str], context: Context
) -> tuple[bool, list[Diagnostic]]:
    """Run a compiler or MSBuild, and give whether it succeeded and what it said."""
    done = subprocess.run(
        command,
        cwd=cwd,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
    )
    output = done.stdout.decode(errors="replace")
    matches = filter(None, map(_MESSAGE.fullmatch, output.splitlines()))
    diagnostics = list(dict.fromkeys(_diagnostic(match, cwd, context) for match in matches))
    if done.returncode and not any(each.severity == "error" for each in diagnostics):
        said = "\n".join(output.strip().splitlines()[:20])
        diagnostics.append(
            Diagnostic("error", f"dotnet ended with status {done.returncode}:\n{said}")
        )
    return done.returncode == 0, diagnostics


def _diagnostic(match: re.Match[str], cwd: Path, context: Context) -> Diagnostic:
    location = None
    if match["path"] and os.path.isfile(path := cwd / match["path"]):
        line, column, end_line, end, *_ = (
            *map(int, re.findall(r"\d+", match["place"] or "")),
            0,
            0,
            0,
            0,
        )
        location = ir.Location(context.relative(path), line, column, end if end_line == line else 0)
    text = f"{match['text']} [{match['code']}]" if match["code"] else match["text"]
    return Diagnostic("error" if match["severity"] == "error" else "warning", text, location)
