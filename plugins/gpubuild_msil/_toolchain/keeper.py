"""A program that keeps a compiler server for as long as its own standard input is open and quiet.

The first line of input gives the server's command, a compile that warms it up, and its socket.
"""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading


def main() -> None:
    command, warm_up, socket = json.loads(sys.stdin.readline())
    stopping = threading.Event()

    def wait_for_owner() -> None:
        os.read(0, 1)
        stopping.set()

    threading.Thread(target=wait_for_owner, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        children = [server]
        try:
            while server.poll() is None and not stopping.wait(0.05 if len(children) == 1 else 1):
                if len(children) == 1 and os.path.exists(socket):
                    children.append(subprocess.Popen(warm_up, cwd=folder, stdin=subprocess.DEVNULL))
                children[-1].poll()
        finally:
            for child in reversed(children):
                child.kill()
                child.wait()
            with contextlib.suppress(OSError):
                os.unlink(socket)


if __name__ == "__main__":
    main()
