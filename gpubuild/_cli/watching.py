"""`gpubuild watch`."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import sys
import threading
from argparse import Namespace

from gpubuild._host.build.project import Result
from gpubuild._host.project import config
from gpubuild._host.watch.changes import Changes
from gpubuild._host.watch.watching import ToolsChanged, Watch

from .locating import project_root
from .reporting import ProgressBar, report, warn

_GRACE_SECONDS = 2
_RESTARTED = "_GPUBUILD_WATCH_RESTARTED"


def run_watch(options: Namespace) -> int:
    root = project_root(options.directory)
    if not os.environ.pop(_RESTARTED, None):
        config.load(root)  # At the start a wrong configuration ends the command. Later it does not.
    running: list[_Command] = []

    def stop_command() -> None:
        while running:
            running.pop().stop()

    def built(result: Result, seconds: float) -> None:
        report(result, seconds, options.json)

    def rerun() -> None:
        stop_command()
        running.append(_Command(options.then, options.json))

    print(f"Watching {root}; Ctrl-C stops", file=sys.stderr)
    try:
        changes = Changes(options.poll, warn)
        Watch(root, built, changes, ProgressBar(), rerun if options.then else None).run()
    except KeyboardInterrupt:
        return 0
    except ToolsChanged as reason:
        print(f"Restarting, because {reason}", file=sys.stderr, flush=True)
    finally:
        stop_command()
    again = [sys.executable, "-P", "-m", "gpubuild", "watch", str(root)]
    again += ["--json"] * options.json + ["--poll"] * options.poll
    again += [f"--run={options.then}"] if options.then else []
    os.environ[_RESTARTED] = "1"
    if sys.platform != "win32":  # There `exec` would return to the shell, and run on behind it.
        os.execv(sys.executable, again)
    return subprocess.call(again)


class _Command:
    """One run of the command of `--run`, beside the watcher, so that it holds up no build."""

    def __init__(self, text: str, keeps_stdout_clean: bool) -> None:
        self.text = text
        self.is_stopped = False
        # All that the command starts inherits one end, so the pipe closes when they have all gone.
        self.lifeline, theirs = os.pipe()
        self.process = subprocess.Popen(
            text,
            shell=True,
            stdin=subprocess.DEVNULL,
            stdout=2 if keeps_stdout_clean else None,
            start_new_session=True,
            pass_fds=() if sys.platform == "win32" else (theirs,),
        )
        os.close(theirs)
        threading.Thread(target=self._tell_status, daemon=True).start()

    def stop(self) -> None:
        """End the command and all that it started, after giving them a moment to tidy up."""
        self.is_stopped = True
        if sys.platform == "win32":
            if self.process.poll() is None:
                call = ["taskkill", "/F", "/T", "/PID", str(self.process.pid)]
                subprocess.run(call, capture_output=True, check=False)
        elif self.process.poll() is None or not self._has_gone(0):
            with contextlib.suppress(OSError):
                os.killpg(self.process.pid, signal.SIGTERM)
                try:
                    self._has_gone(_GRACE_SECONDS)
                finally:
                    os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self.lifeline)

    def _has_gone(self, seconds: float) -> bool:
        return bool(select.select([self.lifeline], [], [], seconds)[0])

    def _tell_status(self) -> None:
        if (status := self.process.wait()) and not self.is_stopped:
            # Not `print`: a worker that was forked just then would inherit a held lock.
            os.write(2, f"`{self.text}` ended with status {status}\n".encode(errors="replace"))
