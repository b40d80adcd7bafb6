"""The buffer through which running code reports failed checks and what it prints.

It is an array of 32-bit words. A value fills one word, or two with the low one first, after it has
been `widened`. The layout is part of the manifest's format.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._errors import KernelError
from ..driver import Processor
from .datatypes import Scalar
from .manifest import Message

FAILURE = 0
"""The word that holds 1 + the message number of the first check that failed, or 0."""
CURSOR = 1
"""The word that counts the words of printing so far, including those that did not fit."""
CAPACITY = 2
"""The word in which the runtime says how many words of printing fit."""
ALARM = CAPACITY
"""For a launch that does not wait, and so prints nothing, this word is negative: minus the index of
the device's alarm. A failure copies it there."""
TRAPS = CURSOR
"""For such a launch, whether a failure then stops the device."""
POSITION = 3
"""Where the failing thread's index and its block's start."""
UNKNOWN_POSITION = 0xFFFF_FFFF
VALUES = 9
"""Where the failed check's values start."""

_PRINT_WORDS = 1 << 20


def widened(scalar: Scalar) -> Scalar:
    """The type in which a value travels."""
    if scalar.bits >= 32:
        return scalar
    return Scalar.F32 if scalar.is_float else Scalar.I32


def prints_start(messages: Sequence[Message]) -> int:
    """Where the prints start. Each is 1 + its message number, and then its values."""
    return VALUES + max((_words(m) for m in messages if m.is_error), default=0)


def _words(message: Message) -> int:
    return sum(widened(scalar).size // 4 for scalar in message.types)


class _Shortest(float):
    """A narrow float, which shows with only the digits that it has, as in NumPy."""

    text: str

    def __format__(self, spec: str) -> str:
        return super().__format__(spec) if spec else self.text

    def __repr__(self) -> str:
        return self.text


def _format(message: Message, words: np.ndarray[Any, Any]) -> str:
    values: list[object] = []
    for scalar in message.types:
        wide = widened(scalar)
        value = scalar.dtype.type(words[: wide.size // 4].view(wide.dtype)[0])
        words = words[wide.size // 4 :]
        if scalar in (Scalar.F16, Scalar.F32):
            values.append(short := _Shortest(value))
            short.text = str(value)
        else:
            values.append(value.item())
    return message.template.format(*values)


class ReportBuffer:
    """The buffer of one launch. Leaving the `with` block waits, prints, and raises a failure."""

    def __init__(
        self, processor: Processor, stream: int, kernel: str, messages: Sequence[Message]
    ) -> None:
        self._processor, self._stream = processor, stream
        self._kernel, self._messages = kernel, messages
        self._header = np.zeros(prints_start(messages), np.uint32)
        self._capacity = 0 if all(message.is_error for message in messages) else _PRINT_WORDS

    def __enter__(self) -> int:
        self._header[CAPACITY] = self._capacity
        self._address = self._processor.allocate(self._header.nbytes + 4 * self._capacity)
        self._processor.upload(self._address, self._header.view(np.uint8), self._stream)
        return self._address

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        try:
            if error is None:
                self._processor.download(self._header.view(np.uint8), self._address, self._stream)
                self._print()
                self._raise()
        finally:
            self._processor.free(self._address)

    def _print(self) -> None:
        wanted = int(self._header[CURSOR])
        if not wanted:
            return
        words = np.empty(min(wanted, self._capacity), np.uint32)
        start = self._address + self._header.nbytes
        self._processor.download(words.view(np.uint8), start, self._stream)
        overflowed = wanted > self._capacity
        # The print that did not fit left a gap, which is no longer than the longest print.
        end = len(words) - overflowed * (1 + max(map(_words, self._messages)))
        at, texts = 0, []
        while at < end:
            message = self._messages[words[at] - 1]
            texts.append(_format(message, words[at + 1 :]))
            at += 1 + _words(message)
        sys.stdout.write("".join(texts))
        if overflowed:
            print(f"[{self._kernel} printed too much; the rest is left out]", file=sys.stderr)

    def _raise(self) -> None:
        if not self._header[FAILURE]:
            return
        message = self._messages[self._header[FAILURE] - 1]
        record = self._header[POSITION:]
        place, *calls = message.places
        raise KernelError(
            f"{place}: {_format(message, record[6:])} (kernel {self._kernel}, "
            f"thread {tuple(record[:3].tolist())} of block {tuple(record[3:6].tolist())})"
            + "".join(f"\n  called from {call}" for call in calls)
        )
