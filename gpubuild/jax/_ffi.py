"""The part of XLA's C interface for custom calls (`xla/ffi/api/c_api.h`) that a launch needs.

Every struct starts with its size and a list of extensions, and grows only at its end.
"""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

from gpubuild_runtime import LaunchError

_MAJOR_VERSION = 0
_FIRST_MINOR_VERSION = 1
"""That of an XLA which does not yet say what its own is."""
_METADATA_EXTENSION = 1
_UNKNOWN_ERROR = 2

_HEADER = ("size", c_size_t), ("extensions", c_void_p)
_Function = ctypes.CFUNCTYPE(c_void_p, c_void_p)
"""Takes a struct of arguments, and gives an error or null."""


class _Version(ctypes.Structure):
    _fields_ = (*_HEADER, ("major", c_int), ("minor", c_int))


class _Metadata(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("version", _Version), ("traits", ctypes.c_uint32))


class _Extension(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("kind", c_int),
        ("next", c_void_p),
        ("metadata", POINTER(_Metadata)),
    )


class _Api(ctypes.Structure):
    _fields_ = (
        *_HEADER,
        ("version", _Version),
        ("internal", c_void_p),
        ("create_error", _Function),
        ("_", c_void_p * 3),
        ("get_stream", _Function),
        ("__", c_void_p * 12),
        ("get_ordinal", _Function),
    )


class _Error(ctypes.Structure):
    _fields_ = (*_HEADER, ("message", c_char_p), ("code", c_int))


class _StreamQuery(ctypes.Structure):
    _fields_ = (*_HEADER, ("context", c_void_p), ("answer", c_size_t))


class _OrdinalQuery(ctypes.Structure):
    _fields_ = (*_HEADER, ("context", c_void_p), ("answer", ctypes.c_int32))


class _Buffer(ctypes.Structure):
    _fields_ = (
        *_HEADER,
        ("dtype", c_int),
        ("address", c_size_t),
        ("rank", c_int64),
        ("shape", POINTER(c_int64)),
    )


class _Buffers(ctypes.Structure):
    _fields_ = (
        *_HEADER,
        ("count", c_int64),
        ("kinds", c_void_p),
        ("items", POINTER(c_size_t)),
    )


class _Span(ctypes.Structure):
    _fields_ = (("start", c_void_p), ("length", c_size_t))


class _Attributes(ctypes.Structure):
    _fields_ = (
        *_HEADER,
        ("count", c_int64),
        ("kinds", c_void_p),
        ("names", c_void_p),
        ("items", POINTER(c_size_t)),
    )


class CallFrame(ctypes.Structure):
    """One custom call."""

    _fields_ = (
        *_HEADER,
        ("api", POINTER(_Api)),
        ("context", c_void_p),
        ("stage", c_int),
        ("operands", _Buffers),
        ("results", _Buffers),
        ("attributes", _Attributes),
    )

    def buffers(self) -> list[tuple[tuple[int, ...], int]]:
        """The shape and the address of each operand, and then of each result."""
        lists = self.operands, self.results
        found = (_Buffer.from_address(at) for each in lists for at in each.items[: each.count])
        return [(tuple(buffer.shape[: buffer.rank]), buffer.address) for buffer in found]

    def text(self) -> bytes:
        """Its only attribute, which is a string."""
        span = _Span.from_address(self.attributes.items[0])
        return ctypes.string_at(span.start, span.length)

    def stream(self) -> int:
        """The `CUstream` that it is to run on."""
        return self._ask(self.api[0].get_stream, _StreamQuery, "stream")

    def ordinal(self) -> int:
        """The number of its device."""
        return self._ask(self.api[0].get_ordinal, _OrdinalQuery, "device")

    def _ask(self, function: Any, kind: Any, what: str) -> int:
        query = kind(ctypes.sizeof(kind), None, self.context)
        if function(ctypes.addressof(query)):
            raise LaunchError(f"XLA did not say on which {what} the kernel is to run")
        return int(query.answer)


_thread = threading.local()


def handler(execute: Callable[[CallFrame], None]) -> Any:
    """A C function that XLA can register. An exception becomes the computation's error."""

    def handle(address: int) -> int | None:
        frame = CallFrame.from_address(address)
        if frame.extensions:
            extension = _Extension.from_address(frame.extensions)
            if extension.kind == _METADATA_EXTENSION:
                # Minor versions only add to what is used here, and XLA refuses old ones in time.
                minor = frame.api[0].version.minor if frame.api else _FIRST_MINOR_VERSION
                metadata = extension.metadata[0]
                metadata.version = _Version(ctypes.sizeof(_Version), None, _MAJOR_VERSION, minor)
                metadata.traits = 0
                return None
        try:
            if not hasattr(_thread, "state"):
                # Else Python forgets one of XLA's threads after each call, and with it the scratch
                # memory that a kernel keeps for each thread.
                _thread.state = ctypes.pythonapi.PyGILState_Ensure()
            execute(frame)
        except BaseException as error:
            message = f"{type(error).__name__}: {error}".encode(errors="replace")
            arguments = _Error(ctypes.sizeof(_Error), None, message, _UNKNOWN_ERROR)
            made: int = frame.api[0].create_error(ctypes.addressof(arguments))
            return made
        return None

    return _Function(handle)
