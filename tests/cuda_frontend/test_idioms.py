"""Ways of writing that are common in existing CUDA programs."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gpubuild as gb
from gpubuild_cuda._clang import find_clang

FILES = sorted((Path(__file__).parent / "idioms").glob("*.cu"))


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    if find_clang() is None:
        pytest.skip("needs clang")
    folder = tmp_path_factory.mktemp("idioms")
    command = ["compile", *FILES, "-o", folder, "--backend", "cpu", "--backend", "nvvm"]
    subprocess.run([sys.executable, "-m", "gpubuild", *command], check=True)
    return gb.load(folder)


def test_constant_places_in_shared_and_constant_memory(cpu, kernels):
    kernels["constant_places"][1, 4](out := np.zeros(4, np.float32))
    assert out.tolist() == [1, 13, 7, 2.5]
