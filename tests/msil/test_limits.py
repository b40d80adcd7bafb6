"""What would take a build for ever, or all of its memory, is refused with the limit's name."""

import functools

import pytest

from gpubuild import ir
from gpubuild._host.build.entries import Translated
from gpubuild._host.diagnostics import Failure
from gpubuild._host.lowering.lowering import deep_recursion
from gpubuild.plugin import SourceError
from gpubuild_msil._machine import machine, statics
from msil import dotnet


def chain(first, template, count=30):
    """A definition of `F0`, and then each `NEXT` in terms of the `LAST`."""
    steps = (template.replace("NEXT", f"F{k + 1}").replace("LAST", f"F{k}") for k in range(count))
    return "\n".join([first, *steps])


def each(template, count, separator=""):
    return separator.join(template.replace("#", str(k)) for k in range(count))


TABLE = "static readonly float[] T"
CLASSES = {
    "Values": (
        "x[0] = F30(x[1]);",
        chain("static float F0(float v) => v * v;", "static float NEXT(float v) => LAST(LAST(v));"),
    ),
    "References": (
        "float v = x[0]; F30(ref v, n); x[0] = v;",
        chain(
            "static void F0(ref float v, int n) => v *= v;",
            "static void NEXT(ref float v, int n)"
            "{ LAST(ref v, n); for (int k = 0; k < n; k++) LAST(ref v, k); }",
        ),
    ),
    "Many": (
        "F9(x);",
        chain(
            "static void F0(float[] x) => x[0]++;",
            "static void NEXT(float[] x) { LAST(x); LAST(x); }",
            9,
        ),
    ),
    "Deep": ("F70();", chain("static void F0() { }", "static void NEXT() => LAST();", 70)),
    "Forever": ("x[0] = V;", "static readonly int V; static Forever() { while (true) V++; }"),
    "Odd": ("x[0] = V;", "static readonly int V; static Odd() { while (V != 1) V += 2; }"),
    "Table": ("x[0] = T[n];", f"{TABLE} = new float[1 << 28];"),
    "Tables": (
        "x[0] = T[n];",
        f"{TABLE}; static Tables() {{ for (int k = 0; k < 999; k++) T = new float[1 << 16]; }}",
    ),
    "Loop": (
        "x[0] = T[n];",
        f"{TABLE} = [0]; static Loop() {{ GpuBuild.Gpu.ForAll(1 << 30, 9, (i, j) => T[0] = i); }}",
    ),
    "Structs": (
        "x[0] = new F30[1].Length;",
        chain("public struct F0 { public int A; }", "public struct NEXT { public LAST A, B; }"),
    ),
    "Value": (
        "F17 v = default; Keep(ref v);",
        chain("struct F0 { public int A; }", "struct NEXT { public LAST A, B; }", 17)
        + "static void Keep(ref F17 v) { }",
    ),
    "Members": (
        "x[0] = new F101[1].Length;",
        chain("public struct F0 { public int A; }", "public struct NEXT { public LAST A; }", 101),
    ),
    "Inline": (
        "Row row = default; x[0] = row[n];",
        "[System.Runtime.CompilerServices.InlineArray(5000)] struct Row { int item; }",
    ),
    "Variants": ("", "public static void Run<A, B, C, D, E>(A a, B b, C c, D d, E e) { }"),
    "Generics": ("F(n);", "static void F<T>(T v) => F((v, v));"),
    "Nested": (each("if (x[#] > 0) {", 300) + "} x[n]++;" * 300, ""),
    "Guards": (each("if (x[#] > 0) {", 400) + "x[n]++;" + "}" * 400, ""),
    "Terms": (f"x[0] = {each('x[#]', 1500, ' + ')};", ""),
}


@pytest.fixture(scope="module")
def translate(tmp_path_factory):
    source = tmp_path_factory.mktemp("limits") / "Limits.cs"
    source.write_text(
        "\n".join(
            f"public static class {name} {{ {members}\n"
            f"public static void Run(float[] x, int n) {{ {body} }} }}"
            for name, (body, members) in CLASSES.items()
        )
    )
    dll = dotnet.assembly("Limits", [source], "Release", [dotnet.declarations()])
    with deep_recursion():
        yield functools.cache(lambda name: dotnet.translate(dll, kernels=(f"{name}.Run",)))


@pytest.mark.parametrize("name", ["Values", "References"])
def test_methods_that_double_are_refused_without_being_inlined(translate, monkeypatch, name):
    monkeypatch.setattr(machine, "MAX_STEPS", 10**9)  # No test could wait for so many.
    (error,) = translate(name).diagnostics
    assert "instructions once its calls are inlined" in error.message


def test_many_calls_below_the_limit_are_all_made(translate):
    (kernel,) = translate("Many").kernels
    assert sum(isinstance(s, ir.Store) for s in ir.walk(kernel.body)) == 512


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Deep", "calls are nested more than 64 deep"),
        ("Forever", "this loop never ends"),
        ("Odd", "it has not ended after 9,000 instructions"),
        ("Loop", "it has not ended after 9,000 instructions"),
        ("Table", "a table must have from 0 to 64 MiB"),
        ("Tables", "its arrays have more than 2 MiB in all"),
        ("Structs", "holds more than 1,048,576 numbers"),
        ("Value", "holds more than 65,536 numbers"),
        ("Members", "nests more than 100 deep"),
        ("Inline", "holds more than 4,096 numbers"),
        ("Variants", "has 1,024 overloads, and at most 256 are built"),
        ("Generics", "name more than 1,000 types"),
    ],
)
def test_a_limit_is_named(translate, monkeypatch, name, message):
    monkeypatch.setattr(statics, "MAX_STATIC_STEPS", 9000)
    monkeypatch.setattr(statics, "MAX_STATIC_BYTES", 2 << 20)
    (error,) = translate(name).diagnostics
    assert message in error.message


def test_only_true_nesting_is_refused(translate):
    for name in ("Guards", "Terms"):
        assert Translated.of(*translate(name).kernels, "msil").encoded
    with pytest.raises(Failure, match="nested more than 256 deep"):
        Translated.of(*translate("Nested").kernels, "msil")


def test_huge_files_are_not_read(tmp_path):
    for name in ("Huge.dll", "Huge.cs"):
        with (tmp_path / name).open("w") as file:
            file.truncate(1 << 30)
    (error,) = dotnet.translate(tmp_path / "Huge.dll").diagnostics
    assert error.message == "Huge.dll cannot be read: it has 1,024 MiB, and at most 512 are read"
    with pytest.raises(SourceError, match="1,024 MiB, and a C# file can have at most 64 MiB"):
        dotnet.translate(tmp_path / "Huge.cs")
