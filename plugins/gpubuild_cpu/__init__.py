"""The `cpu` backend: native code in which the lanes of a vector stand for threads.

A *gang* is the threads that one vector holds, and runs under a mask of those that are active. One
core runs a block, gang after gang, from each barrier to the next. docs/cpu.md has the whole story.
"""

from collections.abc import Sequence

from gpubuild.plugin import Backend, hookimpl

from ._backend import CpuBackend


@hookimpl
def gpubuild_backends() -> Sequence[Backend]:
    """Offer the backend."""
    return [CpuBackend()]
