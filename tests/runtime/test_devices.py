"""Naming devices, and choosing one when nothing names it."""

import subprocess
import sys
import warnings

import numpy as np
import pytest

import gpubuild as gb
from gpubuild.plugin import Driver, NoDevice


def counter():
    @gb.kernel
    def count(x: gb.Array[int]) -> None:
        x[0] += 1

    return count


def failing(error):
    class Failing(Driver):
        backend = "nvvm"

        def processors(self):
            raise error

    return Failing


def test_unknown_devices_are_named(monkeypatch):
    with pytest.raises(gb.LaunchError, match=r"no device 'cude'.*installed: cuda, cpu"):
        gb.device("cude")
    with pytest.raises(gb.LaunchError, match="no device 'cpu:3'; that driver has cpu"):
        gb.device("cpu:3")
    monkeypatch.setenv("GPUBUILD_DEVICE", "nothing")
    with pytest.raises(gb.LaunchError, match="GPUBUILD_DEVICE names it"):
        counter()[1, 1](np.zeros(1, np.int32))


def test_a_device_is_one_object():
    assert gb.device("cpu") is gb.device("cpu:0") is gb.devices()[-1]


def test_no_gpu_is_no_cause_for_a_warning(drivers, monkeypatch):
    monkeypatch.delenv("GPUBUILD_DEVICE", raising=False)
    drivers["cuda"] = failing(NoDevice("no driver"))
    x = np.zeros(1, np.int32)
    with warnings.catch_warnings(action="error"):
        counter()[1, 1](x)
    assert x[0] == 1


def test_a_failing_gpu_is_passed_over_with_the_reason(drivers, monkeypatch):
    monkeypatch.delenv("GPUBUILD_DEVICE", raising=False)
    drivers["cuda"] = failing(gb.LaunchError("the driver is too old"))
    x = np.zeros(1, np.int32)
    with pytest.warns(RuntimeWarning, match="not using cuda: the driver is too old"):
        counter()[1, 1](x)
    assert x[0] == 1
    with pytest.raises(gb.LaunchError, match="too old"):
        gb.device("cuda")


def test_the_setting_is_read_at_every_launch(discrete, monkeypatch):
    launch, x = counter()[1, 1], np.zeros(1, np.int32)
    monkeypatch.setenv("GPUBUILD_DEVICE", "cpu")
    for _ in range(3):
        launch(x)
    monkeypatch.setenv("GPUBUILD_DEVICE", "discrete")
    monkeypatch.setattr(discrete._processor, "download", lambda target, *_: target.fill(0))
    launch(x)
    assert x[0] == 0


def test_importing_loads_no_driver_and_no_compiler():
    script = "import sys, gpubuild as gb; gb.kernel(lambda: None); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "gpubuild_runtime" in loaded
    unwanted = ("cuda", "llvmlite", "pluggy", "gpubuild.", "gpubuild_runtime._drivers")
    assert [name for name in loaded if name.startswith(unwanted)] == []
