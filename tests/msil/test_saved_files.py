"""However an editor saves C#, it gives the same kernels, and the same places in errors."""

import pytest

from gpubuild import ir
from gpubuild._host.diagnostics import render
from msil import dotnet

SOURCE = """using GpuBuild;

public static class Größe_NAME
{
    // A comment.

    /// <summary>Füllt 核.</summary>
    [Kernel]
    public static void Füllen(int[] länge)
    {
        länge[0] += 3;
    }

    [Kernel]
    public static void Faulty(int[] x)
    {
        /* 核😀 */ x[0] = int.Parse("é");
    }

    static void Warned() { /* 核😀 */ int ünused; }
}
"""
FORMS = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "utf16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf16be": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "feeds": lambda text: text.replace("\n\n", "\n\f\n").replace("A comment", "A\v\x1c").encode(),
    "separators": lambda text: text.replace("\n\n", "\u2028\x85").encode(),
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    dotnet.sdk()
    root = tmp_path_factory.mktemp("saved")
    (folder := root / "größe 核, 100%; it's *1\\ (a=b)").mkdir()
    for name, form in FORMS.items():
        (folder / f"{name}.cs").write_bytes(form(SOURCE.replace("NAME", name)))
    return root, dotnet.translate(*folder.iterdir(), root=root)


@pytest.mark.parametrize("name", FORMS)
def test_the_same_kernel(built, name):
    kernels = {kernel.name: kernel for kernel in built[1].kernels}
    kernel, plain = kernels[f"Größe_{name}.Füllen"], kernels["Größe_plain.Füllen"]
    assert ir.format_kernel(kernel).replace(name, "plain") == ir.format_kernel(plain)
    assert (kernel.doc, kernel.location.line) == ("Füllt 核.", 9)
    assert kernel.location.path.endswith(f"(a=b)/{name}.cs")


@pytest.mark.parametrize("name", FORMS)
def test_an_error_has_its_line_and_caret(built, name):
    root, translation = built
    marked = {}
    for found in translation.diagnostics:
        if found.location.path.endswith(f"/{name}.cs"):
            source, marks = render([found], root).split("\n")[1:3]
            # A terminal gives each of these two columns.
            source = source.replace("核😀", "wide")
            marked[found.location.line] = source[marks.index("^") : len(marks)]
    assert marked == {17: 'x[0] = int.Parse("é");', 20: "ünused"}
