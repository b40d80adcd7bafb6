"""Streams, events and command lists."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, Self

from .._errors import ArgumentError, LaunchError

if TYPE_CHECKING:
    from .array import Buffer
    from .device import Device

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

    def wait(self, other: Event | Stream) -> None:
        """Make the work queued from now on wait for an event, or for another stream's work."""
        if other is not self:
            event = other if isinstance(other, Event) else other.device.event(other)
            if event.device is self.device:
                self.device._processor.wait_event(event._marker, self.handle)
            else:
                event.synchronize()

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
        queue = as_stream(self.device, stream)
        failures, buffers = self.device._failures, self._buffers.items()
        exposes = self._exposes or any(written and buffer.lent for buffer, written in buffers)
        failures.poll()
        submit(queue, self._replay, buffers, waits=True, keep=self, exposes=exposes)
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
