""".NET as the tests use it: to compile assemblies, and as the oracle for what a kernel computes.

Both are kept, by content, in the folder that GPUBUILD_TEST_DOTNET_CACHE names. Once that is filled,
the kernel tests also run on a machine that has no .NET.
"""

import atexit
import base64
import functools
import hashlib
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import filelock
import numpy as np
import pytest

import gpubuild as gb
from gpubuild import ir
from gpubuild._host.cache.store import Cache
from gpubuild.plugin import Context, Unit
from gpubuild.testing import from_ir
from gpubuild_msil._frontend import MsilFrontend
from gpubuild_msil._toolchain import roslyn, server
from gpubuild_msil._toolchain import sdk as sdks

HERE = Path(__file__).parent
SOURCES = HERE / "sources"
CONFIGURATIONS = ("Debug", "Release")
DEBUG_IF_LONG = (pytest.param("Debug", marks=pytest.mark.long), "Release")
_GIVEN = os.environ.get("GPUBUILD_TEST_DOTNET_CACHE")
_SDK_CACHE = Cache.default().plugin_folder("msil")
_scratch = tempfile.TemporaryDirectory(prefix="gpubuild-dotnet-")
CACHE = Path(_GIVEN or _scratch.name).absolute()


@functools.cache
def sdk():
    if _GIVEN and not sdks.find(_SDK_CACHE):
        pytest.skip("needs a .NET SDK: GPUBUILD_TEST_DOTNET_CACHE cannot stand in for it here")
    found = sdks.require(_SDK_CACHE)
    # Tests have caches of their own, into each of which it would be fetched again.
    os.environ["DOTNET_ROOT"] = str(found.root)
    if not shutil.which("dotnet"):
        os.environ["PATH"] += f"{os.pathsep}{found.root}"
    return found


@functools.cache
def _shared():
    """The arguments that send a compile to one server, which saves a second each time."""
    compiler = server.CompilerServer()
    compiler.start(sdk())
    atexit.register(compiler.stop)
    return roslyn.server_arguments(compiler.pipe)


def run(command, cwd=None, **variables):
    done = subprocess.run(
        [*map(str, command)],
        cwd=cwd,
        env=sdk().environment() | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def _kept(parts, make):
    """The folder that `make` fills, once for each content."""
    data = [part.read_bytes() if isinstance(part, Path) else repr(part).encode() for part in parts]
    folder = CACHE / hashlib.sha256(b"\0".join(data)).hexdigest()[:24]
    CACHE.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder.with_suffix(".lock")):
        if not folder.is_dir():
            with tempfile.TemporaryDirectory(dir=CACHE) as work:
                (made := Path(work, "made")).mkdir()
                make(made)
                made.rename(folder)
    return folder


def assembly(name, files, configuration="Release", references=(), options=()):
    """Compile files of `sources`, in the language of the first, with references beside them."""
    paths = [SOURCES / file for file in files]
    release = configuration == "Release"

    def make(folder):
        tools, language = sdk(), paths[0].suffix
        if language == ".fs":
            home = tools.root / "sdk" / tools.version / "FSharp"
            command = [tools.dotnet, home / "fsc.dll", "--noframework", "--targetprofile:netcore"]
            command += ["--target:library", "--debug:portable", "--nocopyfsharpcore"]
            command += [
                f"--optimize{'-+'[release]}",
                f"--pathmap:{HERE}=/_/",
                f"-r:{fsharp_core()}",
            ]
        else:
            command = [
                *tools.roslyn("csc" if language == ".cs" else "vbc"),
                "-noconfig",
                "-nostdlib",
            ]
            command += [*_shared(), "-target:library", "-debug:portable", "-deterministic"]
            command += [f"-optimize{'-+'[release]}", f"-pathmap:{HERE}=/_/"]
            if language == ".cs":
                command += ["-unsafe", f"-define:{configuration.upper()}"]
            else:
                command += ["-vbruntime*", "-optioninfer+", '-define:_MYTYPE="Empty"']
        command += [f"-r:{path}" for path in (*tools.framework(), *references)]
        run(
            [*command, *options, f"-{'o' if language == '.fs' else 'out'}:{name}.dll", *paths],
            folder,
        )
        for path in references:
            for file in filter(Path.exists, (path, path.with_suffix(".pdb"))):
                (folder / file.name).write_bytes(file.read_bytes())

    return _kept([name, configuration, options, *paths, *references], make) / f"{name}.dll"


def fsharp_core():
    return sdk().root / "sdk" / sdk().version / "FSharp" / "FSharp.Core.dll"


@functools.cache
def declarations():
    """GpuBuild's and CuSharp's names, as an assembly to refer to."""
    return assembly(
        "GpuBuild", [sdks.DECLARATIONS / "GpuBuild.cs", sdks.DECLARATIONS / "CuSharp.cs"]
    )


def _encode(argument):
    array = np.ascontiguousarray(argument)
    return {"shape": list(np.shape(argument)), "data": base64.b64encode(array.tobytes()).decode()}


def oracle(dll, calls):
    """Run static methods under .NET. Each call is (type, method, type arguments, arguments).

    For each, it gives the arguments as they are afterwards, and then the bytes of the result.
    """
    request = json.dumps(
        [
            {"type": owner, "method": method, "types": types, "arguments": [*map(_encode, given)]}
            for owner, method, types, given in calls
        ]
    )

    def make(folder):
        program = assembly("Oracle", ["Oracle.cs"], options=("-target:exe",))
        framework = {
            "name": "Microsoft.NETCore.App",
            "version": f"{sdk().version.split('.')[0]}.0.0",
        }
        settings = folder / "oracle.runtimeconfig.json"
        settings.write_text(json.dumps({"runtimeOptions": {"framework": framework}}))
        (folder / "request.json").write_text(request)
        command = [sdk().dotnet, "exec", "--runtimeconfig", settings, program]
        command += [dll, folder / "request.json", fsharp_core().parent]
        # Optimised, .NET 10 makes Math.Min(-0.0f, x) of a zero positive, against its own rule.
        answer = run(command, DOTNET_JITMinOpts="1")
        (folder / "request.json").unlink()
        np.savez_compressed(folder / "answer.npz", text=np.frombuffer(answer.encode(), np.uint8))

    folder = _kept([dll, SOURCES / "Oracle.cs", request], make)
    answers = json.loads(np.load(folder / "answer.npz")["text"].tobytes())
    return [
        [
            np.frombuffer(base64.b64decode(data), before.dtype).reshape(before.shape)
            for data, before in zip(answer, map(np.asarray, call[3]), strict=False)
        ]
        + [base64.b64decode(answer[-1])]
        for answer, call in zip(answers, calls, strict=True)
    ]


def context(root=HERE, checked=False, draft=False, cache=None, **options):
    defaults = {option.name: option.default for option in MsilFrontend.options}
    return Context(
        root, defaults | options, cache or Path(_scratch.name, "msil"), (), checked, draft
    )


def translate(*files, **settings):
    """The frontend's translation of some files, with each kernel verified."""
    translation = MsilFrontend().translate(Unit(files), context(**settings))
    for kernel in translation.kernels:
        ir.verify(kernel)
    return translation


class Kernels:
    """The kernels of an assembly. Each is compiled only for the devices that it is launched on."""

    def __init__(self, dll, **settings):
        self.dll = dll
        self.translation = translate(dll, **settings)
        self._made = {}

    def overloads(self, name):
        found = [k for k in self.translation.kernels if f".{k.name}".endswith(f".{name}")]
        errors = [f"{d.location}: {d.message}" for d in self.translation.diagnostics]
        assert found, "\n".join([f"there is no kernel {name}", *errors])
        return found

    def __getitem__(self, name):
        if name not in self._made:
            self._made[name] = from_ir(*self.overloads(name))
        return self._made[name]


@functools.cache
def kernels(file, configuration, checked=False):
    """The kernels of one C# file of `sources`."""
    dll = assembly(Path(file).stem, [file], configuration, [declarations()])
    return Kernels(dll, checked=checked)


def launch(launcher, *arguments):
    """Launch, or skip the test on a device that says that it lacks a capability."""
    try:
        return launcher(*arguments)
    except (gb.CompileError, gb.ArtifactError) as error:
        if not any(f"does not support {c.value}" in str(error) for c in ir.Capability):
            raise
        pytest.skip(str(error).splitlines()[0])
