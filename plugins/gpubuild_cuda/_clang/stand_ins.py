"""Stands in for what a file needs and clang lacks: runtime names, libraries' headers, UTF-16."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from gpubuild.plugin import read_source

from .messages import Message
from .repairs import repaired, with_whole_chevrons

_UNDECLARED = re.compile(r"(?:use of undeclared identifier|unknown type name) '(\w+)'")
_NOT_IN_TORCH = re.compile(
    r"no member named '([a-z]\w*)' in (namespace '(?:at|torch)|'at::Tensor)'"
)
_NOT_FOUND = re.compile(r"'(.*)' file not found")
_IN_UTF_16 = re.compile(r"UTF-16 .* detected in '(.*)', but")

_PART_OF_THE_RUNTIME = (
    r"(?:sm_\d+_\w+|(?:cuda_)?(?:texture|surface)_\w+|device_types|host_defines|library_types"
    r"|driver_functions|channel_descriptor|common_functions|cuda_\w+_interop)\.h"
)
_HEADERS = {
    _PART_OF_THE_RUNTIME: "",
    r"(?:ATen|c10|torch|THC)(?:/\w[\w.]*)+": "#include <gpubuild/torch.h>\n",
    r"(?:cublas|cusparse|cusolver|nccl)\w*\.h": (
        "#include <cuComplex.h>\n#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n"
    ),
    r"cufft\w*\.h": "#include <cuComplex.h>\n",
    r"(?:thrust|cub|cuda|nvtx3|opencv2|pybind11|GL|GLFW|GLES\d|EGL|X11|vulkan)(?:/\w[\w.]*)+": "",
    r"(?:curand|cudnn|npp|nvToolsExt|nvml|nvrtc|nvsci|cutil|d3d|dxgi|cudaE?GL)\w*\.h": "",
    r"(?:mma|mpi|windows|conio|execinfo|error|sys/cdefs|Python)\.h": "",
}
"""What stands in for a missing header. Only the library's own names depend on the rest of it."""

_SAME_WITH_UNDERSCORES = "mul24 umul24 mulhi mul64hi int_as_float float_as_int uint_as_float"
_OLD_NAMES = {name: f"__{name}" for name in (*_SAME_WITH_UNDERSCORES.split(), "float_as_uint")}
_OLD_NAMES |= {"float2int": "__float2int_rz", "float2uint": "__float2uint_rz"}
_OLD_NAMES |= {"int2float": "__int2float_rn", "uint2float": "__uint2float_rn"}
_OLD_NAMES |= {"saturate": "__saturatef"}
"""Functions that CUDA once had. Newer programs use these names for things of their own."""


def source_text(path: Path) -> str:
    """A file's text, as far as it can be read."""
    return read_source(path, "surrogateescape") if path.is_file() else ""


def is_replaced(folder: Path) -> bool:
    """Whether an include folder is a CUDA toolkit's or PyTorch's, whose headers ours replace."""
    marks = ("cuda_runtime_api.h", "ATen/ATen.h", "torch/all.h")
    return any((folder / mark).is_file() for mark in marks)


class StandIns:
    """Files in a scratch folder, which grow as clang's errors show what is needed.

    A program's host code is compiled too, so for it no library's header is skipped.
    """

    def __init__(self, scratch: Path, is_program: bool) -> None:
        self._scratch = scratch
        self._headers = {_PART_OF_THE_RUNTIME: ""} if is_program else _HEADERS
        self._files: dict[str, dict[str, str]] = {}
        """The declarations of each file that has been made, by the names that they declare."""
        self.skipped_headers: set[str] = set()
        self.recoded: dict[Path, Path] = {}
        """The copy that clang reads of each file in UTF-16, or that needs repairs."""
        self._repairs: dict[Path, str] = {}
        """The text of those copies."""
        self._add("__gb_runtime.h", "", "")

    def arguments(self) -> Iterator[str]:
        """Those that make clang use them."""
        yield from ("-include", str(self._scratch / "headers" / "__gb_runtime.h"))
        yield f"-idirafter{self._scratch / 'headers'}"
        for original, copy in self.recoded.items():
            yield from ("-Xclang", "-remap-file", "-Xclang", f"{original};{copy}")

    def supply(self, errors: Iterable[Message], sources: Iterable[Path]) -> bool:
        """Add what these errors ask for. Gives whether another try may do better."""
        before, originals = self._count(), {path: source_text(path) for path in sources}
        earlier = originals | self._repairs
        texts = {path: with_whole_chevrons(own) for path, own in earlier.items()}
        text = "".join(texts.values())
        for error in errors:
            message, path = error.text, Path(os.path.abspath(error.path))
            if path in texts:
                texts[path] = repaired(texts[path], error)
            if found := _UNDECLARED.match(message):
                if declaration := _declaration(found[1], text, self._count()):
                    self._add("__gb_runtime.h", found[1], declaration)
            elif found := _NOT_IN_TORCH.match(message):
                kind = "method" if "Tensor" in found[2] else "function"
                declaration = f"__GB_TENSOR_{kind.upper()}({found[1]})\n"
                self._add(f"__gb_tensor_{kind}s.h", found[1], declaration)
            elif (found := _NOT_FOUND.match(message)) and self._skip(found[1]):
                # clang stops at the first that is missing, so the others are taken with it.
                for name in re.findall(r"include\s*<([^>\n]*)>", text):
                    self._skip(name)
            elif found := _IN_UTF_16.match(message):
                self._recode(path := Path(found[1]), with_whole_chevrons(source_text(path)))
        changed = {path: own for path, own in texts.items() if own != earlier[path]}
        for path, own in changed.items():
            self._recode(path, own)
        return bool(changed) or self._count() > before

    def _add(self, file: str, name: str, declaration: str) -> None:
        self._files.setdefault(file, {}).setdefault(name, declaration)
        (path := self._scratch / "headers" / file).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(self._files[file].values()), "utf-8")

    def _skip(self, header: str) -> bool:
        for pattern, contents in self._headers.items():
            if re.fullmatch(pattern, header):
                self._add(header, "", contents)
                self.skipped_headers.add(header)
                return True
        return False

    def _recode(self, path: Path, text: str) -> None:
        self._repairs[path] = text
        copy = self.recoded.setdefault(path, self._scratch / f"{len(self.recoded)}.h")
        copy.write_bytes(text.encode(errors="surrogateescape"))

    def _count(self) -> int:
        return sum(map(len, self._files.values())) + len(self.recoded)


def _declaration(name: str, text: str, serial: int) -> str:
    """For a name of CUDA's that our headers lack. Nothing defines it, so using it fails a link."""
    if new := _OLD_NAMES.get(name):
        return f"template <class... A> __GB_DEVICE auto {name}(A... a) {{ return {new}(a...); }}\n"
    if not re.match(r"cuda[A-Z]", name):
        return ""
    if name.endswith("_t"):
        return f"typedef struct __gb_{name}* {name};\n"
    if re.search(rf"\b{name}\s*\(", text):
        return f'extern "C" cudaError_t {name}(...);\n'
    if re.search(rf"\bcase\s+{name}\b", text) and name.startswith("cudaError"):
        return f"constexpr cudaError_t {name} = cudaError_t({1000 + serial});\n"
    return f"extern {'cudaError_t' if name.startswith('cudaError') else 'int'} {name};\n"
