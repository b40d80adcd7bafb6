"""The calls that are left after inlining: those of our headers, and LLVM's intrinsics.

A header reaches the operation `sqrt` on an f32 as `__gb_sqrt_f32`, `thread_idx.x` as
`__gb_thread_idx_x`, and an atomic as `__gb_atomic_add_u32`.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from gpubuild import ir

from .._llvm.refusals import MAX_INSTRUCTIONS, Pruned, Unsupported
from .._llvm.syntax import Instruction, demangled
from .._passes.reconvergence import mask_marker
from .arithmetic import register_type
from .memory.pointers import PointerAccess
from .printing import Address, emit_printf, literal

_OURS = re.compile(r"__gb_(\w+?)(?:_([iuf]\d+))?")
_IGNORED = ("llvm.lifetime", "llvm.assume", "llvm.experimental.noalias", "llvm.dbg")
_INTRINSICS = {"fabs": "abs", "minnum": "min", "maxnum": "max", "fmuladd": "fma"}
_SAME = "sqrt floor ceil trunc rint copysign fma abs exp exp2 log log2 log10 pow sin cos tan tanh"
_INTRINSICS |= {name: name for name in _SAME.split()}
_INTRINSICS |= {"ctpop": "popcount", "ctlz": "clz", "cttz": "ctz", "bitreverse": "reverse_bits"}
TOO_LARGE = (
    f"calls that come to more than {MAX_INSTRUCTIONS:,} instructions when they are inlined",
    "Call a large function from a loop, and not from many places.",
)
_REFUSED = {
    "too_large": TOO_LARGE,
    "heap": ("memory that it allocates", "Use an argument, or an array of a fixed size."),
    "grid_barrier": ("a barrier for the whole grid", "Make it two kernels."),
}


TAKE_TEXT = ("@__gb_format_text", "@__gb_fail")
"""The functions whose arguments are each given as an `Address`."""


class Calls:
    """Emits the calls of one kernel."""

    def __init__(self, builder: ir.Builder, memory: PointerAccess) -> None:
        self._builder, self._memory = builder, memory
        self._printed: list[Address | ir.Value] = []

    def emit(self, call: Instruction, arguments: Sequence[Any]) -> ir.Value | None:
        callee = call.operands[0].value
        if not isinstance(callee, str) or callee[0] == "%":
            remedy = "Pass a function object, as a template argument."
            raise Unsupported("a function pointer or a virtual call", remedy)
        name = callee[1:].strip('"')
        if ours := _OURS.fullmatch(name):
            return self._ours(ours[1], ours[2], arguments)
        if name.startswith("llvm."):
            return self._intrinsic(name, call, arguments)
        if name.startswith(("_Znw", "_Zna")):  # The operator `new`.
            raise Unsupported(*_REFUSED["heap"])
        shown = demangled(callee)
        raise Unsupported(f"the function {shown}, which no .cu file of the package defines")

    def _ours(self, name: str, suffix: str | None, arguments: Sequence[Any]) -> ir.Value | None:
        b, scalar = self._builder, ir.Scalar(suffix or "i32")
        if name == "refused":
            raise Pruned(arguments[0].value)
        if name in _REFUSED:
            raise Unsupported(*_REFUSED[name])
        if name.startswith("atomic_"):
            old = self._memory.atomic(name[7:], arguments[0], scalar, *arguments[1:])
            return b.convert(old, register_type(scalar))
        if name.startswith("format_"):
            self._printed.append(arguments[0])
        elif name == "waits_for":
            b.emit(mask_marker(arguments[0].value, b.convert(arguments[1], ir.U32), b.location))
        elif name == "print":
            template, *printed = self._printed
            assert isinstance(template, Address)
            emit_printf(b, template, printed)
            self._printed = []
        elif name == "fail":
            b.check(ir.FALSE, literal("".join(each.texts()[0].text for each in arguments)))
        else:
            return self._operation(re.sub(r"_([xyz])$", r".\1", name), scalar, arguments)
        return None

    def _operation(self, name: str, scalar: ir.Scalar, given: Sequence[Any]) -> ir.Value | None:
        b, operation = self._builder, ir.OPERATIONS[name]
        if operation.result is None:
            b.perform(name)
            return None
        values = [
            b.convert(value, shape if isinstance(shape, ir.Scalar) else scalar)
            for shape, value in zip(operation.operands, given, strict=False)
        ]
        result = b.apply(name, *values)
        return b.convert(result, register_type(ir.scalar_type(result)))

    def _intrinsic(self, name: str, call: Instruction, given: Sequence[Any]) -> ir.Value | None:
        stem = name.split(".")[1]
        if stem in ("memcpy", "memset"):
            alignment = min(
                operand.alignment for operand in call.operands[1 : 2 + (stem == "memcpy")]
            )
            self._memory.copy(given[0], given[1], given[2], alignment)
        elif stem == "trap":
            self._builder.check(ir.FALSE, "the kernel trapped")
        elif stem == "expect":
            return given[0]  # type: ignore[no-any-return]
        elif name.startswith("llvm.nvvm.barrier"):
            self._builder.perform("barrier")
        elif stem in _INTRINSICS and call.type in ir.OPERATIONS[_INTRINSICS[stem]].types:
            assert isinstance(call.type, ir.Scalar)
            result = self._operation(_INTRINSICS[stem], call.type, given)
            return result and self._builder.convert(result, call.type)
        elif not name.startswith(_IGNORED):
            raise Unsupported(f"the builtin {stem}", "Use CUDA's function of that meaning.")
        return None
