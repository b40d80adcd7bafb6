"""The one table of operations: each one's signature, meaning, effect and needed capability.

Arithmetic is on 32- and 64-bit types only. A frontend converts narrower values first; an `F16`
result is computed in `F32` and rounded. Floats follow IEEE 754, with rounding to nearest even and
with subnormals. Which NaN comes out is not specified. No operation traps.
"""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from gpubuild_runtime._format.datatypes import Scalar


class Capability(enum.Enum):
    """Something that a kernel may need and a backend may lack. The value says it to a user."""

    F16 = "f16 values"
    F64 = "f64 values"
    INT64 = "64-bit integers"
    NARROW_INTEGERS = "8- and 16-bit integers"
    RECORDS = "arrays of records"
    MATHS = "maths functions"
    ATOMICS = "atomic operations"
    BARRIERS = "barriers"
    SHARED_MEMORY = "shared memory"
    DYNAMIC_SHARED_MEMORY = "shared memory that is sized by the launch"
    LOCAL_MEMORY = "local arrays"
    TABLES = "constant tables"
    GRID_MEMORY = "arrays that a kernel makes for the whole grid"
    WARPS = "warp operations"
    POINTER_VARIABLES = "choosing between arrays at run time"
    POINTER_ARITHMETIC = "pointer arithmetic"
    CLOCK = "reading a clock"
    ASYNC_COPIES = "asynchronous copies"
    TENSOR_CORES = "tensor cores"


class Effect(enum.Enum):
    """What limits moving or removing an operation."""

    PURE = "pure"
    """Nothing: for one thread, the same operands give the same result."""
    WARP = "warp"
    """It acts on the lanes that reach it together, so it cannot move across control flow."""
    BARRIER = "barrier"
    """It waits for the block's threads that have not returned, and orders their memory accesses.

    Threads that skip a barrier reach no other, and count as returned.
    """
    FENCE = "fence"
    """It orders the thread's own memory accesses."""


Shape: TypeAlias = Scalar | Literal["T", "R", "index", "pointer", "address"]
"""A type in a signature: a fixed one, the generic `T`, any result `R`, I32 or I64, the generic
pointer, or any pointer at all."""


@dataclass(frozen=True, slots=True)
class Operation:
    """One operation. `types` are those that `T` may stand for."""

    name: str
    operands: tuple[Shape, ...]
    result: Shape | None
    types: frozenset[Scalar]
    meaning: str
    effect: Effect = Effect.PURE
    capability: Capability | None = None


BOOL, I32, U32 = Scalar.BOOL, Scalar.I32, Scalar.U32
SIGNED = frozenset({Scalar.I32, Scalar.I64})
INTEGERS = SIGNED | {Scalar.U32, Scalar.U64}
FLOATS = frozenset({Scalar.F32, Scalar.F64})
NUMBERS = INTEGERS | FLOATS
SCALARS = frozenset(Scalar)
_BITS = INTEGERS | {BOOL}
_NONE: frozenset[Scalar] = frozenset()

_table: dict[str, Operation] = {}


def _define(
    names: str,
    operands: tuple[Shape, ...],
    result: Shape | None,
    types: frozenset[Scalar],
    meaning: str,
    effect: Effect = Effect.PURE,
    capability: Capability | None = None,
) -> None:
    for name in names.split():
        _table[name] = Operation(name, operands, result, types, meaning, effect, capability)


_1: tuple[Shape, ...] = ("T",)
_2: tuple[Shape, ...] = ("T", "T")
_3: tuple[Shape, ...] = ("T", "T", "T")

# fmt: off
_define("add sub mul", _2, "T", NUMBERS, "Integers wrap.")
_define("add_nowrap sub_nowrap mul_nowrap", _2, "T", SIGNED,
        "The frontend promises that the result fits, or else is never used.")
_define("flat_index", _3, "T", SIGNED,
        "(row, extent, column): row * extent + column, with the promise that row >= 0, that "
        "0 <= column < extent and that the result fits, or else is never used.")
_define("neg abs", _1, "T", SIGNED | FLOATS, "The least integer gives itself.")
_define("div", _2, "T", FLOATS, "Correctly rounded.")
_define("quot rem", _2, "T", INTEGERS,
        "Division that truncates, as in C. Both give 0 for a divisor of 0; the least integer over "
        "-1 gives itself, with remainder 0.")
_define("mul_high", _2, "T", INTEGERS, "The upper half of the double-width product.")
_define("min max", _2, "T", NUMBERS,
        "A NaN loses to a number. Of 0.0 and -0.0, either may come out.")
_define("and or xor", _2, "T", _BITS, "Bit by bit.")
_define("not", _1, "T", _BITS, "Bit by bit.")
_define("shl shr", _2, "T", INTEGERS,
        "The count is taken modulo the width. `shr` of a signed type copies the sign.")
_define("popcount clz ctz", _1, I32, INTEGERS,
        "The set bits, the leading zeros and the trailing zeros; zero has as many as its width.")
_define("reverse_bits", _1, "T", INTEGERS, "The bits in the opposite order.")
_define("eq ne", _2, BOOL, NUMBERS | {BOOL}, "With a NaN, only `ne` is true.")
_define("lt le gt ge", _2, BOOL, NUMBERS, "False with a NaN.")
_define("select", (BOOL, "T", "T"), "T", SCALARS,
        "(condition, if true, if false). It also takes two pointers of one type.")
_define("convert", _1, "R", SCALARS,
        "Between integers it wraps. To a float it rounds once. From a float to an integer it "
        "truncates and saturates at the result's limits, and NaN gives 0. To BOOL it is `!= 0`; "
        "from BOOL it gives 0 or 1.")
_define("combine_mark", ("T", I32, I32), "T", SCALARS,
        "(value, 3 * k + role, call): the value. It is the k-th number of the first operand (role "
        "0), the second (1) or the result (2) of an inlined function that the author says is "
        "associative. The last two are constants. The host removes it, so no backend sees one.")
_define("bitcast", _1, "R", SCALARS - {BOOL}, "The same bits as another type of that width.")

_define("sqrt floor ceil trunc rint", _1, "T", FLOATS,
        "Correctly rounded. `rint` takes halves to the even neighbour.")
_define("fma", _3, "T", FLOATS, "a * b + c, rounded once.")
_define("copysign", _2, "T", FLOATS, "The first's magnitude with the second's sign.")
_define("fmod", _2, "T", FLOATS, "C's exact remainder.", capability=Capability.MATHS)
_define("rsqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan "
        "sinh cosh tanh asinh acosh atanh erf erfc tgamma lgamma", _1, "T", FLOATS,
        "As in C, special values included, within the backend's stated error.",
        capability=Capability.MATHS)
_define("pow atan2 hypot", _2, "T", FLOATS,
        "As in C, special values included, within the backend's stated error.",
        capability=Capability.MATHS)

APPROXIMATIONS: Mapping[str, str] = {
    f"fast_{name}": name for name in ("sin", "cos", "tan", "log", "log2", "log10", "pow", "div")
}
"""The accurate operation that a backend gets in place of each, unless it `keeps_approximations`."""
for _fast, _accurate in APPROXIMATIONS.items():
    _define(_fast, _table[_accurate].operands, "T", frozenset({Scalar.F32}),
            "Within the error that CUDA states for its intrinsic, such as `__sinf`.")

CONVERSIONS = ("encode_bf16", "encode_f8e4m3", "encode_f8e5m2", "decode_f8e4m3", "decode_f8e5m2")
"""Only a backend that `keeps_conversions` gets these, so that it can use a device's instruction."""
_define(" ".join(CONVERSIONS[:3]), (Scalar.F32, U32), U32, _NONE,
        "(number, bits): the bits, which are those of the number when it is converted to the type.")
_define(" ".join(CONVERSIONS[3:]), (U32, Scalar.F32), Scalar.F32, _NONE,
        "(bits, number): the number, which is what the bits stand for in the type.")

for _position in ("thread_idx", "block_idx", "block_dim", "grid_dim"):
    _define(" ".join(f"{_position}.{axis}" for axis in "xyz"), (), I32, _NONE, "As in CUDA.")
_define("lane", (), I32, _NONE, "The thread's number in its block, x fastest, modulo 32.")
_define("dynamic_shared_bytes", (), I32, _NONE, "The shared memory that the launch asked for.",
        capability=Capability.DYNAMIC_SHARED_MEMORY)

_define("barrier", (), None, _NONE, "Wait for the block.", Effect.BARRIER, Capability.BARRIERS)
_define("shared_barrier", (), None, _NONE,
        "A `barrier` that orders shared memory alone. Only a backend's own passes make one.",
        Effect.BARRIER, Capability.BARRIERS)
_define("yield", (), None, _NONE,
        "A hint to let the block's other threads run, which waits for none. Only a backend's own "
        "passes make one.", Effect.BARRIER)
_define("block_sum", _1, "T", NUMBERS,
        "A barrier that gives every thread taking part the same sum of their values. The order of "
        "the additions is the backend's, and is the same on every run.",
        Effect.BARRIER, Capability.BARRIERS)
_define("fence_block fence fence_system", (), None, _NONE,
        "Accesses before it are seen before those after it: by the block, the device, the system.",
        Effect.FENCE, Capability.ATOMICS)
_define("clock", (), Scalar.I64, _NONE,
        "A counter that rises with time, at the device's own rate. Blocks may see different ones.",
        Effect.FENCE, Capability.CLOCK)

_define("shuffle", ("T", I32), "T", NUMBERS,
        "The value in the given lane, modulo 32; the caller's own if that lane is absent.",
        Effect.WARP, Capability.WARPS)
_define("shuffle_up shuffle_down shuffle_xor", ("T", I32), "T", NUMBERS,
        "The value in lane - n, lane + n or lane ^ n; the caller's own if that lane is absent or "
        "is outside 0 to 31.", Effect.WARP, Capability.WARPS)
_define("ballot", (BOOL,), U32, _NONE, "A bit for each lane that is present and passes true.",
        Effect.WARP, Capability.WARPS)
_define("warp_sum", _1, "T", NUMBERS, "As `block_sum`, over the lanes that are present.",
        Effect.WARP, Capability.WARPS)
_define("warp_barrier", (), None, _NONE, "Orders the memory accesses of the lanes present.",
        Effect.WARP, Capability.WARPS)

MAX_RESERVED = 1 << 48
_define("reserve", (Scalar.I64,), "address", _NONE,
        "Global memory for so many elements, which overlaps no other and starts undefined. It "
        "lasts until this statement runs again. It makes a kernel one without a grid, and may not "
        "be in a `Forall`. The launch fails past what an index can hold, or `MAX_RESERVED`. The "
        "host removes it, so no backend sees one.", Effect.FENCE)
_define("advance", ("pointer", "index"), "pointer", _NONE, "The pointer, that many elements on.",
        capability=Capability.POINTER_ARITHMETIC)
_define("reinterpret", ("pointer",), "R", _NONE,
        "The same address in the same space, with another element type.",
        capability=Capability.POINTER_ARITHMETIC)
_define("address_bits", ("pointer",), Scalar.I64, _NONE,
        "A byte address, for comparing and subtracting pointers into one piece of memory.",
        capability=Capability.POINTER_ARITHMETIC)

_A: Shape = "address"
_COPYING = Effect.FENCE, Capability.ASYNC_COPIES
_define("copy_async", (_A, _A, I32, BOOL), None, _NONE,
        "(to, from, bytes, reads): start to copy a constant 4, 8 or 16 aligned bytes from global "
        "to shared memory, or zeros unless it reads. They are undefined until awaited.", *_COPYING)
_define("commit_copies", (), None, _NONE, "End a group of the thread's copies.", *_COPYING)
_define("await_copies", (I32,), None, _NONE,
        "Wait for all of the thread's groups but the last so many, a constant.", *_COPYING)
_define("fence_async", (), None, _NONE,
        "With a barrier after it, shows the thread's stores to a `wgmma`.", *_COPYING)

# A whole warp takes part in these. Lane 4g + t holds its fragments in local arrays, with two
# 16-bit elements to a U32, the first in the low half. Its sums are [g, 2t] and [g, 2t + 1], then
# those 8 rows down, then those four 8 columns on, and so forth.
_MATRIX = Effect.WARP, Capability.TENSOR_CORES
_define("load_matrices", (_A, _A, BOOL), None, _NONE,
        "(to, row, constant transposes): four 8x8 matrices of 16 bits from shared memory. Lane "
        "8m + r gives row r of matrix m. Word m is that matrix's, or its transpose's, [g, 2t] and "
        "[g, 2t + 1].", *_MATRIX)
_define("mma_f16 mma_bf16", (_A, _A, _A), None, _NONE,
        "(sums, a, b): add a @ b.T to 16x8 F32, in the device's order and rounding. The words of "
        "a start at [g, 2t], [g + 8, 2t], [g, 2t + 8] and [g + 8, 2t + 8], and those of b at "
        "[g, 2t] and [g, 2t + 8].", *_MATRIX)
_define("mma_f64_8x8 mma_f64_16x8", (_A, _A, _A), None, _NONE,
        "(sums, a, b): likewise in F64, with four terms. A lane holds [g, t] of each factor, and "
        "then [g + 8, t] of 16 rows.", *_MATRIX)
_define("wgmma_f16 wgmma_bf16", (_A, I32, _A, _A, BOOL, BOOL), None, _NONE,
        "(sums, constant n, a, b, whether each is transposed): four warps start to add a @ b.T, of "
        "64 terms, to 64 x n F32, of which each has 16 rows. A factor is lines of 64 elements, in "
        "shared memory on 1,024 bytes. [r, k] is in line r at place k, or if transposed in line "
        "r - r % 64 + k at place r % 64; and lies at place ^ line % 8 * 8.", *_MATRIX)
_define("await_wgmma", (_A, I32, I32), None, _NONE,
        "(sums, n, constant count): wait for all of the warp's `wgmma` but the last so many.",
        *_MATRIX)
# fmt: on

OPERATIONS: Mapping[str, Operation] = _table

OPTIONAL_CAPABILITIES = frozenset({Capability.ASYNC_COPIES, Capability.TENSOR_CORES})
"""No frontend needs these. A schedule uses their operations only where a `Target` lists them."""
OPTIONAL_OPERATIONS = frozenset(
    name for name, entry in _table.items() if entry.capability in OPTIONAL_CAPABILITIES
)

_ALL_NUMBERS = SCALARS - {BOOL}
_ALL_INTEGERS = frozenset(scalar for scalar in Scalar if scalar.is_integer)

ATOMICS: Mapping[str, frozenset[Scalar]] = {
    "add": _ALL_NUMBERS,
    "min": _ALL_NUMBERS,
    "max": _ALL_NUMBERS,
    "and": _ALL_INTEGERS,
    "or": _ALL_INTEGERS,
    "xor": _ALL_INTEGERS,
    "exchange": _ALL_NUMBERS,
    "cas": _ALL_NUMBERS,
}
"""The atomic operations, in any space, and the types that each takes, narrow ones included.

`cas` has two operands, (expected, new), and compares bits. The others have one, and mean what the
operation of that name does. A float `add` may flush subnormals, as NVIDIA's hardware does.
"""

COUNTERS = ("increment", "decrement")
"""Further atomic operations, on a U32, that count up or down through 0 to the operand and wrap.

`increment` gives 0 from the operand or above, and `decrement` the operand from 0 or above it.
"""
