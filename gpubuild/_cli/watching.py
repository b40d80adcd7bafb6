"""`gpubuild watch`."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from argparse import Namespace

from gpubuild._host import config, diagnostics
from gpubuild._host.changes import Changes
from gpubuild._host.project import Result
from gpubuild._host.watching import ToolsChanged, Watch

from .locating import project_root
from .reporting import ProgressBar, report, uses_colour

_GRACE_SECONDS = 2
_RESTARTED = "_GPUBUILD_WATCH_RESTARTED"


def run_watch(options: Namespace) -> int:
    root = project_root(options.directory)
    if not os.environ.pop(_RESTARTED, None):
        config.load(root)  # At the start a wrong configuration ends the command. Later it does not.
    command = _Command(options.then, options.json)

    def built(result: Result, seconds: float) -> None:
        report(result, seconds, options.json)
        if result.ok and options.then:
            command.restart()

    print(f"Watching {root}; Ctrl-C stops", file=sys.stderr)
    try:
        Watch(root, built, Changes(options.poll, _warn), ProgressBar()).run()
    except KeyboardInterrupt:
        return 0
    except ToolsChanged as reason:
        print(f"Restarting, because {reason}", file=sys.stderr, flush=True)
    finally:
        command.stop()
    again = [sys.executable, "-P", "-m", "gpubuild", "watch", str(root)]
    again += ["--json"] * options.json + ["--poll"] * options.poll
    again += [f"--run={options.then}"] if options.then else []
    os.environ[_RESTARTED] = "1"
    if sys.platform != "win32":  # There `exec` would return to the shell, and run on behind it.
        os.execv(sys.executable, again)
    return subprocess.call(again)


def _warn(message: str) -> None:
    label = diagnostics.paint("warning:", "warning", uses_colour())
    print(f"gpubuild: {label} {message}", file=sys.stderr, flush=True)


class _Command:
    """The command of `--run`. It runs beside the watcher, so a long one holds up no build."""

    def __init__(self, text: str, keeps_stdout_clean: bool) -> None:
        self.text = text
        self.stdout = 2 if keeps_stdout_clean else None
        self.process: subprocess.Popen[bytes] | None = None

    def restart(self) -> None:
        self.stop()
        self.process = subprocess.Popen(
            self.text,
            shell=True,
            stdin=subprocess.DEVNULL,
            stdout=self.stdout,
            start_new_session=True,
        )
        threading.Thread(target=self._tell_status, args=(self.process,), daemon=True).start()

    def stop(self) -> None:
        """End the command and all that it started."""
        process, self.process = self.process, None
        if process is None:
            return
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
        else:
            _end_group(process)
        process.wait()

    def _tell_status(self, process: subprocess.Popen[bytes]) -> None:
        if (status := process.wait()) and process is self.process:
            # Not `print`: a worker that was forked just then would inherit a held lock.
            os.write(2, f"`{self.text}` ended with status {status}\n".encode(errors="replace"))
        if sys.platform != "win32" and process is self.process:
            try:
                os.killpg(process.pid, 0)
            except OSError:  # The group is gone, and its number may be given to another.
                self.process = None


def _end_group(process: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + _GRACE_SECONDS
    with contextlib.suppress(OSError):
        os.killpg(process.pid, signal.SIGTERM)
        try:
            while time.monotonic() < deadline:
                time.sleep(0.01)
                os.killpg(process.pid, 0)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
