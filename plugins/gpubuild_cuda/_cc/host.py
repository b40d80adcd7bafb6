"""What the host's own compiler does, as with nvcc: C and C++ files, the runtime, and linking."""

from __future__ import annotations

import json
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from gpubuild.plugin import ToolMissing

from .._clang.locating import HEADERS, MISSING, Clang, find_clang
from .._clang.stand_ins import is_replaced
from .flags import Flags


def _compiler(flags: Flags) -> str:
    if (found := shutil.which(flags.compiler)) is None:
        raise ToolMissing(f"the host's compiler, {flags.compiler}, is not installed; see -ccbin")
    return found


def clang_for_programs(flags: Flags) -> Clang:
    """clang with the host compiler's standard headers, so that their objects can be linked."""
    if (clang := find_clang()) is None:
        raise ToolMissing(MISSING)
    ask = [_compiler(flags), "-E", "-v", "-x", "c++", "/dev/null"]
    said = subprocess.run(ask, capture_output=True, text=True, check=True).stderr
    listed = (line.strip() for line in said.splitlines() if line.startswith(" /"))
    folders = [folder for folder in listed if Path(folder).is_dir()]
    return clang.with_headers(f"{platform.machine()}-linux-gnu", folders)


def compile_source(flags: Flags, source: str, output: str) -> None:
    """Compile a C or C++ file, which may use the runtime API."""
    language = flags.language_of(source) or ""
    has_standard = flags.standard and ("++" in flags.standard) == ("++" in language)
    command = [
        *(_compiler(flags), "-x", language, "-c", "-fPIC", *flags.host, *flags.preprocessor),
        *([f"-std={flags.standard}"] if has_standard else ()),
        *(f"-I{folder}" for folder in flags.include_folders if not is_replaced(Path(folder))),
        *(f"-D{macro}" for macro in flags.defines),
        *(f"-idirafter{HEADERS}", source, "-o", output),
    ]
    subprocess.run(command, check=True)


def _runtime_library(flags: Flags, scratch: Path) -> str:
    """The object with the runtime API, which starts this installation's Python to run kernels."""
    folder, version = map(sysconfig.get_config_var, ("LIBDIR", "LDVERSION"))
    if (python := min(Path(folder).glob(f"libpython{version}.so*"), default=None)) is None:
        raise ToolMissing(f"programs need Python's shared library, and {folder} has none")
    paths = {"PYTHON": sys.executable, "LIBPYTHON": str(python.resolve())}
    command = [
        *(_compiler(flags), "-c", "-std=c++17", "-fPIC", "-fno-exceptions", f"-I{HEADERS}"),
        *(f"-D{name}={json.dumps(path, ensure_ascii=False)}" for name, path in paths.items()),
        *(str(Path(__file__).with_name("cudart.cpp")), "-o", output := str(scratch / "cudart.o")),
    ]
    subprocess.run(command, check=True)
    return output


def _archive(path: str, objects: Sequence[str]) -> None:
    Path(path).unlink(missing_ok=True)
    subprocess.run(["ar", "rcs", path, *objects], check=True)


def compile_images(flags: Flags, images: bytes, output: str, scratch: Path) -> None:
    """The object in which the runtime finds what the device link has made."""
    (data := scratch / "images").write_bytes(images + bytes(16))
    text = f".section .rodata\n.weak __gb_linked\n__gb_linked: .incbin {json.dumps(str(data))}\n"
    command = [_compiler(flags), "-c", "-Wa,--noexecstack", "-x", "assembler", "-", "-o", output]
    subprocess.run(command, input=text.encode(), check=True)


def link(flags: Flags, inputs: Sequence[str], scratch: Path) -> None:
    if flags.archives:
        _archive(flags.output or "a.a", [each for each in inputs if not each.startswith("-")])
        return
    # From an archive, so that a program which makes no CUDA call does not start Python.
    _archive(library := str(scratch / "libcudart.a"), [_runtime_library(flags, scratch)])
    host = [flag for flag in flags.host if flag.startswith(("-f", "-p", "-m"))]
    command = [_compiler(flags), "-x", "none", *host, *inputs, library, "-lm", "-lstdc++", "-ldl"]
    subprocess.run([*command, "-pthread", "-o", flags.output or "a.out"], check=True)


def write_toolkit(flags: Flags, scratch: Path) -> None:
    """A folder that looks like a CUDA toolkit to a makefile, even one that links with gcc."""
    root = Path(flags.toolkit)
    for folder in ("bin", "lib64"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    shutil.copytree(HEADERS, root / "include", dirs_exist_ok=True)
    _archive(str(root / "lib64/libcudart.a"), [_runtime_library(flags, scratch)])
    _archive(str(root / "lib64/libcuda.a"), [])
    command = [sys.executable, "-m", "gpubuild", "cc", "-ccbin", _compiler(flags)]
    command += (f"--backend={name}" for name in flags.backends)
    command += (f"--config={line}" for line in flags.settings)
    (nvcc := root / "bin/nvcc").write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    nvcc.chmod(0o755)
