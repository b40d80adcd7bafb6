"""A project in a temporary folder, with its own cache, and plugins installed for one test."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from gpubuild._host.build import project as host
from gpubuild._host.cache import identity
from gpubuild._host.plugins import registry
from gpubuild_runtime._device import discovery


def pytest_ignore_collect(collection_path):
    """pytest would pass over a folder that is named `build`."""
    return False if collection_path == Path(__file__).with_name("build") else None


def forget_plugins():
    registry.installed.cache_clear()
    discovery._entry_points.cache_clear()
    identity._package.cache_clear()
    identity.installed_folders.cache_clear()


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a module as a plugin's distribution, for this process and those that it starts."""
    modules = []

    def install(module, source, distribution=None, version="1.0"):
        site = tmp_path / f"site-{module}"
        info = site / f"{module}-{version}.dist-info"
        info.mkdir(parents=True)
        name = distribution or module.replace("_", "-")
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        (info / "entry_points.txt").write_text(f"[gpubuild]\n{module} = {module}\n")
        (site / f"{module}.py").write_text(textwrap.dedent(source))
        monkeypatch.syspath_prepend(site)
        monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
        modules.append(module)
        forget_plugins()
        return site / f"{module}.py"

    yield install
    for module in modules:
        sys.modules.pop(module, None)
    forget_plugins()


class Project:
    def __init__(self, root, log):
        self.root = root
        self.log = log
        self.output = root / "src/pkg/_gpubuild"
        self.configure()
        self.write("src/pkg/__init__.py", "")

    def configure(self, settings="", backends=("listing",), rest=""):
        table = f"[tool.gpubuild]\nbackends = {json.dumps(backends)}\n{settings}\n"
        self.write("pyproject.toml", f'[project]\nname = "pkg"\nversion = "1"\n{table}{rest}\n')

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), "utf-8")
        return path

    def build(self, *arguments, **options):
        return host.build(self.root, *arguments, **options)

    def compiled(self):
        """Build, and give the kernels that were compiled anew."""
        result = self.build()
        assert result.ok, result.render()
        return list(result.compiled)

    def command(self, *arguments, **options):
        call = [sys.executable, "-P", "-m", "gpubuild", *map(str, arguments)]
        return subprocess.run(call, cwd=self.root, capture_output=True, text=True, **options)

    def calls(self, kind=""):
        """The toy plugins' calls since the last time that this was asked."""
        lines = self.log.read_text().splitlines()
        self.log.write_text("")
        return sorted(line for line in lines if line.startswith(kind) and line != "close")

    def manifest(self, folder=None):
        return json.loads(((folder or self.output) / "manifest.json").read_text())

    def code(self, backend="listing", folder=None):
        """The text of each kernel's first artifact."""
        folder = folder or self.output
        manifest = self.manifest(folder)
        try:
            return {
                kernel["name"]: (folder / files[0]["file"]).read_text()
                for kernel in manifest["kernels"]
                for stage in kernel["variants"][0]["stages"][:1]
                if (files := stage["code"].get(backend))
            }
        except FileNotFoundError:
            if self.manifest(folder) == manifest:
                raise
            return self.code(backend, folder)  # A watcher has published another build meanwhile.

    def published(self, folder=None):
        return {path.name: path.read_bytes() for path in (folder or self.output).iterdir()}


@pytest.fixture
def toy(install, tmp_path, monkeypatch):
    """The toy plugins, installed. Gives their source file."""
    (tmp_path / "calls").touch()
    monkeypatch.setenv("TOY_LOG", str(tmp_path / "calls"))
    return install("toy_plugin", Path(__file__).with_name("toy_plugin.py").read_text())


@pytest.fixture
def project(toy, tmp_path, monkeypatch):
    """The package `pkg` in a src layout. Its path, like TMPDIR's, has a space in it."""
    base = tmp_path / "my kernels"
    (base / "tmp").mkdir(parents=True)
    monkeypatch.setenv("TMPDIR", str(base / "tmp"))
    monkeypatch.setenv("GPUBUILD_CACHE", str(base / "cache"))
    for name in ("GPUBUILD_CHECKED", "GPUBUILD_JIT", "GPUBUILD_TRACEBACK"):
        monkeypatch.delenv(name, raising=False)
    made = Project(base / "project", tmp_path / "calls")
    monkeypatch.chdir(made.root)
    return made
