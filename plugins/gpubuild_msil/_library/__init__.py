"""The methods of .NET's base library, of `Gpu` and of CuSharp, as kernels have them.

The base library's own code is never read: it is large, and leans on the runtime.
"""

# Each of these adds its methods to the registry.
from . import (  # noqa: F401
    algorithms,
    collections,
    combining,
    comparing,
    gpu,
    linq,
    parallel,
    references,
    spans,
    system,
    text,
)
from .numerics import complexes, maths, numbers, transforms, vectors  # noqa: F401
from .registry import call, refusal
from .system import static_field

__all__ = ["call", "refusal", "static_field"]
