"""Holds floats as their bits wherever a kernel chooses between them."""

from __future__ import annotations

from dataclasses import replace

from gpubuild import ir

_BITS: dict[ir.Type, ir.Scalar] = {ir.F32: ir.U32, ir.F64: ir.U64}


def choosing_bits(kernel: ir.Kernel) -> ir.Kernel:
    """The kernel without variables or selections of floats, in which a subnormal may be lost."""
    holders = {
        variable: ir.Variable(_BITS[variable.type], variable.name)
        for variable in ir.variables(kernel.body)
        if variable.type in _BITS
    }

    def change(statement: ir.Statement) -> ir.Body:
        b = ir.Builder(statement.location)

        def bits(value: ir.Value) -> ir.Value:
            return b.apply("bitcast", value, result=_BITS[value.type])

        match statement:
            case ir.Write(variable, value) if variable in holders:
                b.write(holders[variable], bits(value))
            case ir.Read(temp, variable) if variable in holders:
                b.emit(ir.Apply(temp, "bitcast", (b.read(holders[variable]),), b.location))
            case ir.Apply(ir.Temp() as temp, "select", (test, first, second)) if temp.type in _BITS:
                chosen = b.apply("select", test, bits(first), bits(second))
                b.emit(ir.Apply(temp, "bitcast", (chosen,), b.location))
            case _:
                return (statement,)
        return b.finish()

    return replace(kernel, body=ir.rewrite(kernel.body, change))
