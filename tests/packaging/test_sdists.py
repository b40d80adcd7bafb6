"""An sdist holds every input and no artifact, so a wheel made from it is the same."""

import shutil
import subprocess

import pytest

FRAMEWORK = "<TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework>"
NARROW = '[tool.hatch.build.targets.sdist]\ninclude = ["src/blur/*.py", "_gpubuild"]\n'


@pytest.mark.long
def test_python_inputs_reach_the_sdist(project, tool):
    project.configure(tool, rest=NARROW)
    source = project.kernel(factor="FACTOR")
    header = (
        'from pathlib import Path\nFACTOR = int(Path(__file__).with_name("n.txt").read_text())\n'
    )
    source.write_text(header + source.read_text())
    project.write("src/blur/n.txt", "7")
    project.build_in_place()

    unpacked = project.sdist()

    assert not [name for name in unpacked.files() if "_gpubuild" in name]
    assert unpacked.wheel().manifest() == project.wheel().manifest()


@pytest.mark.long
def test_headers_reach_the_sdist(project):
    pytest.importorskip("ziglang")
    project.write("src/blur/__init__.py")
    project.write("include/inner.h", "#define ONE 1\n")
    project.write("include/outer.cuh", '#include "inner.h"\n')
    source = '#include "../../include/outer.cuh"\n__global__ void one(int *x) { x[0] = ONE; }\n'
    project.write("src/blur/one.cu", source)
    assert project.sdist().wheel().kernels() == ["one"]


@pytest.mark.long
def test_a_faulty_kernel_fails_the_sdist(project, tool):
    project.configure(tool).kernel(factor="missing")
    assert "src/blur/kernels.py:5:" in project.failure("build_sdist")


@pytest.mark.long
def test_an_input_outside_the_project_draws_a_warning(project):
    source = project.kernel()
    project.write("../factor.txt", "7")
    header = 'from pathlib import Path\n(Path(__file__).parents[3] / "factor.txt").read_text()\n'
    source.write_text(header + source.read_text())
    project.sdist()
    assert "outside the project: ../factor.txt" in project.output


@pytest.mark.long
def test_a_csproj_with_shared_settings_and_a_library_reaches_the_sdist(project, layered, library):
    project.write("src/blur/__init__.py")
    project.write(
        "Directory.Build.props",
        "<Project><PropertyGroup><DefineConstants>WIDE</DefineConstants></PropertyGroup></Project>",
    )
    project.write(
        "src/blur/net/Blur.csproj",
        f"""\
        <Project Sdk="Microsoft.NET.Sdk">
          <PropertyGroup>{FRAMEWORK}</PropertyGroup>
          <ItemGroup>
            <Compile Include="../../../common/Terms.cs" />
            <Reference Include="Library" HintPath="../../../vendor/Library.dll" />
          </ItemGroup>
        </Project>
        """,
    )
    project.write("common/Terms.cs", "static class Terms { public const int One = 1; }")
    shutil.copy(library, project.write("vendor/Library.dll"))
    project.write(
        "src/blur/net/Fill.cs",
        """\
        static class Fill {
        #if WIDE
            [GpuBuild.Kernel] static void Wide(int[] x) => x[0] = Library.Twice(x[0]) + Terms.One;
        #endif
        }
        """,
    )

    unpacked = project.sdist()

    assert not [name for name in unpacked.files() if "/obj/" in name or "/bin/" in name]
    wheel = unpacked.wheel()
    assert wheel.kernels() == ["Fill.Wide"]
    script = "import numpy, gpubuild; x = numpy.int32([20])\n"
    script += "gpubuild.load('blur')['Wide'][1, 1](x); print(x)"
    assert layered.run("python", "-c", script, PYTHONPATH=wheel.path) == "[41]\n"


@pytest.fixture(scope="module")
def library(tmp_path_factory, dotnet):
    folder = tmp_path_factory.mktemp("library")
    (folder / "Library.cs").write_text(
        "public class Library { public static int Twice(int n) => 2 * n; }"
    )
    flags = ["-noconfig", "-nostdlib", "-target:library", *(f"-r:{p}" for p in dotnet.framework())]
    command = [*dotnet.roslyn("csc"), *flags, "Library.cs"]
    subprocess.run(command, cwd=folder, env=dotnet.environment(), check=True)
    return folder / "Library.dll"
