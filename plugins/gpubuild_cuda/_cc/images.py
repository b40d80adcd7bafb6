"""The image of a `.cu` file's device code, which its object holds, and the device link of `-rdc`.

docs/contributing/cuda-frontend.md describes the format.
"""

from __future__ import annotations

import hashlib
import io
import json
import re
import subprocess
import sys
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from gpubuild import ir
from gpubuild.plugin import Context, Diagnostic

from .._clang.compiling import Compiled
from .._frontend import TRANSLATED, CudaFrontend
from .._program import translate_module, with_unique_statics
from .flags import Flags
from .reporting import Failed, report

_FORMAT = 1
_MAGIC = b"gpubuild"
_BACKENDS = ("nvvm", "cpu", "opencl", "wgsl")
_OPTIONAL = ("opencl", "wgsl")


def context_for(flags: Flags, scratch: Path) -> Context:
    options = {option.name: option.default for option in CudaFrontend.options}
    options |= {"include-dirs": (*flags.include_folders,), "defines": (*flags.defines,)}
    return Context(Path.cwd(), {**options, "exact": flags.exact}, scratch)


def finished_image(
    flags: Flags, compiled: Compiled, scratch: Path, others: Sequence[str] = (), key: str = ""
) -> bytes:
    """With its kernels compiled, which may use the functions and variables of `others`."""
    kernels, record, errors = translate_module(compiled, others, context_for(flags, scratch))
    report(errors)
    (folder := scratch / "built").mkdir(parents=True)
    if kernels:
        _build(flags, kernels, folder)
    files = {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
    return _packed({**record, "key": key}, files)


def relocatable_image(flags: Flags, compiled: Compiled) -> bytes:
    """With its LLVM text, from which the device link makes the finished one."""
    key = hashlib.sha256(compiled.text.encode()).hexdigest()[:16]
    record = {"key": key, "inputs": [*map(str, compiled.inputs)], "exact": flags.exact}
    return _packed(record, {"device.ll": with_unique_statics(compiled.text, key).encode()})


def linked_images(flags: Flags, objects: Sequence[Path], scratch: Path) -> bytes:
    """A finished image for each relocatable one in some objects and archives."""
    units = {record["key"]: (record, text) for path in objects for record, text in _units(path)}
    images = b""
    for key, (record, text) in units.items():
        compiled = Compiled(text, (), tuple(map(Path, record["inputs"])))
        others = [other for name, (_, other) in units.items() if name != key]
        own = Flags(exact=record["exact"], backends=flags.backends, settings=flags.settings)
        images += finished_image(own, compiled, scratch / key, others, key)
    return images


def _packed(record: Mapping[str, Any], files: Mapping[str, bytes]) -> bytes:
    module = json.dumps({"format": _FORMAT, **record}).encode()
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, contents in sorted({**files, "module.json": module}.items()):
            archive.writestr(zipfile.ZipInfo(name), contents, zipfile.ZIP_DEFLATED)
    return _MAGIC + len(data.getvalue()).to_bytes(8, "little") + data.getvalue()


def _units(path: Path) -> Iterator[tuple[dict[str, Any], str]]:
    data = path.read_bytes()
    for found in re.finditer(_MAGIC + rb"(.{8})(?=PK\x03\x04)", data, re.DOTALL):
        end = found.end() + int.from_bytes(found[1], "little")
        archive = zipfile.ZipFile(io.BytesIO(data[found.end() : end]))
        if "device.ll" in archive.namelist():
            yield json.loads(archive.read("module.json")), archive.read("device.ll").decode()


def _build(flags: Flags, kernels: Sequence[ir.Kernel], folder: Path) -> None:
    """Have `gpubuild compile` run the backends, with its cache and its workers."""
    backends = flags.backends or _BACKENDS
    optional = () if flags.backends else _OPTIONAL
    lines = [f"backends = {json.dumps(backends)}", f"optional-backends = {json.dumps(optional)}"]
    settings = "\n".join(["[tool.gpubuild]", *lines, *flags.settings])
    folder.with_name("pyproject.toml").write_text(settings, "utf-8")
    source = folder.with_name(f"kernels{TRANSLATED}")
    source.write_text(json.dumps([ir.kernel_to_json(kernel) for kernel in kernels]))
    command = ["compile", "--json", str(source), "-o", str(folder)]
    done = subprocess.run([sys.executable, "-m", "gpubuild", *command], capture_output=True)
    if not done.stdout:
        sys.stderr.buffer.write(done.stderr)
        raise Failed
    report(map(_diagnostic, json.loads(done.stdout)["diagnostics"]))


def _diagnostic(data: dict[str, Any]) -> Diagnostic:
    place = data["location"] and ir.Location(*(data["location"][k] for k in ("path", "line")))
    return Diagnostic(data["severity"], data["message"], place, data["remedy"])
