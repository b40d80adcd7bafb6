"""Runs a list of passes, and lets `gpubuild inspect --after` see the IR after each."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import TypeAlias

from gpubuild import ir

Passes: TypeAlias = Mapping[str, Callable[[ir.Kernel], ir.Kernel]]
"""Passes by name, in the order in which they run."""

_trace: ContextVar[list[tuple[str, ir.Kernel]] | None] = ContextVar("trace", default=None)


def run_passes(kernel: ir.Kernel, passes: Passes) -> ir.Kernel:
    """The kernel after all the passes."""
    for name, run in passes.items():
        kernel = traced(name, run(kernel))
    return kernel


def traced(name: str, kernel: ir.Kernel) -> ir.Kernel:
    """Pass on the result of a step that has more inputs or outputs than a list of passes allows."""
    if (trace := _trace.get()) is not None:
        trace.append((name, kernel))
    return kernel


@contextmanager
def tracing() -> Iterator[list[tuple[str, ir.Kernel]]]:
    """A list that collects the name and the result of each pass that runs meanwhile."""
    trace: list[tuple[str, ir.Kernel]] = []
    token = _trace.set(trace)
    try:
        yield trace
    finally:
        _trace.reset(token)


def on_body(change: Callable[[ir.Body], ir.Body]) -> Callable[[ir.Kernel], ir.Kernel]:
    """A pass that changes only a kernel's body."""
    return lambda kernel: replace(kernel, body=change(kernel.body))
