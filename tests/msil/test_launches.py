"""Parameters, generic kernels, threads, parallel loops, CuSharp's names and other languages."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpubuild import ir
from gpubuild.transforms import simplify
from msil import dotnet
from msil.dotnet import launch

CELL = np.dtype([("On", "?"), ("W", "f8"), ("K", "i2")], align=True)
PAIR = np.dtype([("Item1", "u1"), ("Item2", "f4")], align=True)
NESTED = np.dtype(
    [
        ("Mode", "i2"),
        ("Cell", CELL),
        ("Items", "u2", 3),
        ("Where", [("X", "f4"), ("Y", "f4")]),
        ("Pair", PAIR),
    ],
    align=True,
)
WHOLE = np.random.default_rng(1).integers(-50, 50, 1000)


def records(dtype, rows):
    """With zeros between the fields, so that their bytes are the same on every run."""
    array = np.zeros(len(rows), dtype)
    for k, row in enumerate(rows):
        array[k] = row
    return array


def floats(*shape):
    return WHOLE[: np.prod(shape)].astype("f4").reshape(shape)


def make_calls():
    cells = records(CELL, [(True, 1.5, 3), (False, 2.5, -32768), (True, -1e300, 7)])
    nested = records(
        NESTED, [(0, cells[0], (1, 2, 65535), (1, 2), (200, 0.5)), (0, cells[2], 0, (3, 4), (0, 0))]
    )
    narrow = [np.int8(-128), np.uint16(65535), np.uint16(40000), np.uint32(2**32 - 1)]
    narrow += [np.uint64(2**64 - 1), np.float16(0.1), np.int64(-5), np.int16(-7), np.zeros(8)]
    cube = np.arange(24, dtype="i4").reshape(2, 3, 4)
    return {
        "Parameters.Cells": [cells, cells[2:].copy()[0]],
        "Parameters.Mixed": [
            np.uint8(250),
            np.int64(-(2**62) - 1),
            np.True_,
            np.float64(0.1),
            np.zeros(4, "i8"),
        ],
        "Parameters.Narrow": narrow,
        "Parameters.Records": [nested, np.int32(2)],
        "Parameters.Ranks": [
            floats(3, 4),
            cube,
            np.array([True, False]),
            np.array([0.1, 300], "f2"),
        ],
        "Parameters+Inner.Exact": [np.array([4097, 16785408, 9], "f4")],
        "Parallels.Dot": [floats(1000), floats(1000)[::-1].copy()],
        "Parallels.Product": [floats(9, 7), floats(7, 33), floats(9, 33)],
        "Parallels.Histogram": [floats(1000), np.ones(8, "i4")],
    }


CALLS = make_calls()


@pytest.fixture(params=dotnet.DEBUG_IF_LONG)
def kernels(request):
    return dotnet.kernels("Launches.cs", request.param)


@pytest.fixture
def release():
    return dotnet.kernels("Launches.cs", "Release")


@functools.cache
def answers(dll):
    calls = [(*f"Größe.{name}".rsplit(".", 1), [], given) for name, given in CALLS.items()]
    return dict(zip(CALLS, dotnet.oracle(dll, calls), strict=True))


def run_like_dotnet(launcher, given, expected):
    arguments = [a.copy() if isinstance(a, np.ndarray) else a for a in given]
    result = launch(launcher, *arguments)
    for ours, theirs in zip(arguments, expected[:-1], strict=True):
        assert_array_equal(ours, theirs)
    assert result is None or result.tobytes() == expected[-1]


@pytest.mark.parametrize("name", CALLS)
def test_a_launch_gives_what_dotnet_does(device, kernels, name):
    kernel = kernels[name.replace("+", ".")]
    launcher = kernel if name.startswith("Parallels") else kernel[1, 1]
    run_like_dotnet(launcher, CALLS[name], answers(kernels.dll)[name])


def test_a_struct_has_dotnets_layout(kernels):
    (cells,), (items,) = (kernels.overloads(name) for name in ("Cells", "Records"))
    dtype = cells.parameters[0].type.dtype
    assert [dtype.fields[name][1] for name in dtype.names] == [0, 8, 16]
    assert dtype.itemsize == 24
    assert items.parameters[0].type.dtype == NESTED


def test_spans_are_arrays_and_may_overlap(device, release):
    x = np.arange(8, dtype="i4")
    launch(release["Spans"][1, 1], x[:5], x, (False, 0.0, 2))
    assert_array_equal(x, [0, 1, 0, 1, 2, 3, 4, 7])


def test_a_generic_kernel_is_built_for_the_types_that_fit(release):
    def types(name):
        return [str(kernel.parameters[-1].type) for kernel in release.overloads(name)]

    assert types("Axpy") == ["i32", "i64", "f32", "f64"]
    assert types("Roots") == ["f32", "f64"]
    assert types("Shifts") == ["i32", "i64"]
    assert types("Copies") == ["f16", "Cell", "(int, Cell)"]
    assert types("Overloaded") == ["i32", "f32"]


@pytest.mark.parametrize("dtype", ["i4", "f8"])
def test_the_arguments_pick_a_variant(device, release, dtype):
    x, y = WHOLE[:100].astype(dtype), np.ones(100, dtype)
    launch(release["Axpy"][2, 32], 3, x, y)
    assert_array_equal(y, 3 * x + 1)


def test_a_kernel_has_its_place_and_its_summary(kernels):
    (kernel,) = kernels.overloads("Größe.Parameters.Cells")
    line = (
        (dotnet.HERE / kernel.location.path)
        .read_text("utf-8")
        .splitlines()[kernel.location.line - 1]
    )
    assert line[kernel.location.column - 1 : kernel.location.end_column - 1] == "Cells"
    assert kernel.doc == "Changes every Cell, if 1 < 2."


def test_a_glob_makes_kernels_of_unmarked_methods(release):
    found = dotnet.translate(release.dll, kernels=("Parameters.Unm*", "Nothing*"))
    added = {k.name for k in found.kernels} - {k.name for k in release.translation.kernels}
    assert added == {"Größe.Parameters.Unmarked"}
    assert [d.message for d in found.diagnostics] == [
        "the `kernels` glob 'Nothing*' matches no static method"
    ]


def test_positions(device, release):
    found = np.zeros((2, 6, 8), "i4")
    launch(release["Positions"][(2, 2, 2), (4, 3, 1)], found)
    z, y, x = np.indices(found.shape)
    assert_array_equal(found, x % 4 + 10 * (y % 3) + 100 * z + 623000 + 10**6 * (x % 4 + y % 3 * 4))


def test_shared_memory_and_a_fixed_block(device, kernels):
    x, y = floats(8, 24), np.zeros((24, 8), "f4")
    launch(kernels["Transpose"].over(24, 8), x, y)
    assert_array_equal(y, x.T)


def test_barriers_in_a_helper_and_shared_memory_from_the_launch(device, kernels):
    x = WHOLE[:128].astype("i4")
    launch(kernels["Scans"][2, 64, None, 256], x)
    assert_array_equal(x, WHOLE[:128].reshape(2, 64).cumsum(1).ravel())


def test_warps(device, kernels):
    x, got, t = WHOLE[:64].astype("i4"), np.zeros((8, 64), "i4"), np.arange(64)
    launch(kernels["Warps"][1, 64], x, got)
    ballots = ((x > 0).reshape(2, 32) << np.arange(32)).sum(1).astype("i4")
    expected = [
        x[t // 32 * 32 + 3],
        x[np.where(t % 32, t - 1, t)],
        np.trunc(x[np.where(t % 32 < 30, t + 2, t)] / 2),
        x[t ^ 1] > 0,
        ballots[t // 32],
        np.where(t < 32, 2, 1),
        (x + t % 5).reshape(2, 32).sum(1)[t // 32],
        np.full(64, x.sum()),
    ]
    assert_array_equal(got, expected)


def test_reductions_and_scans_over_warps_and_blocks(device, release):
    x, got = WHOLE[:96].astype("i4"), np.zeros((4, 96), "i4")
    launch(release["Joins"][1, 96], x, got)
    t = np.flatnonzero(np.arange(96) % 7 != 3)
    warps = [x[t[t // 32 == warp]] for warp in range(3)]
    expected = [
        np.cumsum(x[t] > 0),
        np.full(len(t), t[x[t].argmax()]),
        np.concatenate([np.maximum.accumulate(each) for each in warps]),
        np.concatenate([np.full_like(each, each[each.view("u4").argmax()]) for each in warps]),
    ]
    assert_array_equal(got[:, t], expected)


def test_atomics(device, release):
    x, v = WHOLE[:256].astype("i4"), WHOLE[:256]
    ints, tickets, reals = np.zeros(12, "i4"), np.zeros(257, "u4"), np.zeros(2, "f4")
    ints[5] = -1
    launch(release["Atomics"][4, 64], x, ints, tickets, reals)
    folded = [v.sum(), v.min(), v.max(), np.bitwise_xor.reduce(v), 2**20 - 1, -512]
    assert_array_equal(ints, [*folded, 1, 5, 1, 6, 255, 1])
    assert_array_equal(np.sort(tickets[1:]), np.arange(1, 257))
    assert_array_equal(reals, [v[v % 2 == 0].sum(), v[v % 2 == 1].sum()])
    assert_array_equal(x, v + 1)


def test_captured_locals_are_reductions(device, kernels):
    x = floats(1000)
    assert launch(kernels["Summary"], x, 3) == (x[3:].min(), x[3:].max(), (x[3:] >= 0).sum(), True)
    assert kernels["Summary"](x, 2000) == (np.inf, -(2**31), 0, False)
    x[500] = np.nan
    assert np.isnan(kernels["Summary"](x, 0)[0])
    x = floats(1000) + 20
    kernels["Centre"](x)
    assert_array_equal(x, floats(1000) - np.floor(floats(1000).mean()))


@pytest.mark.parametrize("name", ["Dot", "Summary", "Product", "Histogram", "Centre"])
def test_a_parallel_loop_stays_parallel(kernels, name):
    from gpubuild._forall import lower
    from gpubuild.plugin import Target

    (kernel,) = kernels.overloads(name)
    assert any(isinstance(statement, ir.Forall) for statement in ir.walk(kernel.body))
    assert not lower(simplify(kernel), Target()).diagnostics


@pytest.mark.parametrize("configuration", dotnet.DEBUG_IF_LONG)
def test_cusharps_names(device, configuration):
    legacy, x = dotnet.kernels("Legacy.cs", configuration), WHOLE[:64].astype("i4")
    total, found = np.zeros_like(x), np.zeros((2, 3), "u4")
    launch(legacy["Add"][2, 32], x, x[::-1], total)
    assert_array_equal(total, x + x[::-1])
    launch(legacy["Shape"][1, (3, 2)], found)
    assert_array_equal(found, [[1232, 1233, 1234]] * 2)
    for name in ("Reverse", "Scratch"):
        launch(legacy[name][2, 32], y := x.copy())
        assert_array_equal(y.reshape(2, 32), x.reshape(2, 32)[:, ::-1])


def test_cusharps_arrays_are_where_its_attribute_says():
    legacy = dotnet.kernels("Legacy.cs", "Release")
    for name, space in (("Reverse", ir.Space.SHARED), ("Scratch", ir.Space.GLOBAL)):
        (kernel,) = legacy.overloads(name)
        assert [a.type.space for a in ir.allocations(kernel.body)] == [space]
        assert kernel.lenient_barriers
    (warning,) = legacy.translation.diagnostics
    assert warning.severity == "warning" and "one array for the whole grid" in warning.message


def test_a_referenced_assembly(device):
    library = dotnet.assembly("Shapes", ["Shapes.cs"])
    dll = dotnet.assembly(
        "UsesShapes", ["UsesShapes.cs"], "Release", [dotnet.declarations(), library]
    )
    found = dotnet.Kernels(dll)
    assert dll.with_name("Shapes.dll") in found.translation.inputs
    given = [
        np.array([(1, 2), (3, 4), (5, 6)], [("width", "f4"), ("height", "f4")]),
        np.zeros(3, "f4"),
    ]
    run_like_dotnet(
        found["Areas"][1, 1], given, *dotnet.oracle(dll, [("UsesShapes", "Areas", [], given)])
    )


@pytest.mark.parametrize("configuration", dotnet.CONFIGURATIONS)
@pytest.mark.parametrize("file", ["Kernels.fs", "Kernels.vb"])
@pytest.mark.long
def test_other_languages(device, file, configuration):
    dll = dotnet.assembly("Other", [file], configuration, [dotnet.declarations()])
    samples = np.array([(k * 1.0, k) for k in range(20)], [("Value", "f4"), ("Weight", "i4")])
    given = [samples, np.zeros(20, "f4"), np.zeros(20, "i4")]
    expected = dotnet.oracle(dll, [("Kernels", "Weigh", [], given)])
    run_like_dotnet(dotnet.Kernels(dll)["Weigh"][1, 8], given, *expected)
