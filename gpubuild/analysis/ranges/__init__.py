"""Symbolic range analysis: what is known of a kernel's integers at each of its statements.

    if i < len(y):              0 <= i < len(y)
        for k in range(n):      0 <= k < n
            y[i] += x[i + k]    i + k < len(x), in every launch with len(y) + n - 1 <= len(x)

Each integer is a polynomial in arguments, positions, iteration counts and unknowns. Branches,
checks and loops give inequalities between those, and a question is answered by Fourier-Motzkin
elimination of one symbol after another. What is left when only a launch's constants remain is a
`Proviso`: a condition that the host can test before the launch.

| Module | Holds |
|---|---|
| `intervals` | constant bounds of an operation's result |
| `idioms` | how frontends spell overflow tests, floor division, negative indices |
| `_facts`, `_provisos` | symbols and inequalities; conditions on a launch |
| `_prover` | elimination |
| `_values`, `_conditions` | the meaning of each operation on integers, and on truth values |
| `_flow`, `_loops` | the walk through branches and loops; loop invariants |
"""

from ._flow import Ranges
from ._provisos import ALWAYS, Proviso, as_guard

__all__ = ["ALWAYS", "Proviso", "Ranges", "as_guard"]
