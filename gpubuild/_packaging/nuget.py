"""Making the GpuBuild package for .NET, whose sources are in gpubuild's repository alone."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from gpubuild._host.errors import ConfigError

from .scaffold import origin

_PROJECT = Path("runtime", "dotnet", "GpuBuild")


def fill(feed: Path) -> str:
    """Pack GpuBuild into a folder feed if this machine can, and give what to tell the user."""
    feed.mkdir(parents=True, exist_ok=True)
    project = _project()
    by_hand = f'dotnet pack "{project or _PROJECT}" -o "{os.path.abspath(feed)}"'
    if project is None:
        return f"The project needs the GpuBuild package. In a clone of gpubuild, run: {by_hand}"
    dotnet = shutil.which("dotnet") or shutil.which("dotnet", path=os.getenv("DOTNET_ROOT", ""))
    if dotnet is None:
        return f"The project needs a .NET SDK, 8 or later. Install one, and run: {by_hand}"
    with tempfile.TemporaryDirectory() as work:
        command = [dotnet, "pack", str(project), "-o", os.path.abspath(feed), "--nologo"]
        command += ["--artifacts-path", work, "--disable-build-servers"]
        # From the new project's folder, so that both are built by the SDK that a global.json picks.
        done = subprocess.run(
            command, cwd=feed, capture_output=True, text=True, errors="replace", check=False
        )
    if done.returncode:
        said = (done.stdout + done.stderr).strip()
        raise ConfigError(f"the project was written, but this failed: {by_hand}\n{said}")
    return f"Packed GpuBuild into {feed}"


def _project() -> Path | None:
    """In the clone that gpubuild runs from, or was installed from."""
    roots = [Path(__file__).parents[2]]
    with contextlib.suppress(ConfigError):
        if (url := urlsplit(origin())).scheme == "file":
            roots.append(Path(url2pathname(url.path)))
    return next((root / _PROJECT for root in roots if (root / _PROJECT).is_dir()), None)
