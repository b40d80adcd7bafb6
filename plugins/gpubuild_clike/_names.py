"""Identifiers that stay close to the source's names."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable


class Names:
    """Gives each thing an ASCII identifier of its own. A reserved word gains an underscore."""

    def __init__(self, is_reserved: Callable[[str], object]) -> None:
        self._is_reserved = is_reserved
        self._names: dict[Hashable, str] = {}
        self._taken: set[str] = set()
        self._counts: Counter[str] = Counter()

    def of(self, thing: Hashable, hint: str) -> str:
        """A thing's identifier, which is chosen when it is first asked for."""
        if thing not in self._names:
            plain = unicodedata.normalize("NFKD", hint).encode("ascii", "ignore").decode()
            stem = re.sub(r"[\W_]+", "_", plain).strip("_")[:60]
            if not stem[:1].isalpha():
                stem = f"t{stem}"
            while True:
                self._counts[stem] += 1
                count = self._counts[stem]
                name = stem if count == 1 and hint else f"{stem}{count}"
                if self._is_reserved(name):
                    name += "_"
                if name not in self._taken:
                    break
            self._taken.add(name)
            self._names[thing] = name
        return self._names[thing]
