"""The tests that every backend must pass. pyproject.toml names the device."""

from gpubuild.testing.conformance import *  # noqa: F403
