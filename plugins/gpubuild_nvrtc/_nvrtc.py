"""Finds NVRTC and NVIDIA's headers, and compiles sources that are held in memory."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from gpubuild.plugin import ToolMissing

MISSING = "install gpubuild[nvrtc]"
NAMES_FILE = "__nv_name_map"
"""Where NVRTC places the errors in the names of the templates that it is to instantiate."""

_LIBRARIES = ("lib*/libnvrtc.so.*", "bin/nvrtc64_*_0.dll", "bin/x64/nvrtc64_*_0.dll")
_HEADER_WHEELS = ("cuda_runtime", "cuda_cccl", "cuda_nvcc")
_ERROR = re.compile(
    r"^(.+?)\((\d+)\): (?:catastrophic )?error(?: #[\w-]+)?: (.*)\n((?: .*\n|\n)*)", re.M
)


class Message(NamedTuple):
    """One of NVRTC's errors."""

    text: str
    places: tuple[tuple[str, int], ...]
    """Its file and line, and then those of the instantiations that led there."""
    column: int = 0


class Output(NamedTuple):
    """What NVRTC made. After an error there is only the log."""

    log: str
    ptx: str = ""
    cubin: bytes = b""

    @property
    def errors(self) -> list[Message]:
        found = []
        for path, line, text, rest in _ERROR.findall(self.log):
            outer = [(p, int(n)) for n, p in re.findall(r"at line (\d+) of (.+)", rest)]
            outer += [(path, int(n)) for n in re.findall(r"at line (\d+)\s*$", rest, re.M)]
            caret = re.search(r"^  ( *)\^$", rest, re.M)
            found.append(
                Message(text, ((path, int(line)), *outer), len(caret[1]) + 1 if caret else 0)
            )
        if self.ptx or found:
            return found
        assembler = re.search(r"(?:error|fatal)\s*: (.*)", self.log)
        return [Message(assembler[1] if assembler else self.log.strip(), ())]


@dataclass(frozen=True)
class Nvrtc:
    """The library, and the folders of the headers that go with it."""

    library: Path
    headers: tuple[Path, ...]

    @property
    def fingerprint(self) -> str:
        """Tells releases apart without loading them."""
        versions = (folder / "cuda/std/__cccl/version.h" for folder in self.headers)
        texts = [path.read_text("utf-8") for path in versions if path.is_file()]
        return f"{self.library.stat().st_size} {re.findall(r'CCCL_VERSION [0-9]+', str(texts))}"

    def release(self) -> str:
        """The CUDA release that it is from."""
        major, minor = ctypes.c_int(), ctypes.c_int()
        _load(self.library).nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
        return f"{major.value}.{minor.value}"

    def compile(
        self, files: Mapping[str, str], options: Sequence[str], names: Sequence[str]
    ) -> Output:
        """Compile the first of `files`, which may include the others, and instantiate `names`."""
        nvrtc, program = _load(self.library), ctypes.c_void_p()

        def strings(texts: Sequence[str]) -> Any:
            return (ctypes.c_char_p * len(texts))(*map(os.fsencode, texts))

        def fetch(what: str) -> bytes:
            size = ctypes.c_size_t()
            getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
            buffer = ctypes.create_string_buffer(size.value)
            getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
            return buffer.raw

        (name, *headers), (text, *texts) = files, files.values()
        main = os.fsencode(text), os.fsencode(name)
        included = len(headers), strings(texts), strings(headers)
        if status := nvrtc.nvrtcCreateProgram(ctypes.byref(program), *main, *included):
            raise RuntimeError(f"nvrtcCreateProgram gave status {status}")
        try:
            for expression in names:
                nvrtc.nvrtcAddNameExpression(program, expression.encode())
            options = [*options, *(f"-I{folder}" for folder in self.headers)]
            failed = nvrtc.nvrtcCompileProgram(program, len(options), strings(options))
            log = fetch("ProgramLog").rstrip(b"\0").decode(errors="replace")
            if failed:
                return Output(log)
            return Output(log, fetch("PTX").rstrip(b"\0").decode(errors="replace"), fetch("CUBIN"))
        finally:
            nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


@functools.cache
def _load(library: Path) -> ctypes.CDLL:
    try:
        # NVRTC loads this one by its bare name, which no search path need have.
        for builtins in library.parent.glob("*nvrtc-builtins*"):
            if ".alt" not in builtins.name and builtins.suffix != ".a":
                ctypes.CDLL(str(builtins))
        return ctypes.CDLL(str(library))
    except OSError as error:
        raise ToolMissing(f"NVRTC does not load ({error}): {MISSING} again") from None


def _library_in(folder: Path) -> Path | None:
    return next((path for pattern in _LIBRARIES for path in sorted(folder.glob(pattern))), None)


@functools.cache
def find_nvrtc(toolkit: Path | None) -> Nvrtc | None:
    """That of the project's toolkit, if it names one, or else that of NVIDIA's wheels."""
    if toolkit:
        headers = [toolkit / "include", *toolkit.glob("include/cccl")]
        library = _library_in(toolkit)
        return Nvrtc(library, tuple(headers)) if library else None

    def wheel(name: str, part: str = "") -> Path | None:
        folders = (Path(entry, "nvidia", name, part).absolute() for entry in sys.path)
        return next(filter(Path.is_dir, folders), None)

    library = (own := wheel("cuda_nvrtc")) and _library_in(own)
    headers = [folder for name in _HEADER_WHEELS if (folder := wheel(name, "include"))]
    # PyTorch brings the library without the headers.
    return (
        Nvrtc(library, tuple(headers)) if library and len(headers) == len(_HEADER_WHEELS) else None
    )
