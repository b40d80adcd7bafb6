"""The suite that every backend must pass, on every device of this machine."""

from gpubuild.testing.conformance import *  # noqa: F403
