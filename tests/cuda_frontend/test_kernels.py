"""Kernels in CUDA C++ give what NumPy does."""

import math

import numpy as np
import pytest

import gpubuild as gb
from benchmarks.suite.cases import CASES

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("name", CASES)
def test_the_benchmarks(kernel, name):
    problem = CASES[name]("test")
    arguments = problem.fresh()
    kernel(name)[problem.grid, problem.block](*arguments)
    problem.check(arguments)


def test_a_graph_search(kernel):
    n, expand = 200, kernel("expand")
    targets = RNG.integers(0, n, (n, 2), np.int32)
    nodes = np.array([(2 * k, 2) for k in range(n)], expand.parameters["nodes"].dtype)
    cost, frontier = np.where(np.arange(n), -1, 0).astype(np.int32), np.arange(n) == 0
    seen = frontier.copy()
    while frontier.any():
        following = np.zeros(n, bool)
        expand[4, 64](nodes, targets, frontier, following, seen, cost, n)
        frontier, seen = following, seen | following
    wanted, queue = {0: 0}, [0]
    for node in queue:
        for other in set(targets[node].tolist()) - wanted.keys():
            wanted[other] = wanted[node] + 1
            queue.append(other)
    assert cost.tolist() == [wanted.get(k, -1) for k in range(n)]


def test_a_stencil(kernel):
    u = RNG.random((19, 13), np.float32)
    out, p = np.zeros_like(u), np.pad(u, 1, "edge")
    kernel("diffuse")[(2, 3), (8, 8)](u, out, 19, 13, 0.2)
    around = p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]
    np.testing.assert_allclose(out, u + 0.2 * (around - 4 * u), atol=1e-6)


def test_dynamic_programming(kernel):
    wall, out = RNG.integers(0, 10, (9, 64), np.int32), np.zeros(64, np.int32)
    kernel("cheapest_path")[1, 64](wall, out, 9)
    best = wall[0]
    for row in wall[1:]:
        p = np.pad(best, 1, "edge")
        best = row + np.minimum.reduce([p[:-2], best, p[2:]])
    np.testing.assert_array_equal(out, best)


def test_lu_factors(kernel):
    matrix = RNG.random((8, 8)) + 8 * np.eye(8)
    kernel("factorise")[1, 8](both := matrix.copy())
    np.testing.assert_allclose((np.tril(both, -1) + np.eye(8)) @ np.triu(both), matrix)


def test_a_network_layer(kernel):
    x, weights = RNG.random(256, np.float32), RNG.normal(0, 0.1, (3, 256)).astype(np.float32)
    kernel("layer")[3, 256, None, 1024](x, weights, out := np.zeros(3, np.float32))
    np.testing.assert_allclose(out, 1 / (1 + np.exp(-weights @ x)), rtol=1e-5)


@pytest.mark.parametrize(("name", "dtype"), [("int", np.int32), ("double", np.float64)])
def test_a_template_scan(kernel, name, dtype):
    x, out = RNG.integers(-99, 99, 96).astype(dtype), np.zeros(96, dtype)
    kernel(f"prefix.scan<{name}, Plus>")[1, 96, None, 24](x, out)
    np.testing.assert_array_equal(out, np.cumsum(x))


def test_structs_and_vectors(kernel):
    structs = kernel("structs")
    x, out = RNG.random((6, 4), np.float32), np.zeros((6, 4), np.float32)
    springs = np.zeros(6, structs.parameters["all"].dtype)
    structs[1, 6](x, out, (True, 2.0, (10, 20, 30)), springs, (0.5, 0.25))
    wanted = x * [2, 2, 2, 1] + [0.5, 0.25, 0, 0] + np.tile(np.eye(3, 4) * [10, 20, 30, 0], (2, 1))
    np.testing.assert_allclose(out, wanted, rtol=1e-6)
    assert springs.dtype.itemsize == 24
    assert springs["on"].all() and (springs["stiffness"] == 2).all()
    assert springs["rest"].tolist() == [[10, k, 30] for k in range(6)]


def test_pointers(kernel):
    x, y = RNG.integers(0, 15, (2, 8), np.int32)
    out, raw = np.zeros((20, 4), np.int32), np.zeros(160, np.uint8)
    kernel("pointers")[1, 20](x, y, out, raw)
    for i, row in enumerate(out.tolist()):
        over = [(k, v) for k, v in enumerate(x[:7] if i % 2 else y[1:]) if v > i]
        assert row == [*[*over, (-1, -1)][0], x.view(np.uint8)[i], np.float32(i).view(np.int32)]
    assert raw.view(np.int32).tolist() == [sign * i for i in range(20) for sign in (1, -1)]


def test_integers(kernel):
    x = np.array([*range(-9, 10), 47, 200, 2**31 - 1, -(2**31), 123456789], np.int32)
    kernel("integers")[1, len(x)](x, out := np.zeros((len(x), 20), np.int64), 250, True)
    for v, row in zip(x.tolist(), out.tolist(), strict=True):
        u, half = v % 2**32, math.fmod(v, 8) / 2
        assert row == [
            *(int(v / 7), math.fmod(v, 7), u // 7, u % 7, v >> 3, u >> 3),
            *(
                (v + 228) % 256 - 128,
                (250 + v) % 256,
                u < 5,
                {1: 22, 2: 2, 5: 2, 6: 0}.get(v & 7, -2),
            ),
            *([3, 1, 4, 1, 5][u % 5] + 9 * (u % 40 == 7), u.bit_count(), 32 - u.bit_length()),
            *((u & -u).bit_length(), u * u >> 32, abs(int(v / 2)), int(np.float32(u)), min(u, 9)),
            *(round(half), math.trunc(half + math.copysign(0.5, half))),
        ]


def test_maths(kernel):
    values = RNG.uniform(0.1, 4, 40).astype(np.float32)
    kernel("maths")[1, 40](values, out := np.zeros((40, 16)))
    for t, x in enumerate(values.tolist()):
        wanted = [math.sin(x), math.cos(x), x**0.5, x**1.5, x * x, math.exp(x), math.exp(-x)]
        wanted += [math.log(t + 1), max(x, 2), math.sin(math.pi * x), x % 1, x % 0.75, math.erf(x)]
        np.testing.assert_allclose(out[t], [*wanted, x**-0.5, math.pi * x, x < 2], 1e-6, 1e-7)


def test_barriers_shuffles_and_atomics(kernel):
    out, counters, total = np.zeros((64, 8), np.int32), np.zeros(3, np.uint32), np.zeros(1, "f")
    kernel("collectives")[1, 64](out, counters, total)
    for t, row in enumerate(out.tolist()):
        down, up = t + 3 * (t % 16 < 13), t - 2 * (t % 4 > 1)
        assert row == [22, 1, t - t % 8 + 3, down, t ^ 5, up, 31, 2 if t < 32 else 1]
    assert (counters.tolist(), total[0]) == ([4, 63, 2**32 - 128], 32)


def test_variables_are_shared_by_kernels_and_the_host(ours):
    weigh, out, count = ours["weigh"], np.zeros(4, np.float32), np.zeros(1, np.int32)
    assert list(weigh.parameters) == ["out"]
    for _ in range(3):
        weigh[1, 4](out)
    assert out.tolist() == [1, 3, 7, 10]
    weigh.variable("weights").copy_from([10, 20, 30])
    weigh[1, 4](out)
    ours["count_calls"][1, 1](count)
    assert (out.tolist(), count[0], weigh.variable("calls").to_numpy()) == (
        [10, 21, 34, 19],
        16,
        16,
    )
    with pytest.raises(gb.ArgumentError, match=r"'squares' is not one of .*weights"):
        weigh.variable("squares")


def test_printf(ours, capsys):
    ours["report"][1, 1](7, 2.5)
    assert capsys.readouterr().out == "{7}  2.50|7   |0ff ok! 1099511627776% 1e+10\n"


def test_arguments_are_checked(ours):
    x = np.ones(4, np.float32)
    x.flags.writeable = False
    assert [str(p) for p in ours["saxpy"].parameters.values()] == [
        "a: f32",
        "x: f32*",
        "y: f32*",
        "n: i32",
    ]
    with pytest.raises(gb.ArgumentError, match="'x': expected an array of float32"):
        ours["saxpy"][1, 4](1.0, np.ones(4), x.copy(), 4)
    ours["saxpy"][1, 4](1.0, x, y := np.ones((2, 2), np.float32), 4)
    assert y.tolist() == [[2, 2], [2, 2]]
