"""Compiles with NVRTC the `.cu` kernels that the CUDA frontend cannot translate. See docs/nvrtc.md.

It claims no files. The host gives it the translations that have errors, and it adds the kernels
that those lack, as finished code for NVIDIA GPUs.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gpubuild.plugin import (
    Artifact,
    Context,
    Frontend,
    Option,
    Tool,
    Translation,
    Unit,
    hookimpl,
)

from ._nvrtc import MISSING, Nvrtc, find_nvrtc


def _nvrtc(context: Context) -> Nvrtc | None:
    toolkit = context.other_options.get("nvvm", {}).get("toolkit")
    return find_nvrtc(context.root.absolute() / toolkit if toolkit else None)


class NvrtcFrontend(Frontend):
    """Compiles the CUDA C++ kernels that only NVIDIA's compiler can."""

    name = "nvrtc"
    interface_version = 1
    fallback_for = "cuda"
    reads_options_of = ("cuda", "nvvm")
    options = (Option("enabled", True, "Whether kernels that cannot be translated go to NVRTC."),)

    def version(self, context: Context) -> str:
        nvrtc = _nvrtc(context)
        return nvrtc.fingerprint if nvrtc else ""

    def tools(self, context: Context) -> Sequence[Tool]:
        nvrtc = _nvrtc(context)
        return [Tool("NVRTC", bool(nvrtc), str(nvrtc.library) if nvrtc else MISSING)]

    def claims(self, path: Path, context: Context) -> bool:
        return False

    def translate(self, unit: Unit, context: Context) -> Translation:
        return Translation()

    def retry(self, unit: Unit, failed: Translation, context: Context) -> Translation:
        from ._retry import retry

        if not context.options["enabled"]:
            return failed
        return retry(_nvrtc(context), unit.files, failed, context)

    def compile(self, recipe: Any, context: Context) -> Sequence[Artifact]:
        from ._cubins import artifacts

        nvrtc = _nvrtc(context)
        assert nvrtc is not None, "it made the recipe"
        return artifacts(nvrtc, recipe)


@hookimpl
def gpubuild_frontends() -> Sequence[Frontend]:
    return [NvrtcFrontend()]
