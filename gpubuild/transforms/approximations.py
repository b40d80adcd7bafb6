"""Gives a backend that lacks NVIDIA's special instructions ordinary ones in their place.

y = fast_sin(x)                  =>    y = sin(x)
y = atomic increment(a[i], n)    =>    a compare-and-swap loop
"""

from __future__ import annotations

from dataclasses import replace

from gpubuild import ir


def without_approximations(kernel: ir.Kernel) -> ir.Kernel:
    def change(statement: ir.Statement) -> ir.Body:
        if isinstance(statement, ir.Apply) and statement.operation in ir.APPROXIMATIONS:
            return (replace(statement, operation=ir.APPROXIMATIONS[statement.operation]),)
        if isinstance(statement, ir.Atomic) and statement.operation in ir.COUNTERS:
            return _counting_loop(statement)
        return (statement,)

    return replace(kernel, body=ir.rewrite(kernel.body, change))


def _counting_loop(atomic: ir.Atomic) -> ir.Body:
    b, (limit,), zero = ir.Builder(atomic.location), atomic.operands, ir.const(ir.U32, 0)
    seen = b.variable(zero, "seen")
    with b.loop() as label:
        old, found = b.read(seen), ir.Temp(ir.U32)
        if atomic.operation == "increment":
            new = b.apply("select", b.apply("lt", old, limit), b.apply("add", old, 1), zero)
        else:
            new = b.apply("min", b.apply("sub", old, 1), limit)
        b.emit(replace(atomic, result=found, operation="cas", operands=(old, new)))
        b.write(seen, found)
        with b.when(b.apply("eq", found, old)):
            b.leave(label)
    return (*b.finish(), ir.Read(atomic.result, seen, atomic.location))
