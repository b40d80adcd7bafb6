"""A kernel's arguments may take more than the 4 KiB that CUDA long allowed."""

from typing import NamedTuple

import numpy as np
import pytest

import gpubuild as gb
from nvvm.building import BACKEND, context, translate

Row = NamedTuple("Row", [(f"a{k}", gb.f64) for k in range(1000)])


@gb.kernel
def ends(row: Row, x: gb.Array[gb.f64]) -> None:
    x[gb.global_idx.x] = row.a1 + row.a999


@pytest.mark.long
def test_it_builds_and_declares_the_ptx_that_allows_it():
    ptx, cubin = BACKEND.compile(translate(ends), context(architectures=("sm_80",)))
    assert b"\n.version 8.1\n" in b"\n" + ptx.data
    assert cubin.format == "cubin"


def test_it_runs(cuda):
    ends[1, 1](Row(*range(1000)), x := np.zeros(1))
    assert x[0] == 1000
