"""Loads a native library, from its own file where it has one."""

from __future__ import annotations

import contextlib
import ctypes
import os
from collections.abc import Iterator

from ...driver import ArtifactError, Code

# Libraries are never unloaded: the pool's threads may be running the code of any one of them.
_libraries: dict[bytes, ctypes.CDLL] = {}
# The system's loader gives back the old library for a name that it has seen, so none is used twice.
_names: dict[str, bytes] = {}


def open_library(code: Code, kernel: str) -> ctypes.CDLL:
    """The loaded library."""
    data = code.read()
    if data in _libraries:
        return _libraries[data]
    failures = []
    for place in (_own_file, _memory_file, _temporary_file):
        try:
            with place(code, data) as path:
                if path is not None and _names.setdefault(path, data) == data:
                    return _libraries.setdefault(data, ctypes.CDLL(path))
        except OSError as error:
            failures.append(str(error))
    raise ArtifactError(f"cannot load the CPU code of {kernel}: {'; '.join(failures)}")


@contextlib.contextmanager
def _own_file(code: Code, data: bytes) -> Iterator[str | None]:
    yield code.path and os.path.abspath(code.path)


@contextlib.contextmanager
def _memory_file(code: Code, data: bytes) -> Iterator[str | None]:
    """A file that needs no writable folder."""
    if not hasattr(os, "memfd_create"):
        yield None
        return
    with open(os.memfd_create(code.symbol[:200]), "wb") as file:
        file.write(data)
        file.flush()
        # Descriptors are reused, so spell the same folder in a way that is new each time.
        spelling = "".join("./" if bit == "1" else "/" for bit in f"{len(_names):b}")
        yield f"/proc/self/fd/{spelling}{file.fileno()}"


@contextlib.contextmanager
def _temporary_file(code: Code, data: bytes) -> Iterator[str | None]:
    import tempfile

    with tempfile.TemporaryDirectory(prefix="gpubuild-", ignore_cleanup_errors=True) as folder:
        path = os.path.join(folder, f"kernel.{code.format}")
        with open(path, "wb") as file:
            file.write(data)
        yield path
