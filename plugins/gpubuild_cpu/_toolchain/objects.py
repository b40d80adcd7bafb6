"""Turns LLVM text into object code."""

from __future__ import annotations

import re
from functools import cache
from importlib import resources
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir as ll

from .._targets import InstructionSet, Platform

# By processor family: a pause in a spinning loop, and the clock's rough ticks per microsecond.
_SPINNING = {
    "x86_64": ("llvm.x86.sse2.pause", "", 2500),
    "aarch64": ("llvm.aarch64.hint", "i32 1", 100),
    "riscv64": ("llvm.riscv.pause", "", 10),
}

# What code for Windows expects of the C runtime: a mark that floats are used, and a function that
# touches each page of a large stack frame. That has a convention of its own, so it is machine code.
_STACK_PROBE = bytearray.fromhex(
    "51 50"  #              push rcx; push rax
    "48 8D 4C 24 18"  #     lea rcx, [rsp + 24]
    "48 81 E9 00100000"  # next: sub rcx, 4096
    "85 01"  #              test [rcx], eax
    "48 2D 00100000"  #     sub rax, 4096
    "7F EF"  #              jg next
    "58 59 C3"  #           pop rax; pop rcx; ret
)
_WINDOWS_RUNTIME = f"""
@_fltused = constant i32 0
@__chkstk = constant {ll.ArrayType(ll.IntType(8), len(_STACK_PROBE))(_STACK_PROBE)}, section ".text"
"""


@cache
def _machine(target: Platform, level: InstructionSet, optimise: bool) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        level.cpu, level.features, opt=2 if optimise else 1, reloc="pic", codemodel="small"
    )


def optimised(text: str, target: Platform, level: InstructionSet, optimise: bool) -> Any:
    """A module that is ready for code generation."""
    machine = _machine(target, level, optimise)
    # llvmlite lacks this attribute, without which LLVM would turn loops into calls of `memset`.
    text = re.sub(r"(?m)^(define .*nounwind)", r'\1 "no-builtins"', text)
    if target.system == "windows":
        text = re.sub(r"(?m)^define (?!internal|hidden)", "define dllexport ", text)
    if target.machine == "riscv64":  # Linux lets programs read its timer, and not its cycles.
        text = text.replace("readcyclecounter", "readsteadycounter")
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2 if optimise else 0)
    options.loop_vectorization = options.slp_vectorization = options.loop_interleaving = False
    passes = llvm.create_pass_builder(machine, options)
    manager = passes.getModulePassManager()
    if not optimise:
        manager.add_sroa_pass()
    manager.run(module, passes)
    return module


def object_code(text: str, target: Platform, level: InstructionSet, optimise: bool) -> bytes:
    """An object file."""
    module = optimised(text, target, level, optimise)
    return bytes(_machine(target, level, optimise).emit_object(module))


def _source(name: str) -> str:
    return resources.files("gpubuild_cpu").joinpath(name).read_text("ascii")


@cache
def pool_object(target: Platform) -> bytes:
    """The code that shares a launch among threads."""
    pause, operand, ticks = _SPINNING[target.machine]
    text = f"""{_source("pool.ll")}
@ticks = internal constant i64 {ticks}
declare void @{pause}({operand.partition(" ")[0]})
define internal void @relax() nounwind {{
  call void @{pause}({operand})
  ret void
}}
"""
    if target.system == "windows":
        text += _WINDOWS_RUNTIME
    return object_code(text, target, target.levels[-1], optimise=False)


@cache
def fma_object(target: Platform) -> bytes:
    """The fused multiply-adds that the baseline instruction set calls."""
    return object_code(_source("fma.ll"), target, target.levels[-1], optimise=True)
