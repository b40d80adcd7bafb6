"""Sums of products: `@`, `np.dot` and `np.einsum`."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

from gpubuild import ir

from .._library.operators import binary
from .._values.emitter import Emitter
from .._values.kinds import Indices, Lazy, Refusal, Value
from .elementwise import broadcast_shape, equal_extent, expression, over, stretched
from .views import lazy


def _contraction(out: Emitter, factors: Sequence[tuple[Lazy, str]], result: str) -> Value:
    """Each factor has a letter for each axis. Those that the result lacks are summed over."""
    extents: dict[str, ir.Value] = {}
    for factor, letters in factors:
        for letter, extent in zip(letters, factor.shape, strict=True):
            extents[letter] = equal_extent(out, extents.get(letter, extent), extent)
    summed = [letter for letter in extents if letter not in result]
    for factor, letters in factors:
        if extents.keys() - set(letters):  # Each of its elements is used many times.
            out.findings.move_to_memory(factor.costly)

    def at(indices: Indices) -> Value:
        def term(inner: Indices) -> Value:
            found = dict(zip((*result, *summed), indices + inner, strict=True))
            items = [factor.at(tuple(found[each] for each in own)) for factor, own in factors]
            return functools.reduce(functools.partial(binary, out, "*"), items)

        if not summed:
            return term(())
        shape = tuple(extents[letter] for letter in summed)
        return over(out, shape, 0, lambda total, inner: binary(out, "+", total, term(inner)))

    shape, sources = tuple(extents[letter] for letter in result), [each for each, _ in factors]
    return expression(out, shape, at, sources, is_costly=bool(summed))


def matmul(out: Emitter, a: Value, b: Value, /) -> Value:
    left, right = lazy(out, a), lazy(out, b)
    if not (left.shape and right.shape):
        raise Refusal("`@` needs an array on each side", "To scale an array, write `*`.")
    batch = broadcast_shape(out, [left.shape[:-2], right.shape[:-2]])
    outer, factors = "abcd"[: len(batch)], []
    for factor, letters in ((left, "ik"), (right, "kj")):
        if len(factor.shape) > 2:
            factors.append((stretched(out, factor, batch + factor.shape[-2:]), outer + letters))
        else:
            factors.append((factor, letters if len(factor.shape) == 2 else "k"))
    result = outer + "i" * (len(left.shape) > 1) + "j" * (len(right.shape) > 1)
    return _contraction(out, factors, result)


def dot(out: Emitter, a: Value, b: Value, /) -> Value:
    left, right = lazy(out, a), lazy(out, b)
    if not (left.shape and right.shape):
        return binary(out, "*", *(each if each.shape else each.at(()) for each in (left, right)))
    rows, columns = "abcde"[: len(left.shape) - 1], "vwxyz"[: len(right.shape) - 1]
    factors = (left, rows + "k"), (right, columns[:-1] + "k" + columns[-1:])
    return _contraction(out, factors, rows + columns)


def einsum(out: Emitter, subscripts: Value, /, *operands: Value, optimize: Value = False) -> Value:
    text = subscripts.replace(" ", "") if isinstance(subscripts, str) else ""
    if not re.fullmatch(r"[A-Za-z,]+(->[A-Za-z]*)?", text):
        raise Refusal("in a kernel, the subscripts of `np.einsum` are a string with no `...`")
    given, arrow, result = text.partition("->")
    groups, factors = given.split(","), [lazy(out, operand) for operand in operands]
    if [*map(len, groups)] != [len(factor.shape) for factor in factors]:
        raise Refusal(f"the subscripts {given!r} do not give a letter for each axis of each array")
    if not arrow:
        result = "".join(sorted(each for each in given if each != "," and given.count(each) == 1))
    if len(set(result) & set(given)) < len(result):
        raise Refusal(f"each letter of the result {result!r} must be an operand's, and come once")
    if len(factors) == 1 and set(given) <= set(result):
        raise Refusal("NumPy would give a view here", "Write `np.transpose` or `np.diagonal`.")
    return _contraction(out, [*zip(factors, groups, strict=True)], result)
