"""`[tool.gpubuild]`: what is refused, with what advice, and the schema that says the same."""

import codecs
import tomllib

import pytest
from validate_pyproject import api, errors, plugins

from gpubuild._host.errors import ConfigError
from gpubuild._host.project import config, schema

WRONG = [
    ("chekced = true", "no key 'chekced'. Did you mean 'checked'?"),
    ("optional_backends = []", "Did you mean 'optional-backends'?"),
    ('checked = "yes"', "checked must be true, false or \"deferred\", not 'yes'"),
    ("timeout = true", "timeout must be an integer"),
    ("timeout = 0", "at least 1 second"),
    ('include = "*.cs"', 'Write ["*.cs"].'),
    ("exclude = [1]", "must be a list of strings"),
    ('warnings = "eror"', "cannot be 'eror'. Did you mean 'error'?"),
    ('style = "fancy"', "It belongs in [tool.gpubuild.listing]."),
    ("listing = 3", "tool.gpubuild.listing must be a table"),
    (
        'listing.stile = "fancy"',
        "[tool.gpubuild.listing] has no key 'stile'. Did you mean 'style'?",
    ),
    ('listing.style = "baroque"', "The choices are 'fancy', 'plain'."),
    ("listing.checked = true", "It belongs in [tool.gpubuild]."),
]
WRONG_BEYOND_THE_SCHEMA = [
    ('passes = ["dubling"]', "no pass is named 'dubling'. Did you mean 'doubling'?"),
    ('passes = ["listing"]', "'listing' is a backend, not a pass"),
    ('optional-backends = ["narrow"]', "which `backends` does not list"),
    ('include = ["../other/*.cs"]', "inside the project's root"),
    ('listin.style = "fancy"', "Did you mean 'listing'?"),
    ("checked = ", "cannot read"),
]


@pytest.mark.parametrize(("setting", "advice"), WRONG + WRONG_BEYOND_THE_SCHEMA)
def test_a_wrong_setting_is_refused_with_advice(project, setting, advice):
    project.configure(setting)
    with pytest.raises(ConfigError) as caught:
        config.load(project.root)
    assert advice in str(caught.value)
    assert "pyproject.toml" in str(caught.value)


@pytest.mark.parametrize(
    ("backends", "advice"), [(["nvmm"], "Did you mean 'nvvm'?"), ([], "at least one backend")]
)
def test_wrong_backends(project, backends, advice):
    project.configure(backends=backends)
    with pytest.raises(ConfigError, match=advice):
        config.load(project.root)


def test_an_empty_table_gives_the_defaults(project, monkeypatch):
    project.write("pyproject.toml", "\ufeff[tool.gpubuild]")
    found = config.load(project.root)
    assert (found.backends, found.checked) == (("nvvm", "cpu"), "deferred")
    monkeypatch.setenv("GPUBUILD_CHECKED", "1")
    assert config.load(project.root).checked is True
    monkeypatch.setenv("GPUBUILD_CHECKED", "yes")
    with pytest.raises(ConfigError, match="GPUBUILD_CHECKED must be 0 or 1"):
        config.load(project.root)


def test_settings_as_windows_saves_them(project):
    project.configure('# größe\ninclude = [\n\t"""\nsrc/größe""",\n]\nchecked = true')
    path, usual = project.root / "pyproject.toml", config.load(project.root)
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    assert config.load_enclosing(project.root / "src") == usual
    assert usual.include == ("src/größe",)
    path.write_bytes(path.read_bytes().decode("utf-8-sig").encode("utf-16"))
    with pytest.raises(ConfigError, match="'utf-8' codec"):
        config.load(project.root)


def test_a_project_needs_the_table(project):
    project.write("pyproject.toml", '[project]\nname = "pkg"')
    with pytest.raises(ConfigError, match=r"has no \[tool.gpubuild\] table"):
        config.load(project.root)


def test_the_schema_agrees(project):
    validate = api.Validator(extra_plugins=[plugins.PluginWrapper("gpubuild", schema.tool_schema)])

    def check(setting):
        project.configure(setting)
        validate(tomllib.loads((project.root / "pyproject.toml").read_text()))

    check('checked = true\nlisting.style = "fancy"\nnvvm.architectures = ["sm_80"]')
    for setting, _ in WRONG:
        with pytest.raises(errors.ValidationError):
            check(setting)


def test_the_schema_is_registered():
    assert "gpubuild" in {plugin.tool for plugin in plugins.list_from_entry_points()}
