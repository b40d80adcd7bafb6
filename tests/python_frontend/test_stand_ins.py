"""A stand-in for a missing library never decides a branch, a key or a value."""

import json

from python_frontend.translating import Project

HEAD = """
import functools
import gpubuild as gb
import numpy as np
import gone

def make(value):
    @gb.kernel
    def fill(x: gb.Array[int]):
        x[0] = value
    return fill
"""
VALUES = {
    "is_none": "{0} = 64 if gone.version.hip is not None else 32",
    "truth": "{0} = 64 if gone.cuda.is_available() else 32",
    "equal": "{0} = 64 if gone.get_default_dtype() == gone.float16 else 32",
    "order": "{0} = 64 if gone.__version__ >= '2' else 32",
    "member": "{0} = 64 if gone.backend in ('hip', 'rocm') else 32",
    "key": "{0} = {{'hip': 64}}.get(gone.backend, 32)",
    "text": "{0} = len(f'{{gone.backend}}') + len(str(gone.backend))",
    "instance": "{0} = 64 if isinstance(gone.limit, int) else 32",
    "of_class": "{0} = 64 if isinstance(3, gone.Number) else 32",
    "present": "{0} = 64 if hasattr(gone, 'xpu') else 32",
    "matched": "match gone.hip:\n    case None: {0} = 32\n    case _: {0} = 64",
    "untaken": "{0} = 32\nif gone.hip:\n    {0} = 64",
    "looped": "{0} = 0\nfor _ in gone.devices():\n    {0} += 1",
    "caught": "try:\n    {0} = int(gone.size)\nexcept Exception:\n    {0} = 32",
    "derived": "early = 64 if gone.hip else 32\n{0} = int(np.arange(early).sum())",
    "helper": "def pick(v):\n    return 32 if v is None else 64\n{0} = pick(gone.hip)",
    "appended": "taps = [1]\nif gone.hip:\n    taps.append(2)\n{0} = len(taps)",
    "stored": "table = np.ones(2, int)\nif gone.hip:\n    table[0] = 2\n{0} = int(table[0])",
    "attribute": "class C: w = 32\nif gone.hip:\n    C.w = 64\n{0} = C.w",
    "by_global": "{0} = 32\ndef widen():\n    global {0}\n    {0} = 64\nif gone.hip:\n    widen()",
}
MAKERS = {
    "keyed": "KERNELS = {gone.float16: make(2), gone.float32: make(4)}",
    "cached": "half, single = map(functools.cache(lambda _: make(2)), (gone.half, gone.single))",
    "optional": "if gone.cuda.is_available():\n    only = make(1)",
    "block": "@gb.kernel(block=64 if gone.hip else 32)\ndef sized(): ...",
}


def test_whatever_a_kernel_would_take_from_a_decision_is_an_error(tmp_path):
    project = Project(tmp_path)
    decisions = "".join(f"{text.format(name)}\n" for name, text in VALUES.items())
    reads = "".join(f"    x[0] = {name}\n" for name in VALUES)
    project.write("values.py", f"{HEAD}{decisions}@gb.kernel\ndef use(x: gb.Array[int]):\n{reads}")
    for name, text in MAKERS.items():
        project.write(f"{name}.py", f"{HEAD}{text}\n")
    found = json.loads(project.build("--json").stdout)["diagnostics"]
    found = [each for each in found if each["severity"] == "error"]
    assert all("`requires` in [build-system]" in each["remedy"] for each in found)
    missing = "`gone`, which the build cannot import"
    assert sorted((each["location"]["path"], each["message"]) for each in found) == sorted(
        [(f"pkg/{name}.py", f"a value is needed from {missing}") for name in MAKERS]
        + [("pkg/values.py", f"`{name}` needs the module {missing}") for name in VALUES]
    )


HARMLESS = """
import dataclasses, enum, typing
import numpy as np
import gpubuild as gb
import pkg.early
import gone

if not gone.cuda.is_available():
    raise RuntimeError("no GPU")
DEVICE = "cuda" if gone.version.hip is None else "hip"
BUFFER = np.zeros(gone.cuda.device_count())
NAMES = {gone.half: "half", gone.single: "single"}
MIXED = 100, gone.half
print(f"gone {gone.__version__} on {DEVICE}")

class Kind(enum.Enum):
    HALF = gone.half

@dataclasses.dataclass
class Config:
    device: str = "cuda" if gone.cuda.is_available() else "cpu"
    radius: int = 3

class Model:
    def __init__(self):
        self.device = DEVICE or "cpu"
        self.gain = 20

CONFIG, MODEL = Config(DEVICE, 4), Model()

def either(value: gone.Tensor, other: typing.Optional[gone.Tensor] = None, kind=gone.half):
    def same(item: gone.Tensor | None) -> tuple[gone.Tensor, int]:
        return item, 0
    result: gone.Tensor = same(value)[0]
    return result if other is None else other

def make():
    label = "cuda" if gone.cuda.is_available() else "cpu"
    @gb.kernel
    def fill(x: gb.Array[int]):
        x[0] = either(CONFIG.radius) + MODEL.gain + MIXED[0] + pkg.early.or_else(None, 5000)
    return fill

fill = make()
"""
GONE = """
from types import SimpleNamespace as _
cuda, version = _(is_available=lambda: True, device_count=lambda: 1), _(hip=None)
half, single, Tensor, __version__ = object(), object(), type("Tensor", (), {}), "1"
"""


def test_decisions_that_no_kernel_reads_do_no_harm(tmp_path):
    project = Project(tmp_path)
    project.write("early.py", "def or_else(a, b):\n    return b if a is None else a")
    project.write("kernels.py", HARMLESS)
    built = project.build()
    assert built.returncode == 0 and "warning" not in built.stderr, built.stderr
    (tmp_path / "gone.py").write_text(GONE)
    script = "from pkg.kernels import *\nfill[1, 1](x := np.zeros(1, 'i4'))\nprint(x)"
    finished = project.python("-c", script, GPUBUILD_JIT="0")
    assert finished.stdout == "gone 1 on cuda\n[5124]\n", finished.stderr
