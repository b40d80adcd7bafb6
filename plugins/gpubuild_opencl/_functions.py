"""The functions that a program defines, for operations that OpenCL C lacks or leaves undefined."""

from __future__ import annotations

from gpubuild import ir

from ._types import SPACES, UNSIGNED, VALUES

# In these, T is the operands' type, U the unsigned type of its width, BITS that width, and R the
# letter of its registers in inline PTX.
_BODIES = {
    "quot": "return b == 0 ? 0 : a / b;",
    "rem": "return b == 0 ? 0 : a % b;",
    "signed quot": "return b == 0 ? 0 : b == -1 ? ({T})-({U})a : a / b;",
    "signed rem": "return b == 0 || b == -1 ? 0 : a % b;",
    # NVIDIA's compiler would take the result to have no sign, even for the least integer.
    "abs": """\
{T} sign = a >> ({BITS} - 1);
#if GB_PTX
__asm__("mov.b{BITS} %0, %0;" : "+{R}"(sign));
#endif
return ({U})(a ^ sign) - ({U})sign;""",
    "ctz": "return popcount(~({U})a & (({U})a - 1));",
    "reverse_bits": """\
{U} bits = a, mask = ~({U})0;
for (int width = {BITS} / 2; width > 0; width /= 2) {{
    mask ^= mask << width;
    bits = (bits >> width & mask) | (bits << width & ~mask);
}}
return bits;""",
    # A double has enough digits that rounding twice gives the correctly rounded float.
    "div": """\
#ifdef GB_ROUGH_DIVISION
return (double)a / (double)b;
#else
return a / b;
#endif""",
    "sqrt": """\
#ifdef GB_ROUGH_DIVISION
return sqrt((double)a);
#else
return sqrt(a);
#endif""",
}

_UPDATES = {
    "min": "old < a ? old : a",
    "max": "old > a ? old : a",
    "and": "old & a",
    "or": "old | a",
    "xor": "old ^ a",
    "exchange": "a",
}
_FLOAT_UPDATES = {"add": "{0} + {1}", "min": "fmin({0}, {1})", "max": "fmax({0}, {1})"}

_PRIVATE_ATOMIC = """\
{T} old = *at;
*at = {updated};
return old;"""

# The first guess at the word is 0, since a plain load would race with other threads' updates.
_ATOMIC = """\
{U} seen = 0, expected;
do {{
    expected = seen;
    {T} old = as_{T}(expected);
    {T} updated = {updated};
    seen = {exchange}(({SPACE} {U}*)at, expected, as_{U}(updated));
}} while (seen != expected);
return as_{T}(seen);"""

_NARROW_ATOMIC = """\
uint byte = (size_t)at & 3, shift = 8 * byte, seen = 0, expected;
{SPACE} uint* word = ({SPACE} uint*)(({SPACE} uchar*)at - byte);
do {{
    expected = seen;
    {T} old = expected >> shift;
    {T} updated = {updated};
    seen = atomic_cmpxchg(word, expected, expected ^ (uint)({U})(old ^ updated) << shift);
}} while (seen != expected);
return seen >> shift;"""

# Thousands of threads that retry on one address take far longer than the hardware's own addition.
_PTX_ADD = """\
#if GB_PTX >= 60
{T} before;
__asm__ volatile("atom.global.add.f{BITS} %0, [%1], %2;"
    : "={R}"(before) : "l"(at), "{R}"(a) : "memory");
return before;
#else
{portable}
#endif"""

_FENCE = """\
#if GB_PTX
__asm__ volatile("membar.{level};" ::: "memory");
#else
mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
#endif"""

# On subgroups of 32, which the driver has made sure of.
_SHUFFLE = """\
#if GB_PTX
__asm__ volatile("shfl.sync.idx.b32 %0, %0, %1, 31, -1;" : "+r"(a) : "r"(lane));
return a;
#else
return intel_sub_group_shuffle(a, (uint)lane);
#endif"""

_BALLOT = """\
#if GB_PTX
uint votes;
__asm__ volatile("{ .reg .pred p; setp.ne.s32 p, %1, 0; vote.sync.ballot.b32 %0, p, -1; }"
    : "=r"(votes) : "r"(vote));
return votes;
#else
return sub_group_reduce_add((uint)(vote != 0) << get_sub_group_local_id());
#endif"""


class Functions:
    """Each method gives a function's name, and notes that the program must define it."""

    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}

    def _define(self, name: str, result: str, parameters: str, body: str) -> str:
        lines = (line if line[0] == "#" else f"    {line}" for line in body.splitlines())
        text = "\n".join([f"static {result} gb_{name}({parameters}) {{", *lines, "}"])
        self.definitions.setdefault(name, text)
        return f"gb_{name}"

    def arithmetic(self, operation: str, scalar: ir.Scalar) -> str:
        """One of `_BODIES`."""
        signed = _BODIES.get(f"signed {operation}") if scalar.is_signed else None
        signature, words = ir.OPERATIONS[operation], _words(scalar)
        parameters = ", ".join(f"{words['T']} {name}" for name in "ab"[: len(signature.operands)])
        result = "int" if signature.result is ir.I32 else words["T"]
        body = (signed or _BODIES[operation]).format_map(words)
        return self._define(f"{operation}_{scalar}", result, parameters, body)

    def from_half(self) -> str:
        """From the bits of an f16 to a float."""
        return self._define("from_f16", "float", "ushort a", "return vload_half(0, (half*)&a);")

    def to_half(self, scalar: ir.Scalar) -> str:
        """From a float or a double to the bits of an f16."""
        body = "ushort bits;\nvstore_half_rte(a, 0, (half*)&bits);\nreturn bits;"
        return self._define(f"f16_from_{scalar}", "ushort", f"{VALUES[scalar]} a", body)

    def truncation(self, source: ir.Scalar, target: ir.Scalar) -> str:
        """From a float to an integer. Implementations get `convert_sat` wrong at the edges."""
        beyond = f"0x1p{target.bits - target.is_signed}f"
        lowest = f"-{beyond}" if target.is_signed else "0.0f"
        most = f"({VALUES[target]}){target.maximum}{'uL' if target.bits == 64 else 'u'}"
        body = f"return a != a ? 0 : a >= {beyond} ? {most} : ({VALUES[target]})"
        body += f"(a > {lowest} ? a : {lowest});"
        return self._define(f"{target}_from_{source}", VALUES[target], f"{VALUES[source]} a", body)

    def narrowing(self, source: ir.Scalar) -> str:
        """From a 64-bit integer to a float. Some go by way of a double, and so round twice."""
        unsigned = "a" if source is ir.U64 else "a < 0 ? -(ulong)a : (ulong)a"
        body = f"bool is_long = ({unsigned}) >> 53 != 0 && (a & 0x7ff) != 0;\n"
        body += "return is_long ? (a & ~0x7ffL) | 0x800 : a;"
        return self._define(f"f32_from_{source}", "float", f"{VALUES[source]} a", body)

    def fence(self, operation: str) -> str:
        """A fence that reaches beyond the block."""
        level = "gl" if operation == "fence" else "sys"
        return self._define(operation, "void", "void", _FENCE.format(level=level))

    def warp(self, operation: str) -> str:
        """A `shuffle` or a `ballot` that every lane reaches."""
        if operation == "ballot":
            return self._define(operation, "uint", "int vote", _BALLOT)
        return self._define(operation, "uint", "uint a, int lane", _SHUFFLE)

    def atomic(self, operation: str, scalar: ir.Scalar, space: ir.Space) -> str:
        """An atomic operation, which takes the address and then the operands."""
        prefix = "atom" if scalar.bits == 64 else "atomic"
        if scalar.is_integer and scalar.bits >= 32 and space is not ir.Space.LOCAL:
            builtin = {"exchange": "xchg", "cas": "cmpxchg"}.get(operation, operation)
            return f"{prefix}_{builtin}"
        words = _words(scalar) | {"SPACE": f"volatile {SPACES[space]}"}
        words |= {"updated": self._update(operation, scalar), "exchange": f"{prefix}_cmpxchg"}
        if space is ir.Space.LOCAL:
            body = _PRIVATE_ATOMIC.format_map(words)
        else:
            body = (_ATOMIC if scalar.bits >= 32 else _NARROW_ATOMIC).format_map(words)
        if (operation, space) == ("add", ir.Space.GLOBAL) and scalar.bits >= 32:
            body = _PTX_ADD.format(portable=body, **words)
        operands = "{T} a, {T} b" if operation == "cas" else "{T} a"
        parameters = ("{SPACE} {T}* at, " + operands).format_map(words)
        name = f"atomic_{operation}_{scalar}_{space.value}"
        return self._define(name, words["T"], parameters, body)

    def _update(self, operation: str, scalar: ir.Scalar) -> str:
        """The value that an atomic operation leaves, from `old` and the operands."""
        unsigned = UNSIGNED[scalar.bits]
        if operation == "cas":
            return f"as_{unsigned}(old) == as_{unsigned}(a) ? b : old"
        if operation == "exchange" or not scalar.is_float:
            return f"({unsigned})old + a" if operation == "add" else _UPDATES[operation]
        if scalar is not ir.F16:
            return _FLOAT_UPDATES[operation].format("old", "a")
        operands = (f"{self.from_half()}({name})" for name in ("old", "a"))
        return f"{self.to_half(ir.F32)}({_FLOAT_UPDATES[operation].format(*operands)})"


def _words(scalar: ir.Scalar) -> dict[str, str]:
    register = ("fd" if scalar.is_float else "rl")[scalar.bits == 64]
    return {
        "T": VALUES[scalar],
        "U": UNSIGNED[scalar.bits],
        "BITS": str(scalar.bits),
        "R": register,
    }
