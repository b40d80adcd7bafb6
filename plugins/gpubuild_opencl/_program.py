"""A whole OpenCL program for one kernel, and what the driver must know to launch it.

An address arrives as a buffer and a byte offset. After the slots come, where the details ask for
them: the tables, the grid's memory, the dynamic shared memory with its size, and an array for
each entry of "thread_bytes", with that many bytes for each thread of the block.
"""

from __future__ import annotations

from collections.abc import Iterator

from gpubuild import ir
from gpubuild.plugin import Artifact
from gpubuild_clike import (
    Names,
    Predicated,
    Storage,
    gains_from_subgroups,
    own_storage,
    predicated,
)

from ._printer import OpenclPrinter
from ._types import SPACES, STORED

_WORD = 4
"""Arrays fill whole words, since a narrow atomic operation updates the word around it."""
_SUBGROUP_SIZE = "#if !GB_PTX\n__attribute__((intel_reqd_sub_group_size(32)))\n#endif\n"


def artifacts(kernel: ir.Kernel) -> list[Artifact]:
    """The source, the tables if there are any, and another source for subgroups of 32."""
    tables, grid = own_storage((converged := predicated(kernel)).kernel)
    found = [_source("", converged, tables, grid), *tables.artifacts()]
    if gains_from_subgroups(kernel):
        found.append(_source("subgroups", predicated(kernel, subgroups=True), tables, grid))
    return found


def _source(target: str, converged: Predicated, tables: Storage, grid: Storage) -> Artifact:
    program = _Program(converged, tables, grid)
    details = {
        "extensions": program.extensions,
        "exact": converged.kernel.exact and ir.F32 in program.scalars,
        "barriers": any(
            isinstance(statement, ir.Apply) and statement.operation in ("barrier", "shared_barrier")
            for statement in ir.walk(converged.kernel.body)
        ),
        "grid_bytes": grid.size,
        "dynamic_shared": program.has_dynamic,
        "thread_bytes": [allocation.type.element.size for allocation in program.per_thread],
    }
    return Artifact("cl", target, program.text().encode(), program.symbol, details=details)


class _Program:
    def __init__(self, converged: Predicated, tables: Storage, grid: Storage) -> None:
        self._kernel = kernel = converged.kernel
        self._storage = {"gb_tables": tables, "gb_grid": grid}
        self._printer = OpenclPrinter(kernel)
        self._statements = list(ir.walk(kernel.body))
        allocations = ir.allocations(kernel.body)
        self.per_thread = [a for a in allocations if a in converged.per_thread]
        self._arrays = [a for a in allocations if a not in converged.per_thread]
        self.symbol = "gb_kernel_" + Names(lambda name: False).of("kernel", kernel.name)
        self.has_dynamic = any(a.count is None for a in self._arrays) or any(
            isinstance(s, ir.Apply) and s.operation == "dynamic_shared_bytes"
            for s in self._statements
        )
        values = [v for s in self._statements for v in (*ir.operands(s), ir.result(s)) if v]
        self.scalars = {
            leaf.type
            for value in (*kernel.slots, *values)
            for leaf in ir.leaves(
                value.type.element if isinstance(value.type, ir.Pointer) else value.type
            )
        }
        self.extensions = sorted(set(self._extensions()))

    def _extensions(self) -> Iterator[str]:
        if ir.F64 in self.scalars:
            yield "cl_khr_fp64"
        for statement in self._statements:
            if isinstance(statement, ir.Atomic) and ir.scalar_type(statement.result).bits == 64:
                yield "cl_khr_int64_base_atomics"
                is_integer = statement.result.type is not ir.F64
                if is_integer and statement.operation not in ("add", "exchange", "cas"):
                    yield "cl_khr_int64_extended_atomics"

    def text(self) -> str:
        kernel, printer = self._kernel, self._printer
        parameters = [*self._parameters(), *self._hidden_parameters()]
        for allocation in self._arrays:
            self._declare(allocation)
        for variable in ir.variables(kernel.body):
            printer.line(f"{printer.types.of(variable.type)} {printer.name(variable)} = 0;")
        printer.body(kernel.body)

        pragmas = [f"#pragma OPENCL EXTENSION {name} : enable" for name in self.extensions]
        pragmas.append(f"#pragma OPENCL FP_CONTRACT {'OFF' if kernel.exact else 'ON'}")
        if kernel.exact:
            rough = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable"
            pragmas += ["#ifdef GB_ROUGH_DIVISION", rough, "#endif"]
        shape = f"__attribute__((reqd_work_group_size{kernel.block}))\n" if kernel.block else ""
        shape += _SUBGROUP_SIZE * gains_from_subgroups(kernel)
        listed = ",".join(f"\n    {parameter}" for parameter in parameters) or "void"
        function = [f"{shape}__kernel void {self.symbol}({listed})", "{", *printer.lines, "}"]
        sections = [
            "\n".join(pragmas),
            "\n".join(printer.types.declarations),
            *printer.functions.definitions.values(),
            "\n".join(function),
        ]
        return "\n\n".join(filter(None, sections)) + "\n"

    def _parameters(self) -> Iterator[str]:
        printer = self._printer
        for slot in self._kernel.slots:
            name = printer.name(slot)
            if isinstance(slot.type, ir.Pointer):
                kind = printer.types.of(slot.type)
                offset = printer.names.of((slot, "offset"), f"{name}_offset")
                yield f"{kind} {name}, ulong {offset}"
                printer.line(f"{name} = ({kind})((__global uchar*){name} + {offset});")
            else:
                yield f"{STORED[slot.type]} {name}"

    def _hidden_parameters(self) -> Iterator[str]:
        yield from (f"__global uchar* {name}" for name, kept in self._storage.items() if kept.size)
        if self.has_dynamic:
            yield "__local uint4* gb_dynamic, int gb_dynamic_bytes"
        for allocation in self.per_thread:
            yield f"{self._printer.types.of(allocation.type)} {self._printer.name(allocation)}"

    def _declare(self, allocation: ir.Allocation) -> None:
        printer, element = self._printer, allocation.type.element
        name, kind = printer.name(allocation), printer.types.of(allocation.type)
        for buffer, storage in self._storage.items():
            if allocation in storage.offsets:
                printer.line(f"{kind} {name} = ({kind})({buffer} + {storage.offsets[allocation]});")
                return
        if allocation.count is None:
            printer.line(f"{kind} {name} = ({kind})gb_dynamic;")
            return
        count = -(-ir.align(max(allocation.size, 1), _WORD) // element.size)
        alignment = max(allocation.alignment, _WORD)
        aligned = f" __attribute__((aligned({alignment})))" * (alignment > element.alignment)
        space = SPACES[allocation.type.space]
        printer.line(f"{space} {printer.types.element(element)} {name}[{count}]{aligned};")
