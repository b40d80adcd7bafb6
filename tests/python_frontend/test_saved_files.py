"""However an editor saves a module, it gives the same kernels, and the same places in errors."""

import json

import pytest

from python_frontend.translating import Project

MODULE = '''import gpubuild as gb


def größer(a):
    """Doubles, à la
    carte."""
    return a + \\
        a


@gb.kernel
def füllen(x: gb.Array[int]):
    byte: gb.u8 = größer(x[0])  # The annotation is read from the source.

    x[0] = (lambda v: v + len("é"))(byte)
'''
FAULTY = MODULE.replace("(byte)", "(byte) + ünknown")
RAISING = MODULE + 'größe = len("é") + ünknown\n'

FORMS = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "coding": lambda text: (
        text.replace("import", "# coding: latin-1\nimport", 1)
        .replace("\n\n", "\n", 1)
        .encode("latin-1")
    ),
    "feeds": lambda text: text.replace("\n\n", "\n\f\n").replace("\n@", "\n\f@").encode(),
    "separators": lambda text: text.replace("# The", "# \u2028\x85\x1c The").encode(),
    "unended": lambda text: text.rstrip().encode(),
}


def save(project, text, prefix=""):
    for name, form in FORMS.items():
        (project.root / "pkg" / f"{prefix}{name}.py").write_bytes(form(text))


LAUNCH = """
import importlib, json, sys, numpy as np, gpubuild as gb
found = {}
for name in sys.argv[1:]:
    x = np.array([200], np.int32)
    try:
        importlib.import_module(f"pkg.{name}").füllen[1, 1](x)
        found[name] = int(x[0])
    except gb.ArtifactError as error:
        found[name] = "stale" if "is stale" in str(error) else str(error)
print(json.dumps(found))
"""


def test_the_same_kernel_which_is_stale_only_when_it_changes(tmp_path):
    def launched():
        finished = project.python("-B", "-c", LAUNCH, *FORMS, GPUBUILD_JIT="0")
        assert finished.stdout, finished.stderr
        return json.loads(finished.stdout)

    project = Project(tmp_path)
    save(project, MODULE)
    assert (finished := project.build()).returncode == 0, finished.stderr
    right = dict.fromkeys(FORMS, 400 % 256 + 1)
    assert launched() == right

    # As when git changes the line endings, or an editor the encoding.
    for name in ("plain", "crlf", "cr", "bom", "coding", "unended"):
        other = FORMS["coding" if name == "plain" else "plain"]
        (tmp_path / "pkg" / f"{name}.py").write_bytes(other(MODULE))
    assert launched() == right

    save(project, MODULE.replace("a + \\", "a - \\"))
    assert launched() == dict.fromkeys(FORMS, "stale")


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("faulty"))
    save(project, FAULTY, "kernel_")
    save(project, RAISING, "import_")
    return project.build().stderr.split("\n")


@pytest.mark.parametrize("name", FORMS)
def test_an_error_has_its_line_and_caret(report, name):
    for prefix, line in (("kernel", 15), ("import", 16)):
        start = f"pkg/{prefix}_{name}.py:{line}:"
        (at,) = (k for k, text in enumerate(report) if text.startswith(start))
        source, marks = report[at + 1 : at + 3]
        assert source[marks.index("^") : len(marks)] == "ünknown"
