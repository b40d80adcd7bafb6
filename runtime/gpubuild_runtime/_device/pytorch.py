"""PyTorch's tensors, and what PyTorch has to be told of the work that is done on them."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._format.datatypes import Scalar
from .operands import Operand
from .streams import Stream, as_stream

if TYPE_CHECKING:
    from .device import Device

_NEEDS_GRAD = (
    "is a tensor that requires grad, and autograd would not see the kernel: make it an operator "
    "with gpubuild.torch.op, launch it under torch.no_grad() or inside a torch.autograd.Function, "
    "or pass tensor.detach()"
)


def describe_tensor(torch: Any, tensor: Any, gpu: Callable[[int], Device]) -> Operand:
    """Where a tensor is. Raises `BufferError` if it is unusable."""
    if _is_tracing(torch):
        raise BufferError(
            "PyTorch is tracing, and would leave this work out of the trace: make the kernel an "
            "operator with gpubuild.torch.op"
        )
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_neg():
        raise BufferError("its elements are not stored plainly")
    if tensor.is_conj():
        raise BufferError("its elements are not stored plainly: pass tensor.resolve_conj()")
    if not tensor.is_cpu and (not tensor.is_cuda or torch.version.hip):
        raise BufferError(f"it is on {tensor.device}, whose memory gpubuild cannot use")
    dtype, shape = numpy_dtype(tensor.dtype), tuple(tensor.shape)
    strides = tuple(stride * dtype.itemsize for stride in tensor.stride())
    operand = Operand(tensor.data_ptr(), shape, strides, dtype, None, tensor)
    if operand.nbytes and operand.address == tensor.storage_offset() * dtype.itemsize:
        raise BufferError("it has no memory of its own; of a DTensor, pass to_local()")
    if tensor.is_cpu:
        operand = Operand.of_host(operand.outline() if operand.nbytes else np.empty(shape, dtype))
    else:
        operand.device = gpu(tensor.get_device())
        operand.follow = functools.partial(_follow, torch, tensor, operand.device)
        operand.stream, operand.pooled = operand.follow(), True
    operand.note_write = functools.partial(torch.autograd.graph.increment_version, tensor)
    operand.unusable = _NEEDS_GRAD if is_differentiated(torch, tensor) else ""
    return operand


def _follow(torch: Any, tensor: Any, device: Device) -> Stream:
    """The current stream, for which the allocator then keeps the tensor's memory."""
    tensor.record_stream(current := torch.cuda.current_stream(tensor.device))
    return as_stream(device, current)


@functools.cache
def numpy_dtype(dtype: object) -> np.dtype[Any]:
    """NumPy's for one of PyTorch's. Raises `BufferError` if there is none."""
    name = str(dtype).removeprefix("torch.")
    try:
        return scalar.dtype if (scalar := Scalar.named(name)) else np.dtype(name)
    except TypeError:
        raise BufferError(f"kernels have no type for its dtype, {dtype}") from None


def is_differentiated(torch: Any, tensor: Any) -> bool:
    """Whether autograd would follow an operation on a tensor, in either direction."""
    if tensor.requires_grad and torch.is_grad_enabled():
        return True
    return torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None


def _is_tracing(torch: Any) -> bool:
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    mode = getattr(proxies, "get_proxy_mode", None) or getattr(
        proxies, "get_innermost_proxy_mode", None
    )
    return bool(torch.jit.is_tracing() or (mode and mode()))


def scalar_of(value: Any) -> Any:
    """A tensor of no dimensions as a number, and anything else as it is."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor) or value.ndim:
        return value
    if _is_tracing(torch) or is_differentiated(torch, value):
        raise BufferError("PyTorch is following this tensor, and would not see the kernel")
    return value.item()
