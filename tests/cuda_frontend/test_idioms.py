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


def test_a_value_from_one_of_three_kinds_of_memory(cpu, kernels):
    given = np.arange(1, 257, dtype=np.float32).reshape(64, 4)
    kernels["neighbours"][2, 32](given, out := np.ones_like(given), 64)
    assert out.tolist() == [*given[1:].tolist(), [0, 0, 0, 0]]


@pytest.mark.parametrize("steps", [0, 1, 2, 3])
def test_pointers_that_swap_between_global_and_shared_memory(cpu, kernels, steps):
    x, report = np.arange(32, dtype=np.int32), np.zeros(34, np.int32)
    expected = np.roll(x, -steps) + 100 * steps + 1
    kernels["alternate"][1, 32](x, report, steps)
    assert report.tolist() == [*expected, steps % 2 == 0, 2 if steps > 1 else -1]


def test_a_returned_struct_that_holds_a_pointer(cpu, kernels):
    kernels["views"][1, 1](np.arange(8, dtype=np.int32), out := np.zeros(4, np.int32))
    assert out.tolist() == [3, 5, 7, 0]


def test_names_are_those_of_the_source(cpu, kernels):
    kernel = kernels["sized<256>"]
    assert list(kernel.parameters) == ["out", "entry", "größe", "argument3"]
    kernel[1, 1](out := np.zeros(1, np.int32), 2, 3, 0)
    assert out[0] == 262
    kernels["total<int, short>"][1, 1](out, 2, 3)
    assert out[0] == 5
