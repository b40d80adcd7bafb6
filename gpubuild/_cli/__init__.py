"""The `gpubuild` command. Each subcommand's module is imported only when it runs."""

from __future__ import annotations

import importlib
import os
import signal
import sys
from collections.abc import Sequence

from gpubuild._host.errors import ConfigError

from .arguments import parser

_BUILD_EXTRA = ("pluggy", "watchdog", "filelock", "tqdm")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command. Gives 0, 1 for errors in the sources, or 2 for a wrong call."""
    options = parser().parse_args(arguments)
    if arguments is None:
        _own_the_process()
    module, function = options.run
    try:
        status: int = getattr(importlib.import_module(f"{__name__}.{module}"), function)(options)
        sys.stdout.flush()
    except ConfigError as error:
        print(f"gpubuild: error: {error}", file=sys.stderr)
        return 2
    except ModuleNotFoundError as error:
        if error.name not in _BUILD_EXTRA:
            raise
        message = f"`gpubuild {options.command}` needs {error.name}: install gpubuild[build]"
        print(f"gpubuild: error: {message}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status


def _own_the_process() -> None:
    # Being asked to end, in any way, must stop the workers and the plugins' servers too.
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and (name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN):
            signal.signal(number, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    if "OPENBLAS_NUM_THREADS" not in os.environ:
        # NumPy would start a spinning thread for each core, of no use to a build.
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        importlib.import_module("numpy")
        del os.environ["OPENBLAS_NUM_THREADS"]
