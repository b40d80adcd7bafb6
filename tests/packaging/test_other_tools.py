"""What works in the checkout works after other tools have taken the package on."""

import json
import shutil
import subprocess
import sys
import zipfile

import pytest

import gpubuild as gb

ONE_GPU = '[tool.gpubuild.nvvm]\narchitectures = ["sm_80"]\n'
OWN_VERSION = """\
from importlib.metadata import version
__version__ = version("Blur")
MINOR = int(__version__.split(".")[1])
"""


def test_a_package_reads_its_own_version_and_a_kernel_follows_it(project):
    source = project.kernel(factor="MINOR")
    source.write_text(f"from . import MINOR\n{source.read_text()}")
    project.write("src/blur/__init__.py", OWN_VERSION)
    settings = project.root / "pyproject.toml"
    for old, new in (("1.0", "1.4"), ("1.4", "1.5")):
        settings.write_text(settings.read_text().replace(f'"{old}"', f'"{new}"'))
        project.build_in_place()
        assert project.factor() == int(new[-1])


def test_hatchling_supplies_a_dynamic_version(project, tmp_path):
    pytest.importorskip("hatchling")
    project.configure("hatchling", rest='[tool.hatch.version]\npath = "about.py"')
    settings = project.root / "pyproject.toml"
    settings.write_text(settings.read_text().replace('version = "1.0"', 'dynamic = ["version"]'))
    project.write("about.py", "__version__ = '2.7'")
    source = project.kernel(factor="MINOR")
    source.write_text(f"from . import MINOR\n{source.read_text()}")
    project.write("src/blur/__init__.py", OWN_VERSION)
    assert project.factor(project.wheel().path / "blur/_gpubuild") == 7


@pytest.mark.skipif(sys.platform != "linux", reason="the library must be an ELF file")
def test_a_stripped_library_runs_and_a_damaged_one_does_not(project, tmp_path):
    if not shutil.which("strip"):
        pytest.skip("needs binutils")
    project.kernel()
    project.build_in_place(tmp_path / "wheel")
    folder = tmp_path / "wheel/blur/_gpubuild"
    (kernel,) = json.loads((folder / "manifest.json").read_text())["kernels"]
    library = folder / kernel["variants"][0]["stages"][0]["code"]["cpu"][0]["file"]
    whole = library.read_bytes()
    subprocess.run(["strip", "-s", library], check=True)
    stripped = library.read_bytes()
    assert stripped != whole
    assert project.factor(folder) == 3
    flipped = stripped[:1000] + bytes([stripped[1000] ^ 1]) + stripped[1001:]
    for number, damaged in enumerate([flipped, stripped[:-1], whole[:-1] + b"\1"]):
        copy = shutil.copytree(folder, tmp_path / f"copy{number}")
        (copy / library.name).write_bytes(damaged)
        with pytest.raises(gb.ArtifactError, match="damaged"):
            project.factor(copy)


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="auditwheel repairs Linux wheels")
def test_auditwheel_repairs_and_strips(project, layered, tmp_path):
    pytest.importorskip("auditwheel")
    project.configure(backends=["nvvm", "cpu"], rest=ONE_GPU).kernel()
    project.write("native.c", '#include <stdio.h>\nint hello(void) { return puts(""); }')
    extension = "s.Extension('blur.native', ['native.c'])"
    project.write("setup.py", f"import setuptools as s; s.setup(ext_modules=[{extension}])")
    wheel = project.wheel()
    layered.run(
        "python", "-m", "auditwheel", "repair", "--strip", "-w", tmp_path / "out", wheel.path
    )
    (repaired,) = tmp_path.glob("out/*manylinux*.whl")
    with zipfile.ZipFile(repaired) as archive:
        changed = {n for n in wheel.files if "_gpubuild" in n and archive.read(n) != wheel.files[n]}
    assert {name.rpartition(".")[2] for name in changed} == {"so"}
    assert layered.factor(PYTHONPATH=repaired) == 3


@pytest.mark.long
def test_pyinstaller_freezes_a_program_with_a_wheel_and_a_checkout(
    project, layered, gpubuild_wheel, tmp_path, new_project
):
    pytest.importorskip("PyInstaller")
    project.kernel()
    layered.uv("--no-deps", gpubuild_wheel.path, project.wheel().path)
    checkout = new_project(tmp_path / "checkout").configure()
    checkout.kernel("src/single.py", factor=2)
    checkout.build_in_place()
    checkout.kernel("src/single.py", factor=5)
    text = """\
        import numpy as np, gpubuild as gb, blur.kernels, single
        x = np.ones(1, np.float32)
        for kernel in (blur.kernels.scale, gb.load("blur")["scale"], single.scale):
            kernel[1, 1](x)
        from cuda.bindings import driver
        print(x, driver.CUresult(0).name)
        """
    program = checkout.write("program.py", text)
    unwanted = [f"--exclude-module={name}" for name in ("setuptools", "pytest", "yaml", "psutil")]
    flags = ["--paths", checkout.root / "src", *unwanted]
    layered.run("python", "-m", "PyInstaller", *flags, program, PYINSTALLER_CONFIG_DIR=tmp_path)
    shutil.rmtree(checkout.root)
    frozen = layered.folder / "dist/program/program"
    assert layered.run(frozen, GPUBUILD_DEVICE="cpu") == "[45.] CUDA_SUCCESS\n"
    assert not list(frozen.parent.rglob("llvmlite"))
