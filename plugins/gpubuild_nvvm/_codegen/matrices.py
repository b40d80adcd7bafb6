"""Asynchronous copies and tensor cores' operations, as inline PTX."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from llvmlite import ir as ll

from gpubuild import ir

_I32, _I64, _F32, _F64 = ll.IntType(32), ll.IntType(64), ll.FloatType(), ll.DoubleType()
_CONSTRAINTS = {"i32": "r", "i64": "l", "float": "f", "double": "d"}
_MMA = {
    "mma_f16": ("m16n8k16.row.col.f32.f16.f16.f32", _F32, _I32, (4, 4, 2)),
    "mma_bf16": ("m16n8k16.row.col.f32.bf16.bf16.f32", _F32, _I32, (4, 4, 2)),
    "mma_f64_8x8": ("m8n8k4.row.col.f64.f64.f64.f64", _F64, _F64, (2, 1, 1)),
    "mma_f64_16x8": ("m16n8k4.row.col.f64.f64.f64.f64", _F64, _F64, (4, 2, 1)),
}
"""Each instruction, the types of its sums and its factors, and the registers of each operand."""
_LINE, _SWIZZLE_128 = 128, 1


def emit_optional(builder: Any, statement: ir.Apply, values: Sequence[Any]) -> None:
    """Emit one of `ir.OPTIONAL_OPERATIONS`."""
    name, ptx = statement.operation, _Ptx(builder)
    constants = [int(v.value) if isinstance(v, ir.Const) else 0 for v in statement.operands]
    match name:
        case "copy_async":
            size = constants[2]
            read = builder.select(values[3], _I32(size), _I32(0))
            text = f"cp.async.{'cg' if size == 16 else 'ca'}.shared.global [$0], [$1], {size}, $2;"
            ptx.run(
                text, builder.ptrtoint(values[0], _I32), builder.ptrtoint(values[1], _I64), read
            )
        case "commit_copies":
            ptx.run("cp.async.commit_group;")
        case "await_copies":
            ptx.run(f"cp.async.wait_group {constants[0]};")
        case "fence_async":
            ptx.run("fence.proxy.async.shared::cta;")
        case "load_matrices":
            form = f"m8n8.x4{'.trans' * constants[2]}.shared.b16"
            text = f"ldmatrix.sync.aligned.{form} {_registers(0, 4)}, [$4];"
            ptx.run(text, builder.ptrtoint(values[1], _I32), results=ptx.cells(values[0], _I32, 4))
        case "wgmma_f16" | "wgmma_bf16":
            sums = ptx.cells(values[0], _F32, constants[1] // 2)
            _wgmma(ptx, name.removeprefix("wgmma_"), sums, values[2:4], constants[4:])
        case "await_wgmma":  # Naming the sums keeps their uses from moving before it.
            sums = ptx.cells(values[0], _F32, constants[1] // 2)
            ptx.run(f"wgmma.wait_group.sync.aligned {constants[2]};", results=sums, updates=True)
        case _:
            form, total, factor, (d, a, b) = _MMA[name]
            cells = ptx.cells(values[1], factor, a) + ptx.cells(values[2], factor, b)
            operands = _registers(0, d), _registers(d, a), _registers(d + a, b), _registers(0, d)
            text = f"mma.sync.aligned.{form} {', '.join(operands)};"
            sums = ptx.cells(values[0], total, d)
            ptx.run(text, *map(builder.load, cells), results=sums, updates=True)


def descriptor(is_transposed: int, step: int) -> int:
    """A panel's matrix descriptor for the 16 terms from `step` on, less the panel's address.

    Its fields count 16 bytes. Groups of eight lines are a stride apart. A transposed panel also has
    a leading offset, between its blocks of 64 lines.
    """
    start, leading = (step * _LINE, 64 * _LINE) if is_transposed else (step * 2, 0)
    return start // 16 | leading // 16 << 16 | 8 * _LINE // 16 << 32 | _SWIZZLE_128 << 62


def _wgmma(
    ptx: _Ptx, element: str, sums: Sequence[Any], panels: Sequence[Any], transposes: Sequence[int]
) -> None:
    b, count = ptx.builder, len(sums)
    addresses = (b.and_(b.ptrtoint(panel, _I32), _I32(0x3FFFF)) for panel in panels)
    starts = [b.zext(b.lshr(address, _I32(4)), _I64) for address in addresses]
    form = f"wgmma.mma_async.sync.aligned.m64n{2 * count}k16.f32.{element}.{element}"
    lines, descriptors = ["wgmma.fence.sync.aligned;"], list[Any]()
    for step in range(0, 64, 16):
        a = count + len(descriptors)
        flags = ", ".join(map(str, (1, 1, 1, *transposes)))  # It adds, and negates neither factor.
        lines.append(f"{form} {_registers(0, count)}, ${a}, ${a + 1}, {flags};")
        for start, is_transposed in zip(starts, transposes, strict=True):
            descriptors.append(b.add(start, _I64(descriptor(is_transposed, step))))
    lines.append("wgmma.commit_group.sync.aligned;")
    ptx.run(" ".join(lines), *descriptors, results=sums, updates=True)


def _registers(first: int, count: int) -> str:
    return "{" + ", ".join(f"${first + k}" for k in range(count)) + "}"


class _Ptx:
    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def cells(self, pointer: Any, element: Any, count: int) -> list[Any]:
        """The addresses of a local array's next elements. libNVVM makes registers of them."""
        typed = self.builder.bitcast(pointer, element.as_pointer())
        return [self.builder.gep(typed, [_I32(k)], inbounds=True) for k in range(count)]

    def run(
        self, text: str, *inputs: Any, results: Sequence[Any] = (), updates: bool = False
    ) -> None:
        """Inline PTX that writes its first operands to `results`. With `updates` it reads them."""
        b, types = self.builder, [cell.type.pointee for cell in results]
        old = [b.load(cell) for cell in results] if updates else []
        constraints = [
            *(f"={_CONSTRAINTS[str(datatype)]}" for datatype in types),
            *(_CONSTRAINTS[str(value.type)] for value in inputs),
            *map(str, range(len(old))),
            "~{memory}",
        ]
        arguments = [*inputs, *old]
        returned = ll.LiteralStructType(types) if types else ll.VoidType()
        signature = ll.FunctionType(returned, [value.type for value in arguments])
        code = ll.InlineAsm(signature, text, ",".join(constraints), True)
        made = b.call(code, arguments, attrs=("nounwind", "convergent"))
        for k, cell in enumerate(results):
            b.store(b.extract_value(made, k), cell)
