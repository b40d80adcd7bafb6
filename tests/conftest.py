"""Fixtures for the whole suite. `device` comes from gpubuild's own pytest plugin."""

import contextlib
import os
import sys

import pytest

import gpubuild as gb


def pytest_addoption(parser):
    parser.addoption("--emulated-gpu", action="store_true", help="interpret PTX, as device `cuda`")


class WithoutFrameworks:
    """Hides the libraries that need a real GPU. SciPy would trip over None in `sys.modules`."""

    @staticmethod
    def find_spec(name, *_):
        if name in ("torch", "cupy", "jax"):
            raise ModuleNotFoundError(f"{name} cannot use the emulated GPU", name=name)


def pytest_configure(config):
    """tests/vendors covers the other devices, unless `--gpubuild-device` asks for them."""
    # Hundreds of processes are started, and each would compile all the modules that it imports.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # And each would start spinning threads.
    if getattr(config.option, "dist", None) == "load":
        config.option.dist = "worksteal"  # Neighbouring tests share what they have built.
    if config.option.emulated_gpu:
        import emulator

        emulator.install()
        sys.meta_path.insert(0, WithoutFrameworks)
        config.option.gpubuild_device = config.option.gpubuild_device or ["cuda"]
    if not config.option.gpubuild_device:
        config.option.gpubuild_device = ["cpu"]
        with contextlib.suppress(gb.LaunchError):
            config.option.gpubuild_device.append(gb.device("cuda").name)


def pytest_collection_modifyitems(config, items):
    def suits_the_emulator(item):
        params = item.callspec.params if hasattr(item, "callspec") else {}
        chosen = params.get("every_device") or params.get("anywhere")
        uses_it = chosen == "cuda" if chosen else {"cuda", "device"} & set(item.fixturenames)
        return uses_it and not item.get_closest_marker("vast")

    if config.option.emulated_gpu:
        items[:] = filter(suits_the_emulator, items)


@pytest.fixture
def cuda(monkeypatch):
    """A real NVIDIA GPU."""
    try:
        gpu = gb.device("cuda")
    except gb.LaunchError as error:
        pytest.skip(f"needs an NVIDIA GPU: {error}")
    monkeypatch.setenv("GPUBUILD_DEVICE", "cuda")
    return gpu


@pytest.fixture
def cpu(monkeypatch):
    """The CPU, for tests of what is the same on every device."""
    monkeypatch.setenv("GPUBUILD_DEVICE", "cpu")
    return gb.device("cpu")


@pytest.fixture(params=["cpu", "cuda", "opencl", "wgpu"])
def every_device(request, monkeypatch):
    """A device for each backend, for the few tests that should cost so much."""
    try:
        found = gb.device(request.param)
    except gb.LaunchError as error:
        needed = "an NVIDIA GPU" if request.param == "cuda" else f"a device for {request.param}"
        pytest.skip(f"needs {needed}: {error}")
    monkeypatch.setenv("GPUBUILD_DEVICE", request.param)
    return found


@pytest.fixture(params=["cpu", "cuda", "python"])
def anywhere(request, monkeypatch):
    """Compiled code, and the simulator."""
    if request.param == "cuda":
        request.getfixturevalue("cuda")
    monkeypatch.setenv("GPUBUILD_DEVICE", request.param)


@pytest.fixture(scope="session")
def dotnet():
    """Puts a .NET SDK on PATH: the machine's, or else the one that `gpubuild[csharp]` fetches."""
    from msil.dotnet import sdk

    return sdk()
