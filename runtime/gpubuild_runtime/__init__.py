"""What launches kernels, and the names that kernels are written with. It holds no compiler."""

import typing as _typing

from ._cudart.textures import texture
from ._device.array import DeviceArray
from ._device.device import Device
from ._device.discovery import device, devices
from ._device.streams import CommandList, Event, Stream
from ._errors import ArgumentError, ArtifactError, CompileError, Error, KernelError, LaunchError
from ._kernels.kernel import Kernel, auto_reload
from ._kernels.load import load
from ._kernels.python_kernel import PythonKernel, kernel
from ._language.names import (
    WARP_SIZE,
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_exchange,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_xor,
    ballot,
    barrier,
    bitcast,
    block_dim,
    block_idx,
    block_reduce,
    block_scan,
    block_sum,
    c64,
    c128,
    clz,
    combine,
    dtype,
    f16,
    f32,
    f64,
    fence,
    fence_system,
    fma,
    forall,
    global_dim,
    global_idx,
    grid_dim,
    i8,
    i16,
    i32,
    i64,
    lane,
    local,
    popcount,
    rsqrt,
    shared,
    shuffle,
    shuffle_down,
    shuffle_up,
    shuffle_xor,
    thread_idx,
    u8,
    u16,
    u32,
    u64,
    warp_all,
    warp_any,
    warp_reduce,
    warp_scan,
    warp_sum,
)
from ._language.random import random_bits, random_normal, random_uniform

if _typing.TYPE_CHECKING:
    from ._language import names as _names

    # With `Any`, a kernel's body keeps its types, and its callers may pass any library's arrays.
    _T = _typing.TypeVar("_T")
    Array: _typing.TypeAlias = _names.Array[_T] | _typing.Any
    Array2D: _typing.TypeAlias = _names.Array2D[_T] | _typing.Any
    Array3D: _typing.TypeAlias = _names.Array3D[_T] | _typing.Any
    Array4D: _typing.TypeAlias = _names.Array4D[_T] | _typing.Any
    Array5D: _typing.TypeAlias = _names.Array5D[_T] | _typing.Any
    Array6D: _typing.TypeAlias = _names.Array6D[_T] | _typing.Any
else:
    from ._language.names import Array, Array2D, Array3D, Array4D, Array5D, Array6D

__all__ = [
    "WARP_SIZE",
    "ArgumentError",
    "Array",
    "Array2D",
    "Array3D",
    "Array4D",
    "Array5D",
    "Array6D",
    "ArtifactError",
    "CommandList",
    "CompileError",
    "Device",
    "DeviceArray",
    "Error",
    "Event",
    "Kernel",
    "KernelError",
    "LaunchError",
    "PythonKernel",
    "Stream",
    "atomic_add",
    "atomic_and",
    "atomic_cas",
    "atomic_exchange",
    "atomic_max",
    "atomic_min",
    "atomic_or",
    "atomic_xor",
    "auto_reload",
    "ballot",
    "barrier",
    "bitcast",
    "block_dim",
    "block_idx",
    "block_reduce",
    "block_scan",
    "block_sum",
    "c64",
    "c128",
    "clz",
    "combine",
    "device",
    "devices",
    "dtype",
    "f16",
    "f32",
    "f64",
    "fence",
    "fence_system",
    "fma",
    "forall",
    "global_dim",
    "global_idx",
    "grid_dim",
    "i8",
    "i16",
    "i32",
    "i64",
    "kernel",
    "lane",
    "load",
    "local",
    "popcount",
    "random_bits",
    "random_normal",
    "random_uniform",
    "rsqrt",
    "shared",
    "shuffle",
    "shuffle_down",
    "shuffle_up",
    "shuffle_xor",
    "texture",
    "thread_idx",
    "u8",
    "u16",
    "u32",
    "u64",
    "warp_all",
    "warp_any",
    "warp_reduce",
    "warp_scan",
    "warp_sum",
]

if _typing.TYPE_CHECKING:
    from ._language.names import bf16, f8e4m3, f8e5m2

    __all__ += ["bf16", "f8e4m3", "f8e5m2"]
else:

    def __getattr__(name: str) -> object:
        """The types of ml_dtypes, which is imported only for those who use them."""
        from ._format.datatypes import Scalar

        for scalar in Scalar:
            if scalar.is_emulated and scalar.value == name:
                return scalar.dtype.type
        raise AttributeError(f"module 'gpubuild' has no attribute {name!r}", name=name)
