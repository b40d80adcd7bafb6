"""Finds drivers and their devices, and picks the default one."""

from __future__ import annotations

import copyreg
import functools
import importlib
import os
import threading
import warnings
from collections.abc import Collection, Iterator, Sequence
from typing import Any, cast

from .._errors import Error, LaunchError
from ..driver import INTERFACE_VERSION, Driver, NoDevice, Processor
from . import array
from .device import Device
from .operands import Operand

# These are entry points too, but reading every distribution's metadata would take longer than all
# the rest of a first launch.
_USUAL = {
    "cuda": ("gpubuild_runtime._drivers.cuda", "CudaDriver"),
    "cpu": ("gpubuild_runtime._drivers.cpu", "CpuDriver"),
}

SIMULATOR = "python"
"""It runs Python kernels in CPython, and others as the CPU does. `devices` leaves it out."""

DEFAULT_BACKENDS = frozenset({"nvvm", "cpu"})

_lock = threading.RLock()
_opened: dict[str, tuple[Driver, list[Device]] | Error] = {}
_by_name: dict[str, Device] = {}
_warned: set[str] = set()


@functools.cache
def _entry_points() -> dict[str, list[Any]]:
    from importlib.metadata import entry_points

    found: dict[str, list[Any]] = {kind: [] for kind in _USUAL}
    for entry in entry_points(group="gpubuild.drivers"):
        found.setdefault(entry.name, []).append(entry)
    return found


def _driver_class(kind: str) -> type[Driver]:
    if kind == SIMULATOR:
        return _driver_class("cpu")
    if kind in _USUAL:
        module, name = _USUAL[kind]
        return cast("type[Driver]", getattr(importlib.import_module(module), name))
    entries = _entry_points().get(kind)
    if not entries:
        raise NoDevice(
            f"no driver has that name; these are installed: {', '.join(_entry_points())}"
        )
    owners = " and ".join(entry.dist.name for entry in entries)
    if len(entries) > 1:
        raise LaunchError(f"{owners} each have a driver named {kind!r}; uninstall one")
    try:
        driver: type[Driver] = entries[0].load()
    except Exception as error:
        raise LaunchError(f"the driver of {owners} fails to import: {error!r}") from error
    if (version := getattr(driver, "interface_version", None)) not in range(INTERFACE_VERSION + 1):
        raise LaunchError(
            f"the driver of {owners} is written for interface version {version}, "
            f"and this gpubuild has version {INTERFACE_VERSION}"
        )
    return driver


def _open(kind: str) -> tuple[Driver, list[Device]]:
    with _lock:
        if kind not in _opened:
            try:
                driver = _driver_class(kind)()
                found = enumerate(driver.processors())
                made = [Device(kind, k, driver.backend, p, _cuda_devices) for k, p in found]
                _opened[kind] = driver, made
            except Error as error:
                _opened[kind] = error
            except Exception as error:
                owners = " and ".join(entry.dist.name for entry in _entry_points()[kind])
                _opened[kind] = LaunchError(f"the driver of {owners} raised {error!r}")
        opened = _opened[kind]
    if isinstance(opened, Error):
        raise opened.with_traceback(None)
    return opened


def processors_of(kind: str) -> Sequence[Processor]:
    """A driver's devices, as it gave them."""
    return [found._processor for found in _open(kind)[1]]


def device(name: str | Device | None = None) -> Device:
    """A device by its name: "cuda", "cuda:1", "cpu", or another driver's, such as "opencl".

    Without a name, the device that a kernel with the default backends runs on.
    """
    if isinstance(name, Device):
        return name
    if name is None:
        return named_device() or next(preferred_devices(DEFAULT_BACKENDS))
    if name not in _by_name:
        kind, _, selector = str(name).partition(":")
        try:
            driver, found = _open(kind)
        except Error as error:
            raise LaunchError(f"there is no device {name!r}: {error}") from error.__cause__
        chosen = driver.select(processors_of(kind), selector or "0")
        if chosen is None:
            names = ", ".join(each.name for each in found) or "none"
            raise LaunchError(f"there is no device {name!r}; that driver has {names}")
        _by_name[name] = next(each for each in found if each._processor is chosen)
    return _by_name[name]


copyreg.pickle(Device, lambda found: (device, (found.name,)))


def _cuda_devices() -> list[Device]:
    device("cuda")
    return _open("cuda")[1]


def describe(value: Any) -> Operand | None:
    """Where an array of any library is, or None if the value is not an array."""
    return array.describe(value, _cuda_devices)


def devices() -> list[Device]:
    """Every device that works here: CUDA's, then other drivers', then the CPU."""
    kinds = sorted(_entry_points(), key=lambda kind: (kind == "cpu", kind != "cuda", kind))
    return [found for kind in kinds for found in _working(kind)]


def may_simulate() -> bool:
    """Whether the simulator has been asked for."""
    return SIMULATOR in _opened or os.environ.get("GPUBUILD_DEVICE", "").startswith(SIMULATOR)


def named_device() -> Device | None:
    """The device that `GPUBUILD_DEVICE` names, if it is set."""
    name = os.environ.get("GPUBUILD_DEVICE")
    try:
        return device(name) if name else None
    except LaunchError as error:
        raise LaunchError(f"{error} (GPUBUILD_DEVICE names it)") from error.__cause__


def preferred_devices(backends: Collection[str]) -> Iterator[Device]:
    """The devices for code of these backends, best first. Drivers start only when reached."""
    if "nvvm" in backends:
        yield from _working("cuda")[:1]
    others = []
    if not DEFAULT_BACKENDS.issuperset(backends):
        for kind in sorted(_entry_points().keys() - _USUAL.keys()):
            if _backend_of(kind) in backends:
                others += _working(kind)[:1]
                yield from (each for each in _working(kind)[:1] if each._processor.is_gpu)
    if "cpu" in backends:
        yield from _working("cpu")
    yield from (each for each in others if not each._processor.is_gpu)


def _backend_of(kind: str) -> str | None:
    try:
        return _driver_class(kind).backend
    except (Error, AttributeError):
        return None


def _working(kind: str) -> list[Device]:
    try:
        return _open(kind)[1]
    except NoDevice:
        return []
    except Error as error:
        warn_of_fallback(kind, error)
        return []


def warn_of_fallback(name: str, error: Error) -> None:
    """Say, once, that a device which is there is being passed over."""
    message = f"gpubuild is not using {name}: {error}"
    if message not in _warned:
        _warned.add(message)
        warnings.warn(message, RuntimeWarning, stacklevel=2)
