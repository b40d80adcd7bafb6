"""A seeded slice of the generated nests of loops."""

import pytest

from generated import nested_check, nested_programs


@pytest.mark.long
@pytest.mark.parametrize("seed", range(len(nested_programs.KINDS)))
def test_nests_give_the_sequential_result(device, seed):
    assert not nested_check.disagreement(nested_programs.generate(seed), [device])
