"""Recursive functions give what CPython does, or fail at the stated depth."""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

import gpubuild as gb
from gpubuild import ir
from python_frontend import oracle
from python_frontend.translating import Project, simplified, translate

pytestmark = pytest.mark.filterwarnings("error")
RANDOM = np.random.default_rng(5)


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def ackermann(m: int, n: int) -> int:
    if m == 0:
        return n + 1
    return ackermann(m - 1, 1 if n == 0 else ackermann(m, n - 1))


def euclid(a, b):
    if b == 0:
        return a, 1, 0
    divisor, x, y = euclid(b, a % b)
    return divisor, y, x - a // b * y


def is_even(n):
    return n == 0 or is_odd(n - 1)


def is_odd(n):
    return n != 0 and is_even(n - 1)


def female(n):
    return 1 if n == 0 else n - male(female(n - 1))


def male(n):
    return 0 if n == 0 else n - female(male(n - 1))


def partitions(n, largest):
    total = n == 0
    for part in range(1, n + 1):
        if part > largest:
            break
        if part % 5 != 4:
            total += partitions(n - part, part)
    return total


def weighted(n, k):
    """Its inner function calls both itself and this one, and uses this call's locals."""
    scale = n * 3 + k

    def inner(j):
        return (weighted(n - 1, k + 1) if j == 0 else inner(j - 1) + j) % 1000 + scale

    return k if n <= 0 else inner(k % 3) - scale + fibonacci(n)


def nested_counts(a, b):
    calls, deepest = 0, 0

    def visit(n, depth):
        nonlocal calls, deepest
        before = calls
        calls += 1
        deepest = max(deepest, depth)
        for _ in range(min(n, 2)):
            visit(n - 1 - before % 2, depth + b)

    visit(a, 0)
    return calls, deepest


def catalan(n):
    return 1 if n <= 1 else sum(catalan(k) * catalan(n - 1 - k) for k in range(n))


class Range(NamedTuple):
    low: int
    high: int

    def squares(self):
        if self.high - self.low < 2:
            return Range(self.low**2, self.high - self.low)
        middle = (self.low + self.high) // 2
        left, right = Range(self.low, middle).squares(), Range(middle, self.high).squares()
        return Range(left.low + right.low, left.high + right.high)


def factor(n, candidate=2, limit=None):
    if candidate * candidate > n or (limit is not None and candidate > limit):
        return None
    return candidate if n % candidate == 0 else factor(n, limit=5, candidate=candidate + 1)


def halvings(n, bound):
    return 0 if n == 0 else (1 if bound is None else bound) + halvings(n // 2, None)


@functools.cache
def hashed(n):
    return 7 if n == 0 else (n * 1103515245 + hashed(n - 1)) & 0xFFFFFF


def factorial(n):
    return 1 if n == 0 else n * factorial(n - 1)


def queens(board, row, size):
    """Each call has a board of its own, which it passes on and uses afterwards."""
    if row == size:
        return 1
    own, found = np.zeros(8, np.int32), 0
    for k in range(row):
        own[k] = board[k] + 1
    for column in range(size):
        own[row] = column + row + 1
        if all(abs(own[k] - own[row]) not in (0, row - k) for k in range(row)):
            found += queens(own, row + 1, size)
    return found


def fold(function, n):
    return n if n <= 0 else function(n, fold(function, n - 1))


def shade(direction, bounces):
    if bounces == 0:
        return np.zeros(3, np.int32)
    colour = np.ones(3, np.int32)
    colour[bounces % 3] = direction[0]
    colour += 2 * shade(direction[::-1] + colour, bounces - 1)
    return colour


def set_on_some_paths(n):
    """The first attempt at it has an error, which must leave no trace."""
    if n >= 0:
        step = n + 1
    return step if n < 2 else set_on_some_paths(n - 1) + set_on_some_paths(n - step // 2)


def on_vectors(a, b):
    colour = shade(np.array([a, b, 1], np.int32), a)
    return colour[0], colour[1], colour[2], set_on_some_paths(a)


def on_numbers(a, b):
    return fibonacci(a), ackermann(b % 3, a), is_even(a + b), female(a), fibonacci(7)


def on_loops(a, b):
    return partitions(a, b), weighted(a, b), catalan(a % 7), *nested_counts(a, b)


def on_values(a, b):
    found = factor(a * 9 + b), halvings(a, b if b > 2 else None), hashed(a)
    return found[0] or -1, *found[1:], *euclid(a * 6, b * 4), *Range(b, a + b + 1).squares()


def on_functions(a, b):
    folds = fold(lambda n, rest: n * b + rest, a), fold(max, a)
    return *folds, queens(np.zeros(8, np.int32), 0, a % 7)


@pytest.mark.parametrize(
    "function",
    [
        on_numbers,
        *(
            pytest.param(f, marks=pytest.mark.long)
            for f in (on_loops, on_values, on_functions, on_vectors)
        ),
    ],
)
def test_results_are_cpython_s(anywhere, function):
    oracle.compare([function], *oracle.pairs([0, 1, 4, 6, 9], [0, 2, 7], np.int32), np.int32)


def quicksort(x, low, high):
    if high - low < 2:
        return
    pivot, end = x[high - 1], low
    for k in range(low, high):
        if x[k] <= pivot:
            x[k], x[end] = x[end], x[k]
            end += 1
    quicksort(x, low, end - 1)
    quicksort(x, end, high)


def merge_sort(source, target):
    """The two arrays change places at each level."""
    if len(source) > 1:
        middle = len(source) // 2
        merge_sort(target[:middle], source[:middle])
        merge_sort(target[middle:], source[middle:])
        i, j = 0, middle
        for k in range(len(source)):
            if j == len(source) or (i < middle and source[i] <= source[j]):
                target[k], i = source[i], i + 1
            else:
                target[k], j = source[j], j + 1


@gb.kernel
def sort_rows(
    a: gb.Array2D[gb.f32], b: gb.Array2D[gb.f32], c: gb.Array2D[gb.f32], n: gb.Array[int]
):
    i = gb.global_idx.x
    if i < len(a):
        quicksort(a[i], 0, a.shape[1])
        merge_sort(b[i], c[i])
        n[i] = queens(gb.local(gb.i32, 8), 0, i % 7) + female(i % 10)


@pytest.mark.long
def test_every_backend_sorts(every_device):
    rows, counts = RANDOM.random((70, 37), np.float32), np.zeros(70, np.int32)
    a, b, c = rows.copy(), rows.copy(), rows.copy()
    sort_rows.over(70)(a, b, c, counts)
    assert a.tolist() == c.tolist() == np.sort(rows).tolist()
    assert counts.tolist() == [(1, 1, 0, 0, 2, 10, 4)[i % 7] + female(i % 10) for i in range(70)]


def simpson(f, a, b, fa, fm, fb, tolerance):
    m = (a + b) / 2
    fl, fr = f((a + m) / 2), f((m + b) / 2)
    whole, halves = (
        (b - a) / 6 * (fa + 4 * fm + fb),
        (b - a) / 12 * (fa + 4 * fl + 2 * fm + 4 * fr + fb),
    )
    if abs(halves - whole) < tolerance:
        return halves
    return simpson(f, a, m, fa, fl, fm, tolerance / 2) + simpson(f, m, b, fm, fr, fb, tolerance / 2)


def subtree(children, weights, node):
    total = weights[node]
    for child in children[node]:
        if child >= 0:
            total += subtree(children, weights, child)
    return total


@gb.kernel(exact=True)
def in_foralls(children: gb.Array2D[int], weights: gb.Array[gb.f64], y: gb.Array2D[gb.f64]):
    total = 0
    for i in gb.forall(len(y)):
        y[i, 0] = subtree(children, weights, i)
        w = weights[i]
        y[i, 1] = simpson(lambda t: w / (1 + t * t), 0.0, 2.0, w, w / 2, w / 5, 1e-6)  # noqa: B023
        total += fibonacci(i % 9) + (factor(i) or 0)
    return total


@pytest.mark.long
def test_a_forall_stays_parallel(anywhere):
    """One that ran in order would draw a warning."""
    children = np.arange(1, 61, dtype=np.int32).reshape(30, 2)
    children[children >= 30] = -1
    weights, found, wanted = RANDOM.random(30), np.zeros((30, 2)), np.zeros((30, 2))
    assert in_foralls(children, weights, found) == in_foralls.function(children, weights, wanted)
    assert found.tolist() == wanted.tolist()
    assert np.allclose(found[:, 1], weights * math.atan(2))


@pytest.mark.long
def test_views_with_strides_change_places_too(anywhere):
    @gb.kernel(strided=True)
    def sort(a: gb.Array2D[gb.f32], b: gb.Array2D[gb.f32], c: gb.Array2D[gb.f32]):
        for i in gb.forall(len(a), independent=True):
            quicksort(a[i], 0, a.shape[1])
            merge_sort(b[i], c[i])

    rows = RANDOM.random((9, 20), np.float32)
    a, b, c = rows.copy(), rows.copy("F"), np.repeat(rows, 2, axis=1)[:, ::2]
    sort(a, b, c)
    assert a.tolist() == c.tolist() == np.sort(rows).tolist()


def spread(x, n):
    if n > 0:
        for k in gb.forall(len(x)):
            x[k] += n * k
        spread(x[1:], n - 1)
        for j, k in gb.forall(2, len(x) % 3):
            spread(x[j + k :], n - 2)
            x[j + k] *= 2
        x[: len(x) // 2] += 1


@pytest.mark.long
def test_loops_of_forall_in_a_recursive_function(anywhere):
    @gb.kernel
    def kernel(x: gb.Array[gb.i64], n: int):
        spread(x, n)

    kernel(found := np.arange(20), 4)
    spread(wanted := np.arange(20), 4)
    assert found.tolist() == wanted.tolist()


def flood(image, row, column, old, new):
    if not (0 <= row < len(image) and 0 <= column < image.shape[1]) or image[row, column] != old:
        return 0
    image[row, column], filled = new, 1
    for down, right in ((1, 0), (0, 1), (-1, 0), (0, -1)):
        filled += flood(image, row + down, column + right, old, new)
    return filled


@pytest.mark.long
def test_a_flood_fill_goes_deeper_than_cpython_can(anywhere):
    @gb.kernel(recursion_depth=2000)
    def fill(image: gb.Array2D[gb.u8]) -> int:
        return flood(image, 0, 0, 0, 7)

    image = np.zeros((40, 50), np.uint8)
    image[:, 40] = 1
    assert fill(image) == 1600
    assert image.tolist() == [[7] * 40 + [1] + [0] * 9] * 40


def countdown(n):
    return 0 if n == 1 else countdown(n - 1) + 2


def with_depth(**options):
    @gb.kernel(**options)
    def kernel(n: gb.Array[int], y: gb.Array[int]):
        for i in gb.forall(len(n)):
            y[i] = countdown(n[i])

    return kernel


def fails_past(kernel, depth):
    n, y = np.array([1, depth, 3] * 20, np.int32), np.zeros(60, np.int32)
    kernel(n, y)
    assert y.tolist() == (2 * n - 2).tolist()
    for n[40] in (depth + 1, -1):
        line = countdown.__code__.co_firstlineno + 1
        text = rf"py:{line}\b.*`countdown` goes past a depth of {depth}: raise .*`recursion_depth`"
        with pytest.raises(gb.KernelError, match=text):
            kernel(n, y)


def test_the_depth_is_exact_and_is_checked_without_checks(anywhere):
    fails_past(with_depth(checked=False, recursion_depth=5), 5)


@pytest.mark.long
@pytest.mark.parametrize("checked", [True, False])
def test_every_backend_fails_past_the_default_depth(every_device, checked):
    fails_past(with_depth(checked=checked), 64)


@dataclass
class Base:
    value: int

    def __pow__(self, n):
        return 1 if n == 0 else self.value * self ** (n - 1)


@pytest.mark.long
def test_the_depth_of_an_operator_is_counted_too(anywhere):
    @gb.kernel(recursion_depth=4)
    def power(base: int, n: int) -> int:
        return Base(base) ** n

    assert power(5, 3) == 125
    with pytest.raises(gb.KernelError, match="`__pow__` goes past a depth of 4"):
        power(5, 4)


@gb.kernel
def rounds(x: gb.Array[gb.f32], n: int) -> gb.f32:
    total = gb.f32(0)
    for i in gb.forall(len(x)):
        x[i] += n
        total += x[i]
    return total + rounds(x, n - 1) if n else total


@pytest.mark.long
def test_a_kernel_of_parallel_loops_calls_itself(device):
    x = np.zeros(1000, np.float32)
    assert rounds(x, 4) == 1000 * (4 + 7 + 9 + 10 + 10)
    assert x.tolist() == [10] * 1000


@pytest.mark.long
def test_a_project_without_checks_has_that_of_the_depth(tmp_path):
    project = Project(tmp_path, "checked = false")
    source = """
        import sys
        import numpy as np
        import gpubuild as gb

        def down(n):
            return 0 if n == 0 else down(n - 1) + 1

        @gb.kernel(recursion_depth=9)
        def k(y: gb.Array[int], n: int, i: int):
            y[i] = down(n)

        if __name__ == "__main__":
            k(np.zeros(4, np.int32)[:1], *map(int, sys.argv[1:]))
    """
    project.write("m.py", source)
    assert project.build().returncode == 0
    assert project.python("-m", "pkg.m", "8", "1").returncode == 0
    assert "past a depth of 9" in project.python("-m", "pkg.m", "9", "0").stderr
    # That one check must not pass for all of them.
    assert "out of bounds" in project.python("-m", "pkg.m", "8", "1", GPUBUILD_CHECKED="1").stderr


@pytest.mark.long
def test_a_result_widens_for_its_place_and_else_is_checked(device):
    @gb.kernel
    def kernel(wide: gb.Array[gb.i64], narrow: gb.Array[int], m: int, n: int):
        wide[0], narrow[0] = factorial(m), factorial(n)

    kernel(wide := np.zeros(1, np.int64), narrow := np.zeros(1, np.int32), 20, 12)
    assert (wide[0], narrow[0]) == (math.factorial(20), math.factorial(12))
    with pytest.raises(gb.KernelError, match="overflows a 32-bit int"):
        kernel(wide, narrow, 1, 13)


def stale(x, n):
    x[n] += n
    doubled = x[:4] * 2
    if n > 0:
        stale(x, n - 1)
    x[4 + n] = doubled.sum()


@pytest.mark.long
def test_an_array_expression_keeps_its_value_through_a_call(device):
    @gb.kernel
    def kernel(x: gb.Array[gb.f32], n: int):
        stale(x, n)

    kernel(found := np.ones(8, np.float32), 3)
    stale(wanted := np.ones(8, np.float32), 3)
    assert found.tolist() == wanted.tolist()


@dataclass
class Tree:
    weight: int
    children: tuple = ()


TREE = Tree(2, (Tree(3), Tree(5, (Tree(7), Tree(11)))))


def evaluated(tree, x):
    return tree.weight * x + sum(evaluated(child, x + 1) for child in tree.children)


def horner(coefficients, x):
    return coefficients[0] + x * horner(coefficients[1:], x) if coefficients else 0


def twice(function, x):
    return function(function(x))


def test_recursion_over_what_is_known_at_build_time_needs_no_stack(cpu):
    def function(a, b):
        return evaluated(TREE, a), horner((a, 2, b), b), twice(lambda v: twice(abs, v) - b, a)

    assert not ir.allocations(simplified(oracle.table_kernel((function,), *[gb.i32] * 3)).body)
    oracle.compare([function], *oracle.pairs([-3, 4], [0, 5], np.int32), np.int32)


def with_barrier(x, n):
    gb.barrier()
    return n and with_barrier(x, n - 1)


def with_warp(x, n):
    return n and gb.warp_sum(with_warp(x, n - 1))


def endless(x, n):
    return endless(x, n + 1)


def with_views(x, n):
    return x[0] if n == 0 else with_views(x[::2], n - 1)


def made(n):
    own = gb.local(gb.i32, 40)
    own[0] = n and made(n - 1)[0]
    return own


def growing(x, n, path=()):
    return len(path) if n == 0 else growing(x, n - 1, (*path, 0)) + growing(x, n - 1, (*path, 1))


def large(x, n):
    own = gb.local(gb.i32, 2000)
    own[n] = n
    return n and large(x, n - 1) + own[x[0]]


def over_copies(x, n):
    for a, b in itertools.product(x, x):
        x[0] = n and over_copies(x, a + b)
    return 0


def sets_late(x, n):
    def visit(k):
        nonlocal last
        last = k
        if k:
            visit(k - 1)
        x[k] = last

    visit(n)
    last = 0
    return last


REFUSED = {
    with_barrier: "a barrier cannot be inside the recursive function `with_barrier`",
    with_warp: "a warp operation cannot be inside the recursive function `with_warp`",
    endless: "the recursive function `endless` has no way to return",
    with_views: "`x` is a view that differs from call to call",
    lambda x, n: made(n)[0]: "`made` gives back an array that it makes",
    growing: "`growing` is given another type of argument",
    large: "the stack of `large` needs more than 256 KiB for each thread: 64 calls",
    over_copies: "cannot be in a loop over `itertools.product`",
    sets_late: "`visit` sets `last`, which is not set yet",
}


@pytest.mark.parametrize("function", REFUSED, ids=lambda function: function.__name__)
def test_a_refusal_names_its_cause(function):
    @gb.kernel
    def kernel(x: gb.Array[int]):
        x[gb.thread_idx.x] = function(x, x[0])

    translation = translate(kernel)
    assert not translation.kernels
    assert REFUSED[function] in translation.diagnostics[0].message


@pytest.mark.parametrize("depth", [0, -1, 65537, 2.0, "9", None])
def test_a_depth_is_a_positive_integer(depth):
    with pytest.raises(gb.ArgumentError, match="recursion_depth is an integer from 1 to 65,536"):
        gb.kernel(recursion_depth=depth)


def test_the_depth_is_part_of_a_kernel():
    assert with_depth().options != with_depth(recursion_depth=7).options
