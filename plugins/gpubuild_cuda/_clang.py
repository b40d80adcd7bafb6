"""Finds clang, and has it turn a file's device code into unoptimised LLVM IR."""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gpubuild.ir import Location
from gpubuild.plugin import Context, Diagnostic, SourceError

MISSING = "building .cu files needs clang: install gpubuild[clang], or put clang on PATH"

HEADERS = Path(__file__).parent / "include"

_DEVICE_ONLY = (
    "-x cuda --cuda-device-only -nocudainc -nocudalib --cuda-gpu-arch=sm_70 -std=gnu++17 "
    "--cuda-feature=+ptx80 -Wno-everything "
    "-fno-color-diagnostics -fno-caret-diagnostics -fno-discard-value-names "
    # Unoptimised, the control flow is the source's, and so says where threads reconverge.
    "-S -emit-llvm -O0 -Xclang -disable-O0-optnone -g -fstandalone-debug"
)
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
_MESSAGE = re.compile(r"(?:(.+?):(\d+):(\d+)|[\w.+-]+): (?:fatal )?(error|note): (.*)")
_UNDECLARED = re.compile(r"(?:use of undeclared identifier|unknown type name) '(cuda[A-Z]\w+)'")
_DEPENDENCY = re.compile(r"(?:\\.|[^\s\\])+")


@dataclass(frozen=True)
class Clang:
    """The command that runs clang, with the standard headers that it is to use."""

    command: tuple[str, ...]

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


@dataclass(frozen=True)
class Compiled:
    """What clang made of one file."""

    text: str
    """Empty if there are errors."""
    errors: tuple[Diagnostic, ...]
    inputs: tuple[Path, ...]
    """The file and its headers, apart from the system's."""


def compile_file(clang: Clang, path: Path, context: Context, wanted: Sequence[str]) -> Compiled:
    """Compile a file, with these template kernels instantiated."""
    declared: dict[str, str] = {}
    while True:
        compiled = _compile_once(clang, path, context, wanted, "".join(declared.values()))
        found = (_UNDECLARED.match(error.message) for error in compiled.errors)
        missing = sorted({each[1] for each in found if each} - declared.keys())
        if not missing:
            return compiled
        text = "".join(p.read_text("utf-8", "replace") for p in compiled.inputs if p.is_file())
        for name in missing:
            declared[name] = _declaration(name, text, len(declared))


def _declaration(name: str, text: str, serial: int) -> str:
    """A name of the CUDA runtime that our headers lack. It gives a kernel no value to use."""
    if name.endswith("_t"):
        return f"typedef struct __gb_{name}* {name};\n"
    if re.search(rf"\b{name}\s*\(", text):
        return f"__GB_HOST({name.removeprefix('cuda')})\n"
    if re.search(rf"\bcase\s+{name}\b", text) and name.startswith("cudaError"):
        return f"constexpr cudaError_t {name} = cudaError_t({1000 + serial});\n"
    return f"extern {'cudaError_t' if name.startswith('cudaError') else 'int'} {name};\n"


def _compile_once(
    clang: Clang, path: Path, context: Context, wanted: Sequence[str], declarations: str
) -> Compiled:
    with tempfile.TemporaryDirectory(prefix="gpubuild-") as scratch:
        # Naming a kernel in host code instantiates it.
        lines = [f"auto __gb_wanted_{k} = &{name};" for k, name in enumerate(wanted)]
        main, listing = Path(scratch, "main.cu"), Path(scratch, "inputs")
        main.write_text('#line 1 "pyproject.toml"\n' + " ".join(lines), "utf-8")
        (runtime := Path(scratch, "runtime.h")).write_text(declarations, "utf-8")
        for included in (runtime, path) if wanted else (runtime,):
            if set(str(included)) & set('"\r\n'):  # clang pastes it into an #include line.
                message = f"clang cannot include {str(included)!r}: it has a quote or a line break"
                raise SourceError(message, remedy="Rename that file or folder.")
        command = [
            *clang.command,
            *_DEVICE_ONLY.split(),
            f"--cuda-path={scratch}",  # So that a toolkit on the machine plays no part.
            *("-isystem", str(HEADERS), "-include", "cuda_runtime.h", "-include", str(runtime)),
            *(f"-I{context.root / folder}" for folder in context.options["include-dirs"]),
            *(f"-D{macro}" for macro in context.options["defines"]),
            *(() if context.checked else ("-DNDEBUG",)),
            f"-fmacro-prefix-map={os.path.join(context.root, '')}=",
            *("-MMD", "-MT", "inputs", "-MF", str(listing), "-o", "-"),
            *(("-include", str(path), str(main)) if wanted else (str(path),)),
        ]
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, check=False)
        errors = _errors(done.stderr.decode(errors="replace"), path, context)
        if done.returncode and not errors:
            message = f"clang failed: {done.stderr.decode(errors='replace').strip()[:2000]}"
            errors = [Diagnostic("error", message, Location(context.relative(path)))]
        inputs = [path, *(file for file in _listed(listing) if file not in (main, runtime))]
    inputs += [context.root / d.location.path for d in errors if d.location]
    text = "" if errors else done.stdout.decode(errors="replace")
    return Compiled(text, tuple(errors), tuple(dict.fromkeys(inputs)))


def _listed(listing: Path) -> list[Path]:
    if not listing.exists():
        return []
    rule = os.fsdecode(listing.read_bytes()).replace("\\\n", " ").replace("$$", "$")
    words = (re.sub(r"\\([ #])", r"\1", word) for word in _DEPENDENCY.findall(rule)[1:])
    return [Path(os.path.abspath(word)) for word in words]


def _errors(output: str, source: Path, context: Context) -> list[Diagnostic]:
    errors: list[Diagnostic] = []
    for match in filter(None, map(_MESSAGE.fullmatch, output.splitlines())):
        path, line, column, kind, message = match.groups()
        place = Location(context.relative(path or source), int(line or 0), int(column or 0))
        if kind == "error" and not message.startswith("too many errors"):
            remedy = ""
            if message.endswith("file not found"):
                remedy = "Add its folder to `include-dirs` in [tool.gpubuild.cuda]. NVIDIA's "
                remedy += "libraries, such as Thrust and CUB, are not available."
            errors.append(Diagnostic("error", message, place, remedy))
        elif errors and os.path.isabs(place.path) and "call to __host__ function" in message:
            remedy = "Only host code has the library's function of that name: write it in C++."
            errors[-1] = replace(errors[-1], remedy=remedy)
        elif errors and (path or "")[:1] != "<" and not os.path.isabs(place.path):
            if len(errors[-1].notes) == 3:
                continue
            last = errors.pop()
            notes = (*last.notes, (place, message))
            errors.append(Diagnostic("error", last.message, last.location, last.remedy, notes))
    return errors
