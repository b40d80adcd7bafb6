"""The GpuBuild package as a .NET project uses it: typed launches, and where artifacts go."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path
from xml.etree import ElementTree

import filelock
import numpy as np
import pytest

import gpubuild as gb
from gpubuild._cli import main
from gpubuild_msil._toolchain import msbuild
from msil import dotnet

SOURCES = Path(__file__).with_name("packaging")
VERSION = metadata.version("gpubuild")
PACKAGE = f'<PackageReference Include="GpuBuild" Version="{VERSION}" />'
LAUNCHED = """\
saxpy: 3 14 25
shift: 108 19
apply: -216 -38
sum: 3 2
order: -4 9
made: 1 4 2 5 3 6 1 4
given: 7 8
corners: 34
"""


def arithmetic(factor):
    return f"public static class Arithmetic {{ public static int Twice(int x) => {factor} * x; }}"


def environment(with_gpubuild=True):
    path = [os.path.dirname(sys.executable)] * with_gpubuild + [str(dotnet.sdk().root)]
    path += [p for p in os.get_exec_path() if not shutil.which("gpubuild", path=p)]
    variables = dotnet.sdk().environment() | msbuild.SHORT_LIVED
    variables.pop("NUGET_PACKAGES", None)
    return variables | {"PATH": os.pathsep.join(path), "GPUBUILD_DEVICE": "cpu"}


def run(*command, cwd, status=0, env=None):
    done = subprocess.run(
        [*map(str, command)], cwd=cwd, env=env or environment(), capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def sdk(verb, *options, cwd, **settings):
    quiet = ("--disable-build-servers", "-p:RunAnalyzers=false")
    return run(dotnet.sdk().dotnet, verb, *quiet, *options, cwd=cwd, **settings)


def run_alone(assembly):
    """Run a program with nothing on PATH, and so with no Python."""
    names = ("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "GPUBUILD_DEVICE")
    variables = {name: environment()[name] for name in names} | {"PATH": ""}
    return run(dotnet.sdk().dotnet, assembly, cwd=assembly.anchor, env=variables)


def project(folder, items="", properties="", **sources):
    folder.mkdir()
    (folder / f"{folder.name}.csproj").write_text(
        f"""<Project Sdk="Microsoft.NET.Sdk">
          <PropertyGroup>
            <TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework>
            <ImplicitUsings>enable</ImplicitUsings>
            <Nullable>enable</Nullable>
            <TreatWarningsAsErrors>true</TreatWarningsAsErrors>
            <GpuBuildArguments>--backend cpu</GpuBuildArguments>
            {properties}
          </PropertyGroup>
          <ItemGroup>{items}</ItemGroup>
        </Project>"""
    )
    for name, text in sources.items():
        (folder / f"{name}.cs").write_text(text)
    return folder


def names(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    """A project from `gpubuild init`. Its feed serves every test, in all of pytest's workers."""
    shared = tmp_path_factory.getbasetemp()
    root = (shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared) / "my-app"
    with filelock.FileLock(root.with_suffix(".lock")):
        if not root.exists():
            run(sys.executable, "-m", "gpubuild", "init", root, "--dotnet", cwd=shared)
    return root


@pytest.mark.long
def test_a_new_project_runs_and_is_published(started, tmp_path):
    root = Path(shutil.copytree(started, tmp_path / "moved here"))
    expected = "On cpu: y = [2, 4, 6, 8], and x . y = 60\n"
    assert sdk("run", cwd=root).endswith(expected)
    sdk("publish", "--no-build", "-c", "Debug", "-o", tmp_path / "out", cwd=root)

    (root / "Filters.cs").write_text((root / "Filters.cs").read_text().replace("+= a", "-= a"))
    said = sdk("build", "--no-restore", cwd=root, status=1, env=environment(with_gpubuild=False))
    assert re.search(r"error GB0004: .*needs gpubuild.*gpubuild\[build\].*GpuBuildCommand", said)

    shutil.rmtree(root)
    assert run_alone(tmp_path / "out/my-app.dll") == expected
    suffixes = {path.suffix for path in (tmp_path / "out/my-app.kernels").iterdir()}
    assert ".ptx" in suffixes and ".py" not in suffixes


@pytest.mark.long
def test_artifacts_follow_their_assembly(started, tmp_path):
    feed = Path(shutil.copytree(started / "feed", tmp_path / "feed"))
    (tmp_path / "nuget.config").write_text(
        '<configuration><packageSources><clear /><add key="own" value="feed" /></packageSources>'
        '<config><add key="globalPackagesFolder" value="packages" /></config></configuration>'
    )
    # Not copied beside the library, as the packages of a library are not.
    helpers = project(tmp_path / "Helpers", Arithmetic=arithmetic(2))
    uses_helpers = '<ProjectReference Include="../Helpers/Helpers.csproj" Private="false" />'
    kernels = (SOURCES / "Signatures.cs").read_text()
    library = project(tmp_path / "Acme.Filters", PACKAGE + uses_helpers, Signatures=kernels)
    program = {"Launches": (SOURCES / "Launches.cs").read_text()}
    exe = "<OutputType>Exe</OutputType><GpuBuildCommand>absent</GpuBuildCommand>"
    uses_library = '<ProjectReference Include="../Acme.Filters/Acme.Filters.csproj" />'
    app = project(tmp_path / "App", uses_library, exe, **program)

    assert "Acme.Filters kernels -> " in sdk("build", cwd=app)
    [built] = app.glob("bin/Debug/*/App.dll")
    assert run_alone(built) == LAUNCHED
    assert "kernels -> " not in sdk("build", "--no-restore", cwd=app)

    [folder] = library.glob("bin/Debug/*/Acme.Filters.kernels")
    before = names(folder)
    (folder / next(name for name in before if "Saxpy" in name)).unlink()
    sdk("pack", "--no-restore", "-c", "Debug", "-o", feed, cwd=library)
    assert names(folder) == before
    sdk("pack", "--no-build", "-c", "Debug", "-o", feed, cwd=helpers)

    user = project(
        tmp_path / "User",
        '<PackageReference Include="Acme.Filters" Version="1.0.0" />',
        exe,
        **program,
    )
    sdk("publish", "-o", "out", cwd=user, env=environment(with_gpubuild=False))
    assert run_alone(user / "out/User.dll") == LAUNCHED

    # Only the body of a method in another assembly changes.
    (helpers / "Arithmetic.cs").write_text(arithmetic(3))
    sdk("build", "--no-restore", cwd=app)
    assert run_alone(built) == LAUNCHED.replace("-216 -38", "-324 -57")
    assert {*names(built.with_name(folder.name))} == {*names(folder)} - {"csharp.py"}

    # gpubuild builds such a project too, for Python.
    command = "-m", "gpubuild", "compile", "Acme.Filters.csproj", "--backend", "cpu", "-o", "py"
    run(sys.executable, *command, cwd=library)
    x = np.int32([5])
    gb.load(library / "py")["Apply<Twice>"](x)
    assert x[0] == 15

    sdk("clean", cwd=app)
    assert names(app / "bin") == names(library / "bin") == []

    sdk(
        "publish", "-r", "win-x64", "--no-self-contained", "-p:UseAppHost=false", "-o", "w", cwd=app
    )
    code = {*names(app / "w" / folder.name)} - {"manifest.json"}
    assert code and all("windows_x86_64" in name for name in code)


@pytest.fixture
def generate(started, tmp_path):
    """Runs the compiler alone, with the generator, and gives its messages by line."""
    [package] = (started / "feed").iterdir()
    with zipfile.ZipFile(package) as archive:
        archive.extractall(tmp_path / "package")
    [library] = tmp_path.glob("package/lib/*/GpuBuild.dll")
    [generator] = tmp_path.glob("package/analyzers/dotnet/cs/*.dll")

    def compile_(status=0, **sources):
        usings = "global using System; global using GpuBuild; global using Acme.@event;"
        kernels = (SOURCES / "Signatures.cs").read_text()
        sources = {"Usings": usings, "Signatures": kernels, "Arithmetic": arithmetic(2), **sources}
        for name, text in sources.items():
            (tmp_path / f"{name}.cs").write_text(text)
        command = [*dotnet.sdk().roslyn("csc"), "-noconfig", "-nostdlib", "-target:library"]
        command += ["-out:K.dll", "-doc:K.xml", "-nowarn:1591,1573", "-generatedfilesout:."]
        command += [f"-r:{path}" for path in (*dotnet.sdk().framework(), library)]
        files = [f"{name}.cs" for name in sources]
        said = run(*command, f"-analyzer:{generator}", *files, cwd=tmp_path, status=status)
        return re.findall(r"(\w+)\.cs\((\d+),\d+\): \w+ (\w+)", said)

    return compile_


@pytest.mark.long
def test_a_wrong_launch_does_not_compile(generate):
    wrong = {
        "gpu.Saxpy(grid, 2f, x, new double[1]);": "CS1503",
        "gpu.Saxpy(grid, 2f, x, gpu.Zeros<int>(1));": "CS1503",
        "gpu.Saxpy(grid, 2f, x, gpu.Zeros<float>(1, 1));": "CS1503",
        "gpu.Saxpy(grid, 2f, x, (ReadOnlySpan<float>)x);": "CS1503",
        "gpu.Saxpy(grid, 2.0, x, x);": "CS1503",
        "gpu.Saxpy(grid, 2f, x);": "CS7036",
        "gpu.Saxpy(grid, 2f, x, z: x);": "CS1739",
        "gpu.Saxpy(2f, x, x);": "CS7036",  # It needs a grid.
        "gpu.Apply_Twice(grid, new int[1]);": "CS1501",  # It takes none.
        "gpu.Sum(new int[1]);": "CS1503",  # Its constraint leaves out int.
    }
    lines = ["class Host { void Launch(Device gpu, Grid grid, float[] x) {", *wrong, "} }"]
    hidden = "class A { struct S { } [Kernel] static void Hidden(S[] s) { } }"
    assert sorted(generate(status=1, Host="\n".join(lines), Hidden=hidden)) == sorted(
        [("Host", str(line), code) for line, code in enumerate(wrong.values(), 2)]
        + [("Hidden", "1", "GB0003")]
    )


@pytest.mark.long
def test_launches_have_doc_comments_and_kernel_edits_stop_hot_reload(generate, tmp_path):
    def digest(**sources):
        assert generate(**sources) == []
        [generated] = tmp_path.rglob("KernelSources.g.cs")
        return re.search(r'const string Digest = "(\w+)"', generated.read_text())[1]

    assert digest() == digest() != digest(Arithmetic=arithmetic(3))
    members = ElementTree.parse(tmp_path / "K.xml").iter("member")
    [saxpy] = (each for each in members if "FiltersLaunches.Saxpy" in each.get("name"))
    assert "".join(saxpy.find("summary").itertext()) == "Adds  times x to y."
    assert saxpy.findtext("param[@name='a']") == "The gain."


def test_init_takes_an_existing_feed(tmp_path):
    (feed := tmp_path / "R&D's feed").mkdir()
    assert main(["init", str(tmp_path / "Blur.App"), "--dotnet", "--feed", str(feed)]) == 0
    source = ElementTree.parse(tmp_path / "Blur.App/nuget.config").find("packageSources/add")
    assert source.get("value") == str(feed)
    reference = ElementTree.parse(tmp_path / "Blur.App/Blur.App.csproj").find("*/PackageReference")
    assert reference.attrib == {"Include": "GpuBuild", "Version": VERSION}


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("gpubuild --dotnet", "differ from the package's name"),
        ("a;b --dotnet", "must hold only letters"),
        ("app --dotnet --feed absent", "is not a folder"),
        ("app --feed .", "only with --dotnet"),
        (". --dotnet", "give it a PackageReference"),
    ],
)
def test_init_refuses_what_would_not_build(tmp_path, monkeypatch, capsys, arguments, problem):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "Old.fsproj").touch()
    assert main(["init", *arguments.split()]) == 2
    assert problem in capsys.readouterr().err
    assert names(tmp_path) == ["Old.fsproj"]
