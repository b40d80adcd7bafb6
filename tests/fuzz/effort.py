"""How hard to fuzz: the same few cases each time, or GPUBUILD_TEST_FUZZ times as many new ones."""

import os

from hypothesis import HealthCheck, settings

_FACTOR = int(os.environ.get("GPUBUILD_TEST_FUZZ", 0))


def effort(examples):
    return settings(
        max_examples=examples * (_FACTOR or 1),
        derandomize=not _FACTOR,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
