"""For `checked = true`: checks each access against the argument or the array that it came from."""

from __future__ import annotations

import math
from dataclasses import replace

from gpubuild import ir


def _name(root: ir.Value) -> str:
    """As a message's template spells it."""
    assert not isinstance(root, ir.Const)
    return root.name.lstrip(":").replace("{", "{{").replace("}", "}}")


def check_bounds(kernel: ir.Kernel) -> ir.Kernel:
    """The kernel with its checks. Each pointer parameter gains a slot for its length."""
    parameters = tuple(
        replace(p, slots=(*p.slots, ir.Temp(kernel.index, f"{p.name}.size")))
        if p.kind == "pointer" and not p.state
        else p
        for p in kernel.parameters
    )
    owners = {p.slots[0]: p for p in parameters if p.kind == "pointer"}
    roots = ir.pointer_roots(kernel)

    def size_of(b: ir.Builder, root: ir.Value) -> ir.Value:
        if isinstance(root, ir.Allocation):
            fixed = ir.const(ir.I64, root.size)
            return (
                b.convert(b.apply("dynamic_shared_bytes"), ir.I64) if root.count is None else fixed
            )
        assert isinstance(root, ir.Temp)
        owner = owners[root]
        count = ir.const(ir.I64, math.prod(owner.state.shape)) if owner.state else owner.slots[1]
        return b.apply("mul_nowrap", count, owner.type.size)

    def checked(access: ir.Statement) -> ir.Body:
        if not isinstance(access, ir.Access) or not roots[access.address.base]:
            return (access,)
        b, address = ir.Builder(access.location), access.address
        step, width = ir.pointer_type(address.base).element.size, ir.accessed_type(access).size
        start = b.apply(
            "add", b.apply("mul", b.convert(address.index, ir.I64), step), address.offset
        )
        is_inside: ir.Value = ir.FALSE
        for root in roots[address.base]:
            at, size = start, size_of(b, root)
            if root is not address.base:
                distance = b.apply(
                    "sub", *(b.apply("address_bits", p) for p in (address.base, root))
                )
                at = b.apply("add", at, distance)
            fits = b.apply(
                "and", b.apply("ge", at, 0), b.apply("le", at, b.apply("sub", size, width))
            )
            is_inside = b.apply("or", is_inside, fits)
        names = [_name(root) for root in roots[address.base]]
        if len(names) == 1:
            b.check(is_inside, f"byte {{}} is outside `{names[0]}`, which has {{}}", at, size)
        else:
            b.check(is_inside, f"a pointer is outside `{'` and `'.join(names)}`")
        return (*b.finish(), access)

    return replace(kernel, parameters=parameters, body=ir.rewrite(kernel.body, checked))
