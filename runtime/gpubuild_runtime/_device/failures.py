"""The failed checks of launches that nobody waited for.

Each device has one page of memory for them. A launch is given a record in it, which is the report
buffer of `_format/reports.py`; a failure fills that in, and sets the alarm, the page's last word.
Where the host can see the page, the test for a failure is one read of its own memory.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._errors import Error, KernelError, LaunchError
from .._format import reports
from .._format.datatypes import align
from .._format.manifest import Message
from ..driver import Processor

_WORDS = 1 << 18
_ALARM = _WORDS - 1
_RECORD_ALIGNMENT = 16
_WATCH_SECONDS = 0.05
_TRAPPED = (
    "The launch wrote memory that another library can read, so the GPU was stopped, and this "
    "process cannot use it again. With GPUBUILD_CHECKED=1 a launch waits, and only raises."
)


@dataclass(frozen=True)
class _Record:
    start: int
    kernel: str
    messages: Sequence[Message]
    traps: bool
    thread: int | None
    """The thread that launches with it, if there is only one."""


class Records(dict[int, int]):
    """For each thread, the address of the record that it launches one kernel with."""

    def __init__(self, failures: Failures, record: _Record) -> None:
        self._failures, self._like = failures, record
        self.shared = failures.address_of(record)
        """The record for command lists, which any thread may run."""

    def __missing__(self, thread: int) -> int:
        like = self._like
        own = self._failures.new_record(like.kernel, like.messages, like.traps, thread)
        self[thread] = self.shared if own is None else self._failures.address_of(own)
        return self[thread]


class Failures:
    """One device's page. A failure is raised in the thread that finds it, and in its own thread."""

    def __init__(self, processor: Processor) -> None:
        self._processor = processor
        self.defers = not (processor.uses_host_memory or processor.is_synchronous)
        """Whether a launch may return before it has ended."""
        self._reset()

    def _reset(self) -> None:
        self.alarm: Sequence[int] = (0,)
        """Its one item is not 0 if the host can see, without a wait, that a launch has failed."""
        self.owed: dict[int, list[tuple[threading.Thread, _Record, KernelError]]] = {}
        """For each thread, the failures of its launches that another thread has found."""
        self.unsettled: object = False
        """True if a launch that could fail without stopping the device may still be running."""
        self._lock = threading.RLock()
        self._records: list[_Record] = []
        self._end = self._address = self._stream = 0
        self._mapped: np.ndarray[Any, Any] | None = None
        self._is_watched = self._has_announced = False

    def records(self, kernel: str, messages: Sequence[Message], traps: bool) -> Records | None:
        """A kernel's records, or None if the page is full, and its launches have to wait."""
        record = self.new_record(kernel, messages, traps, None)
        return None if record is None else Records(self, record)

    def address_of(self, record: _Record) -> int:
        return self._address + 4 * record.start

    def new_record(
        self, kernel: str, messages: Sequence[Message], traps: bool, thread: int | None
    ) -> _Record | None:
        size = align(reports.prints_start(messages), _RECORD_ALIGNMENT)
        with self._lock:
            # Threads can share a record, so they leave half of the page for other kernels.
            if self._end + size > (_ALARM if thread is None else _ALARM // 2):
                return None
            if not self._records:
                self._open()
            record = _Record(self._end, kernel, messages, traps, thread)
            self._clear(record)
            self._records.append(record)
            self._end += size
            return record

    def _open(self) -> None:
        if mapped := self._processor.allocate_mapped(4 * _WORDS):
            self._address, self._mapped = mapped[0], mapped[1].view(np.uint32)
            self._mapped[_ALARM] = 0
            self.alarm = self._mapped[_ALARM:].data
        else:
            # A stream of its own, so that reading the page waits for nobody's work.
            self._stream = self._processor.create_stream()
            self._address = self._processor.allocate(4 * _WORDS)
            self._write(_ALARM, np.zeros(1, np.uint32))
        atexit.register(self._tell_at_exit)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)  # A child has no mapping of the page.

    def _read(self, start: int, count: int) -> np.ndarray[Any, Any]:
        if self._mapped is not None:
            return self._mapped[start : start + count].copy()
        words = np.empty(count, np.uint32)
        self._processor.download(words.view(np.uint8), self._address + 4 * start, self._stream)
        return words

    def _write(self, start: int, words: np.ndarray[Any, Any]) -> None:
        if self._mapped is not None:
            self._mapped[start : start + len(words)] = words
        else:
            self._processor.upload(self._address + 4 * start, words.view(np.uint8), self._stream)
            self._processor.synchronize(self._stream)

    def _clear(self, record: _Record) -> None:
        words = np.zeros(reports.prints_start(record.messages), np.uint32)
        words[reports.ALARM], words[reports.TRAPS] = _mark(record), record.traps
        self._write(record.start, words)

    def poll(self) -> None:
        """Raise a failure that is known without asking the device."""
        if self.alarm[0] or self.owed:
            self.check()

    def check(self) -> None:
        """Raise the failure, if there is one, of the work that has finished."""
        if not self._records:
            return
        with self._lock:
            mark = self.alarm[0] if self._mapped is not None else int(self._read(_ALARM, 1)[0])
            errors = self._collect(mark) if mark else []
            for thread, record, error in self.owed.pop(threading.get_ident(), ()):
                self._clear(record)
                if thread is threading.current_thread():  # Another may have had its number.
                    errors.insert(0, error)
        if errors:
            for later in errors[1:]:
                errors[0].add_note(f"Another launch has failed too: {later}")
            raise errors[0]

    def _collect(self, mark: int) -> list[KernelError]:
        """The errors of all the launches that have failed, starting with the first."""
        self._write(_ALARM, np.zeros(1, np.uint32))
        with contextlib.suppress(LaunchError):  # As it does after a trap.
            self._processor.synchronize(None)
        words, errors = self._read(0, self._end), list[KernelError]()
        known = {id(record) for owed in self.owed.values() for _, record, _ in owed}
        others = {t.ident: t for t in threading.enumerate() if t is not threading.current_thread()}
        for record in self._records:
            if not words[record.start] or id(record) in known:
                continue
            error = self._error(record, words)
            errors.insert(0 if _mark(record) == mark else len(errors), error)
            if record.thread is not None and (owner := others.get(record.thread)):
                # It stays as it is, since the later stages of that thread's plan may test it.
                owed = owner, record, self._error(record, words)
                self.owed.setdefault(record.thread, []).append(owed)
            else:
                self._clear(record)
        return errors

    def _error(self, record: _Record, words: np.ndarray[Any, Any]) -> KernelError:
        error = reports.failure(record.kernel, record.messages, words[record.start :])
        if record.traps:
            error.add_note(_TRAPPED)
            if not self._has_announced:
                self._has_announced = True
                _tell(error)
        return error

    def wait(self, stream: int | None) -> None:
        """Wait for a stream, or with None for the device, and raise any failure."""
        token = self.unsettled
        if stream is None and token:
            token = self.unsettled = object()  # A launch in another thread replaces it.
        try:
            self._processor.synchronize(stream)
        finally:
            self.check()
        if stream is None and self.unsettled is token:
            self.unsettled = False

    def settle(self) -> None:
        """Make sure that no launch so far can still fail, before others get to see its results."""
        if self.unsettled:
            self.wait(None)
        else:
            self.check()

    def watch(self) -> None:
        """Print the message when a launch traps, since the other library will not know it."""
        if not self._is_watched:
            self._is_watched = True
            threading.Thread(target=self._watch, name="gpubuild failures", daemon=True).start()

    def _watch(self) -> None:
        while not self._has_announced:
            time.sleep(_WATCH_SECONDS)
            if self.alarm[0]:
                with self._lock:
                    words = self._read(0, self._end)
                    for record in self._records:
                        if record.traps and words[record.start]:
                            self._error(record, words)

    def _tell_at_exit(self) -> None:
        try:
            if self.unsettled or self._is_watched:
                self.wait(None)
            self.check()
        except KernelError as error:
            if _TRAPPED not in getattr(error, "__notes__", ()):
                _tell(error)
        except Error:  # The device has failed in some other way, which its library has reported.
            pass


def _mark(record: _Record) -> int:
    return (record.start - _ALARM) % 2**32


def _tell(error: KernelError) -> None:
    lines = f"gpubuild.KernelError: {error}", *getattr(error, "__notes__", ())
    print(*lines, sep="\n", file=sys.stderr, flush=True)
