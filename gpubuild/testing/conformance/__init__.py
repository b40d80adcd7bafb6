"""The tests that every backend and its driver must pass.

A backend's own test file needs only this, and runs with `pytest --gpubuild-device NAME`:

    from gpubuild.testing.conformance import *

Each test compiles kernels for the device, runs them, and compares with NumPy or plain Python. One
that needs a capability which the backend does not claim is skipped.
"""

import pytest

_PARTS = "_blocks _control _memory _operations _support _warps"
pytest.register_assert_rewrite(*(f"{__name__}.{part}" for part in _PARTS.split()))

from ._blocks import *  # noqa: E402, F403
from ._control import *  # noqa: E402, F403
from ._memory import *  # noqa: E402, F403
from ._operations import *  # noqa: E402, F403
from ._warps import *  # noqa: E402, F403
