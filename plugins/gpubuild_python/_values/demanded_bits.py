"""Drops the overflow checks of results of which only the low bits are ever used.

    (state * 1103515245 + 12345) & 0x7FFFFFFF

has Python's value however the product and the sum wrap, so neither needs its check.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping

from gpubuild import ir
from gpubuild.transforms.recursion import is_stack

# Each bit of their results depends on no higher bit of these operands.
_MODULAR = {
    **dict.fromkeys(("add", "sub", "mul", "and", "or", "xor"), (0, 1)),
    **dict.fromkeys(("not", "neg", "shl"), (0,)),
    "select": (1, 2),
}

_Use = tuple[ir.Value | ir.Variable, bool]
"""Something that is used, and whether its whole value matters."""


def without_harmless_checks(
    body: ir.Body,
    overflows: Mapping[ir.Value, ir.Value],
    truncations: Container[ir.Value],
    compared: set[ir.Value],
) -> ir.Body:
    """`overflows` gives the result that each check's condition is about.

    `truncations` are the results that keep only low bits. `compared` are values whose size has
    decided something at build time.
    """
    if not overflows:
        return body
    makers: dict[object, list[ir.Statement]] = defaultdict(list)
    checks: dict[object, list[ir.Check]] = defaultdict(list)
    pending: list[_Use] = [(value, True) for value in compared]
    # A condition or a result may pass through a variable, but never between an operation and its
    # check, which are in one block.
    for statement in ir.walk(body):
        if isinstance(statement, ir.Check) and statement.condition in overflows:
            checks[overflows[statement.condition]].append(statement)
        elif isinstance(statement, ir.Write):
            makers[statement.variable].append(statement)
        elif isinstance(statement, ir.Apply) and statement.operation == "combine_mark":
            pending.append((statement.operands[0], True))  # Another grouping may read any field.
        elif isinstance(statement, ir.Read) or ir.is_pure(statement):
            makers[ir.result(statement)].append(statement)
        elif not (isinstance(statement, ir.Store) and is_stack(statement.address.base)):
            pending += [(value, True) for value in ir.operands(statement)]

    def inputs(statement: ir.Statement, is_whole: bool) -> Iterator[_Use]:
        if isinstance(statement, ir.Read):
            yield statement.variable, is_whole
        elif isinstance(statement, ir.Write):
            yield statement.value, is_whole
        elif isinstance(statement, ir.Apply):
            modular = _MODULAR.get(statement.operation, ())
            for position, value in enumerate(statement.operands):
                is_cut = statement.result in truncations
                yield value, not is_cut and (is_whole or position not in modular)

    used: set[_Use] = set()
    while pending:
        if (use := pending.pop()) not in used:
            used.add(use)
            pending += (each for maker in makers.get(use[0], ()) for each in inputs(maker, use[1]))
    harmless = {id(c) for value, own in checks.items() if (value, True) not in used for c in own}
    return ir.rewrite(body, lambda s: () if id(s) in harmless else (s,)) if harmless else body
