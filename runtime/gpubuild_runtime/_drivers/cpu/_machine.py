"""What this machine is: its platform, its instruction sets, and the cores that are ours."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from importlib import import_module

from ...driver import LaunchError

_MAX_THREADS = 1024


def platform_name() -> str:
    """This machine, as an artifact's target names it."""
    if sys.platform == "win32":
        system, machine = "windows", "aarch64" if "ARM64" in sys.version else "x86_64"
    else:
        system, machine = "macos" if sys.platform == "darwin" else sys.platform, os.uname().machine
    machine = "aarch64" if machine == "arm64" else machine
    return f"{system}-{machine}" + ("" if sys.maxsize > 2**32 else " (32-bit)")


def has_features(names: Iterable[str]) -> bool:
    """Whether the processor and the system support some instruction sets, by NumPy's names."""
    features = getattr(import_module("numpy._core._multiarray_umath"), "__cpu_features__", {})
    return all(features.get(name) for name in names)


def thread_count() -> int:
    """How many threads run blocks, the launching one included."""
    setting = os.environ.get("GPUBUILD_NUM_THREADS", "").strip()
    if setting:
        if not (setting.isdecimal() and 1 <= int(setting) <= _MAX_THREADS):
            raise LaunchError(
                f"GPUBUILD_NUM_THREADS must be a whole number from 1 to {_MAX_THREADS}, "
                f"not {setting!r}"
            )
        return int(setting)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _quota() or _MAX_THREADS)


def _quota(root: str = "/sys/fs/cgroup") -> int | None:
    """The cores' worth of time that a container allows. More threads would only be throttled."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            words = []
            for name in names:
                with open(f"{root}/{name}", encoding="ascii") as file:
                    words += file.read().split()
            allowed, period = map(int, words)
        except (OSError, ValueError):
            continue
        if allowed > 0 and period > 0:
            return -(-allowed // period)
    return None
