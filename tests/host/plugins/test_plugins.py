"""Plugins that are broken, clash or misbehave are named, and stop only the builds that use them."""

import os

import pytest

from gpubuild._host.errors import ConfigError
from gpubuild._host.plugins import workers

BACKEND = """
from gpubuild.plugin import Backend, hookimpl

class Mine(Backend):
    name = {name!r}
    interface_version = {version}
    capabilities = frozenset()
    def compile(self, kernel, context): ...

@hookimpl
def {hook}():
    return [{item}]
"""


def backend(name="acme", version=1, hook="gpubuild_backends", item="Mine()"):
    return BACKEND.format(name=name, version=version, hook=hook, item=item)


BROKEN = {
    "import": ("import no_such_library", "No module named 'no_such_library'"),
    "exit": ("raise SystemExit('no licence')", "no licence"),
    "version": (backend(version=99), "written for 99"),
    "hook's name": (backend(hook="gpubuild_backend"), "gpubuild_backend"),
    "class for instance": (backend(item="Mine"), "not an instance of Backend"),
    "no hook": ("", "no function marked with `hookimpl`"),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_plugin_stops_only_a_build_that_uses_it(project, install, fault):
    source, reason = BROKEN[fault]
    install("acme", source, "acme-kernels", "2.5")
    project.write("src/pkg/k.toy", "a 1")
    project.configure('warnings = "error"')
    assert project.compiled() == ["a"]
    for settings in ({"backends": ["acme"]}, {"settings": "acme.level = 1"}):
        project.configure(**settings)
        with pytest.raises(ConfigError, match=r"from acme-kernels 2\.5") as caught:
            project.build()
        assert reason in str(caught.value)


def test_a_broken_frontend_never_drops_kernels_in_silence(project, install):
    install("acme", "import no_such_library", "acme-kernels")
    with pytest.raises(ConfigError, match="acme-kernels"):
        project.build()  # No other frontend finds anything.
    project.write("src/pkg/k.toy", "a 1")
    assert "warning: the plugin 'acme' (from acme-kernels 1.0)" in project.build().render()

    project.configure(rest='[build-system]\nrequires = ["Acme_Kernels>=1"]')
    with pytest.raises(ConfigError, match="acme-kernels"):
        project.build()

    project.configure()
    manifest = project.output / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"frontend":"toy"', '"frontend":"acme"'))
    with pytest.raises(ConfigError, match="acme-kernels"):
        project.build()


def test_a_name_clash_names_both_distributions(project, install):
    install("acme", backend("narrow"), "acme-kernels")
    project.write("src/pkg/k.toy", "a 1")
    assert project.compiled() == ["a"]
    project.configure(backends=["narrow"])
    with pytest.raises(ConfigError, match=r"acme-kernels 1\.0.* same name .*toy-plugin 1\.0"):
        project.build()


@pytest.mark.parametrize(("name", "words"), [("toy", "same name"), ("rival", "claimed by both")])
def test_two_frontends_cannot_share_a_name_or_a_file(project, install, name, words):
    source = f"""
        import toy_plugin
        from gpubuild.plugin import hookimpl

        @hookimpl
        def gpubuild_frontends():
            return [type("Rival", (toy_plugin.ToyFrontend,), {{"name": {name!r}}})()]
    """
    install("acme", source)
    project.write("src/pkg/k.toy", "a 1")
    with pytest.raises(ConfigError, match=words):
        project.build()


@pytest.mark.parametrize(
    ("step", "plugin"), [("translate", "the toy frontend"), ("compile", "the listing backend")]
)
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("raises", ["KeyError: 'oops'", "a bug in toy-plugin"]),
        ("crashes", ["crashed (Aborted)", "LLVM ERROR: out of luck"]),
        ("exits", ["status 3"]),
        ("hangs", ["did not finish in 2 s", "raise `timeout`"]),
    ],
)
def test_a_failure_in_a_plugin_is_a_diagnostic(project, step, plugin, fault, words):
    project.write("src/pkg/good.toy", "good 1")
    project.compiled()
    before = project.published()
    project.configure("timeout = 2" if fault == "hangs" else "")
    project.write("src/pkg/bad.toy", f"{step}_{fault} 1")
    project.write("src/pkg/other.toy", "error also wrong")
    result = project.build()
    text = result.render()
    assert not result.ok
    for expected in (f"{plugin} (from toy-plugin 1.0)", "also wrong", *words):
        assert expected in text
    assert "Traceback" not in text
    assert project.published() == before
    for call in project.calls("pid"):
        with pytest.raises(ProcessLookupError):
            os.kill(int(call.split()[1]), 0)


def test_a_missing_tool_is_one_line(project):
    project.write("src/pkg/a.toy", "translate_lacks_tool 1")
    project.write("src/pkg/b.toy", "compile_lacks_tool 1")
    assert project.build().render() == "gpubuild: error: toyc is missing: install toy[tools]"


@pytest.mark.parametrize(
    ("kernel", "plugin"), [("invalid", "the toy frontend"), ("spoilt", "the doubling pass")]
)
def test_invalid_ir_is_the_fault_of_its_maker(project, kernel, plugin):
    project.configure('passes = ["doubling"]')
    project.write("src/pkg/k.toy", f"{kernel} 1")
    text = project.build().render()
    assert f"k.toy:1:1: error: {plugin} (from toy-plugin 1.0) gave invalid IR for {kernel}" in text
    assert project.calls("compile") == []


def test_passes_run_only_when_listed(project):
    project.write("src/pkg/k.toy", "a 3")
    for passes, value in (([], 3.0), (["doubling"], 6.0), (["doubling"] * 2, 12.0)):
        project.configure(f"passes = {passes}")
        project.compiled()
        assert project.code() == {"a": f"a [{value}] full"}


@pytest.mark.long
def test_workers_can_start_without_a_fork(project, monkeypatch):
    monkeypatch.setattr(workers, "START_METHOD", "spawn")
    project.write("src/pkg/k.toy", "a 3")
    assert project.compiled() == ["a"]
    assert project.code() == {"a": "a [3.0] full"}
