"""A kernel's description changes with what it is compiled from, and with nothing else."""

import itertools
import json

import numpy as np
import pytest

from gpubuild_runtime._loading.fingerprint import describe, difference
from python_frontend.translating import Project, load, simplified, translate

MODULE = '''\
import dataclasses, enum, math, typing
import numpy as np
import gpubuild as gb

RADIUS = 3
ZERO = 0.0
SIZE = 8
TABLE = np.sin(np.arange(SIZE))
TABLE[0] = 1
Real = gb.f32
Sum = gb.f32
x = y = k = 1

class Mode(enum.IntEnum):
    FAST = 1

class Pair(typing.NamedTuple):
    a: gb.i32
    def twice(self):
        return self.a * 2

@dataclasses.dataclass
class Settings:
    gain: float = 1.5
    unused: int = 0

SETTINGS = Settings()

def unrelated():
    return 1

def weigh(value, settings, bias=0.25):
    return value * settings.gain * RADIUS + bias

@gb.kernel
def kernel(x: gb.Array[Real], pair: Pair):
    """Not unrelated()."""
    total: Sum = ZERO + math.pi
    double = lambda y: y * 2
    x[0] = weigh(double(total), SETTINGS) + TABLE[pair.twice()] + Mode.FAST + sum(k for k in (1, 2))
'''

numbers = itertools.count()


@pytest.fixture
def described(tmp_path):
    def described(old="", new=""):
        assert old in MODULE
        module = load(tmp_path / f"m{next(numbers)}.py", MODULE.replace(old, new))
        return json.loads(json.dumps(describe(module.kernel.function)))

    return described


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("x[0] =", "x[1] =", "its source changed"),
        ("+ bias", "- bias", "the source of `weigh` changed"),
        ("RADIUS = 3", "RADIUS = 5", "`RADIUS`, which `weigh` uses, was 3 and is now 5"),
        ("RADIUS = 3", "RADIUS = 3.0", "was 3 and is now 3.0"),
        ("RADIUS = 3", "RADIUS = np.int32(3)", "was 3 and is now int32(3)"),
        ("RADIUS = 3", "", "`RADIUS`, which `weigh` uses, is no longer defined"),
        ("ZERO = 0.0", "ZERO = -0.0", "`ZERO` was 0.0 and is now -0.0"),
        ("np.sin", "np.cos", "the table `TABLE` changed"),
        ("TABLE[0] = 1", "TABLE[0] = 2", "the table `TABLE` changed"),
        ("SIZE = 8", "SIZE = 9", "the table `TABLE` changed"),
        ("Real = gb.f32", "Real = gb.f64", "the type of x"),
        ("Sum = gb.f32", "Sum = gb.f16", "`Sum` was float32 and is now float16"),
        ("FAST = 1", "FAST = 2", "`Mode`"),
        ("a: gb.i32", "a: gb.i16", "pair.a"),
        ("self.a * 2", "self.a * 3", "pair.twice"),
        ("Settings()", "Settings(2.0)", "`SETTINGS.gain` was 1.5 and is now 2.0"),
        ("x = y =", "sum = max; x = y =", "`sum` is now defined"),
    ],
)
def test_a_change_is_named(described, old, new, message):
    assert message in difference(described(), described(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("return 1", "return 2"),
        ("\n", "\r\n"),
        ("\ndef ", "\n\n# Moved down.\ndef "),
        ("x = y = k = 1", "x = y = k = 2"),
        ("unused: int = 0", "unused: int = 1"),
    ],
)
def test_other_edits_change_nothing(described, old, new):
    assert described() == described(old, new)


def test_a_table_may_round_differently_on_another_machine(described, monkeypatch):
    here, sine = described(), np.sin
    with monkeypatch.context() as patch:
        patch.setattr(np, "sin", lambda x: sine(x) * (1 + 1e-15))
        there = described()
    assert here != there
    assert difference(here, there) is None


SHORT = "import gpubuild as gb\n@gb.kernel\ndef kernel(x: gb.Array[int]):\n    x[0] = 3\n"


def test_old_code_is_never_described_by_new_source(tmp_path):
    old = load(tmp_path / "edited.py", SHORT).kernel
    new = load(tmp_path / "edited.py", SHORT.replace("3", "5")).kernel
    changed = difference(describe(new.function), describe(old.function))
    assert changed == "its file changed after it was imported"
    assert [simplified(kernel).body[0].value.value for kernel in (old, new)] == [3, 5]


ANNOTATED = SHORT.replace("x[0] = 3", "y: gb.u8 = gb.i32(259)\n    x[0] = y")


def test_a_kernel_keeps_the_source_that_it_was_imported_from(tmp_path):
    kernel = load(tmp_path / "kept.py", ANNOTATED).kernel
    (tmp_path / "kept.py").write_text(ANNOTATED.replace("gb.u8", "gb.i16"))
    assert simplified(kernel).body[0].value.value == 3


def test_annotations_that_can_no_longer_be_read_are_an_error(tmp_path):
    old = load(tmp_path / "lost.py", ANNOTATED).kernel
    load(tmp_path / "lost.py", SHORT)
    (error,) = translate(old).diagnostics
    assert "the source of this function cannot be read" in error.message


def test_the_source_of_a_command_line_is_found(tmp_path):
    script = ANNOTATED + "import numpy\nx = numpy.zeros(1, 'i4')\nkernel[1, 1](x)\nprint(x)"
    assert Project(tmp_path).python("-c", script, "more").stdout == "[3]\n"


def test_a_function_that_has_only_moved_since_its_import_is_found(tmp_path):
    old = load(tmp_path / "moved.py", SHORT).kernel
    new = load(tmp_path / "moved.py", "import math\n\n" + SHORT).kernel
    assert describe(old.function) == describe(new.function)
    assert simplified(old).body[0].location.line == 6


def test_without_source_files_only_values_are_compared(tmp_path):
    text = "N = 3\n" + SHORT.replace("= 3", "= N")
    built = describe(load(tmp_path / "frozen.py", text).kernel.function)
    for value, wanted in (("3", None), ("4", "`N` was 3 and is now 4")):
        names = {"__name__": "frozen"}
        exec(text.replace("3", value), names)
        assert difference(built, describe(names["kernel"].function)) == wanted
        assert simplified(names["kernel"]).body[0].value.value == int(value)


FROM_A_LIST = """
    import numpy as np
    import gpubuild as gb

    WEIGHTS = [1, {}]
    TABLE = np.array(WEIGHTS)

    @gb.kernel
    def kernel(x: gb.Array[int]):
        x[0] = TABLE[1]
"""


def test_a_checkout_never_runs_with_a_table_s_old_contents(tmp_path):
    project = Project(tmp_path)
    project.write("listed.py", FROM_A_LIST.format(2))
    assert project.build().returncode == 0
    project.write("listed.py", FROM_A_LIST.format(30))
    script = "from pkg.listed import *\nx = np.zeros(1, 'i4')\nkernel[1, 1](x)\nprint(x)"
    assert project.python("-c", script).stdout == "[30]\n"
    forbidden = "import os; os.environ['GPUBUILD_JIT'] = '0'\n"
    assert "the table `TABLE` changed" in project.python("-c", forbidden + script).stderr


FULLER = """\
import enum, typing
import numpy as np
import gpubuild as gb

WORD = b"abc"

class Base(typing.NamedTuple):
    a: int
    _GAIN = np.float32(2)
    def __neg__(self):
        return self.a * 3

class Derived(Base):
    pass

class Level(enum.Enum):
    LOW = 0
    def doubled(self):
        return self.value * 2
    def __invert__(self):
        return self.value + 5

LOWEST = Level.LOW

@gb.kernel
def kernel(x: gb.Array[gb.f32], level: Level):
    x[0] = USE
"""


@pytest.mark.parametrize(
    ("use", "old", "new"),
    [
        ("WORD[1]", "abc", "abd"),
        ("-Derived(1)", "* 3", "* 4"),
        ("Base(1)._GAIN", "float32(2)", "float32(3)"),
        ("level.doubled()", "* 2", "* 4"),
        ("~level", "+ 5", "+ 6"),
        ("~LOWEST", "+ 5", "+ 6"),
    ],
)
def test_what_needs_the_fuller_description_gets_it(tmp_path, use, old, new):
    text = FULLER.replace("USE", use)
    first, same, changed = (
        translate(load(tmp_path / f"m{k}.py", each).kernel).kernels[0].origin["code"]
        for k, each in enumerate((text, text, text.replace(old, new)))
    )
    assert difference(first, same) is None
    assert difference(first, changed)
