"""The instructions for bf16 and the 8-bit floats, in the cubins of those GPUs that have them.

A kernel has one PTX text, which every GPU must accept. There a conversion is computed with bit
operations, and passes through a placeholder. For a newer GPU's cubin an instruction takes the
placeholder's place, and ptxas removes the bit operations as unused.
"""

from __future__ import annotations

import re

from .architectures import PTX_VERSIONS
from .ptx import architecture_number, at_least

_PLACEHOLDER = re.compile(
    r"\{ \.reg \.b32 (\w+code_\w+); mov\.b32 \1, (\S+); mov\.b32 (\S+), \S+; \}"
)
_INSTRUCTIONS = {
    "encode_bf16": ("sm_80", "cvt.rn.bf16x2.f32 $0, 0f00000000, $1;"),
    "encode_f8e4m3": (
        "sm_90",
        ".reg .b16 pair; cvt.rn.satfinite.e4m3x2.f32 pair, 0f00000000, $1; cvt.u32.u16 $0, pair;",
    ),
    # The instruction saturates. From 61440 on the answer is infinity, whose bits are one more.
    "encode_f8e5m2": (
        "sm_90",
        ".reg .b16 pair; .reg .f32 size; .reg .pred large; abs.f32 size, $1; "
        "setp.ge.f32 large, size, 0f47700000; cvt.rn.satfinite.e5m2x2.f32 pair, 0f00000000, $1; "
        "cvt.u32.u16 $0, pair; @large add.u32 $0, $0, 1;",
    ),
    "decode_f8e4m3": (
        "sm_90",
        ".reg .b16 low, high; .reg .b32 pair; cvt.u16.u32 low, $1; "
        "cvt.rn.f16x2.e4m3x2 pair, low; mov.b32 {low, high}, pair; cvt.f32.f16 $0, low;",
    ),
    # It is the upper half of an f16.
    "decode_f8e5m2": (
        "sm_75",
        ".reg .b16 half; cvt.u16.u32 half, $1; shl.b16 half, half, 8; cvt.f32.f16 $0, half;",
    ),
}
"""For each of `ir.CONVERSIONS`, the first architecture, and PTX that turns `$1` into `$0`."""


def placeholder(operation: str) -> str:
    """Inline PTX for one of `ir.CONVERSIONS` that gives its second operand."""
    return f"{{ .reg .b32 {operation}; mov.b32 {operation}, $1; mov.b32 $0, $2; }}"


def with_conversions(ptx: str, architecture: str) -> str:
    """The PTX with the instructions that an architecture has in place of their placeholders."""
    needed = set[str]()

    def instruction(found: re.Match[str]) -> str:
        operation, operand, result = found.groups()
        first, text = _INSTRUCTIONS[operation]
        if architecture_number(architecture) < architecture_number(first):
            return found[0]
        needed.add(first)
        return "{ " + text.replace("$0", result).replace("$1", operand) + " }"

    ptx = _PLACEHOLDER.sub(instruction, ptx)
    for first in needed & PTX_VERSIONS.keys():
        ptx = at_least(ptx, first, PTX_VERSIONS[first])
    return ptx
