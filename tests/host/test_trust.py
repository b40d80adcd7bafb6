"""Names and paths stay text wherever they go, and what a build keeps is its user's alone."""

import os
import stat
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import gpubuild as gb
from gpubuild import ir
from gpubuild._host.cache.store import Cache
from gpubuild_msil import _typed_module

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX names and modes")

BREAKOUT = "'''\"\"\"*/\\\n#error EVIL\r\nraise EVIL\u2028{0}%s;`$(x)`\\"


def kernel_named(name, *parameters, text="k.cs"):
    place = ir.Location(text, 1, 1)
    out, builder = ir.array_parameter(text, ir.I32), ir.Builder(place)
    values = [ir.value_parameter(each, ir.I32) for each in parameters]
    kept = builder.variable(
        builder.load(first := ir.Address(out.slots[0], ir.const(ir.I32, 0))), text
    )
    builder.store(first, builder.apply("add", builder.read(kept), 41))
    return ir.Kernel(name, (out, *values), builder.finish(), place, doc=text)


def test_in_the_typed_module(monkeypatch):
    names = ["A.ﬁ", "A.fi", "A.class", "A.class_", "A", "_kernels", "_t.K", BREAKOUT]
    parameters = ("ﬁ", "fi", "__x", "_x", "_self", "in", "in_", BREAKOUT)
    text = _typed_module.write(
        [kernel_named(name, *parameters, text=f"x{BREAKOUT}") for name in names]
    )
    monkeypatch.setattr(
        gb, "load", lambda folder: {name: SimpleNamespace(n=name) for name in names}
    )
    exec(text, module := {"__file__": "csharp.py"})

    def kernels(members):
        for member in members.values():
            if isinstance(member, type):
                yield from kernels(vars(member))
            elif isinstance(member, SimpleNamespace):
                yield member.n

    assert sorted(kernels(module)) == sorted(names)


CSHARP = "class K { [GpuBuild.Kernel] static void Put(int[] x) => x[0] = 7; }"
CUDA = "template <class T> __global__ void put(T* x) { x[0] = 7; }"


@pytest.mark.parametrize(
    ("text", "suffix", "kernel"),
    [(CSHARP, ".cs", "Put"), (CUDA, ".cu", "put<int>")],
    ids=["cs", "cu"],
)
@pytest.mark.long
def test_in_a_compilers_command_line(dotnet, project, cpu, text, suffix, kernel):
    project.configure(backends=["cpu"], rest='[tool.gpubuild.cuda]\ninstantiate = ["put<int>"]')
    source = project.write(f"src/pkg/@a -o b;c,`d` $(e) %41 'f'{suffix}", text)
    project.compiled()
    gb.load(project.output)[kernel][1, 1](x := np.zeros(1, np.int32))
    assert x[0] == 7
    source.rename(source.with_name(f'a" -help "b{suffix}'))
    assert "Rename that file or folder" in project.build().render()


SCRIPT = """
import numpy as np, gpubuild as gb

@gb.kernel
def put(x: gb.Array[int]) -> None:
    x[0] = 7

put[1, 1](x := np.zeros(1, np.int32))
assert x[0] == 7
"""


@pytest.mark.long
def test_a_first_launch_leaves_only_private_files_and_no_pickle(tmp_path):
    home, temporary = tmp_path / "home", tmp_path / "tmp"
    temporary.mkdir()
    (home / ".cache/gpubuild/entries").mkdir(parents=True)  # Open to all, as one made by hand is.
    try:
        device = gb.device("opencl").name  # pyopencl has a cache of its own.
    except gb.LaunchError:
        device = "cpu"
    places = {"HOME": home, "TMPDIR": temporary, "XDG_CACHE_HOME": home / ".cache"}
    others = {"GPUBUILD_CACHE": "", "GPUBUILD_DEVICE": device}
    environment = {**os.environ, **places, **others, "POCL_CACHE_DIR": tmp_path}
    subprocess.run([sys.executable, "-c", SCRIPT], env=environment, umask=0, check=True)
    assert not list(temporary.iterdir())
    files = [path for path in home.rglob("*") if path.is_file()]
    assert files
    for path in files:
        assert any(
            stat.S_IMODE(f.stat().st_mode) == 0o700 for f in path.parents if home in f.parents
        )
        assert b"\x80\x05\x95" not in path.read_bytes() and b"\x80\x04\x95" not in path.read_bytes()


def test_another_users_cache_is_not_used(project, monkeypatch):
    theirs = Cache.default().folder
    monkeypatch.setattr(os, "geteuid", lambda: theirs.stat().st_uid + 1)
    with pytest.warns(UserWarning, match="belongs to another user"):
        mine = Cache.default().folder
    assert mine != theirs
    assert stat.S_IMODE(mine.stat().st_mode) == 0o700
