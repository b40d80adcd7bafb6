"""Five everyday numerical methods. Each is plain Python that runs in parallel on any device."""

from .filters import median_filter
from .gridding import spread
from .particles import lennard_jones
from .sparse import conjugate_gradients
from .stencils import diffuse

__all__ = ["conjugate_gradients", "diffuse", "lennard_jones", "median_filter", "spread"]
