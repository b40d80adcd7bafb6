"""Which files are sources, and which output folder their kernels go to."""

import shutil

import pytest

from gpubuild._host.errors import ConfigError
from gpubuild._host.project.globs import Glob


def built(project, files, settings="", rest=""):
    """Each output folder's kernels, where `a/k.toy` holds the kernel `k`."""
    shutil.rmtree(project.root / "src")
    for name in files.split():
        stem = name.rpartition("/")[2].partition(".")[0]
        project.write(name, f"{stem} 1" if name.endswith(".toy") else "")
    project.configure(settings, rest=rest)
    return outputs(project)


def outputs(project):
    result = project.build()
    assert result.ok, result.render()
    folders = {path.parent for path in result.files}
    return {
        f.parent.relative_to(project.root).as_posix(): [*project.code(folder=f)] for f in folders
    }


LAYOUTS = {
    "src": (
        "src/a/__init__.py src/a/x.toy src/a/deep/er/y.toy src/b/__init__.py src/b/z.toy t/u.toy",
        "",
        {"src/a": ["x", "y"], "src/b": ["z"]},
    ),
    "flat": (
        "a/__init__.py a/x.toy tests/__init__.py tests/t.toy build/lib/a/old.toy notes/n.toy",
        "",
        {"a": ["x"]},
    ),
    "flat, with no Python": ("pkg/x.toy docs/d.toy", "", {"pkg": ["x"]}),
    "named like an output": ("src/a_gpubuild/x.toy", "", {"src/a_gpubuild": ["x"]}),
    "named like a module's output": (
        "src/a.py src/a_gpubuild/__init__.py src/a_gpubuild/x.toy",
        "",
        {"src/a_gpubuild": ["x"]},
    ),
    "namespace": (
        "src/ns/a/__init__.py src/ns/a/x.toy src/ns/b/__init__.py src/ns/b/c/y.toy src/ns/z.toy",
        "",
        {"src/ns/a": ["x"], "src/ns/b": ["y"], "src/ns": ["z"]},
    ),
    "by-products": (
        "pkg/x.toy pkg/obj/a.toy pkg/cs/bin/b.toy pkg/.hidden/c.toy pkg/.#d.toy "
        "pkg/env/pyvenv.cfg pkg/env/e.toy pkg/bin/__init__.py pkg/bin/y.toy",
        "",
        {"pkg": ["x", "y"]},
    ),
    "setuptools' list": (
        "lib/a/__init__.py lib/a/cs/x.toy lib/a/no/__init__.py lib/a/no/n.toy lib/b/y.toy",
        '[tool.setuptools]\npackages = ["a"]\npackage-dir = {"" = "lib"}',
        {"lib/a": ["x"]},
    ),
    "setuptools' find": (
        "one/a/x.toy two/ab/y.toy two/c/z.toy one/a/t/__init__.py one/a/t/t.toy",
        '[tool.setuptools.packages.find]\nwhere = ["one", "two"]\ninclude = ["a*"]\n'
        'exclude = ["*.t"]',
        {"one/a": ["x"], "two/ab": ["y"]},
    ),
    "hatch's packages": (
        "python/a/x.toy python/b/y.toy",
        '[tool.hatch.build.targets.wheel]\npackages = ["python/a"]',
        {"python/a": ["x"]},
    ),
    "hatch's sources": (
        "lib/a/x.toy other/y.toy",
        '[tool.hatch.build.targets.wheel]\nonly-include = ["lib"]\nsources = ["lib"]',
        {"lib/a": ["x"]},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(project, layout):
    files, packaging, expected = LAYOUTS[layout]
    assert built(project, files, rest=packaging) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("setup.py", "setup(package_dir={'': 'lib'})"),
        ("setup.cfg", "[options]\npackage_dir =\n  = lib"),
    ],
)
def test_an_older_project_names_its_folder_elsewhere(project, tmp_path, name, text):
    project.write(name, text)
    assert built(project, "lib/a/x.toy other/y.toy") == {"lib/a": ["x"]}


def test_include_reaches_outside_the_package_and_into_bin(project):
    files = "pkg/__init__.py pkg/no.toy cs/a.toy cs/skip/b.toy cs/bin/c.toy out/bin/d.toy"
    settings = 'include = ["cs/**/*.toy", "out/bin/d.toy"]\nexclude = ["skip"]'
    assert built(project, files, settings) == {"pkg": ["a", "d"]}


def test_an_include_that_finds_nothing_is_a_warning(project):
    project.configure('include = ["kernles/*.toy"]')
    assert "'kernles/*.toy' matches no source" in project.build().render()


def test_an_included_file_needs_one_package_to_go_into(project):
    with pytest.raises(ConfigError, match="no single package"):
        built(project, "a/__init__.py b/__init__.py k/x.toy", 'include = ["k"]')


def test_a_renamed_package_has_its_new_name_in_a_wheel(project, tmp_path):
    rest = '[tool.setuptools]\npackages = ["a"]\npackage-dir = {a = "lib"}'
    assert built(project, "lib/__init__.py lib/x.toy", rest=rest) == {"lib": ["x"]}
    project.build(tmp_path / "wheel")
    assert [*project.code(folder=tmp_path / "wheel/a/_gpubuild")] == ["x"]


def test_a_packaging_tool_can_give_its_own_list(project):
    project.write("src/pkg/a.toy", "a 1")
    project.write("odd/place/b.toy", "b 1")
    assert project.build(packages={"place": project.root / "odd/place"}).kernels == ("b",)


def test_links_are_followed_but_never_twice(project, tmp_path):
    project.write("src/pkg/real/a.toy", "a 1")
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/b.toy").write_text("b 1")
    package = project.root / "src/pkg"
    links = {"out": tmp_path / "outside", "alias": "real", "real/loop": "..", "up": "../.."}
    for name, target in {**links, "dangling.toy": "nowhere", "self": "self"}.items():
        (package / name).symlink_to(target)
    assert outputs(project) == {"src/pkg": ["a", "b"]}
    places = [kernel["place"] for kernel in project.manifest()["kernels"]]
    assert places == ["src/pkg/real/a.toy:1", "src/pkg/out/b.toy:1"]


@pytest.mark.parametrize(
    ("glob", "matching", "others"),
    [
        ("*.cs", "a.cs x/y/a.cs", "a.csproj acs"),
        ("x/*.cs", "x/a.cs", "x/y/a.cs y/x/a.cs"),
        ("./a.cs", "a.cs", "x/a.cs"),
        ("x/**/a.cs", "x/a.cs x/y/z/a.cs", "xa.cs x/ba.cs"),
        ("x/", "x/a y/x/a", "xy/a"),
        ("k[0-4]?.[!c]s", "k1a.fs", "k5a.fs k1a.cs k1/.fs"),
        ("a+(b)[", "a+(b)[", "aab"),
    ],
)
def test_globs(glob, matching, others):
    paths = [*matching.split(), *others.split()]
    assert list(filter(Glob.parse(glob).matches, paths)) == matching.split()
