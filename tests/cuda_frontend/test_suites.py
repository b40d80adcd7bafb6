"""Kernels in the styles of the benchmark suites and the CUDA samples, old idioms included."""

import numpy as np

RNG = np.random.default_rng(0)


def test_a_stencil_of_several_steps(kernel):
    given, out = RNG.integers(9, size=(24, 24)).astype("f"), np.zeros((24, 24), "f")
    kernel("pyramid")[(2, 2), (16, 16)](2, given, out, 24)
    wanted = np.pad(given, 2)
    for _ in range(2):
        wanted = wanted[:-2, 1:-1] + 2 * wanted[1:-1, 2:]
    np.testing.assert_array_equal(out, wanted)


def test_strides_that_come_from_float_functions(kernel):
    weights = RNG.integers(9, size=(16, 16)).astype("f")
    kernel("column_sums")[1, (16, 16)](weights, sums := np.zeros(16, "f"))
    np.testing.assert_array_equal(sums, weights.sum(0))


def test_a_search_tree_of_structs_with_arrays(kernel):
    descend = kernel("descend")
    tree = np.zeros(9, descend.parameters["tree"].dtype)
    tree["keys"] = (
        2**31 - 30 + np.array([8 * np.arange(9), *np.add.outer(range(0, 64, 8), range(9))])
    )
    tree["children"] = [range(1, 9), *np.arange(100, 164).reshape(8, 8)]
    wanted, current = RNG.integers(64, size=5), np.zeros(5, np.int64)
    descend[5, 8](2, tree, current, current.copy(), np.uint32(2**31 - 30 + wanted))
    np.testing.assert_array_equal(current, 100 + wanted)


def test_signed_overflow_and_a_missing_return(kernel):
    seeds = RNG.integers(2**31, size=40, dtype=np.int32)
    wanted = abs((np.int32(1103515245) * seeds + np.int32(12345)) / (2**31 - 1))
    kernel("draw")[1, 40](seeds, out := np.zeros(40))
    np.testing.assert_array_equal(out, wanted)


def test_the_last_block_finishes_a_sum(kernel):
    given, sums = RNG.integers(2**40, size=6 * 64), np.zeros(6, np.int64)
    kernel("single_pass<long long>")[6, 64, None, 512](given, sums, np.zeros(1, np.uint32))
    assert sums[0] == given.sum()


def test_a_class_in_shared_memory(kernel):
    data = RNG.integers(99, size=8, dtype=np.int32)
    wanted, evens = data.copy(), np.append(data[::2], 0)
    wanted[1::2] -= (evens[:-1] + evens[1:]) // 2
    kernel("wavelet<8>")[1, 8](data)
    np.testing.assert_array_equal(data, wanted)


def test_pitched_memory(kernel):
    image = np.zeros((3, 4), np.float32)
    kernel("pitched")[1, 3]((image.view(np.uint8), 16, 2, 3), (2, 3, 1))
    assert image.tolist() == [[0, k, 0, 0] for k in range(3)]


def test_integers_of_odd_widths(kernel):
    odd_widths, n = kernel("odd_widths"), 14
    raw, pixels = RNG.integers(256, size=(n, 6), dtype=np.uint8), np.full((n, 3), 7, np.uint8)
    raw[0, 1:] = 255
    codes, given = raw.copy(), RNG.integers(-(2**63), 2**63, n + 2) >> np.arange(n + 2) % 3 * 20
    as_records = codes.view(odd_widths.parameters["codes"].dtype)
    odd_widths[1, n](as_records, pixels, given, out := np.zeros((n, 8), np.int64))
    assert pixels.tolist() == [[7, 8, 7]] * n

    def whole(data):
        return int.from_bytes(data.tobytes(), "little")

    for t in range(n):
        assert whole(codes[t, 1:]) == (whole(raw[t, 1:]) + int(raw.view("i1")[t, 0])) % 2**40
        x, y, divisor = given[t : t + 3].tolist()
        quotient = abs(x * y) // abs(divisor) * (1 if x * y * divisor > 0 else -1)
        wanted = [quotient, x * y - quotient * divisor + (x * y < 0), x * y >> 9 * t]
        wanted += [(x * y << 9 * t) - divisor]
        assert [*map(whole, out[t].reshape(4, 2))] == [each % 2**128 for each in wanted]


def test_lanes_that_count_through_volatile_memory(kernel):
    data = RNG.integers(5, size=32, dtype=np.uint8)
    kernel("tagged_counts")[1, 32](data, counts := np.zeros(32, np.uint32))
    np.testing.assert_array_equal(counts, np.bincount(data, minlength=32))


def test_old_names_and_a_programs_own_versions_of_newer_functions(ours):
    ours["kepler"].variable("gain").copy_from(2)
    ours["kepler"][1, 2](x := np.array([9, 0.57, 5]), out := np.zeros(2, np.int32))
    assert (x.tolist(), out.tolist()) == ([0.57, 0.57, 7], [1005, 205])
