"""The examples of the tutorial, the packaging page and the plugin guide work as they are written.

A block with `title="path"` is a file to write. One with `from="path"` is quoted from that file. In
a `console` block each `$` line is run, and must print the lines under it, where `...` is any text.
"""

import os
import re
import shutil
import textwrap
from pathlib import Path
from typing import get_args

import pytest

from gpubuild import ir

ROOT = Path(__file__).parents[2]


def blocks(page):
    pattern = r'^```(\w+)(?: (title|from)="(.+?)")?\n(.*?)^```$'
    return re.findall(pattern, (ROOT / page).read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.fixture
def follow(tmp_path):
    if not shutil.which("bash"):
        pytest.skip("needs bash")
    variables = {
        "GPUBUILD_FROM": ROOT,
        # This environment has all that the projects require. pip reads the "0" as "no isolation".
        "PIP_NO_BUILD_ISOLATION": "0",
        "PIP_NO_DEPS": "1",
        "PIP_NO_INDEX": "1",
    }

    def follow(page, layered):
        for name in ("pip", "pytest", "gpubuild"):
            (layered.scripts / name).write_text(f'#!/bin/sh\nexec python -m {name} "$@"\n')
            (layered.scripts / name).chmod(0o755)
        variables["PATH"] = f"{layered.scripts}{os.pathsep}{os.environ['PATH']}"
        (folder := tmp_path / "reader").mkdir()
        for language, kind, path, text in blocks(page):
            if kind == "title":
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_text(text, "utf-8")
            steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.M)
            for command, shown in steps if language == "console" else ():
                if command.startswith("cd "):
                    folder /= command.removeprefix("cd ")
                    continue
                status = int(": error: " in shown or "KernelError" in shown)
                output = layered.run(
                    shutil.which("bash"), "-c", command, cwd=folder, status=status, **variables
                )
                pattern = ".*".join(map(re.escape, shown.strip().split("...")))
                assert re.search(pattern, output, re.DOTALL), f"$ {command}\n{output}"
        return folder

    return follow


@pytest.mark.long
def test_the_tutorial(follow, layered, dotnet):
    assert list(follow("docs/tutorial.md", layered).glob("dist/blur-*.whl"))


@pytest.mark.long
def test_the_plugin_guide(follow, samples):
    assert list(follow("docs/plugins.md", samples[1]).glob("kernels/*.so"))


def test_the_debugging_page(follow, layered):
    assert (follow("docs/debugging.md", layered) / "reverse.py").exists()


def test_the_plugin_guide_names_every_kind_of_statement():
    page = (ROOT / "docs/plugins.md").read_text("utf-8")
    table = page.partition("### Statements")[2].partition("\n## ")[0]
    assert [kind for kind in get_args(ir.Statement) if f"`{kind.__name__}`" not in table] == []


@pytest.mark.long
@pytest.mark.parametrize("tool", ["setuptools", "hatchling", "flit_core"])
def test_the_packaging_page(follow, layered, tool, new_project):
    project = new_project(follow("docs/packaging.md", layered) / f"with-{tool}")
    project.narrow("cpu").kernel()
    assert project.wheel().kernels() == ["blur.kernels.scale"]


def test_quotations_match_their_files():
    quotations = [block[2:] for block in blocks("docs/plugins.md") if block[1] == "from"]
    assert quotations
    for path, text in quotations:
        source = (ROOT / path).read_text("utf-8")
        assert any(textwrap.indent(text, " " * depth) in source for depth in range(0, 16, 4)), text
