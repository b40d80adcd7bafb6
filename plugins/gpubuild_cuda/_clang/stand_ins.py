"""Stands in for what a file needs and clang lacks: runtime names, libraries' headers, UTF-16."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

_UNDECLARED = re.compile(r"(?:use of undeclared identifier|unknown type name) '(\w+)'")
_NOT_FOUND = re.compile(r"'(.*)' file not found")
_IN_UTF_16 = re.compile(r"UTF-16 .* detected in '(.*)', but")
_LIBRARY = (
    r"(?:thrust|cub|cuda|GL|GLFW|nvtx3|opencv2)(?:/\w[\w.]*)+"
    r"|(?:cublas|cufft|curand|cusparse|cusolver|cudnn|npp|nvToolsExt|nvml|nvrtc|nccl|cutil)\w*\.h"
    r"|(?:sm_\d+_\w+|(?:cuda_)?(?:texture|surface)_\w+|device_types|host_defines)\.h"
    r"|(?:driver_functions|channel_descriptor|common_functions)\.h"
    r"|(?:cuda_gl_interop|mma|mpi|windows|conio|execinfo|error|sys/cdefs)\.h"
)
"""Headers that count as empty if they are missing, since only their own names depend on them."""
_SAME_WITH_UNDERSCORES = "mul24 umul24 mulhi mul64hi int_as_float float_as_int uint_as_float"
_OLD_NAMES = {name: f"__{name}" for name in (*_SAME_WITH_UNDERSCORES.split(), "float_as_uint")}
_OLD_NAMES |= {"float2int": "__float2int_rz", "float2uint": "__float2uint_rz"}
_OLD_NAMES |= {"int2float": "__int2float_rn", "uint2float": "__uint2float_rn"}
_OLD_NAMES |= {"saturate": "__saturatef"}
"""Functions that CUDA once had. Newer programs use these names for things of their own."""


def source_text(path: Path) -> str:
    """A file's text, as far as it can be read."""
    data = path.read_bytes() if path.is_file() else b""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8", "replace")


class StandIns:
    """Files in a scratch folder, which grow as clang's errors show what is needed."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._declared: dict[str, str] = {}
        self.skipped_headers: set[str] = set()
        self.recoded: dict[Path, Path] = {}
        """The UTF-8 copy of each file in UTF-16."""
        (scratch / "runtime.h").touch()

    def arguments(self) -> Iterator[str]:
        """Those that make clang use them."""
        yield from ("-include", str(self._scratch / "runtime.h"))
        yield f"-idirafter{self._scratch / 'empty'}"
        for original, copy in self.recoded.items():
            yield from ("-Xclang", "-remap-file", "-Xclang", f"{original};{copy}")

    def supply(self, messages: Iterable[str], sources: Iterable[Path]) -> bool:
        """Add what these errors ask for. Gives whether another try may do better."""
        before, text = self._count(), "".join(map(source_text, sources))
        for message in messages:
            if (found := _UNDECLARED.match(message)) and found[1] not in self._declared:
                if declaration := _declaration(found[1], text, len(self._declared)):
                    self._declared[found[1]] = declaration
            elif (found := _NOT_FOUND.match(message)) and re.fullmatch(_LIBRARY, found[1]):
                # clang stops at the first that is missing, so the others are taken with it.
                for name in {found[1], *re.findall(rf"include\s*<({_LIBRARY})>", text)}:
                    (header := self._scratch / "empty" / name).parent.mkdir(
                        parents=True, exist_ok=True
                    )
                    header.touch()
                    self.skipped_headers.add(name)
            elif (found := _IN_UTF_16.match(message)) and Path(found[1]) not in self.recoded:
                copy = self.recoded[Path(found[1])] = self._scratch / f"{len(self.recoded)}.h"
                copy.write_bytes(source_text(Path(found[1])).encode())
        (self._scratch / "runtime.h").write_text("".join(self._declared.values()), "utf-8")
        return self._count() > before

    def _count(self) -> int:
        return len(self._declared) + len(self.skipped_headers) + len(self.recoded)


def _declaration(name: str, text: str, serial: int) -> str:
    """For a name of CUDA's that our headers lack. The runtime's give a kernel no value to use."""
    if new := _OLD_NAMES.get(name):
        return f"template <class... A> __GB_DEVICE auto {name}(A... a) {{ return {new}(a...); }}\n"
    if not re.match(r"cuda[A-Z]", name):
        return ""
    if name.endswith("_t"):
        return f"typedef struct __gb_{name}* {name};\n"
    if re.search(rf"\b{name}\s*\(", text):
        return f"__GB_HOST({name.removeprefix('cuda')})\n"
    if re.search(rf"\bcase\s+{name}\b", text) and name.startswith("cudaError"):
        return f"constexpr cudaError_t {name} = cudaError_t({1000 + serial});\n"
    return f"extern {'cudaError_t' if name.startswith('cudaError') else 'int'} {name};\n"
