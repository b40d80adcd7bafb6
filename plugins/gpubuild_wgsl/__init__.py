"""The backend that writes WGSL, for Vulkan, OpenGL, Direct3D 12 and Metal. See docs/backends.md."""

from collections.abc import Sequence

from gpubuild import ir
from gpubuild.plugin import Artifact, Backend, Context, Option, hookimpl


class WgslBackend(Backend):
    """Writes shaders, which wgpu compiles at the first launch of each block shape."""

    name = "wgsl"
    interface_version = 1
    capabilities = frozenset(ir.Capability) - {ir.Capability.CLOCK, *ir.OPTIONAL_CAPABILITIES}
    options = (
        Option(
            "fast-floats",
            False,
            "Whether kernels that are not `exact` use the device's own rough arithmetic.",
        ),
    )

    def prepare(self, context: Context) -> None:
        from . import _shader  # noqa: F401

    def compile(self, kernel: ir.Kernel, context: Context) -> Sequence[Artifact]:
        from ._shader import artifacts

        return artifacts(kernel, context.options.get("fast-floats", False))


@hookimpl
def gpubuild_backends() -> Sequence[Backend]:
    return [WgslBackend()]
