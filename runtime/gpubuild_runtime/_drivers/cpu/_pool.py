"""Spreads a launch over native threads, which never hold the GIL.

The backend's pool.ll is their code. The launching thread works too, in slices, between which Python
handles signals.
"""

from __future__ import annotations

import atexit
import ctypes
import os
import time
from ctypes import addressof, c_char_p, c_int64, c_void_p
from dataclasses import dataclass

from ._memory import ALIGNMENT, Buffer

# In microseconds: the work that pays for waking threads, and the time between looks at signals.
_WORTH_SHARING = 40
_SLICE = 10_000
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


_Work = ctypes.CFUNCTYPE(ctypes.c_int32, c_void_p, c_void_p, c_int64)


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
    is_long: bool = False
    """Whether the last such launch was worth sharing."""

    def __post_init__(self) -> None:
        self.work = _Work(("gpubuild_work", self.library))


class _Crew:
    """The worker threads. Python's own C API starts and blocks them, the same on every system."""

    def __init__(self, library: ctypes.CDLL, count: int) -> None:
        api = ctypes.pythonapi
        new_lock = ctypes.PYFUNCTYPE(c_void_p)(("PyThread_allocate_lock", api))
        acquire = ctypes.PYFUNCTYPE(ctypes.c_int, c_void_p, ctypes.c_int)(
            ("PyThread_acquire_lock", api)
        )
        start = ctypes.PYFUNCTYPE(ctypes.c_long, c_void_p, c_void_p)(
            ("PyThread_start_new_thread", api)
        )
        self._free_lock = ctypes.PYFUNCTYPE(None, c_void_p)(("PyThread_free_lock", api))
        # Offering keeps the GIL, since it returns at once.
        self._offer = ctypes.PYFUNCTYPE(None, c_void_p, c_void_p)(("gpubuild_offer", library))
        self._withdraw = ctypes.CFUNCTYPE(ctypes.c_int32, c_void_p, c_int64)(
            ("gpubuild_withdraw", library)
        )
        self._workers = (_Worker * count)()
        self._state = _State(
            acquire=ctypes.cast(acquire, c_void_p),
            release=ctypes.cast(api.PyThread_release_lock, c_void_p),
            workers=addressof(self._workers),
        )
        self._address = addressof(self._state)
        self._scratch: Buffer | None = None
        self._start = lambda worker: start(
            ctypes.cast(library.gpubuild_serve, c_void_p), addressof(worker)
        )
        for index, worker in enumerate(self._workers):
            worker.pool, worker.index, worker.lock = self._address, index, new_lock()
            acquire(worker.lock, 0)

    def start(self) -> None:
        """Start as many of the threads as the system allows."""
        for worker in self._workers:
            if self._start(worker) == -1:
                break
            self._state.count += 1
            self._state.alive += 1

    def offer(self, job: _Job, scratch_bytes: int) -> None:
        """Let the threads take part in a job."""
        size = scratch_bytes + -scratch_bytes % (2 * ALIGNMENT)
        if size and (self._scratch is None or self._scratch.size < size * len(self._workers)):
            self._scratch = Buffer(size * len(self._workers))
            for worker in self._workers:
                worker.cursor.scratch = self._scratch.address + worker.index * size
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
            self._free_lock(worker.lock)


class Pool:
    """Runs launches. One at a time has the worker threads, and any other runs on its own thread."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._spares: list[Buffer] = []
        self._forget_crew()
        atexit.register(self._dismiss_crew)
        if hasattr(os, "register_at_fork"):
            # Python warns of a fork with threads running, and the child would have none of them.
            os.register_at_fork(before=self._dismiss_crew, after_in_child=self._forget_crew)

    def _forget_crew(self) -> None:
        self._crew: _Crew | None = None
        self._owner: dict[None, _Job] = {}

    def _claim(self, job: _Job) -> bool:
        """Take the crew for a job, if it is free.

        Unlike a lock, this records its holder in the same step, so no interrupt can orphan it.
        """
        return self._owner.setdefault(None, job) is job

    def _dismiss_crew(self) -> None:
        if self._crew is not None and self._claim(_Job()):
            crew, self._crew = self._crew, None
            self._owner.clear()
            if crew is not None:
                crew.dismiss()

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
        work, addresses = plan.work, (addressof(job), addressof(cursor))
        began = time.perf_counter()
        if plan.is_long or not work(*addresses, _WORTH_SHARING):
            try:
                while not (self.threads > 1 and self._share(plan, job)):
                    if work(*addresses, _SLICE):
                        break
                else:
                    began, cursor.run = time.perf_counter(), 0
                    while not work(*addresses, _SLICE):
                        pass
                if cursor.run:
                    seconds = (time.perf_counter() - began) * plan.units / cursor.run
                    plan.is_long = seconds > _WORTH_SHARING / 1e6
                self._release(job)
            except BaseException:
                self._abandon(job)
                raise
        self.give_back(scratch)

    def _share(self, plan: Plan, job: _Job) -> bool:
        if not self._claim(job):
            return False
        if self._crew is None:
            self._crew = _Crew(plan.library, self.threads - 1)
            self._crew.start()
        self._crew.offer(job, plan.scratch_bytes)
        return True

    def _release(self, job: _Job) -> None:
        if self._owner.get(None) is job:
            if self._crew is not None:
                self._crew.withdraw()
            self._owner.clear()

    def _abandon(self, job: _Job) -> None:
        """Stop after the blocks that are under way, which still use the caller's arrays."""
        while True:
            try:
                job.stop = 1
                self._release(job)
                return
            except KeyboardInterrupt:
                continue
