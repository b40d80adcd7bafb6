"""Reads nvcc's command line."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

USAGE = """usage: gpubuild cc [nvcc's flags] FILE...

Compile and link CUDA programs, which then run on any of gpubuild's devices.

  -c -o -I -D -U -L -l -O -g -std -include -Xcompiler -Xlinker -ccbin -x -dc -shared -E -M...
                    as with nvcc
  --backend NAME    build kernels for this backend, and not for all four; repeatable
  --config LINE     a line of [tool.gpubuild], such as 'timeout = 600'; repeatable
  --toolkit DIR     write bin/nvcc, include/ and lib64/ there, for makefiles that want a toolkit

examples:
  gpubuild cc -O3 -Iinclude main.cu util.c -lm -o app
  make NVCC="gpubuild cc\""""

_LANGUAGES = {".cu": "cu", ".c": "c", **dict.fromkeys((".cpp", ".cc", ".cxx", ".C"), "c++")}
_LONG = {
    "--output-file": "-o", "--include-path": "-I", "--define-macro": "-D", "--undefine-macro": "-U",
    "--library": "-l", "--library-path": "-L", "--optimize": "-O", "--std": "-std", "--x": "-x",
    "--pre-include": "-include", "--system-include": "-isystem", "--compiler-bindir": "-ccbin",
    "--compiler-options": "-Xcompiler", "--linker-options": "-Xlinker", "--options-file": "-optf",
    "--compile": "-c", "--device-c": "-dc", "--device-link": "-dlink", "--preprocess": "-E",
    "--generate-dependencies": "-M", "--debug": "-g", "--shared": "-shared", "--lib": "-lib",
    "--cuda": "-cuda", "--fmad": "-fmad", "--relocatable-device-code": "-rdc",
    "--help": "-h", "--version": "-V",
}  # fmt: skip
_ACTIONS = {"-c": "compile", "-dc": "compile", "-h": "help", "-V": "version", "-cuda": "cuda"}
_ACTIONS |= {"-dlink": "dlink"}
_ACTIONS |= dict.fromkeys(("-E", "-M", "-MM"), "preprocess")
_JOINED = ("-I", "-D", "-U", "-L", "-l", "-O", "-o")
"""Those whose value may follow with no space."""
_WITH_VALUE = (
    "-std -x -include -isystem -ccbin -Xcompiler -Xlinker -optf -fmad -rdc -MF -MT -odir "
    "--backend --config --toolkit"
)
# These choose among NVIDIA's architectures, tune its compiler, or permit what is always allowed.
_IGNORED_WITH_VALUE = (
    "-arch --gpu-architecture -code --gpu-code -gencode --generate-code --gpu-name -Xptxas "
    "--ptxas-options -Xnvlink -Xcudafe -Xfatbin -maxrregcount --maxrregcount -ftz --ftz -prec-div "
    "--prec-div -prec-sqrt --prec-sqrt -t --threads -cudart --cudart -default-stream "
    "--default-stream -diag-suppress --diag-suppress -Werror --Werror --machine"
)
_IGNORED = (
    "-G --device-debug -lineinfo --generate-line-info -use_fast_math --use_fast_math -m64 -v "
    "--verbose --expt-relaxed-constexpr -expt-relaxed-constexpr --expt-extended-lambda "
    "--extended-lambda -extended-lambda -Wno-deprecated-gpu-targets --Wno-deprecated-gpu-targets "
    "-forward-unknown-to-host-compiler --forward-unknown-to-host-compiler -res-usage "
    "--resource-usage -allow-unsupported-compiler --allow-unsupported-compiler -keep --keep "
    "-extra-device-vectorization --extra-device-vectorization -restrict --restrict "
    "--disable-warnings"
)
_FOR_THE_HOST = ("-W", "-f", "-m", "-g", "-w", "-pthread", "-pg", "-pedantic", "-pipe", "-M")
_PROVIDED = ("cuda", "cudart", "cudart_static", "cudadevrt")
"""The libraries whose place our runtime takes."""


class UsageError(Exception):
    """The command line is wrong."""


@dataclass
class Flags:
    """What a command line asks for."""

    action: str = "link"
    inputs: list[str] = field(default_factory=list)
    """Files, and the linker's flags among them, in order."""
    output: str = ""
    output_folder: str = ""
    language: str = ""
    standard: str = ""
    include_folders: list[str] = field(default_factory=list)
    defines: list[str] = field(default_factory=list)
    preprocessor: list[str] = field(default_factory=list)
    """Other flags that device code needs too."""
    host: list[str] = field(default_factory=list)
    compiler: str = "g++"
    exact: bool = False
    relocatable: bool = False
    archives: bool = False
    backends: list[str] = field(default_factory=list)
    settings: list[str] = field(default_factory=list)
    toolkit: str = ""

    def language_of(self, path: str) -> str | None:
        """None for what only the linker reads."""
        suffix = Path(path).suffix
        if path.startswith("-") or suffix in (".o", ".a", ".so"):
            return None
        return self.language or _LANGUAGES.get(suffix)

    def output_for(self, source: str) -> str:
        suffix = ".cpp.ii" if self.action == "cuda" else ".o"
        usual = os.path.join(self.output_folder, Path(source).stem + suffix)
        return self.output or ("-" if self.action == "preprocess" else usual)


def parse(arguments: Sequence[str]) -> Flags:
    flags, pending = Flags(), list(reversed(arguments))
    with_value = {*_JOINED, *_WITH_VALUE.split(), *_IGNORED_WITH_VALUE.split()}
    while pending:
        word = pending.pop()
        name, equals, value = word.partition("=")
        name = _LONG.get(name, name)
        if name in with_value:
            if not equals and name != "-O" and not pending:
                raise UsageError(f"{word} needs a value")
            if name == "-O" and not equals and not (pending and pending[-1].isdecimal()):
                value = "1"
            elif not equals:
                value = pending.pop()
        elif word in _IGNORED.split() or name in ("-lib", "-dlink"):
            pass
        elif word.startswith(_JOINED):
            name, value = word[:2], word[2:]
        elif name not in _LONG.values():
            name = word
        if name == "-optf":
            pending += reversed(shlex.split(Path(value).read_text()))
        elif name not in (*_IGNORED.split(), *_IGNORED_WITH_VALUE.split()):
            _apply(flags, name, value)
    if not flags.inputs and not flags.toolkit and flags.action not in ("help", "version"):
        raise UsageError("no input files; see `gpubuild cc --help`")
    return flags


def _apply(flags: Flags, name: str, value: str) -> None:
    match name:
        case _ if name in _ACTIONS:
            flags.action = _ACTIONS[name] if flags.action != "preprocess" else flags.action
            flags.relocatable |= name == "-dc"
            flags.host += [name] * (_ACTIONS[name] == "preprocess")
        case "-o":
            flags.output = value
        case "-odir":
            flags.output_folder = value
        case "-I" | "-isystem":
            flags.include_folders += value.split(",")
        case "-D":
            flags.defines.append(value)
        case "-U" | "-include":
            flags.preprocessor += name, value
        case "-std":
            flags.standard = value
        case "-x" if value in _LANGUAGES.values():
            flags.language = value
        case "-l" | "-L":
            flags.inputs += (name + each for each in value.split(",") if each not in _PROVIDED)
        case "-Xlinker":
            flags.inputs.append(f"-Wl,{value}")
        case "-Xcompiler":
            for word in (part for each in value.split() for part in _items(each)):
                _apply(flags, *((word[:2], word[2:]) if word.startswith(_JOINED) else (word, "")))
        case "-O":
            flags.host.append(name + value)
        case "-MF" | "-MT":
            flags.host += name, value
        case "-ccbin":
            flags.compiler = os.path.join(value, "g++") if os.path.isdir(value) else value
        case "-fmad":
            flags.exact = value == "false"
        case "-rdc":
            flags.relocatable = value == "true"
        case "-lib":
            flags.archives = True
        case "--backend":
            flags.backends.append(value)
        case "--config":
            flags.settings.append(value)
        case "--toolkit":
            flags.toolkit = value
        case _ if name.startswith(("-Wl,", "-shared", "-static", "-rdynamic")):
            flags.inputs.append(name)
        case _ if name.startswith(_FOR_THE_HOST) and name != "-m32":
            flags.host.append(name)
        case _ if name.startswith("-"):
            raise UsageError(f"the flag {name} {value}".strip() + " is not supported")
        case _ if not os.path.exists(name):
            raise UsageError(f"{name} does not exist")
        case _:
            flags.inputs.append(name)


def _items(options: str) -> list[str]:
    """nvcc separates the host compiler's flags by commas, which `-Wl,` needs itself."""
    return [options] if options.startswith("-Wl,") else list(filter(None, options.split(",")))
