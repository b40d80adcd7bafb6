"""The unknowns of the formulas about two iterations of a loop."""

from __future__ import annotations

import enum
from dataclasses import replace

from gpubuild import ir

from .constraints import Constraint, Formula, Term, as_hints, symbols_of, transform


class Kind(enum.Enum):
    """What a symbol stands for."""

    KNOWN = enum.auto()
    """A value that can be computed before the loop."""
    UNIFORM = enum.auto()
    """Any other value that is the same in all iterations."""
    DEFINED = enum.auto()
    """An index, a counter, or a function of them that its definition describes."""
    OPAQUE = enum.auto()
    """Any other value that an iteration computes."""
    LOADED = enum.auto()
    MASK = enum.auto()
    """The outcome of a test on integers or flags that the loop loads and does not write."""


class Symbols:
    """Symbols have even numbers. One that varies has the next number in the other iteration."""

    def __init__(self) -> None:
        self._kinds: list[Kind] = []
        self._definitions: dict[int, Formula] = {}
        self._assumptions: dict[int, Formula] = {}
        self.values: dict[int, ir.Value] = {}
        """What each `KNOWN` symbol stands for."""

    def new(self, kind: Kind, value: ir.Value | None = None) -> Term:
        number = 2 * len(self._kinds)
        self._kinds.append(kind)
        if value is not None and kind is Kind.KNOWN:
            self.values[number] = value
        return Term.symbol(number)

    def define(self, symbol: Term, definition: Formula, assuming: Formula = ()) -> None:
        """`assuming` has inequalities of `KNOWN` symbols, without which the definition is void."""
        (number,) = symbol.symbols
        self._definitions[number], self._assumptions[number] = definition, assuming

    def kind(self, symbol: int) -> Kind:
        return self._kinds[symbol >> 1]

    def varies(self, symbol: int) -> bool:
        return self.kind(symbol) not in (Kind.KNOWN, Kind.UNIFORM)

    def other_term(self, term: Term) -> Term:
        """The same in the other iteration."""
        return term.rename(lambda symbol: symbol + self.varies(symbol))

    def other(self, formula: Formula) -> Formula:
        """The same in the other iteration."""
        return transform(formula, lambda c: replace(c, term=self.other_term(c.term)))

    def _definition(self, symbol: int) -> Formula:
        definition = self._definitions.get(symbol & ~1, ())
        return self.other(definition) if symbol & 1 else definition

    def _closure(self, formula: Formula) -> list[int]:
        """The symbols that a formula depends on. Each comes after those that define it."""
        found = list(symbols_of(formula))
        for symbol in found:
            found += symbols_of(self._definition(symbol)).difference(found)
        return sorted(found)

    def definitions(self, formula: Formula) -> tuple[Formula, Formula]:
        """Those of the symbols that a formula depends on: the ones that vary, and the others."""
        found: dict[bool, Formula] = {True: (), False: ()}
        for symbol in self._closure(formula):
            found[self.varies(symbol)] += self._definition(symbol)
        return tuple(dict.fromkeys(found[True])), as_hints(tuple(dict.fromkeys(found[False])))

    def assumptions(self, formula: Formula) -> list[Constraint]:
        """What those definitions take for granted."""
        parts = (part for s in self._closure(formula) for part in self._assumptions.get(s & ~1, ()))
        return [part for part in dict.fromkeys(parts) if isinstance(part, Constraint)]
