"""A setuptools command that builds kernels, and what the standard commands must do for it.

It is a command of its own since an editable install swallows the errors of a changed `build_py`.
"""

from __future__ import annotations

import contextlib
import functools
import glob
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from setuptools import Command
from setuptools.command.build import build
from setuptools.command.editable_wheel import editable_wheel
from setuptools.command.egg_info import egg_info
from setuptools.command.sdist import sdist
from setuptools.discovery import PackageFinder
from setuptools.errors import CompileError

from gpubuild._host.project.outputs import is_in_output, is_output, outputs_under

from . import building
from .fresh_wheel import FreshWheel

_COMMAND = "build_kernels"


def attach(distribution: Any) -> None:
    """Extend whichever command classes the project turns out to have."""
    # Not through `cmdclass`, which is yet to be read: pyproject.toml's would replace ours, and ours
    # would hide setup.cfg's.
    find_class = distribution.get_command_class

    def get_command_class(name: str) -> Any:
        if name == _COMMAND:
            return BuildKernels
        return _extended(name, find_class(name)) if name in _EXTENSIONS else find_class(name)

    distribution.get_command_class = get_command_class
    # Discovery would take an output folder for a package, and then look for no single modules.
    root = _root(distribution)
    beside_modules = [*root.glob("?*_gpubuild"), *root.glob("*/?*_gpubuild")]
    names = ["*._gpubuild", *(glob.escape(p.name) for p in beside_modules if is_output(p))]
    PackageFinder.ALWAYS_EXCLUDE = tuple({*PackageFinder.ALWAYS_EXCLUDE, *names})


@functools.cache
def _extended(name: str, base: type) -> type:
    extension = _EXTENSIONS[name]
    if issubclass(base, extension):
        return base
    return type(name, (extension,) if issubclass(extension, base) else (extension, base), {})


def _root(distribution: Any) -> Path:
    return Path(os.path.abspath(distribution.src_root or os.curdir))


def _packages(command: Any) -> building.Packages:
    folder_of = command.get_finalized_command("build_py").get_package_dir
    found = {name: Path(folder_of(name)) for name in command.distribution.packages or ()}
    for name in command.distribution.py_modules or ():
        package, _, module = name.rpartition(".")
        found[name] = Path(folder_of(package), f"{module}.py")
    places = {name: Path(os.path.abspath(path)) for name, path in found.items() if name}
    return {name: path for name, path in places.items() if not is_output(path)}


@contextlib.contextmanager
def _without_traceback() -> Iterator[None]:
    try:
        yield
    except building.BuildFailed as failure:
        raise CompileError(f"gpubuild: {failure}") from None


class BuildKernels(Command):  # type: ignore[misc]
    """The last step of `build`."""

    description = "compile the GPU kernels"
    command_name = _COMMAND
    user_options: ClassVar[list[tuple[str, str | None, str]]] = []

    def initialize_options(self) -> None:
        self.build_lib: Any = None
        self.editable_mode = False
        self.files: tuple[Path, ...] = ()
        self.platform = "any"

    def finalize_options(self) -> None:
        self.set_undefined_options("build_py", ("build_lib", "build_lib"))

    def run(self) -> None:
        root, packages = _root(self.distribution), _packages(self)
        with _without_traceback():
            if self.editable_mode:
                self.files = building.build_in_place(root, packages)
                return
            into = Path(os.path.abspath(self.build_lib))
            # Left by an earlier build, or copied from the project as package data.
            for stale in outputs_under(into):
                shutil.rmtree(stale)
            self.files, self.platform = building.build_for_wheel(root, packages, into)

    def get_outputs(self) -> list[str]:
        return [] if self.editable_mode else [str(path) for path in self.files]


class _Build(build):  # type: ignore[misc]
    def get_sub_commands(self) -> list[str]:
        return [*super().get_sub_commands(), _COMMAND]


class _Wheel(FreshWheel):
    def run(self) -> None:
        if self.skip_build:  # Only building them tells the platform.
            self.run_command(_COMMAND)
        super().run()

    @property
    def _platform(self) -> str:
        return str(self.distribution.get_command_obj(_COMMAND).platform)

    def get_tag(self) -> tuple[str, str, str]:
        python, abi, platform = super().get_tag()
        # The kernels' native code does not use Python's ABI. An extension module keeps its own tag.
        return python, abi, self._platform if platform == "any" else platform

    def write_wheelfile(self, wheelfile_base: str, *arguments: Any, **keywords: Any) -> None:
        super().write_wheelfile(wheelfile_base, *arguments, **keywords)
        if self._platform != "any":
            path = Path(wheelfile_base, "WHEEL")
            path.write_bytes(path.read_bytes().replace(b"Purelib: true", b"Purelib: false"))


class _EggInfo(egg_info):  # type: ignore[misc]
    def find_sources(self) -> None:
        super().find_sources()
        root = _root(self.distribution)
        self.filelist.files = [path for path in self.filelist.files if not is_in_output(root, path)]


class _Sdist(sdist):  # type: ignore[misc]
    # Not by `get_source_files`: setuptools asks for that three times in every install, and puts
    # what it lists into the wheel too.
    def make_distribution(self) -> None:
        with _without_traceback():
            inputs = building.source_files(_root(self.distribution), _packages(self))
        self.filelist.extend(inputs)
        self.filelist.sort()
        self.filelist.remove_duplicates()
        super().make_distribution()


class _Editable(editable_wheel):  # type: ignore[misc]
    def run(self) -> None:
        super().run()
        if str(self.mode).lower() == "strict":
            name = glob.escape(self.get_finalized_command("dist_info").name)
            for tree in Path(self.project_dir, "build").glob(f"__editable__.{name}-*"):
                self._link_outputs(tree)

    def _link_outputs(self, tree: Path) -> None:
        """Link whole folders, since setuptools links files, whose names change with each build."""
        places: dict[Path, list[str]] = {}
        for name, path in _packages(self).items():
            places.setdefault(path.parent, name.split(".")[:-1])
            places[path] = name.split(".")
        for folder in {path.parent for path in self.get_finalized_command(_COMMAND).files}:
            link = tree.joinpath(*places[folder.parent], folder.name)
            shutil.rmtree(link, ignore_errors=True)
            link.parent.mkdir(parents=True, exist_ok=True)
            try:
                link.unlink(missing_ok=True)
                link.symlink_to(folder, target_is_directory=True)
            except OSError as error:
                problem = f"a strict editable install needs symbolic links ({error})"
                raise CompileError(f"gpubuild: {problem}: leave out editable_mode") from None


_EXTENSIONS: dict[str, type] = {
    "bdist_wheel": _Wheel,
    "build": _Build,
    "editable_wheel": _Editable,
    "egg_info": _EggInfo,
    "sdist": _Sdist,
}
