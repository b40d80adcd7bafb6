"""Gives each unrelated use of a variable a variable of its own.

Analyses that keep one fact for each variable then learn as much from a name that the source uses
for three loops, or from a slot of a bytecode's stack, as from three names.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from . import _nodes as n
from ._traversal import rewrite, walk


@dataclass(eq=False)
class _Version:
    """What a write leaves in a variable, or what several paths that meet do."""

    sources: list[_Version] = field(default_factory=list)
    joined: _Version | None = None

    def leader(self) -> _Version:
        version = self
        while version.joined:
            version = version.joined
        return version


_State: TypeAlias = dict[n.Variable, _Version]


def _meet(states: list[_State]) -> _State | None:
    if len(states) < 2:
        return states[0] if states else None
    met: _State = {}
    for variable in {variable: None for state in states for variable in state}:
        versions = list({state[variable]: None for state in states if variable in state})
        met[variable] = versions[0] if len(versions) == 1 else _Version(versions)
    return met


class _Flow:
    def __init__(self) -> None:
        self.versions: list[_Version] = []
        """One for each read and write, in order."""
        self._arriving: dict[tuple[type, n.Label], list[_State]] = defaultdict(list)

    def body(self, body: n.Body, state: _State) -> list[_State]:
        """The state at a body's end, if that is reached."""
        reached = True
        for statement in body:
            ends = [state]
            match statement:
                case n.Read(_, variable):
                    self.versions.append(state.setdefault(variable, _Version()))
                case n.Write(variable):
                    state[variable] = _Version()
                    self.versions.append(state[variable])
                case n.If(_, then, otherwise):
                    ends = self.body(then, dict(state)) + self.body(otherwise, state)
                case n.Block(label, inner):
                    ends = self.body(inner, state) + self._arriving.pop((n.Break, label), [])
                case n.Loop() | n.Forall():
                    ends = self._loop(statement, state)
                case n.Break(label) | n.Continue(label):
                    self._arriving[type(statement), label].append(state)
                    ends = []
                case n.Return():
                    ends = []
            reached &= bool(ends)
            state = _meet(ends) or {}
        return [state] if reached else []

    def _loop(self, loop: n.Loop | n.Forall, state: _State) -> list[_State]:
        written = {s.variable for s in walk(loop.body) if isinstance(s, n.Write)}
        heads = {v: _Version([state[v]] if v in state else []) for v in written}
        again = self.body(loop.body, state | heads)
        for end in again + self._arriving.pop((n.Continue, loop.label), []):
            for variable, head in heads.items():
                head.sources.append(end[variable])
        exhausted = [state | heads] if isinstance(loop, n.Forall) else []
        return exhausted + self._arriving.pop((n.Break, loop.label), [])


def split_variables(kernel: n.Kernel) -> n.Kernel:
    """An equal kernel in which two writes share a variable only if some read may see either."""
    flow = _Flow()
    flow.body(kernel.body, {})
    pending = list(flow.versions)
    while pending:
        version = pending.pop()
        for source in version.sources:
            if source.leader() is not version.leader():
                source.leader().joined = version.leader()
        pending += version.sources
        version.sources = []
    versions = iter(flow.versions)
    variables: dict[_Version, n.Variable] = {}

    def rename(statement: n.Statement) -> Iterator[n.Statement]:
        if isinstance(statement, n.Read | n.Write):
            new = variables.setdefault(next(versions).leader(), replace(statement.variable))
            statement = replace(statement, variable=new)
        yield statement

    return replace(kernel, body=rewrite(kernel.body, rename))
