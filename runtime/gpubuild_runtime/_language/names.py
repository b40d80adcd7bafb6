"""The names that Python kernels are written with. docs/python.md is the reference.

The compiler knows each by identity and never reads its body. Those that mean something for one
thread also work in plain Python, on NumPy values, so that a helper can be tested without a device.
"""

from __future__ import annotations

import itertools
import math
import typing
from collections.abc import Callable, Iterator
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Final, Generic, NoReturn, Self, TypeAlias, TypeVar, overload

import numpy as np

from .._errors import Error
from .layouts import datatype_of

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

    # Checkers cannot follow weak types, so to them every width is Python's own number.
    i8: TypeAlias = int
    """A signed 8-bit integer, which widens to `int` when it is read. Calling it converts."""
    i16: TypeAlias = int
    """A signed 16-bit integer, which widens to `int` when it is read. Calling it converts."""
    i32: TypeAlias = int
    """A signed 32-bit integer. Calling it converts."""
    i64: TypeAlias = int
    """A signed 64-bit integer. Calling it converts."""
    u8: TypeAlias = int
    """An unsigned 8-bit integer, which widens to `int` when it is read. Calling it converts."""
    u16: TypeAlias = int
    """An unsigned 16-bit integer, which widens to `int` when it is read. Calling it converts."""
    u32: TypeAlias = int
    """An unsigned 32-bit integer. Calling it converts."""
    u64: TypeAlias = int
    """An unsigned 64-bit integer. Calling it converts."""
    f16: TypeAlias = float
    """A 16-bit float, which widens to f32 when it is read. Calling it converts."""
    bf16: TypeAlias = float
    """A bfloat16, which widens to f32 when it is read. Calling it converts."""
    f8e4m3: TypeAlias = float
    """An 8-bit float that saturates at 448, and widens to f32 when read. Calling it converts."""
    f8e5m2: TypeAlias = float
    """An 8-bit float that has infinities, and widens to f32 when read. Calling it converts."""
    f32: TypeAlias = float
    """A 32-bit float. Calling it converts."""
    f64: TypeAlias = float
    """A 64-bit float. Calling it converts."""
    c64: TypeAlias = complex
    """A complex number of two f32. Calling it converts."""
    c128: TypeAlias = complex
    """A complex number of two f64. Calling it converts."""
else:
    i8, i16, i32, i64 = np.int8, np.int16, np.int32, np.int64
    u8, u16, u32, u64 = np.uint8, np.uint16, np.uint32, np.uint64
    f16, f32, f64 = np.float16, np.float32, np.float64
    c64, c128 = np.complex64, np.complex128

WARP_SIZE: Final = 32
"""The number of threads in a warp, on every device."""

DEFAULT_RECURSION_DEPTH: Final = 64
"""How many calls of one function a thread may be in at once, unless its kernel says otherwise."""
MAX_RECURSION_DEPTH: Final = 1 << 16

_T = TypeVar("_T")
_Number = TypeVar("_Number", bound=complex)
_Record = TypeVar("_Record", bound="tuple[Any, ...] | DataclassInstance")
_Shape = TypeVar("_Shape", bound=tuple[int, ...])
_Index: TypeAlias = int | tuple[int, ...]
_View: TypeAlias = str | slice | EllipsisType | tuple[int | slice | EllipsisType | None, ...]
_State = TypeVar("_State")
_Extent: TypeAlias = int | range


class _AnyArray(Generic[_T]):
    """What arrays of every rank have."""

    ndim: int
    """The number of dimensions."""
    size: int
    """The number of elements."""
    dtype: Any
    """The type of the elements, for `gb.shared`, `gb.local` and `a.dtype.type(value)`."""

    if TYPE_CHECKING:

        def __len__(self) -> int: ...
        def __setitem__(self, index: _Index | _View, value: Any) -> None: ...
        def __array__(self) -> np.ndarray[Any, Any]: ...

        # To checkers, the result of an operation on a whole array is anything.
        def _operator(self, other: Any) -> Any: ...
        def _method(self, *arguments: Any, **keywords: Any) -> Any: ...
        def __neg__(self) -> Any: ...
        def __abs__(self) -> Any: ...

        __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _operator
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rpow__ = _operator
        __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = __matmul__ = _operator
        __lt__ = __le__ = __gt__ = __ge__ = _operator
        sum = prod = mean = var = std = min = max = argmin = argmax = any = all = dot = _method
        cumsum = searchsorted = sort = fill = copy = astype = ravel = reshape = transpose = _method
        conj = conjugate = _method
        T: Any
        real: Any
        imag: Any


# A record in an array is `Any` to checkers, because a kernel may assign its fields.
class Array(_AnyArray[_T]):
    """A one-dimensional array in a kernel: `x: gb.Array[gb.f32]`."""

    shape: tuple[int]
    """The length along each axis."""

    if TYPE_CHECKING:

        @overload
        def __getitem__(self: Array[_Record], index: int) -> Any: ...
        @overload
        def __getitem__(self, index: int) -> _T: ...
        @overload
        def __getitem__(self, index: slice) -> Self: ...
        @overload
        def __getitem__(self, index: _View | _AnyArray[int]) -> Any: ...
        def __getitem__(self, index: Any) -> Any: ...
        def __iter__(self) -> Iterator[_T]: ...
        def __reversed__(self) -> Iterator[_T]: ...


class Array2D(_AnyArray[_T]):
    """A two-dimensional array in a kernel: `a[i, j]` is an element and `a[i]` a row."""

    shape: tuple[int, int]
    """The length along each axis."""

    if TYPE_CHECKING:

        @overload
        def __getitem__(self: Array2D[_Record], index: tuple[int, int]) -> Any: ...
        @overload
        def __getitem__(self, index: tuple[int, int]) -> _T: ...
        @overload
        def __getitem__(self, index: int | tuple[int, slice]) -> Array[_T]: ...
        @overload
        def __getitem__(self, index: slice) -> Self: ...
        @overload
        def __getitem__(self, index: _View | _AnyArray[int]) -> Any: ...
        def __getitem__(self, index: Any) -> Any: ...
        def __iter__(self) -> Iterator[Array[_T]]: ...
        def __reversed__(self) -> Iterator[Array[_T]]: ...


class Array3D(_AnyArray[_T]):
    """A three-dimensional array in a kernel: `a[i, j, k]` is an element."""

    shape: tuple[int, int, int]
    """The length along each axis."""

    if TYPE_CHECKING:

        @overload
        def __getitem__(self: Array3D[_Record], index: tuple[int, int, int]) -> Any: ...
        @overload
        def __getitem__(self, index: tuple[int, int, int]) -> _T: ...
        @overload
        def __getitem__(self, index: tuple[int, int] | tuple[int, int, slice]) -> Array[_T]: ...
        @overload
        def __getitem__(self, index: int | tuple[int, slice]) -> Array2D[_T]: ...
        @overload
        def __getitem__(self, index: slice) -> Self: ...
        @overload
        def __getitem__(self, index: _View | _AnyArray[int]) -> Any: ...
        def __getitem__(self, index: Any) -> Any: ...
        def __iter__(self) -> Iterator[Array2D[_T]]: ...
        def __reversed__(self) -> Iterator[Array2D[_T]]: ...


class Array4D(_AnyArray[_T]):
    """A four-dimensional array in a kernel: `a[i, j, k, m]` is an element."""

    shape: tuple[int, int, int, int]
    """The length along each axis."""

    if TYPE_CHECKING:

        @overload
        def __getitem__(self: Array4D[_Record], index: tuple[int, int, int, int]) -> Any: ...
        @overload
        def __getitem__(self, index: tuple[int, int, int, int]) -> _T: ...
        @overload
        def __getitem__(
            self, index: tuple[int, int, int] | tuple[int, int, int, slice]
        ) -> Array[_T]: ...
        @overload
        def __getitem__(self, index: tuple[int, int] | tuple[int, int, slice]) -> Array2D[_T]: ...
        @overload
        def __getitem__(self, index: int | tuple[int, slice]) -> Array3D[_T]: ...
        @overload
        def __getitem__(self, index: slice) -> Self: ...
        @overload
        def __getitem__(self, index: _View | _AnyArray[int]) -> Any: ...
        def __getitem__(self, index: Any) -> Any: ...
        def __iter__(self) -> Iterator[Array3D[_T]]: ...
        def __reversed__(self) -> Iterator[Array3D[_T]]: ...


class Array5D(_AnyArray[_T]):
    """A five-dimensional array in a kernel."""

    shape: tuple[int, int, int, int, int]
    """The length along each axis."""

    if TYPE_CHECKING:

        @overload
        def __getitem__(self: Array5D[_Record], index: tuple[int, int, int, int, int]) -> Any: ...
        @overload
        def __getitem__(self, index: tuple[int, int, int, int, int]) -> _T: ...
        @overload
        def __getitem__(self, index: int) -> Array4D[_T]: ...
        @overload
        def __getitem__(self, index: _View | _AnyArray[int]) -> Any: ...
        def __getitem__(self, index: Any) -> Any: ...
        def __iter__(self) -> Iterator[Array4D[_T]]: ...


class Array6D(_AnyArray[_T]):
    """A six-dimensional array in a kernel."""

    shape: tuple[int, int, int, int, int, int]
    """The length along each axis."""

    if TYPE_CHECKING:

        @overload
        def __getitem__(
            self: Array6D[_Record], index: tuple[int, int, int, int, int, int]
        ) -> Any: ...
        @overload
        def __getitem__(self, index: tuple[int, int, int, int, int, int]) -> _T: ...
        @overload
        def __getitem__(self, index: int) -> Array5D[_T]: ...
        @overload
        def __getitem__(self, index: _View | _AnyArray[int]) -> Any: ...
        def __getitem__(self, index: Any) -> Any: ...
        def __iter__(self) -> Iterator[Array5D[_T]]: ...


RANKS: dict[Any, int] = {Array: 1, Array2D: 2, Array3D: 3, Array4D: 4, Array5D: 5, Array6D: 6}


def _needs_a_launch(name: str) -> NoReturn:
    raise Error(f"gb.{name} has a meaning only inside a kernel that has been launched")


class Position:
    """Three numbers that say where a thread is, or how large its block or grid is."""

    def __init__(self, name: str, doc: str) -> None:
        self.name = name
        self.__doc__ = doc

    def __repr__(self) -> str:
        return f"gb.{self.name}"

    @property
    def x(self) -> int:
        """Along the first axis, on which neighbouring threads lie."""
        _needs_a_launch(self.name)

    @property
    def y(self) -> int:
        """Along the second axis."""
        _needs_a_launch(self.name)

    @property
    def z(self) -> int:
        """Along the third axis."""
        _needs_a_launch(self.name)


thread_idx: Final = Position("thread_idx", "The thread's position in its block.")
block_idx: Final = Position("block_idx", "The block's position in the grid.")
block_dim: Final = Position("block_dim", "The number of threads in a block.")
grid_dim: Final = Position("grid_dim", "The number of blocks in the grid.")
global_idx: Final = Position("global_idx", "The thread's position in the whole grid.")
global_dim: Final = Position("global_dim", "The number of threads in the whole grid.")


def lane() -> int:
    """The thread's number in its warp, from 0 to 31."""
    _needs_a_launch("lane")


def dtype(kind: object) -> np.dtype[Any]:
    """The NumPy dtype of an array of a scalar type, or of a record class laid out as in C."""
    return datatype_of(kind).dtype


@overload
def shared(kind: type[_T], shape: int | tuple[int] = ...) -> Array[_T]: ...
@overload
def shared(kind: type[_T], shape: tuple[int, int]) -> Array2D[_T]: ...
@overload
def shared(kind: type[_T], shape: tuple[int, int, int]) -> Array3D[_T]: ...
@overload
def shared(kind: type[_T], shape: tuple[int, int, int, int]) -> Array4D[_T]: ...
@overload
def shared(kind: object, shape: _Index = ...) -> Any: ...
def shared(kind: object, shape: _Index | None = None) -> Any:
    """An array for the whole block, which starts undefined.

    The shape is a constant. Without one, the array fills the `shared_bytes` of the launch.
    """
    _needs_a_launch("shared")


@overload
def local(kind: type[_T], shape: int | tuple[int]) -> Array[_T]: ...
@overload
def local(kind: type[_T], shape: tuple[int, int]) -> Array2D[_T]: ...
@overload
def local(kind: type[_T], shape: tuple[int, int, int]) -> Array3D[_T]: ...
@overload
def local(kind: type[_T], shape: tuple[int, int, int, int]) -> Array4D[_T]: ...
@overload
def local(kind: object, shape: _Index) -> Any: ...
def local(kind: object, shape: _Index) -> Any:
    """An array of zeros that is the thread's own. The shape is a constant."""
    return np.zeros(shape, dtype(kind))


def barrier() -> None:
    """Wait for the block's threads that have not returned, and see what they wrote."""
    _needs_a_launch("barrier")


def fence() -> None:
    """Make the device see this thread's earlier writes before its later ones."""


def fence_system() -> None:
    """As `fence`, but for the host and other devices too."""


def block_sum(value: _Number) -> _Number:
    """A barrier that gives every thread taking part the sum of their values."""
    _needs_a_launch("block_sum")


def block_reduce(value: _T, op: Callable[[_T, _T], _T]) -> _T:
    """A barrier that gives every thread taking part their values, joined in order by `op`.

    `op` must be associative, and need not commute. A value is a number, a tuple or a record.
    """
    _needs_a_launch("block_reduce")


def block_scan(value: _T, op: Callable[[_T, _T], _T]) -> _T:
    """As `block_reduce`, but over the threads up to the caller, itself included."""
    _needs_a_launch("block_scan")


def warp_reduce(value: _T, op: Callable[[_T, _T], _T]) -> _T:
    """As `block_reduce`, over the lanes that are present."""
    _needs_a_launch("warp_reduce")


def warp_scan(value: _T, op: Callable[[_T, _T], _T]) -> _T:
    """As `block_scan`, over the lanes that are present."""
    _needs_a_launch("warp_scan")


def shuffle(value: _T, lane: int) -> _T:
    """The value in another lane of the warp, or the caller's own if that lane is absent."""
    _needs_a_launch("shuffle")


def shuffle_up(value: _T, n: int) -> _T:
    """The value in lane `gb.lane() - n`, or the caller's own if that lane is absent."""
    _needs_a_launch("shuffle_up")


def shuffle_down(value: _T, n: int) -> _T:
    """The value in lane `gb.lane() + n`, or the caller's own if that lane is absent."""
    _needs_a_launch("shuffle_down")


def shuffle_xor(value: _T, n: int) -> _T:
    """The value in lane `gb.lane() ^ n`, or the caller's own if that lane is absent."""
    _needs_a_launch("shuffle_xor")


def ballot(condition: float) -> u32:
    """A bit for each lane that is present and whose condition is true."""
    _needs_a_launch("ballot")


def warp_any(condition: float) -> bool:
    """Whether the condition is true in any lane that is present."""
    _needs_a_launch("warp_any")


def warp_all(condition: float) -> bool:
    """Whether the condition is true in every lane that is present."""
    _needs_a_launch("warp_all")


def warp_sum(value: _Number) -> _Number:
    """The sum over the lanes that are present, which each of them receives."""
    _needs_a_launch("warp_sum")


def _update(array: Any, index: _Index, change: Callable[[Any, Any], Any], value: object) -> Any:
    old = array[index]
    array[index] = change(old, value)
    return old


def atomic_add(array: _AnyArray[_T], index: _Index, value: complex) -> _T:
    """Add to an element indivisibly, and give its old value."""
    return typing.cast("_T", _update(array, index, np.add, value))


def atomic_min(array: _AnyArray[_T], index: _Index, value: float) -> _T:
    """Lower an element to `value` indivisibly, and give its old value. A NaN loses."""
    return typing.cast("_T", _update(array, index, np.fmin, value))


def atomic_max(array: _AnyArray[_T], index: _Index, value: float) -> _T:
    """Raise an element to `value` indivisibly, and give its old value. A NaN loses."""
    return typing.cast("_T", _update(array, index, np.fmax, value))


def atomic_and(array: _AnyArray[int], index: _Index, value: int) -> int:
    """Apply `&=` to an element indivisibly, and give its old value."""
    return typing.cast("int", _update(array, index, np.bitwise_and, value))


def atomic_or(array: _AnyArray[int], index: _Index, value: int) -> int:
    """Apply `|=` to an element indivisibly, and give its old value."""
    return typing.cast("int", _update(array, index, np.bitwise_or, value))


def atomic_xor(array: _AnyArray[int], index: _Index, value: int) -> int:
    """Apply `^=` to an element indivisibly, and give its old value."""
    return typing.cast("int", _update(array, index, np.bitwise_xor, value))


def atomic_exchange(array: _AnyArray[_T], index: _Index, value: float) -> _T:
    """Replace an element indivisibly, and give its old value."""
    return typing.cast("_T", _update(array, index, lambda old, new: new, value))


def atomic_cas(array: _AnyArray[_T], index: _Index, expected: float, value: float) -> _T:
    """Replace an element indivisibly if it has the bits of `expected`, and give its old value."""

    def swap(old: Any, new: Any) -> Any:
        return new if old.tobytes() == old.dtype.type(expected).tobytes() else old

    return typing.cast("_T", _update(array, index, swap, value))


def rsqrt(x: float) -> float:
    """`1 / sqrt(x)`, by the device's own instruction where it has one."""
    return typing.cast("float", 1 / np.sqrt(x))


def fma(a: float, b: float, c: float) -> float:
    """`a * b + c`, rounded once."""
    from fractions import Fraction

    kind = np.result_type(a, b, c, 0.0).type
    a, b, c = (float(kind(operand)) for operand in (a, b, c))
    if not (math.isfinite(a * b + c) and (exact := Fraction(a) * Fraction(b) + Fraction(c))):
        return typing.cast("float", kind(a * b + c))
    near = float(exact)
    # Rounding to odd on the way to a narrower type keeps the two roundings from adding up.
    if kind is not np.float64 and near != exact and not bitcast(near, u64) & 1:
        near = math.nextafter(near, math.inf if exact > near else -math.inf)
    return typing.cast("float", kind(near))


def _unsigned(value: int) -> tuple[int, int]:
    """An integer's bits as a kernel reads them, and how many there are."""
    width = max(value.nbytes * 8, 32) if isinstance(value, np.integer) else 32
    return int(value) % (1 << width), width


def popcount(value: int) -> int:
    """The number of set bits in a 32- or 64-bit integer."""
    return _unsigned(value)[0].bit_count()


def clz(value: int) -> int:
    """The number of leading zero bits in a 32- or 64-bit integer."""
    bits, width = _unsigned(value)
    return width - bits.bit_length()


def bitcast(value: float, kind: type[_Number]) -> _Number:
    """The same bits as another type of the same width."""
    wanted = dtype(kind)
    if not isinstance(value, np.generic):
        family = "f" if isinstance(value, float) else "i" if value < 0 else "u"
        value = np.dtype(f"{family}{wanted.itemsize}").type(value)
    return typing.cast("_Number", np.asarray(value).view(wanted)[()])


@overload
def forall(n: _Extent, /, *, independent: bool = False) -> Iterator[int]: ...
@overload
def forall(
    n: _Extent, m: _Extent, /, *, independent: bool = False
) -> Iterator[tuple[int, int]]: ...
@overload
def forall(
    n: _Extent, m: _Extent, k: _Extent, /, *, independent: bool = False
) -> Iterator[tuple[int, int, int]]: ...
@overload
def forall(
    n: _Extent, m: _Extent, k: _Extent, h: _Extent, /, *, independent: bool = False
) -> Iterator[tuple[int, int, int, int]]: ...
@overload
def forall(
    n: _Extent, m: _Extent, k: _Extent, h: _Extent, /, *more: _Extent, independent: bool = False
) -> Iterator[tuple[int, ...]]: ...
@overload
def forall(shape: _Shape, /, *, independent: bool = False) -> Iterator[_Shape]: ...
def forall(*extents: Any, independent: bool = False) -> Iterator[Any]:
    """A loop over a shape, or one to six counts or ranges, run in parallel if the result is equal.

    Iterations may reduce into variables, and `a[k] += v` is atomic. `independent` promises that
    they may race, so nothing is proved or tested. A kernel with such loops is called with no grid.
    """
    is_shape = isinstance(extents[0], tuple)
    ranges = [
        e if isinstance(e, range) else range(e) for e in (extents[0] if is_shape else extents)
    ]
    return itertools.product(*ranges) if is_shape or ranges[1:] else iter(ranges[0])


def combine(merge: Callable[[_State, _State], _State], state: _State, item: _State) -> _State:
    """`merge(state, item)`, with the promise that `merge` is associative.

    In a `forall`, `state = gb.combine(merge, state, item)` is then a reduction or a scan.
    """
    return merge(state, item)
