"""What kernels cannot do, and assemblies that cannot be read, get an error that says so."""

import shutil
import sys

import pytest

from gpubuild_msil._frontend import MsilFrontend
from msil import dotnet


def marked_errors(file):
    lines = enumerate((dotnet.SOURCES / file).read_text().splitlines(), 1)
    return {n: text.partition("// error: ")[2] for n, text in lines if "// error: " in text}


@pytest.mark.parametrize("configuration", dotnet.CONFIGURATIONS)
def test_each_refusal_is_on_its_line(configuration):
    expected = marked_errors("Refused.cs")
    translation = dotnet.kernels("Refused.cs", configuration).translation
    found = {d.location.line: d for d in translation.diagnostics}
    assert {
        n: found[n].message for n in found if expected.get(n, "\0") not in found[n].message
    } == {}
    assert found.keys() == expected.keys()
    assert all(d.remedy and d.location.path == "sources/Refused.cs" for d in found.values())
    assert "Refused.Fine" in [kernel.name for kernel in translation.kernels]


@pytest.mark.parametrize("configuration", dotnet.CONFIGURATIONS)
def test_a_kernel_gets_all_its_errors_and_none_that_follow_from_them(configuration):
    expected = marked_errors("Mistakes.cs")
    found = dotnet.kernels("Mistakes.cs", configuration).translation.diagnostics
    assert sorted(d.location.line for d in found) == list(expected)
    assert all(expected[d.location.line] in d.message for d in found)


def test_an_error_has_its_chain_of_calls():
    diagnostics = dotnet.kernels("Refused.cs", "Release").translation.diagnostics
    error = next(d for d in diagnostics if d.location.function == "Refused.Deep")
    chain = [(place.function, place.line) for place in error.location.chain()]
    assert chain == [("Refused.Deep", 30), ("Refused.Middle", 31), ("Refused.Class", 32)]


def first_error(dll):
    return dotnet.translate(dll).diagnostics[0]


def test_an_embedded_pdb_places_errors():
    options = ("-debug:embedded",)
    dll = dotnet.assembly("Refused", ["Refused.cs"], "Release", [dotnet.declarations()], options)
    assert not dll.with_suffix(".pdb").exists()
    assert str(first_error(dll).location) == "sources/Refused.cs:23"


@pytest.mark.parametrize("pdb", ["missing", "of another build", "truncated"])
def test_without_its_pdb_an_error_names_the_methods(tmp_path, pdb):
    dll, other = (dotnet.kernels("Refused.cs", each).dll for each in dotnet.CONFIGURATIONS)
    copy = tmp_path / dll.name
    shutil.copy(dll, copy)
    if pdb != "missing":
        data = (dll if pdb == "truncated" else other).with_suffix(".pdb").read_bytes()
        copy.with_suffix(".pdb").write_bytes(data[:600] if pdb == "truncated" else data)
    translation = dotnet.translate(copy, root=tmp_path)
    chain = translation.diagnostics[0].location.chain()
    assert [(p.path, p.line, p.function) for p in chain] == [
        ("Refused.dll", 0, f"Refused.{name}") for name in ("B", "A", "Cycle")
    ]
    assert copy.with_suffix(".pdb") in translation.inputs


def test_a_missing_reference_is_named_and_watched(tmp_path):
    library = dotnet.assembly("Shapes", ["Shapes.cs"])
    dll = dotnet.assembly(
        "UsesShapes", ["UsesShapes.cs"], "Release", [dotnet.declarations(), library]
    )
    shutil.copy(dll, tmp_path)
    translation = dotnet.translate(tmp_path / dll.name)
    assert "in the assembly Shapes, which was not found" in translation.diagnostics[0].message
    assert tmp_path / "Shapes.dll" in translation.inputs


def test_a_reference_assembly_is_refused():
    options = ("-refonly", "-debug-")
    dll = dotnet.assembly("Legacy", ["Legacy.cs"], "Release", [dotnet.declarations()], options)
    assert "Legacy.dll is a reference assembly" in first_error(dll).message


@pytest.mark.parametrize("length", [0, 1, 100, 300, 1000, -1])
def test_a_truncated_assembly_is_claimed_and_refused(tmp_path, length):
    path = tmp_path / "Cut.dll"
    path.write_bytes(dotnet.kernels("Legacy.cs", "Release").dll.read_bytes()[:length])
    assert MsilFrontend().claims(path, dotnet.context())
    assert first_error(path).message.startswith("Cut.dll cannot be read: ")


def test_native_libraries_are_passed_over(tmp_path):
    managed = bytearray(dotnet.kernels("Legacy.cs", "Release").dll.read_bytes())
    cli_directory = int.from_bytes(managed[0x3C:0x40], "little") + 24 + 96 + 14 * 8
    managed[cli_directory : cli_directory + 8] = bytes(8)
    (tmp_path / "windows.dll").write_bytes(managed)
    shutil.copy(sys.executable, tmp_path / "program.dll")
    assert not any(MsilFrontend().claims(path, dotnet.context()) for path in tmp_path.iterdir())
