"""The oracle for Python kernels: CPython runs their text, on numbers that keep the manual's rules.

It shares no code with the compiler. Floats are NumPy's, and integers are Python's, wrapped.
"""

import math
import operator
from collections import namedtuple
from types import SimpleNamespace

import numpy as np

from .python_programs import NARROW, STORED

WEAK = "weak"
"""The type of a float that is made only from integers and Python's numbers."""
DTYPES = {name: np.dtype(f"{name[0]}{int(name[1:]) // 8}") for name in STORED}
NAMES = {dtype: name for name, dtype in DTYPES.items()}
DTYPES[WEAK] = DTYPES["f64"]


def convert(kind, value):
    value = value.value if isinstance(value, Number) else value
    dtype = DTYPES[kind]
    if dtype.kind == "f":
        if isinstance(value, int):
            value = np.int64(value) if value < 0 else np.uint64(value)
        return Number(kind, np.asarray(value).astype(dtype)[()])
    limits = np.iinfo(dtype)
    if not isinstance(value, int):
        value = 0 if math.isnan(value) else int(min(max(float(value), limits.min), limits.max))
    return Number(
        "i32" if kind in NARROW else kind, (value - limits.min) % 2**limits.bits + limits.min
    )


def _common(a, b):
    kinds = [
        x.kind if isinstance(x, Number) else WEAK if isinstance(x, float) else None for x in (a, b)
    ]
    kinds = [kind for kind in kinds if kind]
    floats = [kind for kind in kinds if kind[0] == "f"]
    if not floats and WEAK in kinds:
        return WEAK
    return NAMES[np.result_type(*(DTYPES[kind] for kind in floats or kinds))]


def _integer(name, x, y, bits):
    if name in ("floordiv", "mod") and y == 0:
        return 0
    if name in ("lshift", "rshift") and not 0 <= y < bits:
        return -1 if name == "rshift" and x < 0 else 0
    return getattr(operator, f"__{name}__")(x, y)


def _binary(name, a, b):
    kind = _common(a, b)
    if name == "truediv" and kind[0] in "iu":
        kind = WEAK
    x, y = convert(kind, a).value, convert(kind, b).value
    if name in _COMPARISONS:
        return bool(getattr(operator, name)(x, y))
    if kind[0] in "iu":
        return convert(kind, _integer(name, x, y, 8 * DTYPES[kind].itemsize))
    return Number(kind, getattr(operator, name)(x, y))


class Number:
    def __init__(self, kind, value):
        self.kind, self.value = kind, value

    def __bool__(self):
        return bool(self.value)

    def __index__(self):
        return self.value

    def __neg__(self):
        return convert(self.kind, -self.value)

    def __pos__(self):
        return self

    def __abs__(self):
        return convert(self.kind, abs(self.value))

    def __invert__(self):
        return convert(self.kind, ~self.value)


_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_ARITHMETIC = "add sub mul truediv floordiv mod pow and or xor lshift rshift"
for _name in (*_ARITHMETIC.split(), *_COMPARISONS):
    setattr(Number, f"__{_name}__", lambda a, b, name=_name: _binary(name, a, b))
    setattr(Number, f"__r{_name}__", lambda a, b, name=_name: _binary(name, b, a))


class Memory:
    """An array, or with attributes one of its records."""

    def __init__(self, array):
        vars(self)["array"] = array

    def __len__(self):
        return len(self.array)

    def __getitem__(self, key):
        value = self.array[_index(key)]
        return Memory(value) if value.dtype.names else convert(NAMES[value.dtype], _plain(value))

    def __setitem__(self, key, value):
        self.array[_index(key)] = convert(NAMES[self.array[_index(key)].dtype], value).value

    __getattr__, __setattr__ = __getitem__, __setitem__


def _index(key):
    if isinstance(key, tuple):
        return tuple(map(operator.index, key))
    return key if isinstance(key, str) else operator.index(key)


def _plain(value):
    return value if value.dtype.kind == "f" else int(value)


def _names(program, arrays, block, thread, tile):
    def atomic_add(array, index, value):
        array[index] += value

    def position(x):
        return SimpleNamespace(x=Number("i32", x))

    gb = SimpleNamespace(
        **{kind: lambda value, kind=kind: convert(kind, value) for kind in STORED},
        thread_idx=position(thread),
        block_idx=position(block),
        global_idx=position(block * program.threads + thread),
        local=lambda _, size: Memory(np.zeros(size, np.uint8)),
        shared=lambda *_: tile,
        barrier=lambda: None,
        atomic_add=atomic_add,
    )
    rounding = {
        name: lambda x, name=name: Number(x.kind, getattr(np, name)(x.value))
        for name in ("floor", "ceil", "trunc", "rint", "sqrt")
    }
    return {
        **{name: Memory(array) for name, array in arrays.items()},
        "gb": gb,
        "math": math,
        "np": SimpleNamespace(**rounding),
        "Pair": namedtuple("Pair", "n x"),
        "TABLE": Memory(np.arange(7, dtype=np.int32) ** 3 - 30),
        "len": lambda array: Number("i32", len(array)),
        "range": lambda *bounds: [Number("i32", k) for k in range(*bounds)],
    }


class _Block:
    """Runs a block's threads in step, which is one of the orders that barriers allow."""

    def __init__(self, names):
        self.names, self.compiled = names, {}

    def run(self, text, thread, mode="eval"):
        if text not in self.compiled:
            self.compiled[text] = compile(text, "<model>", mode)
        return eval(self.compiled[text], self.names[thread])

    def body(self, nodes, threads, jumps):
        """Give the threads that reach the end; put the others in `jumps`, by their jump."""
        for node in nodes:
            if node.kind in ("break", "continue", "return"):
                jumps.setdefault(node.kind, []).extend(threads)
                return []
            if node.kind == "if":
                taken = [t for t in threads if self.run(node.parts[0], t)]
                others = [t for t in threads if t not in taken]
                threads = self.body(node.bodies[0][1], taken, jumps) + self.rest(
                    node, others, jumps
                )
            elif node.kind in ("for", "while"):
                threads = self.loop(node, threads, jumps)
            elif node.kind == "collective":
                self.collective(threads, *node.parts)
            else:
                for line in node.parts or [node.text]:
                    for t in threads:
                        self.run(line, t, "exec")
        return threads

    def rest(self, node, threads, jumps):
        return self.body(node.bodies[1][1], threads, jumps) if node.bodies[1:] else threads

    def loop(self, node, threads, jumps):
        if node.kind == "for":
            items = {t: list(self.run(node.parts[1], t)) for t in threads}
        finished, broken = [], []
        while threads:
            if node.kind == "for":
                going = [t for t in threads if items[t]]
                for t in going:
                    self.names[t][node.parts[0]] = items[t].pop(0)
            else:
                going = [t for t in threads if self.run(node.parts[0], t)]
            finished += [t for t in threads if t not in going]
            inner = {}
            threads = self.body(node.bodies[0][1], going, inner) + inner.get("continue", [])
            broken += inner.get("break", [])
        return self.rest(node, finished, jumps) + broken

    def collective(self, threads, target, kind, operation, operands):
        given = {t: [self.run(text, t) for text in operands] for t in threads}
        for t in threads:
            together = [k for k in threads if operation == "block_sum" or k // 32 == t // 32]
            values = {k if operation == "block_sum" else k % 32: given[k][0] for k in together}
            if operation.startswith("shuffle"):
                lane, n = t % 32, operator.index(given[t][1])
                sources = {"": n, "_up": lane - n, "_down": lane + n, "_xor": lane ^ n}
                result = values.get(sources[operation.removeprefix("shuffle")], given[t][0])
            elif operation == "ballot":
                result = sum(1 << lane for lane, vote in values.items() if vote)
            else:
                combine = {"warp_any": any, "warp_all": all}.get(operation, sum)
                result = combine(values.values())
            self.names[t][target] = convert(kind, result)


def run(program, arrays, blocks):
    """Do to the arrays what the kernel should."""
    helpers = compile(program.helper_text(), "<helpers>", "exec")
    with np.errstate(all="ignore"):
        for block in range(blocks):
            tile = Memory(np.zeros(program.threads, np.int32))
            names = [_names(program, arrays, block, t, tile) for t in range(program.threads)]
            for each in names:
                exec(helpers, each)
            _Block(names).body(program.body, list(range(program.threads)), {})
