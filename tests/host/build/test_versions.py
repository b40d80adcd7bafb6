"""A kernel's guarded version and its fallback, through the cache and in a watch's drafts."""

import numpy as np
import pytest

import gpubuild as gb
from gpubuild._host.build import project as host

SOURCE = """import gpubuild as gb
{}
@gb.kernel
def shift(x: gb.Array[gb.f32], y: gb.Array[gb.f32], by: int) -> None:
    for i in gb.forall(len(y)):
        y[i] = x[i + by]
"""


def assert_right(project, line):
    shift = gb.load(project.output)["shift"]
    x, y = np.arange(6, dtype=np.float32), np.zeros(4, np.float32)
    for by, expected in ((2, [2, 3, 4, 5]), (-1, [5, 0, 1, 2])):
        shift(x, y, by)
        assert y.tolist() == expected
    with pytest.raises(gb.KernelError, match=rf"k\.py:{line} .*index 6"):
        shift(x, y, 3)


@pytest.fixture
def project(project, cpu):
    project.configure("cpu.instruction_sets = []", ["cpu"])
    project.write("src/pkg/k.py", SOURCE.format(""))
    return project


def test_a_kernel_that_has_moved_is_as_if_built_anew(project, monkeypatch, tmp_path):
    assert project.compiled() == ["pkg.k.shift"]
    project.write("src/pkg/k.py", SOURCE.format("\n\n"))
    assert project.compiled() == []
    assert_right(project, 8)
    moved = project.published()
    assert "fallback" in project.manifest()["kernels"][0]["variants"][0]
    monkeypatch.setenv("GPUBUILD_CACHE", str(tmp_path / "another cache"))
    assert project.compiled() == ["pkg.k.shift"]
    assert project.published() == moved


def draft(project):
    with host.closing(host.begin(project.root, draft=True)) as work:
        work.claim()
        work.translate()
        assert not host.finish(work).diagnostics
    return project.published()


def test_a_draft_has_one_version_with_all_the_checks(project):
    draft(project)
    assert "fallback" not in project.manifest()["kernels"][0]["variants"][0]
    assert_right(project, 6)


SCATTER = """
@gb.kernel
def scatter(x: gb.Array[gb.f32], at: gb.Array[gb.i32]) -> gb.f32:
    for i in gb.forall(len(at)):
        x[at[i]] = x[at[i]] * 2 + 1
    return x.sum()
"""


def test_a_draft_that_has_moved_is_as_if_built_anew(project, monkeypatch, tmp_path):
    for lines in ("", "\n\n"):
        project.write("src/pkg/k.py", SOURCE.format(lines) + SCATTER)
        moved = draft(project)
    assert_right(project, 8)
    monkeypatch.setenv("GPUBUILD_CACHE", str(tmp_path / "another cache"))
    assert draft(project) == moved
