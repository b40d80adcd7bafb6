"""Roslyn's compiler server, which makes a rebuild in `watch` take a fraction of a second."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

from .sdk import DECLARATIONS, Sdk


class CompilerServer:
    """A server that ends with this process, even if that is killed."""

    def __init__(self) -> None:
        self.pipe: str | None = None
        """The name that `csc -shared:` reaches it by, while it runs."""
        self._keeper: subprocess.Popen[bytes] | None = None

    def start(self, sdk: Sdk) -> None:
        """Start it, unless it runs."""
        if self._keeper and self._keeper.poll() is None:
            return
        self.stop()
        self.pipe = f"gpubuild-{os.urandom(8).hex()}"
        server = [*sdk.roslyn("VBCSCompiler"), f"-pipename:{self.pipe}"]
        warm_up = [
            *sdk.roslyn("csc"),
            *client_arguments(self.pipe),
            *("-noconfig", "-nostdlib", "-target:library", "-optimize", "-debug:portable"),
            str(DECLARATIONS / "GpuBuild.cs"),
            *(f"-reference:{path}" for path in sdk.framework()),
        ]
        settings = json.dumps([server, warm_up, str(socket_path(self.pipe))])
        self._keeper = subprocess.Popen(
            [sys.executable, "-I", "-S", str(Path(__file__).with_name("keeper.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=sdk.environment(),
            start_new_session=True,
            bufsize=0,
        )
        self._tell(settings)

    def _tell(self, line: str) -> None:
        if self._keeper and self._keeper.stdin:
            with contextlib.suppress(OSError):  # It has ended already.
                os.write(self._keeper.stdin.fileno(), f"{line}\n".encode())

    def stop(self) -> None:
        """Stop it, and wait until it has gone."""
        if self._keeper:
            self._tell("stop")
            with self._keeper:
                pass
        self._keeper = self.pipe = None


def client_arguments(pipe: str) -> list[str]:
    # About the longest wait that it takes. With -1, it ends after one request.
    return [f"-shared:{pipe}", "-keepalive:2000000"]


def socket_path(pipe: str) -> Path:
    """Where the server listens. Roslyn uses this folder whatever TMPDIR says."""
    return Path("//./pipe" if os.name == "nt" else "/tmp", pipe)
