"""Waiting until files may have changed.

Events make that quick, and polling makes it certain: the files are polled even while events come,
only less often, because a mount can be silent and a limit can be reached without a word.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver, ObservedWatch

from ..cache import digests

QUIET_SECONDS = 0.025
"""A save is several steps, and a checkout many. A pause of this length is taken for the end."""
PATIENCE_SECONDS = 0.5
"""The longest that a build waits for that pause."""
POLL_SECONDS = 0.1
BACKGROUND_POLL_SECONDS = 1.0

_WRITES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
]

_Status = tuple[int, int, int, int] | None


class Changes(events.FileSystemEventHandler):
    """Follows a set of files and folders."""

    def __init__(self, poll: bool, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._hint = threading.Event()
        self._observer: BaseObserver | None = None
        self._watches: dict[tuple[str, bool], ObservedWatch] = {}
        self._statuses: dict[str, _Status] = {}
        self._watched_files: Collection[str] = ()
        self._poll_cost = 0.0
        if not poll:
            self._observer = Observer()
            self._observer.start()

    def follow(
        self,
        files: Iterable[str],
        folders: Iterable[Path],
        trees: Iterable[Path],
        polled: Iterable[str],
    ) -> None:
        """Make `wait` end at any change from now on. Those in `polled` may take a second longer."""
        files, folders = list(files), list(folders)
        self._hint.clear()
        self._watched_files = frozenset(files)
        self._statuses = self._poll([*files, *map(str, folders), *polled])
        if self._observer is None:
            return
        real = sorted({os.path.realpath(tree) for tree in trees})
        outermost = [t for t in real if not any(t.startswith(f"{o}{os.sep}") for o in real)]
        covered = tuple(f"{tree}{os.sep}" for tree in outermost)
        links = (os.path.realpath(path) for path in files if os.path.islink(path))
        others = {*map(os.path.dirname, (*files, *links)), *map(str, folders)}
        flat = (f for f in map(os.path.realpath, others) if not f"{f}{os.sep}".startswith(covered))
        wanted = {(tree, True) for tree in outermost} | {(folder, False) for folder in flat}
        try:
            self._schedule(self._observer, {key for key in wanted if os.path.isdir(key[0])})
        except OSError as error:
            self._poll_instead(f"cannot watch for file events ({error.strerror or error})")

    def wait(self) -> None:
        """Return once something may have changed, and `settle` has returned."""
        while True:
            interval = BACKGROUND_POLL_SECONDS if self._observer else POLL_SECONDS
            if self._hint.wait(max(interval, 10 * self._poll_cost)):
                break
            now = self._poll(self._statuses)
            if changed := [path for path in now if now[path] != self._statuses[path]]:
                unannounced = [path for path in changed if path in self._watched_files]
                if self._observer and unannounced and not self._hint.wait(PATIENCE_SECONDS):
                    self._poll_instead(f"{unannounced[0]} changed, but no file event came")
                break
        self.settle()

    def settle(self) -> None:
        """Wait for a pause in the writing."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            if self._observer:
                self._hint.clear()
                if not self._hint.wait(QUIET_SECONDS) and not self._is_half_saved():
                    return
            else:
                before = self._poll(self._statuses)
                time.sleep(QUIET_SECONDS)
                if self._poll(self._statuses) == before and not self._is_half_saved():
                    return

    def close(self) -> None:
        observer, self._observer = self._observer, None
        if observer:
            observer.stop()
            observer.join()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        # A save by rename names its target only in `dest_path`.
        for path in map(os.fsdecode, filter(None, (event.src_path, event.dest_path))):
            if path in self._statuses or not any(map(digests.is_ignored, path.split(os.sep)[-2:])):
                self._hint.set()

    def _is_half_saved(self) -> bool:
        """Whether a file has just been emptied, which is how a save in place begins."""
        filled = (p for p in self._watched_files if (old := self._statuses[p]) and old[1])
        return any((new := status(path)) and not new[1] for path in filled)

    def _schedule(self, observer: BaseObserver, wanted: set[tuple[str, bool]]) -> None:
        # The watch of a folder ends when the folder is deleted, even if another takes its name.
        alive = {emitter.watch for emitter in observer.emitters if emitter.is_alive()}
        for key, watch in list(self._watches.items()):
            if key not in wanted or watch not in alive:
                with contextlib.suppress(KeyError):
                    observer.unschedule(self._watches.pop(key))
        for key in wanted - self._watches.keys():
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                path, recursive = key
                watch = observer.schedule(self, path, recursive=recursive, event_filter=_WRITES)
                self._watches[key] = watch

    def _poll_instead(self, reason: str) -> None:
        self.close()
        self._warn(f"{reason}; polling for changes instead")

    def _poll(self, paths: Iterable[str]) -> dict[str, _Status]:
        started = time.thread_time()
        statuses = {path: status(path) for path in paths}
        self._poll_cost = time.thread_time() - started
        return statuses


def status(path: str) -> _Status:
    """What changes when a file is written or replaced."""
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
