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

from .flags import USAGE, Flags, UsageError, parse
from .host import Failed, compile_source, link, write_toolkit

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
    if flags.action == "link":
        outputs = {source: str(scratch / f"{k}.o") for k, source in enumerate(sources)}
    elif flags.output and len(sources) > 1:
        raise UsageError("-o names one file, so it cannot be used with several sources and no link")
    else:
        outputs = {source: flags.output_for(source) for source in sources}
    for k, source in enumerate(sources):
        if flags.language_of(source) == "cu":
            from .device import compile_cuda

            (own := scratch / str(k)).mkdir()
            compile_cuda(flags, source, outputs[source], own)
        else:
            compile_source(flags, source, outputs[source])
    if flags.action == "link":
        link(flags, [outputs.get(each, each) for each in flags.inputs], scratch)
