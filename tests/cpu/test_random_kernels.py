"""Random divergent kernels, against an interpreter. GPUBUILD_TEST_SEEDS=1000 makes a longer run."""

import dataclasses
import math
import os

import numpy as np
import pytest

from cpu import harness
from cpu.programs import OUTPUTS, TABLE_SIZE, random_kernel
from cpu.reference import interpret
from gpubuild import ir
from gpubuild.transforms import simplify
from gpubuild_cpu import CpuBackend

SEEDS = range(int(os.environ.get("GPUBUILD_TEST_SEEDS", "8")))
TABLE = np.random.default_rng(0).integers(-50, 50, TABLE_SIZE).astype(np.int32)
SHAPES = [
    ((2, 1, 1), (64, 1, 1)),
    ((3, 1, 1), (7, 5, 1)),
    ((1, 2, 1), (45, 1, 1)),
    ((2, 1, 1), (32, 3, 1)),
]


def outputs(grid, block):
    return np.zeros(OUTPUTS * math.prod(grid + block), np.int32)


@pytest.mark.parametrize(
    "seed", [pytest.param(s, marks=[pytest.mark.long] * (s > 1)) for s in SEEDS]
)
def test_compiled_code_agrees_with_the_interpreter(load, seed, request):
    seed += 1000 * sum(request.node.callspec.params["load"].encode())
    kernel = random_kernel(seed, warps=seed % 4 == 1, barriers=seed % 3 == 0)
    launch = load(simplify(kernel), optimise=seed % 2 == 0)
    for grid, block in SHAPES:
        wanted, found = outputs(grid, block), outputs(grid, block)
        interpret(kernel, grid, block, TABLE, wanted, seed % 13)
        launch(grid, block, TABLE, found, seed % 13)
        np.testing.assert_array_equal(found, wanted, ir.format_kernel(kernel))


@pytest.mark.parametrize(
    "block", [(1, 9, 1), (2, 3, 1), (3, 1, 1), (16, 4, 1), (40, 1, 1)], ids=str
)
@pytest.mark.parametrize("seed", SEEDS[::8])
def test_a_fixed_block_shapes_the_gangs(block, seed):
    seed += 1000 * sum(block)
    kernel = random_kernel(seed, warps=block[0] >= 16, barriers=seed % 16 < 8)
    kernel = dataclasses.replace(kernel, block=block)
    (artifact,) = CpuBackend().compile(simplify(kernel), harness.context(draft=True))
    grid = (3, 2, 1)
    wanted, found = outputs(grid, block), outputs(grid, block)
    interpret(kernel, grid, block, TABLE, wanted, 7)
    harness.load(kernel, artifact)(grid, block, TABLE, found, 7)
    np.testing.assert_array_equal(found, wanted, ir.format_kernel(kernel))


def test_what_the_analyses_claim_is_true():
    ran = 0
    for seed in range(10 * len(SEEDS)):
        kernel = random_kernel(seed, warps=seed % 4 == 1, barriers=seed % 2 == 0)
        grid, block = SHAPES[1]
        out = outputs(grid, block)
        interpret(kernel, grid, block, TABLE, out, seed % 13)
        ran += out.any()
    assert ran > 9 * len(SEEDS)
