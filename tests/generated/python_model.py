"""The oracle for Python kernels: CPython runs their text, on numbers that keep the manual's rules.

It shares no code with the compiler. Floats are NumPy's, and integers are Python's. Those of
NumPy's types wrap. An `int` never does: where it passes 32 bits a kernel may fail, and must
otherwise give the exact result.
"""

import contextlib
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


class Fault(Exception):
    """A thread must fail here. The argument is a part of the message."""


overflows = []
"""Has an item if an `int` has passed 32 bits in the present run."""


def convert(kind, value):
    value = value.value if isinstance(value, Number) else value
    if kind not in _LIMITS:
        if isinstance(value, int):
            holder = (
                np.float64 if value.bit_length() > 63 + (value > 0) and value != -(2**63) else None
            )
            value = (holder or (np.int64 if value < 0 else np.uint64))(value)
        rounded = np.asarray(value).astype(DTYPES[kind])[()]
        return Number("f32", np.float32(rounded)) if kind == "f16" else Number(kind, rounded)
    low, high = _LIMITS[kind]
    if not isinstance(value, int):
        if not low - 1 < float(value) < high + 1:
            raise Fault("does not fit")
        value = int(value)
    return Number("i32" if kind in NARROW else kind, (value - low) % (high - low + 1) + low)


def _result(kind, value):
    if kind != "i32":
        return convert(kind, value)
    if not -(2**31) <= value < 2**31:
        overflows.append(value)
    # No kernel may tell two numbers apart that are this large and have the same low bits.
    return Number(kind, value if abs(value) < 2**80 else 2**80 + value % 2**64)


def _kind(x):
    return x.kind if isinstance(x, Number) else WEAK if isinstance(x, float) else None


@functools.cache
def _common(*kinds):
    kinds = [kind for kind in kinds if kind]
    floats = [kind for kind in kinds if kind[0] == "f"]
    if not floats and WEAK in kinds:
        return WEAK
    if floats and {"i64", "u64"} & {*kinds}:
        return "f64"
    return NAMES[np.result_type(*(DTYPES[kind] for kind in floats or kinds))]


def _integer(name, x, y):
    if name in ("floordiv", "mod") and y == 0:
        raise Fault("division by zero")
    if name in ("lshift", "rshift"):
        if y < 0:
            raise Fault("negative count")
        y = min(y, 90)
    return getattr(operator, f"__{name}__")(x, y)


def _binary(name, a, b):
    kind = _common(_kind(a), _kind(b))
    if name == "truediv" and kind[0] in "iu":
        kind = WEAK
    x, y = (n.value if _kind(n) == kind == "i32" else convert(kind, n).value for n in (a, b))
    if name in _COMPARISONS:
        return bool(getattr(operator, name)(x, y))
    if kind[0] in "iu":
        return _result(kind, _integer(name, x, y))
    return Number(kind, getattr(operator, name)(x, y))


class Number:
    def __init__(self, kind, value):
        self.kind, self.value = kind, value

    def __bool__(self):
        return bool(self.value)

    def __index__(self):
        return self.value

    def __neg__(self):
        return _result(self.kind, -self.value)

    def __pos__(self):
        return self

    def __abs__(self):
        return _result(self.kind, abs(self.value))

    def __invert__(self):
        return _result(self.kind, ~self.value)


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
        kind = NAMES[self.array[_index(key)].dtype]
        self.array[_index(key)] = (stored := convert(kind, value)).value
        if kind == "i32" and stored != value:
            raise Fault("does not fit")

    __getattr__, __setattr__ = __getitem__, __setitem__


def _index(key):
    if isinstance(key, tuple):
        return tuple(map(operator.index, key))
    return key if isinstance(key, str) else min(max(operator.index(key), -(2**40)), 2**40)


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


@contextlib.contextmanager
def _failing(faults, thread):
    try:
        yield
    except (Fault, IndexError, AssertionError) as error:
        faults[thread] = {IndexError: "out of bounds", AssertionError: "assert"}.get(
            type(error), str(error)
        )


class _Block:
    """Runs a block's threads in step, which is one of the orders that barriers allow."""

    def __init__(self, names):
        self.names, self.faults = names, {}

    def run(self, text, thread, mode="eval"):
        """A thread that has failed does nothing more, and all that it computes is empty."""
        with _failing(self.faults, thread):
            if thread not in self.faults:
                return eval(_compiled(text, "<model>", mode), self.names[thread])
        return ()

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
        threads = [t for t in threads if t not in self.faults]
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
    """Do to the arrays among the arguments what the kernel should, and give its threads' faults."""
    overflows.clear()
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
            with _failing(faults := {}, 0):
                exec(program.body_text(), scope())
            return {""} if faults else set()  # A later iteration's fault may be the one reported.
        found = set()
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
            (block := _Block(threads)).body(program.body, list(range(len(threads))), {})
            found.update(block.faults.values())
    return found
