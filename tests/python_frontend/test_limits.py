"""What would take a build for ever, or all of its memory, is refused with the limit's name."""

import numpy as np
import pytest

from gpubuild import ir
from gpubuild.plugin import Context, Unit
from gpubuild.testing import from_ir
from gpubuild.transforms import simplify
from gpubuild_python import PythonFrontend, _kernels
from gpubuild_python._values import emitter
from python_frontend.translating import Project, load, translate


def module(body, top=""):
    head = "import math, typing, numpy as np, gpubuild as gb\n"
    lines = "".join(f"    {line}\n" for line in body.split("\n"))
    return f"{head}{top}\n@gb.kernel\ndef k(x: gb.Array[gb.f32], n: int):\n{lines}"


def chain(first, template, count=30):
    """A definition of `f0`, and then each `NEXT` in terms of the `LAST`."""
    steps = (template.replace("NEXT", f"f{k + 1}").replace("LAST", f"f{k}") for k in range(count))
    return "\n".join([first, *steps]) + "\n"


def translated(tmp_path, text):
    return translate(load(tmp_path / "m.py", text).k, tmp_path)


DOUBLING = {
    "values": ("x[0] = f30(x[1])", chain("f0 = lambda v: v * v", "NEXT = lambda v: LAST(LAST(v))")),
    "branches": (
        "f30(x, n)",
        chain("def f0(x, i): x[i] += 1", "def NEXT(x, i):\n LAST(x, i)\n if x[i]: LAST(x, i + 1)"),
    ),
    "closures": (chain("def f0(): x[0] += 1", "def NEXT(): LAST(); LAST()") + "f30()", ""),
}


@pytest.mark.parametrize("name", DOUBLING)
def test_helpers_that_double_are_refused_at_the_limit(tmp_path, monkeypatch, name):
    monkeypatch.setattr(emitter, "MAX_STEPS", 5000)
    (error,) = translated(tmp_path, module(*DOUBLING[name])).diagnostics
    assert "instructions once its calls are inlined" in error.message


def test_many_calls_below_the_limit_are_all_made(tmp_path):
    top = chain("def f0(x): x[0] += 1", "def NEXT(x): LAST(x); LAST(x)", 9)
    (kernel,) = translated(tmp_path, module("f9(x)", top)).kernels
    assert sum(isinstance(s, ir.Store) for s in ir.walk(kernel.body)) == 512


def test_unrolling_has_the_same_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(emitter, "MAX_STEPS", 2000)
    body = "for a in T:\n for b in T:\n  x[a] += b"
    (error,) = translated(tmp_path, module(body, "T = tuple(range(64))")).diagnostics
    assert "its tuples unrolled" in error.message


RECORDS = chain(
    "class f0(typing.NamedTuple): a: int", "class NEXT(typing.NamedTuple): a: LAST; b: LAST"
)
VARIABLES = "".join(f"T{k} = typing.TypeVar('T{k}', gb.f32, int)\n" for k in range(40))
PARAMETERS = ", ".join(f"a{k}: T{k}" for k in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (module("x[0] = T[n]", "T = np.zeros(1 << 28, 'f4')"), "1,024 MiB, and a table"),
        (module("t = T", "T = 1\nfor _ in range(40): T = T, T"), "more than 262,144 items"),
        (module("t = T", "T = []\nT += [T] * 99"), "more than 262,144 items"),
        (module("t = (n,) * 10**10"), "more than 262,144 items"),
        (module("t = (0,) * 99_000\nu = t, t, t"), "more than 262,144 items"),
        (module("t = tuple(range(5000))"), "5,000 items, and at most 1,024"),
        (module("t = 3\n" + "t *= t\n" * 40), "more than 131,072 bits"),
        (module("t = 3\nx[0] = t**10**9"), "more than 131,072 bits"),
        (module("x[0] = math.factorial(10**8)"), "more than 131,072 bits"),
        (module("x[0] = round(x[1], 10**9)"), "more than 131,072 bits"),
        (module("t = f'{n}'\n" + "t = f'{t}{t}'\n" * 40), "longer than 65,536 characters"),
        (module("print(f'{n:9000000000}')"), "longer than 65,536 characters"),
        (module("gb.local(f30, 1)", RECORDS), "more than 65,536 fields"),
        (module("gb.local(gb.f32, 1 << 20)"), "a thread has at most 524288"),
        (module("f60()", chain("f0 = int", "NEXT = lambda: LAST()", 60)), "more than 48 deep"),
        (module("pass", VARIABLES).replace("n: int", PARAMETERS), "and at most 256 are built"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_limit_is_named(tmp_path, text, message):
    (error,) = translated(tmp_path, text).diagnostics
    assert message in error.message


def test_types_that_take_too_long_to_settle(tmp_path, monkeypatch):
    body = chain("f0 = x[0]", "NEXT = 0.0\nfor _ in range(n): NEXT += LAST", 5) + "x[0] = f5"
    assert translated(tmp_path, module(body)).kernels
    monkeypatch.setattr(_kernels, "MAX_ATTEMPTS", 3)
    (error,) = translated(tmp_path, module(body)).diagnostics
    assert "still change after 3 passes" in error.message


def test_a_huge_file_is_refused_only_if_it_holds_kernels(tmp_path):
    context, frontend = Context(tmp_path, {}, tmp_path, (tmp_path,)), PythonFrontend()
    for name, text in (("data.py", "import math\n"), ("huge.py", module("pass"))):
        with (tmp_path / name).open("w") as file:
            file.write(text)
            file.truncate(1 << 30)
    assert not frontend.claims(tmp_path / "data.py", context)
    assert frontend.claims(tmp_path / "huge.py", context)
    (error,) = frontend.translate(Unit((tmp_path / "huge.py",)), context).diagnostics
    assert "has 1,024 MiB, and one that holds kernels can have at most 16 MiB" in error.message


def nest(depth, inner):
    """`if`s around a statement, each with another statement after it."""
    opening = [f"{' ' * k}if x[{k}]:" for k in range(depth)]
    closing = [f"{' ' * k}x[{k}] = 0" for k in reversed(range(depth))]
    return "\n".join([*opening, " " * depth + inner, *closing])


def test_deep_nesting_is_refused_in_a_build(tmp_path):
    project = Project(tmp_path)
    helper = "def NEXT(x):\n " + nest(30, "LAST(x)").replace("\n", "\n ")
    project.write("calls.py", module("f10(x)", chain("def f0(x): pass", helper, 10)))
    project.write("ifs.py", module(nest(1000, "pass")))
    project.write("terms.py", module("x[0] = " + " + ".join(["n"] * 200_000)))
    finished = project.build()
    calls, ifs, terms = (line for line in finished.stderr.split("\n") if " error: " in line)
    assert calls.endswith("branches and loops are nested more than 256 deep here")
    assert ifs.endswith("too many levels of indentation")
    assert terms.endswith("too long for Python itself to compile")


@pytest.mark.parametrize(
    "step", ["elif n == #: x[0] = #", "if n == #:\n x[0] = #\n return"], ids=["elif", "guard"]
)
def test_a_long_run_of_conditions_does_not_nest(device, tmp_path, step):
    def depth(body):
        return max((1 + depth(inner) for s in body for inner in ir.bodies(s)), default=0)

    body = "if n < 0: pass\n" + "\n".join(step.replace("#", str(k)) for k in range(70))
    (variant,) = translated(tmp_path, module(body)).kernels
    assert depth(simplify(variant).body) < 40
    kernel, x = from_ir(variant), np.full(72, -1, np.float32)
    for n in range(72):
        kernel[1, 1](x[n:], n)
    assert x.tolist() == [*range(70), -1, -1]
