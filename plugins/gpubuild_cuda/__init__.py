"""The frontend for CUDA C++. docs/cuda-cpp.md describes it."""

from collections.abc import Sequence

from gpubuild.plugin import Frontend, hookimpl

from ._frontend import CudaFrontend


@hookimpl
def gpubuild_frontends() -> Sequence[Frontend]:
    return [CudaFrontend()]
