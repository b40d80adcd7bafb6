"""Loose files, projects and the SDK, with the real tools."""

import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

import gpubuild as gb
from gpubuild._host.build import project
from gpubuild.plugin import ToolMissing, Unit
from gpubuild.testing import from_ir
from gpubuild_msil._frontend import MsilFrontend
from gpubuild_msil._toolchain import msbuild, sdk, server
from msil import dotnet

FRAMEWORK = "<TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework>"
SCALE = """using GpuBuild;
public static class Filters
{
    /// <summary>Scales an array.</summary>
    [Kernel] public static void Scale(int[] x, int @in) => x[Gpu.GlobalIdx.X] *= @in * Factor.Value;
}
"""


@pytest.fixture(autouse=True, scope="module")
def tools():
    dotnet.sdk()


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    return [root / name for name in files]


def properties(text):
    return f"<PropertyGroup>{text}</PropertyGroup>"


def csproj(body=""):
    return f'<Project Sdk="Microsoft.NET.Sdk">{properties(FRAMEWORK)}{body}</Project>'


def factor(value):
    return f"public static class Factor {{ public static int Value => {value}; }}\n"


def listing(root):
    return sorted(path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file())


def scaled(translation):
    assert [d.message for d in translation.diagnostics] == []
    (kernel,) = (k for k in translation.kernels if k.name == "Filters.Scale")
    x = np.ones(2, "i4")
    from_ir(kernel)[1, 2](x, 1)
    return x[1]


@pytest.mark.long
def test_loose_files_build_alike_anywhere_and_get_a_typed_module(tmp_path, cpu):
    total = "class Sums { [CuSharp.Kernel.Kernel] static long Total(int[] x) => x.Sum(); }"
    files = {"pyproject.toml": '[tool.gpubuild]\nbackends = ["cpu"]\n', "blur/__init__.py": ""}
    files |= {"blur/größe/核.cs": SCALE, "blur/Factor.cs": factor(3), "blur/Sums.cs": total}
    outputs = []
    for root in (tmp_path / "my kernels, 100%", tmp_path / "other"):
        write(root, files)
        result = project.build(root)
        assert not result.diagnostics, result.render()
        assert [name for name in listing(root) if "_gpubuild" not in name] == sorted(files)
        outputs.append(
            {path.name: path.read_bytes() for path in (root / "blur/_gpubuild").iterdir()}
        )
    assert outputs[0] == outputs[1]
    assert not any(os.fsencode(tmp_path) in data for data in outputs[0].values())

    use = (
        "import numpy as np\nfrom blur._gpubuild.csharp import Filters, Sums\n"
        "x = np.ones(4, 'i4')\nFilters.Scale.over(4)(x, 2)\nFilters.Scale[1, 4](x, 1)\n"
        "total: int = Sums.Total(x)\nassert total == 72, total\n"
    )
    write(root, {"use.py": use.replace("Scale.over(4)", "Scale[2, 2]")})
    subprocess.run([sys.executable, "use.py"], cwd=root, check=True)
    write(root, {"use.py": use + "Filters.Scale[1, 4](x, 'two')\nFilters.Scale.over(4)(x)\n"})
    # Only the module is checked here, and not what it imports.
    stub = "class Kernel: ...\ndef load(target: str) -> object: ...\n"
    write(root, {"gpubuild.pyi": stub, "numpy.pyi": "def ones(n: int, kind: str) -> object: ...\n"})
    command = [sys.executable, "-m", "mypy", "--no-site-packages", "--no-error-summary", "use.py"]
    said = subprocess.run(command, cwd=root, capture_output=True, text=True).stdout
    assert [line.split(": ")[0] for line in said.splitlines() if "error" in line] == [
        "use.py:8",
        "use.py:9",
    ]


@pytest.mark.long
def test_a_change_in_a_referenced_assembly_rebuilds_the_kernel(tmp_path, cpu):
    sources = write(tmp_path, {"Filters.cs": SCALE, "2.cs": factor(2), "3.cs": factor(3)})
    libraries = [dotnet.assembly("Factor", [source]) for source in sources[1:]]
    references = [dotnet.declarations(), libraries[0]]
    dll = shutil.copy(dotnet.assembly("Filters", sources[:1], "Release", references), tmp_path)
    for value, library in enumerate(libraries, 2):
        shutil.copy(library, tmp_path)
        assert project.compile_files([dll], tmp_path / f"out{value}", ["cpu"]).ok
        gb.load(tmp_path / f"out{value}")["Scale"][1, 1](x := np.ones(1, "i4"), 1)
        assert x[0] == value


def test_roslyns_errors_have_our_form(tmp_path):
    files = write(tmp_path, {"a (1)/Bad.cs": SCALE.replace("@in * ", "")})
    (error,) = dotnet.translate(*files, root=tmp_path).diagnostics
    place = error.location
    assert (place.path, place.line) == ("a (1)/Bad.cs", 5)
    assert (
        SCALE.replace("@in * ", "").splitlines()[4][place.column - 1 : place.end_column - 1]
        == "Factor"
    )
    assert error.severity == "error" and error.message.endswith("[CS0103]")


@pytest.mark.long
def test_a_project_with_a_reference_and_shared_settings(tmp_path, cpu):
    reference = '<ItemGroup><ProjectReference Include="../../lib/Lib.csproj" /></ItemGroup>'
    legacy = "class Old { [CuSharp.Kernel.Kernel] static void Clear(int[] x) => x[0] = 0; }"
    five = properties("<DefineConstants>FIVE</DefineConstants>")
    root = tmp_path / "my kernels"
    claimed = write(
        root,
        {"pkg/k/K.csproj": csproj(reference), "pkg/k/Filters.cs": SCALE, "pkg/k/Old.cs": legacy},
    )
    others = write(
        root,
        {
            "Directory.Build.props": '<Project><Import Project="build/Common.props" /></Project>',
            "build/Common.props": f"<Project>{five}</Project>",
            "lib/Lib.csproj": csproj(),
            "lib/Factor.cs": f"#if FIVE\n{factor(5)}#endif\n",
        },
    )
    write(root, {"pkg/k/obj/Debug/Stale.cs": "left by an editor, and no C#"})
    before = listing(root)
    translation = dotnet.translate(*claimed, root=root)
    assert scaled(translation) == 5
    assert {str(kernel.location) for kernel in translation.kernels} == {
        "pkg/k/Filters.cs:5",
        "pkg/k/Old.cs:1",
    }
    assert listing(root) == before
    assert {path for path in translation.inputs if path.is_file()} == {*claimed, *others}
    assert {root / "pkg/Directory.Build.props", root / "lib"} <= {*translation.inputs}

    # In `watch`, an edit of the project's own sources needs only the compiler.
    (log,) = dotnet.context().cache.glob("projects/*/build.log")
    log.unlink()
    claimed[1].write_text(SCALE.replace("@in *", "2 *"))
    assert scaled(dotnet.translate(*claimed, root=root, draft=True)) == 10
    assert not log.exists()
    others[-1].write_text("class {")
    failed = dotnet.translate(*claimed, root=root, draft=True)
    assert {d.location.path for d in failed.diagnostics} == {"lib/Factor.cs"}
    assert others[-1] in failed.inputs


@pytest.mark.long
def test_an_fsharp_project(tmp_path):
    files = write(
        tmp_path, {"K.fsproj": csproj('<ItemGroup><Compile Include="Kernels.fs" /></ItemGroup>')}
    )
    shutil.copy(dotnet.SOURCES / "Kernels.fs", tmp_path)
    translation = dotnet.translate(*files, root=tmp_path)
    assert [d.message for d in translation.diagnostics] == []
    assert [(k.name, k.location.path) for k in translation.kernels] == [
        ("Kernels.Weigh", "Kernels.fs")
    ]
    assert tmp_path / "Kernels.fs" in translation.inputs
    assert listing(tmp_path) == ["K.fsproj", "Kernels.fs"]


@pytest.mark.long
def test_dotnet_build_compiles_the_kernels(tmp_path, cpu):
    body = "<PropertyGroup><GpuBuildArguments>--backend cpu</GpuBuildArguments></PropertyGroup>"
    body += '<Import Project="GpuBuild.targets" />'
    write(tmp_path, {"K.csproj": csproj(body), "Filters.cs": SCALE, "Factor.cs": factor(7)})
    for name in ("GpuBuild.targets", "GpuBuild.cs"):
        shutil.copy(sdk.DECLARATIONS / name, tmp_path)

    def build(*options, verb="build"):
        command = [
            dotnet.sdk().dotnet,
            verb,
            "--disable-build-servers",
            "-tl:off",
            "-o",
            "out",
            *options,
        ]
        path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
        environment = dotnet.sdk().environment() | msbuild.SHORT_LIVED | {"PATH": path}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        ).stdout

    assert "K kernels -> " in build("--source", tmp_path, "-p:NuGetAudit=false")
    x = np.ones(2, "i4")
    gb.load(tmp_path / "out/kernels")["Scale"][1, 2](x, 2)
    assert x[1] == 14
    again = build("--no-restore")
    assert "Build succeeded" in again and "K kernels -> " not in again
    (tmp_path / "out/kernels/notes.txt").touch()
    build(verb="clean")
    assert listing(tmp_path / "out/kernels") == ["notes.txt"]
    build("--no-restore", verb="publish")
    gb.load(tmp_path / "out/kernels")["Scale"][1, 2](x, 2)
    assert x[1] == 14 * 14
    write(tmp_path, {"Factor.cs": factor("new object().GetHashCode()")})
    assert f"{tmp_path / 'Factor.cs'}(1,57): error GB0001: " in build("--no-restore")


@pytest.fixture
def no_sdk(monkeypatch, tmp_path):
    monkeypatch.delenv("DOTNET_ROOT")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "rattler", None)


def test_without_an_sdk_one_line_names_the_extra(tmp_path, no_sdk):
    with pytest.raises(ToolMissing, match=r"^[^\n]*gpubuild\[csharp\][^\n]*$"):
        dotnet.translate(*write(tmp_path, {"Filters.cs": SCALE}))


def test_assemblies_and_host_code_need_no_sdk(tmp_path, request):
    dll = dotnet.kernels("Checks.cs", "Release").dll
    request.getfixturevalue("no_sdk")
    assert dotnet.translate(dll, *write(tmp_path, {"Factor.cs": factor(1)})).kernels


def processes_with(text):
    listed = subprocess.run(
        ["ps", "-A", "-ww", "-o", "args"], capture_output=True, text=True
    ).stdout
    return [line for line in listed.splitlines() if text in line]


@pytest.mark.skipif(not shutil.which("ps"), reason="looks for processes with ps")
@pytest.mark.long
def test_one_server_serves_a_watch_and_ends_with_it(tmp_path, cpu):
    files = write(tmp_path, {"Filters.cs": SCALE, "Factor.cs": factor(2)})
    frontend, context = MsilFrontend(), dotnet.context(tmp_path, draft=True)
    frontend.prepare(context)
    assert frontend._server.pipe is None
    frontend.units(files, context)
    pipe = frontend._server.pipe
    try:
        for value in (3, 4):
            files[1].write_text(factor(value))
            assert scaled(frontend.translate(Unit(tuple(files)), context)) == value
            assert len(processes_with(f"-pipename:{pipe}")) == 1
    finally:
        frontend.close(context)
    assert not processes_with(pipe) and not server.socket_path(pipe).exists()


@pytest.mark.skipif(not shutil.which("ps"), reason="looks for processes with ps")
def test_the_server_ends_if_its_owner_is_killed():
    script = (
        "import pathlib, time\nfrom gpubuild_msil._toolchain import sdk, server\n"
        "s = server.CompilerServer(); s.start(sdk.find(pathlib.Path()))\n"
        "while not server.socket_path(s.pipe).exists(): time.sleep(0.05)\n"
        "print(s.pipe, flush=True); time.sleep(600)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, text=True
    ) as owner:
        pipe = owner.stdout.readline().strip()
        was_running = processes_with(pipe)
        owner.kill()
    deadline = time.monotonic() + 30
    while processes_with(pipe) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert was_running and not processes_with(pipe)
