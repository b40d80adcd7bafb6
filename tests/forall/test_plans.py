"""The code around the loops, and how the runtime runs a plan."""

import functools
import itertools
import json
import math
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import gpubuild as gb
from forall.building import assert_as_in_python, built, lowered, main_stages, reasons, whole
from gpubuild import ir
from gpubuild_cpu import CpuBackend
from gpubuild_runtime._format import plan_arithmetic
from gpubuild_runtime._format.manifest import Overload, Parameter
from gpubuild_runtime._launch.plan import VERSION, Plan
from gpubuild_runtime.driver import Limits

Values = gb.Array[gb.f64]
TABLES = np.array([1.0, 2.0]), np.array([5.0, 7.0])


def centred(x: Values, y: Values, n: int):
    low = x[0]
    for i in gb.forall(len(x)):
        low = min(low, x[i])
    scale = math.sqrt(4.0 * n * n) - low
    for i in gb.forall(len(x)):
        y[i] = (x[i] - low) * scale
    y[0] = low


def sweeps(x: Values, y: Values, n: int):
    weight = 1.0
    for step in range(n):
        for i in gb.forall(range(1, len(x))):
            y[i] = x[i - 1] + weight * step
        x, y = y, x
        if step % 2:
            weight *= 2
        x[0] += 1


def feedback(x: Values, y: Values, n: int):
    last = 1.0
    for _ in range(n):
        total = 0.0
        for i in gb.forall(len(x)):
            total += x[i] * y[i]
        change = total % 5 - last
        for i in gb.forall(len(x)):
            x[i] += change
        last = total % 3
    y[0] = last


def halving(x: Values, y: Values, n: int):
    first, width = x[0], len(x)
    while width > 1:
        half = (width + 1) // 2
        for i in gb.forall(width - half):
            x[i] += x[i + half] - first
        width = half
    if x[0] < 0:
        return
    y[0] = x[0]


def scratch(x: Values, y: Values, n: int):
    counts = gb.local(gb.i32, 4)
    for i in gb.forall(len(x)):
        counts[int(x[i]) & 3] += 1
    table = TABLES[0] if n > 2 else TABLES[1]
    for i in gb.forall(len(x)):
        y[i] = counts[i & 3] * table[i & 1]


def converges(x: Values, y: Values, n: int):
    rounds = 0
    while True:
        largest = 0.0
        for i in gb.forall(len(x)):
            x[i] = x[i] // 2 if x[i] > 0 else 0
            largest = max(largest, x[i])
        if largest == 0:
            break
        rounds += 1
        if rounds == n:
            return -1, largest
        if largest == 2:
            continue
        y[0] += 1
    return rounds, y[0]


def data_decides(x: Values, y: Values, n: int):
    count = i = 0
    for i in gb.forall(len(x)):
        count += x[i] > 0
    if count % 2:
        x, y = y, x
    for i in gb.forall(count):
        y[i] = x[i] + n
    for k in range(len(x)):
        if y[k] > 11:
            return (k,)
    for i in gb.forall(len(x)):
        y[i] = -y[i]
    return (i,)


def returns_early(x: Values, y: Values, n: int):
    if n == 0:
        return 0.0
    for i in gb.forall(len(x)):
        y[i] = x[i] * n
    if y[0] < 0:
        return -1.0
    return y[0] + 1


def only_arithmetic(x: Values, y: Values, n: int):
    for _ in gb.forall(n):
        pass
    return len(x) // -7 + n, n > 1


def rows_in_turn(x: Values, y: Values, n: int):
    for step in gb.forall(n):
        if step == 2:
            break
        for i in gb.forall(len(x)):
            x[i] += step + y[i]


def lost_array(x: Values, y: Values, n: int):
    for k in range(len(x)):
        if x[k] > 7:
            x, y = y, x
    for i in gb.forall(len(x)):
        y[i] = x[i] + n


QUEUED = [centred, sweeps, feedback, halving, scratch]
WAITING = [converges, data_decides, returns_early, only_arithmetic]
WARNED = [rows_in_turn, lost_array]


@pytest.mark.parametrize("function", QUEUED + WAITING + WARNED)
def test_code_around_loops_means_what_it_does_in_python(device, function):
    build = functools.partial(built, as_for_gpu=False)
    assert len(reasons(function)) == (function in WARNED)
    for size, n in itertools.product((1, 6, 1300), (0, 1, 5)):
        arrays = (whole(size, np.float64, seed=seed + n) for seed in (0, 10))
        assert_as_in_python(build, function, *arrays, n)


@pytest.mark.parametrize("function", QUEUED)
def test_the_host_waits_only_where_data_steers_it(function):
    assert '"fetch"' not in json.dumps(lowered(function).plan)
    assert '"fetch"' in json.dumps(lowered(converges).plan)


def test_scalar_code_shares_the_stages_of_the_loops():
    # The first loop, the end of its reduction, the second loop, and the last store.
    assert len(main_stages(centred, on_gpu=False)) == 4


def total_of(x: Values):
    total = 0.0
    for i in gb.forall(len(x)):
        total += x[i]
    return total


def test_threads_do_not_share_their_partial_results(device):
    kernel = gb.kernel(total_of)

    def work(value):
        x = device.to_device(np.full(100_000, float(value)))
        return {kernel(x) for _ in range(30)}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == [{100_000.0 * value} for value in range(8)]


@pytest.mark.parametrize("function", [sweeps, feedback])
def test_a_command_list_replays_a_plan(device, function):
    x, y = whole(700, np.float64), whole(700, np.float64, seed=1)
    dx, dy = device.to_device(x), device.to_device(y)
    with device.record() as steps:
        gb.kernel(function)(dx, dy, 3)
    for _ in range(2):
        steps.run()
        function(x, y, 3)
    np.testing.assert_array_equal([dx.to_numpy(), dy.to_numpy()], [x, y])


def test_the_hosts_arithmetic_is_the_irs():
    numbers = [0, 1, -1, 7, -11, 33, 2**31 - 1, -(2**31), 2**63 - 1, 2**24 + 1]
    reals = [0.0, -0.0, 0.1, -2.5, 3e38, 1e-45, 1e300, math.inf, math.nan]

    def samples(scalar):
        return {ir.const(scalar, v): None for v in (reals if scalar.is_float else numbers)}

    compared = 0
    for name, operation in ir.OPERATIONS.items():
        if len(operation.operands) not in (1, 2) or set(operation.operands) != {"T"}:
            continue
        for scalar in operation.types:
            results = {"T": [scalar], "R": list(ir.Scalar)}.get(
                operation.result, [operation.result]
            )
            for result in (r for r in results if plan_arithmetic.supports(name, scalar, r)):
                function = plan_arithmetic.find(name, str(result if name == "convert" else scalar))
                for operands in itertools.product(samples(scalar), repeat=len(operation.operands)):
                    found = function(*(operand.value for operand in operands))
                    expected = ir.fold(name, operands, result).value
                    same = found == expected or (found != found and expected != expected)
                    assert same, (name, operands, result)
                    compared += 1
    assert compared > 5000


# Version 1 is released, so this must run for ever. It launches for 0, 1 and 3, and gives 1.5.
RELEASED = {
    "version": 1,
    "returns": "f32",
    "same": [],
    "buffers": [],
    "registers": [0, 1, 2, 0, "0x1.8p+0", -1],
    "steps": [
        [
            "loop",
            [
                ["set", 10, "add", "i32", 10, 6],
                ["set", 8, "ge", "bool", 10, 0],
                ["if", 8, [["break", 0]], []],
                ["set", 8, "eq", "bool", 10, 7],
                ["block", [["if", 8, [["continue", 1]], []]]],
                ["launch", 0, [7, 6, 6], [10]],
            ],
        ],
        ["return", 9],
    ],
}


def _load(plan, launches):
    def bind(grid, block, shared_bytes):
        return lambda stream, *values: launches.append((grid, *values))

    stage = SimpleNamespace(
        stage=SimpleNamespace(block=(32, 1, 1)),
        max_threads=32,
        bind=bind,
        defers=False,
        is_compiled=True,
    )
    variant = Overload((Parameter("n", ir.I32, "value"),), ir.I32, ())
    return Plan("example", variant, plan, gb.device("cpu")._processor, [stage])


def test_a_released_plan_still_runs():
    launches = []
    assert _load(RELEASED, launches).run(0, 4) == 1.5
    assert launches == [((2, 1, 1), step) for step in (0, 1, 3)]


def heavy(x: Values, n: int):
    total = 0.0
    for i in gb.forall(n):
        for k in range(i % 5):
            total += x[k]
    return total


def _shapes(function, registers, *values):
    """The grids and blocks of a GPU's plan, on 100 units whose threads need so many registers."""
    found, launches = lowered(function), []

    def stage(kernel, needed):
        return SimpleNamespace(
            stage=kernel,
            max_threads=1024,
            resident_blocks=lambda threads: min(65536 // (needed * threads), 2048 // threads, 32),
            defers=False,
            is_compiled=True,
            bind=lambda grid, block, _: lambda *_: launches.append((grid[0], block[0])),
        )

    processor = SimpleNamespace(
        limits=Limits(compute_units=100), allocate=lambda size: 0, free=id, download=lambda *_: None
    )
    parameters = Parameter("x", ir.F64, "array", 1), Parameter("n", ir.I32, "value")
    stages = [*map(stage, found.stages, itertools.chain(registers, itertools.repeat(32)))]
    variant = Overload(parameters[: len(values) - 1], ir.I32, ())
    Plan("example", variant, found.plan, processor, stages).run(0, *values)
    return launches[0]


def test_blocks_follow_from_occupancy():
    assert _shapes(heavy, [32], 0, 5, 10**7) == (800, 256)
    assert _shapes(heavy, [64], 0, 5, 10**7) == (400, 256)
    assert _shapes(heavy, [168], 0, 5, 10**7) == (300, 128)
    assert _shapes(heavy, [32], 0, 5, 6400) == (200, 32)


def test_the_order_of_a_sum_does_not_follow_the_registers_of_its_unaligned_stage():
    assert {_shapes(total_of, [40, 64], address, 10**8) for address in (0, 8)} == {(600, 256)}


def reciprocal(a: float):
    for _ in gb.forall(1):
        pass
    return 1 / -(-a * 2 * 3 * 5)


def test_remembered_arithmetic_tells_the_zeros_apart(device):
    kernel = gb.kernel(reciprocal)
    assert [kernel(a) for a in (0.0, -0.0, 0.0, 2.0)] == [math.inf, -math.inf, math.inf, 1 / 60]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": VERSION + 1}, "newer gpubuild"),
        ({"steps": [["set", 5, "__import__", "i32", 5]]}, "damaged"),
        ({"steps": [["set", 99, "add", "i32", 5, 5]]}, "damaged"),
        ({"steps": [["launch", 3, [6, 6, 6], []]]}, "damaged"),
        ({"steps": [["eval", "1"]]}, "damaged"),
        ({"registers": None}, "damaged"),
    ],
)
def test_a_plan_that_cannot_be_run_is_refused(change, message):
    with pytest.raises(gb.ArtifactError, match=message):
        _load(RELEASED | change, [])


def test_a_first_launch_compiles_only_the_stages_that_it_runs(cpu, monkeypatch, tmp_path):
    @gb.kernel
    def row_sums(x: gb.Array2D[gb.f32], y: gb.Array[gb.f32]):
        for i in gb.forall(len(x)):
            y[i] = x[i].sum()

    compiled, compile_ = [], CpuBackend.compile
    monkeypatch.setenv("GPUBUILD_CACHE", str(tmp_path))
    monkeypatch.setattr(CpuBackend, "compile", lambda *a: compiled.append(a) or compile_(*a))
    for width, stages in ((3, 1), (5, 1), (200, 2)):
        row_sums(x := whole((4, width)), y := np.zeros(4, np.float32))
        np.testing.assert_array_equal(y, x.sum(1))
        assert len(compiled) == stages
