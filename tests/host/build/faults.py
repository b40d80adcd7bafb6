"""Runs a gpubuild command again and again, with a fault at each change to the file system in turn.

    python faults.py FAULT FOLDER ARGUMENT...

Each run starts from FOLDER as it is now, and leaves it as FOLDER-N, with its standard error and
exit status in FOLDER-N.log. Changes are counted across the build's worker processes. The faults:

    kill   the command is killed just before the change
    full   from that change on, no file or folder can be made
    short  from that change on, files can be made but take only five bytes
"""

import errno
import itertools
import mmap
import os
import resource
import shutil
import signal
import sys
import traceback

from gpubuild._cli import main

MAKING = ("open", "os.mkdir")
CHANGES = (*MAKING, "os.rename", "os.remove", "os.rmdir", "os.chmod")


def inject(fault, folder, moment, count):
    command = os.getpid()

    def hook(event, arguments):
        if event not in CHANGES or not str(path := arguments[0]).startswith(folder):
            return
        if event == "open" and not arguments[2] & os.O_CREAT:
            return
        if event == "os.mkdir" and os.path.isdir(path):
            return
        count[0] += 1
        if count[0] < moment:
            return
        if fault == "kill":
            os.kill(command, signal.SIGKILL)
            os._exit(1)
        if fault == "short":
            resource.setrlimit(resource.RLIMIT_FSIZE, (5, 5))
        elif event in MAKING:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)

    sys.addaudithook(hook)


def run(fault, folder, moment, count):
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            os.dup2(writing, 2)
            os.chdir(os.path.join(folder, "project"))
            inject(fault, folder, moment, count)
            os._exit(main(sys.argv[3:]))
        finally:
            traceback.print_exc()
            os._exit(99)
    os.close(writing)
    with open(reading) as output:
        return f"{output.read()}{os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])}"


def run_all(fault, folder):
    count = memoryview(mmap.mmap(-1, 8)).cast("Q")
    shutil.copytree(folder, start := f"{folder}.start")
    os.chdir(os.path.join(folder, "project"))
    assert main(sys.argv[3:]) == 0  # So that each run starts with its modules imported.
    os.chdir(start)
    shutil.rmtree(folder)
    for moment in itertools.count(1):
        count[0] = 0
        shutil.copytree(start, folder)
        with open(f"{folder}-{moment}.log", "w") as log:
            log.write(run(fault, folder, moment, count))
        os.rename(folder, f"{folder}-{moment}")
        if count[0] < moment:
            break
    os.rename(start, folder)


if __name__ == "__main__":
    run_all(*sys.argv[1:3])
