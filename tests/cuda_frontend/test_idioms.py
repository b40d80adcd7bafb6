"""Ways of writing that are common in existing CUDA programs."""

import numpy as np
import pytest


def test_constant_places_in_shared_and_constant_memory(kernel):
    kernel("constant_places")[1, 4](out := np.zeros(4, np.float32))
    assert out.tolist() == [1, 13, 7, 2.5]


def test_a_value_from_one_of_three_kinds_of_memory(kernel):
    given = np.arange(1, 257, dtype=np.float32).reshape(64, 4)
    kernel("neighbours")[2, 32](given, out := np.ones_like(given), 64)
    assert out.tolist() == [*given[1:].tolist(), [0, 0, 0, 0]]


@pytest.mark.parametrize("steps", [0, 1, 2, 3])
def test_pointers_that_swap_between_global_and_shared_memory(kernel, steps):
    x, report = np.arange(32, dtype=np.int32), np.zeros(34, np.int32)
    expected = np.roll(x, -steps) + 100 * steps + 1
    kernel("alternate")[1, 32](x, report, steps)
    assert report.tolist() == [*expected, steps % 2 == 0, 2 if steps > 1 else -1]


def test_a_returned_struct_that_holds_a_pointer(kernel):
    kernel("views")[1, 1](np.arange(8, dtype=np.int32), out := np.zeros(4, np.int32))
    assert out.tolist() == [3, 5, 7, 0]


def test_names_are_those_of_the_source(ours):
    kernel = ours["sized<256>"]
    assert list(kernel.parameters) == ["out", "entry", "größe", "argument3"]
    kernel[1, 1](out := np.zeros(1, np.int32), 2, 3, 0)
    assert out[0] == 262
    ours["total<int, short>"][1, 1](out, 2, 3)
    assert out[0] == 5


def test_cooperative_groups(kernel):
    kernel("groups")[2, (16, 4)](out := np.zeros((128, 7), np.int32))
    i = np.arange(128)
    votes = np.packbits(i % 3 == 0, bitorder="little")
    expected = [i.reshape(-1, 8).sum(1).repeat(8), i + (i % 8 < 7), votes.repeat(8), i % 64 // 8]
    assert out.T[:5].tolist() == np.array([*expected, i ^ 1]).tolist()
    assert out[::64, 5].tolist() == i.reshape(-1, 64).sum(1).tolist()
    assert out[::16, 6].tolist() == i.reshape(-1, 16).sum(1).tolist()


@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_the_functions_of_exponents(kernel, name, dtype):
    limits = np.finfo(dtype)
    values = [0, -0.0, 1, -1.7, 3 * limits.smallest_subnormal, limits.max, -np.inf, np.nan]
    powers = [0, 1, -1, 130, -149, -150, 270, -270, 1030, -1074, -1075, 2090, -2090, -(2**31)]
    x, n = (a.ravel() for a in np.meshgrid(np.array(values, dtype), np.array(powers, np.int32)))
    kernel(f"exponents<{name}>")[len(x), 1](x, n, out := np.zeros((len(x), 4), dtype))
    with np.errstate(all="ignore"):
        expected = [np.ldexp(x, n), *np.frexp(x), np.nextafter(x, n.astype(dtype))]
    np.testing.assert_array_equal(out.T, expected)


def test_the_intrinsics_that_rearrange_bits(kernel):
    kernel("rearranged")[1, 1](0x33221100, 0x77665544, out := np.zeros(7, np.uint32))
    assert out.tolist() == [0x00552277, 0x66554433, 0x44332211, 8, 7, 0x40000000, 314]


def test_variables_of_one_name_stay_apart(ours):
    for _ in range(2):
        ours["namesakes"][1, 1](out := np.zeros(4, np.int32))
    assert out.tolist() == [2, 4, 6, 8]


def test_a_lambda_puts_no_path_in_a_name(ours):
    ours["fill<lambda 17:46>"][1, 1](out := np.zeros(1, np.int32), (4,))
    assert out[0] == 5


@pytest.mark.parametrize("steps", [0, 1, 2, 3])
def test_pointers_in_a_local_array_and_a_local_struct(kernel, steps):
    kernel("held")[1, 1](np.arange(7, dtype=np.int32), b := np.zeros(16, np.int32), steps)
    assert b[8:].tolist() == [*(np.array([0, 1, 3, 4, 2, 5, 6]) + 10 * steps), steps == 3]


def test_a_shift_by_the_width_or_more_clears_the_word(kernel):
    for count, expected in {31: [-(2**31), -1, 1], 32: [0, -1, 0], 65: [0, -1, 0]}.items():
        kernel("far_shifts")[1, 1](out := np.ones(3, np.int32), -5, count)
        assert out.tolist() == expected
