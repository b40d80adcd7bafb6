"""The buffer through which running code reports failed checks and what it prints.

It is an array of 32-bit words. A value fills one word, or two with the low one first, after it has
been `widened`. The layout is part of the manifest's format.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._errors import KernelError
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

PRINT_WORDS = 1 << 20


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


def failure(kernel: str, messages: Sequence[Message], words: np.ndarray[Any, Any]) -> KernelError:
    """The error that a buffer holds."""
    message = messages[words[FAILURE] - 1]
    position = tuple(words[POSITION:VALUES].tolist())
    thread = f", thread {position[:3]} of block {position[3:]}" * (position[0] != UNKNOWN_POSITION)
    place, *calls = message.places
    return KernelError(
        f"{place}: {_format(message, words[VALUES:])} (kernel {kernel}{thread})"
        + "".join(f"\n  called from {call}" for call in calls)
    )


def printed(messages: Sequence[Message], words: np.ndarray[Any, Any], wanted: int) -> list[str]:
    """The texts in a buffer's words of printing, of which the kernel asked for `wanted`."""
    # A print that did not fit left a gap, which is no longer than the longest print.
    end = len(words) - (wanted > len(words)) * (1 + max(map(_words, messages)))
    at, texts = 0, []
    while at < end:
        message = messages[words[at] - 1]
        texts.append(_format(message, words[at + 1 :]))
        at += 1 + _words(message)
    return texts
