"""A whole WGSL shader for one kernel, and what the driver must know to launch it.

Binding 0 is a uniform buffer. It has a zero, the first block along x and the grid's extents, and
then each slot at a multiple of its size, which is at least 4. An address is two words there: its
offset in its binding, and a number for its buffer. The other bindings are as the details list them.

The driver sets the constants at the top. Since one buffer cannot be bound twice, it also gives
arguments that share a buffer one name, in the shader whose target is "overlapping". Otherwise it
runs the last shader whose features the device has. "subgroup" means subgroups that are the warps.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Any

import gpubuild_maths
from gpubuild import ir
from gpubuild.plugin import Artifact, SourceError
from gpubuild.transforms import simplify
from gpubuild.transforms.pipeline import Passes, run_passes
from gpubuild_clike import Predicated, gains_from_subgroups, own_storage, predicated

from ._choices import choosing_bits
from ._jumps import with_plain_jumps
from ._library import definitions
from ._memory import on_cells
from ._printer import WgslPrinter, held_as, native_results
from ._regions import Region, Root, place_roots

_ARGUMENTS = "@group(0) @binding(0) var<uniform> gb_arguments: gb_Arguments;"
_ENTRY = """\
@compute @workgroup_size(gb_block_x, gb_block_y, gb_block_z)
fn main(
    @builtin(local_invocation_id) thread: vec3<u32>,
    @builtin(workgroup_id) block: vec3<u32>,
) {
    gb_kernel(vec3<i32>(thread), vec3<i32>(block) + vec3(gb_arguments.gb_first_block, 0, 0));
}"""
_FEATURES = {
    "shader-f64": r"\bf64\b|\dlf\b",
    "shader-int64": r"\b[iu]64\b|[\da-f]l[iu]\b",
    "shader-int64-atomic-all-ops": r"atomic<[iu]64>",
    "shader-float32-atomic": "atomic<f32>",
    "subgroup": r"\bsubgroup(Shuffle|Ballot)\(",
}


def artifacts(kernel: ir.Kernel, fast_floats: bool = False) -> list[Artifact]:
    """The shader, others for abler devices and for overlapping arguments, and the tables."""
    _refuse_fences(kernel)
    native = native_results(kernel) if fast_floats and not kernel.exact else frozenset()
    kernel = run_passes(
        kernel, {"expand-maths": partial(_expanded, native=native), "simplify": simplify}
    )
    tables, grid = own_storage((converged := predicated(kernel)).kernel)

    def shader(converged: Predicated, overlapping: bool = False, adds: bool = False) -> _Shader:
        roots = place_roots(converged, tables, grid, overlapping, adds)
        passes: Passes = {
            "memory-cells": lambda kernel: on_cells(kernel, roots),
            "plain-jumps": with_plain_jumps,
            "select-on-bits": lambda kernel: kernel if native else choosing_bits(kernel),
        }
        return _Shader(run_passes(converged.kernel, passes), roots, native)

    shaders = {"distinct": (usual := shader(converged))}
    arguments = [region for region in usual.regions if region.may_overlap]
    if len(arguments) > 1 and any(region.is_written for region in arguments):
        shaders["overlapping"] = shader(converged, overlapping=True)
    faster = {}
    if adds := any(
        isinstance(s, ir.Atomic) and s.result.type is ir.F32 for s in ir.walk(kernel.body)
    ):
        faster["float-atomics"] = shader(converged, adds=True)
    if gains_from_subgroups(kernel):
        faster["subgroups"] = shader(on_subgroups := predicated(kernel, subgroups=True))
        if adds:
            faster["subgroups-float-atomics"] = shader(on_subgroups, adds=True)
    for target, other in faster.items():
        is_new = all(other.text != each.text for each in shaders.values())
        if is_new and other.details()["bindings"] == usual.details()["bindings"]:
            shaders[target] = other
    own = {"grid_bytes": grid.size}
    return [
        Artifact("wgsl", target, each.text.encode(), "main", details=each.details() | own)
        for target, each in shaders.items()
    ] + tables.artifacts()


def _expanded(kernel: ir.Kernel, native: Collection[ir.Value]) -> ir.Kernel:
    """The kernel without the maths functions that are not left to the device."""
    kept = {
        s.operation for s in ir.walk(kernel.body) if isinstance(s, ir.Apply) and s.result in native
    }
    kernel = gpubuild_maths.expand(kernel, gpubuild_maths.FUNCTIONS - kept, [ir.F32])
    return gpubuild_maths.expand(kernel, types=[ir.F64])


def _refuse_fences(kernel: ir.Kernel) -> None:
    for statement in ir.walk(kernel.body):
        if isinstance(statement, ir.Apply) and statement.operation.startswith("fence"):
            raise SourceError(
                "the wgsl backend does not support fences: WGSL orders memory only at a barrier",
                statement.location,
                "Use a barrier within a block, and a second launch between blocks. Or add 'wgsl' "
                "to `optional-backends` in [tool.gpubuild], to leave this kernel out for it.",
            )


class _Shader:
    def __init__(
        self, kernel: ir.Kernel, roots: Mapping[ir.Value, Root], native: Collection[ir.Value]
    ) -> None:
        self._kernel, self._roots = kernel, roots
        used = ir.allocations(kernel.body)
        regions = (root.region for root in roots.values() if root.region)
        self.regions = [region for region in dict.fromkeys(regions) if region.cells in used]
        self._bound = [r for r in self.regions if r.cells.type.space is ir.Space.GLOBAL]
        self._printer = WgslPrinter(kernel, self.regions, native)
        self.text = self._text()

    def _text(self) -> str:
        kernel, printer = self._kernel, self._printer
        declarations = [*map(self._declaration, self.regions)]
        fields = ["gb_zero: u32", "gb_first_block: i32", "gb_grid_x: i32", "gb_grid_y: i32"]
        fields += ["gb_grid_z: i32", *self._fields()]
        grid = ", ".join(f"gb_arguments.gb_grid_{axis}" for axis in "xyz")
        printer.line(f"let gb_grid_dim = vec3({grid});")
        for variable in ir.variables(kernel.body):
            printer.line(f"var {printer.name(variable)}: {held_as(ir.scalar_type(variable))};")
        printer.body(kernel.body)

        block = zip("xyz", kernel.block or (1, 1, 1), strict=True)
        constants = [f"const gb_block_{axis}: i32 = {extent};" for axis, extent in block]
        constants += ["const gb_dynamic_bytes: i32 = 0;"]
        constants += [f"const gb_flushes_{scalar}: bool = true;" for scalar in ("f32", "f64")]
        opening = "fn gb_kernel(gb_thread_idx: vec3<i32>, gb_block_idx: vec3<i32>) {"
        sections = [
            "\n".join(constants),
            "\n".join(["struct gb_Arguments {", *(f"    {field}," for field in fields), "}"]),
            "\n".join([_ARGUMENTS, *declarations]),
            "\n".join([opening, *printer.lines, "}"]),
            *definitions(printer.lines),
            _ENTRY,
        ]
        return "\n\n".join(sections) + "\n"

    def _fields(self) -> Iterator[str]:
        """The slots' fields. An unused one is only padding, so that it needs no feature."""
        printer = self._printer
        used = {value for s in ir.walk(self._kernel.body) for value in ir.operands(s)}
        for slot in self._kernel.slots:
            root = self._roots.get(slot)
            for value in (root.start, root.identity) if root else (slot,):
                assert isinstance(value, ir.Temp)
                name, scalar = printer.name(value), ir.scalar_type(value)
                if value not in used:
                    yield f"{'@align(8) @size(8) ' * (scalar.bits == 64)}{name}: u32"
                    continue
                yield f"{name}: {ir.U32 if scalar is ir.BOOL else held_as(scalar)}"
                printer.line(f"let {name} = gb_arguments.{name}{' != 0u' * (scalar is ir.BOOL)};")

    def _declaration(self, region: Region) -> str:
        name, space, size = (
            self._printer.name(region.cells),
            region.cells.type.space,
            region.cell.size,
        )
        cell = f"atomic<{region.cell}>" if region.is_atomic else str(region.cell)
        if space is ir.Space.GLOBAL:
            binding = f"@group(0) @binding({self._bound.index(region) + 1})"
            access = "read_write" if region.is_written else "read"
            return f"{binding} var<storage, {access}> {name}: array<{cell}>;"
        count = {
            "dynamic": f"max((gb_dynamic_bytes + {size - 1}) / {size}, 1)",
            "per thread": "gb_block_x * gb_block_y * gb_block_z",
        }.get(region.kind, region.cells.count)
        memory = "workgroup" if space is ir.Space.SHARED else "private"
        return f"var<{memory}> {name}: array<{cell}, {count}>;"

    def _bindings(self) -> Iterator[dict[str, Any]]:
        """For an argument, also its slot, and those of its extents if it has any."""
        slots, roots = self._kernel.slots, self._roots
        for region in self._bound:
            binding: dict[str, Any] = {
                "name": self._printer.name(region.cells),
                "kind": region.kind,
            }
            for parameter in self._kernel.parameters:
                root = roots.get(parameter.slots[0]) if parameter.slots else None
                if root and root.region is region:
                    binding["parameter"] = parameter.name
                    binding["slots"] = [slots.index(slot) for slot in parameter.slots]
                    binding["element_bytes"] = parameter.type.size
            yield binding

    def details(self) -> dict[str, Any]:
        shared = [r for r in self.regions if r.cells.type.space is ir.Space.SHARED]
        statements = ir.walk(self._kernel.body)
        return {
            "bindings": list(self._bindings()),
            "features": [name for name, sign in _FEATURES.items() if re.search(sign, self.text)],
            "shared_bytes": sum(region.cells.size for region in shared),
            "thread_bytes": sum(r.cell.size for r in shared if r.kind == "per thread"),
            "loops": any(isinstance(statement, ir.Loop) for statement in statements),
        }
