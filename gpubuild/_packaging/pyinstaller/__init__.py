"""PyInstaller's hook, which collects the drivers, and the kernels of every package in a program."""

from __future__ import annotations

import os
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any


def hook_folders() -> list[str]:
    """The entry point."""
    return [os.path.dirname(__file__)]


def collect(api: Any) -> None:
    """Add to a program's analysis what gpubuild finds by name or by path."""
    from PyInstaller.utils import hooks

    from gpubuild_runtime._device.discovery import DEFAULT_BACKENDS

    backends = set(DEFAULT_BACKENDS)
    for place, folder in _outputs(api.module_graph):
        api.add_datas([(str(path), place) for path in folder.path.iterdir() if path.is_file()])
        for name in folder.kernels:
            backends.update(
                *(overload.backends for overload in folder.bundle(name).entry.overloads)
            )
    for driver in metadata.entry_points(group="gpubuild.drivers"):
        if driver.dist and driver.load().backend in backends:
            api.add_imports(driver.module)
            api.add_datas(hooks.copy_metadata(driver.dist.name))
    api.add_datas(hooks.collect_data_files("gpubuild_runtime"))
    # Their compiled modules import each other, which PyInstaller cannot see.
    for package in filter(hooks.can_import_module, ("cuda.bindings", "cuda.pathfinder")):
        api.add_imports(*hooks.collect_submodules(package, on_error="ignore"))


def _outputs(graph: Any) -> Iterator[tuple[str, Any]]:
    """Each output folder of the program's modules, after its place in the program."""
    from PyInstaller.config import CONF

    from gpubuild_runtime._format.manifest import FOLDER
    from gpubuild_runtime._loading.bundle import open_folder

    for node in graph.iter_graph():
        name, file = str(node.identifier), Path(str(getattr(node, "filename", "")))
        if file.name == "__init__.py":
            place, path = f"{name.replace('.', '/')}/{FOLDER}", file.with_name(FOLDER)
        elif file.name == f"{name}.py":
            place, path = name + FOLDER, file.with_name(name + FOLDER)
        else:
            continue
        if (folder := open_folder(path)) and folder.project:
            # A checkout's artifacts may be stale or drafts, and look for their sources.
            from .. import building

            into = Path(CONF["workpath"], "gpubuild")
            building.build_for_wheel(folder.project, None, into)
            folder = open_folder(into / place)
        if folder:
            yield place, folder
