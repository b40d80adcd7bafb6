"""Finds libNVVM, libdevice and ptxas, and runs them."""

from __future__ import annotations

import ctypes
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from gpubuild.plugin import ToolMissing

_LIBRARIES = (
    "nvvm/lib64/libnvvm.so*",
    "lib64/libnvvm.so*",
    "lib/libnvvm.so*",
    "nvvm/bin/nvvm64*.dll",
    "nvvm/bin/x64/nvvm64*.dll",
)
_WHEEL_FOLDERS = ("nvidia/cuda_nvcc", "nvidia/cu13")


class ToolFailure(Exception):
    """libNVVM or ptxas refused its input. The message is the tool's log."""


@dataclass(frozen=True)
class Toolchain:
    """The three tools of one release. They are never mixed with those of another."""

    library: Path
    libdevice: Path
    ptxas: Path

    @property
    def fingerprint(self) -> str:
        """Tells releases apart without loading them."""
        return " ".join(str(path.stat().st_size) for path in vars(self).values())

    def load(self) -> ctypes.CDLL:
        """libNVVM. It is loaded by its path, so that it is the one beside this ptxas."""
        return _load(self.library)

    @property
    def lowest_architecture(self) -> int:
        """The oldest GPU to write PTX for. Before sm_70, lanes cannot wait for each other."""
        return 70 if "sm_70" in self.architectures() else 75

    def to_ptx(self, llvm: str, options: Sequence[str]) -> str:
        """Compile NVVM IR, with what it uses of libdevice."""
        nvvm, program = self.load(), ctypes.c_void_p()

        def fetch(what: str) -> str:
            size = ctypes.c_size_t()
            getattr(nvvm, f"nvvmGet{what}Size")(program, ctypes.byref(size))
            buffer = ctypes.create_string_buffer(size.value)
            getattr(nvvm, f"nvvmGet{what}")(program, buffer)
            return buffer.value.decode(errors="replace")

        def check(status: int) -> None:
            if status:
                raise ToolFailure(f"libNVVM gave status {status}: {fetch('ProgramLog')}")

        check(nvvm.nvvmCreateProgram(ctypes.byref(program)))
        try:
            text = llvm.encode()
            check(nvvm.nvvmAddModuleToProgram(program, text, ctypes.c_size_t(len(text)), b"kernel"))
            if "__nv_" in llvm:
                code = self.libdevice.read_bytes()
                size = ctypes.c_size_t(len(code))
                check(nvvm.nvvmLazyAddModuleToProgram(program, code, size, b"libdevice"))
            arguments = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
            check(nvvm.nvvmCompileProgram(program, len(options), arguments))
            return fetch("CompiledResult")
        finally:
            nvvm.nvvmDestroyProgram(ctypes.byref(program))

    def assemble(self, ptx: str, architecture: str, options: Sequence[str]) -> tuple[bytes, str]:
        """A cubin, and ptxas's report. For a "compute_" architecture it only checks the text."""
        with tempfile.TemporaryDirectory(prefix="gpubuild-") as folder:
            # Fixed and relative names, because ptxas writes them into the cubin.
            Path(folder, "kernel.ptx").write_bytes(ptx.encode("ascii"))
            arguments = [
                f"-arch={architecture}",
                "-v",
                *options,
                "kernel.ptx",
                "-o",
                "kernel.cubin",
            ]
            done = subprocess.run([self.ptxas, *arguments], cwd=folder, capture_output=True)
            log = (done.stdout + done.stderr).decode(errors="replace")
            if done.returncode:
                raise ToolFailure(log or f"ptxas ended with status {done.returncode}")
            output = Path(folder, "kernel.cubin")
            return output.read_bytes() if output.exists() else b"", log

    def release(self) -> str:
        """The CUDA release that the tools are from."""
        found = re.search(r"V(\d[\d.]+)", _ask(self.ptxas, "--version"))
        return found[1] if found else "unknown"

    def has_architecture(self, name: str) -> bool:
        return f"'{name}'" in _ask(self.ptxas, "--help")

    def architectures(self) -> list[str]:
        """The GPUs that ptxas can write cubins for."""
        names = set(re.findall(r"'(sm_\d+)'", _ask(self.ptxas, "--help")))
        return sorted(names, key=lambda name: int(name[3:]))


@cache
def _ask(ptxas: Path, question: str) -> str:
    return subprocess.run([ptxas, question], capture_output=True, text=True).stdout


@cache
def _load(library: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(library))
    except OSError as error:
        raise ToolMissing(f"libNVVM does not load ({error}); reinstall gpubuild[build]") from None


def _in_folder(root: Path) -> Toolchain | None:
    ptxas = root / "bin" / ("ptxas.exe" if sys.platform == "win32" else "ptxas")
    libdevice = root / "nvvm" / "libdevice" / "libdevice.10.bc"
    if not (ptxas.is_file() and libdevice.is_file()):
        return None
    library = next((path for pattern in _LIBRARIES for path in sorted(root.glob(pattern))), None)
    return Toolchain(library, libdevice, ptxas) if library else None


def _usual_folders() -> Iterator[Path]:
    """NVIDIA's wheels come first, so that a project builds the same on every machine."""
    for wheel in _WHEEL_FOLDERS:
        yield from (Path(entry, wheel).absolute() for entry in sys.path)
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        if folder := os.environ.get(variable):
            yield Path(folder).absolute()
    if ptxas := shutil.which("ptxas"):
        yield Path(ptxas).resolve().parent.parent
    yield Path("/usr/local/cuda")
    yield from sorted(Path("/usr/local").glob("cuda-*"), reverse=True)


@cache
def find_toolchain(toolkit: Path | None = None) -> Toolchain:
    """The tools in a toolkit's folder, or else the first that are found."""
    for folder in [toolkit] if toolkit else _usual_folders():
        if toolchain := _in_folder(folder):
            return toolchain
    if toolkit:
        raise ToolMissing(
            f"{toolkit}, the `toolkit` of [tool.gpubuild.nvvm], does not hold bin/ptxas, libNVVM "
            "and nvvm/libdevice"
        )
    if sys.platform not in ("linux", "win32"):
        raise ToolMissing(
            'NVIDIA has no compiler for this system: set backends = ["cpu"] in [tool.gpubuild], '
            "or build on Linux or Windows"
        )
    raise ToolMissing("the nvvm backend needs libNVVM and ptxas: install gpubuild[build]")
