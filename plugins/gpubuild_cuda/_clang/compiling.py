"""Has clang turn a file's device code into unoptimised LLVM IR."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from gpubuild.ir import Location
from gpubuild.plugin import Context, Diagnostic, SourceError

from .locating import HEADERS, Clang
from .messages import Message, diagnostic, read_errors
from .pruning import Omissions, Pruner
from .stand_ins import StandIns, is_replaced

_CUDA = (
    "-x cuda -nocudainc -nocudalib --cuda-gpu-arch=sm_70 -std=gnu++17 --cuda-feature=+ptx80 "
    # With a limit, errors in host code could hide a later header that is missing.
    "-Wno-everything -ferror-limit=0 "
    "-fno-color-diagnostics -fno-caret-diagnostics -fno-discard-value-names "
    # As with nvcc, a function that ends without its `return` gives any value.
    "-fno-strict-return"
)
# Unoptimised, the control flow is the source's, and so says where threads reconverge.
_DEVICE = "--cuda-device-only -S -emit-llvm -O0 -Xclang -disable-O0-optnone -g -fstandalone-debug"
# The version picks the calls by which host code registers and launches kernels.
_HOST = "--cuda-host-only -fPIC -Xclang -target-sdk-version=12.0"
# Host code was tested with GCC, and clang exploits undefined behaviour that GCC lets pass.
_FORGIVING = "-fwrapv -fno-strict-aliasing -fno-delete-null-pointer-checks -fno-finite-loops"
_PHYSICAL_PLACES = "-Xclang -fno-diagnostics-use-presumed-location"
_HOST_ONLY = "in __host__ __device__ function"
"""Ends the error for host code in such a function, which nvcc accepts until a kernel calls it."""
_PROJECT_MACRO = re.compile(r"(?!NDEBUG\b)[A-Za-z]\w*")
_DEPENDENCY = re.compile(r"(?:\\.|[^\s\\])+")
_MAX_SECONDS = 120
_MAX_PRUNINGS = 10
_GENTLE_PRUNINGS = 6
"""So many leave out single statements, which keeps the launches that instantiate templates."""


@dataclass(frozen=True)
class Compiled:
    """What clang made of one file."""

    text: str
    """Empty if the file's errors cannot be left out."""
    errors: tuple[Diagnostic, ...]
    inputs: tuple[Path, ...]
    """The file and its headers, apart from the system's."""
    omissions: Omissions = field(default_factory=Omissions)


def compile_file(clang: Clang, path: Path, context: Context, wanted: Sequence[str]) -> Compiled:
    """Compile a file, with these template kernels instantiated."""
    with tempfile.TemporaryDirectory(prefix="gpubuild-") as scratch:
        return Job(clang, path, context, Path(scratch), wanted).run()


class Job:
    """The runs of clang that one file needs.

    `program` has the flags of a file that `gpubuild cc` compiles. Only what a kernel could not
    run is left out of that.
    """

    def __init__(
        self,
        clang: Clang,
        path: Path,
        context: Context,
        scratch: Path,
        wanted: Sequence[str] = (),
        program: Sequence[str] | None = None,
    ) -> None:
        self._path, self._context, self._scratch = path, context, scratch
        self._program = program
        self._stand_ins, self._inputs = StandIns(scratch, program is not None), [path]
        # So that a toolkit on the machine plays no part.
        self._command = [*clang.command, *_CUDA.split(), f"--cuda-path={scratch}"]
        for included in (scratch, path) if wanted else (scratch,):
            if set(str(included)) & set('"\r\n'):  # clang pastes it into an #include line.
                message = f"clang cannot include {str(included)!r}: it has a quote or a line break"
                raise SourceError(message, remedy="Rename that file or folder.")
        (scratch / "prelude.h").write_text(_prelude(context.options["defines"]), "utf-8")
        # Naming a kernel in host code instantiates it.
        uses = " ".join(f"auto __gb_wanted_{k} = &{name};" for k, name in enumerate(wanted))
        (main := scratch / "main.cu").write_text(f'#line 1 "pyproject.toml"\n{uses}', "utf-8")
        self._files = ("-include", str(path), str(main)) if wanted else (str(path),)

    def run(self) -> Compiled:
        compiled, errors = self._compile()
        while errors and self._stand_ins.supply(errors, compiled.inputs):
            compiled, errors = self._compile()
        prunes = errors and (self._program is None or all(_HOST_ONLY in e.text for e in errors))
        return self._without_errors(compiled) if prunes else compiled

    def host_command(self) -> list[str]:
        """After `run`, the command that compiles the file's host code."""
        return [*self._command, *_HOST.split(), *_FORGIVING.split(), *self._sources()]

    def _sources(self) -> list[str]:
        context = self._context
        folders = [context.root / folder for folder in context.options["include-dirs"]]
        if self._program is None:
            own = [] if context.debug else ["-DNDEBUG"]
        else:
            own = ["-D__GB_PROGRAM", *self._program]
        return [
            *("-isystem", str(HEADERS), "-include", str(self._scratch / "prelude.h")),
            *self._stand_ins.arguments(),
            *(f"-I{folder}" for folder in folders if not is_replaced(folder)),
            f"-idirafter{self._path.parent}",  # As the `-I.` of most makefiles.
            *(f"-D{macro}" for macro in context.options["defines"]),
            *own,
            f"-fmacro-prefix-map={os.path.join(context.root, '')}=",
            *self._files,
        ]

    def _clang(self, *arguments: str) -> tuple[bytes, list[list[Message]]]:
        """The output, or else nothing and the errors."""
        command = [*self._command, *_DEVICE.split(), *arguments, "-o", "-"]
        try:
            done = subprocess.run(
                command, capture_output=True, stdin=subprocess.DEVNULL, timeout=_MAX_SECONDS
            )
            if not done.returncode:
                return done.stdout, []
            said = os.fsdecode(done.stderr).strip() or "it crashed"
        except subprocess.TimeoutExpired:
            message = f"clang took more than {_MAX_SECONDS} seconds"
            raise SourceError(message, Location(self._context.relative(self._path))) from None
        failure = Message(str(self._path), 0, 0, f"clang failed: {said[:2000]}")
        return b"", read_errors(said, str(self._path)) or [[failure]]

    def _compile(self) -> tuple[Compiled, list[Message]]:
        """The result, and its errors as clang words them."""
        listing = self._scratch / "inputs"
        output, errors = self._clang(*self._sources(), "-MMD", "-MT", "inputs", "-MF", str(listing))
        # A missing header leaves no listing.
        found = _listed(listing) or [Path(os.path.abspath(error.path)) for error, *_ in errors]
        own = (file for file in found if self._scratch not in file.parents)
        self._inputs = list(dict.fromkeys((*self._inputs, *own, *self._stand_ins.recoded)))
        diagnostics = tuple(map(self._diagnostic, errors))
        compiled = Compiled(output.decode(errors="replace"), diagnostics, tuple(self._inputs))
        return compiled, [error for error, *_ in errors]

    def _is_own(self, path: str) -> bool:
        return Path(os.path.abspath(path)) in self._inputs

    def _diagnostic(self, messages: Sequence[Message]) -> Diagnostic:
        return diagnostic(messages, self._context, self._is_own, self._stand_ins.skipped_headers)

    def _without_errors(self, failed: Compiled) -> Compiled:
        """Leave out the statements and declarations that have errors, if that is enough."""
        text, _ = self._clang(*self._sources(), "-E")
        pruner, file = Pruner(text, self._is_own), self._scratch / "pruned.cu"
        # Those of the first run have their notes, and the columns of the source.
        known = {_identity(error): error for error in failed.errors}
        standard = [flag for flag in self._program or () if flag.startswith("-std=")]
        for attempt in range(_MAX_PRUNINGS if text and pruner.is_balanced else 0):
            file.write_bytes(pruner.render())
            output, errors = self._clang(*standard, *_PHYSICAL_PLACES.split(), str(file))
            if not errors:
                code = output.decode(errors="replace")
                return replace(failed, text=code, omissions=pruner.omissions)
            for messages in errors:
                places = (pruner.position(each.line, each.column) for each in messages if each.line)
                if (at := next((place for place in places if place is not None), None)) is None:
                    return failed
                error = self._diagnostic([Message(*pruner.source_of(at), messages[0].text)])
                error = known.get(_identity(error), error)
                if not pruner.leave_out(at, error, whole_body=attempt >= _GENTLE_PRUNINGS):
                    return failed
        return failed


def _prelude(defines: Sequence[str]) -> str:
    """Includes our header, out of the reach of the project's macros, such as `N` or `T`."""
    text = "#include <cuda_runtime.h>\n"
    for found in filter(None, map(_PROJECT_MACRO.match, defines)):
        name = found[0]
        text = f'#pragma push_macro("{name}")\n#undef {name}\n{text}#pragma pop_macro("{name}")\n'
    return text


def _identity(error: Diagnostic) -> object:
    return error.location and (error.location.path, error.location.line, error.message)


def _listed(listing: Path) -> list[Path]:
    if not listing.exists():
        return []
    rule = os.fsdecode(listing.read_bytes()).replace("\\\n", " ").replace("$$", "$")
    words = (re.sub(r"\\([ #])", r"\1", word) for word in _DEPENDENCY.findall(rule)[1:])
    return [Path(os.path.abspath(word)) for word in words]
