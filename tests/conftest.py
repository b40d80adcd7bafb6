"""Fixtures for the whole suite. `device` comes from gpubuild's own pytest plugin."""

import pytest

import gpubuild as gb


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
