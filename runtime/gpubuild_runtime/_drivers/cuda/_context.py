"""Calls into NVIDIA's driver: starting it, reporting its errors and entering a device's context."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
import threading
import weakref
from functools import cache
from typing import Any

from ...driver import LaunchError, NoDevice

_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_OLDEST_VERSION = 12000
_OUT_OF_MEMORY, _NOT_INITIALIZED, _STUB_LIBRARY, _NO_DEVICE = 2, 3, 34, 100
_USE_SPAWN = (
    "CUDA cannot be used in a process that was forked after its parent had used CUDA; start "
    'workers with multiprocessing.get_context("spawn")'
)
_FATAL = (700, 702, 710, 714, 715, 716, 717, 718, 719)
"""The faults in a kernel after which the driver refuses all work in the process."""


class DriverError(LaunchError):
    """A call into the driver failed."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status

    @property
    def out_of_memory(self) -> bool:
        return self.status == _OUT_OF_MEMORY


class Api:
    """The started driver.

    Calls go through cuda-bindings, apart from the three that every launch makes: ctypes takes
    arguments that are already converted, and makes no objects for the results.
    """

    def __init__(self) -> None:
        try:
            self.library = ctypes.CDLL(_LIBRARY)
        except OSError:
            raise NoDevice(f"NVIDIA's driver is not installed ({_LIBRARY} is missing)") from None
        self.forked = False
        self.contexts: weakref.WeakSet[CudaContext] = weakref.WeakSet()
        version = ctypes.c_int()
        if self.library.cuDriverGetVersion(ctypes.byref(version)) == _STUB_LIBRARY:
            raise NoDevice(f"{_LIBRARY} is a toolkit's stub, and no driver")
        self.version = f"{version.value // 1000}.{version.value % 1000 // 10}"
        if version.value < _OLDEST_VERSION:
            raise LaunchError(
                f"NVIDIA's driver supports CUDA {self.version}, and gpubuild needs 12.0 or later "
                "(driver 525); update the driver"
            )
        starter = threading.Thread(target=self._warm_up)
        starter.start()
        try:
            from cuda.bindings import driver
        except ImportError:
            raise NoDevice("the cuda-bindings package is not installed") from None
        finally:
            starter.join()
        self.bindings: Any = driver
        # These two never wait, so they need not pay for releasing the interpreter's lock.
        holding_lock = ctypes.PyDLL(_LIBRARY)
        self.push_context = holding_lock.cuCtxPushCurrent_v2
        self.pop_context = holding_lock.cuCtxPopCurrent_v2
        status = self.library.cuInit(0)
        if status == _NO_DEVICE:
            raise NoDevice("NVIDIA's driver finds no GPU")
        if status == _NOT_INITIALIZED:
            raise LaunchError(f"{self.error('starting CUDA', status)}. {_USE_SPAWN}")
        if status:
            raise self.error("starting CUDA", status)
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._disown)

    def _warm_up(self) -> None:
        """Start the driver while its bindings are imported, since each takes a while.

        An only GPU is about to be used, so its context is made too. Errors show at the real calls.
        """
        library, count, device = self.library, ctypes.c_int(), ctypes.c_int()
        failed = library.cuInit(0) or library.cuDeviceGetCount(ctypes.byref(count))
        if not failed and count.value == 1 and not library.cuDeviceGet(ctypes.byref(device), 0):
            library.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), device)

    def _disown(self) -> None:
        self.forked = True
        for context in self.contexts:
            context.handle.value = None  # Makes launches fail without a test of their own.

    def check_process(self) -> None:
        """Refuse to go on in a forked child, where the parent's handles mean nothing."""
        if self.forked:
            raise DriverError(_USE_SPAWN)

    def call(self, name: str, *arguments: Any) -> Any:
        """Call a function of the driver, and give its one result, if it has any."""
        self.check_process()
        try:
            status, *results = getattr(self.bindings, name)(*arguments)
        except RuntimeError as error:
            raise DriverError(
                f"NVIDIA's driver (CUDA {self.version}) is too old for the installed "
                f"cuda-bindings: {error}; update the driver, or install 'cuda-bindings<13'"
            ) from None
        if status:
            raise self.error(name, int(status))
        return results[0] if results else None

    def error(self, action: str, status: int) -> DriverError:
        """The exception for a status that is not success."""
        if self.forked:
            return DriverError(_USE_SPAWN, status)
        name, text = ctypes.c_char_p(b"unknown"), ctypes.c_char_p(b"")
        self.library.cuGetErrorName(status, ctypes.byref(name))
        self.library.cuGetErrorString(status, ctypes.byref(text))
        message = f"{action} failed: {(text.value or b'').decode()} "
        message += f"({name.value.decode() if name.value else status})"
        if status in _FATAL:
            message += (
                ". A kernel that was launched earlier has faulted, and this process cannot use "
                "the GPU again; if it was one of gpubuild's, GPUBUILD_CHECKED=1 may name the line"
            )
        return DriverError(message, status)


@cache
def start() -> Api:
    """The driver, which is started on first use."""
    return Api()


class CudaContext:
    """A device's primary context, which PyTorch, CuPy and JAX share.

    It is made at first use, and is current only inside `with`, so that each thread's own current
    context stays as it was.
    """

    def __init__(self, api: Api, device: Any) -> None:
        self.api = api
        self.handle = ctypes.c_void_p()
        self.capture_lock = threading.RLock()
        """Held while a graph is captured, when waiting for the whole device would spoil it."""
        self._device = device
        api.contexts.add(self)

    def __enter__(self) -> Api:
        api = self.api
        if not self.handle:
            self.handle.value = int(api.call("cuDevicePrimaryCtxRetain", self._device))
        if status := api.push_context(self.handle):
            raise api.error("entering the GPU's context", status)
        return api

    def __exit__(self, *exception: object) -> None:
        self.api.pop_context(None)

    def call(self, name: str, *arguments: Any) -> Any:
        """Make one call in this context."""
        with self as api:
            return api.call(name, *arguments)

    def synchronize(self) -> None:
        """Wait for the work on every stream."""
        self.api.check_process()  # A fork may have left the lock held.
        with self.capture_lock:
            self.call("cuCtxSynchronize")

    def release(self, name: str, handle: Any) -> None:
        """Destroy something, from a finalizer: after a fork or a fault there is nothing to do."""
        with contextlib.suppress(DriverError):
            self.call(name, handle)
