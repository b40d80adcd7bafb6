"""A tuning file that an earlier release wrote still applies, under today's default settings."""

import json
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

HERE = Path(__file__).parent
TUNING = HERE / "gpubuild-tuning.toml"
PROJECT = """
[project]
name = "plantwo"
version = "1"

[tool.gpubuild]
backends = ["nvvm"]

[tool.gpubuild.nvvm]
architectures = ["sm_90"]
"""


@pytest.mark.parametrize(
    ("kernel", "source"),
    [
        pytest.param("plantwo.kernels.saxpy", "kernels.py", id="python"),
        pytest.param("Filters.Scale", "Filters.cs", id="csharp", marks=pytest.mark.long),
        pytest.param("shift", "shift.cu", id="cuda", marks=pytest.mark.long),
    ],
)
def test_an_entry_applies(tmp_path, kernel, source):
    """The file was written for the sources in the wheel `plantwo`."""
    [wheel] = HERE.glob("plantwo-*.whl")
    names = [f"plantwo/{name}" for name in ("__init__.py", "values.py", source)]
    zipfile.ZipFile(wheel).extractall(tmp_path, names)
    if source == "kernels.py":  # Only the first kernel is tuned.
        text = (tmp_path / names[-1]).read_text()
        (tmp_path / names[-1]).write_text(text[: text.index("@gb.kernel\ndef smooth")])
    (tmp_path / "pyproject.toml").write_text(PROJECT)
    shutil.copy(TUNING, tmp_path)

    command = [sys.executable, "-m", "gpubuild", "build", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert f"the tuning of {kernel} " not in done.stderr

    [entry] = (e for e in tomllib.loads(TUNING.read_text())["tuned"] if e["kernel"] == kernel)
    manifest = json.loads((tmp_path / "plantwo/_gpubuild/manifest.json").read_text())
    [built] = (each for each in manifest["kernels"] if each["name"] == kernel)
    files = built["variants"][0]["stages"][0]["code"]["nvvm"]
    [cubin] = (file for file in files if file["target"] == "sm_90")
    assert cubin["details"]["tuned"]["choice"] == entry["choice"]
