"""Operators and functions on whole arrays. Their results are NumPy's own arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from . import numbers
from .arrays import Array, Picked, is_array

_Function = Callable[..., Any]
_VIEWS = {np.asarray, np.ascontiguousarray, np.ravel, np.reshape, np.broadcast_to}
_VIEWS |= {np.flip, np.flipud, np.fliplr, np.transpose, np.swapaxes, np.moveaxis}
_VIEWS |= {np.expand_dims, np.squeeze, np.rot90}


def elementwise(function: _Function, *operands: Any, out: Any = None, **options: Any) -> Any:
    """A function of numbers, applied to each element if any operand is an array."""
    if not any(map(is_array, operands)):
        return _into(out, function(*operands, **options))
    arrays = [np.asarray(each) if is_array(each) else None for each in operands]
    shape = np.broadcast_shapes(*(each.shape for each in arrays if each is not None))
    spread = [each if each is None else np.broadcast_to(each, shape) for each in arrays]
    pairs = list(zip(operands, spread, strict=True))
    results = [
        function(*(own if array is None else array[index] for own, array in pairs), **options)
        for index in np.ndindex(shape)
    ]
    if results and isinstance(results[0], tuple):  # As from `np.modf`.
        return tuple(_as_array(column, shape) for column in zip(*results, strict=True))
    return _into(out, _as_array(results, shape))


def _as_array(items: Iterable[Any], shape: tuple[int, ...]) -> Any:
    return np.array([*map(numbers.numpy_value, items)]).reshape(shape)


def with_output(function: _Function, inputs: int, *arguments: Any, **options: Any) -> Any:
    """A ufunc, whose `out` may also follow its inputs."""
    if arguments[inputs:]:
        options["out"] = arguments[inputs]
    return elementwise(function, *arguments[:inputs], **options)


def update_at(operate: _Function, array: Any, index: Any, values: Any) -> None:
    """`np.add.at` and its like."""
    if isinstance(array, np.ndarray):
        array = Array(array, array.dtype.type, "array", None)
    picked = Picked(array, index if isinstance(index, tuple) else (index,))
    spread = np.broadcast_to(np.asarray(values), picked.shape).flat
    for element, value in zip(picked.elements, spread, strict=True):
        element.store(operate(element.load(), value))


def as_numpys(value: Any) -> Any:
    """NumPy's type for one of numba's. Anything else stays."""
    is_numbas = type(value).__module__ == "numba.core.types.scalars"
    return getattr(np, value.name) if is_numbas else value


def by_numpy(function: _Function, *arguments: Any, out: Any = None, **options: Any) -> Any:
    """One of NumPy's functions of arrays, such as a reduction."""
    arguments = tuple(map(as_numpys, arguments))
    options = {name: as_numpys(value) for name, value in options.items()}
    if options.get("dtype") is int:
        options["dtype"] = numbers.numpy_value(0).dtype
    if function in _VIEWS and type(array := arguments[0]) is Array:
        data = function(array.data, *arguments[1:], **options)
        if np.may_share_memory(data, array.data):
            return array.viewing(data)
    ready = [_widened(np.asarray(each)) if is_array(each) else each for each in arguments]
    result = function(*ready, **options)
    if result is None and type(arguments[0]) is Array:  # In place, as `fill_diagonal` is.
        for index in np.argwhere(ready[0] != arguments[0].data):
            arguments[0][tuple(map(int, index))] = ready[0][tuple(index)]
    result = tuple(result) if isinstance(result, tuple) else result
    result = result[()] if isinstance(result, np.ndarray) and not result.ndim else result
    takes_longs = any(getattr(each, "dtype", None) == np.int64 for each in ready)
    if type(result) is np.int64 and not takes_longs:  # A position, a count or a sum.
        result = numbers.as_kind(int(result), type(numbers.integer(0)))
    return _into(out, result)


def _widened(array: Any) -> Any:
    is_narrow = numbers.KINDS.get(array.dtype.type) is np.float32
    return array.astype(np.float32) if is_narrow else array


def _into(out: Any, result: Any) -> Any:
    if out is None:
        return result
    out[...] = result
    return out


def attribute(array: Array, name: str) -> Any:
    """An attribute that an array has from NumPy."""
    if name == "itemsize":
        return array.data.itemsize
    if name == "T":
        return array.viewing(array.data.T)
    if name in ("real", "imag"):
        data = getattr(array.data, name)
        return Array(data, data.dtype.type, f"{array.name}.{name}", array.shadow)
    if name in ("ravel", "reshape"):

        def reshaped(*shape: Any) -> Any:
            data = getattr(array.data, name)(*shape)
            is_view = np.may_share_memory(data, array.data)
            return array.viewing(data) if is_view else np.asarray(array).reshape(data.shape)

        return reshaped
    if name in ("swapaxes", "squeeze", "transpose"):
        return lambda *given, **named: array.viewing(getattr(array.data, name)(*given, **named))
    if name == "flat":
        return attribute(array, "reshape")(-1)
    if name == "fill":
        return array.store
    if name == "sort":
        return lambda *given, **named: array.store(np.sort(array, *given, **named))
    if name == "astype":
        return lambda dtype: elementwise(lambda v: numbers.convert(v, np.dtype(dtype).type), array)
    if name == "copy":
        return lambda: np.array(array)
    return lambda *given, **named: by_numpy(getattr(np.ndarray, name), array, *given, **named)
