"""What backends share whose target is C-like source for a GPU with no warps of its own.

This is a library for backends, not a plugin.
"""

from ._names import Names
from ._predication import Predicated, gains_from_subgroups, predicated
from ._printer import Printer
from ._storage import Storage, own_storage
from ._text import Text, fill

__all__ = [
    "Names",
    "Predicated",
    "Printer",
    "Storage",
    "Text",
    "fill",
    "gains_from_subgroups",
    "own_storage",
    "predicated",
]
