"""Functions as values: `key=`, objects that can be called, and lists that are captured."""

import dataclasses
from typing import NamedTuple

import numpy as np

import gpubuild as gb
from python_frontend.oracle import compare, pairs
from python_frontend.translating import Project

WEIGHTS = [3, -1, 4]
ROWS = [[1, 2], [3, 4]]


@dataclasses.dataclass
class Scale:
    factor: int

    def __call__(self, value, bias=0):
        return value * self.factor + bias


class Then:
    def __init__(self, first, second):
        self.first, self.second = first, second

    def __call__(self, value):
        return self.second(self.first(value))


class Line(NamedTuple):
    slope: int
    height: int

    def __call__(self, x):
        return self.slope * x + self.height


TRIPLE = Scale(3)
CHAIN = Then(TRIPLE, Then(abs, Scale(-2)))
STEPS = [abs, TRIPLE]


def keys_in_order(a, b):
    seen = 0

    def key(value):
        nonlocal seen
        seen = seen * 10 + value % 7
        return -value

    return max((a, b, 3), key=key), min(range(1, 4), key=key), seen


FUNCTIONS = [
    lambda a, b: (max(a, b, key=abs), min(a, b, 2, key=abs), max(a, b, key=None)),
    lambda a, b: max(range(-3, 4), key=lambda k: (k * a + b) % 5),
    lambda a, b: min(range(a), key=lambda k: (k - b) ** 2, default=-1),
    lambda a, b: (max(range(a, b), default=99), min((), default=a)),
    lambda a, b: min(((a, 1), (b, 2), (0, 3)), key=lambda pair: abs(pair[0])),
    lambda a, b: max(((a, b), (b, 2), (1, 1)), key=lambda pair: sum(pair)),
    lambda a, b: max(enumerate((a, b, a)), key=lambda pair: pair[1]),
    lambda a, b: min((k * b for k in range(a) if k != 1), key=abs, default=50),
    lambda a, b: max((k - a for k in (1, 2, b)), key=lambda v: (v % 2, -v)),
    keys_in_order,
    lambda a, b: (TRIPLE(a), TRIPLE(a, bias=b), CHAIN(b), Line(a, 2)(b), min(a, b, key=CHAIN)),
    lambda a, b: (WEIGHTS[a % 3], len(WEIGHTS), sum(w * b for w in WEIGHTS), a in WEIGHTS),
    lambda a, b: (ROWS[a % 2][b % 2], STEPS[1](STEPS[0](a)), *WEIGHTS[1:]),
]


def test_against_cpython(device):
    values = [-4, -1, 0, 1, 3, 4]
    compare(FUNCTIONS, *pairs(values, values, np.int32))


def test_the_position_of_the_least_element(device):
    @gb.kernel
    def nearest(x: gb.Array[gb.f32], wanted: gb.f32, out: gb.Array[gb.f32]):
        out[0] = min(range(len(x)), key=lambda i: abs(x[i] - wanted))
        out[1] = max(x, key=abs)

    out = np.zeros(2, np.float32)
    nearest[1, 1](np.array([1, -9, 5, np.nan, 5, 9], np.float32), 4.0, out)
    assert out.tolist() == [2, -9]


MODULE = """
import gpubuild as gb

class Scale:
    factor = 2
    def __call__(self, v):
        return v * self.factor + 1

WEIGHTS, SCALE = [10, [20]], Scale()

@gb.kernel
def fill(x: gb.Array[int]):
    x[0] = SCALE(WEIGHTS[1][0])
"""


def test_a_launch_notices_a_change_inside_a_list_or_an_object(tmp_path):
    project = Project(tmp_path)
    project.write("module.py", MODULE)
    assert project.build().returncode == 0
    script = """
import importlib, pathlib, numpy as np, gpubuild as gb, pkg.module as m
path = pathlib.Path(m.__file__)
text, x = path.read_text(), np.zeros(1, np.int32)
for old, new in ("", ""), ("[20]", "[210]"), ("= 2", "= 3000"), ("+ 1", "+ 10000"):
    path.write_text(text.replace(old, new))
    try:
        importlib.reload(m).fill[1, 1](x)
        print(x[0])
    except gb.ArtifactError as error:
        print(error)
"""
    finished = project.python("-B", "-c", script, GPUBUILD_JIT="0")
    same, item, attribute, method = finished.stdout.splitlines()
    assert same == "41"
    assert "`WEIGHTS` was [10, [20]] and is now [10, [210]]" in item
    assert "`SCALE.factor` was 2 and is now 3000" in attribute
    assert "the source of `Scale.__call__` changed" in method
