"""The GpuBuild library, and a program that tests it, each built once."""

import functools
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import emulator
import gpubuild as gb
from gpubuild_msil._toolchain import sdk as sdks
from msil import dotnet

HERE = Path(__file__).parent
LIBRARY = HERE.parents[1] / "runtime/dotnet/GpuBuild"
PROGRAM = sorted((HERE / "program").glob("*.cs"))
DEVICES = ("cpu", "emulated", "cuda")
_USINGS = HERE / "program/Usings.cs"
_scratch = tempfile.TemporaryDirectory(prefix="gpubuild-dotnet-")


@functools.cache
def library():
    sources = [p for p in sorted(LIBRARY.rglob("*.cs")) if not {"obj", "bin"} & {*p.parts[-6:]}]
    regexes = dotnet.sdk().framework()[0].parents[2] / "analyzers/dotnet/cs"
    regexes /= "System.Text.RegularExpressions.Generator.dll"
    options = "-nullable:enable", "-langversion:12", f"-analyzer:{regexes}"
    files = [*sources, _USINGS, sdks.DECLARATIONS / "GpuBuild.cs"]
    return dotnet.assembly("GpuBuild", files, options=options)


def compile_kernels(sources, folder, backends=("cpu", "nvvm"), optimise=True):
    """Build with few targets, which is quicker. Other GPUs compile the PTX."""
    settings = f"""
        [tool.gpubuild]
        backends = {json.dumps(backends)}
        nvvm.architectures = ["sm_90"]
        cpu.instruction_sets = {json.dumps(["avx2"] * optimise)}
        cpu.optimise = {json.dumps(optimise)}
    """
    with tempfile.TemporaryDirectory() as project:
        Path(project, "pyproject.toml").write_text(settings)
        command = [sys.executable, "-m", "gpubuild", "compile", *sources, "-o", folder]
        dotnet.run([*command, "--project", project])


def executable(name, files, folder, references=()):
    """Build a program into a folder, beside the library."""
    options = "-target:exe", "-nullable:enable"
    built = dotnet.assembly(name, files, references=[library(), *references], options=options)
    shutil.copytree(built.parent, folder, dirs_exist_ok=True)
    version = f"{dotnet.sdk().version.split('.')[0]}.0.0"
    settings = {
        "runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": version}}
    }
    (folder / f"{name}.runtimeconfig.json").write_text(json.dumps(settings))
    return folder / built.name


@functools.cache
def program():
    """The tests' program, with its kernels beside it."""
    dll = executable("Tests", PROGRAM, Path(_scratch.name))
    compile_kernels([dll], dll.with_suffix(".kernels"))
    return dll


def variables_for(device):
    """What makes one of `DEVICES` the default of another process."""
    if device == "cuda":
        try:
            gb.device("cuda")
        except gb.LaunchError as error:
            pytest.skip(f"needs an NVIDIA GPU: {error}")
    if device == "emulated":
        return {"GPUBUILD_DEVICE": "cuda", **emulator.variables()}
    return {"GPUBUILD_DEVICE": device}


def start(dll, *arguments, device="cpu", given=None, **variables):
    """Run a program to its end."""
    return subprocess.run(
        [dotnet.sdk().dotnet, dll, *map(str, arguments)],
        env=dotnet.sdk().environment() | variables_for(device) | variables,
        input=given,
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )
