"""Recognises the arrays of other libraries, without importing any of them."""

from __future__ import annotations

import functools
import sys
from typing import Any

import numpy as np

from . import _dlpack
from ._devices import device, processors_of
from ._operands import Operand
from ._streams import as_stream

_IMMUTABLE = "is a JAX array, which is immutable"
_NEEDS_GRAD = "is a tensor that requires grad, and autograd would not see the change"


def adopt(value: Any) -> Operand | None:
    """Describe another library's array, or give None. Raises `BufferError` if it is unusable."""
    library = type(value).__module__.partition(".")[0]
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return _tensor(torch, value)
    if (cupy := sys.modules.get("cupy")) and isinstance(value, cupy.ndarray):
        gpu = device(f"cuda:{value.device.id}")
        stream = as_stream(gpu, cupy.cuda.get_current_stream(value.device.id))
        # Not pooled: CuPy hands memory back to the stream that allocated it, which may be another.
        return Operand(
            value.data.ptr, value.shape, value.strides, value.dtype, gpu, value, stream=stream
        )
    try:
        if hasattr(value, "__dlpack_device__"):
            return _dlpack_array(value, _IMMUTABLE if library in ("jax", "jaxlib") else "")
        if hasattr(value, "__cuda_array_interface__"):
            return _cuda_array(value, value.__cuda_array_interface__)
    except (RuntimeError, TypeError, ValueError, KeyError) as error:
        raise BufferError(f"{library} did not hand it over: {error}") from error
    if isinstance(value, bytes | bytearray | memoryview) or library == "array":
        return Operand.of_host(np.asarray(memoryview(value)))
    return None


@functools.cache
def _torch_dtype(dtype: object) -> np.dtype[Any]:
    try:
        found = np.dtype(str(dtype).removeprefix("torch."))
    except TypeError:
        raise BufferError(f"kernels have no type for its dtype, {dtype}") from None
    return found


def _tensor(torch: Any, tensor: Any) -> Operand:
    if tensor.layout is not torch.strided or tensor.is_neg() or tensor.is_nested:
        raise BufferError("its elements are not stored plainly")
    dtype, read_only = _torch_dtype(tensor.dtype), _NEEDS_GRAD if tensor.requires_grad else ""
    strides = tuple(stride * dtype.itemsize for stride in tensor.stride())
    operand = Operand(
        tensor.data_ptr(), tuple(tensor.shape), strides, dtype, None, tensor, read_only
    )
    if tensor.is_cpu:
        return Operand.of_host(operand.outline() if tensor.numel() else _empty(operand), read_only)
    if not tensor.is_cuda or torch.version.hip:
        raise BufferError(f"it is on {tensor.device}, whose memory gpubuild cannot use")
    operand.device = device(f"cuda:{tensor.get_device()}")
    operand.stream = as_stream(operand.device, torch.cuda.current_stream(tensor.device))
    operand.pooled = True
    return operand


def _empty(operand: Operand) -> np.ndarray[Any, Any]:
    return np.empty(operand.shape, operand.dtype)


def _dlpack_array(value: Any, read_only: str) -> Operand:
    kind, number = value.__dlpack_device__()
    on_host = kind in (_dlpack.CPU, _dlpack.CUDA_HOST)
    if not on_host and kind not in (_dlpack.CUDA, _dlpack.CUDA_MANAGED):
        raise BufferError(f"it is on DLPack device type {int(kind)}, which gpubuild cannot use")
    gpu = None if on_host else device(f"cuda:{number}")
    # 1 is DLPack's name for the default stream, which the producer then makes wait for its work.
    got = _dlpack.borrow(value, None if on_host else 1)
    read_only = read_only or ("is read-only" if got.read_only else "")
    owner = (value, got.capsule)
    operand = Operand(got.address, got.shape, got.strides, got.dtype, gpu, owner, read_only)
    if gpu is None:
        return Operand.of_host(operand.outline() if operand.nbytes else _empty(operand), read_only)
    operand.stream = gpu._default_stream
    return operand


def _cuda_array(value: object, interface: dict[str, Any]) -> Operand:
    if interface.get("mask") is not None:
        raise BufferError("it has a mask")
    address, read_only = interface["data"]
    gpus = processors_of("cuda")
    number = next((k for k, gpu in enumerate(gpus) if not address or gpu.owns(address)), None)
    if number is None:
        raise BufferError("its memory is on no CUDA device")
    gpu, dtype = device(f"cuda:{number}"), np.dtype(interface["typestr"])
    if dtype.kind == "V" and "descr" in interface:
        dtype = np.lib.format.descr_to_dtype(interface["descr"])
    strides = interface.get("strides")
    return Operand(
        address,
        tuple(interface["shape"]),
        strides and tuple(strides),
        dtype,
        gpu,
        value,
        "is read-only" if read_only else "",
        stream=as_stream(gpu, interface.get("stream")),
    )
