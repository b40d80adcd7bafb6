"""The `gpubuild` command. Each subcommand's module is imported only when it runs."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import signal
import sys
from collections.abc import Iterator, Sequence

from gpubuild._host.errors import ConfigError

from .arguments import parser

_BLAS_THREADS = "OPENBLAS_NUM_THREADS"
_BUILD_EXTRA = ("pluggy", "watchdog", "filelock", "tqdm", "tomlkit")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command. Gives 0, 1 for errors in the sources, or 2 for a wrong call."""
    given = sys.argv[1:] if arguments is None else list(arguments)
    if given[:1] == ["cc"]:
        from importlib.metadata import entry_points

        return int(entry_points(group="gpubuild.commands")["cc"].load()(given[1:]))
    options = parser().parse_args(given)
    module, function = options.run
    try:
        with _own_process() if arguments is None else contextlib.nullcontext():
            run = getattr(importlib.import_module(f"{__name__}.{module}"), function)
        status: int = run(options)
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
    except OSError as error:  # A full disk, say, or no more processes.
        print(f"gpubuild: error: {error}", file=sys.stderr)
        return 1
    return status


@contextlib.contextmanager
def _own_process() -> Iterator[None]:
    """Set up a process that runs only this command. The block is for its imports."""
    # Being asked to end, in any way, must stop the workers and the plugins' servers too.
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and (name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN):
            signal.signal(number, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    # NumPy would start a spinning thread for each core, of no use to a build.
    is_ours = os.environ.get(_BLAS_THREADS) is None
    os.environ.setdefault(_BLAS_THREADS, "1")
    # Imports make no garbage, yet looking for it, here and at exit, slows an idle build.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        if is_ours:
            del os.environ[_BLAS_THREADS]
