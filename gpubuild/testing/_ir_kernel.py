"""A launchable kernel whose source is IR."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from gpubuild import ir
from gpubuild._host.build.jit import compile_kernels
from gpubuild_runtime import Kernel
from gpubuild_runtime._device.discovery import DEFAULT_BACKENDS
from gpubuild_runtime._loading.bundle import Bundle


class IRKernel(Kernel):
    """Compiles its overloads at the first launch on each kind of device."""

    def __init__(self, overloads: Sequence[ir.Kernel]) -> None:
        super().__init__()
        self._ir = overloads

    @property
    def name(self) -> str:
        return self._ir[0].name

    def _resolve(self, backend: str) -> Bundle:
        return compile_kernels(self._ir, backend)

    def _backends(self) -> Collection[str]:
        return DEFAULT_BACKENDS
