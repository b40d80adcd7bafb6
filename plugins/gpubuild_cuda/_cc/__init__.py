"""`gpubuild cc`: builds whole CUDA programs, in place of nvcc. See docs/cuda-programs.md."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from gpubuild.plugin import SourceError, ToolMissing

from .device import compile_cuda
from .flags import USAGE, Flags, UsageError, parse
from .host import compile_images, compile_source, link, write_toolkit
from .images import linked_images
from .reporting import Failed

_VERSION = "gpubuild cc, for CUDA C++ release 12.0, V12.0.0"


def main(arguments: Sequence[str]) -> int:
    """Gives 0, 1 for errors in the sources, or 2 for a wrong call."""
    before, after = (
        shlex.split(os.environ.get(f"NVCC_{end}_FLAGS", "")) for end in ("PREPEND", "APPEND")
    )
    try:
        flags = parse([*before, *arguments, *after])
        if flags.action in ("help", "version"):
            print(USAGE if flags.action == "help" else _VERSION)
            return 0
        if sys.platform != "linux":
            raise UsageError("programs can be built only on Linux")
        with tempfile.TemporaryDirectory(prefix="gpubuild-") as scratch:
            _build(flags, Path(scratch))
    except (Failed, subprocess.CalledProcessError):  # The tool has said why.
        return 1
    except (UsageError, ToolMissing, SourceError) as error:
        print(f"gpubuild cc: error: {error}", file=sys.stderr)
        return 1 if isinstance(error, SourceError) else 2
    return 0


def _build(flags: Flags, scratch: Path) -> None:
    if flags.toolkit:
        write_toolkit(flags, scratch)
        return
    sources = [each for each in flags.inputs if flags.language_of(each)]
    if links := flags.action in ("link", "dlink"):
        outputs = {source: str(scratch / f"{k}.o") for k, source in enumerate(sources)}
    elif flags.output and len(sources) > 1:
        raise UsageError("-o names one file, so it cannot be used with several sources and no link")
    else:
        outputs = {source: flags.output_for(source) for source in sources}
    for k, source in enumerate(sources):
        if flags.language_of(source) == "cu":
            (own := scratch / str(k)).mkdir()
            compile_cuda(flags, source, outputs[source], own)
        else:
            compile_source(flags, source, outputs[source])
    if not links:
        return
    inputs = [outputs.get(each, each) for each in flags.inputs]
    images = b"" if flags.archives else linked_images(flags, _files(inputs), scratch)
    if flags.action == "dlink":
        compile_images(flags, images, flags.output or "a_dlink.o", scratch)
        return
    if images:
        compile_images(flags, images, linked := str(scratch / "linked.o"), scratch)
        inputs.insert(0, linked)
    link(flags, inputs, scratch)


def _files(inputs: Sequence[str]) -> list[Path]:
    """The objects and the static libraries among a linker's arguments."""
    folders, names = ([each[2:] for each in inputs if each[:2] == flag] for flag in ("-L", "-l"))
    libraries = (Path(folder, f"lib{name}.a") for folder in folders for name in names)
    named = (Path(each) for each in inputs if each.endswith((".o", ".a")))
    return [path for path in (*named, *libraries) if path.is_file()]
