"""The pytest plugin, which runs each test that takes `device` once on every available device."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from gpubuild import Device


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--gpubuild-device",
        action="append",
        metavar="NAME",
        help="run tests that take `device` on this device, and not on every one; repeatable",
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    # Not `device` itself, which many suites define or parametrise for their own ends.
    if "gpubuild_device" in metafunc.fixturenames:
        import gpubuild as gb

        names = metafunc.config.getoption("gpubuild_device") or [d.name for d in gb.devices()]
        metafunc.parametrize("gpubuild_device", names, indirect=True)


@pytest.fixture
def gpubuild_device(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> Device:
    """Each device in turn. It is also where kernels that are given NumPy arrays run."""
    import gpubuild as gb

    monkeypatch.setenv("GPUBUILD_DEVICE", request.param)
    return gb.device(request.param)


@pytest.fixture
def device(gpubuild_device: Device) -> Device:
    """The short name of `gpubuild_device`."""
    return gpubuild_device
