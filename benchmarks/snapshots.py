"""Writes the IR and the generated code of the benchmark kernels, for every backend.

Run it before and after a change to a pass, and compare the two folders with `diff -r`:

    python -m benchmarks.snapshots FOLDER [--backend NAME] [--unchecked]
"""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

_HERE = Path(__file__).parent
_SOURCES = ("suite/kernels.py", "suite/further.py", "suite/varied.py", "forall_kernels.py")
_FORMS = {"nvvm": ("ir", "ptx"), "cpu": ("ir", "llvm"), "opencl": ("cl",), "wgsl": ("wgsl",)}
_PROJECT = """\
[project]
name = "snapshots"
version = "1"

[tool.gpubuild]
backends = ["{backend}"]
nvvm.architectures = []
cpu.instruction_sets = []
cpu.optimise = false
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--backend", action="append", choices=_FORMS)
    parser.add_argument("--unchecked", action="store_true")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as root:
        (package := Path(root, "snapshots")).mkdir()
        (package / "__init__.py").touch()
        for source in _SOURCES:
            shutil.copy(_HERE / source, package)
        for backend in options.backend or _FORMS:
            settings = _PROJECT.format(backend=backend) + "checked = false\n" * options.unchecked
            Path(root, "pyproject.toml").write_text(settings, "utf-8")
            for form in _FORMS[backend]:
                command = ["inspect", root, "--json", "--backend", backend, "--show", form]
                shown = subprocess.check_output([sys.executable, "-m", "gpubuild", *command])
                texts: dict[str, str] = {}
                for each in json.loads(shown)["forms"]:
                    texts[each["kernel"]] = texts.get(each["kernel"], "") + each["text"]
                for kernel, text in texts.items():
                    (options.folder / f"{kernel}.{backend}.{form}").write_text(text, "utf-8")


if __name__ == "__main__":
    main()
