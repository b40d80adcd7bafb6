"""Checks that depend on data stay inside the specialisations, and still guard their accesses."""

import numpy as np
import pytest

import gpubuild as gb
from gpubuild import ir
from gpubuild.testing import from_ir
from gpubuild_nvvm._optimise.multiversioning import Recipe, prepared, special_versions
from nvvm.building import usual
from python_frontend.translating import simplified

Ints = gb.Array[gb.i32]
FAR = 2**31 - 9
"""An index whose access would fault."""


@gb.kernel
def gather(at: Ints, x: Ints, y: Ints) -> None:
    for k in range(len(at)):
        y[k] = x[at[k]]


@gb.kernel
def chase(at: Ints, x: Ints, y: Ints) -> None:
    place = 0
    for k in range(len(at)):
        y[k] = x[place]  # Only the last iteration's assert shows that it is not negative.
        place = at[k]
        assert place >= 0


@gb.kernel
def lookup(at: Ints, x: Ints, y: Ints) -> None:
    if (i := gb.global_idx.x) < len(at):
        y[i] = x[at[i]]


def checked(kernel):
    return prepared(usual(simplified(kernel, checked=True)))


def try_every_fault(launch, kernel):
    x = np.arange(50, dtype=np.int32) * 3
    at = np.random.default_rng(0).integers(0, 50, 40, np.int32)
    launch(at, x, y := np.zeros_like(at))
    np.testing.assert_array_equal(y, x[np.r_[0, at[:-1]] if kernel is chase else at])
    for position in (0, 5, 15, 38):
        for index in (FAR, -FAR):
            (bad := at.copy())[position] = index
            with pytest.raises(gb.KernelError, match=str(index)):
                launch(bad, x, y)


@pytest.mark.parametrize("kernel", [gather, chase], ids=lambda kernel: kernel.name)
def test_an_unrolled_loop_checks_before_it_loads(cpu, kernel):
    version, *_ = special_versions(checked(kernel), "k", [Recipe()])
    assert "loads first" in version.description
    try_every_fault(from_ir(version.entry.kernel)[1, 1], kernel)
    if kernel is gather:  # Its loads are still under way together.
        loop = next(s for s in ir.walk(version.entry.kernel.body) if isinstance(s, ir.Loop))
        kinds = [type(s) for s in ir.walk(loop.body) if type(s) in (ir.Load, ir.Check, ir.Store)]
        count = kinds.count(ir.Store)
        assert kinds == [k for k in (ir.Load, ir.Check, ir.Load, ir.Store) for _ in range(count)]
        assert not any(isinstance(s, ir.Check) for s in loop.body)  # They share one branch.


@gb.kernel
def row_total(ends: Ints, x: Ints, y: Ints) -> None:
    total = gb.u32(0)
    for k in range(ends[0], ends[1]):
        total += gb.u32(x[k])
    y[0] = gb.i32(total)


def test_an_unrolled_loops_own_test_takes_over_the_checks_of_its_counter(cpu):
    version, *_ = special_versions(checked(row_total), "k", [Recipe()])
    loop = next(s for s in ir.walk(version.entry.kernel.body) if isinstance(s, ir.Loop))
    assert not any(isinstance(s, ir.Check) for s in ir.walk(loop.body))
    launch, x, y = from_ir(version.entry.kernel)[1, 1], np.arange(70, dtype="i4"), np.zeros(1, "i4")
    for ends in [(0, 70), (6, 70), (7, 70), (-40, 50), (-70, -3), (9, 2)]:
        launch(np.array(ends, np.int32), x, y)
        assert y[0] == x[np.arange(*ends)].sum()
    for ends, index in [
        ((7, 71), 70),
        ((0, FAR), 70),
        ((-71, 0), -71),
        ((FAR - 99, FAR), FAR - 99),
    ]:
        with pytest.raises(gb.KernelError, match=f"index {index} is out"):
            launch(np.array(ends, np.int32), x, y)


def test_merged_blocks_check_each_of_their_indices(cpu):
    [version] = special_versions(checked(lookup), "k", [Recipe((4, 1))])
    merged = from_ir(version.entry.kernel)
    try_every_fault(lambda *arrays: merged[3, 4](*arrays, 10, 1), lookup)


@pytest.mark.parametrize("kernel", [gather, chase, lookup], ids=lambda kernel: kernel.name)
def test_every_version_finds_the_fault_on_a_gpu(cuda, each_version, kernel):
    versions = each_version(simplified(kernel, checked=True))
    assert len(versions) > 1
    for version in versions.values():

        def launch(*arrays, shaped=version[(10, 4) if kernel is lookup else (1, 1)]):
            shaped(*(given := [*map(cuda.to_device, arrays)]))
            arrays[2][:] = given[2].to_numpy()

        try_every_fault(launch, kernel)
