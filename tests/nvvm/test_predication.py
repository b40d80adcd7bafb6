"""A predicated kernel keeps the hardware's rules for warps and barriers, and its results."""

import math

import numpy as np
import pytest

from cpu.programs import OUTPUTS, TABLE_SIZE, random_kernel
from cpu.reference import Block, interpret
from gpubuild import ir
from gpubuild.transforms import simplify
from gpubuild_nvvm._optimise.predication import lower_collectives

TABLE = np.random.default_rng(0).integers(-50, 50, TABLE_SIZE).astype(np.int32)
BLOCKS = [(64, 1, 1), (7, 5, 1), (45, 1, 1), (32, 3, 1)]


class Hardware(Block):
    """A lane that misses a warp operation must be on its way out, and no shuffle may read it."""

    gone = False

    def check_claim(self, temp, values, active):
        """A lane that only keeps the others company holds arbitrary values."""

    def statement(self, s, active):
        match s:
            case ir.Apply(pointer, "reinterpret", (array,)):
                self.arrays[pointer] = self.arrays.setdefault(array, np.zeros(99, np.int32))
            case ir.Atomic(_, operation, address, (value,)):
                array, index = self.place(address, active)
                for k, v in zip(index[active], self.get(value)[active].view(np.int32), strict=True):
                    array[k] = array[k] | v if operation == "or" else v
            case _:
                return super().statement(s, active)
        return active

    def apply(self, operation, operands, active):
        effect, warp = ir.OPERATIONS[operation].effect, self.threads // 32
        if effect in (ir.Effect.WARP, ir.Effect.BARRIER):
            assert not (self.gone & active).any(), "a lane missed an operation and reached another"
            waits = np.isin(warp, warp[active]) | (effect is ir.Effect.BARRIER)
            self.gone = self.gone | (waits & ~active)
        if operation == "shuffle":
            source = (warp * 32 + operands[1] % 32)[active]
            assert np.isin(source, self.threads[active]).all(), "a shuffle read an absent lane"
        elif operation == "warp_sum" or operation.startswith("shuffle"):
            assert (np.bincount(warp[active]) % 32 == 0).all(), "it needs a whole warp"
        if operation == "thread_idx.z":
            return 0
        return operation == "warp_barrier" or super().apply(operation, operands, active)


def run(kernel, seed, machine=None):
    grid, block = (2, 1, 1), BLOCKS[seed % 4]
    out = np.zeros(OUTPUTS * math.prod(grid + block), np.int32)
    with np.errstate(all="ignore"):
        interpret(kernel, grid, block, TABLE, out, seed % 13, machine)
    return out


def program(seed):
    return simplify(random_kernel(seed, warps=seed % 3 != 2, barriers=seed % 3 != 0))


@pytest.mark.parametrize("seed", range(24))
def test_random_kernels(seed):
    lowered, _ = lower_collectives(program(seed), whole_warps=seed % 4 in (0, 3))
    np.testing.assert_array_equal(run(lowered, seed, Hardware), run(program(seed), seed))


def test_a_kernel_that_is_not_predicated_breaks_the_rules():
    with pytest.raises(AssertionError, match=r"missed|absent|whole warp"):
        for seed in range(24):
            run(program(seed), seed, Hardware)
