"""What `gb.load` gives to a project's own modules while they are imported to be built.

`kernels = gb.load(__name__)` at the top of a package is natural. In a build there may be nothing to
load yet, and the runtime's answer to that, which is to build the project, would never end.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import NoReturn

from gpubuild.plugin import Context
from gpubuild_runtime import ArtifactError, Kernel
from gpubuild_runtime._kernels import load as _load


def stand_in_for(context: Context) -> None:
    """From now on, in this process, loading the project's kernels gives stand-ins."""

    def load(target: str) -> Mapping[str, Kernel] | None:
        if all(map(str.isidentifier, target.split("."))):
            top = target.partition(".")[0]
            places = [root / name for root in context.import_roots for name in (top, f"{top}.py")]
            is_own = any(os.access(place, os.F_OK) for place in places)
        else:
            is_own = os.path.abspath(target).startswith(os.path.join(context.root, ""))
        return _UnbuiltPackage() if is_own else None

    _load.stand_ins.append(load)


class _UnbuiltPackage(Mapping[str, Kernel]):
    def __getitem__(self, key: str) -> Kernel:
        return _UnbuiltKernel(key)

    def __iter__(self) -> Iterator[str]:
        return iter(())

    def __len__(self) -> int:
        return 0


class _UnbuiltKernel(Kernel):
    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name

    @property
    def name(self) -> str:
        return self._name

    def _resolve(self, backend: str = "") -> NoReturn:
        raise ArtifactError(f"{self._name} cannot be used while its project is being built")

    def _backends(self) -> NoReturn:
        self._resolve()
