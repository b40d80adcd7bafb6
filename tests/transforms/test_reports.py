"""Checks become plain loads and stores, which any backend can run."""

import gpubuild as gb
from gpubuild import ir
from gpubuild.analysis.waiting import waiting_loops
from gpubuild.transforms import lower_checks, number_reports
from python_frontend.translating import simplified


@gb.kernel
def risky(x: gb.Array[gb.f32], k: gb.Array[int], n: int) -> None:
    i = gb.global_idx.x
    assert x[i] >= 0
    x[k[i] * n + k[i - 1] // n] = int(x[i]) << n


def test_the_checks_need_no_capability():
    [(numbered, messages)] = number_reports([simplified(risky, checked=True)])
    lowered = lower_checks(numbered, atomics=False)
    ir.verify(lowered)
    assert len(messages) > 6
    assert not ir.needs(lowered)
    assert not any(isinstance(statement, ir.Check) for statement in ir.walk(lowered.body))


def test_only_loops_that_wait_for_other_threads_are_watched():
    @gb.kernel
    def loops(x: gb.Array[int], n: int) -> None:
        flag = gb.shared(int, 1)
        for k in range(n):
            flag[0] = x[k]
            gb.barrier()
        while flag[0]:
            gb.barrier()
        while gb.atomic_add(x, 0, 1) < n:
            pass

    kernel = simplified(loops, checked=True)
    watched = waiting_loops(kernel)
    found = [s.label in watched for s in ir.walk(kernel.body) if isinstance(s, ir.Loop)]
    assert found == [False, True, False]
