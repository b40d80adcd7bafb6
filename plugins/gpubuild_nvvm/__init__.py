"""The backend for NVIDIA GPUs. docs/cuda.md describes it."""

from collections.abc import Sequence

from gpubuild.plugin import Backend, hookimpl

from ._backend import NvvmBackend


@hookimpl
def gpubuild_backends() -> Sequence[Backend]:
    return [NvvmBackend()]
