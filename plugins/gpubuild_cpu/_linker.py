"""Links object files into a library that imports nothing, not even the C library."""

from __future__ import annotations

import importlib.util
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from gpubuild.plugin import ToolMissing

from ._targets import Platform, native_name

_LLD = {"linux": "ld.lld", "macos": "ld64.lld", "windows": "lld-link"}


def find_linker(target: Platform) -> list[str]:
    """The command of a linker: the system's if it serves the target, and else an lld."""
    names = [_LLD[target.system]]
    if target.system == "linux":
        names.insert(0, "ld" if target.name == native_name() else f"{target.machine}-linux-gnu-ld")
    elif target.system == "macos" and sys.platform == "darwin":
        names.append("ld")
    for name in names:
        if path := shutil.which(name):
            return [path]
    ziglang = importlib.util.find_spec("ziglang")
    if ziglang is not None and ziglang.origin and target.system != "macos":
        zig = shutil.which("zig", path=Path(ziglang.origin).parent)
        return [*([zig] if zig else [sys.executable, "-m", "ziglang"]), _LLD[target.system]]
    remedy = "install lld" if target.system == "macos" else "install gpubuild[clang]"
    raise ToolMissing(f"the cpu backend needs a linker for {target.name}: {remedy}")


def _options(target: Platform, output: str) -> list[str]:
    if target.system == "windows":
        return ["/dll", "/noentry", "/nodefaultlib", "/brepro", f"/out:{output}"]
    if target.system == "macos":
        machine = "arm64" if target.machine == "aarch64" else target.machine
        versions = ["-platform_version", "macos", "11.0", "11.0"]
        return ["-dylib", "-arch", machine, *versions, "-o", output]
    keywords = ["-z", "defs", "-z", "noexecstack", "-z", "noseparate-code", "-z", "norelro"]
    return [
        "-shared",
        "-Bsymbolic",
        "--hash-style=both",
        "--build-id=none",
        *keywords,
        "-o",
        output,
    ]


def link(objects: Sequence[bytes], target: Platform) -> bytes:
    """The library made of some object files."""
    output = f"kernel.{target.format}"
    command = [*find_linker(target), *_options(target, output)]
    # Relative names keep the folder out of the library.
    with tempfile.TemporaryDirectory(prefix="gpubuild-") as folder:
        for k, data in enumerate(objects):
            Path(folder, f"{k}.o").write_bytes(data)
            command.append(f"{k}.o")
        run = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if run.returncode != 0:
            complaint = " ".join((run.stderr + run.stdout).split())
            raise ToolMissing(f"the linker {command[0]} failed for {target.name}: {complaint}")
        return Path(folder, output).read_bytes()
