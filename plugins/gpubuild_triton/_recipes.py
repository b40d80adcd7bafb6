"""Makes the recipe for one combination of a kernel's types and constants."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from gpubuild.analysis import guards
from gpubuild.triton import OPTIONS, Combination

from ._accesses import accesses
from ._compiler import triton_ir
from ._specialisations import Specialisation, specialisations

_accesses = functools.cache(accesses)  # Most architectures and configurations share their IR.


class Recipe:
    """The IR of each version for each architecture, and the arrays that any of them may write."""

    def __init__(self, function: Any, combination: Combination, specialises: bool) -> None:
        self._function, self._combination, self._specialises = function, combination, specialises
        self._names = list(combination.types)
        values = combination.values
        self._constants = {name: values[name] for name in function.arg_names if name in values}
        options = {"debug": bool(function.debug), **values}
        self._options = {name: value for name, value in options.items() if name in OPTIONS}
        self._texts: dict[str, int] = {}
        self._versions: list[tuple[int, list[dict[str, Any]]]] = []
        self.written: set[str] = set()

    def to_json(self, is_optional: bool) -> dict[str, Any]:
        """`is_optional` says that it is no error if ptxas then refuses it."""
        return {
            "options": self._options,
            "texts": list(self._texts),
            "versions": self._versions,
            "is_optional": is_optional,
        }

    def add(self, architecture: int) -> None:
        """Raises what Triton does if it refuses the general version."""

        @functools.cache
        def text_with(ones: frozenset[int]) -> str:
            constants = self._constants | {self._names[k]: 1 for k in ones}
            types = self._combination.types
            return triton_ir(self._function, types, constants, self._options, architecture)

        general = text_with(frozenset())
        self.written.update(self._names[k] for k in _accesses(general).written)
        versions = []
        for each in self._specialisations(general) if self._specialises else ():
            try:
                text = text_with(each.ones)
            except Exception:  # A constant 1 lacks a tensor's methods. The general version serves.
                continue
            kept = [name for k, name in enumerate(self._names) if k not in each.ones]
            self.written.update(kept[k] for k in _accesses(text).written)
            versions.append(self._version(text, each))
        self._versions.append((architecture, [*versions, self._version(general, Specialisation())]))

    def _specialisations(self, general: str) -> Sequence[Specialisation]:
        types, position = self._combination.types, self._names.index
        parameters = [p for p in self._function.params if p.name in types]
        plain = {position(p.name) for p in parameters if p.do_not_specialize}
        plain |= {position(name) for name, kind in types.items() if kind == "i1"}
        unaligned = {position(p.name) for p in parameters if p.do_not_specialize_on_alignment}
        pointers = [position(name) for name, kind in types.items() if kind.startswith("*")]
        found: list[Specialisation] = []
        for hints in self._combination.hints:
            numbered = {position(name): hint for name, hint in hints.items() if name in types}
            found += specialisations(
                _accesses(general), pointers, numbered, plain, plain | unaligned
            )
        # A version that assumes less would hide any that came after it.
        unique = list(dict.fromkeys(found))
        return sorted(unique, key=lambda each: -len(each.ones) - len(each.multiples))

    def _version(self, text: str, assumed: Specialisation) -> dict[str, Any]:
        slots = [k for k in range(len(self._names)) if k not in assumed.ones]
        return {
            "text": self._texts.setdefault(text, len(self._texts)),
            "slots": slots,
            "aligned": [slots.index(k) for k in sorted(assumed.multiples)],
            "details": self._details(assumed),
        }

    def _details(self, assumed: Specialisation) -> Mapping[str, Any]:
        if assumed == Specialisation():
            return {"description": "general"}
        ones, multiples = sorted(assumed.ones), sorted(assumed.multiples)
        parts = [
            f"{', '.join(self._names[k] for k in positions)} {claim}"
            for positions, claim in ((multiples, "% 16 == 0"), (ones, "== 1"))
            if positions
        ]
        conditions = [guards.equal(guards.slot(k), 1) for k in ones]
        conditions += [guards.divides(16, guards.slot(k)) for k in multiples]
        return {"guard": guards.stored(conditions), "description": "; ".join(parts)}
