"""The backend that writes OpenCL C 1.2. docs/backends.md describes it."""

from collections.abc import Sequence

from gpubuild import ir
from gpubuild.plugin import Artifact, Backend, Context, hookimpl


class OpenclBackend(Backend):
    """Writes source, which the device's own driver compiles at the first launch."""

    name = "opencl"
    interface_version = 1
    capabilities = frozenset(ir.Capability) - {ir.Capability.CLOCK, *ir.OPTIONAL_CAPABILITIES}

    def prepare(self, context: Context) -> None:
        from . import _program  # noqa: F401

    def compile(self, kernel: ir.Kernel, context: Context) -> Sequence[Artifact]:
        from ._program import artifacts

        return artifacts(kernel)


@hookimpl
def gpubuild_backends() -> Sequence[Backend]:
    return [OpenclBackend()]
