"""Finds clang."""

from __future__ import annotations

import importlib.util
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

HEADERS = Path(__file__).parent.parent / "include"
MISSING = "building .cu files needs clang: install gpubuild[clang], or put clang on PATH"

_ZIG_FOLDERS = (
    "libcxx/include libcxxabi/include include libc/include/x86_64-linux-musl "
    "libc/include/generic-musl libc/include/x86-linux-any libc/include/any-linux-any"
)
# The libc++ that comes with it has no configuration file.
_ZIG_LIBCPP = (
    "ABI_VERSION=1 ABI_NAMESPACE=__1 HAS_THREADS=1 HAS_MONOTONIC_CLOCK HAS_TERMINAL HAS_MUSL_LIBC "
    "HAS_VENDOR_AVAILABILITY_ANNOTATIONS=0 HAS_FILESYSTEM HAS_RANDOM_DEVICE HAS_LOCALIZATION "
    "HAS_UNICODE HAS_WIDE_CHARACTERS HAS_TIME_ZONE_DATABASE PSTL_BACKEND_SERIAL "
    "HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE "
    "ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE"
)


@dataclass(frozen=True)
class Clang:
    """The command that runs clang, with the standard headers that it is to use."""

    command: tuple[str, ...]

    def with_headers(self, target: str, folders: Sequence[str]) -> Clang:
        """The same clang for another C library, given the folders that GCC searches."""
        if "-nostdinc" not in self.command:  # A system's own clang knows them.
            return self
        zig = self.command[0]
        # GCC's headers of builtins come after the C++ library's, and clang's take their place.
        k = next(k for k, folder in enumerate(folders) if Path(folder, "stdarg.h").exists())
        searched = *folders[:k], Path(zig).parent / "lib/include", *folders[k:]
        options = f"--target={target}", "-nostdinc", *(f"-idirafter{each}" for each in searched)
        return Clang((zig, "clang", *options))

    @property
    def identity(self) -> str:
        status = os.stat(self.command[0])
        return f"{os.path.realpath(self.command[0])} {status.st_size} {status.st_mtime_ns}"


def find_clang() -> Clang | None:
    """The one from the `ziglang` package, whose headers are the same everywhere, or else PATH's."""
    spec = importlib.util.find_spec("ziglang")
    if spec and spec.origin and (zig := shutil.which("zig", path=Path(spec.origin).parent)):
        library = Path(zig).parent / "lib"
        return Clang(
            (
                *(zig, "clang", "--target=x86_64-linux-musl", "-nostdinc"),
                *(f"-idirafter{library / folder}" for folder in _ZIG_FOLDERS.split()),
                *(f"-D_LIBCPP_{setting}" for setting in _ZIG_LIBCPP.split()),
            )
        )
    found = shutil.which("clang")
    return Clang((found,)) if found else None
