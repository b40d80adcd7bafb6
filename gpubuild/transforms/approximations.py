"""Gives a backend with no approximate instructions the accurate operation in place of each.

y = fast_sin(x)    =>    y = sin(x)
"""

from __future__ import annotations

from dataclasses import replace

from gpubuild import ir


def without_approximations(kernel: ir.Kernel) -> ir.Kernel:
    def change(statement: ir.Statement) -> ir.Body:
        if isinstance(statement, ir.Apply) and statement.operation in ir.APPROXIMATIONS:
            return (replace(statement, operation=ir.APPROXIMATIONS[statement.operation]),)
        return (statement,)

    return replace(kernel, body=ir.rewrite(kernel.body, change))
