import pytest

import gpubuild as gb


@pytest.fixture(autouse=True)
def simulator(monkeypatch):
    monkeypatch.setenv("GPUBUILD_DEVICE", "python")
    return gb.device("python")
