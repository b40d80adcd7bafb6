"""Streams, events and command lists."""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, Self

from .._errors import ArgumentError, LaunchError

if TYPE_CHECKING:
    from .array import Buffer
    from .device import Device
    from .operands import Operand

_CUDA_DEFAULT_STREAMS = (1, 2)
"""The legacy one, and the calling thread's. The second handle means another stream in each thread,
so work for it goes on the first, which the driver orders with all of those."""


class Stream:
    """A queue of work on a device. Get one from `Device.stream`."""

    def __init__(self, device: Device, handle: int, owner: object = None) -> None:
        self.device = device
        self.handle = handle
        """The driver's own handle: on CUDA, a `CUstream`."""
        self._owner = owner

    def synchronize(self) -> None:
        """Wait for the work queued so far, and raise the failure of any launch."""
        self.device._failures.wait(self.handle)

    def wait(self, other: Any) -> None:
        """Make the work queued from now on wait for an event, or for any library's stream."""
        if not isinstance(other, Event | Stream):
            other = as_stream(self.device, other)
        if other is self:
            return
        if isinstance(other, Stream) and self._is_captured and not other._is_captured:
            with self._beside_capture():  # A graph cannot wait for work outside it.
                other.synchronize()
            return
        event = other if isinstance(other, Event) else other.device.event(other)
        if event.device is self.device:
            self.device._processor.wait_event(event._marker, self.handle)
        else:
            event.synchronize()

    @property
    def _is_captured(self) -> bool:
        """Whether another library is recording its work as a graph."""
        return bool(self.handle) and self.device._processor.is_capturing(self.handle)

    def _beside_capture(self) -> AbstractContextManager[None]:
        return self.device._processor.beside_capture() if self._is_captured else nullcontext()

    def __cuda_stream__(self) -> tuple[int, int]:
        if self.device.kind != "cuda":
            raise ArgumentError(f"{self!r} is not a CUDA stream")
        return 0, self.handle

    def __repr__(self) -> str:
        return f"<Stream {self.handle:#x} on {self.device.name}>"


def new_stream(device: Device) -> Stream:
    """A stream of our own, which is destroyed with its object."""
    stream = Stream(device, device._processor.create_stream())
    weakref.finalize(stream, device._processor.destroy_stream, stream.handle).atexit = False
    return stream


def as_stream(device: Device, given: Any) -> Stream:
    """A `stream` argument: None, ours, a CUDA handle, or PyTorch's, CuPy's or cuda-python's."""
    if given is None:
        return device._default_stream
    if isinstance(given, Stream):
        if given.device is not device:
            raise ArgumentError(f"the stream is on {given.device.name}, not on {device.name}")
        return given
    if (torch := sys.modules.get("torch")) and type(given) is getattr(torch, "Stream", None):
        if given.device.type != "cuda":
            raise ArgumentError(f"{given!r} is not a CUDA stream")
        fields = "stream_id", "device_index", "device_type"
        given = torch.cuda.Stream(**{name: getattr(given, name) for name in fields})
    handle = getattr(given, "cuda_stream", getattr(given, "ptr", given))
    if handle is given and (protocol := getattr(given, "__cuda_stream__", None)):
        handle = (protocol() if callable(protocol) else protocol)[1]
    elif type(given).__name__ == "CUstream":
        handle = int(given)
    if type(handle) is not int or handle < 0:
        raise ArgumentError(f"{given!r} is not a stream")
    if handle == 0 or (handle in _CUDA_DEFAULT_STREAMS and device.kind == "cuda"):
        return device._default_stream
    if device.kind != "cuda":
        raise ArgumentError(f"a CUDA stream cannot be used on {device.name}")
    stream = device._borrowed_streams.get(handle)
    if stream is None or (stream._owner is None and handle is not given):
        stream = Stream(device, handle, None if handle is given else given)
        device._borrowed_streams[handle] = stream
    return stream


def refuse_capture(stream: Stream, what: str) -> None:
    """Raise, before anything has spoilt the capture, if work that waits would go into a graph."""
    if stream._is_captured:
        raise LaunchError(f"a CUDA graph is being captured, and cannot hold {what}")


class Event:
    """A mark in a stream's work. Get one from `Device.event`."""

    def __init__(self, device: Device, stream: Any = None) -> None:
        self.device = device
        self.record(stream)

    def record(self, stream: Any = None) -> Self:
        """Move the mark to the end of what is queued on a stream, by default the device's own."""
        self._marker = self.device._processor.record_event(as_stream(self.device, stream).handle)
        return self

    @property
    def done(self) -> bool:
        """Whether the work before the mark has finished. If it failed, this raises."""
        self.device._failures.poll()
        if is_done := self.device._processor.event_done(self._marker):
            self.device._failures.check()
        return is_done

    def synchronize(self) -> None:
        """Wait for the work before the mark, and raise the failure of any launch."""
        try:
            self.device._processor.wait_event(self._marker, None)
        finally:
            self.device._failures.check()

    def seconds_since(self, start: Event) -> float:
        """The device's time from an earlier event to this one. It waits for both."""
        if start.device is not self.device:
            raise ArgumentError(f"the events are on {start.device.name} and {self.device.name}")
        start.synchronize()
        self.synchronize()
        return self.device._processor.elapsed(start._marker, self._marker)


recording: dict[int, CommandList] = {}
"""The command list that each thread is recording. Launches test whether it is empty."""


def recorder() -> CommandList | None:
    """The command list that this thread is recording."""
    return recording.get(threading.get_ident()) if recording else None


class CommandList:
    """Launches, copies and fills that are recorded once and run many times.

    Get one from `Device.record`. A run sees the arrays' present contents, and the scalars as they
    were when recorded.
    """

    def __init__(self, device: Device) -> None:
        self.device = device
        self._steps: list[Callable[[int], object]] = []
        self._buffers: dict[Buffer, bool] = {}
        self._kept: list[object] = []
        self._followed: list[tuple[Operand, bool]] = []
        """The arrays of libraries that have a current stream, each with whether it is written."""
        self._waits = False
        self._may_fail = False
        """Whether it holds a launch that reports its failure later."""
        self._exposes = False
        """Whether it writes memory that another library can read. A failure in it then traps."""
        self._replay: Callable[[int], None] | None = None

    def __enter__(self) -> Self:
        if recorder() is not None or self._steps:
            raise LaunchError("a command list is recorded once, and not inside another")
        recording[threading.get_ident()] = self
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        del recording[threading.get_ident()]
        steps = self._steps

        def commands(stream: int) -> None:
            for step in steps:
                step(stream)

        if error is None:
            plain = self._waits or not steps
            self._replay = commands if plain else self.device._processor.compile_commands(commands)

    def __len__(self) -> int:
        return len(self._steps)

    def run(self, stream: Any = None) -> None:
        """Queue the recorded work."""
        if self._replay is None:
            raise LaunchError("a command list can run only after its `with` block has ended well")
        outer = recorder()
        theirs = dict.fromkeys(o.follow() for o, _ in self._followed if o.follow and outer is None)
        queue = next(iter(theirs)) if theirs and stream is None else as_stream(self.device, stream)
        refuse_capture(queue, "a command list; make its launches again instead")
        for other in theirs:
            queue.wait(other)
        if outer is not None:
            outer._followed += self._followed
        for operand, written in self._followed if outer is None else ():
            if written and operand.note_write:
                operand.note_write()
        self._submit(queue, self._replay)
        for other in theirs if stream is None else ():
            other.wait(queue)

    def _submit(self, queue: Stream, replay: Callable[[int], None]) -> None:
        failures, buffers = self.device._failures, self._buffers.items()
        exposes = self._exposes or any(written and buffer.lent for buffer, written in buffers)
        failures.poll()
        submit(queue, replay, buffers, waits=True, keep=self, exposes=exposes)
        if self._may_fail and not (self._exposes and self.device._processor.traps):
            if (outer := recorder()) is None:
                launched_without_trap(queue, exposes)
            else:  # It is too late for its launches to trap, whatever the outer list writes.
                outer._steps.append(failures.wait)


def launched_without_trap(stream: Stream, must_wait: bool) -> None:
    """After work that may fail and carry on: wait for it, or else note that nobody has."""
    if must_wait:
        stream.synchronize()
    else:
        stream.device._failures.unsettled = True


def submit(
    stream: Stream,
    work: Callable[[int], Any],
    buffers: Collection[tuple[Buffer, bool]],
    waits: bool = False,
    keep: object = None,
    exposes: bool = False,
) -> Any:
    """Do some work on a stream, after the other streams' work on its buffers; or record it.

    Each buffer comes with whether it is written. `waits` says that the work does more than queue
    commands, and `keep` is what else it needs alive. With `exposes` it writes memory that another
    library can read, so nothing that it copies from our arrays may come from a launch that failed.
    """
    commands = recorder()
    if commands is None and stream._is_captured:
        with stream._beside_capture():
            for buffer, written in buffers:
                buffer.use(stream, written)
                buffer.lent += written  # The graph will write it without asking us.
                stream.device._captured[id(buffer)] = buffer
            return work(stream.handle)
    if commands is None:
        if exposes and buffers and stream.device._failures.unsettled:
            stream.device._failures.settle()
        for buffer, written in buffers:
            if buffer.stream is not stream:
                buffer.use(stream, written)
        return work(stream.handle)
    if commands.device is not stream.device:
        raise ArgumentError(
            f"a command list for {commands.device.name} cannot hold work for {stream.device.name}"
        )
    for buffer, written in buffers:
        commands._buffers[buffer] = written or commands._buffers.get(buffer, False)
    commands._steps.append(work)
    commands._kept.append(keep)
    commands._waits |= waits
    commands._exposes |= exposes
    return None
