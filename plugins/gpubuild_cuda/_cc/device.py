"""Compiles one `.cu` file: its kernels into an image, and then its host code, which holds that.

An image is its size, in 8 bytes, and a zip archive of an output folder with `module.json` in it.
docs/contributing/cuda-frontend.md describes that file.
"""

from __future__ import annotations

import io
import json
import os
import subprocess
import sys
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from gpubuild import ir
from gpubuild.plugin import Context, Diagnostic

from .._clang.compiling import Job
from .._frontend import TRANSLATED, CudaFrontend
from .._program import translate_module
from .flags import Flags
from .host import Failed, clang_for_programs

_BACKENDS = ("nvvm", "cpu", "opencl", "wgsl")
_OPTIONAL = ("opencl", "wgsl")


def compile_cuda(flags: Flags, source: str, output: str, scratch: Path) -> None:
    options = {option.name: option.default for option in CudaFrontend.options}
    options |= {"include-dirs": (*flags.include_folders,), "defines": (*flags.defines,)}
    context = Context(Path.cwd(), {**options, "exact": flags.exact}, scratch)
    # The headers need C++17, in which all but a few older programs mean what they did.
    newer = [f"-std={flags.standard}"] * flags.standard.endswith(("20", "23"))
    path = Path(os.path.abspath(source))
    job = Job(clang_for_programs(flags), path, context, scratch, (), newer + flags.preprocessor)
    compiled = job.run()
    _report(compiled.errors)
    # clang would link OpenMP's loops with a library of its own.
    command = [
        *job.host_command(),
        *(f for f in flags.host if not f.startswith(("-fopenmp", "-W"))),
    ]
    if flags.action != "preprocess":
        kernels, module, errors = translate_module(path, compiled, context)
        _report(errors)
        (image := scratch / "image").write_bytes(_image(flags, kernels, module, scratch))
        command += "-c", "-Xclang", "-fcuda-include-gpubinary", "-Xclang", str(image)
    if flags.action == "cuda":  # A file that the host's compiler turns into the same object.
        command += "-S", "-g0", "-fno-integrated-as", "-o", "-"
        assembly = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        Path(output).write_bytes(b'asm(R"gpubuild(\n' + assembly + b')gpubuild");\n')
    else:
        subprocess.run([*command, "-o", output], check=True)


def _image(
    flags: Flags, kernels: Sequence[ir.Kernel], module: dict[str, Any], scratch: Path
) -> bytes:
    (folder := scratch / "built").mkdir()
    if kernels:
        _build(flags, kernels, folder)
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        files = {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
        for name, contents in sorted({**files, "module.json": json.dumps(module).encode()}.items()):
            archive.writestr(zipfile.ZipInfo(name), contents, zipfile.ZIP_DEFLATED)
    return len(data.getvalue()).to_bytes(8, "little") + data.getvalue()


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
    _report(map(_diagnostic, json.loads(done.stdout)["diagnostics"]))


def _diagnostic(data: dict[str, Any]) -> Diagnostic:
    place = data["location"] and ir.Location(*(data["location"][k] for k in ("path", "line")))
    return Diagnostic(data["severity"], data["message"], place, data["remedy"])


def _report(diagnostics: Iterable[Diagnostic]) -> None:
    """Print them as compilers do, and stop if one is an error."""
    found = list(dict.fromkeys(diagnostics))
    for each in found:
        remedy = "" if "[tool.gpubuild" in each.remedy else each.remedy
        text = ". ".join(filter(None, (each.message, remedy)))
        print(f"{each.location or 'gpubuild cc'}: {each.severity}: {text}", file=sys.stderr)
        calls = each.location.chain()[1:] if each.location else []
        for place, note in (*each.notes, *((call, "called from here") for call in calls)):
            print(f"{place}: note: {note}", file=sys.stderr)
    if any(each.severity == "error" for each in found):
        raise Failed
