"""`build` makes kernels for every device, and for the CPU also with a GPU's schedules."""

import functools

import pytest

from forall.building import built


@pytest.fixture(params=["own", pytest.param("gpu-like", marks=pytest.mark.long)])
def build(request, device):
    as_for_gpu = request.param == "gpu-like"
    return functools.partial(built, as_for_gpu=as_for_gpu)


def pytest_collection_modifyitems(items):
    def is_repeat(item):
        given = getattr(getattr(item, "callspec", None), "params", {})
        return given.get("build", "own") != "own" and given["gpubuild_device"] != "cpu"

    items[:] = [item for item in items if not is_repeat(item)]
