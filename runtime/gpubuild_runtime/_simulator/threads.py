"""Runs a block's threads one at a time, and brings them together at barriers and warp operations.

A simulated thread runs on the caller's stack until it must wait. Only then is a system thread
started for the next, so a kernel that never waits is an ordinary call to a debugger.
"""

from __future__ import annotations

import itertools
import math
import sys
import threading
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, TypeAlias

import numpy as np

from .._language.names import WARP_SIZE
from ..driver import Dim3

Place: TypeAlias = tuple[str, int]
"""A file and a line."""
Collective: TypeAlias = Callable[[Mapping[int, Any]], Mapping[int, Any]]
"""From what each thread brings to what it gets, by its number in the warp or the block."""


class Fault(Exception):
    """What the launch reports as a `KernelError`. By default it is the running thread's."""

    def __init__(
        self, message: str, place: Place | None = None, thread: Thread | None = None
    ) -> None:
        super().__init__(message)
        self.place, self.thread = place or here(), thread or current()


class _Abandoned(BaseException):
    """Unwinds a thread after another has failed."""


@dataclass(frozen=True)
class Grid:
    """What all the threads of a launch share."""

    name: str
    blocks: Dim3
    block: Dim3
    manner: str
    """How it was launched: "brackets", "over" with a block that was chosen for it, or "call"."""
    shared_bytes: int
    checked: bool
    is_wide: bool
    """Whether `int` has 64 bits."""
    types: Mapping[Any, Any]
    """What each of a generic kernel's type variables stands for."""
    recursion_depth: int


@dataclass(eq=False, slots=True)
class Thread:
    block: Block
    number: int
    index: Dim3
    path: list[int] = field(default_factory=list)
    """For each call and loop that it is in, the site and the iteration. Smaller is earlier."""
    depths: Counter[object] = field(default_factory=Counter)
    """How many calls of each function's code it is in."""
    clock: int = 0
    """The fences that it has passed."""
    acquired: Mapping[object, int] = field(default_factory=dict)
    """A vector clock: how far it knows other threads and blocks to have got, through atomics."""
    released: Mapping[object, int] = field(default_factory=dict)
    """What its atomics tell others, as of its last fence."""
    types: Mapping[Any, Any] = field(init=False)
    """What each type variable stands for in the call that it is in."""

    def __post_init__(self) -> None:
        self.types = self.block.grid.types

    def __str__(self) -> str:
        return f"thread {self.index} of block {self.block.index}"


@dataclass(slots=True)
class _Waiter:
    thread: Thread
    place: Place
    is_barrier: bool
    collective: Collective
    value: Any
    turn: threading.Lock = field(default_factory=threading.Lock)


_running = threading.local()


def current() -> Thread:
    """The simulated thread that is running."""
    thread: Thread = _running.thread
    return thread


def on_new_stack(function: Callable[[], Any]) -> Any:
    """Run a part of this simulated thread on another system thread, since Python limits each."""
    thread, tracer = current(), None if threading.gettrace() else sys.gettrace()
    outcome: Future[Any] = Future()

    def run() -> None:
        if tracer:
            sys.settrace(tracer)
        _running.thread = thread
        try:
            with np.errstate(all="ignore"):
                outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result()


def is_own(frame: FrameType) -> bool:
    """Whether a frame is the simulator's."""
    return frame.f_globals.get("__package__") == __package__


def here() -> Place:
    """The line of the kernel, or of its helper, that is running."""
    frame = sys._getframe(1)
    while is_own(frame) and frame.f_back:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def fail(message: str, place: Place | None = None) -> None:
    """A check has failed. In a kernel without checks this returns."""
    if current().block.grid.checked:
        raise Fault(message, place)


def positions(extents: Dim3) -> list[Dim3]:
    """Every index of a block or a grid, with x running fastest."""
    return [(x, y, z) for z, y, x in itertools.product(*map(range, reversed(extents)))]


def latest(*clocks: Mapping[object, int]) -> Mapping[object, int]:
    """The join of vector clocks."""
    first, *others = {id(clock): clock for clock in clocks if clock}.values() or [{}]
    joined = dict(first) if others else first
    for key, time in itertools.chain(*(clock.items() for clock in others)):
        joined[key] = max(time, joined.get(key, time))  # type: ignore[index]
    return joined


class Block:
    """One block. Exactly one of its system threads runs at any time."""

    def __init__(self, grid: Grid, index: Dim3, body: Callable[[], object]) -> None:
        self.grid, self.index, self._body = grid, index, body
        self.barriers = 0
        """How many it has passed."""
        self.shared: dict[object, Any] = {}
        self.suspicion: Fault | None = None
        """A read of unset memory. If it turns out to be a race, that says more."""
        self.error: BaseException | None = None
        self.failed: Thread | None = None
        self._unstarted = deque(Thread(self, *each) for each in enumerate(positions(grid.block)))
        self._waiting: list[_Waiter] = []
        self._ready: deque[_Waiter] = deque()
        self._finished = threading.Event()
        # A debugger follows only its own thread. Coverage tools see to new ones themselves.
        self._tracer = None if threading.gettrace() else sys.gettrace()

    def run(self) -> None:
        """Run every thread to its end, or until `error` is set."""
        self._work()
        try:
            self._finished.wait()
        except BaseException as interruption:
            self.error = interruption
            raise
        self.error = self.error or self.suspicion
        self.shared = {}

    def abandon_if_failed(self) -> None:
        if self.error:
            raise _Abandoned

    def meet(self, is_barrier: bool, collective: Collective, value: Any) -> Any:
        """Wait for the rest of the block or the warp, and give this thread's result."""
        waiter = _Waiter(current(), here(), is_barrier, collective, value)
        waiter.turn.acquire()
        self._waiting.append(waiter)
        self._hand_over()
        try:
            waiter.turn.acquire()
        except KeyboardInterrupt as interruption:
            self.error = interruption
            waiter.turn.acquire()
        self.abandon_if_failed()
        return waiter.value

    def _work(self, tracer: Any = None) -> None:
        if tracer:
            sys.settrace(tracer)
        outer = vars(_running).get("thread")  # One that a debugger has stopped may launch.
        with np.errstate(all="ignore"):
            while self._unstarted and not self.error:
                thread = _running.thread = self._unstarted.popleft()
                try:
                    self._body()
                except BaseException as error:
                    if self.error is None:
                        self.error, self.failed = error, thread
            self._hand_over()
        _running.thread = outer

    def _hand_over(self) -> None:
        if self._unstarted and not self.error:
            threading.Thread(target=self._work, args=[self._tracer], daemon=True).start()
            return
        if not self._ready and self._waiting:
            try:
                if not self.error:
                    self._release_warps() or self._release_barrier()
            except Exception as error:
                self.error, self.failed = error, self._waiting[0].thread
            if self.error:
                self._ready, self._waiting = deque(self._waiting), []
        if self._ready:
            self._ready.popleft().turn.release()
        else:
            self._finished.set()

    def _release_warps(self) -> bool:
        """Let each warp's hindmost lanes go on, so that lanes which parted come together again."""
        self._waiting.sort(key=lambda waiter: waiter.thread.number)
        for _, found in itertools.groupby([*self._waiting], lambda w: w.thread.number // WARP_SIZE):
            lanes = list(found)
            first = min(lanes, key=lambda waiter: waiter.thread.path)
            if not first.is_barrier:
                self._release([w for w in lanes if w.thread.path == first.thread.path], WARP_SIZE)
        return bool(self._ready)

    def _release_barrier(self) -> bool:
        if self.suspicion:
            raise self.suspicion
        first, *others = group = [waiter for waiter in self._waiting if waiter.is_barrier]
        for other in others:
            if other.thread.path[::2] != first.thread.path[::2]:
                elsewhere = f"{other.place[0]}:{other.place[1]}"
                message = f"this barrier is not the one at which {other.thread} waits, {elsewhere}"
                raise Fault(message, first.place, first.thread)
        self.barriers += 1
        threads = [waiter.thread for waiter in group]
        acquired = latest(*(thread.acquired for thread in threads))
        released = latest(*(thread.released for thread in threads))
        for thread in threads:
            thread.acquired, thread.released = acquired, released
        self._release(group, math.prod(self.grid.block))
        return True

    def _release(self, group: Sequence[_Waiter], size: int) -> None:
        results = group[0].collective({w.thread.number % size: w.value for w in group})
        for waiter in group:
            waiter.value = results[waiter.thread.number % size]
        self._ready += group
        gone = set(map(id, group))
        self._waiting = [waiter for waiter in self._waiting if id(waiter) not in gone]
