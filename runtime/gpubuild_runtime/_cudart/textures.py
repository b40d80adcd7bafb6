"""`gb.texture`: the argument for a texture or a surface of a CUDA C++ kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from .._device.array import DeviceArray
from .._errors import ArgumentError

AddressMode: TypeAlias = Literal["wrap", "clamp", "mirror", "border"]
_KINDS = "iuf"
"""In the order of `cudaChannelFormatKind`."""


def texture(
    array: np.ndarray[Any, Any] | DeviceArray,
    *,
    channels: Literal[1, 2, 4] = 1,
    address: AddressMode | Sequence[AddressMode] = "clamp",
    filter: Literal["point", "linear"] = "point",
    normalized_coordinates: bool = False,
    normalized_values: bool = False,
    border: Sequence[float] = (),
) -> tuple[Any, ...]:
    """A texture or a surface over a contiguous array, whose memory it shares.

    The array's axes are (layer or z, y, x), or the last of those, and then one for `channels` if
    there are several. `address` may give a mode each for x, y and z. With `normalized_values`,
    integers are read as floats of up to 1.
    """
    if not isinstance(array, np.ndarray | DeviceArray):
        raise ArgumentError(f"a texture takes a NumPy or device array, not {type(array).__name__}")
    dtype, shape = array.dtype, array.shape[: -1 if channels > 1 else None]
    modes = [address] * 3 if isinstance(address, str) else [*address, "clamp", "clamp"][:3]
    is_float = dtype.kind == "f"
    needs = {
        "integers or floats of up to 32 bits": dtype.kind in _KINDS and dtype.itemsize <= 4,
        "its numbers in native byte order": dtype.isnative,
        "1 channel, or 2 or 4 along the last axis": channels == 1
        or (channels in (2, 4) and array.shape[-1:] == (channels,)),
        "1 to 3 axes of texels": 1 <= len(shape) <= 3,
        "a contiguous array": array.flags.c_contiguous
        if isinstance(array, np.ndarray)
        else array._operand.strides is None,
        f"address modes among {get_args(AddressMode)}": set(modes) <= set(get_args(AddressMode)),
        "the filter 'point' or 'linear'": filter in ("point", "linear"),
        "floats or `normalized_values`, to filter": filter != "linear"
        or is_float
        or normalized_values,
        "8- or 16-bit integers, to normalize": not normalized_values
        or (not is_float and dtype.itemsize < 4),
    }
    for need, is_met in needs.items():
        if not is_met:
            raise ArgumentError(f"a texture needs {need}; this is a {dtype} array of {array.shape}")
    if isinstance(array, np.ndarray):
        data: Any = array.reshape(-1).view(np.uint8)
    else:
        data = DeviceArray(
            array._buffer, array._operand.address, (array.nbytes,), None, np.dtype("u1")
        )
    depth, height, width = (1, 1, *shape)[-3:]
    # The members of `__gb_texture`, in plugins/gpubuild_cuda/include/gpubuild/texture_api.h.
    return (
        *(data, width * channels * dtype.itemsize, width, height, depth),
        *(8 * dtype.itemsize, channels, _KINDS.index(dtype.kind)),
        *(filter == "linear", normalized_coordinates, normalized_values),
        [get_args(AddressMode).index(mode) for mode in modes],
        [*border, 0, 0, 0, 0][:4],
    )
