"""The table in docs/backends.md says what the backends do."""

import re
from pathlib import Path

import pytest

import gpubuild as gb
from gpubuild import ir
from gpubuild._host.build.jit import compile_kernels
from gpubuild._host.plugins.registry import installed

HERE = ir.Location("table")
PAGE = (Path(__file__).parents[2] / "docs/backends.md").read_text()
_HEAD, _, *_LINES = re.search(r"(?m)^\| A kernel with .*\n(\|.*\n)+", PAGE)[0].splitlines()
BACKENDS = re.findall(r"`(\w+)`", _HEAD)
ROWS = {
    name.strip(): dict(zip(BACKENDS, map(str.strip, cells), strict=True))
    for name, *cells in (line.strip("|").split("|") for line in _LINES)
}
SHARED_BYTES = "fixed shared memory of up to"


def _copy(b, base, scalar=None):
    first, second = (ir.Address(base, b.apply(f"thread_idx.{axis}")) for axis in "xy")
    b.store(first, b.load(second, scalar))


def _on(element, action=_copy):
    return element, action


def _allocated(space, count, contents=None):
    def action(b, base):
        own = ir.Allocation("own", ir.Pointer(ir.I32, space), count, contents)
        b.store(_first(base), b.load(ir.Address(own, b.apply("thread_idx.x"))))

    return _on(ir.I32, action)


def _applied(element, name):
    return _on(element, lambda b, base: b.store(_first(base), b.apply(name, b.load(_first(base)))))


def _atomic(scalar):
    return _on(scalar, lambda b, base: b.atomic("max", _first(base), ir.const(scalar, 1)))


def _first(base):
    return ir.Address(base, ir.const(ir.I32, 0))


def _chosen(b, base):
    is_first = b.apply("eq", b.apply("thread_idx.x"), 0)
    _copy(b, b.apply("select", is_first, base, b.apply("advance", base, 1)))


C = ir.Capability
_PAIR = ir.Record.with_c_layout("Pair", [("x", ir.I32), ("y", ir.F32)])
PROBES = {
    C.F16.value: _on(ir.F16),
    C.F64.value: _applied(ir.F64, "sqrt"),
    C.INT64.value: _on(ir.I64),
    C.NARROW_INTEGERS.value: _on(ir.U8),
    C.RECORDS.value: _on(_PAIR, lambda b, base: _copy(b, base, ir.I32)),
    C.MATHS.value: _applied(ir.F32, "exp"),
    C.ATOMICS.value: _atomic(ir.F32),
    C.BARRIERS.value: _applied(ir.I32, "block_sum"),
    C.SHARED_MEMORY.value: _allocated(ir.Space.SHARED, 4),
    C.DYNAMIC_SHARED_MEMORY.value: _allocated(ir.Space.SHARED, None),
    C.LOCAL_MEMORY.value: _allocated(ir.Space.LOCAL, 4),
    C.TABLES.value: _allocated(ir.Space.GLOBAL, 4, bytes(16)),
    C.GRID_MEMORY.value: _allocated(ir.Space.GLOBAL, 4),
    C.WARPS.value: _applied(ir.I32, "warp_sum"),
    C.POINTER_VARIABLES.value: _on(ir.I32, _chosen),
    C.POINTER_ARITHMETIC.value: _on(ir.I32, _chosen),
    C.CLOCK.value: _on(
        ir.I64, lambda b, base: b.store(ir.Address(base, b.apply("lane")), b.apply("clock"))
    ),
    "atomic operations on 64 bits": _atomic(ir.I64),
    "fences": _on(ir.I32, lambda b, base: b.perform("fence")),
}


def test_it_has_every_backend_and_every_capability():
    plugins = {name: installed().backend(name).plugin for name in BACKENDS}
    assert BACKENDS == ["nvvm", "cpu", "opencl", "wgsl"]
    needed = set(C) - ir.OPTIONAL_CAPABILITIES  # Only a schedule asks for those, if they are there.
    assert ROWS.keys() == {*PROBES, SHARED_BYTES} >= {capability.value for capability in needed}
    for name in BACKENDS:
        assert ROWS[SHARED_BYTES][name] == f"{plugins[name].shared_bytes // 1024} KiB"
        for capability in needed:
            is_claimed = capability in plugins[name].capabilities
            assert is_claimed == (ROWS[capability.value][name] != "no")


@pytest.mark.parametrize("row", PROBES)
def test_a_cell_names_just_what_the_compiled_kernel_asks_of_its_device(row):
    element, action = PROBES[row]
    b, x = ir.Builder(HERE), ir.array_parameter("x", element)
    action(b, x.slots[0])
    kernel = ir.Kernel("probe", (x,), b.finish(), HERE)
    assert row not in {capability.value for capability in C} or C(row) in ir.needs(kernel)
    # The default backends ask nothing, and the conformance suite shows that they run these.
    for name, key in (("opencl", "extensions"), ("wgsl", "features")):
        cell = ROWS[row][name]
        if cell == "no":
            with pytest.raises(gb.CompileError, match=f"does not support {row}"):
                compile_kernels([kernel], name)
            continue
        [stage] = compile_kernels([kernel], name).entry.overloads[0].stages
        assert set(stage.code[name][0].details[key]) == set(re.findall(r"`(\S+)`", cell))
