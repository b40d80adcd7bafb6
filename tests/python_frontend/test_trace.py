"""A kernel's trace changes with what it is compiled from, and with nothing else."""

import itertools
import json
import shutil

import pytest

from gpubuild._host.build import project as host
from gpubuild_python import _limits
from gpubuild_runtime._loading import describing
from gpubuild_runtime._loading.trace import Replay
from gpubuild_runtime._loading.watch import Watch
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


def trace_of(kernel):
    translation = translate(kernel)
    assert translation.kernels, translation.diagnostics
    return json.loads(json.dumps(translation.kernels[0].origin["trace"]))


def change(built, launched):
    """What a launch of one kernel finds to differ from the build of another."""
    replay = Replay(launched.definition, trace_of(built))
    return replay.change or replay.rounding


@pytest.fixture
def module(tmp_path):
    return lambda text: load(tmp_path / f"m{next(numbers)}.py", text)


@pytest.fixture
def edited(module):
    def edited(old, new, text=MODULE):
        assert old in text
        return change(module(text).kernel, module(text.replace(old, new)).kernel)

    return edited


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
        (
            "Real = gb.f32",
            "Real = gb.f64",
            "its annotations were pair: Pair(a: i32), x: Array[f32]",
        ),
        ("Sum = gb.f32", "Sum = gb.f16", "`Sum` was f32 and is now f16"),
        ("FAST = 1", "FAST = 2", "`Mode`"),
        ("a: gb.i32", "a: gb.i16", "Pair(a: i16)"),
        ("self.a * 2", "self.a * 3", "the source of `Pair.twice` changed"),
        ("Settings()", "Settings(2.0)", "`SETTINGS.gain` was 1.5 and is now 2.0"),
        ("x = y =", "sum = max; x = y =", "`sum` was sum and is now max"),
        ("import dataclasses, enum, math,", "import dataclasses, enum, cmath as math,", "`math`"),
    ],
)
def test_a_change_is_named(edited, old, new, message):
    assert message in edited(old, new)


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
def test_other_edits_change_nothing(edited, old, new):
    assert not edited(old, new)


DECISIONS = """\
import dataclasses, enum, functools, typing
import numpy as np
import gpubuild as gb

class Shape: ...
class Round(Shape): ...
class Square(Shape): ...

@dataclasses.dataclass
class Config:
    radius: int
    def __bool__(self):
        return self.radius > 0

class Filter:
    def __init__(self, gain):
        self.__gain = gain
    def apply(self, v):
        return v * self.__gain
    def __call__(self, v):
        return v + 7
    @property
    def half(self):
        return self.__gain / 2

class Base(typing.NamedTuple):
    a: int = 4
    _GAIN = np.float32(2)
    def __neg__(self):
        return self.a * 3

class Derived(Base):
    pass

class Level(enum.Enum):
    LOW = 0
    HIGH = 1
    def doubled(self):
        return self.value * 2
    def __invert__(self):
        return self.value + OFFSET
    def __str__(self):
        return "quiet"

class Options(enum.Flag):
    A = 1
    B = 2

OFFSET = 5

def shifted(v, by=OFFSET):
    return v + by

def narrowed(v: "Narrow"):
    return v

FIRST, SECOND = Round(), Round()
CHOSEN = FIRST
KINDS = Round | Square
CONFIG, USUAL, FILTER = Config(1), Config(1), Filter(2.5)
WORD, TAPS, TABLE = b"abc", [1, 2], np.arange(4)
Narrow, BY_NAME = gb.u8, {"a": 1}
Made = dataclasses.make_dataclass("Made", [], namespace=dict(size=3))
BOUND = functools.partial(shifted, by=6)
LOWEST, BOTH = Level.LOW, Options.A | Options.B

@gb.kernel
def kernel(x: gb.Array[gb.f32], level: Level):
    USE
"""


# What the kernel does; an edit; the like change to the running program; what the message names.
CHANGES = """
x[0] = CHOSEN is FIRST ; CHOSEN = FIRST ; CHOSEN = SECOND ; CHOSEN = SECOND ; `FIRST`
x[0] = isinstance(CHOSEN, Round) ; = FIRST ; = Square() ; CHOSEN = Square() ; `type(CHOSEN)`
x[0] = isinstance(FIRST, Shape) ; Round(Shape) ; Round ; Shape = Square ; issubclass(Round, Shape)
x[0] = isinstance(FIRST, KINDS) ; = Round | ; = Config | ; KINDS = int ; `KINDS`
match CHOSEN:\\n        case Square(): pass ; = FIRST ; = Square() ; CHOSEN = Square() ; CHOSEN
x[0] = CONFIG == USUAL ; = Config(1) ; = Config(2) ; CONFIG.radius = 2 ; `CONFIG == USUAL`
x[0] = 1 if CONFIG else 2 ; radius > 0 ; radius > 1 ; CONFIG.radius = 0 ; `bool(CONFIG)`
x[0] = FILTER.apply(2) ; (2.5) ; (3.5) ; FILTER = Filter(1) ; ._Filter__gain
x[0] = FILTER.half ; gain / 2 ; gain / 4 ; FILTER._Filter__gain = 1 ; `FILTER.half`
x[0] = FILTER(2) ; v + 7 ; v + 8 ; Filter.__call__ = Filter.apply ; Filter.__call__
x[0] = getattr(CONFIG, 'radius') ; = Config(1) ; = Config(2) ; CONFIG.radius = 2 ; CONFIG.radius
x[0] = narrowed(gb.i32(300)) ; gb.u8 ; gb.i16 ; Narrow = gb.i16 ; annotations of `narrowed`
t: 'Narrow' = 3 ; gb.u8 ; gb.i16 ; Narrow = gb.i16 ; Narrow
x[0] = shifted(1) ; SET = 5 ; SET = 6 ; shifted.__defaults__ = 6, ; defaults of `shifted`
x[0] = shifted(1) ; v + by ; v - by ; shifted.__code__ = narrowed.__code__ ; source of `shifted`
x[0] = BOUND(1) ; by=6 ; by=7 ; BOUND.keywords['by'] = 7 ; `BOUND`
x[0] = WORD[1] ; abc ; abd ; WORD = b'abd' ; `WORD`
x[0] = TAPS[1] ; [1, 2] ; [1, 3] ; TAPS[1] = 3 ; `TAPS`
x[0] = TABLE[int(x[1])] ; arange(4) ; arange(1, 5) ; TABLE[3] += 1 ; the table `TABLE`
x[0] = -Derived(1) ; * 3 ; * 4 ; Derived.__neg__ = lambda _: 1 ; Derived.__neg__
x[0] = Base().a ; int = 4 ; int = 5 ; Base = Derived ; `Base`
x[0] = Base(1)._GAIN ; float32(2) ; float32(3) ; Base._GAIN = 3 ; Base._GAIN
x[0] = level.doubled() ; * 2 ; * 4 ; Level.doubled = lambda _: 1 ; Level.doubled
x[0] = ~level ; SET = 5 ; SET = 6 ; OFFSET = 6 ; `OFFSET`
x[0] = ~LOWEST ; SET = 5 ; SET = 6 ; OFFSET = 6 ; Level.__invert__(Level.LOW)
x[0] = Options.B in BOTH ; A | Options.B ; A ; BOTH = Options.A ; `BOTH`
print(LOWEST) ; quiet ; soft ; LOWEST = 3 ; format(Level.LOW
x[0] = Made.size ; size=3 ; size=4 ; Made.size = 4 ; `Made.size`
x[0] = BY_NAME["a"] ; "a": 1 ; "a": 2 ; BY_NAME["a"] = 2 ; `BY_NAME`
x[0] = len(x) ; WORD, ; len = lambda _: 1\\nWORD, ; len = abs ; `len`
"""


@pytest.mark.parametrize("row", CHANGES.strip().splitlines())
def test_all_that_a_kernel_depends_on_is_replayed_and_watched(module, edited, row):
    use, old, new, rebinding, named = row.replace("\\n", "\n").split(" ; ")
    text = DECISIONS.replace("USE", use)
    built, launched = module(text), module(text)
    steps = trace_of(built.kernel)
    replay = Replay(launched.kernel.definition, steps)
    watch = Watch(launched.kernel.definition, steps, replay)
    assert (replay.change, replay.rounding, watch.holds()) == ("", "", True)
    assert named in edited(old, new, text)

    exec(rebinding, vars(launched))
    assert not watch.holds() and not watch.renew()


def test_binding_an_equal_value_changes_nothing(module):
    loaded = module(DECISIONS.replace("USE", "x[0] = FILTER.apply(TAPS[1]) + TABLE[int(x[1])]"))
    steps = trace_of(loaded.kernel)
    watch = Watch(loaded.kernel.definition, steps, Replay(loaded.kernel.definition, steps))
    exec("FILTER, TAPS, TABLE = Filter(2.5), [1, 2], np.arange(8)[::2] // 2", vars(loaded))
    assert [watch.holds(), watch.renew(), watch.holds()] == [False, True, True]
    loaded.TABLE[0] = 9
    assert not watch.holds()


ROUNDED = """\
import math, typing
import numpy as np
import gpubuild as gb

class Physics(typing.NamedTuple):
    c: float
    h: float

def nudged(values):
    return np.nextafter(values, np.inf)

VALUE = FIRST

@gb.kernel
def kernel(x: gb.Array[gb.f64]):
    x[0] = USE
"""
WAVE = "np.sin(np.arange(100_000, dtype='f4'))"


@pytest.mark.parametrize(
    ("first", "second", "is_rounding"),
    [
        ("math.log10(0.6)", "float(nudged(math.log10(0.6)))", True),
        ("float(np.exp(np.float32(1)))", "float(nudged(np.exp(np.float32(1))))", True),
        ("tuple(np.exp(np.arange(9.0)))", "tuple(nudged(np.exp(np.arange(9.0))))", True),
        ("(1.0, 6e-17, math.inf)", "(1.0, 0.0, math.inf)", True),
        (WAVE, f"nudged({WAVE})", True),
        (WAVE, f"{WAVE} + np.float32(1e-3) * (np.arange(100_000) == 777)", False),
        (WAVE, f"{WAVE}[[1, 0, *range(2, 100_000)]]", False),
        ("0.1", "0.1000001", False),
        ("1e-30", "2e-30", False),
        ("1e6", "1e6 + 1", False),
        ("(1e9, 0.5)", "(1e9, 0.25)", False),
        ("(1.5, math.inf)", "(1.5, -math.inf)", False),
        ("(1.5, 3)", "(1.5, 4)", False),
        ("Physics(3e8, 6.6e-34)", "Physics(3e8, 1.1e-34)", False),
        ("np.float32([1e6, 3])", "np.float32([1e6 + 1, 3])", False),
        ("np.float32([0.5, np.nan])", "np.float32([0.5, 0])", False),
    ],
)
def test_only_rounding_is_told_apart_from_a_change(module, first, second, is_rounding):
    is_scalar = isinstance(eval(first, vars(module(ROUNDED.replace("FIRST", "0")))), float)
    text = ROUNDED.replace("USE", "VALUE" if is_scalar else "VALUE[0]")
    built, launched = (module(text.replace("FIRST", each)).kernel for each in (first, second))
    replay = Replay(launched.definition, trace_of(built))
    assert (bool(replay.rounding), bool(replay.change)) == (is_rounding, not is_rounding)


def test_whatever_the_frontend_takes_is_described_in_full():
    assert _limits.MAX_ITEMS < describing.MAX_ITEMS
    assert _limits.LARGEST_TABLE <= describing.LARGEST_TABLE


def test_a_trace_does_not_depend_on_the_folder(tmp_path):
    text = ROUNDED.replace("USE", "VALUE[0]")
    text = text.replace("FIRST", "np.loadtxt(__file__.replace('.py', '.txt'))")
    traces = []
    for folder in (tmp_path / "here", tmp_path / "there"):
        folder.mkdir()
        (folder / "m.txt").write_text("0.5 1.5")
        traces.append(trace_of(load(folder / "m.py", text).kernel))
    assert traces[0] == traces[1]


SHORT = "import gpubuild as gb\n@gb.kernel\ndef kernel(x: gb.Array[int]):\n    x[0] = 3\n"


def test_old_code_is_never_described_by_new_source(tmp_path):
    old = load(tmp_path / "edited.py", SHORT).kernel
    new = load(tmp_path / "edited.py", SHORT.replace("3", "5")).kernel
    assert change(new, old) == "its file changed after it was imported"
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
    assert not change(new, old)
    assert simplified(old).body[0].location.line == 6


def test_without_source_files_only_values_are_compared(tmp_path):
    text = "N = 3\n" + SHORT.replace("= 3", "= N")
    built = load(tmp_path / "frozen.py", text).kernel
    for value, file, wanted in (
        ("3", "gone/frozen.py", ""),
        ("4", "gone/frozen.py", "`N` was 3 and is now 4"),
        ("3", "<stdin>", "its source changed"),
    ):
        names = {"__name__": "frozen"}
        exec(compile(text.replace("3", value), file, "exec"), names)
        assert change(built, names["kernel"]) == wanted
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


def test_a_wheel_takes_no_value_from_the_cache_and_forgives_rounding(tmp_path):
    """Only native code opens the table's file, so the build cannot see it."""
    project = Project(tmp_path)
    source = """
        import ctypes, math, os
        import numpy as np
        import gpubuild as gb

        libc = ctypes.CDLL(None)
        libc.read(libc.open(b"table.bin", 0), data := ctypes.create_string_buffer(4), 4)
        TABLE = np.frombuffer(data.raw, np.uint8)
        GAIN = math.nextafter(0.3, 1) if "ELSEWHERE" in os.environ else 0.3

        @gb.kernel
        def kernel(x: gb.Array[gb.f64]):
            x[0] = TABLE[1] * GAIN
    """
    project.write("kernels.py", source)
    for value in (10, 20):
        (tmp_path / "table.bin").write_bytes(bytes([value] * 4))
        assert host.build(tmp_path, tmp_path / "wheel").ok
    shutil.move(tmp_path / "wheel/pkg/_gpubuild", tmp_path / "pkg")
    script = """
import pkg.kernels as k
k.kernel[1, 1](x := k.np.zeros(1))
print(x)
k.GAIN = k.math.nextafter(k.GAIN, 1)
k.kernel[1, 1](x)
"""
    finished = project.python("-c", script, ELSEWHERE="1")
    assert finished.stdout == "[6.]\n", finished.stderr
    assert "is stale: `GAIN` was 0.30000000000000004" in finished.stderr
