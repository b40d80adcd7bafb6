"""A kernel's statements in WGSL. A narrow integer lives in 32 bits, and so do an f16's bits."""

from __future__ import annotations

import math
from collections.abc import Collection

import numpy as np

from gpubuild import ir
from gpubuild_clike import Names, Printer, Text, fill

from ._library import integer_literal
from ._regions import Region

_ARITHMETIC = {"add": "{0:s} + {1:p}", "sub": "{0:s} - {1:p}", "mul": "{0:p} * {1:a}"}

# An operation that is in no table is a function of the library.
_INTEGER = {
    **_ARITHMETIC,
    **{f"{name}_nowrap": template for name, template in _ARITHMETIC.items()},
    "flat_index": "{0:p} * {1:a} + {2:p}",
    "neg": "-{0:a}",
    "min": "min({0}, {1})",
    "max": "max({0}, {1})",
    "and": "{0:a} & {1:a}",
    "or": "{0:a} | {1:a}",
    "xor": "{0:a} ^ {1:a}",
    "not": "~{0:a}",
    "eq": "{0:s} == {1:s}",
    "ne": "{0:s} != {1:s}",
    # A bare `<` could be taken to open a list of types.
    "lt": "{1:s} > {0:s}",
    "le": "{0:s} <= {1:s}",
    "gt": "{0:s} > {1:s}",
    "ge": "{0:s} >= {1:s}",
}
_BOOL = _INTEGER | {"xor": "{0:a} != {1:a}", "not": "!{0:a}"}
_WARP = {"shuffle": "subgroupShuffle({0}, u32({1}))", "ballot": "subgroupBallot({0}).x"}
# What `fast-floats` leaves to the device. It has no maths functions for f64.
_NATIVE = {
    **{name: _INTEGER[name] for name in ("add", "sub", "mul", "eq", "ne", "lt", "le", "gt", "ge")},
    **{name: _INTEGER[name] for name in ("neg", "min", "max")},
    **{name: f"{name}({{0}})" for name in ("abs", "floor", "ceil", "trunc", "sqrt")},
    "div": "{0:p} / {1:a}",
    "fma": "fma({0}, {1}, {2})",
}
_NATIVE_F32 = _NATIVE | {
    **{name: f"{name}({{0}})" for name in ("exp", "exp2", "log", "log2", "sin", "cos")},
    "rsqrt": "inverseSqrt({0})",
}
_NULLARY = {
    "dynamic_shared_bytes": "gb_dynamic_bytes",
    "shared_barrier": "workgroupBarrier()",
    **{f"block_dim.{axis}": f"gb_block_{axis}" for axis in "xyz"},
    **{
        f"{name}.{axis}": f"gb_{name}.{axis}"
        for name in ("thread_idx", "block_idx", "grid_dim")
        for axis in "xyz"
    },
}
_ON_BITS = ("popcount", "clz", "ctz", "reverse_bits")
_FORMATS = {ir.F16: "16u, 10, 15", ir.F32: "32u, 23, 127"}


def held_as(scalar: ir.Scalar) -> ir.Scalar:
    """The WGSL type of a value."""
    if scalar.bits >= 32 or scalar is ir.BOOL:
        return scalar
    return ir.I32 if scalar.is_signed else ir.U32


def native_results(kernel: ir.Kernel) -> frozenset[ir.Value]:
    """The results of the float operations that WGSL has a rough form of."""
    tables: dict[ir.Type, dict[str, str]] = {ir.F32: _NATIVE_F32, ir.F64: _NATIVE}
    return frozenset(
        s.result
        for s in ir.walk(kernel.body)
        if isinstance(s, ir.Apply)
        and s.result
        and s.operands
        and s.operation in tables.get(s.operands[0].type, ())
    )


def _unsigned(scalar: ir.Scalar) -> ir.Scalar:
    return ir.U64 if scalar.bits == 64 else ir.U32


class WgslPrinter(Printer):
    """Prints a kernel that has been through `on_cells` and `with_plain_jumps`."""

    def __init__(
        self, kernel: ir.Kernel, regions: Collection[Region], native: Collection[ir.Value]
    ) -> None:
        # WGSL reserves some hundreds of words, and none of them ends in an underscore.
        super().__init__(kernel, Names(lambda name: True))
        self._native = native
        self._atomic = {region.cells for region in regions if region.is_atomic}
        self._writes_buffers = any(
            region.is_written and region.cells.type.space is ir.Space.GLOBAL for region in regions
        )

    def constant(self, value: ir.Const) -> Text:
        scalar, number = value.type, value.value
        if scalar is ir.BOOL:
            return Text("true" if number else "false")
        if scalar.is_integer:
            return fill(integer_literal(held_as(scalar), int(number)))
        typed = scalar.dtype.type(number)
        bits = integer_literal(_unsigned(scalar), int(typed.view(f"u{scalar.size}")))
        if scalar is ir.F16:
            return Text(bits)
        if math.isfinite(number) and abs(number) >= np.finfo(scalar.dtype).tiny:
            return fill(f"{typed!s}{'f' if scalar is ir.F32 else 'lf'}")
        # These have no literals, and a compiler that sees a zero drops its sign.
        return Text(f"gb_float_{scalar}({bits})")

    def definition(self, name: str, kind: ir.Type, value: Text) -> str:
        return f"let {name} = {value};"

    def operation(self, statement: ir.Apply) -> Text:
        name, operands = statement.operation, [*map(self.text, statement.operands)]
        if name == "barrier":
            return Text("storageBarrier(); " * self._writes_buffers + "workgroupBarrier()")
        if statement.result is None or not operands:
            return Text(_NULLARY[name])
        if name == "select":
            return fill("select({2}, {1}, {0})", *operands)
        if name in _WARP:
            return fill(_WARP[name], *operands)
        if statement.result in self._native and name in _NATIVE_F32:
            if all(isinstance(value, ir.Const) for value in statement.operands):
                # WGSL would refuse a constant that is not finite.
                operands[0] = Text(f"gb_keep_{statement.operands[0].type}({operands[0]})")
            return fill(_NATIVE_F32[name], *operands)
        last = statement.operands[-1]
        source, result = ir.scalar_type(last), ir.scalar_type(statement.result)
        if name == "convert":
            return self._convert(operands[0], source, result)
        if name == "bitcast":
            return self._bitcast(operands[0], source, result)
        if name in ("shl", "shr"):
            count = f"(u32({operands[1]}) & {source.bits - 1}u)"
            if isinstance(last, ir.Const):
                count = f"{int(last.value) % source.bits}u"
            template = "{0:a} << {1}" if name == "shl" else "{0:a} >> {1}"
            return fill(template, operands[0], Text(count))
        if name in _ON_BITS:
            unsigned = _unsigned(source)
            return Text(f"{result}(gb_{name}_{unsigned}({unsigned}({operands[0]})))")
        table = {} if source.is_float else _BOOL if source is ir.BOOL else _INTEGER
        call = f"gb_{name}_{source}({', '.join(['{}'] * len(operands))})"
        return fill(table.get(name, call), *operands)

    def _bitcast(self, value: Text, source: ir.Scalar, target: ir.Scalar) -> Text:
        if source.bits < 32:
            return _wrapped(value, held_as(source), ir.U16 if target is ir.F16 else target)
        if target.is_float:
            return Text(f"gb_float_{target}({_wrapped(value, source, _unsigned(source))})")
        return Text(f"bitcast<{target}>({value})" if source.is_float else f"{target}({value})")

    def _convert(self, value: Text, source: ir.Scalar, target: ir.Scalar) -> Text:
        if source is ir.F16:
            value, source = Text(f"gb_f32_from_f16({value})"), ir.F32
        if source is target:
            return value
        if target is ir.BOOL:
            size = Text(f"gb_size_{source}({value})") if source.is_float else value
            return fill("{0:s} != 0", size)
        if target.is_float:
            return self._to_float(value, source, target)
        if source is ir.BOOL:
            return Text(f"{held_as(target)}({value})")
        if source.is_integer:
            return _wrapped(value, held_as(source), target)
        wide = held_as(target)
        whole = f"gb_truncated_{wide}_{source}({value})"
        return Text(
            whole if wide is target else f"clamp({whole}, {target.minimum}, {target.maximum})"
        )

    def _to_float(self, value: Text, source: ir.Scalar, target: ir.Scalar) -> Text:
        if target is ir.F16 and not source.is_float:
            # An integer that an f32 cannot hold is far beyond the largest f16.
            value, source = self._to_float(value, source, ir.F32), ir.F32
        if source.is_float and source.bits > target.bits:
            bits = f"gb_narrowed_{source}({value}, {_FORMATS[target]})"
            return Text(bits if target is ir.F16 else f"gb_float_f32({bits})")
        if source.is_float or source.bits > target.bits:
            return Text(f"gb_{target}_from_{source}({value})")
        return Text(f"gb_keep_{target}({target}({value}))")

    def _cell(self, address: ir.Address) -> str:
        return f"{self.text(address.base)}[{self.text(address.index)}]"

    def load(self, statement: ir.Load) -> Text:
        cell = self._cell(statement.address)
        return Text(f"atomicLoad(&{cell})" if statement.address.base in self._atomic else cell)

    def store(self, statement: ir.Store) -> Text:
        cell, value = self._cell(statement.address), self.text(statement.value)
        is_atomic = statement.address.base in self._atomic
        return Text(f"atomicStore(&{cell}, {value})" if is_atomic else f"{cell} = {value}")

    def atomic(self, statement: ir.Atomic) -> Text:
        cell, operands = self._cell(statement.address), [*map(self.text, statement.operands)]
        if statement.operation != "cas":
            return Text(f"atomic{statement.operation.title()}(&{cell}, {operands[0]})")
        # WGSL's may fail for no reason. Operands that read memory are evaluated only once.
        hints = "cell", "expected", "wanted", "found"
        at, expected, wanted, found = (self.names.of((statement.result, h), h) for h in hints)
        self.line(f"let {at} = &{cell};")
        self.line(f"let {expected} = {operands[0]};")
        self.line(f"let {wanted} = {operands[1]};")
        attempt = f"atomicCompareExchangeWeak({at}, {expected}, {wanted})"
        self.line(f"var {found} = {attempt};")
        with self.braces(f"while (!{found}.exchanged & ({found}.old_value == {expected}))"):
            self.line(f"{found} = {attempt};")
        return Text(f"{found}.old_value")

    def block(self, statement: ir.Block) -> None:
        with self.braces("switch 0 { default", "} }"):
            self.body(statement.body)

    def loop(self, statement: ir.Loop) -> None:
        condition, rest = self.loop_condition(statement)
        with self.braces("loop" if condition is None else f"while ({condition})"):
            self.body(rest)

    def jump(self, statement: ir.Break | ir.Continue) -> str:
        return "break;" if isinstance(statement, ir.Break) else "continue;"


def _wrapped(value: Text, source: ir.Scalar, target: ir.Scalar) -> Text:
    """From an integer of 32 or 64 bits to any integer."""
    held = held_as(target)
    if source is ir.I32 and held.bits == 64:
        value, source = Text(f"gb_i64_from_i32({value})"), ir.I64
    if source.bits != held.bits and source.is_signed != held.is_signed:
        value = Text(f"{source.value[0]}{held.bits}({value})")
    if source is not held:
        value = Text(f"{held}({value})")
    if held is target:
        return value
    if target.is_signed:
        spare = 32 - target.bits
        return fill(f"({{0:a}} << {spare}u) >> {spare}u", value)
    return fill(f"{{0:a}} & {target.maximum}u", value)
