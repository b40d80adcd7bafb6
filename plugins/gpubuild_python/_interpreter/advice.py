"""What to write in place of a library's function that a kernel cannot call."""

from __future__ import annotations

_BY_NAMES = {
    "np.extract np.compress np.delete": "Index the array with a mask, as in `x[x > 0]`.",
    "np.histogram2d np.histogramdd": (
        "Start the counts at zero, and write `counts[j, k] += 1` in a `gb.forall` loop, which "
        "becomes atomic."
    ),
    "np.tensordot np.vecdot": "Write it with `np.einsum`.",
    "np.indices np.ix_": "Loop over the indices, or broadcast `x[:, None]` with `y`.",
    "np.nditer": "Loop over `a.flat`.",
    "np.partition np.argpartition": "Write `np.sort` or `np.argsort`.",
    "set frozenset dict": "Keep flags or values in an array, by their integer keys.",
    "numba.get_thread_id numba.get_num_threads": (
        "An array that is made in the loop is the iteration's own, and updates such as "
        "`a[k] += v` are safe without a copy for each thread."
    ),
}
_ADVICE = {name: text for names, text in _BY_NAMES.items() for name in names.split()}


def advice(name: str) -> str:
    """A remedy for a call of a function with this dotted name, or else nothing."""
    if name in _ADVICE:
        return _ADVICE[name]
    if "random." in name:
        return "Use `gb.random_uniform(seed, index)` or `gb.random_normal(seed, index)`."
    if name.startswith(("numba.", "cuda.")):
        return "Of numba, a kernel can use `prange`, the scalar types, and your decorated helpers."
    if name.startswith(("np.", "scipy.")):
        return "Write it as a plain function, with loops, or compute it outside the kernel."
    return ""
