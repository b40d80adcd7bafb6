"""An NVIDIA GPU in software: a stand-in for the driver that interprets the PTX it is given."""

import ctypes
import hashlib
import os
import subprocess
from pathlib import Path

import filelock

from gpubuild._host.cache.store import Cache

HERE = Path(__file__).parent
_FLAGS = "-std=c++17 -O2 -frounding-math -ffp-contract=off -shared -fPIC -pthread"


def built():
    """The library, alone in its folder."""
    sources = b"".join(path.read_bytes() for path in sorted(HERE.glob("*.[ch]*")))
    folder = Cache.default().plugin_folder("emulator") / hashlib.sha256(sources).hexdigest()[:16]
    library = folder / "libcuda.so.1"
    with filelock.FileLock(folder / "lock"):
        if not library.exists():
            command = ["c++", *_FLAGS.split(), f"-Wl,-soname,{library.name}", HERE / "driver.cpp"]
            subprocess.run([*command, "-o", library, "-ldl"], check=True)
    return library


def variables():
    """What makes it the CUDA driver of another process."""
    paths = str(built().parent), os.environ.get("LD_LIBRARY_PATH")
    return {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, paths))}


def install():
    """Make it the CUDA driver of this process, and of those that it starts."""
    os.environ.update(variables())
    ctypes.CDLL(str(built()))
