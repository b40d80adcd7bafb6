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

from .._targets import Platform, native_name


def find_linker(target: Platform) -> list[str]:
    """A linker's command, but for its inputs: the system's if it serves, and else zig's."""
    is_native = target.name == native_name()
    if target.system == "linux":
        names = ["ld" if is_native else f"{target.machine}-linux-gnu-ld", "ld.lld"]
        in_zig = ["ld.lld"]
    elif target.system == "windows":
        names, in_zig = ["lld-link"], ["lld-link"]
    else:
        # A macOS library must name libSystem, and only these know where to find it.
        if is_native and (path := shutil.which("cc")) and not _is_stub(Path(path)):
            return [path, "-dynamiclib", "-mmacosx-version-min=11.0", "-o", _output(target)]
        names = []
        in_zig = ["build-lib", "-dynamic", "-target", f"{target.machine}-macos.11.0"]
    for name in names:
        if path := shutil.which(name):
            return [path, *_options(target)]
    ziglang = importlib.util.find_spec("ziglang")
    if ziglang is None or ziglang.origin is None:
        raise ToolMissing(
            f"the cpu backend needs a linker for {target.name}: install gpubuild[clang]"
        )
    zig = shutil.which("zig", path=Path(ziglang.origin).parent)
    return [*([zig] if zig else [sys.executable, "-m", "ziglang"]), *in_zig, *_options(target)]


def _is_stub(compiler: Path) -> bool:
    """Whether macOS's `cc` would only offer to install the command line tools, in a dialog."""
    selector = compiler.with_name("xcode-select")
    if not selector.exists():
        return False
    asked = subprocess.run([selector, "--print-path"], capture_output=True, text=True)
    return asked.returncode != 0 or not Path(asked.stdout.strip()).is_dir()


def _output(target: Platform) -> str:
    return f"kernel.{target.format}"


def _options(target: Platform) -> list[str]:
    output = _output(target)
    if target.system == "windows":
        return ["/dll", "/noentry", "/nodefaultlib", "/brepro", f"/out:{output}"]
    if target.system == "macos":
        places = ["--cache-dir", ".", "--global-cache-dir", ".", f"-femit-bin={output}"]
        return ["-fno-compiler-rt", "-fno-ubsan-rt", "-fstrip", "--name", "kernel", *places]
    keywords = (
        "-z defs -z noexecstack -z noseparate-code -z norelro --hash-style=both --build-id=none"
    )
    return ["-shared", "-Bsymbolic", *keywords.split(), "-o", output]


def link(objects: Sequence[bytes], target: Platform) -> bytes:
    """The library made of some object files."""
    command = find_linker(target)
    # Relative names keep the folder out of the library.
    with tempfile.TemporaryDirectory(prefix="gpubuild-") as folder:
        for k, data in enumerate(objects):
            Path(folder, f"{k}.o").write_bytes(data)
            command.append(f"{k}.o")
        run = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if run.returncode != 0:
            complaint = " ".join((run.stderr + run.stdout).split())
            raise ToolMissing(f"the linker {command[0]} failed for {target.name}: {complaint}")
        return Path(folder, _output(target)).read_bytes()
