"""A PEP 517 build backend that adds kernels to what another backend builds.

```toml
[build-system]
build-backend = "gpubuild.backend"

[tool.gpubuild]
wraps = "mesonpy"
```
"""

from __future__ import annotations

import contextlib
import importlib
import operator
import tempfile
import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ._packaging import building, editable, sdists
from ._packaging.wheels import Wheel

_Settings = Mapping[str, Any] | None
_UNCHANGED_HOOKS = (
    "get_requires_for_build_editable",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
)


def build_wheel(
    wheel_directory: str, config_settings: _Settings = None, metadata_directory: str | None = None
) -> str:
    """The wrapped backend's wheel, with the compiled kernels and the tag that they need."""
    if _builds_kernels_itself():
        return str(_hook("build_wheel")(wheel_directory, config_settings, metadata_directory))
    with _staged("build_wheel", config_settings, metadata_directory) as wheel:
        root = Path.cwd()
        files, platform = building.build_for_wheel(
            root, wheel.packages_in(root), wheel.folder, staged=wheel.folder
        )
        return wheel.write(Path(wheel_directory), files, platform)


def build_editable(
    wheel_directory: str, config_settings: _Settings = None, metadata_directory: str | None = None
) -> str:
    """The wrapped backend's editable wheel. The kernels are compiled in place."""
    if _builds_kernels_itself():
        return str(_hook("build_editable")(wheel_directory, config_settings, metadata_directory))
    with _staged("build_editable", config_settings, metadata_directory) as wheel:
        building.build_in_place(Path.cwd(), None, staged=wheel.folder)
        finder = editable.write_finder(
            wheel.folder, wheel.distribution, building.outputs(Path.cwd())
        )
        return wheel.write(Path(wheel_directory), finder, "any")


def get_requires_for_build_sdist(config_settings: _Settings = None) -> list[str]:
    """Also a wheel's requirements: the kernels may need a module that only its build makes."""
    names = "get_requires_for_build_sdist", "get_requires_for_build_wheel"
    hooks = [hook for name in names if (hook := getattr(_wrapped(), name, None))]
    return list(dict.fromkeys(each for hook in hooks for each in hook(config_settings)))


def build_sdist(sdist_directory: str, config_settings: _Settings = None) -> str:
    """The wrapped backend's sdist, with every input of the kernels and no artifact."""
    if _builds_kernels_itself():
        return str(_hook("build_sdist")(sdist_directory, config_settings))
    root = Path.cwd()
    with _workspace() as folder:
        if building.translates_alone(root):
            inputs = building.source_files(root, None)
        else:
            with _staged("build_wheel", config_settings) as wheel:
                inputs = building.source_files(root, wheel.packages_in(root), wheel.folder)
        name = str(_hook("build_sdist")(str(folder), config_settings))
        sdists.rewrite(folder / name, Path(sdist_directory, name), root, inputs)
    return name


def __getattr__(name: str) -> Any:
    # These are optional, so each exists only if the wrapped backend has it.
    if name in _UNCHANGED_HOOKS:
        return getattr(_wrapped(), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _wrapped_name() -> str:
    document = tomllib.loads(Path("pyproject.toml").read_text("utf-8-sig"))
    match document:
        case {"tool": {"gpubuild": {"wraps": str(name)}}} if name and name != __name__:
            return name
    raise SystemExit(
        f"error: gpubuild: {__name__} needs the name of the project's own build backend in "
        'pyproject.toml, as in\n\n[tool.gpubuild]\nwraps = "mesonpy"'
    )


def _builds_kernels_itself() -> bool:
    return _wrapped_name().startswith("setuptools.")  # Through gpubuild's setuptools plugin.


def _wrapped() -> Any:
    module, _, attribute = (name := _wrapped_name()).partition(":")
    try:
        backend = importlib.import_module(module)
        return operator.attrgetter(attribute)(backend) if attribute else backend
    except (ImportError, AttributeError) as error:
        raise SystemExit(
            f"error: gpubuild: cannot load {name!r}, which `wraps` names ({error}). "
            "Its distribution must be in [build-system] requires."
        ) from None


def _hook(name: str) -> Callable[..., Any]:
    hook: Callable[..., Any] | None = getattr(_wrapped(), name, None)
    if hook is None:
        raise SystemExit(f"error: gpubuild: {_wrapped_name()}, which `wraps` names, has no {name}")
    return hook


@contextlib.contextmanager
def _workspace() -> Iterator[Path]:
    """A temporary folder. In the block, a failed build ends the process with no traceback."""
    with tempfile.TemporaryDirectory(prefix="wheel-", ignore_cleanup_errors=True) as folder:
        try:
            yield Path(folder)
        except building.BuildFailed as failure:
            raise SystemExit(f"error: gpubuild: {failure}") from None


@contextlib.contextmanager
def _staged(hook: str, settings: _Settings, metadata: str | None = None) -> Iterator[Wheel]:
    """A wheel from one of the wrapped backend's hooks, unpacked."""
    with _workspace() as folder:
        name = _hook(hook)(str(folder), settings, metadata)
        yield Wheel(folder / name, folder / "unpacked")
