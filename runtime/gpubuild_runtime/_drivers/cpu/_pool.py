"""Spreads a launch over native threads, which never hold the GIL.

The backend's pool.ll is their code. The launching thread works too, in slices, between which Python
handles signals.
"""

from __future__ import annotations

import atexit
import ctypes
import os
import time
from ctypes import CFUNCTYPE, PYFUNCTYPE, addressof, c_char_p, c_int32, c_int64, c_void_p
from dataclasses import dataclass

from ._memory import ALIGNMENT, Buffer

# In microseconds: the work that pays for starting the threads, and for waking them.
_WORTH_HIRING = 2000
_WORTH_SHARING = 40
# The time between looks at signals, and that for which to spin while the last blocks finish.
_SLICE = 25_000
_SPIN = 300
_LARGEST_SPARE = 16 << 20


class _Job(ctypes.Structure):
    _fields_ = (
        ("entry", c_void_p),
        *((name, c_char_p) for name in ("shape", "arguments")),
        *((name, c_int64) for name in ("units", "chunk", "step", "stop")),
        ("rest", c_int64 * 17),
    )


class _Cursor(ctypes.Structure):
    _fields_ = (("scratch", c_void_p), *((name, c_int64) for name in ("next", "end", "run")))


class _Worker(ctypes.Structure):
    _fields_ = (
        ("pool", c_void_p),
        ("index", c_int64),
        ("lock", c_void_p),
        ("asleep", c_int64),
        ("cursor", _Cursor),
    )


class _State(ctypes.Structure):
    _fields_ = (
        ("job", c_void_p),
        *((name, c_int64) for name in ("generation", "count")),
        *((name, c_void_p) for name in ("acquire", "release", "workers")),
        *((name, c_int64) for name in ("closing", "alive", "inside")),
    )


_Work = CFUNCTYPE(c_int32, c_void_p, c_void_p, c_int64)
_Withdraw = CFUNCTYPE(c_int32, c_void_p, c_int64)
# These return at once, so they keep the GIL.
_Hire = PYFUNCTYPE(None, c_void_p, c_void_p, c_int64)
_Offer = PYFUNCTYPE(None, c_void_p, c_void_p)
_NewLock = PYFUNCTYPE(c_void_p)
_UseLock = PYFUNCTYPE(None, c_void_p, c_int32)
_FreeLock = PYFUNCTYPE(None, c_void_p)


@dataclass
class Plan:
    """How a kernel is launched in one shape."""

    library: ctypes.CDLL
    entry: int
    shape: bytes
    units: int
    chunk: int
    """How many units a thread claims at once."""
    step: int
    """How many it runs before it looks whether to stop."""
    scratch_bytes: int
    is_long: bool | None = None
    """Whether the last such launch was worth sharing."""

    def __post_init__(self) -> None:
        self.work = _Work(("gpubuild_work", self.library))


class _Crew:
    """The worker threads. Python's own C API starts and blocks them, the same on every system."""

    def __init__(self, library: ctypes.CDLL, count: int) -> None:
        self._library, api = library, ctypes.pythonapi
        self._offer = _Offer(("gpubuild_offer", library))
        self._withdraw = _Withdraw(("gpubuild_withdraw", library))
        self._workers = (_Worker * count)()
        self._state = _State(
            acquire=ctypes.cast(api.PyThread_acquire_lock, c_void_p),
            release=ctypes.cast(api.PyThread_release_lock, c_void_p),
            workers=addressof(self._workers),
        )
        self._address = addressof(self._state)
        self._scratch: Buffer | None = None
        for index, worker in enumerate(self._workers):
            worker.pool, worker.index = self._address, index
            worker.lock = _NewLock(("PyThread_allocate_lock", api))()
            _UseLock(("PyThread_acquire_lock", api))(worker.lock, 0)

    def offer(self, job: _Job, scratch_bytes: int) -> None:
        """Let the threads take part in a job."""
        count = len(self._workers)
        if not self._state.count:
            start = ctypes.cast(ctypes.pythonapi.PyThread_start_new_thread, c_void_p)
            _Hire(("gpubuild_hire", self._library))(self._address, start, count)
        size = scratch_bytes + -scratch_bytes % (2 * ALIGNMENT)
        if size and (self._scratch is None or self._scratch.size < size * count):
            self._scratch, scratch = None, Buffer(size * count)
            for worker in self._workers:
                worker.cursor.scratch = scratch.address + worker.index * size
            self._scratch = scratch
        self._offer(self._address, addressof(job))

    def withdraw(self) -> None:
        """Wait until no thread is in the job. An exception may cut that short."""
        if not self._withdraw(self._address, _SPIN):
            began = time.perf_counter()
            while not self._withdraw(self._address, 1):
                time.sleep(min((time.perf_counter() - began) / 64, _SLICE / 1e6))
        if self._scratch is not None and self._scratch.size > _LARGEST_SPARE * len(self._workers):
            self._scratch = None

    def dismiss(self) -> None:
        """End the threads."""
        self._state.closing = self._state.generation + 1
        self._offer(self._address, None)
        while self._state.alive:
            time.sleep(1e-4)
        for worker in self._workers:
            _FreeLock(("PyThread_free_lock", ctypes.pythonapi))(worker.lock)


class Pool:
    """Runs launches. One at a time has the worker threads, and any other runs on its own thread."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._spares: list[Buffer] = []
        self._leaving: list[_Crew] = []
        self._forget_crew()
        atexit.register(self._dismiss_crew)
        if hasattr(os, "register_at_fork"):
            # Python warns of a fork with threads running, and the child would have none of them.
            os.register_at_fork(before=self._dismiss_crew, after_in_child=self._forget_crew)

    def _forget_crew(self) -> None:
        self._crew: _Crew | None = None
        self._owner: dict[None, _Job] = {}
        self._patience = _WORTH_HIRING

    def _claim(self, job: _Job) -> bool:
        """Take the crew for a job, if it is free.

        Unlike a lock, this records its holder in the same step, so no interrupt can orphan it.
        """
        return self._owner.setdefault(None, job) is job

    def _dismiss_crew(self) -> None:
        if not self._claim(_Job()):
            return
        crew, self._crew = self._crew, None
        self._owner.clear()
        if crew is not None:
            self._leaving.append(crew)  # If the wait is interrupted, its memory must stay.
            crew.dismiss()
            self._leaving.remove(crew)

    def borrow(self, size: int) -> Buffer:
        """Scratch memory for the calling thread."""
        try:
            spare = self._spares.pop()
        except IndexError:
            return Buffer(size)
        return spare if spare.size >= size else Buffer(size)

    def give_back(self, scratch: Buffer) -> None:
        """Keep scratch memory for the next launch."""
        if scratch.size <= _LARGEST_SPARE:
            self._spares.append(scratch)

    def run(self, plan: Plan, arguments: bytes) -> None:
        """Run a launch to its end, or until a signal's handler raises an exception."""
        job = _Job(plan.entry, plan.shape, arguments, plan.units, plan.chunk, plan.step)
        scratch = self.borrow(plan.scratch_bytes)
        cursor = _Cursor(scratch.address)
        if plan.is_long or not self._finishes_alone(plan, job, cursor):
            try:
                self._run_together(plan, job, cursor)
                self._release(job)
            except BaseException:
                # The blocks under way use the caller's arrays, so wait whatever else is raised.
                while True:
                    try:
                        job.stop = 1
                        self._release(job)
                        break
                    except BaseException:
                        continue
                raise
        self.give_back(scratch)

    def _finishes_alone(self, plan: Plan, job: _Job, cursor: _Cursor) -> bool:
        """Run for as long as it would take to get help."""
        began = time.perf_counter()
        finished = plan.work(addressof(job), addressof(cursor), self._patience)
        if (microseconds := int((time.perf_counter() - began) * 1e6)) > _WORTH_SHARING:
            self._patience = max(self._patience - microseconds, _WORTH_SHARING)
            plan.is_long = self._patience == _WORTH_SHARING
        return bool(finished)

    def _run_together(self, plan: Plan, job: _Job, cursor: _Cursor) -> None:
        work, addresses = plan.work, (addressof(job), addressof(cursor))
        while self.threads == 1 or not self._claim(job):
            if work(*addresses, _SLICE):
                return
        if self._crew is None:
            self._crew, self._patience = _Crew(plan.library, self.threads - 1), _WORTH_SHARING
        self._crew.offer(job, plan.scratch_bytes)
        began, cursor.run = time.perf_counter(), 0
        while not work(*addresses, _SLICE):
            pass
        if cursor.run:
            seconds = (time.perf_counter() - began) * plan.units / cursor.run
            plan.is_long = seconds > _WORTH_SHARING / 1e6

    def _release(self, job: _Job) -> None:
        if self._owner.get(None) is job:
            if self._crew is not None:
                self._crew.withdraw()
            self._owner.clear()
