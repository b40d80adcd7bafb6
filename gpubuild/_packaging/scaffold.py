"""The files of a new project, for `gpubuild init`."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import keyword
import os
import re
import sys
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname
from xml.sax.saxutils import quoteattr

from gpubuild._host.errors import ConfigError

# Where each file goes, and the template that it comes from. MSBuild cannot find a Python package,
# so a C# project gets its own copy of two of the C# frontend's files.
_COMMON = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    ".gitignore": "gitignore",
    "tests/test_@PACKAGE@.py": "test.py",
}
_PYTHON = {
    "src/@PACKAGE@/__init__.py": "python_init.py",
    "src/@PACKAGE@/kernels.py": "kernels.py",
}
_CSHARP = {
    "src/@PACKAGE@/__init__.py": "csharp_init.py",
    "src/@PACKAGE@/Kernels.cs": "Kernels.cs",
    "src/@PACKAGE@/Kernels.csproj": "Kernels.csproj",
    "src/@PACKAGE@/GpuBuild.cs": "gpubuild_msil/csharp/GpuBuild.cs",
    "src/@PACKAGE@/GpuBuild.targets": "gpubuild_msil/csharp/GpuBuild.targets",
}
_PLUGIN = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "src/@PACKAGE@/__init__.py": "init.py",
    "tests/test_@PACKAGE@.py": "test.py",
}
_BACKEND = {f"src/@PACKAGE@/{name}": name for name in ("backend.py", "driver.py", "interpreter.py")}
_DOTNET = {
    "@NAME@.csproj": "dotnet/project.csproj",
    ".gitignore": "dotnet/gitignore",
    **{n: f"dotnet/{n}" for n in ("Program.cs", "Filters.cs", "nuget.config", "README.md")},
}
OWN_FEED = "feed"
"""The folder of a new .NET project that holds the GpuBuild package, unless another is given."""
# A new repository often has these already, and the project does not depend on what they say.
_OPTIONAL = ("README.md", ".gitignore")

_BUILT_IN = ("cpu", "msil", "nvvm", "opencl", "python", "wgpu", "wgsl")
_TAKEN = frozenset(
    {"cuda", "llvmlite", "ml_dtypes", "numpy", "pip", "pluggy", "pytest", "setuptools", "tests"}
)


def create(directory: Path, csharp: bool = False) -> list[Path]:
    """Write a project that is named after its folder, and give its files. None is overwritten."""
    templates = _COMMON | (_CSHARP if csharp else _PYTHON)
    return _write_project(directory, templates, "csharp" if csharp else "build")


def create_plugin(directory: Path, kind: str) -> list[Path]:
    """As `create`, for a distribution that adds a "frontend" or a "backend"."""
    if (name := _package_name(Path(os.path.abspath(directory)).name)) in _BUILT_IN:
        raise ConfigError(
            f"the plugin is named after its folder, and {name!r} is one of gpubuild's"
        )
    files = _PLUGIN | (_BACKEND if kind == "backend" else {})
    templates = {path: f"{kind}/{template}" for path, template in files.items()}
    return _write_project(directory, templates | {".gitignore": "gitignore"}, "build")


def create_dotnet(directory: Path, feed: Path | None) -> list[Path]:
    """As `create`, for a .NET console program that takes the GpuBuild package from a folder."""
    name = Path(os.path.abspath(directory)).name
    if not re.fullmatch(r"\w[\w.-]*", name) or name.lower() == "gpubuild":
        raise ConfigError(
            f"the project is named after its folder, and {name!r} must hold only letters, digits, "
            "'.', '-' and '_', and differ from the package's name, GpuBuild"
        )
    if feed and not feed.is_dir():
        raise ConfigError(f"the feed {feed} is not a folder")
    for project in directory.glob("*.??proj"):
        raise ConfigError(f"{project} exists already: give it a PackageReference to GpuBuild")
    fields = {
        "@NAME@": name,
        "@VERSION@": metadata.version("gpubuild"),
        "@FEED@": quoteattr(os.path.abspath(feed) if feed else OWN_FEED),
    }
    return _write_templates(directory, _DOTNET, fields)


def _write_project(directory: Path, templates: Mapping[str, str], extra: str) -> list[Path]:
    package = _package_name(Path(os.path.abspath(directory)).name)
    fields = {
        "@NAME@": package.replace("_", "-"),
        "@PACKAGE@": package,
        "@EXTRA@": extra,
        "@URL@": origin(),
    }
    return _write_templates(directory, templates, fields)


def _write_templates(
    directory: Path, templates: Mapping[str, str], fields: Mapping[str, str]
) -> list[Path]:
    files = {}
    for name, template in templates.items():
        path = directory / _filled(name, fields)
        if not os.path.lexists(path):
            files[path] = _filled(_template(template), fields)
        elif name not in _OPTIONAL:
            raise ConfigError(f"{path} exists already, so nothing was written")
    _write_all(files)
    return list(files)


def _package_name(folder: str) -> str:
    package = re.sub(r"[-_. ]+", "_", folder).strip("_").lower()
    if not re.fullmatch(r"[a-z][a-z0-9_]*", package):
        problem = "must start with a letter, and hold only ASCII letters, digits, '-' and '_'"
    elif keyword.iskeyword(package):
        problem = "is a Python keyword"
    elif package in sys.stdlib_module_names | _TAKEN or package in ("gpubuild", "gpubuild_runtime"):
        problem = "would hide another module of that name"
    else:
        return package
    raise ConfigError(f"the project is named after its folder, and {folder!r} {problem}")


def origin() -> str:
    """The URL that gpubuild was installed from. On PyPI, the bare name is not this project."""
    if given := os.environ.get("GPUBUILD_FROM"):
        url = given if "://" in given else Path(os.path.abspath(given)).as_uri()
        if not _may_exist(url):
            raise ConfigError(f"GPUBUILD_FROM is {given!r}, which does not exist")
        return url
    for distribution in metadata.distributions(name="gpubuild"):
        record = json.loads(distribution.read_text("direct_url.json") or "{}")
        if (url := record.get("url")) and _may_exist(url):
            if vcs := record.get("vcs_info"):
                url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
            inner = record.get("subdirectory")
            return f"{url}#subdirectory={inner}" if inner else str(url)
    raise ConfigError(
        "the new project must say where gpubuild comes from, and this install does not know, or "
        "that place is gone: set GPUBUILD_FROM to the path or git URL of gpubuild, or of its wheel"
    )


def _may_exist(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme != "file" or os.path.exists(url2pathname(parts.path))


def _template(name: str) -> str:
    package, _, inner = name.partition("/")
    # Found, not imported: `init` works without the compilers.
    if (
        package.startswith("gpubuild_")
        and (spec := importlib.util.find_spec(package))
        and spec.origin
    ):
        return Path(spec.origin).parent.joinpath(inner).read_text("utf-8")
    return Path(__file__).with_name("templates").joinpath(f"{name}.template").read_text("utf-8")


def _filled(template: str, fields: Mapping[str, str]) -> str:
    return re.sub("|".join(fields), lambda found: fields[found[0]], template)


def _write_all(files: Mapping[Path, str]) -> None:
    """Write every file or none, so that the command can simply be run again."""
    written = []
    try:
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8", newline="\n") as file:
                written.append(path)
                file.write(text)
    except OSError as error:
        for path in written:
            with contextlib.suppress(OSError):
                path.unlink()
        raise ConfigError(f"cannot write {error.filename}: {error.strerror}") from None
