"""Pointers inside arguments and variables, in memory, and as integers."""

import numpy as np
import pytest

import gpubuild as gb

RNG = np.random.default_rng(0)


def constant(values):
    array = np.array(values, np.float32)
    array.flags.writeable = False
    return array


def test_matrices_that_are_structs(kernel):
    a, b = constant(RNG.integers(9, size=(3, 5))), constant(RNG.integers(9, size=(5, 4)))
    for _ in range(3):  # The last takes the shortcut.
        kernel("multiply")[1, (4, 3)]((5, 3, a), (4, 5, b), (4, 3, c := np.ones((3, 4), "f")))
        np.testing.assert_array_equal(c, a @ b)


def test_a_struct_as_a_dict_of_device_arrays_and_views(ours, device):
    a, c = RNG.integers(9, size=(4, 4)).astype("f"), device.zeros((4, 4), np.float32)
    for k in (1, 2, 3, 4):
        left = {"elements": device.to_device(a * k), "width": 4, "height": 4}
        ours["multiply"][1, (4, 4)](left, (4, 4, a.T if k == 4 else a), (4, 4, c))
        np.testing.assert_array_equal(c.to_numpy(), k * a @ (a.T if k == 4 else a))


@pytest.mark.parametrize("has_bias", [False, True])
def test_nested_structs_arrays_of_them_and_null(kernel, has_bias):
    even, odd, bias, two = map(constant, (range(6), range(10, 16), range(100, 106), [2]))
    out = np.zeros(7, np.float32)
    product = [(6, 1, even), (6, 1, odd)], (1, 2, 3), bias if has_bias else None, (6, 1, out), None
    kernel("blend")[1, 6](product, None if has_bias else two)
    weighed = np.array([0, 22, 6, 13, 8, 45])
    assert out.tolist() == [0, *(weighed + bias if has_bias else 2 * weighed)]


def test_members_are_checked_as_arguments_are(ours):
    x, launch = np.ones(1, np.float32), ours["multiply"][1, 1]
    written = [name for name, p in ours["blend"].parameters.items() if p.written]
    assert written == ["p.out.elements"]
    for last, message in [
        ((1, 1, np.ones(1)), "'c.elements': expected an array of float32, got float64"),
        ((1, 1, constant([1])), "'c.elements': the kernel writes it, but it is read-only"),
        ((1, 1, None), "'c.elements': expected an array, got None"),
        ((1, 1, x.ctypes.data), "'c.elements': expected an array, got int"),
        ((1, x), r"'c': expected a Matrix, a tuple of \(width, height, elements\)"),
        ({"width": 1, "elements": x}, "'c': expected the fields"),
        ((1.5, 1, x), "'c': field width: expected i32, got float"),
    ]:
        launch((1, 1, x), (1, 1, x), (1, 1, x.copy()))
        with pytest.raises(gb.ArgumentError, match=message):
            launch((1, 1, x), (1, 1, x), last)
    with pytest.raises(
        gb.ArgumentError, match=r"multiply\(a: Matrix, b: Matrix, c: Matrix\) takes"
    ):
        launch((1, 1, x))


@pytest.mark.parametrize("start", [0, 1])
def test_pointers_in_shared_memory_and_in_a_table(kernel, start):
    a, b = np.arange(start, start + 10, dtype=np.int32), np.arange(50, 60, dtype=np.int32)
    kernel("cursors")[1, 8](a, b, out := np.zeros(8, np.int32))
    viewed = np.where(np.arange(8) % 2, a[1:9] + 1, b[:8])
    assert out.tolist() == (np.roll(viewed, 4) + 1000 * (a[:8] if start else b[2:])).tolist()


@pytest.mark.parametrize(("length", "marks"), [(5, 48), (16, 64)])
def test_addresses_that_are_rounded_as_integers(kernel, length, marks):
    kernel("carve")[1, 4, None, 128](np.int8([7, 8, 9, 10]), length, out := np.zeros((4, 4)))
    assert out.tolist() == [[7 + t, t + 0.5, -t, marks] for t in (3, 2, 1, 0)]


def test_a_pointer_in_a_variable_is_an_argument(ours):
    kernel, out = ours["through_variables"], np.zeros(3, np.float32)
    assert list(kernel.parameters) == ["n", "destination", "field.values"]
    field = kernel.variable("field")
    field.copy_from(np.array((10, 0), field.dtype))
    kernel[1, 1](3, out, constant([1, 2, 3]))
    assert out.tolist() == [14, 23, 32]


def test_pointers_in_an_array_are_indices_into_another_argument(ours):
    kernel, rows, shifts = ours["batched"], np.zeros(7, "f"), constant(range(12))
    assert list(kernel.parameters) == ["rows", "shifts", "rows[]", "shifts[]"]
    kernel[2, 3](np.uint64([4, 0]), np.uint64([2, 1]), rows, shifts)
    assert rows.tolist() == [5, 5, 5, 0, 9, 9, 9]


def test_each_member_of_an_array_of_structs_has_its_own_pool(ours):
    kernel, values = ours["scatter"], np.zeros(8, "f")
    assert list(kernel.parameters) == ["v", "regions[].places", "regions[].values"]
    table = np.zeros(40, (regions := kernel.variable("regions")).dtype)
    table[:2] = [(2, 1, 0), (1, 0, 4)]
    regions.copy_from(table)
    kernel[1, 1](7, np.int16([3, 0, 2]), values)
    assert values.tolist() == [7, 0, 7, 0, 0, 0, 0, 7]
    ours["counts_only"][1, 2](table[:2], copies := np.zeros(4, table.dtype))
    assert copies.tolist() == [(2, 1, 0), (1, 0, 4), (2, 0, 0), (1, 0, 0)]


def test_a_lambda_that_captures_arrays(ours):
    [each] = (kernel for name, kernel in ours.items() if name.startswith("each<"))
    each[1, 4]({"x": constant([1, 2, 3, 4]), "y": (y := np.ones(4, np.float32))})
    assert y.tolist() == [2, 3, 4, 5]


def test_overlapping_arrays_see_each_other(ours, device):
    taps = device.to_device(constant([3, 1]))
    for start in (2, 1, 2, 1):  # At 1, the total is the second input too.
        whole = device.to_device(np.ones(3, np.float32))
        ours["fir"][1, 1](whole[:2], taps, whole[start:], 3, 2)
        assert whole.to_numpy().tolist() == ([1, 1, 4] if start == 2 else [1, 6, 1])
