"""The conformance suite again, with each launch taking a special version wherever one may."""

import pytest

from gpubuild.testing.conformance import *  # noqa: F403


@pytest.fixture(autouse=True)
def only_on_cuda(gpubuild_device, with_variants):
    if gpubuild_device.kind != "cuda":
        pytest.skip("needs an NVIDIA GPU")
