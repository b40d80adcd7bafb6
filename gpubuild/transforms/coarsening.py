"""Thread coarsening: one thread runs several copies of a body, a statement at a time.

A statement that is the same in some copies runs once for them. With copies for `j` and `j + 1`:

    a = x[i]               a = x[i]
    b = w[j]         =>    b0 = w[j]; b1 = w[j + 1]
    y[j] = a * b           y[j] = a * b0; y[j + 1] = a * b1

The copies may be a loop's iterations, which is unroll and jam, or the threads of several blocks.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from gpubuild import ir
from gpubuild.analysis.dataflow import Labelled

from .cloning import Cloner


class _Copy(Protocol):
    @property
    def values(self) -> dict[Any, Any]:
        """What stands for each temp and label in this copy, so far."""


_C = TypeVar("_C", bound=_Copy)


class Coarsener(ABC, Generic[_C]):
    """A subclass says what its copies share. Each copy's own statements keep their order."""

    @abstractmethod
    def key(self, statement: ir.Statement, copy: _C) -> Hashable:
        """Equal for the copies that can share a statement, not counting its bodies."""

    @abstractmethod
    def own(self, statement: ir.Statement, copy: _C, thing: Any) -> Any:
        """What a copy has in place of a variable, or of a value from outside the body."""

    def finish(self, statement: ir.Statement, copy: _C) -> ir.Statement:
        """A last change to a statement that has been copied."""
        return statement

    def runs(self, body: ir.Body, copies: Sequence[_C]) -> Iterable[Sequence[ir.Statement]]:
        """The body in the pieces that one copy runs through before the next."""
        return ((statement,) for statement in body)

    def run(self, statements: Sequence[ir.Statement], copies: Sequence[_C]) -> ir.Body:
        """One such piece, for all the copies."""
        groups = defaultdict(list)
        for copy in copies:
            groups[self.key(statements[0], copy)].append(copy)
        return tuple(self._shared(s, group) for group in groups.values() for s in statements)

    def body(self, body: ir.Body, copies: Sequence[_C]) -> ir.Body:
        """The body of all the copies."""
        return tuple(made for run in self.runs(body, copies) for made in self.run(run, copies))

    def _shared(self, statement: ir.Statement, group: Sequence[_C]) -> ir.Statement:
        first = group[0]
        made = Cloner(first.values, partial(self.own, statement, first)).head(statement)
        defined = statement.label if isinstance(statement, Labelled) else ir.result(statement)
        if defined is not None:
            for copy in group:
                copy.values[defined] = first.values[defined]
        return self.finish(ir.map_bodies(made, partial(self.body, copies=group)), first)
