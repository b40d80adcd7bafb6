"""What goes into a wheel, and its tag, under both setuptools and hatchling."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from packaging.tags import sys_tags

from gpubuild._packaging.tags import platform_tag

ONE_GPU = '[tool.gpubuild.nvvm]\narchitectures = ["sm_80"]\n'


@pytest.mark.parametrize(
    ("path", "module", "package", "output"),
    [
        ("src/blur/kernels.py", "blur.kernels", "blur", "blur/_gpubuild"),
        pytest.param(
            "blur/kernels.py", "blur.kernels", "blur", "blur/_gpubuild", marks=pytest.mark.long
        ),
        pytest.param(
            "acme/blur/kernels.py",
            "acme.blur.kernels",
            "acme.blur",
            "acme/blur/_gpubuild",
            marks=pytest.mark.long,
        ),
        pytest.param("blur.py", "blur", "blur", "blur_gpubuild", marks=pytest.mark.long),
    ],
    ids=["src", "flat", "namespace", "module"],
)
def test_each_layout_runs_from_its_wheel_and_no_old_artifact_ships(
    project, tool, layered, path, module, package, output
):
    project.configure(tool).kernel(path, factor=2)
    project.build_in_place()
    (old,) = project.root.glob(f"**/{output}")
    (old / "generated.py").touch()
    before = project.files(old)
    project.kernel(path, factor=5)

    wheel = project.wheel()

    manifest = wheel.manifest(output)
    listed = {f"{output}/{name}" for name in re.findall(r'"file": "(.*?)"', json.dumps(manifest))}
    assert {name for name in wheel.files if "_gpubuild" in name} - listed == {
        f"{output}/manifest.json"
    }
    assert manifest["project"] is None
    assert project.files(old) == before
    assert wheel.tag.startswith("py3-none-")
    assert wheel.tag in {str(tag) for tag in sys_tags() if tag.platform != "any"}
    assert f"Tag: {wheel.tag}\n" in wheel.metadata("WHEEL")
    assert "Root-Is-Purelib: false" in wheel.metadata("WHEEL")
    layered.uv("--no-deps", wheel.path)
    assert layered.factor(module, package) == 5


@pytest.mark.skipif(sys.platform != "linux", reason="auditwheel judges Linux wheels")
@pytest.mark.long
def test_auditwheel_agrees_with_the_tag(project):
    pytest.importorskip("auditwheel")
    project.kernel()
    wheel = project.wheel()
    shown = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", wheel.path])
    assert f'"{wheel.tag.removeprefix("py3-none-")}"' in shown.decode()


@pytest.mark.long
def test_a_later_hatchling_hook_can_ask_for_the_tag_of_an_extension_module(project):
    pytest.importorskip("hatchling")
    project.configure("hatchling", rest="[tool.hatch.build.hooks.custom]").kernel()
    project.write(
        "hatch_build.py",
        """\
        from hatchling.builders.hooks.plugin.interface import BuildHookInterface

        class Extension(BuildHookInterface):
            def initialize(self, version, build_data):
                build_data["infer_tag"] = True
        """,
    )
    assert project.wheel().tag.startswith("cp3")


@pytest.mark.long
def test_a_wheel_without_native_code_is_pure_and_may_import_what_the_build_lacks(project, tool):
    project.configure(tool, ["nvvm"], ONE_GPU).kernel()
    project.write("src/blur/__init__.py", "import not_installed.plots\nfrom . import kernels")
    wheel = project.wheel()
    assert wheel.kernels() == ["blur.kernels.scale"]
    assert wheel.tag == "py3-none-any"
    assert "Root-Is-Purelib: true" in wheel.metadata("WHEEL")
    assert {name.rpartition(".")[2] for name in wheel.files if "/_gpubuild/" in name} == {
        "json",
        "ptx",
        "cubin",
    }


@pytest.mark.parametrize(
    ("platforms", "tag"),
    [
        ([], "any"),
        (["win_amd64"], "win_amd64"),
        (["manylinux_2_5_x86_64", "manylinux_2_28_x86_64"], "manylinux_2_28_x86_64"),
        (["manylinux_2_5_x86_64", "linux_x86_64"], "linux_x86_64"),
        (["macosx_11_0_arm64", "macosx_14_0_arm64"], "macosx_14_0_arm64"),
        (["manylinux_2_17_aarch64", "linux_x86_64"], None),
        (["manylinux_2_5_x86_64", "musllinux_1_2_x86_64"], None),
        (["macosx_11_0_x86_64", "linux_x86_64"], None),
    ],
)
def test_the_tag_is_the_most_demanding_of_the_backends(platforms, tag):
    assert platform_tag(platforms) == tag


@pytest.mark.long
def test_a_renamed_module_ships_only_under_its_new_name(project, tool):
    project.configure(tool).kernel("src/blur/old.py")
    if tool == "setuptools":  # As an earlier tool, or an earlier version of this one, leaves it.
        command = [sys.executable, "-c", "from setuptools import setup; setup()", "build"]
        subprocess.run(command, cwd=project.root, check=True)
        assert (project.root / "build/lib/blur/_gpubuild/manifest.json").exists()
    else:
        project.build_in_place()
    (project.root / "src/blur/old.py").rename(project.root / "src/blur/new.py")
    wheel = project.wheel()
    assert wheel.kernels() == ["blur.new.scale"]
    assert not [name for name in wheel.files if "old" in name]


@pytest.mark.long
def test_artifacts_that_the_project_lists_as_data_do_not_ship(project):
    project.configure(rest='[tool.setuptools.package-data]\n"*" = ["**/*"]')
    project.write("MANIFEST.in", "graft src")
    project.kernel()
    project.write("src/blur/_gpubuild/draft.ptx")
    project.write("src/blur/notes.txt")
    wheel = project.wheel()
    assert "blur/notes.txt" in wheel.files
    assert "blur/_gpubuild/draft.ptx" not in wheel.files
    assert not [name for name in project.sdist().files() if "_gpubuild" in name]


@pytest.mark.long
def test_two_builds_give_the_same_bytes_with_no_absolute_path(tmp_path, new_project, tool, dotnet):
    wheels = []
    # The compilers are the same under both tools, so the slow ones run under one.
    backends = ["nvvm", "cpu"] if tool == "setuptools" else ["cpu"]
    for seed, place in enumerate(["first", "my kernels/größe"]):
        project = new_project(tmp_path / place / "project").configure(tool, backends, ONE_GPU)
        project.kernel(factor="FACTORS[1]")
        source = project.root / "src/blur/kernels.py"
        source.write_text(f"from .tables import FACTORS\n{source.read_text()}")
        project.write("src/blur/tables.py", "FACTORS = (2, 3)")
        if tool == "setuptools":
            project.write(
                "src/blur/Fill.cs",
                "static class Fill { [GpuBuild.Kernel] static void One(int[] x) { x[0] = 1; } }",
            )
        (temporary := tmp_path / place / "temporary").mkdir()
        wheel = project.wheel(
            PYTHONHASHSEED=seed,
            SOURCE_DATE_EPOCH=1_700_000_000,
            TMPDIR=temporary,
            GPUBUILD_CACHE=tmp_path / place / "cache",
        )
        assert not list(temporary.glob("wheel-*"))
        wheels.append(wheel)
    assert wheels[0].files == wheels[1].files
    assert wheels[0].path.read_bytes() == wheels[1].path.read_bytes()
    for place in (tmp_path.name, sys.prefix, os.path.dirname(sys.modules["gpubuild"].__file__)):
        assert not [name for name, data in wheels[0].files.items() if place.encode() in data]


@pytest.mark.long
def test_only_packages_that_ship_get_artifacts(project, tool):
    project.configure(tool, rest='[tool.setuptools.packages.find]\nwhere=["src"]\ninclude=["blur"]')
    project.kernel()
    project.kernel("src/scratch/trial.py", factor="missing")
    project.write("src/scratch/__init__.py")
    assert {name.partition("/")[0] for name in project.wheel().files} == {
        "blur",
        "blur-1.0.dist-info",
    }


@pytest.mark.long
def test_a_project_keeps_its_own_commands_and_extension_modules(project, layered):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    project.kernel("lib/blur/kernels.py")
    project.write("native.c", "int nothing;")
    project.write(
        "setup.py",
        """\
        from setuptools import Extension, setup
        from setuptools.command.bdist_wheel import bdist_wheel
        from setuptools.command.build import build

        class Build(build):
            sub_commands = [("build_py", None), ("build_ext", None)]

        class Numbered(bdist_wheel):
            def finalize_options(self):
                self.build_number = "7"
                super().finalize_options()

        setup(
            packages=["blur"],
            package_dir={"": "lib"},
            ext_modules=[Extension("blur.native", ["native.c"])],
            cmdclass={"build": Build, "bdist_wheel": Numbered},
        )
        """,
    )
    wheel = project.wheel()
    assert wheel.tag.startswith(f"7-cp{sys.version_info.major}{sys.version_info.minor}-")
    assert "manylinux" not in wheel.tag
    assert any(name.startswith("blur/native.") for name in wheel.files)
    assert layered.factor(PYTHONPATH=wheel.path) == 3


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("pyproject.toml", '[tool.setuptools.cmdclass]\nbuild_py = "blur.steps.Loud"\n'),
        ("setup.cfg", "[options]\npackage_dir = =src\ncmdclass =\n  build_py = blur.steps.Loud\n"),
    ],
)
@pytest.mark.long
def test_a_cmdclass_table_and_the_hook_both_take_effect(project, file, text):
    project.kernel()
    project.write(
        "src/blur/steps.py",
        """\
        from setuptools.command.build_py import build_py

        class Loud(build_py):
            def run(self):
                print("the project's own step")
                super().run()
        """,
    )
    with open(project.root / file, "a") as settings:
        settings.write(text)
    assert project.wheel().kernels() == ["blur.kernels.scale"]
    assert "the project's own step" in project.output


def test_other_projects_pay_for_no_import(project):
    project.write("pyproject.toml", '[project]\nname = "other"\ndependencies = ["gpubuild"]')
    script = """if True:
        import json, sys, setuptools
        setuptools.Distribution()
        ours = ("gpubuild", "numpy", "pluggy")
        print(json.dumps(sorted(name for name in sys.modules if name.startswith(ours))))
        """
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=project.root)
    hook = "gpubuild._packaging.setuptools_hook"
    assert json.loads(loaded) == ["gpubuild", "gpubuild._packaging", hook]
