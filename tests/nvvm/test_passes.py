"""The backend's IR-to-IR passes keep every result, bit for bit.

Their output is ordinary IR, so any device can run it beside the kernel that it came from.
"""

import numpy as np

from gpubuild import ir
from gpubuild.testing import from_ir
from gpubuild_nvvm._versions import Recipe, general_version, prepared, special_versions
from nvvm.programs import arguments, program

SHAPES = [((8, 4), (16, 4)), ((7, 3), (5, 9)), ((4, 2), (32, 1))]
RECIPES = [Recipe((2, 2)), Recipe((4, 1)), Recipe()]


def outputs(kernel, seed, grid, block, merged=(1, 1)):
    values = arguments(seed, int(np.prod(grid + block)))
    real = tuple(-(-blocks // k) for blocks, k in zip(grid, merged, strict=True))
    kernel[real, block](*values, *(grid if merged != (1, 1) else ()))
    return np.r_[values[2], values[3]]


def check_versions(seed):
    """Compare each version of a random kernel with it, and give what the versions did."""
    original = program(seed)
    kernel, reference = prepared(original), from_ir(original)
    recipe = RECIPES[seed % len(RECIPES)]
    version = [*special_versions(kernel, "k", [recipe]), general_version(kernel, "k")][0]
    ir.verify(version.entry.kernel)
    changed = from_ir(version.entry.kernel)
    for number, (grid, block) in enumerate(SHAPES * 2):
        leftover = any(blocks % k for blocks, k in zip(grid, version.merged, strict=True))
        if (version.guard.get("whole_grid") and leftover) or (
            version.guard.get("whole_warps") and np.prod(block) % 32
        ):
            continue
        np.testing.assert_array_equal(
            outputs(changed, seed + number, grid, block, version.merged),
            outputs(reference, seed + number, grid, block),
            f"seed {seed}, {version.description}, grid {grid}, block {block}",
        )
    return version.description


def test_generated_programs_keep_their_results(cpu):
    done = " ".join(check_versions(seed) for seed in range(30))
    for gain in ("blocks in one", "loads first", "loads pass stores", "no absent lanes"):
        assert gain in done
