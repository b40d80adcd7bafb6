"""Writes kernels as one module of NVVM IR.

They have been through `lower_collectives`, so every lane that has not returned reaches each warp
operation, and nothing is used that a shuffle reads from an absent lane.
"""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from llvmlite import ir as ll

from gpubuild import ir
from gpubuild.analysis.alignment import Alignments, allocation_alignment
from gpubuild.transforms.reports import REPORTS, lower_checks
from gpubuild_llvm import loop_metadata

from .._entry import Entry
from .._optimise.no_wrap import is_never_subnormal
from .._toolchain.ptx import Place, place_of
from .arithmetic import NvvmArithmetic, memory_type, register_constant, register_type
from .atomics import emit_atomic
from .matrices import emit_optional

_LAYOUT = (
    "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-f32:32:32-f64:64:64-"
    "v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64"
)
_I1, _I8, _I32, _I64 = map(ll.IntType, (1, 8, 32, 64))
_VOID = ll.VoidType()
_SPACES = {ir.Space.GLOBAL: 1, ir.Space.SHARED: 3, ir.Space.LOCAL: 0}
_POSITIONS = {"thread_idx": "tid", "block_idx": "ctaid", "block_dim": "ntid", "grid_dim": "nctaid"}
_REGISTERS = {
    "lane": "laneid",
    **{f"{n}.{axis}": f"{register}.{axis}" for n, register in _POSITIONS.items() for axis in "xyz"},
}
_FENCES = {"fence_block": "cta", "fence": "gl", "fence_system": "sys"}
_SHUFFLES = {"shuffle": 0, "shuffle_up": 1, "shuffle_down": 2, "shuffle_xor": 3}
_ALL_LANES = _I32(-1)
_DIRECTIVES_ONLY = 3


class _VolatileLoad(ll.LoadInstr):  # type: ignore[misc]
    def descr(self, buf: list[str]) -> None:
        super().descr(buf)
        buf[-1] = buf[-1].replace("load", "load volatile", 1)


class _VolatileStore(ll.StoreInstr):  # type: ignore[misc]
    def descr(self, buf: list[str]) -> None:
        super().descr(buf)
        buf[-1] = buf[-1].replace("store", "store volatile", 1)


def emit_module(entries: Sequence[Entry]) -> tuple[str, list[Place]]:
    """The module's text, and the places that its line numbers stand for, counting from 1."""
    module = _Module()
    for entry in entries:
        _Function(module, replace(entry, kernel=_without_checks(entry.kernel))).emit()
    return str(module.llvm), list(module.places)


def _without_checks(kernel: ir.Kernel) -> ir.Kernel:
    # Coarsening adds parameters after the buffer. Its threads each stand for several blocks' own.
    is_coarsened = any(parameter.name == REPORTS for parameter in kernel.parameters[:-1])
    return lower_checks(kernel, positions=not is_coarsened, trap=lambda b: b.perform("trap"))


class _Module:
    def __init__(self) -> None:
        self.llvm = llvm = ll.Module("kernel")
        llvm.triple, llvm.data_layout = "nvptx64-nvidia-cuda", _LAYOUT
        llvm.add_named_metadata("nvvmir.version", [_I32(n) for n in (2, 0, 3, 1)])
        llvm.add_named_metadata("llvm.module.flags", [_I32(2), "Debug Info Version", _I32(3)])
        self.file = llvm.add_debug_info("DIFile", {"filename": "kernel", "directory": ""})
        unit = {
            "language": ll.DIToken("DW_LANG_C_plus_plus"),
            "file": self.file,
            "isOptimized": True,
            "emissionKind": _DIRECTIVES_ONLY,
        }
        self.unit = llvm.add_debug_info("DICompileUnit", unit, is_distinct=True)
        llvm.add_named_metadata("llvm.dbg.cu", self.unit)
        self.places: dict[Place, int] = {}
        self._globals: dict[ir.Allocation | None, Any] = {}

    def line(self, location: ir.Location) -> int:
        return self.places.setdefault(place_of(location), len(self.places) + 1)

    def variable(self, allocation: ir.Allocation) -> Any:
        """Shared or global memory. All that the launch sizes is one variable."""
        key = None if allocation.count is None else allocation
        if key not in self._globals:
            size = 0 if key is None else ir.align(max(allocation.size, 1), 4)
            datatype, space = ll.ArrayType(_I8, size), allocation.type.space
            name = f"{space.value}_{len(self._globals)}"
            variable = ll.GlobalVariable(self.llvm, datatype, name, _SPACES[space])
            variable.linkage = "external" if key is None else "internal"
            if allocation.contents is not None:
                variable.initializer = datatype(bytearray(allocation.contents.ljust(size, b"\0")))
                variable.global_constant = True
            elif key is not None:
                variable.initializer = datatype(ll.Undefined if space is ir.Space.SHARED else None)
            self._globals[key] = variable
        variable = self._globals[key]
        variable.align = max(variable.align or 1, allocation_alignment(allocation))
        return variable


def _type(datatype: ir.Type) -> Any:
    if isinstance(datatype, ir.Pointer):
        return _I8.as_pointer(_SPACES[datatype.space])
    return register_type(datatype)


def _unrolling(hint: int | str) -> list[Any]:
    if hint == "full":  # Unlike LLVM's `full`, this leaves a loop of unknown length to libNVVM.
        return ["llvm.loop.unroll.enable"]
    return ["llvm.loop.unroll.disable"] if hint == 1 else ["llvm.loop.unroll.count", _I32(hint)]


class _Function:
    def __init__(self, module: _Module, entry: Entry) -> None:
        self._module, self._entry, kernel = module, entry, entry.kernel
        types = [
            memory_type(slot.type) if isinstance(slot.type, ir.Scalar) else _type(slot.type)
            for slot in kernel.slots
        ]
        self._function = ll.Function(module.llvm, ll.FunctionType(_VOID, types), entry.symbol)
        self._builder = ll.IRBuilder(self._function.append_basic_block())
        self._arithmetic = NvvmArithmetic(self._builder)
        self._alignments = Alignments(kernel, entry.multiples)
        self._definitions = ir.definitions(kernel.body)
        self._values: dict[ir.Value | ir.Variable, Any] = {}
        self._whole_arrays = {*kernel.slots, *ir.allocations(kernel.body)}
        self._accessed: ChainMap[Any, tuple[Any, int]] = ChainMap()
        self._ends: dict[ir.Label, Any] = {}
        self._starts: dict[ir.Label, Any] = {}
        self._lines: dict[int, Any] = {}
        self._scope = self._describe()

    def _describe(self) -> Any:
        module, kernel, llvm = self._module, self._entry.kernel, self._module.llvm
        notes = [self._function, "kernel", _I32(1)]
        threads = math.prod(kernel.block) if kernel.block else kernel.hints.max_block
        blocks = kernel.hints.min_blocks
        if self._entry.most_threads and not blocks:
            threads, blocks = self._entry.most_threads, 1
        if threads:
            notes += ["maxntidx", _I32(threads), *(["minctasm", _I32(blocks)] if blocks else [])]
        llvm.add_named_metadata("nvvm.annotations", notes)
        subprogram = {
            "name": self._entry.symbol,
            "scope": module.file,
            "file": module.file,
            "line": module.line(kernel.location),
            "scopeLine": module.line(kernel.location),
            "type": llvm.add_debug_info("DISubroutineType", {"types": llvm.add_metadata([])}),
            "isDefinition": True,
            "isOptimized": True,
            "unit": module.unit,
        }
        scope = llvm.add_debug_info("DISubprogram", subprogram, is_distinct=True)
        self._function.set_metadata("dbg", scope)
        return scope

    def emit(self) -> None:
        builder, kernel, values = self._builder, self._entry.kernel, self._values
        for slot, argument in zip(kernel.slots, self._function.args, strict=True):
            if slot in self._entry.unaliased:
                argument.add_attribute("noalias")
            values[slot] = self._from_memory(argument, slot.type)
        for variable in ir.variables(kernel.body):
            values[variable] = builder.alloca(_type(variable.type))
            # LLVM may assume anything at all of a program that uses an undefined value.
            builder.store(_type(variable.type)(None), values[variable])
        for allocation in ir.allocations(kernel.body):
            if allocation.type.space is ir.Space.LOCAL:
                memory = builder.alloca(ll.ArrayType(_I8, max(allocation.size, 1)))
                memory.align = allocation_alignment(allocation)
            else:
                memory = self._module.variable(allocation)
            values[allocation] = builder.bitcast(memory, _type(allocation.type))
        self._body(kernel.body)
        if not builder.block.is_terminated:
            builder.ret_void()

    def _value(self, value: ir.Value) -> Any:
        return register_constant(value) if isinstance(value, ir.Const) else self._values[value]

    def _from_memory(self, value: Any, datatype: ir.Type) -> Any:
        return self._builder.icmp_unsigned("!=", value, _I8(0)) if datatype is ir.BOOL else value

    def _body(self, body: ir.Body) -> None:
        self._accessed = self._accessed.new_child()
        for statement in body:
            line = self._module.line(statement.location)
            if line not in self._lines:
                place = {"line": line, "column": 1, "scope": self._scope}
                self._lines[line] = self._module.llvm.add_debug_info("DILocation", place)
            self._builder.debug_metadata = self._lines[line]
            value = self._statement(statement)
            if (temp := ir.result(statement)) is not None:
                self._values[temp] = value
        self._accessed = self._accessed.parents

    def _arm(self, start: Any, body: ir.Body, end: Any) -> Any:
        """Emit a body from one basic block on, and give its branch to another, if it has one."""
        self._builder.position_at_end(start)
        self._body(body)
        return None if self._builder.block.is_terminated else self._builder.branch(end)

    def _statement(self, statement: ir.Statement) -> Any:
        builder, new_block = self._builder, self._function.append_basic_block
        match statement:
            case ir.Apply():
                return self._apply(statement)
            case ir.Read(_, variable):
                return builder.load(self._values[variable])
            case ir.Write(variable, value):
                builder.store(self._value(value), self._values[variable])
            case ir.Load(temp, address, _, volatile):
                pointer, alignment = self._pointer(address, ir.scalar_type(temp))
                load = builder.load(pointer, align=alignment)
                if volatile:
                    load.__class__ = _VolatileLoad
                return self._from_memory(load, temp.type)
            case ir.Store(address, value, _, volatile):
                pointer, alignment = self._pointer(address, ir.scalar_type(value))
                stored = self._value(value)
                stored = builder.zext(stored, _I8) if value.type is ir.BOOL else stored
                store = builder.store(stored, pointer, align=alignment)
                if volatile:
                    store.__class__ = _VolatileStore
            case ir.Atomic(temp, _, address, operands):
                pointer, _ = self._pointer(address, ir.scalar_type(temp))
                values = [self._value(operand) for operand in operands]
                return emit_atomic(self._arithmetic, statement, pointer, values)
            case ir.If(condition, then, otherwise):
                first, second, end = new_block(), new_block(), new_block()
                builder.cbranch(self._value(condition), first, second)
                self._arm(first, then, end)
                self._arm(second, otherwise, end)
                builder.position_at_end(end)
            case ir.Block(label, body):
                end = self._ends[label] = new_block()
                self._arm(builder.block, body, end)
                builder.position_at_end(end)
            case ir.Loop():
                self._loop(statement)
            case ir.Break(label):
                builder.branch(self._ends[label])
            case ir.Continue(label):
                builder.branch(self._starts[label])
            case ir.Return():
                builder.ret_void()
            case _:
                raise TypeError(f"a backend is never given a {type(statement).__name__}")
        return None

    def _loop(self, loop: ir.Loop) -> None:
        builder, llvm = self._builder, self._module.llvm
        top, latch, end = (self._function.append_basic_block() for _ in range(3))
        self._starts[loop.label], self._ends[loop.label] = latch, end
        builder.branch(top)
        self._arm(top, loop.body, latch)
        builder.position_at_end(latch)
        back = builder.branch(top)
        if unroll := 1 if loop.label in self._entry.rolled else loop.unroll:
            back.set_metadata("llvm.loop", loop_metadata(llvm, _unrolling(unroll)))
        builder.position_at_end(end)

    def _advance(self, base: ir.Value, index: ir.Value) -> Any:
        builder, element = self._builder, ir.pointer_type(base).element
        unit = (
            memory_type(element)
            if isinstance(element, ir.Scalar)
            else ll.ArrayType(_I8, element.size)
        )
        start = self._value(base)
        typed = builder.bitcast(start, unit.as_pointer(start.type.addrspace))
        moved = builder.gep(typed, [builder.sext(self._value(index), _I64)], inbounds=True)
        return builder.bitcast(moved, start.type)

    def _pointer(self, address: ir.Address, scalar: ir.Scalar) -> tuple[Any, int]:
        """A typed pointer and its alignment.

        Indices into a whole array are not negative. So if an index that differs by a constant has
        already been used, they differ by just that, whatever wrapped on the way to either.
        """
        builder, base, offset = self._builder, address.base, address.offset
        index = self._alignments.subscripts.of(address.index)
        terms, constant = index.variable_part.terms, index.constant
        key, size = (base, address.index.type, terms), ir.pointer_type(base).element.size
        known = self._accessed.get(key) if terms and base in self._whole_arrays else None
        if known is not None and abs(constant - known[1]) * size < 2**23:
            pointer, offset = known[0], offset + (constant - known[1]) * size
        else:
            pointer = self._advance(base, address.index)
            self._accessed[key] = pointer, constant
        space = pointer.type.addrspace
        typed = memory_type(scalar).as_pointer(space)
        if offset % scalar.size:
            pointer, offset = builder.gep(pointer, [_I64(offset)], inbounds=True), 0
        pointer = builder.bitcast(pointer, typed)
        if offset:
            pointer = builder.gep(pointer, [_I64(offset // scalar.size)], inbounds=True)
        return pointer, max(scalar.size, self._alignments.of_address(address))

    def _apply(self, statement: ir.Apply) -> Any:
        builder, arithmetic, name = self._builder, self._arithmetic, statement.operation
        call, values = arithmetic.call, [self._value(value) for value in statement.operands]
        if name in _REGISTERS:
            return call(f"llvm.nvvm.read.ptx.sreg.{_REGISTERS[name]}", _I32)
        if name in _FENCES:
            return call(f"llvm.nvvm.membar.{_FENCES[name]}", _VOID)
        if name in ir.OPTIONAL_OPERATIONS:
            return emit_optional(builder, statement, values)
        if name in _SHUFFLES:
            return self._shuffle(name, *values)
        match name:
            case "dynamic_shared_bytes":
                return arithmetic.ptx("mov.u32 $0, %dynamic_smem_size;", _I32)
            case "clock":
                return arithmetic.ptx("mov.u64 $0, %clock64;", _I64, effects=True)
            case "barrier" if self._entry.whole_barriers:
                return call("llvm.nvvm.barrier0", _VOID)
            case "barrier":
                return call("llvm.nvvm.barrier.sync", _VOID, _I32(0))
            case "trap":
                return builder.asm(ll.FunctionType(_VOID, []), "trap;", "~{memory}", [], True)
            case "warp_barrier":
                return call("llvm.nvvm.bar.warp.sync", _VOID, _ALL_LANES)
            case "ballot":
                pair = ll.LiteralStructType([_I32, _I1])
                votes = call("llvm.nvvm.vote.sync", pair, _ALL_LANES, _I32(3), *values)
                return builder.extract_value(votes, 0)
            case "warp_sum":
                return self._butterfly(ir.scalar_type(statement.operands[0]), *values)
            case "rsqrt" if is_never_subnormal(statement.operands[0], self._definitions):
                return arithmetic.ptx("rsqrt.approx.ftz.f32 $0, $1;", values[0].type, *values)
            case "advance":
                return self._advance(*statement.operands)
            case "reinterpret":
                return values[0]
            case "address_bits":
                return builder.ptrtoint(values[0], _I64)
            case "select":
                return builder.select(*values)
        assert statement.result is not None
        types = [ir.scalar_type(value) for value in statement.operands]
        return arithmetic.apply(name, values, types, ir.scalar_type(statement.result))

    def _shuffle(self, name: str, value: Any, lane: Any) -> Any:
        builder, pair = self._builder, ll.LiteralStructType([_I32, _I1])
        mode, last_lane = _I32(_SHUFFLES[name]), _I32(0 if name == "shuffle_up" else 31)

        def word(bits: Any) -> Any:
            operands = _ALL_LANES, mode, bits, lane, last_lane
            moved = self._arithmetic.call("llvm.nvvm.shfl.sync.i32", pair, *operands)
            return builder.extract_value(moved, 0)

        if value.type in (_I32, ll.FloatType()):
            return builder.bitcast(word(builder.bitcast(value, _I32)), value.type)
        whole = builder.bitcast(value, _I64)
        low, high = (
            builder.zext(word(builder.trunc(half, _I32)), _I64)
            for half in (whole, builder.lshr(whole, _I64(32)))
        )
        return builder.bitcast(builder.or_(low, builder.shl(high, _I64(32))), value.type)

    def _butterfly(self, scalar: ir.Scalar, total: Any) -> Any:
        """The sum over a whole warp. A fused multiply would give each lane a different one."""
        for step in (16, 8, 4, 2, 1):
            other = self._shuffle("shuffle_xor", total, _I32(step))
            if scalar.is_float:
                text = f"add.rn.{scalar} $0, $1, $2;"
                total = self._arithmetic.ptx(text, total.type, total, other)
            else:
                total = self._builder.add(total, other)
        return total
