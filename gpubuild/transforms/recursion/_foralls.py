"""Keeps calls out of the `Forall` loops of recursive functions, which cannot be resumed."""

from __future__ import annotations

from dataclasses import replace

from gpubuild import ir

from ._call_graph import Region


def separate_foralls(region: Region) -> None:
    """Make ordinary loops of those that have calls, and give the others extents of their own."""
    calls = {site.sending for site in region.sites}
    for function in region.entries:
        for head in region.blocks[function]:
            if isinstance(loop := head.terminator, ir.Iterate):
                blocks = ir.reverse_postorder(region.entries[function])
                inside = ir.reverse_postorder(loop.body, set(blocks) - {head, loop.done})
                again = (_with_preheader if calls.isdisjoint(inside) else _counted)(head, loop)
                for block in blocks[blocks.index(head) + 1 :]:
                    ir.redirect(block, {head: again})
        region.collect(function)


def _with_preheader(head: ir.BasicBlock, loop: ir.Iterate) -> ir.BasicBlock:
    """Copy the extents in the head, and give a new one. A head has no room to restore them."""
    copies = tuple(ir.Temp(extent.type) for extent in loop.extents)
    pairs = zip(copies, loop.extents, strict=True)
    head.body = tuple(ir.Apply(copy, "convert", (each,), loop.location) for copy, each in pairs)
    inner = ir.BasicBlock(head.order, (), replace(loop, extents=copies))
    head.terminator = ir.Jump(inner, loop.location)
    return inner


def _counted(head: ir.BasicBlock, loop: ir.Iterate) -> ir.BasicBlock:
    """Start a nest of counted loops in the head, and give the block that ends an iteration."""
    at, outer, done = loop.location, head, loop.done
    for index, extent in zip(loop.indices, loop.extents, strict=True):
        start, test, step = (ir.Builder(at) for _ in range(3))
        counter = start.variable(ir.const(ir.scalar_type(index), 0), index.name)
        test.emit(ir.Read(index, counter, at))
        inside = ir.BasicBlock(head.order, (), ir.Jump(loop.body, at))
        branch = ir.Branch(test.apply("lt", index, extent), inside, done, at)
        tester = ir.BasicBlock(head.order, test.finish(), branch)
        outer.body, outer.terminator = start.finish(), ir.Jump(tester, at)
        step.write(counter, step.apply("add", index, 1))
        outer, done = inside, ir.BasicBlock(head.order, step.finish(), ir.Jump(tester, at))
    return done
