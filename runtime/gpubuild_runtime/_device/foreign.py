"""Recognises the arrays of other libraries, without importing any of them."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from . import dlpack
from .operands import Operand
from .pytorch import describe_tensor
from .streams import Stream, as_stream

if TYPE_CHECKING:
    from .device import Device

CudaDevices: TypeAlias = Callable[[], Sequence["Device"]]
"""Starts CUDA, and gives its devices by number."""

_ON_HOST, _ON_GPU = (dlpack.CPU, dlpack.CUDA_HOST), (dlpack.CUDA, dlpack.CUDA_MANAGED)
_NEWEST_INTERFACE = 3
_IMMUTABLE = "is a JAX array, which is immutable"


def adopt(value: Any, gpus: CudaDevices) -> Operand | None:
    """Describe another library's array, or give None. Raises `BufferError` if it is unusable."""
    library = type(value).__module__.partition(".")[0]
    if (cupy := sys.modules.get("cupy")) and isinstance(value, cupy.ndarray):
        return _cupy_array(cupy, value, _numbered(gpus, value.device.id))
    try:
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            return describe_tensor(torch, value, functools.partial(_numbered, gpus))
        if found := _by_protocol(value, _IMMUTABLE if library in ("jax", "jaxlib") else "", gpus):
            return found
    except (RuntimeError, TypeError, ValueError, KeyError) as error:
        raise BufferError(f"{library} did not hand it over: {error}") from error
    if isinstance(value, bytes | bytearray | memoryview) or library == "array":
        return Operand.of_host(np.asarray(memoryview(value)))
    return None


def _numbered(gpus: CudaDevices, number: int) -> Device:
    if not 0 <= number < len(found := gpus()):
        raise BufferError(f"it is on cuda:{number}, and there is no such device")
    return found[number]


def _cupy_array(cupy: Any, array: Any, gpu: Device) -> Operand:
    def follow() -> Stream:
        return as_stream(gpu, cupy.cuda.get_current_stream(array.device.id))

    # Not pooled: CuPy hands memory back to the stream that allocated it, which may be another.
    layout = array.data.ptr, array.shape, array.strides, array.dtype
    return Operand(*layout, gpu, array, stream=follow(), follow=follow)


def _by_protocol(value: Any, read_only: str, gpus: CudaDevices) -> Operand | None:
    if hasattr(value, "__dlpack_device__") and hasattr(value, "__dlpack__"):
        # The other protocol has records, and always says whether an array may be written.
        try:
            found = _dlpack_array(value, read_only, gpus)
            is_unsure = found.read_only == dlpack.UNVERSIONED
            if not (is_unsure and hasattr(value, "__cuda_array_interface__")):
                return found
        except BufferError:
            if not hasattr(value, "__cuda_array_interface__"):
                raise
    interface = getattr(value, "__cuda_array_interface__", None)
    return None if interface is None else _cuda_array(value, interface, read_only, gpus)


def _empty(operand: Operand) -> np.ndarray[Any, Any]:
    return np.empty(operand.shape, operand.dtype)


def _dlpack_array(value: Any, read_only: str, gpus: CudaDevices) -> Operand:
    kind, number = value.__dlpack_device__()
    on_host = kind in _ON_HOST
    if not on_host and kind not in _ON_GPU:
        raise BufferError(f"it is on DLPack device type {int(kind)}, which gpubuild cannot use")
    gpu = None if on_host else _numbered(gpus, number)
    # 1 is DLPack's name for the default stream, which the producer then makes wait for its work.
    got = dlpack.borrow(value, _ON_HOST, None) if on_host else dlpack.borrow(value, _ON_GPU, 1)
    read_only = read_only or got.read_only
    owner = (value, got.capsule)
    operand = Operand(got.address, got.shape, got.strides, got.dtype, gpu, owner, read_only)
    if gpu is None:
        return Operand.of_host(operand.outline() if operand.nbytes else _empty(operand), read_only)
    operand.stream = gpu._default_stream
    return operand


def _cuda_array(
    value: object, interface: dict[str, Any], read_only: str, gpus: CudaDevices
) -> Operand:
    if (version := interface.get("version", 0)) > _NEWEST_INTERFACE:
        raise BufferError(f"its __cuda_array_interface__ has version {version}, which is not known")
    if interface.get("mask") is not None:
        raise BufferError("it has a mask")
    address, is_read_only = interface["data"]
    read_only = read_only or ("is read-only" if is_read_only else "")
    shape, dtype = tuple(map(int, interface["shape"])), np.dtype(interface["typestr"])
    if dtype.kind == "V" and "descr" in interface:
        dtype = np.lib.format.descr_to_dtype(interface["descr"])
    if not address and 0 not in shape:
        raise BufferError("it has elements, but no address")
    if not address and len(gpus()) > 1:  # Nothing says where it is, so the other arguments decide.
        return Operand.of_host(np.empty(shape, dtype), read_only)
    gpu = next((each for each in gpus() if not address or each._processor.owns(address)), None)
    if gpu is None:
        raise BufferError("its memory is on no CUDA device")
    strides = interface.get("strides")
    strides = None if strides is None else tuple(map(int, strides))
    stream = as_stream(gpu, interface.get("stream"))
    return Operand(int(address), shape, strides, dtype, gpu, value, read_only, stream=stream)
