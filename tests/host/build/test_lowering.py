"""What the host checks between a frontend and a backend, and what it puts in the manifest."""

from pathlib import Path

import pytest

from gpubuild import ir
from gpubuild._host import diagnostics
from gpubuild.plugin import Diagnostic


def test_a_missing_capability_is_a_located_error(project):
    project.configure(backends=["listing", "narrow"])
    project.write("src/pkg/k.toy", "a 1\nwide 2")
    first, second = project.build(), project.build()
    assert first.render().startswith(
        "src/pkg/k.toy:2:1: error: the narrow backend does not support f64 values"
    )
    assert second.diagnostics == first.diagnostics
    assert not project.output.exists()


def test_an_optional_backend_leaves_out_only_what_it_refuses(project):
    backends = ["narrow", "listing"]
    project.configure(f"optional-backends = {backends}", backends)
    project.write("src/pkg/k.toy", "a 1\nwide 2\nrefused 3")
    result = project.build()
    assert (result.diagnostics, result.omitted) == (
        (),
        (("refused", "listing"), ("wide", "narrow")),
    )
    assert ([*project.code()], [*project.code("narrow")]) == (["a", "wide"], ["a", "refused"])
    assert project.manifest()["kernels"][2]["variants"][0]["omitted"] == {
        "narrow": "the narrow backend does not support f64 values (src/pkg/k.toy:2)"
    }
    project.write("src/pkg/k.toy", "big_shared 1")
    assert "needs 80,000 bytes of shared memory" in project.build().render()


def test_two_kernels_cannot_share_a_name(project):
    project.write("src/pkg/a.toy", "k 1")
    project.write("src/pkg/b.toy", "k 2")
    text = project.build().render()
    assert "b.toy:1:1: error: two kernels are named k" in text
    assert "a.toy:1:1: note: the other is here" in text
    project.write("src/pkg/b.toy", "twice 1\ntwice 2")
    assert "b.toy:2:1: error: two kernels are named twice, and take" in project.build().render()


def test_warnings_outlast_the_cache_and_can_be_errors(project):
    project.write("src/pkg/k.toy", "a 1\nwarning mind this")
    for _ in range(2):
        result = project.build()
        assert result.ok
        assert result.render().startswith("src/pkg/k.toy:2:1: warning: mind this")
    project.configure('warnings = "error"')
    assert not project.build().ok


def test_a_warning_from_lowering_outlasts_the_cache(project):
    source = """\
        import gpubuild as gb

        @gb.kernel
        def running_sum(x: gb.Array[gb.f32]) -> None:
            for i in gb.forall(range(1, len(x))):
                x[i] = x[i] + x[i - 1]
    """
    project.write("src/pkg/k.py", source)
    first, second = project.build(), project.build()
    assert [each.severity for each in first.diagnostics] == ["warning"]
    assert second.diagnostics == first.diagnostics
    project.configure('warnings = "error"')
    assert not project.build().ok


def test_a_divergent_barrier_names_both_lines(project):
    source = """\
        import gpubuild as gb

        @gb.kernel
        def stuck(x: gb.Array[gb.f32]) -> None:
            if gb.thread_idx.x < 4:
                gb.barrier()
            x[0] = 1.0
            gb.barrier()
    """
    project.write("src/pkg/k.py", source)
    (error,) = project.build().diagnostics
    assert (error.severity, error.location.line, error.notes[0][0].line) == ("error", 6, 5)


@pytest.mark.parametrize("colour", [False, True])
def test_a_whole_diagnostic(tmp_path, monkeypatch, colour):
    monkeypatch.chdir(tmp_path)
    Path("核.py").write_text("def f():\n\t核 = bad + 1\nf()\n", "utf-8")
    call = ir.Location("核.py", 3, 1, 4, "kernel")
    notes = ((ir.Location("Lib.dll"), "it comes from here"), (ir.Location("核.py", 99), "gone"))
    error = Diagnostic(
        "error", "it is bad", ir.Location("核.py", 2, 6, 9, "f", call), "Fix.", notes
    )
    text = diagnostics.render([error], tmp_path, colour)
    assert ("\x1b" in text) == colour
    for code in ("1;31", "1;32", "1;36", "1", "0"):
        text = text.replace(f"\x1b[{code}m", "")
    assert text.splitlines() == [
        "核.py:2:6: error: it is bad",
        "    2 |     核 = bad + 1",
        "      |          ^~~",
        "核.py:3:1: note: `f` is called from here",
        "    3 | f()",
        "      | ^~~",
        "Lib.dll: note: it comes from here",
        "核.py:99:1: note: gone",
        "  help: Fix.",
    ]
    assert diagnostics.from_json(diagnostics.to_json(error)) == error
