"""The `device` fixture comes with gpubuild, and runs a test on every device of the machine."""

import struct
import zlib

import numpy as np
import pytest
from mandelglow import View, blur, reference, render
from mandelglow.command import main
from mandelglow.kernels import INSIDE, escape


@pytest.fixture
def device(gpubuild_device):
    if gpubuild_device.kind not in ("cuda", "cpu"):
        pytest.skip("mandelglow is built for the default backends")
    return gpubuild_device


def test_only_points_of_the_set_are_inside(device):
    times = np.zeros((1, 13), np.float32)
    escape.over(13)(-2.5, 0.0, 0.25, 200, times)
    points = -2.5 + 0.25 * np.arange(13)
    assert ((times[0] == INSIDE) == ((points >= -2) & (points <= 0.25))).all()


@pytest.mark.parametrize(
    "view", [View(301, 97), View(64, 48, -0.5 + 0j, 3.0, sigma=1), View(9, 1, span=1e4)]
)
def test_pictures_agree_with_numpy(view, device):
    assert np.abs(render(view, device).astype(int) - reference.render(view)).max() <= 1


@pytest.mark.parametrize("sigma", [0.3, 2.5, 42])
@pytest.mark.parametrize("shape", [(1, 1), (7, 600), (2, 3, 40, 257), (0, 5)])
def test_blur_agrees_with_numpy(shape, sigma, device):
    image = np.random.default_rng(0).random(shape, np.float32)
    np.testing.assert_allclose(blur(image, sigma, device), reference.blur(image, sigma), atol=1e-5)


def test_a_blur_that_is_too_wide_is_refused():
    with pytest.raises(ValueError, match="sigma must be above 0 and at most 42"):
        blur(np.zeros((4, 4)), 50)


def test_the_command_writes_its_picture(tmp_path, capsys):
    path = tmp_path / "small.png"
    assert main(["--size", "40", "30", "-o", str(path)]) == 0
    assert "check    ok" in capsys.readouterr().out
    data = path.read_bytes()
    assert struct.unpack(">II", data[16:24]) == (40, 30)
    rows = np.frombuffer(zlib.decompress(data[41:-16]), np.uint8).reshape(30, -1)
    assert (rows[:, 1:].reshape(30, 40, 3) == render(View(40, 30))).all()
