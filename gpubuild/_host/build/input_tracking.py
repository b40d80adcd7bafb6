"""Seeing what a project's modules read while they are imported.

A captured value can come from anywhere: a data file, a folder's names, an environment variable, a
module that may or may not be there. No frontend can know them all, so the host watches the worker.
Nothing here can be undone, which suits only a process that is about to end.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from ..cache.identity import installed_folders

_READS = frozenset({"open", "os.listdir", "os.scandir", "sqlite3.connect", "ctypes.dlopen"})
_UNREPEATABLE = frozenset({"subprocess.Popen", "os.system", "os.posix_spawn", "socket.connect"})


@dataclass
class InputTracker:
    """Notes the files and the variables that the project's own code reads."""

    import_roots: Sequence[str]
    tool_files: Collection[str]
    """The editable files of gpubuild and its plugins, whose reads are not the project's."""
    paths: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)
    is_repeatable: bool = True
    """False once it has run a program or used the network, whose answers may change."""
    is_active: bool = True
    _written: set[str] = field(default_factory=set)

    def start(self) -> None:
        roots = tuple(os.path.join(root, "") for root in self.import_roots)
        for name, module in list(sys.modules.items()):
            path = _file_of(module)
            if path.startswith(roots) and name != "__main__" and self._is_own(path):
                del sys.modules[name]
        self._modules_before = set(sys.modules)
        self._environment = dict(os.environ)
        sys.addaudithook(self._audit)
        sys.meta_path.insert(0, self)
        self._wrap(os, "stat", self._note_stat)
        self._wrap(type(os.environ), "__getitem__", self._note_variable)

    def stop(self) -> dict[str, str | None]:
        """Finish `paths`, and give the value that each variable that was read had at the start."""
        self.is_active = False
        for name, module in list(sys.modules.items()):
            if name not in self._modules_before and self._is_own(path := _file_of(module)):
                self.paths.add(os.path.abspath(path))
        # What it wrote itself would be a change in every build. But it may have read it first.
        self.is_repeatable &= self.paths.isdisjoint(self._written)
        self.paths -= self._written
        return {name: self._environment.get(name) for name in sorted(self.variables)}

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        """As an import finder that finds nothing: note where the module might have been."""
        frame: FrameType | None = sys._getframe(1)
        while frame and "importlib" in frame.f_code.co_filename:
            frame = frame.f_back
        is_asked = (
            frame and self._is_own(frame.f_code.co_filename) and self._is_asked_by_project(True)
        )
        tops = (os.path.join(root, name.partition(".")[0]) for root in self.import_roots)
        if self.is_active and (is_asked or any(os.access(top, os.F_OK) for top in tops)):
            for folder in self.import_roots if path is None else path:
                stem = os.path.join(folder, name.rpartition(".")[2])
                self._note_path(stem + ".py")
                self._note_path(os.path.join(stem, "__init__.py"))

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _READS:
            if self._is_asked_by_project():
                is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL)
                path = "." if arguments[0] is None and event.startswith("os.") else arguments[0]
                self._note_path(path, self._written if is_write else self.paths)
        elif event in _UNREPEATABLE and self._is_asked_by_project():
            self.is_repeatable = False

    def _note_stat(self, path: object = None, *_: object) -> None:
        if self._is_asked_by_project() and not os.access(f"{path}/", os.F_OK):  # Not of folders.
            self._note_path(path)

    def _note_variable(self, _: object, name: object) -> None:
        if isinstance(name, str) and self._is_asked_by_project():
            self.variables.add(name)

    def _note_path(self, path: object, noted: set[str] | None = None) -> None:
        if isinstance(path, str | bytes | os.PathLike):
            whole = os.path.abspath(os.fsdecode(path))
            if self._is_own(whole) and "__pycache__" not in whole:
                (self.paths if noted is None else noted).add(whole)

    def _wrap(self, owner: object, name: str, note: Callable[..., None]) -> None:
        original = getattr(owner, name)

        def noting(*arguments: object, **keywords: object) -> object:
            note(*arguments)
            return original(*arguments, **keywords)

        setattr(owner, name, noting)
        for supported in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
            if original in supported:
                supported.add(noting)

    def _is_own(self, path: str) -> bool:
        """Whether a file is the user's to edit: not Python's, not installed, and not a plugin's."""
        if not path or path.startswith((*installed_folders(), "<")) or path in self.tool_files:
            return False
        return path.startswith("/dev/shm/") or not path.startswith(("/proc/", "/sys/", "/dev/"))

    def _is_asked_by_project(self, through_import: bool = False) -> bool:
        """Whether the module whose top level is running is the project's."""
        frame: FrameType | None = sys._getframe(2) if self.is_active else None
        # The frames below the host's own were there before the fork.
        while frame and not frame.f_globals.get("__name__", "").startswith(
            "gpubuild._host.build.trans"
        ):
            path = frame.f_code.co_filename
            if path.startswith("<frozen importlib._bootstrap") and not through_import:
                return False
            if frame.f_code.co_name == "<module>" and not path.startswith("<string"):
                return self._is_own(path)
            frame = frame.f_back
        return False


def _file_of(module: object) -> str:
    # Not `getattr`: a lazy module would import more, and a stand-in might answer anything.
    try:
        path = object.__getattribute__(module, "__dict__").get("__file__")
    except AttributeError:
        return ""
    return path if isinstance(path, str) else ""
