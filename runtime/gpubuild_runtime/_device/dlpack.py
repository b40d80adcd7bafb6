"""DLPack capsules: reading another library's, and making ours."""

from __future__ import annotations

import ctypes
import functools
from typing import Any, NamedTuple

import numpy as np

from .._format.datatypes import Scalar

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
_READ_ONLY, _COPIED = 1, 2
UNVERSIONED = "comes in a DLPack capsule with no version, which cannot say whether it is read-only"
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_EMULATED = {(s.dlpack_code, s.bits): s for s in Scalar if s.is_emulated}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


@functools.cache
def _capsule_api() -> tuple[Any, Any]:
    # Prototypes of our own: those on `ctypes.pythonapi` are shared with every other library.
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    api = ctypes.pythonapi
    return name(("PyCapsule_GetName", api)), pointer(("PyCapsule_GetPointer", api))


def _open(capsule: object) -> tuple[_Tensor, _Versioned | None]:
    get_name, get_pointer = _capsule_api()
    name = get_name(capsule)
    if name == b"dltensor":
        return _Tensor.from_address(get_pointer(capsule, name)), None
    versioned = _Versioned.from_address(get_pointer(capsule, b"dltensor_versioned"))
    if versioned.major != 1:
        raise BufferError(f"it uses DLPack {versioned.major}, and only version 1 is known")
    return versioned.tensor, versioned


class Borrowed(NamedTuple):
    """Another library's array. The capsule is never consumed, so dropping it releases the array."""

    capsule: object
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    dtype: np.dtype[Any]
    read_only: str
    """Why it must not be written, as the end of a sentence about it."""


def borrow(array: Any, kinds: tuple[int, ...], stream: int | None) -> Borrowed:
    """Ask for an array in place, on one of some kinds of device, made ready for a stream."""
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0), copy=False)
    except TypeError:
        capsule = array.__dlpack__(stream=stream)
    tensor, header = _open(capsule)
    if tensor.device_type not in kinds:
        raise BufferError("its capsule and its __dlpack_device__ name different devices")
    emulated = _EMULATED.get((tensor.code, tensor.bits))
    if not (tensor.code in _KINDS or emulated) or tensor.lanes != 1 or tensor.bits % 8:
        raise BufferError(f"kernels have no type for its dtype, {getattr(array, 'dtype', '?')}")
    dtype = emulated.dtype if emulated else np.dtype(f"{_KINDS[tensor.code]}{tensor.bits // 8}")
    axes = range(tensor.ndim)
    strides = tuple(tensor.strides[k] * dtype.itemsize for k in axes) if tensor.strides else None
    shape = tuple(tensor.shape[k] for k in axes)
    address = tensor.data + tensor.byte_offset
    flags = header.flags if header else 0
    read_only = "is read-only" if flags & _READ_ONLY else ""
    if header is None:
        read_only = UNVERSIONED
    if flags & _COPIED:
        read_only = "is handed over only as a copy"
    return Borrowed(capsule, address, shape, strides, dtype, read_only)


def lend(
    outline: np.ndarray[Any, Any], device: tuple[int, int], versioned: bool, copied: bool
) -> object:
    """A capsule for device memory that a NumPy array outlines.

    NumPy makes it, and we only amend it, because a deleter written in Python is unsafe
    while an exception is pending and at exit.
    """
    scalar = Scalar.of(outline.dtype)
    if emulated := scalar if scalar and scalar.is_emulated else None:
        outline = outline.view(f"u{emulated.size}")  # NumPy exports only its own types.
    try:
        capsule = outline.__dlpack__(max_version=(1, 0) if versioned else None)
    except TypeError:  # NumPy 2.0 makes only the older kind, which every consumer must take.
        capsule = outline.__dlpack__()
    tensor, header = _open(capsule)
    tensor.device_type, tensor.device_id = device
    if emulated:
        tensor.code = emulated.dlpack_code
    if not outline.size:
        tensor.data = 0
    if header and copied:
        header.flags |= _COPIED
    return capsule
