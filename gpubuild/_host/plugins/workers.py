"""Running plugins' work in other processes, so that a crash or a hang ends only that work."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

T = TypeVar("T")

# A fork starts warm, in a millisecond. macOS's system libraries do not survive one.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"
_MOST_JOBS = 200
"""A worker that has done so many is not kept, since compilers leak memory."""


@dataclass(frozen=True)
class Died:
    """The result of a job whose process ended, or was ended."""

    how: str
    output: str
    """What it printed, with its Python stack if there was time for that."""


@dataclass
class Pool:
    """Keeps workers from one `run` to the next, so that none has to start or end in a hurry."""

    warm: list[_Worker] = field(default_factory=list)
    fresh: list[_Worker] = field(default_factory=list)
    killed: list[_Worker] = field(default_factory=list)

    def rest(self) -> None:
        """Use a pause between runs."""
        with _signals_held():
            while self.killed:
                self.killed.pop().release()
            self.fresh = self.fresh or [_Worker(is_early=True)]

    def close(self) -> None:
        workers = [*self.warm, *self.fresh]
        for worker in workers:
            worker.kill()
        for worker in (*workers, *self.killed):
            worker.release()
        self.warm, self.fresh, self.killed = [], [], []


def run(
    jobs: Sequence[Callable[[], T]],
    timeout: float,
    reuse: bool,
    on_wait: Callable[[float], None],
    pool: Pool | None = None,
) -> Generator[tuple[int, T | Died], None, None]:
    """Give each job's number and result as it ends. Without `reuse`, each has a fresh process.

    `on_wait` is told, once a second or more, how long the oldest job has run, and may raise.
    Once the iterator and any pool are closed, no worker is left, nor any process in its group.
    """
    waiting = deque(enumerate(jobs))
    busy: dict[_Worker, int] = {}
    own = pool or Pool()
    kept = own.warm if reuse else own.fresh
    started, idle = [*kept], [worker for worker in kept if worker.process.is_alive()]
    kept.clear()
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    try:
        while waiting or busy:
            while waiting and len(busy) < min(cores, 30 if sys.platform == "win32" else cores):
                if not idle:
                    with _signals_held():
                        started.append(_Worker())
                    idle.append(started[-1])
                worker = idle.pop()
                busy[worker], job = waiting.popleft()
                worker.start(job, timeout)
            soonest = min(worker.deadline for worker in busy) - time.monotonic()
            on_wait(timeout - soonest)
            handles = [handle for w in busy for handle in (w.connection, w.process.sentinel)]
            wait(handles, min(max(soonest, 0), 1))
            for worker in [worker for worker in busy if worker.is_done()]:
                result = worker.result(timeout)
                if reuse and not isinstance(result, Died):
                    idle.append(worker)
                else:
                    started.remove(worker)
                    worker.kill()
                    own.killed.append(worker)
                    if len(own.killed) > cores:  # Each holds some open files.
                        own.killed.pop(0).release()
                yield busy.pop(worker), result
    finally:
        kept += (worker for worker in idle if worker.jobs < _MOST_JOBS)
        Pool([worker for worker in started if worker not in kept]).close()
        if pool is None:
            own.close()


@contextlib.contextmanager
def _signals_held() -> Iterator[None]:
    """Python would drop the exception of a Ctrl-C that met its hooks for a fork, or a finaliser."""
    held: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    handled = [each for each in signal.valid_signals() if callable(signal.getsignal(each))]
    usual = {each: signal.signal(each, lambda n, _: held.append(n)) for each in handled if is_main}
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
        for arrived in held:
            signal.raise_signal(arrived)


class _Worker:
    def __init__(self, is_early: bool = False) -> None:
        context: Any = multiprocessing.get_context(START_METHOD)
        self.connection, theirs = context.Pipe()
        descriptor, self.log_path = tempfile.mkstemp(prefix="gpubuild-", suffix=".log")
        self.log = open(descriptor, "rb", buffering=0)  # noqa: SIM115
        self.deadline, self.jobs = 0.0, 0
        arguments = theirs, self.log_path, is_early
        self.process = context.Process(target=_serve, args=arguments, daemon=True)
        with warnings.catch_warnings():
            # The other threads are the file watcher's, whose locks no worker takes.
            warnings.simplefilter("ignore", DeprecationWarning)
            self.process.start()
        theirs.close()

    def start(self, job: Callable[[], object], timeout: float) -> None:
        self.deadline, self.jobs = time.monotonic() + timeout, self.jobs + 1
        with contextlib.suppress(OSError):  # If it has died, `result` says how.
            self.connection.send(job)

    def is_done(self) -> bool:
        overdue = time.monotonic() > self.deadline
        return bool(self.connection.poll() or not self.process.is_alive() or overdue)

    def result(self, timeout: float) -> Any:
        if self.connection.poll():
            try:
                result = self.connection.recv()
            except (EOFError, OSError):
                self.process.join(5)
            else:
                if printed := self.printed():
                    print(printed, file=sys.stderr)
                return result
        if (code := self.process.exitcode) is None:
            self.process.terminate()
            self.process.join(1)
            return Died(f"did not finish in {timeout:g} s", self.printed())
        if code < 0:
            return Died(f"crashed ({signal.strsignal(-code) or -code})", self.printed())
        return Died(f"ended its process with status {code}", self.printed())

    def printed(self) -> str:
        return self.log.readall().decode(errors="replace").rstrip()

    def kill(self) -> None:
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()

    def release(self) -> None:
        self.process.join()
        self.process.close()
        self.connection.close()
        self.log.close()
        with contextlib.suppress(OSError):
            os.unlink(self.log_path)


def _serve(connection: Connection[Any, Any], log_path: str, is_early: bool) -> None:
    """A worker's life. What it prints goes to a file, so that `--json` stays clean."""
    multiprocessing.current_process().daemon = False  # Or a plugin could start no workers itself.
    log = os.open(log_path, os.O_WRONLY | os.O_APPEND)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(log, 1)
    os.dup2(log, 2)
    stream = open(log, "w", 1, "utf-8", "backslashreplace")  # noqa: SIM115
    sys.stdout = sys.stderr = stream
    # A library in the parent, such as an OpenCL driver, may have taken over the fatal signals.
    faulthandler.disable()
    for fatal in (signal.SIGABRT, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV):
        signal.signal(fatal, signal.SIG_DFL)
    faulthandler.enable(2, all_threads=False)
    if sys.platform != "win32":
        # In a group of its own it gets no Ctrl-C, and can be ended with all that it started.
        os.setpgid(0, 0)
        os.unlink(log_path)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        faulthandler.register(signal.SIGTERM, 2, all_threads=False, chain=True)
    gc.set_threshold(50_000)  # IR is many small objects, with few cycles.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if is_early:
        _copy_inherited_pages()
    while True:
        try:
            job = connection.recv()
        except EOFError:
            os._exit(0)
        result = job()
        with contextlib.suppress(ValueError):
            stream.flush()
        connection.send(result)


def _copy_inherited_pages() -> None:
    """Touch every object, so that a job does not have to take the fork's copy-on-write faults."""
    gc.unfreeze()
    gc.get_referents(*gc.get_objects())
    gc.freeze()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        if sys.platform != "win32":
            os.killpg(0, signal.SIGKILL)
        os._exit(1)
