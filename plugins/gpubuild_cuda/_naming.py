"""Gives kernels of one name longer ones, unless they can be overloads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from gpubuild import ir
from gpubuild.plugin import SourceError


def _listed(kernel: ir.Kernel) -> list[ir.Parameter]:
    return [p for p in kernel.parameters if not p.state and not p.inside]


def _form(kernel: ir.Kernel) -> tuple[object, ...]:
    """What overloads must share, since the runtime finds the arrays before it picks one."""
    holders = [kernel.parameters[p.inside[0]].type for p in kernel.parameters if p.inside]
    return (*((p.name, p.kind, p.inside) for p in kernel.parameters), *holders)


def disambiguate(kernels: Sequence[ir.Kernel]) -> Iterator[ir.Kernel]:
    """Kernels of one name stay overloads if their parameters are alike, or get longer names."""
    by_name: Mapping[str, dict[str, ir.Kernel]] = defaultdict(dict)
    for kernel in kernels:
        # A header's kernel is in every file that includes it.
        by_name[kernel.name].setdefault(ir.format_kernel(kernel), kernel)
    for namesakes in by_name.values():
        group = list(namesakes.values())
        in_one_file = len({kernel.location.path for kernel in group}) == 1
        forms = {_form(kernel) for kernel in group}
        signatures = [
            ", ".join(f"{p.type}{'*' * (p.kind == 'pointer')}" for p in _listed(k)) for k in group
        ]
        for kernel, signature in zip(group, signatures, strict=True):
            name, path = kernel.name, PurePosixPath(kernel.location.path)
            if not in_one_file:
                name = f"{'.'.join(path.with_suffix('').parts)}.{name}"
            elif signatures.count(signature) > 1:
                raise SourceError(
                    f"two different kernels are named {name}, and take the same arrays",
                    kernel.location,
                    "Rename one of them.",
                )
            elif len(forms) > 1:
                name = f"{name}({signature})"
            yield replace(kernel, name=name)
