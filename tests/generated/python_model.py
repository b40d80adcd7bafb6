"""The oracle for Python kernels: CPython runs their text, on numbers that keep the manual's rules.

It shares no code with the compiler. Floats are NumPy's, and integers are Python's, wrapped.
"""

import functools
import itertools
import math
import operator
from collections import namedtuple
from types import SimpleNamespace

import numpy as np

from .python_expressions import NARROW, STORED

WEAK = "weak"
"""The type of a float that is made only from integers and Python's numbers."""
DTYPES = {name: np.dtype(f"{name[0]}{int(name[1:]) // 8}") for name in STORED}
NAMES = {dtype: name for name, dtype in DTYPES.items()}
DTYPES[WEAK] = DTYPES["f64"]
_LIMITS = {
    name: (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for name, dtype in DTYPES.items()
    if dtype.kind != "f"
}


def convert(kind, value):
    value = value.value if isinstance(value, Number) else value
    if kind not in _LIMITS:
        if isinstance(value, int):
            value = np.int64(value) if value < 0 else np.uint64(value)
        return Number(kind, np.asarray(value).astype(DTYPES[kind])[()])
    low, high = _LIMITS[kind]
    if not isinstance(value, int):
        value = 0 if math.isnan(value) else int(min(max(float(value), low), high))
    return Number("i32" if kind in NARROW else kind, (value - low) % (high - low + 1) + low)


def _kind(x):
    return x.kind if isinstance(x, Number) else WEAK if isinstance(x, float) else None


@functools.cache
def _common(*kinds):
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
    kind = _common(_kind(a), _kind(b))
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


def _atomic(combine):
    def update(array, index, value):
        array[index] = combine(array[index], value)

    return update


def _bits(number):
    return format(number.value % 2 ** int(number.kind[1:]), f"0{number.kind[1:]}b")


def _forall(*counts):
    ranges = [_range(count) for count in counts]
    return itertools.product(*ranges) if ranges[1:] else ranges[0]


def _range(*bounds):
    return [Number("i32", k) for k in range(*bounds)]


def _position(x, y):
    return SimpleNamespace(x=Number("i32", x), y=Number("i32", y))


_GB = {
    **{kind: functools.partial(convert, kind) for kind in STORED},
    **{f"atomic_{n}": _atomic(getattr(operator, f"__{n}__")) for n in ("add", "xor", "or", "and")},
    "atomic_min": _atomic(min),
    "atomic_max": _atomic(max),
    "popcount": lambda n: Number("i32", _bits(n).count("1")),
    "clz": lambda n: Number("i32", (_bits(n) + "1").index("1")),
    "bitcast": lambda n, kind: kind(n),
    "local": lambda _, size: Memory(np.zeros(size, np.uint8)),
    "barrier": lambda: None,
    "forall": _forall,
}
_NAMES = {
    "math": SimpleNamespace(
        inf=math.inf, isnan=lambda x: math.isnan(x.value), isinf=lambda x: math.isinf(x.value)
    ),
    "np": SimpleNamespace(
        **{
            name: lambda x, name=name: Number(x.kind, getattr(np, name)(x.value))
            for name in ("floor", "ceil", "trunc", "rint", "sqrt")
        }
    ),
    "Pair": namedtuple("Pair", "n x"),
    "TABLE": Memory(np.arange(7, dtype=np.int32) ** 3 - 30),
    "len": lambda array: Number("i32", len(array)),
    "range": _range,
}


_compiled = functools.lru_cache(1000)(compile)


class _Block:
    """Runs a block's threads in step, which is one of the orders that barriers allow."""

    def __init__(self, names):
        self.names = names

    def run(self, text, thread, mode="eval"):
        return eval(_compiled(text, "<model>", mode), self.names[thread])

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


def run(program, arguments):
    """Do to the arrays among the arguments what the kernel should."""
    names = _NAMES | {
        name: Number("i32", value) if isinstance(value, int) else Memory(value)
        for name, value in arguments.items()
    }
    helpers = compile(program.helper_text(), "<helpers>", "exec")

    def scope(**more):
        exec(helpers, made := names | {"gb": SimpleNamespace(**_GB, **more)})
        return made

    with np.errstate(all="ignore"):
        if program.is_forall:
            exec(program.body_text(), scope())
            return
        width, height = program.block
        for row, column in np.ndindex(program.grid[::-1]):
            tile = Memory(np.zeros(width * height, np.int32))
            threads = [
                scope(
                    thread_idx=_position(x, y),
                    block_idx=_position(column, row),
                    block_dim=_position(width, height),
                    grid_dim=_position(*program.grid),
                    global_idx=_position(column * width + x, row * height + y),
                    shared=lambda *_, tile=tile: tile,
                )
                for y, x in np.ndindex(height, width)
            ]
            _Block(threads).body(program.body, list(range(len(threads))), {})
