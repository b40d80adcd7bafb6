"""Projects to package, and environments to install them in. Nothing here uses a package index."""

import base64
import csv
import hashlib
import importlib.machinery
import json
import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
import tarfile
import textwrap
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import gpubuild as gb
from gpubuild._host.build import project as host

ROOT = Path(__file__).parents[2]
BY_PRODUCTS = "__pycache__", "*.egg-info", ".*_cache", "_gpubuild", "dist", "bin", "obj"

BACKENDS = {"setuptools": "setuptools.build_meta", "hatchling": "hatchling.build"}

KERNEL = """\
import gpubuild as gb

@gb.kernel
def scale(x: gb.Array[gb.f32]) -> None:
    x[gb.global_idx.x] *= {factor}
"""

LAUNCH = """\
import numpy as np, gpubuild as gb, {module}
x = np.ones(4, np.float32)
{module}.scale[1, 4](x)
gb.load({package!r})["{module}.scale"][1, 4](x)
print(x[3] ** 0.5)
"""


def run(*command, cwd=None, status=0, **variables):
    """Run a program, check its exit status, and give all that it printed."""
    done = subprocess.run(
        [*map(str, command)],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        timeout=600,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


class Wheel:
    def __init__(self, path):
        self.path = path
        self.tag = path.stem.split("-", 2)[2]
        with zipfile.ZipFile(path) as archive:
            self.files = {name: archive.read(name) for name in archive.namelist()}

    def check_record(self):
        """RECORD lists every file, with its true digest and size."""
        rows = {name: rest for name, *rest in csv.reader(self.metadata("RECORD").splitlines())}
        assert rows.keys() == self.files.keys()
        for name, data in self.files.items():
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            is_record = name.endswith("-info/RECORD")
            assert rows[name] == (["", ""] if is_record else [f"sha256={digest}", str(len(data))])

    def metadata(self, name):
        (data,) = (data for path, data in self.files.items() if path.endswith(f"-info/{name}"))
        return data.decode()

    def manifest(self, folder="blur/_gpubuild"):
        return json.loads(self.files[f"{folder}/manifest.json"])

    def kernels(self, folder="blur/_gpubuild"):
        return [kernel["name"] for kernel in self.manifest(folder)["kernels"]]


class Project:
    """A project that is built through its backend's hooks, as pip and uv would build it."""

    def __init__(self, root):
        self.root = root

    def configure(self, tool="setuptools", backends=("cpu",), rest="", requires=()):
        backend = BACKENDS.get(tool, "gpubuild.backend")
        wraps = "" if tool in BACKENDS else f'wraps = "{tool}"'
        hook = "[tool.hatch.build.hooks.gpubuild]" if tool == "hatchling" else ""
        text = f"""\
            [build-system]
            requires = {json.dumps([tool, *requires])}
            build-backend = "{backend}"
            [project]
            name = "blur"
            version = "1.0"
            description = "Blurs"
            {hook}
            [tool.gpubuild]
            {wraps}
            cpu.instruction_sets = []
            backends = {json.dumps(backends)}
            """
        self.write("pyproject.toml", textwrap.dedent(text) + textwrap.dedent(rest))
        return self

    def write(self, name, text=""):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), "utf-8")
        return path

    def kernel(self, name="src/blur/kernels.py", factor=3):
        """Write a module with the kernel `scale`, in a regular package unless it stands alone."""
        path = self.write(name, KERNEL.format(factor=factor))
        if path.parent.name == "blur":
            path.with_name("__init__.py").touch()
        return path

    def narrow(self, *backends):
        """Have a project's kernels compiled for few targets, in place of what it says."""
        settings = self.root / "pyproject.toml"
        text = re.sub(r"(?m)^backends = .*\n", "", settings.read_text())
        few = 'nvvm.architectures = ["sm_80"]\ncpu.instruction_sets = []\n'
        table = f"\n[tool.gpubuild]\nbackends = {json.dumps(backends)}\n{few}"
        settings.write_text(text.replace("\n[tool.gpubuild]\n", table))
        return self

    def commit(self):
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Start"]):
            run(*git, *arguments, cwd=self.root)

    def build_in_place(self, into=None):
        result = host.build(self.root, into)
        assert result.ok, result.render()
        return result

    def factor(self, folder=None):
        """What the built `scale` multiplies by, in this process."""
        x = gb.device("cpu").to_device(np.ones(1, np.float32))
        gb.load(folder or self.root / "src/blur/_gpubuild")["scale"][1, 1](x)
        return x.to_numpy()[0]

    def hook(self, name, python=sys.executable, settings=None, **options):
        script = f"""if True:
            import importlib, sys, tomllib, types
            with open("pyproject.toml", "rb") as file:
                backend = tomllib.load(file)["build-system"]["build-backend"]
            if backend.startswith("setuptools"):  # This plugin would hide setup.cfg's `cmdclass`.
                idle = types.SimpleNamespace(finalize_distribution_options=lambda _: None)
                sys.modules["scikit_build_core.setuptools.build_cmake"] = idle
            importlib.import_module(backend).{name}({str(self.root.parent / "dist")!r}, {settings})
            """
        shutil.rmtree(self.root.parent / "dist", ignore_errors=True)
        self.output = run(python, "-c", script, cwd=self.root, **options)
        return list(self.root.parent.glob("dist/*"))

    def wheel(self, **options):
        (path,) = self.hook("build_wheel", **options)
        return Wheel(path)

    def sdist(self):
        """The project as its sdist has it."""
        (path,) = self.hook("build_sdist")
        with tarfile.open(path) as archive:
            archive.extractall(self.root.parent / "unpacked", filter="data")
        (root,) = self.root.parent.glob("unpacked/*")
        return Project(root.rename(root.with_name("project")))

    def failure(self, hook="build_wheel", **options):
        """What a build that must fail prints."""
        assert self.hook(hook, status=1, **options) == []
        assert "Traceback" not in self.output
        return self.output

    def files(self, folder=""):
        paths = sorted(path for path in (self.root / folder).rglob("*") if path.is_file())
        return {path.relative_to(self.root).as_posix(): path.read_bytes() for path in paths}


class Environment:
    """A virtual environment. With `layered`, it also sees the one that runs the tests."""

    def __init__(self, folder, layered=False):
        venv.create(folder, symlinks=os.name != "nt")
        paths = sysconfig.get_paths("venv", {"base": folder, "platbase": folder})
        self.folder, self.scripts = folder, Path(paths["scripts"])
        self.python = self.scripts / "python"
        self.variables = {} if layered else {"PYTHONPATH": ""}
        if layered:
            lines = [f"import site; site.addsitedir({p!r})\n" for p in site.getsitepackages()]
            Path(paths["purelib"], "outer.pth").write_text("".join(lines))

    def run(self, program, *arguments, cwd=None, **options):
        options = self.variables | options
        return run(self.scripts / program, *arguments, cwd=cwd or self.folder, **options)

    def pip(self, *arguments, **options):
        # Importing pip would break a later import of setuptools in this process.
        if not (spec := importlib.machinery.PathFinder.find_spec("pip")):
            pytest.skip("needs pip")
        entry = Path(spec.origin).with_name("__pip-runner__.py")
        return self.run("python", entry, "install", "--no-index", *arguments, **options)

    def uv(self, *arguments, **options):
        program = pytest.importorskip("uv").find_uv_bin()
        return self.run(
            program, "pip", "install", "-p", self.python, "--no-index", *arguments, **options
        )

    def factor(self, module="blur.kernels", package="blur", **options):
        """What the installed `scale` multiplies by, without compiling."""
        script = LAUNCH.format(module=module, package=package)
        options = {"GPUBUILD_JIT": "0", "GPUBUILD_DEVICE": "cpu"} | options
        return float(self.run("python", "-c", script, **options))


@pytest.fixture(scope="module", autouse=True)
def _private_caches(tmp_path_factory):
    folder = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GPUBUILD_CACHE", str(folder / "packaging-cache"))
        patch.setenv("UV_CACHE_DIR", str(folder / "uv-cache"))
        patch.setenv("UV_NO_CONFIG", "1")
        patch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)  # For meson.
        patch.setenv("PIP_CONFIG_FILE", os.devnull)
        patch.setenv("PIP_NO_CACHE_DIR", "1")
        patch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
        for name in ("GPUBUILD_FROM", "GPUBUILD_CHECKED", "GPUBUILD_JIT", "PIP_FIND_LINKS"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture
def new_project():
    return Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project").configure()


@pytest.fixture(params=["setuptools", "hatchling"])
def tool(request):
    pytest.importorskip(request.param)
    return request.param


@pytest.fixture
def layered(tmp_path):
    return Environment(tmp_path / "layered", layered=True)


@pytest.fixture
def empty(tmp_path):
    return Environment(tmp_path / "empty")


@pytest.fixture(scope="session")
def copy_of():
    """Copies a folder of the checkout, since building writes to it."""

    def ignore(folder, names):
        build = ["build"] * ("__init__.py" not in names)
        return shutil.ignore_patterns(*BY_PRODUCTS, *build)(folder, names)

    return lambda name, target: Path(shutil.copytree(ROOT / name, target, ignore=ignore))


@pytest.fixture(scope="session")
def samples(tmp_path_factory, copy_of):
    """A copy of the sample plugins, and an environment in which they are installed."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    root = copy_of("samples", tmp_path_factory.mktemp("samples") / "samples")
    environment = Environment(root.with_name("environment"), layered=True)
    cache = {"UV_CACHE_DIR": tmp_path_factory.getbasetemp() / "uv-cache"}
    environment.uv("--no-build-isolation", root / "formula", root / "serial", **cache)
    return root, environment


@pytest.fixture(scope="session")
def checkout(tmp_path_factory, copy_of):
    """A git repository of gpubuild as it is now."""
    folder = tmp_path_factory.mktemp("checkout") / "gpubuild"
    for name in ("gpubuild", "runtime", "plugins", "example_project"):
        copy_of(name, folder / name)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    Project(folder).commit()
    return folder


@pytest.fixture(scope="session")
def gpubuild_wheel(tmp_path_factory, checkout):
    """gpubuild's own wheel, made from its sdist."""
    folder = tmp_path_factory.mktemp("wheel") / "gpubuild"
    shutil.copytree(checkout, folder, ignore=shutil.ignore_patterns(".git"))
    return Project(folder).sdist().wheel()


@pytest.fixture(scope="session")
def wheelhouse(tmp_path_factory, gpubuild_wheel):
    """Wheels of what gpubuild[csharp] declares, and nothing more, made from this environment."""
    folder = tmp_path_factory.mktemp("wheelhouse")
    own = gpubuild_wheel.metadata("METADATA").splitlines()
    own = [line.partition(": ")[2] for line in own if line.startswith("Requires-Dist")]
    pending, done = ["setuptools", *_wanted(own, "build"), *_wanted(own, "csharp")], {"gpubuild"}
    while pending:
        if (name := canonicalize_name(pending.pop())) not in done:
            done.add(name)
            try:
                distribution = metadata.distribution(name)
            except metadata.PackageNotFoundError:
                pytest.skip(f"needs {name} installed, to make a wheel of it")
            _repack(distribution, folder)
            pending += _wanted(distribution.requires or (), "")
    return folder


@pytest.fixture(scope="session")
def runtime(tmp_path_factory, gpubuild_wheel, wheelhouse):
    """A user's environment: gpubuild with no extra, and setuptools."""
    environment = Environment(tmp_path_factory.mktemp("runtime"))
    cache = {"UV_CACHE_DIR": tmp_path_factory.getbasetemp() / "uv-cache"}
    environment.uv("-f", wheelhouse, gpubuild_wheel.path, "setuptools", **cache)
    return environment


def _wanted(requirements, extra):
    parsed = map(Requirement, requirements)
    return [r.name for r in parsed if r.marker is None or r.marker.evaluate({"extra": extra})]


def _repack(distribution, folder):
    lines = distribution.read_text("WHEEL").splitlines()
    tag = [line.removeprefix("Tag: ") for line in lines if line.startswith("Tag: ")][-1]
    name = canonicalize_name(distribution.name).replace("-", "_")
    installers = ("RECORD", "INSTALLER", "REQUESTED", "direct_url.json")
    (record,) = (f for f in distribution.files if f.name == "RECORD" and len(f.parts) == 2)
    files = [f for f in distribution.files if f.hash and f.parts[0] != ".."]
    files = [f for f in files if f.parent != record.parent or f.name not in installers]
    with zipfile.ZipFile(folder / f"{name}-{distribution.version}-{tag}.whl", "w") as archive:
        for file in files:
            archive.writestr(
                zipfile.ZipInfo.from_file(file.locate(), file.as_posix(), strict_timestamps=False),
                file.read_binary(),
            )
        rows = "".join(f'"{f.as_posix()}",sha256={f.hash.value},{f.size}\n' for f in files)
        archive.writestr(record.as_posix(), f"{rows}{record.as_posix()},,\n")
