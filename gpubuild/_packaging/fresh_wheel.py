"""A `bdist_wheel` that ships only what this build makes.

setuptools zips all that is in build/lib, and never empties it, so a module that was renamed or
deleted would go on shipping. gpubuild's own pyproject.toml names this class too, and loads it
before gpubuild can be imported: it must import nothing of ours.
"""

from __future__ import annotations

import atexit
import os
import shutil
import tempfile

from setuptools.command.bdist_wheel import bdist_wheel


class FreshWheel(bdist_wheel):  # type: ignore[misc]
    """Builds in a temporary folder, unless the caller has a use for the usual one."""

    command_name = "bdist_wheel"
    bdist_dir: str | None

    def finalize_options(self) -> None:
        build = self.distribution.get_command_obj("build")
        if not (self.skip_build or self.keep_temp or build.finalized or build.build_lib):
            folder = tempfile.mkdtemp(prefix="wheel-")
            atexit.register(shutil.rmtree, folder, ignore_errors=True)
            build.build_lib = os.path.join(folder, "lib")
            self.bdist_dir = self.bdist_dir or os.path.join(folder, "wheel")
        super().finalize_options()
