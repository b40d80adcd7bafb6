"""The library as a file: what it needs, where it can be loaded from, and what refuses it."""

import dataclasses
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import gpubuild as gb
from cpu import harness
from gpubuild import ir
from gpubuild.plugin import SourceError, ToolMissing
from gpubuild_cpu import CpuBackend
from gpubuild_cpu._targets import PLATFORMS, native_name
from gpubuild_cpu._toolchain import linker


def filling(value, local_count=1):
    """A kernel with what would tempt a compiler to call a library."""
    b = ir.Builder(harness.HERE)
    out = ir.pointer_parameter("out", ir.F16)
    room = ir.Allocation("room", ir.Pointer(ir.F64, ir.Space.LOCAL), local_count)
    b.zero(room)
    i = b.global_idx("x")
    zero = b.load(ir.Address(room, b.apply("rem", i, local_count)))
    result = b.apply("floor", b.apply("fma", zero, zero, value + 0.5))
    b.store(ir.Address(out.slots[0], i), b.convert(result, ir.F16))
    return ir.Kernel("größe.核<float>", (out,), b.finish(), harness.HERE)


def build(kernel, **options):
    (artifact,) = CpuBackend().compile(kernel, harness.context(**options))
    return artifact


def result_of(kernel, artifact, path=None):
    out = np.zeros(3, np.float16)
    executable = harness.PROCESSOR.load(harness.program_of(kernel, artifact, path))
    executable.bind((1, 1, 1), (3, 1, 1), 0)(0, out.ctypes.data)
    return out.tolist()


@pytest.mark.parametrize("platform", PLATFORMS)
def test_each_platform_links_to_the_same_bytes_twice(platform):
    first, second = (build(filling(1, 500), platform=platform, instruction_sets=()) for _ in "12")
    assert first == second
    assert first.data.startswith(
        {"so": b"\x7fELF", "dylib": b"\xcf\xfa", "dll": b"MZ"}[first.format]
    )
    if platform != native_name():
        with pytest.raises(
            gb.ArtifactError, match=f"is for {platform}, and this is {native_name()}"
        ):
            result_of(filling(1), first)


@pytest.mark.skipif(sys.platform != "linux", reason="auditwheel is for Linux")
@pytest.mark.parametrize("platform", ["linux-x86_64", "linux-aarch64"])
def test_auditwheel_confirms_the_tag(platform, tmp_path):
    artifact = build(filling(1, 500), platform=platform)
    wheel = tmp_path / f"sample-1-py3-none-{artifact.platform}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("sample/kernel.so", artifact.data)
        archive.writestr(
            "sample-1.dist-info/RECORD", "sample/kernel.so,,\nsample-1.dist-info/RECORD,,"
        )
        archive.writestr("sample-1.dist-info/WHEEL", f"Tag: py3-none-{artifact.platform}\n")
    report = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", wheel], text=True)
    assert f'following platform tag: "{artifact.platform}"' in " ".join(report.split())


def test_libraries_without_files_and_a_reused_path_are_not_mixed_up(tmp_path):
    path = tmp_path / "kernel.so"
    for value in range(4):
        artifact = build(filling(value), draft=True)
        path.unlink(missing_ok=True)
        path.write_bytes(artifact.data)
        assert result_of(filling(value), artifact, str(path)) == [value] * 3


def test_loading_without_memory_files(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    assert result_of(filling(7), build(filling(7), draft=True)) == [7] * 3


def test_what_cannot_run_here_is_refused():
    kernel = filling(1)
    artifact = build(kernel, draft=True)
    (entry,) = artifact.details["entries"]
    for change, words in [
        ({"details": {**artifact.details, "abi": 2}}, "needs a newer gpubuild"),
        ({"details": {**artifact.details, "entries": [{**entry, "needs": ["X"]}]}}, "which has X"),
        ({"data": b"no library"}, "cannot load the CPU code of größe"),
    ]:
        with pytest.raises(gb.ArtifactError, match=words):
            result_of(kernel, dataclasses.replace(artifact, **change))


def test_without_a_linker_zig_links_and_without_zig_the_extra_is_named(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert result_of(filling(9), build(filling(9), draft=True)) == [9] * 3
    monkeypatch.setattr(linker.importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ToolMissing, match=r"install gpubuild\[clang\]"):
        build(filling(9), draft=True)


@pytest.mark.parametrize(("answer", "program"), [("echo /", "cc"), ("exit 2", "zig")])
def test_on_macos_zig_links_where_cc_is_only_the_stub(monkeypatch, tmp_path, answer, program):
    for name in ("cc", "xcode-select"):
        (tmp_path / name).write_text(f"#!/bin/sh\n{answer}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(linker, "native_name", lambda: "macos-aarch64")
    assert linker.find_linker(PLATFORMS["macos-aarch64"])[0].endswith(f"/{program}")


def test_local_arrays_past_the_limit_are_refused():
    with pytest.raises(SourceError, match="take 80,000,000 bytes in each thread"):
        build(filling(1, 10_000_000), draft=True)
