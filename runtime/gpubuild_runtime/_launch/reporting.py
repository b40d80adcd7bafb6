"""Launches that wait for their end, then print what they have to say and raise their failure."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._device.failures import Failures
from .._format import reports
from .._format.manifest import Stage
from ..driver import Launch, Processor


def reporting(
    launch: Launch, kernel: str, stage: Stage, processor: Processor, earlier: Failures
) -> Launch:
    """A launch that passes its stage a report buffer of its own, and reads it."""
    messages, own = stage.messages, len(stage.slots) - 1
    start = reports.prints_start(messages)
    capacity = 0 if all(message.is_error for message in messages) else reports.PRINT_WORDS
    spares: list[tuple[Any, int]] = []

    def launch_on_host(stream: int, *values: Any) -> None:
        try:
            header, address = spares.pop()
        except IndexError:
            address = ctypes.addressof(header := (ctypes.c_uint32 * start)())
        launch(stream, *values[:own], address, *values[own:])
        if header[reports.FAILURE]:
            raise reports.failure(kernel, messages, np.array(header))
        spares.append((header, address))

    def launch_and_wait(stream: int, *values: Any) -> None:
        header = np.zeros(start, np.uint32)
        header[reports.CAPACITY] = capacity
        address = processor.allocate(4 * (start + capacity))
        try:
            processor.upload(address, header.view(np.uint8), stream)
            launch(stream, *values[:own], address, *values[own:])
            processor.download(header.view(np.uint8), address, stream)
            earlier.check()
            if wanted := int(header[reports.CURSOR]):
                words = np.empty(min(wanted, capacity), np.uint32)
                processor.download(words.view(np.uint8), address + header.nbytes, stream)
                _print(kernel, reports.printed(messages, words, wanted), wanted > capacity)
        finally:
            processor.free(address)
        if header[reports.FAILURE]:
            raise reports.failure(kernel, messages, header)

    is_direct = processor.uses_host_memory and processor.is_synchronous and not capacity
    return launch_on_host if is_direct else launch_and_wait


def _print(kernel: str, texts: Sequence[str], overflowed: bool) -> None:
    sys.stdout.write("".join(texts))
    if overflowed:
        print(f"[{kernel} printed too much; the rest is left out]", file=sys.stderr)
