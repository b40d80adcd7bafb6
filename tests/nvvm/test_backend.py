"""What the backend writes, as far as libNVVM and ptxas can tell without a GPU."""

import re
from dataclasses import replace

import pytest

import gpubuild as gb
from benchmarks.suite import further, kernels
from gpubuild import ir
from gpubuild.plugin import SourceError, ToolMissing
from gpubuild.testing.conformance._support import NATIVE
from gpubuild_nvvm._toolchain import ptx as _ptx
from gpubuild_nvvm._toolchain.tools import find_toolchain
from nvvm.building import BACKEND, context, translate, usual
from nvvm.programs import program

HERE = ir.Location('größe/"核\\.py', 3, 5)


def entry_points(kernel, **options):
    """The PTX of each version, the general one first, and their details."""
    ptx, cubin = BACKEND.compile(kernel, context(architectures=("sm_90",), **options))
    return ptx.data.decode("ascii").split(".visible .entry ")[1:], cubin.details


def every_operation(types):
    b = ir.Builder(HERE)
    arrays = {scalar: ir.array_parameter(f"größe{scalar}", scalar) for scalar in NATIVE}
    places = iter(range(10**6))

    def cell(scalar):
        return ir.Address(arrays[scalar].slots[0], ir.const(ir.I32, next(places)))

    for name, operation in ir.OPERATIONS.items():
        if name in ("yield", "shared_barrier", "combine_mark", "reserve"):  # It is given none.
            continue
        if name in ir.OPTIONAL_OPERATIONS:  # Older GPUs lack them.
            continue
        if operation.result is None:
            b.perform(name)
        elif "pointer" not in operation.operands:
            for generic in [t for t in types if t in operation.types] or [None][
                : not operation.types
            ]:
                results = (
                    [t for t in NATIVE if name == "convert" or t.size == generic.size > 1]
                    if operation.result == "R"
                    else [None]
                )
                for result in results:
                    shapes = (generic if shape == "T" else shape for shape in operation.operands)
                    value = b.apply(name, *(b.load(cell(t)) for t in shapes), result=result)
                    b.store(cell(value.type), value)
    for name, allowed in ir.ATOMICS.items():
        for scalar in (t for t in types if t in allowed):
            for space in ir.Space:
                address = ir.Address(
                    ir.Allocation("a", ir.Pointer(scalar, space), 3), b.apply("lane")
                )
                operands = [b.load(cell(scalar)) for _ in range(2 if name == "cas" else 1)]
                b.store(cell(scalar), b.atomic(name, address, *operands))
    return ir.Kernel("größe.sin", tuple(arrays.values()), b.finish(), HERE)


@pytest.mark.parametrize("scalar", NATIVE, ids=str)
def test_every_operation_assembles_from_old_self_contained_ascii_ptx(scalar):
    [ptx] = BACKEND.compile(every_operation([scalar]), context(draft=True))
    text = ptx.data.decode("ascii")
    assert re.search(r"^\.version 6\.3\n\.target sm_7[05]$", text, re.MULTILINE)
    assert ".extern .func" not in text
    assert f".entry {ptx.symbol}(" in text


def test_makes_the_same_cubins_each_time_with_their_resources():
    kernel = translate(kernels.matmul_tiled)
    first, second = (BACKEND.compile(kernel, context(variants=False)) for _ in range(2))
    assert first == second
    assert [artifact.target for artifact in first[1:]] == list(context().options["architectures"])
    for cubin in first[1:]:
        assert cubin.data.startswith(b"\x7fELF")
        assert 16 <= cubin.details.pop("registers") <= 64
        assert cubin.details.pop("shared_bytes") in (4096, 5120)  # Some GPUs reserve 1 KiB.
        assert cubin.details == {"spills": 0}


def test_only_an_exact_kernel_keeps_its_multiplies_and_adds_apart():
    for exact in (False, True):
        versions, _ = entry_points(translate(kernels.saxpy, exact))
        assert all(("fma.rn" in ptx, "mul.rn" in ptx) == (not exact, exact) for ptx in versions)
        assert not any(".f64" in ptx for ptx in versions)


def test_moved_code_is_what_compiling_it_there_gives():
    kernel = translate(kernels.fir)
    moves = {
        place: replace(place, path="größe.py", line=place.line + 7)
        for place in [kernel.location, *(s.location for s in ir.walk(kernel.body))]
    }
    body = ir.rewrite(kernel.body, lambda s: [replace(s, location=moves[s.location])])
    moved = replace(kernel, body=body, location=moves[kernel.location])
    settings = context(architectures=("sm_90",))
    before, after = (BACKEND.compile(each, settings) for each in (kernel, moved))
    assert BACKEND.relocate(moved, before, moves, settings) == after
    assert BACKEND.relocate(moved, before, moves, context(draft=True)) == after[:1]
    text = after[0].data.decode("ascii")
    assert '.file\t1 "gr\\303\\266\\303\\237e.py"' in text
    lines = {int(line) for line in re.findall(r"\.loc\t1 (\d+)", text)}
    assert len(lines) > 3
    assert lines <= {place.line for place in moves.values()}


def test_options():
    kernel = translate(kernels.saxpy)
    assert len(entry_points(kernel)[0]) == 2
    assert len(entry_points(kernel, variants=False)[0]) == 1
    [plain] = entry_points(translate(kernels.fir), optimise=False)[0]
    assert plain.count("ld.global") == 3  # The loop is not unrolled.
    assert [a.details for a in BACKEND.compile(kernel, context(draft=True))] == [{}]
    assert 'define void @"gb_' in BACKEND.show(kernel, "llvm", context())
    assert BACKEND.show(kernel, "wgsl", context()) is None
    with pytest.raises(ToolMissing, match=r"'sm_9'.*choose from .*sm_90"):
        BACKEND.compile(kernel, context(architectures=("sm_9",)))
    with pytest.raises(ToolMissing, match="nowhere, the `toolkit`"):
        BACKEND.compile(kernel, context(toolkit="nowhere"))


def test_the_wheel_is_preferred_and_works_as_a_toolkit_would(tmp_path):
    found = find_toolchain()
    if "nvidia" not in found.ptxas.parts:
        pytest.skip("this GPU machine has a toolkit in place of NVIDIA's wheel")
    places = {"bin/ptxas": found.ptxas, "nvvm/lib64/libnvvm.so.4": found.library}
    for place, tool in (places | {"nvvm/libdevice/libdevice.10.bc": found.libdevice}).items():
        (tmp_path / "a toolkit" / place).parent.mkdir(parents=True)
        (tmp_path / "a toolkit" / place).symlink_to(tool)
    kernel = translate(kernels.black_scholes)
    settings = context(draft=True, toolkit=str(tmp_path / "a toolkit"))
    assert BACKEND.compile(kernel, settings) == BACKEND.compile(kernel, context(draft=True))
    assert all("a toolkit" in tool.detail for tool in BACKEND.tools(settings))


def test_a_block_sum_beside_all_the_shared_memory_is_a_located_error():
    @gb.kernel
    def greedy(out: gb.Array[gb.i32]) -> None:
        room = gb.shared(gb.i32, 12288)
        room[out[0]] = 1
        out[1] = gb.block_sum(room[out[2]])

    with pytest.raises(SourceError, match="shared data") as caught:
        entry_points(translate(greedy))
    assert caught.value.diagnostic.location.path.endswith("test_backend.py")


def test_whole_warps_shuffle_without_counting_lanes():
    general, for_long_loops, for_short_loops = entry_points(translate(kernels.warp_sum))[0]
    assert "vote" in general
    for special in (for_long_loops, for_short_loops):
        assert "vote" not in special
        assert special.count("shfl.sync.down") == 5


def test_avoids_what_ptxas_gets_wrong_or_calls_too_new():
    @gb.kernel
    def pitfalls(x: gb.Array[gb.i32], out: gb.Array[gb.i32]) -> None:
        at = 4 * gb.thread_idx.x
        out[at] = min(x[at], -x[at + 1], x[at + 3])

    versions, _ = entry_points(translate(pitfalls))
    assert any("ld.global.v" in ptx for ptx in versions)
    for ptx in versions:
        assert "min.s32" in ptx
        assert "neg.s32" not in ptx
        assert "used_bytes_mask" not in ptx


def test_raises_the_version_of_ptx_that_needs_it(monkeypatch):
    monkeypatch.setattr(_ptx, "OLDEST_VERSION", "6.0")
    kernel = every_operation([ir.F16])  # Its atomic addition came with 6.3.
    assert b".version 6.3" in BACKEND.compile(kernel, context(draft=True))[0].data


def test_wrapping_indices_still_fold_into_addresses():
    general, *_ = entry_points(usual(translate(kernels.fir)), variants=False)[0]
    assert len(re.findall(r"ld\.global\.f32.*\+-?(4|8|12)\]", general)) >= 4


@pytest.mark.parametrize(
    ("kernel", "gains"),
    [
        (kernels.saxpy, ["4 by 1 blocks in one"]),
        (kernels.mandelbrot, []),
        (kernels.histogram, ["loads first"]),
        (kernels.nbody, ["4 by 1 blocks in one", "loads first, wide accesses"]),
        (further.kmeans, ["dims is a multiple of 4"]),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_variants_say_what_they_do_and_need(kernel, gains):
    variants = entry_points(usual(translate(kernel)))[1].get("variants", [])
    assert len(variants) == len(gains)
    for variant, gain in zip(variants, gains, strict=True):
        assert gain in variant["description"]
        assert variant["registers"] > 0


def test_blocks_that_may_wait_for_each_other_are_never_merged():
    @gb.kernel
    def ticket(counter: gb.Array[gb.i32], out: gb.Array[gb.i32]) -> None:
        out[gb.global_idx.x] = gb.atomic_add(counter, 0, 1)

    assert "variants" not in entry_points(translate(ticket))[1]


@pytest.mark.parametrize("seed", range(4))
def test_generated_programs_assemble(seed):
    versions, details = entry_points(program(seed))
    assert len(versions) > len(details.get("variants", ()))
