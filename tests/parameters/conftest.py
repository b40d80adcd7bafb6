"""Runs each kernel compiled and simulated, and tells which launches took the general path."""

import pytest

import gpubuild as gb
from gpubuild_runtime._device import discovery
from gpubuild_runtime._kernels import kernel as kernels


@pytest.fixture(params=["cpu", "python", "cuda"])
def anyhow(request, monkeypatch):
    """The CPU, the simulator and an NVIDIA GPU."""
    if request.param != "python":
        return request.getfixturevalue(request.param)
    monkeypatch.setenv("GPUBUILD_DEVICE", "python")
    gb.device("cpu")
    for table in ("_opened", "_by_name"):  # Once it is open, every launch asks if it is meant.
        monkeypatch.setattr(discovery, table, dict(getattr(discovery, table)))
    return gb.device("python")


@pytest.fixture
def warm(monkeypatch):
    """Repeats a launch until it takes the fast path, and gives the result of that one."""
    calls = []

    class Counted(kernels.Call):
        def __init__(self, *arguments):
            calls.append(None)
            super().__init__(*arguments)

    monkeypatch.setattr(kernels, "Call", Counted)

    def warm(launch):
        for _ in range(130):
            calls.clear()
            result = launch()
            if not calls:
                return result
        pytest.fail("every launch took the general path")

    return warm
