"""The hatchling build hook, which `[tool.hatch.build.hooks.gpubuild]` turns on."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.builders.wheel import WheelBuilder
from hatchling.plugin import hookimpl

from gpubuild._host.project import VERSION_VARIABLE
from gpubuild._host.project.outputs import is_in_output

from . import building

_HATCH_KEYS = {
    "dependencies",
    "enable-by-default",
    "require-runtime-dependencies",
    "require-runtime-features",
}


@hookimpl
def hatch_register_build_hook() -> type[KernelHook]:
    return KernelHook


class KernelHook(BuildHookInterface):  # type: ignore[type-arg]
    """Adds artifacts to a wheel, builds them in place for an editable one, and fills an sdist."""

    PLUGIN_NAME = "gpubuild"
    _staging: tempfile.TemporaryDirectory[str] | None = None

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(os.path.abspath(self.root))
        os.environ[VERSION_VARIABLE] = self.metadata.version
        try:
            if misplaced := sorted(self.config.keys() - _HATCH_KEYS):
                raise building.BuildFailed(
                    f"the hook's own table has {misplaced[0]!r}; settings go in [tool.gpubuild]"
                )
            if self.target_name == "sdist":
                self._leave_out_outputs(root)
                inputs = building.source_files(root, _packages(WheelBuilder(self.root)))
                build_data["force_include"].update({str(root / path): path for path in inputs})
            elif self.target_name == "wheel" and version == "editable":
                building.build_in_place(root, _packages(self.build_config.builder))
            elif self.target_name == "wheel":
                self._leave_out_outputs(root)
                self._add_artifacts(root, build_data)
        except building.BuildFailed as failure:
            self._remove_staging()
            self.app.abort(f"error: gpubuild: {failure}")
        finally:
            del os.environ[VERSION_VARIABLE]

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._remove_staging()

    def _leave_out_outputs(self, root: Path) -> None:
        for file in list(self.build_config.builder.recurse_selected_project_files()):
            if is_in_output(root, os.path.relpath(file.path, root)):
                self.build_config.build_reserved_paths.add(file.distribution_path)

    def _add_artifacts(self, root: Path, build_data: dict[str, Any]) -> None:
        self._staging = tempfile.TemporaryDirectory(prefix="wheel-")
        into = Path(self._staging.name)
        files, platform = building.build_for_wheel(root, _packages(self.build_config.builder), into)
        build_data["force_include"].update({str(f): f.relative_to(into).as_posix() for f in files})
        build_data["pure_python"] &= platform == "any"
        # Not `build_data["tag"]`, which would outrank a later hook that builds an extension module.
        self.build_config.builder.get_default_tag = lambda: f"py3-none-{platform}"

    def _remove_staging(self) -> None:
        if self._staging:
            self._staging.cleanup()


def _packages(builder: Any) -> building.Packages:
    """The packages and modules among the files that hatchling has chosen for the wheel."""
    root = Path(os.path.abspath(builder.root))
    found: dict[str, Path] = {}
    for file in builder.recurse_selected_project_files():
        path, shipped = Path(os.path.abspath(file.path)), Path(file.distribution_path)
        if is_in_output(root, os.path.relpath(path, root)):
            continue
        if len(shipped.parts) == 1 and shipped.suffix == ".py":
            found[shipped.stem] = path
        for package, folder in zip(shipped.parents[:-1], path.parents, strict=False):
            if folder == root:
                break
            if all(map(str.isidentifier, package.parts)):
                found.setdefault(".".join(package.parts), folder)
    return found
