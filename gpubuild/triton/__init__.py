"""Triton kernels that are compiled into the wheel, and launched without Triton. See docs/triton.md.

`triton` and `tl` are Triton's own where it is installed. Elsewhere they are just enough to import
a module that defines kernels, and to run its grid functions and heuristics.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ._declarations import Combination
from ._shipped import Shipped, ship
from ._types import NUMBERS, OPTIONS

# `Combination`, `NUMBERS` and `OPTIONS` are for the frontend.
__all__ = ["NUMBERS", "OPTIONS", "Combination", "Shipped", "ship", "tl", "triton"]

if TYPE_CHECKING:
    triton: Any
    tl: Any
else:
    # Only on request, so that a module with its own `import triton` pays for nothing more.
    def __getattr__(name: str) -> Any:
        if name not in ("triton", "tl"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}", name=name)
        try:
            found = importlib.import_module("triton"), importlib.import_module("triton.language")
        except ImportError:
            from . import _stand_ins

            found = _stand_ins.triton, _stand_ins.language
        globals().update(triton=found[0], tl=found[1])
        return globals()[name]
