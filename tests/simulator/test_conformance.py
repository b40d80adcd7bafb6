"""The conformance suite's cases that are written in Python, and generated programs."""

import pytest

from generated import python_check, python_programs
from gpubuild.testing.conformance._blocks import *  # noqa: F403
from gpubuild.testing.conformance._control import *  # noqa: F403
from gpubuild.testing.conformance._memory import (  # noqa: F401
    test_copies_fills_and_views,
    test_each_thread_has_its_own_local_array,
    test_narrow_stores_leave_their_neighbours_alone,
    test_records,
    test_streams_events_and_command_lists,
    test_tables,
    test_threads_may_choose_between_arrays,
)
from gpubuild.testing.conformance._warps import *  # noqa: F403

pytestmark = pytest.mark.long


@pytest.fixture
def gpubuild_device(simulator):
    return simulator


@pytest.mark.parametrize("seed", [*range(30), 244, 65, 122, 194, 63, 313])
def test_generated_kernels_agree_with_the_model(simulator, seed):
    assert not python_check.disagreement(python_programs.generate(seed), [simulator])
