"""The devices of the other vendors' drivers. `.ci/install-vendors` installs software ones."""

import os

import pytest

import gpubuild as gb

NAMES = {"opencl": "opencl", "vulkan": "wgpu:vulkan", "gl": "wgpu:gl"}


def _device(short_name, monkeypatch):
    name = NAMES[short_name]
    try:
        found = gb.device(name)
    except gb.LaunchError as error:
        if os.environ.get("GPUBUILD_TEST_VENDORS") == "required":
            raise
        pytest.skip(f"{error} (.ci/install-vendors sets up PoCL and Mesa)")
    monkeypatch.setenv("GPUBUILD_DEVICE", name)
    return found


@pytest.fixture
def opencl(monkeypatch):
    return _device("opencl", monkeypatch)


@pytest.fixture
def vulkan(monkeypatch):
    return _device("vulkan", monkeypatch)


@pytest.fixture
def gl(monkeypatch):
    return _device("gl", monkeypatch)


@pytest.fixture(params=NAMES)
def vendor(request):
    """A device of each API."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["opencl", "vulkan"])
def each_backend(request):
    """A device for each backend."""
    return request.getfixturevalue(request.param)
