"""The one way to read a program's Python objects, or to ask them anything.

What goes through `read` is in the kernel's trace, which a launch replays. What goes round it could
change without the kernel being compiled again.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FunctionType
from typing import Any

from gpubuild.plugin.python import INSTALL, Recorder, Undecided

from .kinds import Refusal

_recorder: ContextVar[Recorder] = ContextVar("recorder")


@contextmanager
def recording(kernel: FunctionType) -> Iterator[Recorder]:
    """Record the reads of one kernel's translation."""
    token = _recorder.set(recorder := Recorder(kernel))
    try:
        yield recorder
    finally:
        _recorder.reset(token)


def read(name: str, *operands: Any) -> Any:
    """Make one of the reads in the runtime's `READS`, such as "attribute" or "truth"."""
    try:
        return _recorder.get().read(name, *operands)
    except Undecided as error:
        raise Refusal(str(error), INSTALL) from None
